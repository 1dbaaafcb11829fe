"""Statistics that check a fit, under censoring and terminal events."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.stats import kstest, poisson

from foregraph.arrays import Bools, Floats, Ints
from foregraph.events.data.histories import Histories
from foregraph.events.evaluation.censoring import ROUNDING, Outcomes, under_observation
from foregraph.events.process.likelihood import Scores
from foregraph.wording import p_value

MOST_WINDOWS = 20_000
_LANDMARKS, _MOST_LANDMARKS, _WANTED_WINDOWS = 3, 200, 400
_LEAST_KNOWN = 0.1  # the share not censored by a window's end


@dataclass(frozen=True)
class Rescaling:
    """The time-rescaling test (Ogata 1988): on the compensator's clock, true gaps are Exp(1).

    The total time on test (Barlow and Campo 1975) turns such gaps, censored ones included, into one
    Poisson process of rate 1, whatever the order of the sequences. Its points should be uniform, by
    Kolmogorov and Smirnov's test, and as many as expected. The p-value allows for both tests.
    """

    uniforms: Floats  # sorted; one for each visit
    expected: float
    distance: float  # Kolmogorov's
    p_value: float

    @classmethod
    def of(cls, scores: Scores) -> Self:
        complete = np.sort(scores.compensator[scores.compensator > 0])
        gaps = np.sort(np.append(complete, scores.censored))
        on_test = np.cumsum(np.diff(gaps, prepend=0) * np.arange(len(gaps), 0, -1))
        expected, count = float(on_test[-1]), len(complete)
        uniforms = on_test[np.searchsorted(gaps, complete)] / expected
        shape = kstest(uniforms, "uniform")
        level = min(2 * poisson.cdf(count, expected), 2 * poisson.sf(count - 1, expected))
        least = float(min(shape.pvalue, level))
        return cls(uniforms, expected, float(shape.statistic), least * (2 - least))

    def __str__(self) -> str:
        return (
            f"observed/expected {len(self.uniforms) / self.expected:.2f}; "
            f"time-rescaling distance {self.distance:.3f} ({p_value(self.p_value, 'p')})"
        )


@dataclass(frozen=True)
class Windows:
    """What happened in back-to-back windows from where each sequence's scoring starts.

    Columns are any event, then the histories' types. Outcomes have inverse probability of censoring
    weights (Graf et al. 1999).
    """

    sequence: Ints
    time: Floats
    happened: Bools
    weight: Floats

    @classmethod
    def of(cls, histories: Histories, length: float, most: int = MOST_WINDOWS) -> Self | None:
        """A random sample of the windows; None where follow-up is too short for any."""
        count = np.clip(_WANTED_WINDOWS // len(histories), _LANDMARKS, _MOST_LANDMARKS)
        starts = [histories.scored_from + index * length for index in range(count)]
        cohorts = [_Cohort.at(histories, time, length) for time in starts]
        cohorts = [c for c in cohorts if len(c.sequence) and c.observation.followed >= _LEAST_KNOWN]
        if not cohorts:
            return None
        bounds = np.cumsum([0, *(len(cohort.sequence) for cohort in cohorts)])
        chosen = np.random.default_rng(0).permutation(bounds[-1])[:most]
        ordered = np.sort(chosen)
        parts = (
            cohort.outcomes(histories, ordered[(low <= ordered) & (ordered < high)] - low)
            for cohort, (low, high) in zip(cohorts, pairwise(bounds), strict=True)
        )
        places = np.searchsorted(ordered, chosen)
        return cls(*(np.concatenate(part)[places] for part in zip(*parts, strict=True)))


@dataclass(frozen=True)
class _Cohort:
    """The sequences under observation as one window opens, and how long each stays so."""

    sequence: Ints
    time: Floats
    observation: Outcomes  # of no outcome, so that only death, loss or the window ends it

    @classmethod
    def at(cls, histories: Histories, time: Floats, length: float) -> Self:
        sequence = np.flatnonzero(under_observation(histories, time))
        origins = sequence, time[sequence]
        return cls(*origins, Outcomes.of(histories, *origins, None, length))

    def outcomes(self, histories: Histories, rows: Ints) -> tuple[Ints, Floats, Bools, Floats]:
        """The columns of `Windows`, for some members."""
        sequence, time, own = self.sequence[rows], self.time[rows], self.observation[rows]
        events = histories.events
        mine = np.flatnonzero(np.isin(events.sequence, sequence))
        member = np.searchsorted(sequence, events.sequence[mine])
        wait = events.time[mine] - time[member]
        first = np.full((len(rows), len(histories.types)), np.inf)
        np.minimum.at(first, (member, events.type[mine]), np.where(wait > 0, wait, np.inf))
        first = np.column_stack([first.min(1), first])
        happened = first <= own.wait[:, None] * (1 + ROUNDING)
        settled = np.minimum(first, own.wait[:, None])
        known = happened | ~own.is_lost[:, None]
        for name in histories.once:  # whoever has had it is not at risk
            code = histories.types.index(name)
            known[:, 1 + code] &= histories.first_time(code)[sequence] > time
        return sequence, time, happened, known / self.observation.uncensored(settled)


def calibration(risk: Floats, happened: Bools, weight: Floats) -> Floats:
    """[groups, 3]: predicted risk, observed risk and its standard error, in groups of like risk."""
    count = int(np.clip(min(len(risk) // 40, happened.sum() // 8), 1, 8))
    edges = np.unique(np.quantile(risk, np.arange(1, count) / count).round(6))
    group, rows = np.searchsorted(edges, risk.round(6)), []
    for members in (group == index for index in np.unique(group[weight > 0])):
        share = weight[members] / weight[members].sum()
        observed = share @ happened[members]
        error = np.sqrt(observed * (1 - observed) * (share @ share))
        rows.append([risk[members].mean(), observed, error])
    return np.array(rows)
