"""Fitting a Cox model to histories: each type's risk sets, effects and baseline."""

from dataclasses import dataclass
from typing import NotRequired, TypedDict

import numpy as np

from foregraph.arrays import Floats, Ints
from foregraph.errors import InputError
from foregraph.events.data.histories import Histories
from foregraph.events.data.steps import Steps
from foregraph.events.models.base import StoredCoefficients
from foregraph.events.models.classical.cox_baseline import Cells, choose_breaks, overlaps
from foregraph.events.models.classical.cox_regression import ChiSquareTest, CoxRegression
from foregraph.events.models.classical.cox_terms import CoxTerms
from foregraph.events.models.classical.estimation import stored
from foregraph.events.models.classical.partial_likelihood import PartialLikelihood

DRAWS = 200  # from the estimates' sampling distribution, for the intervals of risks
_MOST_CELLS = 20_000_000  # of the baseline, and of the draws of it


class CoxState(TypedDict):
    """Version 0.2.0 wrote only the required keys, with one stratum and no axis for it."""

    effects: Floats  # [terms, types]
    breaks: Floats  # between the baseline's pieces
    baseline: Floats  # [strata, pieces, types]
    thin_terms: list[str]  # those that few sequences inform
    coefficients: StoredCoefficients
    groups: NotRequired[Floats]  # the stratifying terms of each; one more stands for any other
    event_numbers: NotRequired[int]  # strata in each group
    frailty: NotRequired[Floats]  # [types] variances
    deviations: NotRequired[Floats | None]  # [types, terms + strata × pieces, draws]
    drift_tests: NotRequired[list[ChiSquareTest]]
    frailty_tests: NotRequired[list[ChiSquareTest]]


@dataclass(frozen=True)
class CoxFitting:
    """The settings of `AndersenGill`. `event_numbers` is 1 unless they make strata."""

    pieces: int
    event_numbers: int
    by_gap: bool
    frailty: bool
    seed: int

    def fit(self, histories: Histories, terms: CoxTerms) -> CoxState:
        encoding = terms.encoding
        steps = Steps.of(histories, encoding)
        rows, (source, slot) = np.flatnonzero(steps.exposure > 0), steps.outcomes()
        sequence, covariates = steps.sequence[rows], steps.inputs.covariates[rows]
        design, kinds = terms.design(covariates), encoding.types
        groups, group = np.unique(covariates[:, terms.stratifying], axis=0, return_inverse=True)
        most = max(self._event_number(steps, k)[rows].max() for k in range(len(kinds)))
        shape = len(groups) + bool(terms.stratifying), int(most) + 1
        breaks = self._breaks(steps, len(kinds))
        cells = shape[0] * shape[1] * (len(breaks) + 1) * len(kinds)
        if cells > _MOST_CELLS:
            raise InputError(f"{len(groups):,} strata are too many. Merge some, or some types.")
        rng = np.random.default_rng(self.seed)
        weights = rng.standard_normal((len(histories), DRAWS * (cells * DRAWS <= _MOST_CELLS)))
        state = _empty_state(design.shape[1], len(kinds), breaks)
        baselines, deviations, is_thin = [], [], np.zeros(design.shape[1], bool)
        at_risk = self._intervals(steps, 0, rows)
        for k, kind in enumerate(kinds):
            start, stop = self._intervals(steps, k, rows) if self.by_gap else at_risk
            stop = np.where(steps.inputs.eligible[rows, k], stop, start)
            strata = group * shape[1] + self._event_number(steps, k)[rows]
            cases = np.searchsorted(rows, source[slot == k])
            frailty: Floats = np.ones(len(rows))
            moved: Floats = np.zeros((design.shape[1], weights.shape[1]))
            if len(cases):
                likelihood = PartialLikelihood(start, stop, design, cases, strata)
                repeats = len(np.unique(sequence[cases])) < len(cases)
                fit = CoxRegression.fit(likelihood, sequence, self.frailty and repeats)
                state["effects"][:, k], moved = fit.effects, fit.deviations(weights, rng)
                state["coefficients"] += stored(fit.coefficients(terms, kind))
                state["drift_tests"] += fit.drift_tests(terms, kind)
                state["frailty_tests"] += fit.frailty_tests(kind)
                is_thin |= fit.is_thin
                if fit.frailty:
                    frailty = np.exp(fit.frailty.log_frailty)
                    state["frailty"][k] = fit.frailty.variance
            ratio = frailty * np.exp(design @ state["effects"][:, k])
            times = overlaps(breaks, start, stop) * ratio[:, None]
            own = Cells.of(times, cases, np.searchsorted(breaks, stop[cases]), strata, shape)
            baselines.append(own.rates().reshape(-1, len(breaks) + 1))
            deviations.append(
                np.r_[moved, own.deviations(sequence, design, frailty, weights, moved)]
            )
        state["baseline"], state["groups"] = np.stack(baselines, -1), groups
        state["thin_terms"] = sorted(np.array(terms.labels)[is_thin].tolist())
        state["deviations"] = np.array(deviations, np.float32) if weights.size else None
        state["event_numbers"] = shape[1]
        return state

    def _event_number(self, steps: Steps, slot: int) -> Ints:
        """How many of one type have come by each step, where that makes the strata."""
        if self.event_numbers == 1:
            return np.zeros(len(steps), int)
        count = steps.running_total(steps.inputs.counts[:, [slot]].toarray()[:, 0])
        return np.minimum(count, self.event_numbers - 1).astype(int)

    def _intervals(self, steps: Steps, slot: int, rows: Ints) -> tuple[Floats, Floats]:
        """When some steps are at risk, on one type's clock."""
        age = steps.inputs.age
        if self.by_gap:
            has_one = steps.inputs.counts[:, [slot]].toarray()[:, 0] > 0
            last = np.maximum.accumulate(np.arange(len(steps)) * (has_one | steps.inputs.first))
            age = age - np.where(has_one[last], age[last], 0)
        edges = np.r_[(age + steps.risk_from)[rows], (age + steps.risk_to)[rows]]
        # Times that differ only by rounding, as after a change of unit, are tied.
        start, stop = _merge_near(edges, 1e-11 * abs(steps.time).max()).reshape(2, -1)
        return start, stop

    def _breaks(self, steps: Steps, types: int) -> Floats:
        (source, slot), rows = steps.outcomes(), np.flatnonzero(steps.exposure > 0)
        clocks, slot = (types, slot) if self.by_gap else (1, 0 * slot)
        stops = [self._intervals(steps, k, rows)[1] for k in range(clocks)]
        times = np.array(stops)[slot, np.searchsorted(rows, source)]
        return choose_breaks(
            times, self.pieces, float(np.max(stops)), 1e-10 * float(abs(steps.time).max())
        )


def _empty_state(terms: int, types: int, breaks: Floats) -> CoxState:
    return {
        "effects": np.zeros((terms, types)),
        "breaks": breaks,
        "baseline": np.zeros(0),
        "thin_terms": [],
        "coefficients": [],
        "frailty": np.zeros(types),
        "drift_tests": [],
        "frailty_tests": [],
    }


def _merge_near(times: Floats, tolerance: float) -> Floats:
    distinct, where = np.unique(times, return_inverse=True)
    leads = np.diff(distinct, prepend=-np.inf) > tolerance
    merged: Floats = distinct[leads][np.cumsum(leads) - 1][where]
    return merged
