"""What a model answers, in the target's own units, and how it did on held-out labels."""

from dataclasses import dataclass

import numpy as np

from foregraph.arrays import Bools, Floats, Ints
from foregraph.errors import InputError
from foregraph.nodes.data.problem import Problem
from foregraph.nodes.validation.conformal import score_cdf, score_quantile
from foregraph.nodes.validation.folds import Folds


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.9 for 90%; got {level!r}.")


@dataclass(frozen=True)
class HeldOut:
    """Predictions for labels that were hidden from the model, in the order of `folds.rows`.

    Attributes:
        value: a number, or the position of a class.
        probabilities: for classes, (nodes, classes).
        pit: for numbers, the probability integral transform of the observed value, by a calibration
            that saw no error from the same fold. It is uniform if the intervals are right.
    """

    problem: Problem
    folds: Folds
    observed: Floats
    value: Floats
    probabilities: Floats | None = None
    pit: Floats | None = None

    @property
    def rows(self) -> Ints:
        return self.folds.rows

    def covered(self, level: float) -> Bools:
        """Whether each label lies in its interval."""
        assert self.pit is not None
        inside: Bools = np.abs(self.pit - 0.5) <= level / 2
        return inside


@dataclass(frozen=True)
class Estimate:
    """A prediction for every node. A known label is returned as it was given.

    Attributes:
        value: a number, or the position of the likeliest of `classes`.
        from_features: the nodes that no path joins to a label, where features alone were used.
        widened: the gaps that are less sure because no label shares one of their categories.
        held_out: None if the model was not validated on this data.
        error_scale: for numbers, what each node's score is multiplied by to give its error.
        scores: for numbers, sorted held-out scores: the model's, then those from features alone.
        bounds: no value or limit lies outside these.
    """

    value: Floats
    known: Bools
    from_features: Bools
    widened: Bools
    held_out: HeldOut | None = None
    classes: tuple[str, ...] = ()
    probabilities: Floats | None = None
    error_scale: Floats | None = None
    scores: tuple[Floats, Floats] | None = None
    bounds: tuple[float, float] = (-np.inf, np.inf)

    def _errors(self) -> tuple[Floats, tuple[Floats, Floats]]:
        if self.error_scale is None or self.scores is None:
            raise InputError("Intervals need a numeric target and a model fitted with validation.")
        return self.error_scale, self.scores

    def interval(self, level: float = 0.9) -> tuple[Floats, Floats]:
        """Lower and upper bounds that hold the true value with this chance."""
        check_level(level)
        size, (usual, alone) = self._errors()

        def offset(chance: float) -> Floats:
            quantiles = score_quantile(alone, chance), score_quantile(usual, chance)
            return np.where(self.known, 0, size * np.where(self.from_features, *quantiles))

        lower, upper = offset((1 - level) / 2), offset((1 + level) / 2)
        lower, upper = self.value + np.minimum(lower, 0), self.value + np.maximum(upper, 0)
        return np.clip(lower, *self.bounds), np.clip(upper, *self.bounds)

    def cdf(self, values: Floats | float) -> Floats:
        """The chance that each gap's value is below these, without regard to the bounds."""
        size, (usual, alone) = self._errors()
        needed = (values - self.value) / size
        return np.where(self.from_features, score_cdf(alone, needed), score_cdf(usual, needed))

    def exceedance(self, threshold: float) -> Floats:
        """The chance that each node's value is above a threshold."""
        is_certain = self.known | (not self.bounds[0] <= threshold < self.bounds[1])
        return np.where(is_certain, self.value > threshold, 1 - self.cdf(threshold))


def skill(observed: Floats, predicted: Floats, *, classes: bool) -> float:
    """Accuracy for classes and R² for numbers; NaN if the numbers do not vary."""
    if classes:
        return float(np.mean(observed == predicted))
    if not np.ptp(observed):
        return float("nan")
    return float(1 - np.mean((observed - predicted) ** 2) / observed.var())
