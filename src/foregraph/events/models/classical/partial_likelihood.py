"""Cox's partial likelihood, and the test of its proportional hazards."""

import numpy as np
from scipy import sparse

from foregraph.arrays import Floats, Ints
from foregraph.events.data.histories import ranks, sort_keys
from foregraph.events.models.classical.estimation import by_sequence


class PartialLikelihood:
    """For one type: rows at risk on (start, stop], and events at the stops of the rows `cases`.

    A risk set holds the rows of one stratum. Under Efron's rule, the i-th of d tied events sees
    each of the d with weight 1 - i/d.
    """

    def __init__(
        self, start: Floats, stop: Floats, design: Floats, cases: Ints, strata: Ints | None = None
    ) -> None:
        strata = np.zeros(len(start), int) if strata is None else strata
        opens, closes = sort_keys(strata, start), sort_keys(strata, stop)
        self.start, self.stop, self.design = start, stop, design
        self.cases = cases[np.argsort(closes[cases], kind="stable")]
        times, self.moment, self.ties = np.unique(
            closes[self.cases], return_inverse=True, return_counts=True
        )
        self.enters = np.searchsorted(times, opens, side="right")
        self.leaves = np.searchsorted(times, closes, side="right")
        self.spent = ranks(self.ties) / self.ties[self.moment]
        edges = np.r_[self.leaves, self.enters], np.tile(np.arange(len(start)), 2)
        self._changes = sparse.csc_array((np.repeat([1.0, -1.0], len(start)), edges))

    def _by_moment(self, values: Floats) -> Floats:
        summed: Floats = np.add.reduceat(values, np.cumsum(self.ties) - self.ties)
        return summed

    def _over_risk_sets(self, values: Floats) -> Floats:
        """For each event, the sum of some values of the rows in its risk set."""
        # Summed from the end, where risk sets are small and rounding would otherwise swamp them.
        at_risk = np.cumsum((self._changes @ values)[::-1], 0)[::-1][1:]
        tied = self._by_moment(values[self.cases])
        sums: Floats = at_risk[self.moment] - self.spent[:, None] * tied[self.moment]
        return sums

    def _while_at_risk(self, values: Floats) -> Floats:
        """For each row, the sum of some values over the events whose risk sets hold it."""
        running = np.cumsum(np.insert(self._by_moment(values), 0, 0, axis=0), 0)
        sums: Floats = running[self.leaves] - running[self.enters]
        np.subtract.at(sums, self.cases, self._by_moment(values * self.spent[:, None])[self.moment])
        return sums

    def at(self, predictor: Floats) -> "RiskSets":
        return RiskSets(self, predictor)

    def __call__(self, effects: Floats) -> tuple[float, Floats, Floats]:
        sets = self.at(self.design @ effects)
        return sets.log_likelihood, sets.martingale @ self.design, sets.information()

    def kaplan_meier(self) -> Floats:
        """One less the survival just before each event, in all strata together."""
        times, moment, ties = np.unique(
            self.stop[self.cases], return_inverse=True, return_counts=True
        )
        entered, left = (np.searchsorted(np.sort(t), times) for t in (self.start, self.stop))
        survival = np.append(1, np.cumprod(np.maximum(1 - ties / (entered - left), 0)))
        failed: Floats = 1 - survival[moment]
        return failed


class RiskSets:
    """A partial likelihood at one value of each row's log rate ratio."""

    def __init__(self, likelihood: PartialLikelihood, predictor: Floats) -> None:
        self._of, self.ratio = likelihood, np.exp(predictor)[:, None]
        self.size = likelihood._over_risk_sets(self.ratio)
        self.log_likelihood = float(predictor[likelihood.cases].sum() - np.log(self.size).sum())
        self.expected = self._spread(np.ones_like(self.size))[:, 0]
        self.martingale = np.bincount(likelihood.cases, None, len(predictor)) - self.expected

    def _means(self, values: Floats) -> Floats:
        return self._of._over_risk_sets(self.ratio * values) / self.size

    def _spread(self, values: Floats) -> Floats:
        """Share out a value of each event among its risk set, in proportion to the rates."""
        return self.ratio * self._of._while_at_risk(values / self.size)

    def curvature(self, directions: Floats) -> Floats:
        """Minus the Hessian in the rows' log rate ratios, times [rows, directions]."""
        return self.expected[:, None] * directions - self._spread(self._means(directions))

    def information(self, weights: Floats | None = None) -> Floats:
        """The sum of the design's covariance in each risk set, perhaps with a weight for each."""
        design, mean = self._of.design, self._means(self._of.design)
        if weights is None:
            return np.asarray((design.T * self.expected) @ design - mean.T @ mean)
        expected = self._spread(weights[:, None])[:, 0]
        return np.asarray((design.T * expected) @ design - (mean.T * weights) @ mean)

    def schoenfeld(self) -> Floats:
        """[events, terms]: each case's covariates, less the mean of its risk set."""
        of = self._of
        centre = of._by_moment(self._means(of.design)) / of.ties[:, None]
        residuals: Floats = of.design[of.cases] - centre[of.moment]
        return residuals

    def scores(self, sequence: Ints) -> Floats:
        """[sequences, terms]: each one's part in the gradient."""
        parts = -self.curvature(self._of.design)
        np.add.at(parts, self._of.cases, self.schoenfeld())
        return np.asarray(by_sequence(sequence) @ parts)

    def drift_tests(self, groups: list[Ints]) -> list[tuple[float, int]]:
        """Whether some terms' effects drift with time: a chi-square and its degrees of freedom.

        It is the score test of a slope in Kaplan-Meier time (Grambsch and Therneau 1994,
        Biometrika 81:515), as in `cox.zph` of R's survival 3.
        """
        time = self._of.kaplan_meier()
        time -= time.mean()
        score, cross = time @ self.schoenfeld(), self.information(time)
        inverse = np.linalg.pinv(self.information(), 1e-9, hermitian=True)
        variance = self.information(time**2) - cross @ inverse @ cross
        tests = []
        for terms in groups:
            values, vectors = np.linalg.eigh(variance[np.ix_(terms, terms)])
            free = values > 1e-7
            statistic = ((score[terms] @ vectors[:, free]) ** 2 / values[free]).sum()
            tests.append((float(statistic), int(free.sum())))
        return tests
