"""How many new links to expect in all. Models decide which pairs get them; this sets the level.

The count is the volume of co-occurrences times the new links that one co-occurrence yields. The
volume swings with the number of papers, and the yield changes slowly.
"""

from dataclasses import dataclass, replace

import numpy as np

from foregraph.arrays import Floats
from foregraph.links.data.history import History
from foregraph.links.ranking.counts import PastCounts

INTERVAL = 0.8
_DAMPING = 0.5  # of the trend, from each step to the next
_CHECKS = 10  # past forecasts, whose errors give the interval
# Before any check, errors of about a fifth are expected, with the weight of two checks.
_PRIOR_ERROR, _PRIOR_CHECKS = 0.2, 2


@dataclass(frozen=True)
class RateRule:
    """How the past is extrapolated. A fitted model keeps its rule, and so its answers.

    Attributes:
        rise: the share of an unsteady rising trend that is followed. A fall is followed in full.
        late_level: the most, as a log ratio, by which a step's last months move its level.
        noise: the log ratio below which a change is ignored. Larger ones are shrunk by the
            non-negative garrote (Breiman 1995), so a small dip is not taken for a decline.
        follows_falls: whether two falls running are expected to repeat the smaller.
    """

    rise: float = 1 / 3
    late_level: float = 0.35
    noise: float = 0.15
    follows_falls: bool = True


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


def _next_step(counts: PastCounts, rule: RateRule, back: int) -> tuple[float, float]:
    """The count and the growth that would have been forecast `back` steps before the origin.

    A trend is the median of no change, the last change and the mean of the last three, so one
    odd step sets none. A graph saturates, so only a fall in the yield is followed.
    """
    steps = range(back + 1, min(back + 4, counts.history.span) + 1)
    links = [counts.links(step) for step in steps]

    def changes(values: list[float]) -> list[float]:
        logs = -np.diff(np.log(values))
        return [0.0, float(logs[0]), float(logs.mean())] if len(logs) else [0.0]

    within = counts.within_step_growth(back)
    growth = np.median(changes([counts.step_volume(s) for s in steps]) + within)
    saturation = min(0, np.median(changes([counts.link_yield(s) for s in steps])))
    trend = float(np.clip(growth + saturation, -0.5, 0.5))
    # The growth that every one of the steps has shown is followed in full.
    recent = -np.diff(np.log(links))
    steady = min(trend, *within, *recent) if len(recent) > 1 else 0
    trend = min(trend, rule.rise * trend)
    change = trend + np.clip(counts.late_level(back), -rule.late_level, rule.late_level)
    if rule.follows_falls and len(recent) > 1 and max(recent[:2]) < 0:
        change = min(change, max(*recent[:2], -0.5))
    change = change - rule.noise**2 / change if abs(change) > rule.noise else 0
    if steady > 0:
        trend, change = max(trend, steady), max(change, steady)
    # After a nearly empty step, such as a gap in the data, the steps before it say more.
    return max(links[0], 0.5 * float(np.median(links))) * float(np.exp(change)), trend


def _uptake(history: History, back: int, period: int) -> float:
    """The links that reach `min_papers` in a snapshot's step `period`, for each that starts in it.

    It is the ratio in the latest snapshot that could tell, `back` steps before the origin.
    """
    if history.min_papers == 1:
        return 1
    taken_up, started = (
        len(of.new_pairs(back + period + 1, period)) + 0.5
        for of in (history, replace(history, min_papers=1))
    )
    return taken_up / started


def forecast_rate(history: History, rule: RateRule) -> Rate:
    """The new links to expect in each of the next `history.span` steps."""
    from scipy.special import stdtrit

    counts, span = PastCounts(replace(history, min_papers=1)), history.span
    first, trend = _next_step(counts, rule, 0)
    periods = np.arange(span)
    growth = np.exp(trend * (np.cumsum(_DAMPING**periods) - 1))
    # Newer concepts take a growing share of links, as the latest snapshot old enough to tell shows.
    ageing = [counts.link_yield(p + 1, p) / counts.link_yield(p + 1) for p in range(span)]
    expected = first * growth * np.minimum.accumulate(np.clip(ageing, 0.5**periods, 1))
    # Uptake falls as a graph grows, so an old snapshot overstates it. Its first step, against the
    # latest snapshot's, says by how much; those counts are small, so they are only half believed.
    first_steps = np.array([_uptake(history, back, 0) for back in range(span)])
    expected *= [_uptake(history, 0, period) for period in range(span)]
    expected *= np.sqrt(np.minimum(first_steps[0] / first_steps, 1))

    def error(back: int) -> float:
        observed = counts.links(back) * _uptake(history, back - 1, 0)
        return float(
            np.log(observed / _next_step(counts, rule, back)[0] / _uptake(history, back, 0))
        )

    errors = np.array([error(back) for back in range(1, min(span, _CHECKS + 1))])
    checks = len(errors) + _PRIOR_CHECKS
    variance = (np.sum(errors**2) + _PRIOR_CHECKS * _PRIOR_ERROR**2) / checks
    spread = np.exp(
        stdtrit(checks, (1 + INTERVAL) / 2) * np.sqrt(variance * (periods + 1) + 1 / (expected + 1))
    )
    past = np.array(
        [len(history.new_pairs(back, 0)) for back in range(min(span, _CHECKS), 0, -1)], float
    )
    return Rate(past, expected, spread, history.present.unlinked_pairs)
