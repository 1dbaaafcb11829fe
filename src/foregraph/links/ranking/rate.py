"""How many new links to expect in all. Models decide which pairs get them; this sets the level.

The count is the volume of co-occurrences times the new links that one co-occurrence yields. The
volume swings with the number of papers, and the yield changes slowly.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from foregraph.arrays import Floats
from foregraph.corpus.features.dated import count_until
from foregraph.links.data.calendar import last_whole_period
from foregraph.links.data.history import History

INTERVAL = 0.8
_DAMPING = 0.5  # of the trend, from each step to the next
_CHECKS = 10  # past forecasts, whose errors give the interval
# Before any check, errors of about a fifth are expected, with the weight of two checks.
_PRIOR_ERROR, _PRIOR_CHECKS = 0.2, 2


@dataclass(frozen=True)
class Rate:
    """New links between known concepts, a step at a time.

    Attributes:
        past: the counts up to the origin, oldest first.
        expected: the counts after it.
        spread: the factor, up and down, that gives each expected count its 80% interval.
        unlinked: the pairs at the origin, which no total can exceed.
    """

    past: Floats
    expected: Floats
    spread: Floats
    unlinked: int

    def within(self, horizon: float) -> tuple[float, float, float]:
        """The low, expected and high counts within so many steps, whose errors move together."""
        counts = self.expected * np.clip(horizon - np.arange(len(self.expected)), 0, 1)
        totals = counts @ (1 / self.spread), counts.sum(), counts @ self.spread
        low, expected, high = np.minimum(totals, self.unlinked).tolist()
        return low, expected, high


class _Counts:
    def __init__(self, history: History) -> None:
        self.history, records = history, history.corpus.records
        sizes = np.diff(records.concepts.indptr).astype(float)
        self._volume = np.concatenate([[0], np.cumsum(sizes * (sizes - 1) / 2)])

    def volume(self, after: int, until: int) -> float:
        days = self.history.corpus.records.day
        return 1 + float(
            self._volume[count_until(days, until)] - self._volume[count_until(days, after)]
        )

    def step_volume(self, back: int) -> float:
        """In the step that starts `back` steps before the origin."""
        return self.volume(self.history.day(back), self.history.day(back - 1))

    def links(self, back: int, period: int = 0) -> float:
        return len(self.history.new_pairs(back, period)) + 0.5

    def link_yield(self, back: int, period: int = 0) -> float:
        return self.links(back, period) / self.step_volume(back - period)

    def within_step_growth(self, back: int) -> list[float]:
        """The growth that the last step's two halves suggest, where dates are fine enough."""
        start, end = self.history.day(back + 1), self.history.day(back)
        middle = last_whole_period((start + end) // 2 + 2, self.history.unit)
        if self.history.step == self.history.unit or not start < middle < end:
            return []
        early, late = (
            self.volume(start, middle) / (middle - start),
            self.volume(middle, end) / (end - middle),
        )
        return [2 * float(np.log(late / early))]

    def next_step(self, back: int) -> tuple[float, float]:
        """The count and the growth that would have been forecast `back` steps before the origin.

        A trend is the median of no change, the last change and the mean of the last three, so one
        odd step sets none. A graph saturates, so only a fall in the yield is followed.
        """
        steps = range(back + 1, min(back + 4, self.history.span) + 1)

        def changes(values: list[float]) -> list[float]:
            logs = -np.diff(np.log(values))
            return [0.0, float(logs[0]), float(logs.mean())] if len(logs) else [0.0]

        growth = np.median(
            changes([self.step_volume(s) for s in steps]) + self.within_step_growth(back)
        )
        saturation = min(0, np.median(changes([self.link_yield(s) for s in steps])))
        trend = float(np.clip(growth + saturation, -0.5, 0.5))
        # After a nearly empty step, such as a gap in the data, the steps before it say more.
        level = max(self.links(back + 1), 0.5 * float(np.median([self.links(s) for s in steps])))
        return level * float(np.exp(trend)), trend


def forecast_rate(history: History) -> Rate:
    """The new links to expect in each of the next `history.span` steps."""
    counts, span = _Counts(history), history.span
    first, trend = counts.next_step(0)
    periods = np.arange(span)
    growth = np.exp(trend * (np.cumsum(_DAMPING**periods) - 1))
    # Newer concepts take a growing share of links, as the latest snapshot old enough to tell shows.
    ageing = [
        counts.link_yield(period + 1, period) / counts.link_yield(period + 1)
        for period in range(span)
    ]
    ageing = np.maximum(ageing, 0.5**periods)
    if history.min_papers == 1:  # else papers add up, and later steps may yield more than the first
        ageing = np.minimum.accumulate(ageing)
    expected = first * growth * ageing
    errors = np.array(
        [
            np.log(counts.links(back) / counts.next_step(back)[0])
            for back in range(1, min(span, _CHECKS + 1))
        ]
    )
    checks = len(errors) + _PRIOR_CHECKS
    variance = (np.sum(errors**2) + _PRIOR_CHECKS * _PRIOR_ERROR**2) / checks
    spread = np.exp(
        stdtrit(checks, (1 + INTERVAL) / 2) * np.sqrt(variance * (periods + 1) + 1 / (expected + 1))
    )
    past = np.array(
        [len(history.new_pairs(back, 0)) for back in range(min(span, _CHECKS), 0, -1)], float
    )
    return Rate(past, expected, spread, history.present.unlinked_pairs)
