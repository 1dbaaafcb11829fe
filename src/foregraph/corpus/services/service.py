"""What the clients share: a rate limit, retries with back-off, and a key that is never shown."""

import logging
import os
import re
import time
from collections.abc import Callable, Collection
from typing import ClassVar, Self, TypeVar
from urllib.parse import quote_plus

import httpx
import tenacity

from foregraph import __version__
from foregraph.errors import ForegraphError
from foregraph.run import log

T = TypeVar("T")

ATTEMPTS = 6
FIRST_WAIT = 1.0  # seconds; each later wait is twice the one before
_LONGEST_WAIT = 120.0
# Requests do not arrive as evenly as they leave, so stay a little under the limit.
_MARGIN = 1.1


class ServiceError(ForegraphError):
    """A service refused a request, or kept failing."""


class BadAnswerError(Exception):
    """A failure that may pass: an overloaded server, or an answer that is cut short."""

    def __init__(self, reason: str, wait: float = 0.0) -> None:
        super().__init__(reason)
        self.wait = wait


class Service:
    """One service's address, key and pace. Both address and key default to the environment's."""

    name: ClassVar[str]
    default_url: ClassVar[str]
    url_variable: ClassVar[str]
    key_variable: ClassVar[str | None] = None

    def __init__(self, url: str | None = None) -> None:
        self.url = (url or os.environ.get(self.url_variable) or self.default_url).rstrip("/")
        self._key = os.environ.get(self.key_variable or "", "").strip()
        self._http = httpx.Client(timeout=120, headers={"User-Agent": f"foregraph/{__version__}"})
        self._last_request = -float("inf")

    @property
    def requests_a_second(self) -> float:
        return 3

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def _ask(
        self,
        method: str,
        path: str,
        parameters: dict[str, str],
        parse: Callable[[httpx.Response], T],
        expected: Collection[int] = (),
    ) -> T:
        """Send a request until `parse` accepts the answer; it raises BadAnswerError if not.

        `expected` lists the statuses beside 200 that `parse` understands.
        """

        def wait(state: tenacity.RetryCallState) -> float:
            error = state.outcome.exception() if state.outcome else None
            doubled = FIRST_WAIT * 2.0 ** (state.attempt_number - 1)
            seconds = min(max(doubled, getattr(error, "wait", 0.0)), _LONGEST_WAIT)
            log.info(self._hide(f"Waiting for {self.name}: {error}"))
            return seconds

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(BadAnswerError),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=wait,
            sleep=time.sleep,
            reraise=True,
        )
        try:
            return retrying(lambda: parse(self._send(method, path, parameters, expected)))
        except BadAnswerError as error:
            problem = f"{self.name} failed {ATTEMPTS} times in a row: {error}."
        except (ServiceError, httpx.InvalidURL, httpx.UnsupportedProtocol) as error:
            problem = f"{self.name} refused the request: {str(error).rstrip('.')}."
        # Raised out here, so that no chained error carries the request and its key.
        raise ServiceError(self._hide(problem))

    def _send(
        self, method: str, path: str, parameters: dict[str, str], expected: Collection[int]
    ) -> httpx.Response:
        time.sleep(
            max(0.0, self._last_request + _MARGIN / self.requests_a_second - time.monotonic())
        )
        self._last_request = time.monotonic()
        query, form = (parameters, None) if method == "GET" else (None, parameters)
        httpx_log = logging.getLogger("httpx")
        httpx_log.addFilter(self._hide_in_log)
        try:
            response = self._http.request(method, f"{self.url}/{path}", params=query, data=form)
        except httpx.UnsupportedProtocol:
            raise
        except httpx.RequestError as error:
            raise BadAnswerError(f"no whole answer from {self.url} ({error})") from None
        finally:
            httpx_log.removeFilter(self._hide_in_log)
        status = response.status_code
        if status == 200 or status in expected:
            return response
        reason = f"HTTP {status}, {self.excerpt(response.text)}"
        if self._may_pass(response):
            asked = response.headers.get("Retry-After", "")
            raise BadAnswerError(reason, float(asked) if asked.isdecimal() else 0.0)
        if self._key and (status in (401, 403) or "key" in response.text.lower()):
            reason += f". Check {self.key_variable}"
        raise ServiceError(reason)

    def _may_pass(self, failure: httpx.Response) -> bool:
        """Whether the same request is worth sending again."""
        return failure.status_code in (408, 429) or failure.status_code >= 500

    def excerpt(self, text: str) -> str:
        """An answer's error, or else its start, for a message. Some errors quote the key."""
        if error := re.search(r"<ERROR>([^<]+)", text):
            text = error[1].strip().removesuffix(".")
        return " ".join(self._hide(text).split())[:200] or "with no text"

    def _hide(self, text: str) -> str:
        if not self._key:
            return text
        return text.replace(self._key, "***").replace(quote_plus(self._key), "***")

    def _hide_in_log(self, record: logging.LogRecord) -> bool:
        """httpx logs each address, and the UMLS takes its key there."""
        record.msg, record.args = self._hide(record.getMessage()), ()
        return True
