"""The linear models of Jia and Benson (2021), each a conditional mean of the Gaussian MRF.

Below, G = I + α/(1 - α) · (I - D^-1/2 A D^-1/2), L are the labelled nodes and U the rest.
For classes, y has a column a class and the regression is logistic.
"""

from dataclasses import dataclass
from typing import ClassVar, TypedDict

from foregraph.arrays import Floats
from foregraph.errors import check_range
from foregraph.nodes.data.problem import Problem
from foregraph.nodes.models.base import Learnt, NodeModel
from foregraph.nodes.models.regression import LinearFit, fit_linear, predict_linear

ALPHAS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.99, 0.999)


class Alpha(TypedDict):
    alpha: float


def check_alpha(name: str, alpha: float | None) -> None:
    if alpha is not None:
        check_range(name, alpha, 0, 0.99999)


@dataclass(kw_only=True)
class _Smoothing(NodeModel[Alpha, Learnt]):
    """`alpha`, from 0 to just under 1, is how far values spread. By default it is validated."""

    alpha: float | None = None

    def _check_settings(self) -> None:
        check_alpha("alpha", self.alpha)

    def _choices(self, problem: Problem) -> list[Alpha]:
        return [{"alpha": alpha} for alpha in (ALPHAS if self.alpha is None else [self.alpha])]


@dataclass(kw_only=True)
class LabelPropagation(_Smoothing[dict[str, None]]):
    """Label propagation: each gap becomes an average of its neighbours.

    y_U = mean - G_UU⁻¹ G_UL (y_L - mean) (Zhu, Ghahramani and Lafferty 2003).

    >>> from foregraph import nodes
    >>> region = nodes.simulated_region(across=16)
    >>> result = nodes.predict(region.nodes, region.edges, target="rate", model="lp")
    >>> result.model.chosen
    {'alpha': 0.95}
    """

    name: ClassVar[str] = "lp"
    uses_features: ClassVar[bool] = False

    def _learn(self, problem: Problem, choice: Alpha) -> dict[str, None]:
        return {}

    def _predict(self, problem: Problem, choice: Alpha, learnt: dict[str, None]) -> Floats:
        return propagate_labels(problem, choice["alpha"])


def propagate_labels(problem: Problem, alpha: float, normalisation: str = "symmetric") -> Floats:
    mean = problem.labels.mean(axis=0)
    # Classes are not centred: the commonest would then win wherever little reaches a node.
    labels = problem.labels if problem.classes else problem.labels - mean
    spread = problem.graph.extend(problem.on_known(labels), problem.known, alpha, normalisation)
    spread += 1e-7 * mean if problem.classes else mean
    return spread


@dataclass(kw_only=True)
class Regression(NodeModel[Alpha, LinearFit]):
    """A linear model of the columns of `design`."""

    def design(self, problem: Problem, choice: Alpha) -> Floats:
        return problem.features

    def _learn(self, problem: Problem, choice: Alpha) -> LinearFit:
        return fit_linear(problem, self.design(problem, choice))

    def _predict(self, problem: Problem, choice: Alpha, learnt: LinearFit) -> Floats:
        return predict_linear(problem, self.design(problem, choice), learnt)


@dataclass(kw_only=True)
class LinearRegression(Regression):
    """Ordinary least squares on the node's own features, without the graph.

    y = Xβ; a ridge regression (Hoerl and Kennard 1970) with three labels a term or fewer.

    >>> from foregraph import nodes
    >>> region = nodes.simulated_region(across=16)
    >>> result = nodes.predict(region.nodes, region.edges, target="rate", model="lr")
    >>> result.coefficients["term"].to_list()
    ['intercept', 'poverty', 'median_age', 'setting=urban']
    """

    name: ClassVar[str] = "lr"


@dataclass(kw_only=True)
class LGC(Regression, _Smoothing[LinearFit]):
    """Linear graph convolution: a regression on smoothed features.

    y = G⁻¹Xβ (Jia and Benson 2021). It is the mean of a spatial lag model.

    >>> from foregraph import nodes
    >>> region = nodes.simulated_region(across=16)
    >>> result = nodes.predict(region.nodes, region.edges, target="rate", model="lgc")
    >>> result.model.chosen
    {'alpha': 0.0}
    """

    name: ClassVar[str] = "lgc"

    def design(self, problem: Problem, choice: Alpha) -> Floats:
        alpha = choice["alpha"]
        return problem.derived("lgc", alpha, lambda: problem.graph.smooth(problem.features, alpha))


@dataclass(kw_only=True)
class LGCRP(LGC):
    """Linear graph convolution with residual propagation, a kind of regression kriging.

    y_U = (G⁻¹Xβ)_U - G_UU⁻¹ G_UL (y - G⁻¹Xβ)_L (Jia and Benson 2021).

    >>> from foregraph import nodes
    >>> region = nodes.simulated_region(across=16)
    >>> result = nodes.predict(region.nodes, region.edges, target="rate", model="lgc-rp")
    >>> result.model.chosen
    {'alpha': 0.6}
    """

    name: ClassVar[str] = "lgc-rp"

    def _predict(self, problem: Problem, choice: Alpha, learnt: LinearFit) -> Floats:
        trend = super()._predict(problem, choice, learnt)
        return trend + problem.graph.extend(problem.errors(trend), problem.known, choice["alpha"])
