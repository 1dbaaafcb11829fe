"""PubMed, through NCBI's E-utilities."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import NamedTuple

import httpx
from lxml import etree

from foregraph.corpus.formats import pubmed_xml
from foregraph.corpus.formats.batch import Batch
from foregraph.corpus.formats.xml_records import SAFE_PARSING
from foregraph.corpus.services.service import BadAnswerError, Service, ServiceError
from foregraph.errors import InputError
from foregraph.run import log
from foregraph.wording import abridged

CAP = 9_999  # ESearch lists no more of a result than this, whatever the paging
PAGE = 200
MAX_RECORDS = 2_000_000
FIRST_DAY = date(1700, 1, 1)
_LAST_PMID = 99_999_999
_ASKINGS = 3


class Period(NamedTuple):
    """Records by their date of entry (edat), of last change (mdat) or of publication (pdat)."""

    kind: str
    first: date
    last: date


@dataclass(frozen=True)
class Found:
    """A search's result.

    Attributes:
        ignored: the words and fields that PubMed did not know, and left out.
        unquoted: the quoted phrases that it did not know, and searched as separate words.
        translation: the query that it ran.
    """

    count: int
    ids: list[str]
    ignored: list[str]
    unquoted: list[str]
    translation: str


@dataclass(frozen=True)
class Page:
    content: bytes
    batches: list[Batch]

    @property
    def ids(self) -> set[str]:
        return paper_ids(self.batches)


def paper_ids(batches: Iterable[Batch]) -> set[str]:
    return {pmid for b in batches if "papers" in b.tables for pmid in b.tables["papers"]["id"]}


class PubMed(Service):
    """Searches and downloads. NCBI_API_KEY raises the rate; NCBI_EMAIL lets NCBI reach you."""

    name = "PubMed"
    default_url = "https://eutils.ncbi.nlm.nih.gov/entrez/eutils"
    url_variable = "FOREGRAPH_PUBMED_URL"
    key_variable = "NCBI_API_KEY"

    @property
    def requests_a_second(self) -> float:
        return 10 if self._key else 3

    def _may_pass(self, failure: httpx.Response) -> bool:
        # NCBI answers 400 when a service behind it fails. Only a bad key is the caller's fault.
        is_backend = failure.status_code == 400 and "api key" not in failure.text.lower()
        return is_backend or super()._may_pass(failure)

    def _form(self, **parameters: str) -> dict[str, str]:
        caller = {"tool": "foregraph", "email": os.environ.get("NCBI_EMAIL"), "api_key": self._key}
        given = {name: value for name, value in caller.items() if value}
        return {"db": "pubmed", "retmode": "xml", **parameters, **given}

    def search(self, term: str, period: Period | None = None, *, limit: int | None = None) -> Found:
        """One search: the count, and as many ids as the cap and `limit` allow."""
        limit = CAP if limit is None else limit
        form = self._form(term=term, retmax=str(limit))
        if period is not None:
            first, last = (day.isoformat().replace("-", "/") for day in period[1:])
            form |= {"datetype": period.kind, "mindate": first, "maxdate": last}

        def parse(response: httpx.Response) -> Found:
            try:
                root = etree.fromstring(response.content, etree.XMLParser(**SAFE_PARSING))
            except etree.XMLSyntaxError:
                raise BadAnswerError(
                    f"its answer is not XML: {self.excerpt(response.text)}"
                ) from None
            count = root.findtext("Count", "")
            if root.find("ERROR") is not None or not count.isdecimal():
                raise BadAnswerError(self.excerpt(response.text))
            ids = [element.text for element in root.iterfind("IdList/Id")]
            if len(set(ids)) < min(int(count), limit):
                raise BadAnswerError(f"it counted {int(count):,} records and listed {len(ids):,}")
            return Found(
                int(count),
                ids,
                ignored=list(map(str, root.xpath("ErrorList/*/text()"))),
                unquoted=list(map(str, root.xpath("WarningList/QuotedPhraseNotFound/text()"))),
                translation=root.findtext("QueryTranslation", "").strip(),
            )

        return self._ask("POST", "esearch.fcgi", form, parse)

    def search_all(self, query: str, changed_since: date | None = None) -> Found:
        """Every PMID that matches, past the cap too, checked against PubMed's own count."""
        future = date(date.today().year + 1, 12, 31)
        period = Period("mdat", changed_since, future) if changed_since else None
        found = self.search(query, period)
        if found.count > MAX_RECORDS:
            raise InputError(
                f"The query matches {found.count:,} records, and the limit is {MAX_RECORDS:,}. "
                "Narrow it, or import PubMed's baseline files."
            )
        ids: set[str] = set()
        whole = period or Period("edat", FIRST_DAY, future)
        for part in [found.ids] if found.count <= CAP else self._by_halves(query, whole, None):
            ids.update(part)
            log.info(f"Searching PubMed: {len(ids):,} of {found.count:,} records listed")
        if len(ids) != found.count:
            # Records come and go while a split search runs, so either count may be the right one.
            counts = found.count, self.search(query, period, limit=0).count
            if not min(counts) <= len(ids) <= max(counts):
                raise ServiceError(
                    f"PubMed counted {found.count:,} records for the query and listed {len(ids):,}."
                )
        return replace(found, count=len(ids), ids=sorted(ids, key=int))

    def _by_halves(
        self, query: str, period: Period, pmids: tuple[int, int] | None
    ) -> Iterator[list[str]]:
        """Halve a period until each part fits the cap; halve a single day by PMID."""
        if period.first < period.last:
            middle = period.first + (period.last - period.first) // 2
            periods = period._replace(last=middle), period._replace(first=middle + timedelta(1))
            halves = [(half, pmids) for half in periods]
        else:
            low, high = pmids or (1, _LAST_PMID)
            if high - low < CAP:
                raise ServiceError("PubMed ignored the limits by which a large query is split.")
            halves = [(period, (low, (low + high) // 2)), (period, ((low + high) // 2 + 1, high))]
        for days, span in halves:
            found = self.search(f"({query}) AND {span[0]}:{span[1]}[uid]" if span else query, days)
            yield from [found.ids] if found.count <= CAP else self._by_halves(query, days, span)

    def pages(self, pmids: Sequence[str], *, required: bool = True) -> Iterator[Page]:
        """Download records. Unless they are `required`, those that PubMed lacks are left out."""
        for start in range(0, len(pmids), PAGE):
            missing = list(pmids[start : start + PAGE])
            for _ in range(_ASKINGS):
                if missing:
                    form = self._form(id=",".join(missing))
                    page = self._ask("POST", "efetch.fcgi", form, self._page)
                    received = page.ids
                    missing = [pmid for pmid in missing if pmid not in received]
                    yield page
            if missing and required:
                shown = abridged(missing, most=5)
                raise ServiceError(
                    f"The download is short: PubMed listed {len(missing):,} records that it did "
                    f"not send when asked {_ASKINGS} times ({shown}). If they are gone for good, "
                    f"end the query with: NOT {missing[0]}[pmid]."
                )

    def _page(self, response: httpx.Response) -> Page:
        if b"<ERROR>" in response.content:
            raise BadAnswerError(self.excerpt(response.text))
        try:
            return Page(response.content, list(pubmed_xml.parse([response.content], "the answer")))
        except InputError:
            raise BadAnswerError(
                f"its answer is cut short or is not PubMed XML: {self.excerpt(response.text)}"
            ) from None
