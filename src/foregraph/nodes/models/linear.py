"""The linear models of Jia and Benson (2021), each a conditional mean of the Gaussian MRF.

With G = I + α/(1 - α) · (I - D^-1/2 A D^-1/2), labelled nodes L and the rest U:

    LP      the labels' mean, plus -G_UU⁻¹ G_UL (y_L - mean)
    LR      X β, by least squares
    LGC     G⁻¹X β, by least squares
    LGC/RP  LGC, plus -G_UU⁻¹ G_UL (its residuals on L)

For classes, y has a column a class and the regression is logistic.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from foregraph.arrays import Floats, Tree
from foregraph.errors import check_range
from foregraph.nodes.data.problem import Problem
from foregraph.nodes.models.base import NodeModel
from foregraph.nodes.models.regression import fit_linear, predict_linear

ALPHAS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.99, 0.999)


def check_alpha(name: str, alpha: float | None) -> None:
    if alpha is not None:
        check_range(name, alpha if isinstance(alpha, int | float) else np.nan, 0, 0.99999)


@dataclass(kw_only=True)
class _Smoothing(NodeModel):
    """`alpha`, from 0 to just under 1, is how far values spread. By default it is validated."""

    alpha: float | None = None

    def _check_settings(self) -> None:
        check_alpha("alpha", self.alpha)

    def _choices(self, problem: Problem) -> list[Tree]:
        return [{"alpha": alpha} for alpha in (ALPHAS if self.alpha is None else [self.alpha])]


@dataclass(kw_only=True)
class LabelPropagation(_Smoothing):
    """Each gap becomes an average of its neighbours (Zhu, Ghahramani and Lafferty 2003)."""

    name: ClassVar[str] = "lp"
    uses_features: ClassVar[bool] = False

    def _learn(self, problem: Problem, choice: Tree) -> Tree:
        return {}

    def _predict(self, problem: Problem, choice: Tree, learnt: Tree) -> Floats:
        return propagate_labels(problem, choice["alpha"])


def propagate_labels(problem: Problem, alpha: float, normalisation: str = "symmetric") -> Floats:
    mean = problem.labels.mean(axis=0)
    # Classes are not centred: the commonest would then win wherever little reaches a node.
    labels = problem.labels if problem.classes else problem.labels - mean
    spread = problem.graph.extend(problem.on_known(labels), problem.known, alpha, normalisation)
    spread += 1e-7 * mean if problem.classes else mean
    return spread


@dataclass(kw_only=True)
class Regression(NodeModel):
    """A linear model of the columns of `design`."""

    def design(self, problem: Problem, choice: Tree) -> Floats:
        return problem.features

    def _learn(self, problem: Problem, choice: Tree) -> Tree:
        return fit_linear(problem, self.design(problem, choice))

    def _predict(self, problem: Problem, choice: Tree, learnt: Tree) -> Floats:
        return predict_linear(problem, self.design(problem, choice), learnt)


@dataclass(kw_only=True)
class LinearRegression(Regression):
    """A regression on the node's own features, without the graph."""

    name: ClassVar[str] = "lr"


@dataclass(kw_only=True)
class LGC(Regression, _Smoothing):
    """Linear graph convolution: a regression on smoothed features."""

    name: ClassVar[str] = "lgc"

    def design(self, problem: Problem, choice: Tree) -> Floats:
        alpha = choice["alpha"]
        return problem.derived("lgc", alpha, lambda: problem.graph.smooth(problem.features, alpha))


@dataclass(kw_only=True)
class LGCRP(LGC):
    """Linear graph convolution, with its residuals propagated from the labelled nodes."""

    name: ClassVar[str] = "lgc-rp"

    def _predict(self, problem: Problem, choice: Tree, learnt: Tree) -> Floats:
        trend = super()._predict(problem, choice, learnt)
        return trend + problem.graph.extend(problem.errors(trend), problem.known, choice["alpha"])
