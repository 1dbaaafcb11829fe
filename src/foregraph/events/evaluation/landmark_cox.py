"""The Cox regression that a model's risks are set against."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from foregraph.arrays import Floats, Ints
from foregraph.events.data.encoding import Encoding
from foregraph.events.evaluation.censoring import CASE, COMPETING, Outcomes
from foregraph.events.models.classical.estimation import maximise
from foregraph.events.models.classical.partial_likelihood import PartialLikelihood
from foregraph.events.process.incidence import Origins

_HISTORY_TYPES = 30
_FOLDS = 10
# The precision of a normal prior on each standardised effect. It only keeps them finite.
_SHRINKAGE = 1.0
_CELLS_AT_ONCE = 2_000_000


def _earlier(origins: Origins) -> tuple[Ints, Ints]:
    """The sequence and the code of each record up to its sequence's one origin."""
    records, cutoff = origins.histories.records, np.full(len(origins.histories), -np.inf)
    cutoff[origins.sequence] = origins.time
    known = records.time <= cutoff[records.sequence]
    return records.sequence[known], records.code[known]


def predictors(encoding: Encoding, origins: Origins, training: Origins) -> Floats:
    """The covariates in force, and log(1 + count) of the earlier codes commonest in training."""
    (owner, kind), size = _earlier(origins), len(origins.histories)
    codes = np.argsort(-np.bincount(_earlier(training)[1]), kind="stable")[:_HISTORY_TYPES]
    counts = [np.bincount(owner[kind == code], None, size)[origins.sequence] for code in codes]
    return np.column_stack([encoding.design(*origins), *map(np.log1p, counts)])


def _penalised(
    likelihood: PartialLikelihood, shrinkage: float, effects: Floats
) -> tuple[float, Floats, Floats]:
    value, gradient, information = likelihood(effects)
    pull = shrinkage * effects
    return (
        value - float(pull @ effects) / 2,
        gradient - pull,
        information + shrinkage * np.eye(len(pull)),
    )


@dataclass(frozen=True)
class CauseSpecificCox:
    """A Cox model for the outcome and one for what competes, each with Breslow's baseline."""

    centre: Floats
    effects: Floats  # [terms, 2]
    hazards: Floats  # [times of events, 2]

    @classmethod
    def fit(
        cls,
        design: Floats,
        outcomes: Outcomes,
        shrinkage: float = _SHRINKAGE,
        start: Floats | None = None,
    ) -> "CauseSpecificCox":
        """`start` is the effects of a like fit, from which this one takes fewer steps."""
        centre, varies = design.mean(0), np.ptp(design, axis=0) > 0
        scale = design[:, varies].std(0)
        standard = (design - centre)[:, varies] / scale
        effects, hazards = np.zeros((design.shape[1], 2)), np.zeros((outcomes.moment.max() + 1, 2))
        for column, cause in enumerate([CASE, COMPETING]):
            cases = np.flatnonzero(outcomes.status == cause)
            if len(cases) and varies.any():
                likelihood = PartialLikelihood(0 * outcomes.wait, outcomes.wait, standard, cases)
                first = 0 * scale if start is None else start[varies, column] * scale
                found = maximise(partial(_penalised, likelihood, shrinkage), first)[0]
                effects[varies, column] = found / scale
            ratios = np.bincount(outcomes.moment, np.exp((design - centre) @ effects[:, column]))
            counts = np.bincount(outcomes.moment[cases], None, len(hazards))
            hazards[:, column] = counts / np.cumsum(ratios[::-1])[::-1]
        return cls(centre, effects, hazards[hazards.any(1)])

    def risk(self, design: Floats) -> Floats:
        """The cumulative incidence by the end of the window that was fitted."""
        ratios = np.exp(np.clip((design - self.centre) @ self.effects, -30, 30))
        risks = []
        for part in np.array_split(ratios, len(ratios) * len(self.hazards) // _CELLS_AT_ONCE + 1):
            total = part @ self.hazards.T
            ends = np.exp(total - total.cumsum(1)) * -np.expm1(-total)
            risks.append(part[:, 0] * ((ends / total) @ self.hazards[:, 0]))
        return np.concatenate(risks)


def cross_validated(design: Floats, outcomes: Outcomes, seed: int) -> Floats:
    """Each patient's risk from a fit to the other nine tenths.

    The folds are balanced, or one with many cases would be given the low risks of the rest.
    """
    order = np.lexsort((np.random.default_rng(seed).random(len(design)), outcomes.status))
    risk, start = np.zeros(len(design)), None
    for fold in range(min(_FOLDS, len(design))):
        held = np.isin(np.arange(len(design)), order[fold::_FOLDS])
        fitted = CauseSpecificCox.fit(design[~held], outcomes[~held], start=start)
        risk[held], start = fitted.risk(design[held]), fitted.effects
    return risk
