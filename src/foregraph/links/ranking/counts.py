"""How many co-occurrences and new links the past had, allowing for the indexing lag."""

from itertools import pairwise

import numpy as np

from foregraph.corpus.features.dated import count_until
from foregraph.links.data.calendar import last_whole_period
from foregraph.links.data.history import History
from foregraph.links.data.pairs import Pairs

_LEVEL_HALF_LIFE = 1 / 4  # steps
_PRIOR_LINKS = 20
_MOST_BY_YEAR = 0.05  # such records pile up on the year's last day, and would look like a rise
_FEW_PAPERS = 100


class PastCounts:
    """Co-occurrences and new links in the past, as they will be once all papers are indexed."""

    def __init__(self, history: History) -> None:
        self.history, self._records = history, history.corpus.records
        sizes = np.diff(self._records.concepts.indptr).astype(float)
        self._volumes = sizes * (sizes - 1) / 2
        self._volume_gain, self._link_gain = self._indexing_gains()

    def _rows(self, after: int, until: int) -> slice:
        return slice(*(count_until(self._records.day, day) for day in (after, until)))

    def _indexing_gains(self) -> tuple[float, float]:
        """The co-occurrences and the new links that an indexed paper has over another."""
        history, lag = self.history, self.history.indexing_lag
        if not lag:
            return 0, 0
        starts = [history.day(back) for back in (1, 2, 3)]
        enough = (day for day in starts if lag.counts(day, history.origin)[0] >= _FEW_PAPERS)
        start = next(enough, starts[-1])
        rows, (indexed, others) = (
            self._rows(start, history.origin),
            lag.counts(start, history.origin),
        )
        is_indexed = history.corpus.papers["indexed"].to_numpy()[self._records.paper[rows]]
        members = self._records.concepts[rows][is_indexed]
        made = Pairs.of(*(members.T @ members).nonzero())
        by_indexed = np.concatenate(
            [history.new_pairs(back, 0).isin(made) for back in range(1, starts.index(start) + 2)]
        )

        def gain(of_indexed: float, of_all: float) -> float:
            return max(0, of_indexed / indexed - (of_all - of_indexed) / max(others, 1))

        volumes = self._volumes[rows]
        return gain(volumes @ is_indexed, volumes.sum()), gain(by_indexed.sum(), len(by_indexed))

    def _waiting(self, after: int, until: int) -> float:
        return lag.waiting(after, until) if (lag := self.history.indexing_lag) else 0

    def volume(self, after: int, until: int) -> float:
        seen = float(self._volumes[self._rows(after, until)].sum())
        return 1 + seen + self._volume_gain * self._waiting(after, until)

    def step_volume(self, back: int) -> float:
        """In the step that starts `back` steps before the origin."""
        return self.volume(self.history.day(back), self.history.day(back - 1))

    def links(self, back: int, period: int = 0) -> float:
        seen, day = len(self.history.new_pairs(back, period)) + 0.5, self.history.day
        waiting = self._waiting(day(back - period), day(back - period - 1))
        if waiting and period:  # in the same proportion as the step's links among all concepts
            return (
                seen
                * self.links(back - period)
                / (len(self.history.new_pairs(back - period, 0)) + 0.5)
            )
        return seen + self._link_gain * waiting

    def link_yield(self, back: int, period: int = 0) -> float:
        return self.links(back, period) / self.step_volume(back - period)

    def _parts(self, back: int, count: int) -> list[tuple[int, int]]:
        """The step that ended `back` steps ago, in up to `count` parts that the dates can tell."""
        history, start, end = self.history, self.history.day(back + 1), self.history.day(back)
        if history.step == history.unit:
            return [(start, end)]
        inner = (start + (end - start) * part // count + 2 for part in range(1, count))
        cuts = {last_whole_period(day, history.unit) for day in inner}
        return list(pairwise([start, *sorted(day for day in cuts if start < day < end), end]))

    def within_step_growth(self, back: int) -> list[float]:
        """The growth that the last step's two halves suggest, where dates are fine enough."""
        halves = [self.volume(start, end) / (end - start) for start, end in self._parts(back, 2)]
        return [2 * float(np.log(halves[1] / halves[0]))] if len(halves) == 2 else []

    def late_level(self, back: int) -> float:
        """The log of the rate of new links towards the last step's end, over the step's mean."""
        parts = self._parts(back, 12)
        by_year = self._records.precision[self._rows(parts[0][0], parts[-1][1])] == 0
        if by_year.sum() > _MOST_BY_YEAR * len(by_year):
            return 0
        lengths = np.diff(parts).ravel()
        links = np.array(
            [
                len(self.history.new_links(start, start, end))
                + self._link_gain * self._waiting(start, end)
                for start, end in parts
            ]
        )
        links = links + _PRIOR_LINKS * lengths / lengths.sum()
        weights = np.exp2(lengths.cumsum() / lengths.sum() / _LEVEL_HALF_LIFE)
        ratio = (weights @ links) / (weights @ lengths) / (links.sum() / lengths.sum())
        return float(np.log(ratio))
