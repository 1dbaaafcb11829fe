"""The Gaussian MRF as a model: fitted by maximum likelihood, and able to draw."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, TypedDict

import numpy as np

from foregraph.arrays import Floats
from foregraph.errors import InputError, check_choice
from foregraph.nodes.data.encoding import term_units
from foregraph.nodes.data.node_data import NodeData
from foregraph.nodes.data.problem import Problem
from foregraph.nodes.models.base import NodeModel
from foregraph.nodes.models.gmrf.field import GaussianField
from foregraph.nodes.models.gmrf.likelihood import Likelihood
from foregraph.nodes.models.gmrf.spectrum import laplacian_spectrum
from foregraph.nodes.models.regression import fit_linear

MAX_TERMS = 64
_LIKELIHOODS = ("joint", "conditional")


class LikelihoodKind(TypedDict):
    likelihood: str


class FieldFit(TypedDict):
    """In standard units. `covariance` is that of the estimates of H's last row and of h_y."""

    H: Floats
    h: Floats
    covariance: Floats
    level: float
    level_error: float


@dataclass(kw_only=True)
class GaussianMRF(NodeModel[LikelihoodKind, FieldFit]):
    """The Gaussian Markov random field from which LP, LGC and LGC/RP derive.

    Features and target have precision I ⊗ H + N ⊗ diag(h) (Jia and Benson 2021), a multivariate
    conditional autoregression. See `GaussianField`.

    `likelihood` is "joint", of features and labels together, or "conditional", of the labels given
    the features. By default it is joint if no label is missing, and otherwise validation chooses.

    >>> from foregraph import nodes
    >>> region = nodes.simulated_region(across=16)
    >>> result = nodes.predict(region.nodes, region.edges, target="rate", model="gmrf")
    >>> result.model.field.H.shape
    (4, 4)
    """

    name: ClassVar[str] = "gmrf"
    predicts_classes: ClassVar[bool] = False
    likelihood: str | None = None

    def _check_settings(self) -> None:
        check_choice("likelihood", self.likelihood or "joint", _LIKELIHOODS)

    def _choices(self, problem: Problem) -> list[LikelihoodKind]:
        if (terms := problem.features.shape[1]) > MAX_TERMS:
            raise InputError(
                f"gmrf takes up to {MAX_TERMS} features, counting each level of a category; there "
                f"are {terms}. Choose some with --covariates, or use another model."
            )
        usual = _LIKELIHOODS[:1] if problem.known.all() else _LIKELIHOODS
        return [{"likelihood": kind} for kind in ([self.likelihood] if self.likelihood else usual)]

    def _learn(self, problem: Problem, choice: LikelihoodKind) -> FieldFit:
        graph, everything = problem.graph, np.ones(problem.graph.size, bool)
        whole = problem.derived(
            "spectrum", None, lambda: laplacian_spectrum(graph.normalised, everything, self.seed)
        )
        gaps = laplacian_spectrum(graph.normalised, ~problem.known, self.seed)
        # The field is centred on all nodes, and the labelled ones may differ in their features.
        level = float(fit_linear(problem, problem.features, ridge=True)["intercept"][0])
        target = problem.on_known(problem.labels - level)[:, 0]
        likelihood = Likelihood(graph, problem.features, target, problem.known, whole, gaps)
        is_joint = choice["likelihood"] == "joint"
        field, covariance = likelihood.maximise() if is_joint else likelihood.maximise_conditional()
        error = field.level_error(graph, problem.known)
        return FieldFit(H=field.H, h=field.h, covariance=covariance, level=level, level_error=error)

    def _predict(self, problem: Problem, choice: LikelihoodKind, learnt: FieldFit) -> Floats:
        return _mean(problem, GaussianField(learnt["H"], learnt["h"]), learnt["level"])[:, None]

    @property
    def chosen(self) -> dict[str, float | str]:
        return super().chosen | {"alpha": self._standard_field.alpha}

    @property
    def _standard_field(self) -> GaussianField:
        return GaussianField(self.fitted["learnt"]["H"], self.fitted["learnt"]["h"])

    @property
    def field(self) -> GaussianField:
        """H and h for the centred features and target in their own units; the target is last."""
        factors = np.r_[term_units(self.fitted["encoding"])[1], 1 / self.fitted["scale"]]
        standard = self._standard_field
        return GaussianField(standard.H * np.outer(factors, factors), standard.h * factors**2)

    def conditional(self, data: NodeData) -> tuple[Floats, Floats]:
        """Each node's mean and variance under the model, given the features and known labels."""
        problem, field = self._aligned(data, self.problem(data))[0], self._standard_field
        mean = problem.in_units(_mean(problem, field, self.fitted["learnt"]["level"]))
        variance = field.variance(problem.graph, problem.known, np.random.default_rng(self.seed))
        return mean, problem.scale**2 * variance

    def impute(self, data: NodeData, draws: int, seed: int = 0) -> Iterator[Floats]:
        """Completed copies of the target, for multiple imputation.

        Each draws its own parameters from their approximate posterior before it draws the gaps,
        as Rubin's rules require.
        """
        problem, rng = self._aligned(data, self.problem(data))[0], np.random.default_rng(seed)
        learnt = self.fitted["learnt"]
        for _ in range(draws):
            field = _perturbed(self._standard_field, learnt["covariance"], rng)
            noise = field.deviations(problem.graph, problem.known, rng)[:, 0]
            level = rng.normal(learnt["level"], learnt["level_error"])
            yield np.clip(
                problem.in_units(_mean(problem, field, level) + noise), *self.bounds(data)
            )

    def draw(self, data: NodeData, draws: int, seed: int = 0) -> Iterator[Floats]:
        """New data sets on the same graph, each (nodes, terms + 1) with the target last."""
        level = self.fitted["centre"] + self.fitted["scale"] * self.fitted["learnt"]["level"]
        centres = np.r_[term_units(self.fitted["encoding"])[0], level]
        graph, rng = self.problem(data).graph, np.random.default_rng(seed)
        for _ in range(draws):
            draw = centres + self.field.draw(graph, rng)
            draw[:, -1] = np.clip(draw[:, -1], *self.bounds(data))
            yield draw


def _mean(problem: Problem, field: GaussianField, level: float) -> Floats:
    target = problem.on_known(problem.labels - level)[:, 0].astype(float)
    return level + field.mean(problem.graph, problem.features, target, problem.known)


def _perturbed(field: GaussianField, covariance: Floats, rng: np.random.Generator) -> GaussianField:
    """A draw of the parameters that govern the target given the features."""
    change = rng.multivariate_normal(np.zeros(len(covariance)), covariance, check_valid="ignore")
    big_h, h = field.H.copy(), field.h.copy()
    big_h[-1, :-1] = big_h[:-1, -1] = big_h[:-1, -1] + change[:-2]
    big_h[-1, -1] = max(big_h[-1, -1] + change[-2], big_h[-1, -1] / 4)
    h[-1] = max(h[-1] + change[-1], 0)
    return GaussianField(big_h, h)
