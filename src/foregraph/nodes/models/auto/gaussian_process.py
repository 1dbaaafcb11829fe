"""An exact Gaussian process on a graph with features, for up to a few thousand labels.

Its covariance is a weighted sum of kernels: smoothness over the graph at four ranges, linear and
nonlinear effects of a node's own and its surroundings' features, and effects that drift across
the graph. Where nodes have coordinates, Matérn kernels of distance join them, as in kriging. The
weights maximise the marginal likelihood. Cost is cubic in the number of labels.
"""

from collections.abc import Callable
from functools import cache
from typing import TypedDict

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from foregraph.arrays import Floats, Ints
from foregraph.errors import FitError
from foregraph.nodes.data.problem import Problem
from foregraph.parallel import one_blas_thread

MAX_LABELS = 4000
_MAX_WORK = 6e8  # labels × (entries of the adjacency + 8 × nodes): about 20 s of sparse solves
_RANGES = (0.5, 0.9, 0.99, 0.999)
_DISTANCES = (2.0, 0.5, 0.125, 0.03)  # in units of the map's root mean square radius
_PROBES = 512
_LABELS_FOR_WEIGHTS = 1200
_JITTER = 1e-4
_ROWS_AT_ONCE = 1024  # a kernel needs several working arrays of its own size


class KernelWeights(TypedDict):
    weights: dict[str, float]  # by kernel
    relevance: Floats  # each feature's inverse length scale, in the kernels that have one


def is_affordable(problem: Problem) -> bool:
    labels, graph = int(problem.known.sum()), problem.graph
    work: int = labels * (graph.adjacency.nnz + 8 * graph.size)
    return 0 < labels <= MAX_LABELS and work <= _MAX_WORK


def needs_coordinates(fitted: KernelWeights) -> bool:
    return any(name.startswith("distance") for name in fitted["weights"])


class Kernels:
    """The covariances between every node and the labelled ones.

    Args:
        own: (nodes, terms), the features.
        around: (nodes, more terms), the features smoothed.
    """

    def __init__(self, problem: Problem, own: Floats, around: Floats, seed: int) -> None:
        self.labelled = np.flatnonzero(problem.known)
        self.seed, self.is_wide = seed, own.shape[1] > 100
        self.own, self.around = self._scaled(own), self._scaled(around)
        self.places = None if problem.coordinates is None else _centred(problem.coordinates)
        self.graph = {alpha: self._graph_kernel(problem, alpha) for alpha in _RANGES}
        degree = np.diff(problem.graph.adjacency.indptr)[self.labelled]
        self.noise = {
            "noise": np.ones(len(degree)),
            "noise by degree": (1 / (1 + degree)) / np.mean(1 / (1 + degree)),
            "noise by features": (self.own[self.labelled] ** 2).sum(axis=1),
        }

    def _scaled(self, features: Floats) -> Floats:
        """Rows of length about 1; exactly 1 for wide rows such as words, where angles matter."""
        lengths = (features**2).sum(axis=1, keepdims=True) if self.is_wide else features.shape[1]
        scaled: Floats = (features / np.sqrt(np.maximum(lengths, 1e-12))).astype(np.float32)
        return scaled

    def _graph_kernel(self, problem: Problem, alpha: float) -> Floats:
        """K², for K the Laplacian smoother, scaled so that every node's variance is near 1."""
        size, count = problem.graph.size, len(self.labelled)

        def smooth(values: Floats) -> Floats:
            return problem.graph.smooth(values, alpha, "laplacian", tolerance=3e-6)

        if size <= 2 * count + _PROBES:  # then all of K takes the fewest solves
            whole = smooth(np.eye(size, dtype=np.float32))
            kernel: Floats = whole.T @ whole[:, self.labelled]
            spread = np.linalg.norm(whole, axis=0)
        else:
            signs = np.random.default_rng(self.seed).choice([-1, 1], (size, _PROBES))
            spread = np.linalg.norm(smooth(signs.astype(np.float32)), axis=1) / np.sqrt(_PROBES)
            points = np.zeros((size, count), np.float32)
            points[self.labelled, np.arange(count)] = 1
            once = smooth(points)
            kernel = smooth(once)
            # The Gram form is positive semidefinite whatever error the solves have left.
            kernel[self.labelled] = once.T @ once
        kernel /= spread[:, None]
        kernel /= spread[self.labelled]
        return kernel

    def between(
        self, rows: Ints, labels: Ints, relevance: Floats
    ) -> dict[str, Callable[[], Floats]]:
        """Each kernel between some nodes and some of the labels, computed when it is called."""
        columns = self.labelled[labels]

        def graph(alpha: float) -> Floats:
            return self.graph[alpha].take(rows, axis=0).take(labels, axis=1)

        def linear(features: Floats) -> Floats:
            return features[rows] @ features[columns].T

        def distance(features: Floats) -> Floats:
            squares = (features**2).sum(axis=1)
            apart: Floats = squares[rows, None] + squares[columns] - 2 * linear(features)
            return np.maximum(apart, 0, out=apart)

        kernels = {f"graph {alpha}": lambda alpha=alpha: graph(alpha) for alpha in _RANGES}
        if (places := self.places) is not None:
            apart = cache(lambda: cdist(places[rows], places[columns], "sqeuclidean"))

            def spatial(reach: float) -> Floats:
                # A node with no place is correlated with none.
                return np.nan_to_num(_matern(apart().astype(np.float32) / reach**2), copy=False)

            kernels |= {f"distance {r}": lambda r=r: spatial(r) for r in _DISTANCES}
        if not self.own.shape[1]:
            return dict(kernels)
        own, around = cache(lambda: distance(self.own)), cache(lambda: distance(self.around))
        relevant = cache(lambda: _matern(distance(self.own * relevance.astype(np.float32)) / 2))
        return kernels | {
            "linear": lambda: linear(self.own),
            "linear around": lambda: linear(self.around),
            "curved": lambda: _matern(own() / 2),
            "curved relevant": relevant,
            "curved around": lambda: _matern(around()),
            "curved closely around": lambda: _matern(6 * around()),
            "curved both": lambda: _matern((own() + around()) / 4),
            "linear × graph 0.99": lambda: linear(self.own) * graph(0.99),
            "curved × graph 0.9": lambda: _matern(own()) * graph(0.9),
            "curved × graph 0.99": lambda: relevant() * graph(0.99),
            "curved × graph 0.999": lambda: _matern(own() / 2) * graph(0.999),
        }


def _centred(coordinates: Floats) -> Floats:
    centred: Floats = coordinates - np.nanmean(coordinates, axis=0)
    return centred / (np.sqrt(np.nanmean((centred**2).sum(axis=1))) or 1.0)


def _matern(squared_distance: Floats) -> Floats:
    """The Matérn kernel of smoothness 3/2."""
    reach = np.sqrt(3 * squared_distance)
    kernel: Floats = np.exp(-reach)
    reach += 1
    kernel *= reach
    return kernel


def _invert(covariance: Floats) -> tuple[Floats, float]:
    """The inverse and the log-determinant, after adding a constant kernel for the mean."""
    # Kernels are stored in float32, so rounding errors grow with the size of the matrix's entries.
    jitter = _JITTER * max(1.0, np.diag(covariance).mean())
    for _ in range(4):
        padded = np.add(covariance, 1.0, dtype=float)
        padded.flat[:: len(padded) + 1] += jitter
        factor, failed = lapack.dpotrf(padded.T, lower=True, overwrite_a=True)
        if not failed:
            log_determinant = 2 * np.log(np.diag(factor)).sum()
            inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
            inverse = inverse + inverse.T
            inverse.flat[:: len(inverse) + 1] /= 2
            return inverse, log_determinant
        jitter *= 10
    raise FitError("The Gaussian process's covariance is singular. Try --set exact=false.")


@one_blas_thread()
def fit_weights(
    kernels: Kernels,
    labels: Ints,
    y: Floats,
    relevance: Floats,
    least_noise: float,
    *,
    is_kriging: bool = False,
) -> KernelWeights:
    """Each kernel's weight, from the standardised rows y of the chosen labels.

    Kriging (Matheron 1963) has only the kernels of distance and the linear ones.
    """
    if len(labels) > _LABELS_FOR_WEIGHTS:
        order = np.random.default_rng(kernels.seed).permutation(len(labels))
        labels, y = labels[order[:_LABELS_FOR_WEIGHTS]], y[order[:_LABELS_FOR_WEIGHTS]]
    count = len(labels)
    each = kernels.between(kernels.labelled[labels], labels, relevance)
    if is_kriging and kernels.places is not None:
        each = {name: k for name, k in each.items() if name.startswith(("distance", "linear"))}
    stack: Floats = np.empty((len(each), count, count), np.float32)
    for layer, kernel in zip(stack, each.values(), strict=True):
        layer[:] = kernel()
    variation = np.maximum(np.einsum("kii->k", stack) / count - stack.mean(axis=(1, 2)), 0.02)
    stack = stack.reshape(len(each), -1)
    noise = np.stack([variance[labels] for variance in kernels.noise.values()])
    unit = np.r_[1 / variation, np.ones(len(noise))]
    floor = np.r_[np.zeros(len(each)), least_noise, np.zeros(len(noise) - 1)]

    def loss(roots: Floats) -> tuple[float, Floats]:
        """Twice the negative log-likelihood for each label, and its gradient."""
        signal, nuggets = np.split(floor + unit * roots**2, [len(each)])
        covariance = (signal.astype(np.float32) @ stack).reshape(count, count)
        covariance.flat[:: count + 1] += nuggets @ noise
        inverse, log_determinant = _invert(covariance)
        dual = inverse @ y
        slope = inverse.astype(np.float32)
        slope -= (dual / y.shape[1]).astype(np.float32) @ dual.T.astype(np.float32)
        gradient = 2 * unit * roots * np.r_[stack @ slope.ravel(), noise @ np.diag(slope)]
        return (log_determinant + (dual * y).sum() / y.shape[1]) / count, gradient / count

    start = np.full(len(unit), np.sqrt(0.5 / len(unit)))
    options = {"ftol": 5e-5, "maxfun": 40, "maxcor": 30}
    bounds = [(-10, 10)] * len(unit)
    roots = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    weights = dict(zip([*each, *kernels.noise], (floor + unit * roots**2).tolist(), strict=True))
    return {"weights": weights, "relevance": relevance}


class Posterior:
    """The process given all the labels, from which any of them can be taken out again."""

    def __init__(self, kernels: Kernels, fitted: KernelWeights, y: Floats) -> None:
        weights, size = fitted["weights"], len(kernels.own)
        cross = np.zeros((size, len(y)), np.float32)
        parts = [slice(start, start + _ROWS_AT_ONCE) for start in range(0, size, _ROWS_AT_ONCE)]
        for part in parts:
            each = kernels.between(np.arange(size)[part], np.arange(len(y)), fitted["relevance"])
            for name, kernel in each.items():
                if weights.get(name, 0) > 1e-5:
                    cross[part] += np.float32(weights[name]) * kernel()
        covariance = cross[kernels.labelled].astype(float)
        noise = sum(weights[name] * variance for name, variance in kernels.noise.items())
        covariance.flat[:: len(y) + 1] += noise
        self.y, self.precision = y, _invert(covariance)[0]
        self.dual = self.precision @ y
        self.mean = np.vstack([cross[part] @ self.dual for part in parts]) + self.dual.sum(axis=0)

    def held_out(self, labels: Ints) -> Floats:
        """The mean at some labels given only the others, by the formula for a block's inverse."""
        block = self.precision[np.ix_(labels, labels)]
        mean: Floats = self.y[labels] - np.linalg.solve(block, self.dual[labels])
        return mean
