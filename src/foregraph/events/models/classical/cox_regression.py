"""Cox regression of one type's events: estimates, their errors, and a check of its assumption."""

from dataclasses import dataclass
from typing import Self, TypedDict

import numpy as np
from scipy.special import chdtrc

from foregraph.arrays import Bools, Floats, Ints
from foregraph.events.models.base import Coefficient
from foregraph.events.models.classical.cox_terms import CoxTerms
from foregraph.events.models.classical.estimation import (
    by_sequence,
    covariance,
    maximise,
    standard_error,
)
from foregraph.events.models.classical.frailty import FrailtyFit, fit_frailty
from foregraph.events.models.classical.partial_likelihood import PartialLikelihood

FRAILTY_VARIANCE, ALL_TERMS = "frailty variance", "(all terms)"
_FEW_SEQUENCES = 10
_LEAST_EVENTS_TO_TEST = 10


class ChiSquareTest(TypedDict):
    type: str
    term: str
    chi_square: float
    df: int
    p_value: float


@dataclass(frozen=True)
class CoxRegression:
    """The sequences' `influence` gives the effects' covariance, with some `added`.

    Attributes:
        is_open: the terms that the data do not fix.
        is_thin: those that fewer than ten sequences inform.
    """

    likelihood: PartialLikelihood
    effects: Floats
    influence: Floats  # [sequences, terms]
    added: Floats
    is_open: Bools
    is_thin: Bools
    frailty: FrailtyFit | None

    @classmethod
    def fit(cls, likelihood: PartialLikelihood, sequence: Ints, with_frailty: bool) -> Self:
        design, length = likelihood.design, likelihood.stop - likelihood.start
        effects: Floats = np.zeros(design.shape[1])
        information: Floats = np.zeros((0, 0))
        if len(effects):
            effects, _, information = maximise(likelihood, effects)
        naive = covariance(information)
        is_open = np.array([standard_error(variance) is None for variance in np.diag(naive)], bool)
        # The sandwich collapses where few sequences inform a term, or the data leaves it open.
        pull = by_sequence(sequence) @ (((design - design.mean(0)) @ naive) ** 2 * length[:, None])
        is_thin = pull.sum(0) ** 2 < _FEW_SEQUENCES * (pull**2).sum(0)
        if with_frailty:
            frailty = fit_frailty(likelihood, sequence, effects)
            effects, added, influence = frailty.effects, frailty.covariance, 0 * pull
            return cls(likelihood, effects, influence, added, is_open, is_thin, frailty)
        influence = likelihood.at(design @ effects).scores(sequence) @ naive
        shortfall = np.maximum(np.diag(naive) - (influence**2).sum(0), 0) * (is_thin | is_open)
        return cls(likelihood, effects, influence, np.diag(shortfall), is_open, is_thin, None)

    @property
    def covariance(self) -> Floats:
        return self.influence.T @ self.influence + self.added

    def deviations(self, weights: Floats, rng: np.random.Generator) -> Floats:
        """[terms, draws] from the effects' sampling distribution."""
        values, vectors = np.linalg.eigh(self.added)
        noise = rng.standard_normal((len(values), weights.shape[1]))
        shared = self.influence.T @ weights[: len(self.influence)]
        return np.asarray(shared + (vectors * np.sqrt(abs(values))) @ noise)

    def coefficients(self, terms: CoxTerms, kind: str) -> list[Coefficient]:
        matrix, encoding = terms.to_units, terms.encoding
        variances = np.diag(matrix @ self.covariance @ matrix.T)
        errors = np.where((matrix != 0) @ self.is_open, np.nan, np.sqrt(abs(variances)))
        rows = [
            Coefficient(label, kind, float(value), None if np.isnan(error) else float(error), True)
            for label, value, error in zip(terms.labels, matrix @ self.effects, errors, strict=True)
            # Nobody who has had a once-only type is at risk of it.
            if not (label == kind and kind in encoding.states and kind in encoding.once)
        ]
        if own := self.frailty:
            rows.append(Coefficient(FRAILTY_VARIANCE, kind, own.variance, own.variance_error))
        return rows

    def drift_tests(self, terms: CoxTerms, kind: str) -> list[ChiSquareTest]:
        """Of proportional hazards, for each covariate and for all. Frailties count as known."""
        if len(self.likelihood.cases) < _LEAST_EVENTS_TO_TEST or not len(self.effects):
            return []
        predictor = self.likelihood.design @ self.effects
        sets = self.likelihood.at(predictor + (self.frailty.log_frailty if self.frailty else 0))
        groups = terms.columns_by_name | {ALL_TERMS: np.arange(len(self.effects))}
        tests = sets.drift_tests([own[~self.is_open[own]] for own in groups.values()])
        return [
            ChiSquareTest(type=kind, term=name, chi_square=x, df=df, p_value=float(chdtrc(df, x)))
            for name, (x, df) in zip(groups, tests, strict=True)
            if df
        ]

    def frailty_tests(self, kind: str) -> list[ChiSquareTest]:
        """By likelihood ratio. No variance is below zero, which halves the p-value."""
        if self.frailty is None:
            return []
        ratio = self.frailty.likelihood_ratio
        p_value = float(chdtrc(1, ratio)) / 2
        return [
            ChiSquareTest(type=kind, term=FRAILTY_VARIANCE, chi_square=ratio, df=1, p_value=p_value)
        ]
