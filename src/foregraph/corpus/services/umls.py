"""The names of UMLS concepts, from its REST API."""

from datetime import date

import httpx

from foregraph.corpus.services.service import BadAnswerError, Service

_FIRST_YEAR = 2008  # of the releases that the API serves, which come twice a year


class Umls(Service):
    """Looks concepts up with the key in UMLS_API_KEY."""

    name = "The UMLS"
    default_url = "https://uts-ws.nlm.nih.gov/rest"
    url_variable = "FOREGRAPH_UMLS_URL"
    key_variable = "UMLS_API_KEY"

    def __init__(self, url: str | None = None) -> None:
        super().__init__(url)
        years = range(date.today().year, _FIRST_YEAR - 1, -1)
        self._earlier = [f"{year}{half}" for year in years for half in ("AB", "AA")]

    @property
    def requests_a_second(self) -> float:
        return 20

    @property
    def has_key(self) -> bool:
        return bool(self._key)

    def concept(self, cui: str) -> tuple[str | None, str | None]:
        """A concept's name and first semantic type; neither, if no release has it."""
        for release in ["current", *self._earlier]:
            path = f"content/{release}/CUI/{cui}"
            name, kind = self._ask("GET", path, {"apiKey": self._key}, self._parse, [400, 404])
            if name is not None:
                # A corpus's retired ids tend to come from one release, so it is asked first.
                self._earlier.sort(key=lambda other: other != release)
                return name, kind
        return None, None

    def _parse(self, response: httpx.Response) -> tuple[str | None, str | None]:
        if response.status_code != 200:
            return None, None
        try:
            result = response.json()["result"]
            types = result.get("semanticTypes")  # the text NONE where there are none
            has_type = isinstance(types, list) and types
            return str(result["name"]), str(types[0]["name"]) if has_type else None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise BadAnswerError(f"its answer has no name: {self.excerpt(response.text)}") from None
