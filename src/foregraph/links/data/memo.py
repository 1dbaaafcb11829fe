"""Results that the fit, the forecast and the backtest of one corpus share."""

from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Mapping
from threading import Lock
from typing import Any, TypeVar

from foregraph.parallel import stop_if_cancelled

T = TypeVar("T")
# Each kind of matrix derived from snapshots is kept while it covers this many links in all.
LINKS_IN_MEMORY = 8_000_000


class Memo:
    """Each result is computed once: a thread that wants one that is under way waits for it.

    A key of the form (name, day, ...) marks a result that a saved forecast keeps, if it is of the
    forecast's day or its backtest's, or the day is None. Any other key marks one that only a fit
    needs.

    Args:
        saved: for the `repr` of a key, a function that reads the result of an earlier run.
    """

    def __init__(self, saved: Mapping[str, Callable[[], Any]] | None = None) -> None:
        self._saved = saved or {}
        self._results: dict[Hashable, Any] = {}
        self._sizes: dict[Hashable, OrderedDict[Hashable, int]] = {}
        self._locks: dict[Hashable, Lock] = {}
        self._evicting = Lock()

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._locks.setdefault(key, Lock()):
            stop_if_cancelled()
            result: T = self._results.get(key, self)
            if result is self:
                result = self._results[key] = self._saved.get(repr(key), compute)()
            return result

    def get_large(self, key: tuple[Hashable, ...], links: int, compute: Callable[[], T]) -> T:
        """Like `get`, for something the size of a graph.

        Of those whose keys start alike, the least recently used is forgotten.
        """
        with self._evicting:
            sizes = self._sizes.setdefault(key[0], OrderedDict())
            if sizes.pop(key, None) is None:
                while sizes and links + sum(sizes.values()) > LINKS_IN_MEMORY:
                    self._results.pop(sizes.popitem(last=False)[0], None)
            sizes[key] = links
        return self.get(key, compute)

    def of_days(self, days: Collection[int | None]) -> dict[str, Any]:
        """The results to save for these days, by the `repr` of their keys."""
        return {
            repr(key): result
            for key, result in self._results.copy().items()
            if isinstance(key, tuple) and isinstance(key[0], str) and key[1] in days
        }

    def __reduce__(self) -> tuple[type["Memo"], tuple[()]]:
        """A cluster's worker computes its own."""
        return Memo, ()
