"""Network propagation from seeds, and its settings chosen on seeds that are held out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations_with_replacement, product

import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Bools, Floats, Ints
from foregraph.learn.metrics import outranked_by
from foregraph.nodes.data.graph import Graph
from foregraph.run import log

FOLDS = 10
MIN_TO_TUNE = 5  # seeds
# In each, the default comes first.
_ALPHAS = (0.9, 0.3, 0.6, 0.8, 0.97)
_DEGREE_POWERS = (0.0, -0.5, -0.25, 0.25, 0.5)
_WEIGHT_POWERS = (1.0, 0.0, 3.0)
_TOP = 0.002  # the share of a list within which rising further counts for little
_LEAST_SUPPORT = 0.1  # what a seed far from all others is granted, of the mean support
COLUMNS_AT_ONCE = 64


class Graphs:
    """One graph, with its weights raised to any power."""

    def __init__(self, adjacency: sp.csr_array) -> None:
        self.adjacency = adjacency
        self.size: int = adjacency.shape[0]
        self.is_weighted = bool(np.ptp(adjacency.data))
        self.with_power = cache(self._with_power)

    def _with_power(self, power: float) -> Graph:
        a = self.adjacency
        weights = np.maximum(a.data**power, 1e-20)
        return Graph(sp.csr_array((weights, a.indices, a.indptr), a.shape))


@dataclass(frozen=True)
class Diffusion:
    """A random walk with restart, or network propagation (Zhou et al. 2004; Vanunu et al. 2010).

    score = D^b K w, with K = (1 - α)(I - α D^-½ A D^-½)⁻¹. A holds the weights raised to
    `weight_power`, D the degrees, and b is `degree_power`. w is zero except on the seeds, where
    it is √(0.1 + support / mean support). A seed's support is what K brings it from the other
    seeds, so a stray one in the list counts for less.

    >>> from foregraph.graph.adjacency import symmetric_adjacency
    >>> path = Graphs(symmetric_adjacency(np.array([0, 1]), np.array([1, 2]), 3))
    >>> Diffusion(alpha=0.5).scores(path, np.array([0])).round(3).tolist()
    [0.583, 0.236, 0.083]
    """

    alpha: float = _ALPHAS[0]
    degree_power: float = 0.0
    weight_power: float = 1.0

    def spread(self, graphs: Graphs, marks: Floats) -> Floats:
        """K marks. K is symmetric, so a column also says what each seed would give its node."""
        graph = graphs.with_power(self.weight_power)
        spread = graph.smooth(marks.astype(np.float32), self.alpha, overwrite=True, keep_ties=True)
        return np.maximum(spread, 0, out=spread)

    def from_each(self, graphs: Graphs, seeds: Ints) -> Floats:
        """(nodes, seeds), the seeds' columns of K."""
        starts = range(COLUMNS_AT_ONCE, len(seeds), COLUMNS_AT_ONCE)
        marks = (indicators(graphs.size, p, np.arange(len(p))) for p in np.split(seeds, starts))
        return np.hstack([self.spread(graphs, part) for part in marks])

    def degree_factors(self, graphs: Graphs) -> Floats:
        degree = graphs.with_power(self.weight_power).degree
        factors: Floats = (np.where(degree > 0, degree, 1) ** self.degree_power).astype(np.float32)
        return factors

    def contributions(self, graphs: Graphs, seeds: Ints) -> Floats:
        """(nodes, seeds), what each seed adds to each node's score."""
        given = self.from_each(graphs, seeds)
        given *= _seed_weights(given[seeds], np.ones(len(seeds), bool))
        given *= self.degree_factors(graphs)[:, None]
        return given

    def scores(self, graphs: Graphs, seeds: Ints) -> Floats:
        scores: Floats = self.contributions(graphs, seeds).sum(axis=1, dtype=float)
        return scores


def _seed_weights(among: Floats, is_used: Bools) -> Floats:
    """From K among the seeds. Those that are not used neither get weight nor give support."""
    support = (among - np.diag(np.diag(among))) @ is_used
    usual = support[is_used].mean() if is_used.any() else 0
    weights: Floats = (
        np.sqrt(_LEAST_SUPPORT + support / usual) * is_used if usual else 1.0 * is_used
    )
    return weights.astype(np.float32)


def indicators(size: int, nodes: Ints, columns: Ints) -> Floats:
    marks = np.zeros((size, columns.max() + 1), np.float32)
    marks[nodes, columns] = 1
    return marks


@dataclass(frozen=True)
class Tuning:
    """Attributes:

    folds: each seed's.
    outranked: for each seed, the candidates that beat it when its fold was held out, both from
        the walk and from the choice of settings.
    """

    chosen: Diffusion
    folds: Ints
    outranked: Floats


def tune(graphs: Graphs, seeds: Ints, alpha: float | None, rng: np.random.Generator) -> Tuning:
    """Nested cross-validation.

    While settings are compared, all seeds count alike. Scores then add up over seeds, and one
    solve a fold serves every split.
    """
    folds = rng.permutation(len(seeds)) % FOLDS
    is_candidate = np.ones(graphs.size, bool)
    is_candidate[seeds] = False
    tried = {
        diffusion: _outranked(by_fold, seeds, folds, is_candidate)
        for diffusion, by_fold in _spread_by_fold(graphs, seeds, folds, alpha)
    }
    settings, outranked = list(tried), np.stack(list(tried.values()))
    losses = np.log(outranked / is_candidate.sum() + _TOP)
    each = np.arange(len(seeds))
    without = [settings[_best(losses[:, f, folds != f])] for f in range(folds.max() + 1)]
    held_out = _held_out(graphs, seeds, folds, without, is_candidate)
    return Tuning(settings[_best(losses[:, folds, each])], folds, held_out)


def _held_out(
    graphs: Graphs, seeds: Ints, folds: Ints, settings: list[Diffusion], is_candidate: Bools
) -> Floats:
    """The candidates above each seed, from the other folds and with its fold's settings."""
    outranked, walks = np.empty(len(seeds)), [replace(d, degree_power=0.0) for d in settings]
    for walk in dict.fromkeys(walks):
        given = walk.from_each(graphs, seeds)
        for fold in (fold for fold, own in enumerate(walks) if own == walk):
            hidden, factors = folds == fold, settings[fold].degree_factors(graphs)
            scores = factors * (given @ _seed_weights(given[seeds], ~hidden))
            outranked[hidden] = outranked_by(scores[is_candidate], scores[seeds[hidden]])
    return outranked


def _spread_by_fold(
    graphs: Graphs, seeds: Ints, folds: Ints, alpha: float | None
) -> Iterator[tuple[Diffusion, Floats]]:
    """Each setting, the default first, with the scores from each fold's seeds: (folds, nodes)."""
    marks = indicators(graphs.size, seeds, folds)
    weight_powers = _WEIGHT_POWERS if graphs.is_weighted else _WEIGHT_POWERS[:1]
    walks = list(product(weight_powers, _ALPHAS if alpha is None else [alpha]))
    for number, (weight_power, reach) in enumerate(walks, 1):
        log.info(f"Tuning the diffusion: {number} of {len(walks)}")
        spread = Diffusion(reach, 0.0, weight_power).spread(graphs, marks).T
        for degree_power in _DEGREE_POWERS:
            diffusion = Diffusion(reach, degree_power, weight_power)
            yield diffusion, spread * diffusion.degree_factors(graphs)
            if len(seeds) < MIN_TO_TUNE:
                return


def _outranked(by_fold: Floats, seeds: Ints, folds: Ints, is_candidate: Bools) -> Floats:
    """(folds, seeds): the candidates above a seed, without its own fold and that other one."""
    count = len(by_fold)
    pairs = np.array(list(combinations_with_replacement(range(count), 2)))
    # The others are added, not these subtracted, which would leave rounding to order the zeros.
    kept = (pairs[:, :, None] != np.arange(count)).all(axis=1).astype(np.float32)
    outranked = np.empty((count, len(seeds)))
    scores = zip(pairs, kept @ by_fold[:, is_candidate], kept @ by_fold[:, seeds], strict=True)
    for (f, g), others, own in scores:
        above = outranked_by(others, own)
        np.copyto(outranked[f], above, where=folds == g)
        np.copyto(outranked[g], above, where=folds == f)
    return outranked


def _best(losses: Floats) -> int:
    """Of (settings, seeds), the setting that most surely beats the first; else the first.

    With a few dozen seeds, the best mean alone is often luck.
    """
    if losses.shape[1] < MIN_TO_TUNE:
        return 0
    gains = losses[0] - losses
    return int(np.argmax(gains.mean(axis=1) - gains.std(axis=1) / np.sqrt(losses.shape[1])))
