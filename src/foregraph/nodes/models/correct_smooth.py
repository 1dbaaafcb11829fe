"""A model that ignores the graph, with its errors and then its predictions propagated."""

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, ClassVar, TypedDict

import numpy as np

from foregraph.arrays import Floats
from foregraph.errors import InputError, check_choice, check_range
from foregraph.nodes.data.graph import NORMALISATIONS, Graph, correct
from foregraph.nodes.data.problem import Problem
from foregraph.nodes.models.base import NodeModel
from foregraph.nodes.models.linear import check_alpha
from foregraph.nodes.models.regression import LinearFit, fit_linear, predict_linear
from foregraph.nodes.validation.folds import Folds

if TYPE_CHECKING:
    from foregraph.learn.layers import Mlp

_CORRECT_ALPHAS = (0.5, 0.9, 0.99)
_SMOOTH_ALPHAS = (0.0, 0.5, 0.8)


class Alphas(TypedDict):
    correct_alpha: float
    smooth_alpha: float


class BaseModel(TypedDict, total=False):
    """Either `mlp`, or `linear` with the checksum of the graph that it was fitted on."""

    mlp: "Mlp"
    linear: LinearFit
    graph: str


def spectral_features(graph: Graph, count: int, seed: int) -> Floats:
    """The leading eigenvectors of the regularised normalised adjacency, with unit variance."""
    scale = 1 / np.sqrt(graph.degree + (graph.degree.mean() or 1))[:, None].astype(np.float32)
    count = min(count, graph.size)
    vectors = np.random.default_rng(seed).standard_normal((graph.size, count + 8), np.float32)

    def apply(block: Floats) -> Floats:
        image: Floats = scale * (graph.adjacency @ (scale * block))
        return image

    # Subspace iteration. Adding the identity keeps the most negative eigenvalues from leading.
    # A saved model's weights refer to these very vectors, signs included, which rules out eigsh.
    for _ in range(8):
        for _ in range(6):
            vectors += apply(vectors)
        vectors = np.linalg.qr(vectors)[0]
    leading = np.linalg.eigh(vectors.T @ apply(vectors))[1][:, ::-1][:, :count]
    features: Floats = vectors @ leading * np.float32(np.sqrt(graph.size))
    return features


@dataclass(kw_only=True)
class CorrectSmooth(NodeModel[Alphas, BaseModel]):
    """Correct & Smooth (Huang et al. 2021): a base model Z, then two propagations.

    Z + s G⁻¹(y - Z)_L is smoothed by a second G⁻¹, after the known labels are put back.

    base: "linear", "spectral" (linear, with `eigenvectors` of the graph too) or "mlp".
    scaling: "auto" or "fixed", the latter by `scale`. By default, auto for classes and fixed for
        numbers, whose errors autoscaling would reduce to a sign.
    correct_alpha, smooth_alpha: how far each step spreads. By default they are validated.
    correct_with, smooth_with: each step's normalisation: symmetric, row, column or laplacian.
    hidden, epochs: the width of the MLP, and the most epochs that it runs.

    >>> from foregraph import nodes
    >>> region = nodes.simulated_region(across=16)
    >>> result = nodes.predict(region.nodes, region.edges, target="rate", model="correct-smooth")
    >>> result.model.chosen
    {'correct_alpha': 0.99, 'smooth_alpha': 0.0}
    """

    name: ClassVar[str] = "correct-smooth"
    screening_folds: ClassVar[int] = 5
    measuring_folds: ClassVar[int] = 5
    base: str = "linear"
    scaling: str | None = None
    scale: float = 1.0
    correct_alpha: float | None = None
    smooth_alpha: float | None = None
    correct_with: str = "symmetric"
    smooth_with: str = "symmetric"
    eigenvectors: int = 32
    hidden: int = 128
    epochs: int = 50

    def _check_settings(self) -> None:
        check_choice("base", self.base, ["linear", "spectral", "mlp"])
        check_choice("scaling", self.scaling or "auto", ["auto", "fixed"])
        check_range("scale", self.scale, 0, 1000)
        for step in ("correct", "smooth"):
            check_alpha(f"{step}_alpha", self.settings[f"{step}_alpha"])
            check_choice(f"{step}_with", self.settings[f"{step}_with"], NORMALISATIONS)
        for name in ("eigenvectors", "hidden", "epochs"):
            check_range(name, self.settings[name], 1, 4096)

    def _choices(self, problem: Problem) -> list[Alphas]:
        if self.base == "mlp" and not problem.features.shape[1]:
            raise InputError("base=mlp needs features, and there are none. Use base=spectral.")
        correcting = _CORRECT_ALPHAS if self.correct_alpha is None else [self.correct_alpha]
        smoothing = _SMOOTH_ALPHAS if self.smooth_alpha is None else [self.smooth_alpha]
        return [{"correct_alpha": c, "smooth_alpha": s} for c, s in product(correcting, smoothing)]

    def _design(self, problem: Problem) -> Floats:
        if self.base != "spectral":
            return problem.features

        def compute() -> Floats:
            vectors = spectral_features(problem.graph, self.eigenvectors, self.seed)
            return np.hstack([problem.features, vectors])

        return problem.derived("spectral features", None, compute)

    def _learn(self, problem: Problem, choice: Alphas) -> BaseModel:
        def compute() -> BaseModel:
            if self.base == "mlp":
                from foregraph.nodes.models.networks import fit_perceptron  # it imports JAX

                return {"mlp": fit_perceptron(problem, self.hidden, self.epochs, self.seed)}
            fitted = fit_linear(problem, self._design(problem), ridge=True)
            return {"linear": fitted, "graph": problem.graph.checksum}

        # The base model is the same for every choice, so each fold fits it once.
        return problem.derived(f"base {hash(problem.known.tobytes())}", None, compute)

    def _transfer(self, problem: Problem, folds: Folds | None) -> tuple[Alphas, BaseModel]:
        if self.base == "spectral" and problem.graph.checksum != self.fitted["learnt"]["graph"]:
            raise InputError(
                "A model with base=spectral learnt from the eigenvectors of one graph, and this "
                "is another. Fit it again, or use base=linear."
            )
        return super()._transfer(problem, folds)

    def _predict(self, problem: Problem, choice: Alphas, learnt: BaseModel) -> Floats:
        if self.base == "mlp":
            from foregraph.nodes.models.networks import predict_perceptron

            guess = predict_perceptron(problem, learnt["mlp"])
        else:
            guess = predict_linear(problem, self._design(problem), learnt["linear"])
        graph, known, labels = problem.graph, problem.known, problem.labels
        if known.any():
            scaling = self.scaling or ("auto" if problem.classes else "fixed")
            scale = self.scale if scaling == "fixed" else None
            alpha, how = choice["correct_alpha"], self.correct_with
            guess = correct(graph, guess, labels, known, alpha, scale=scale, normalisation=how)
            guess[known] = labels
        return graph.smooth(guess, choice["smooth_alpha"], self.smooth_with, overwrite=True)
