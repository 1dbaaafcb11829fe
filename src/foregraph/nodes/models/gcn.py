"""The graph neural network that the linear models are measured against."""

from dataclasses import dataclass
from typing import ClassVar, TypedDict

from foregraph.arrays import Floats
from foregraph.errors import InputError, check_range, check_whole
from foregraph.learn.layers import Mlp
from foregraph.nodes.data.problem import Problem
from foregraph.nodes.models.base import NodeModel
from foregraph.nodes.models.networks import fit_gcn, predict_gcn


class Depth(TypedDict):
    layers: int


@dataclass(kw_only=True)
class GCN(NodeModel[Depth, Mlp]):
    """A graph convolutional network of the features. Labels reach it only through training.

    Each layer is relu(H W₀ + D^-1/2 A D^-1/2 H W₁ + b), a first-order Chebyshev filter (Defferrard,
    Bresson and Vandergheynst 2016).

    Attributes:
        layers: the depths among which validation chooses.
        dropout: by default 0.5 for classes and none for numbers.
        epochs: the most that are run, of ten steps each; training stops when it stops helping.

    >>> from foregraph import nodes
    >>> region = nodes.simulated_region(across=20)
    >>> data = nodes.read_nodes(region.nodes, region.edges, "rate").data
    >>> nodes.GCN(layers=(2,), epochs=8).fit(data, intervals=False).chosen
    {'layers': 2}
    """

    name: ClassVar[str] = "gcn"
    screening_folds: ClassVar[int] = 1
    measuring_folds: ClassVar[int] = 5
    layers: tuple[int, ...] = (1, 2, 3)
    hidden: int = 32
    dropout: float | None = None
    learning_rate: float = 0.01
    epochs: int = 50

    def _check_settings(self) -> None:
        for depth in self.layers or [0]:
            check_whole("layers", depth, 1, 16)
        check_range("learning_rate", self.learning_rate, 1e-6, 1)
        check_range("hidden", self.hidden, 1, 4096)
        check_range("dropout", self.dropout or 0, 0, 0.95)
        check_range("epochs", self.epochs, 1)

    def _choices(self, problem: Problem) -> list[Depth]:
        if not problem.features.shape[1]:
            raise InputError("gcn needs features, and there are none. Use lp or auto.")
        return [{"layers": depth} for depth in self.layers]

    def _learn(self, problem: Problem, choice: Depth) -> Mlp:
        usual_rate = 0.5 if problem.classes else 0.0
        return fit_gcn(
            problem,
            layers=choice["layers"],
            hidden=self.hidden,
            rate=usual_rate if self.dropout is None else self.dropout,
            learning_rate=self.learning_rate,
            epochs=self.epochs,
            seed=self.seed,
        )

    def _predict(self, problem: Problem, choice: Depth, learnt: Mlp) -> Floats:
        return predict_gcn(problem, learnt)
