"""Cox regression for recurrent events."""

from dataclasses import dataclass
from typing import ClassVar, TypedDict, cast

import numpy as np

from foregraph.arrays import Floats, Ints
from foregraph.errors import check_range
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import Histories, ranks
from foregraph.events.data.steps import Step, Steps
from foregraph.events.models.base import ClassicalModel, StoredCoefficients
from foregraph.events.models.classical.estimation import (
    UNSEEN_EVENTS,
    by_sequence,
    covariance,
    covariate_rows,
    maximise,
    stored,
)
from foregraph.events.process.protocol import Memory

_EVENTS_A_PIECE = 25
_FEW_SEQUENCES = 10
_PRIOR_EVENTS = 0.5  # in each piece, so that no type's rate is ever zero


class CoxState(TypedDict):
    effects: Floats  # [terms, types]
    breaks: Floats  # between the baseline's pieces
    baseline: Floats  # [pieces, types]
    thin_terms: list[str]  # those that few sequences inform
    coefficients: StoredCoefficients


class PartialLikelihood:
    """For one type: rows at risk on (start, stop], and events at the stops of the rows `cases`.

    Under Efron's rule, the i-th of d tied events sees each of the d with weight 1 - i/d.
    """

    def __init__(self, start: Floats, stop: Floats, design: Floats, cases: Ints) -> None:
        self.design, self.cases = design, cases[np.argsort(stop[cases], kind="stable")]
        times, self.moment, self.ties = np.unique(
            stop[self.cases], return_inverse=True, return_counts=True
        )
        self.enters = np.searchsorted(times, start, side="right")
        self.leaves = np.searchsorted(times, stop, side="right")
        self.spent = ranks(self.ties) / self.ties[self.moment]

    def _by_moment(self, values: Floats) -> Floats:
        summed: Floats = np.add.reduceat(values, np.cumsum(self.ties) - self.ties)
        return summed

    def _risk_sets(self, effects: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's rate ratio; each event's sum of them over its risk set, and mean design."""
        ratio = np.exp(self.design @ effects)
        weighted = ratio[:, None] * np.column_stack([np.ones(len(ratio)), self.design])
        size = len(self.ties) + 1
        changes = [
            np.bincount(self.leaves, column, size) - np.bincount(self.enters, column, size)
            for column in weighted.T
        ]
        # Summed from the end, where risk sets are small and rounding would otherwise swamp them.
        at_risk = np.cumsum(np.column_stack(changes)[::-1], 0)[::-1][1:]
        tied = self._by_moment(weighted[self.cases])
        sums = at_risk[self.moment] - self.spent[:, None] * tied[self.moment]
        return ratio, sums[:, 0], sums[:, 1:] / sums[:, :1]

    def _while_at_risk(self, values: Floats) -> Floats:
        """For each row, the sum of some values over the events whose risk sets hold it."""
        running = np.cumsum(np.insert(self._by_moment(values), 0, 0, axis=0), 0)
        sums: Floats = running[self.leaves] - running[self.enters]
        np.subtract.at(sums, self.cases, self._by_moment(values * self.spent[:, None])[self.moment])
        return sums

    def __call__(self, effects: Floats) -> tuple[float, Floats, Floats]:
        ratio, size, mean = self._risk_sets(effects)
        expected = ratio * self._while_at_risk(1 / size[:, None])[:, 0]
        observed = self.design[self.cases].sum(0)
        information = (self.design.T * expected) @ self.design - mean.T @ mean
        return float(observed @ effects - np.log(size).sum()), observed - mean.sum(0), information

    def residuals(self, effects: Floats) -> Floats:
        """[rows, terms]: each row's part in the gradient."""
        ratio, size, mean = self._risk_sets(effects)
        hazard = self._while_at_risk(1 / size[:, None])
        parts = ratio[:, None] * (self._while_at_risk(mean / size[:, None]) - hazard * self.design)
        centre = (self._by_moment(mean) / self.ties[:, None])[self.moment]
        np.add.at(parts, self.cases, self.design[self.cases] - centre)
        return parts


@dataclass(kw_only=True)
class AndersenGill(ClassicalModel):
    """Cox regression for recurrent events (Andersen and Gill 1982, Ann. Statist. 10:1100).

    λ_k(t) = λ₀_k(t) · exp(β_k·x), by partial likelihood, with errors clustered by sequence. The
    baseline λ₀ is fitted afterwards, as a step function of each sequence's own time.

    >>> from foregraph import events
    >>> histories = events.read_histories(*events.simulated_clinic(), covariates="treatment")
    >>> effects = {row.type: row.estimate for row in AndersenGill().fit(histories).coefficients}
    >>> effects["infection"] < -0.5
    True

    Attributes:
        pieces: the most steps in the baseline. Each holds an equal share of the events.
    """

    name: ClassVar[str] = "andersen-gill"
    pieces: int = 12

    @property
    def fitted(self) -> CoxState:
        return cast(CoxState, self.state)

    def _learn(self, histories: Histories, encoding: Encoding) -> CoxState:
        check_range("pieces", self.pieces, 1, 1000)
        steps = Steps.of(histories, encoding)
        rows = np.flatnonzero(steps.exposure > 0)
        start, stop = (steps.inputs.age[rows] + t[rows] for t in (steps.risk_from, steps.risk_to))
        # Times that differ only by rounding, as after a change of unit, are tied.
        start, stop = _merge_near(np.r_[start, stop], 1e-11 * abs(steps.time).max()).reshape(2, -1)
        design, eligible = steps.inputs.covariates[rows], steps.inputs.eligible[rows, :-1]
        source, slot = steps.outcomes()
        cases = np.searchsorted(rows, source)
        clusters = by_sequence(steps.sequence[rows])
        effects, table = np.zeros((design.shape[1], len(encoding.types))), []
        thin: set[str] = set()
        for k in np.unique(slot) if encoding.terms else []:
            until = np.where(eligible[:, k], stop, start)
            likelihood = PartialLikelihood(start, until, design, cases[slot == k])
            effects[:, k], _, information = maximise(likelihood, effects[:, k])
            naive = covariance(information)
            influence = clusters @ likelihood.residuals(effects[:, k]) @ naive
            # The sandwich collapses where few sequences inform a term, or the data leaves it open.
            pull = clusters @ (((design - design.mean(0)) @ naive) ** 2 * (until - start)[:, None])
            is_sparse = pull.sum(0) ** 2 < _FEW_SEQUENCES * (pull**2).sum(0)
            thin |= {
                term.label for term, flag in zip(encoding.terms, is_sparse, strict=True) if flag
            }
            least = np.diag(naive) * (is_sparse | (np.diag(naive) > 1e4))
            variances = np.maximum((influence**2).sum(0), least)
            table += covariate_rows(encoding, encoding.types[k], effects[:, k], variances)
        pieces = int(np.clip(len(cases) // _EVENTS_A_PIECE, 1, self.pieces))
        breaks = np.unique(np.quantile(stop[cases], np.arange(1, pieces) / pieces, method="lower"))
        breaks = breaks[breaks < stop.max()] + 1e-10 * abs(steps.time).max()
        exposure = _overlaps(breaks, start, stop).T @ (np.exp(design @ effects) * eligible)
        counts = np.zeros(exposure.shape)
        np.add.at(counts, (np.searchsorted(breaks, stop[cases]), slot), 1)
        totals = np.maximum(counts.sum(0), UNSEEN_EVENTS)
        baseline = (counts + _PRIOR_EVENTS) / (exposure + _PRIOR_EVENTS * exposure.sum(0) / totals)
        baseline *= totals / (baseline * exposure).sum(0)
        return {
            "thin_terms": sorted(thin),
            "breaks": breaks,
            "baseline": baseline,
            "effects": effects,
            "coefficients": stored(table),
        }

    def begin(self, count: int) -> Memory:
        return {"age": np.zeros(count), "ratio": np.ones((count, self.fitted["effects"].shape[1]))}

    def advance(self, memory: Memory, step: Step) -> Memory:
        ratio = np.exp(step.covariates @ self.fitted["effects"])
        return {"age": step.age, "ratio": ratio} | self._weights(step)

    def rates(self, memory: Memory, elapsed: Floats) -> Floats:
        piece = np.searchsorted(self.fitted["breaks"], memory["age"] + elapsed)
        rates: Floats = self.fitted["baseline"][piece] * memory["ratio"]
        return rates

    def curve(self, memory: Memory) -> Memory:
        levels = (memory["ratio"] * memory["weight"]) @ self.fitted["baseline"].T
        return {"age": memory["age"], "levels": levels}

    def total(self, curve: Memory, start: Floats, stop: Floats) -> tuple[Floats, Floats]:
        age, levels, breaks = curve["age"], curve["levels"], self.fitted["breaks"]
        integral = (_overlaps(breaks, age + start, age + stop) * levels).sum(1)
        return integral, levels[np.arange(len(age)), np.searchsorted(breaks, age + stop)]


def _overlaps(breaks: Floats, start: Floats, stop: Floats) -> Floats:
    """[intervals, pieces]: how much of each interval lies in each piece."""
    edges = np.r_[-np.inf, breaks, np.inf]
    clipped: Floats = np.clip(edges, start[:, None], stop[:, None])
    return np.diff(clipped)


def _merge_near(times: Floats, tolerance: float) -> Floats:
    distinct, where = np.unique(times, return_inverse=True)
    leads = np.diff(distinct, prepend=-np.inf) > tolerance
    merged: Floats = distinct[leads][np.cumsum(leads) - 1][where]
    return merged
