"""Folds of labels to hold out, laid out so that they are as hard to predict as the real gaps."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from foregraph.arrays import Bools, Floats, Ints
from foregraph.nodes.data.graph import Graph
from foregraph.nodes.data.problem import Problem

FOLDS = 10
# With fewer held-out labels than this, no conclusion is drawn from them.
MIN_HELD_OUT = 20
# Once so many scattered labels are held out, more folds would cost time and tell little.
_MAX_HELD_OUT = 5000
_VOTES = 6
_MAX_VOTING_ENTRIES = 30_000_000
_MARGIN = 0.05  # a difference in remoteness that is too small to matter
_LEAST_REGIONAL_SHARE = 0.5  # so that there are enough regions to learn from


@dataclass(frozen=True, eq=False)
class Fold:
    training: Problem
    rows: Ints  # the held-out nodes


@dataclass(frozen=True, eq=False)
class Folds:
    """Arrays about held-out nodes list them fold by fold, in the order of `rows`."""

    each: list[Fold]
    region_size: int = 1  # nodes that are hidden together, on average
    labels_per_region: float = 1.0  # in the region of a typical label

    @cached_property
    def rows(self) -> Ints:
        return np.concatenate([fold.rows for fold in self.each])

    def split(self, values: Floats) -> list[Floats]:
        return np.split(values, np.cumsum([len(fold.rows) for fold in self.each[:-1]]))

    def parts(self) -> list[Bools]:
        """A mask for each fold; or for each half, if there is one fold of very many labels."""
        part = np.repeat(np.arange(len(self.each)), [len(fold.rows) for fold in self.each])
        part = part if len(self.each) > 1 else np.arange(len(part)) % 2
        return [part == number for number in np.unique(part)]

    def gather(self, compute: Callable[[Problem], np.ndarray]) -> np.ndarray:
        """The held-out rows of what is computed, for all nodes, from each fold's labels."""
        return np.concatenate([compute(fold.training)[fold.rows] for fold in self.each])

    def first(self, count: int) -> Self:
        return replace(self, each=self.each[:count])


def choose_folds(problem: Problem, seed: int, eligible: Bools | None = None) -> Folds:
    """Scattered folds if the gaps are scattered, and otherwise folds that hide whole regions.

    Gaps are remote if hardly any scattered label is as far from the others. Regions then grow
    until their labels are as remote as those gaps, and are mixed with single nodes in about the
    gaps' proportion. Only `eligible` labels are held out; by default, all are.
    """
    rng, size = np.random.default_rng(seed), problem.graph.size
    eligible = problem.known if eligible is None else eligible
    scattered = group_folds(problem, np.arange(size), eligible, rng)
    scattered = scattered.first(math.ceil(_MAX_HELD_OUT / len(scattered.each[0].rows)))
    gaps, usual = problem.remoteness[~problem.known & ~problem.cut_off], _remoteness(scattered)
    threshold = np.quantile(usual, 0.99) + _MARGIN if len(usual) else np.inf
    remote, by_chance = gaps[gaps > threshold], len(gaps) * max(0.01, 1 / (len(usual) + 1))
    if len(remote) <= by_chance + 3 * np.sqrt(by_chance):
        return scattered

    best, region_size = None, 4
    while size // region_size >= 4:
        groups = spatial_blocks(problem.graph, size // region_size, rng)
        if len(np.unique(groups[eligible])) < 3:
            break
        held = _remoteness(group_folds(problem, groups, eligible, rng))
        best = groups, region_size, ((held > threshold).sum() + 1) / (len(held) + 1)
        if (held > threshold).any() and held[held > threshold].mean() >= remote.mean() - _MARGIN:
            break
        region_size *= 2 if size < 100_000 else 4
    if best is None:
        return scattered
    groups, region_size, remote_share = best
    share = max(len(remote) / len(gaps) / remote_share, _LEAST_REGIONAL_SHARE)
    names = rng.permutation(np.unique(groups[eligible]))
    whole = np.isin(groups, names[: max(math.ceil(share * len(names)), FOLDS)])
    folds = group_folds(problem, np.where(whole, groups, -1 - np.arange(size)), eligible, rng)
    return replace(folds, region_size=region_size)


def _remoteness(folds: Folds) -> Floats:
    """That of the held-out labels which some path still joins to a label."""
    remoteness: Floats = folds.gather(lambda training: training.remoteness)
    cut_off: Bools = folds.gather(lambda training: training.cut_off)
    return remoteness[~cut_off]


def group_folds(problem: Problem, groups: Ints, eligible: Bools, rng: np.random.Generator) -> Folds:
    """Grouped k-fold cross-validation: a group's labels are held out together."""
    _, group, counts = np.unique(groups[eligible], return_inverse=True, return_counts=True)
    order = np.lexsort((rng.random(len(counts)), counts == 1)).argsort()  # regions go first
    fold = np.full(len(groups), -1)
    fold[eligible] = (order % FOLDS)[group]
    hidden = (fold == number for number in range(fold.max() + 1))
    each = [Fold(problem.hiding(mask), np.flatnonzero(mask)) for mask in hidden]
    return Folds(each, labels_per_region=float(counts @ counts / counts.sum()))


def spatial_blocks(graph: Graph, count: int, rng: np.random.Generator) -> Ints:
    """Voronoi regions around `count` random nodes. A component with none is a region itself."""
    centres = rng.choice(graph.size, min(count, graph.size), replace=False)
    nearest = dijkstra(
        graph.adjacency, indices=centres, unweighted=True, min_only=True, return_predecessors=True
    )[2]
    named = np.where(nearest >= 0, nearest, graph.size + graph.components)
    region: Ints = np.unique(named, return_inverse=True)[1]
    # Where some links are long, as between friends, nearness in hops makes ragged regions.
    for _ in range(_VOTES if graph.adjacency.nnz <= _MAX_VOTING_ENTRIES else 0):
        region = _majority_vote(graph, region)
    return region


def _majority_vote(graph: Graph, region: Ints) -> Ints:
    """Each node joins its neighbours' region. Large regions weigh less, or they would spread."""
    weight = 1 / np.sqrt(np.bincount(region)[region])
    membership = sp.csr_array((weight, region, np.arange(graph.size + 1)))
    votes = graph.adjacency @ membership + membership * (graph.degree.mean() / 10 or 1)
    most = np.repeat(np.maximum.reduceat(votes.data, votes.indptr[:-1]), np.diff(votes.indptr))
    winners: Ints = np.maximum.reduceat(votes.indices * (votes.data == most), votes.indptr[:-1])
    return winners
