"""Network propagation from seeds, and its settings chosen on seeds that are held out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement, product

import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Bools, Floats, Ints
from foregraph.nodes.data.graph import Graph
from foregraph.run import log

FOLDS = 10
MIN_TO_TUNE = 5  # seeds
# In each, the default comes first.
_ALPHAS = (0.9, 0.3, 0.6, 0.8, 0.97)
_CANDIDATE_POWERS = (0.0, -0.5, -0.25, 0.25, 0.5)
_SEED_POWERS = (0.0, -0.5, 0.5)
_WEIGHT_POWERS = (1.0, 0.0, 3.0)
_TOP = 0.002  # the share of a list within which rising further counts for little
_TOLERANCE = 1e-5


class Graphs:
    """One graph, with its weights raised to any power."""

    def __init__(self, adjacency: sp.csr_array) -> None:
        self.adjacency = adjacency
        self.size: int = adjacency.shape[0]
        self.is_weighted = bool(np.ptp(adjacency.data))
        self.to_the = cache(self._to_the)

    def _to_the(self, power: float) -> Graph:
        a = self.adjacency
        weights = np.maximum(a.data**power, 1e-20)
        return Graph(sp.csr_array((weights, a.indices, a.indptr), a.shape))


@dataclass(frozen=True)
class Diffusion:
    """A random walk with restart, or network propagation (Zhou et al. 2004; Vanunu et al. 2010).

    score = (1 - α) D^b (I - α D^-½ A D^-½)⁻¹ D^c s, where s marks the seeds, A holds the weights
    raised to `weight_power`, and D the degrees. b is `candidate_power` and c is `seed_power`;
    b = ½ and c = -½ give personalised PageRank.

    >>> from foregraph.graph.adjacency import symmetric_adjacency
    >>> path = Graphs(symmetric_adjacency(np.array([0, 1]), np.array([1, 2]), 3))
    >>> Diffusion(alpha=0.5).scores(path, np.array([0])).round(3).tolist()
    [0.583, 0.236, 0.083]
    """

    alpha: float = _ALPHAS[0]
    candidate_power: float = 0.0
    seed_power: float = 0.0
    weight_power: float = 1.0

    def spread(self, graphs: Graphs, marks: Floats, *, backwards: bool = False) -> Floats:
        """Every node's score from each column of seeds.

        `backwards`, a column marks a candidate, and gets what each node would give it as a seed.
        """
        graph = graphs.to_the(self.weight_power)
        inward, outward = (self.seed_power, self.candidate_power)[:: -1 if backwards else 1]
        marks = (marks * _degrees(graph, inward)[:, None]).astype(np.float32)
        spread = graph.smooth(marks, self.alpha, tolerance=_TOLERANCE, overwrite=True)
        spread *= _degrees(graph, outward)[:, None]
        return np.maximum(spread, 0, out=spread)

    def scores(self, graphs: Graphs, seeds: Ints) -> Floats:
        return self.spread(graphs, indicators(graphs.size, seeds, 0 * seeds))[:, 0].astype(float)


def _degrees(graph: Graph, power: float) -> Floats:
    powers: Floats = (np.where(graph.degree > 0, graph.degree, 1) ** power).astype(np.float32)
    return powers


def indicators(size: int, nodes: Ints, columns: Ints) -> Floats:
    marks = np.zeros((size, columns.max() + 1), np.float32)
    marks[nodes, columns] = 1
    return marks


def outranked_by(others: Floats, scores: Floats) -> Floats:
    """For each score, how many of the others are higher. A tie counts as a half."""
    ordered = np.sort(others)
    below = np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")
    higher: Floats = len(others) - below / 2
    return higher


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
    """Nested cross-validation. Scores add up over seeds, so one solve a fold serves every split."""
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
    without = np.array([_best(losses[:, f, folds != f]) for f in range(folds.max() + 1)])
    chosen = settings[_best(losses[:, folds, each])]
    return Tuning(chosen, folds, outranked[without[folds], folds, each])


def _spread_by_fold(
    graphs: Graphs, seeds: Ints, folds: Ints, alpha: float | None
) -> Iterator[tuple[Diffusion, Floats]]:
    """Each setting, the default first, with the scores from each fold's seeds: (folds, nodes)."""
    marks = indicators(graphs.size, seeds, folds)
    weight_powers = _WEIGHT_POWERS if graphs.is_weighted else _WEIGHT_POWERS[:1]
    walks = list(product(weight_powers, _ALPHAS if alpha is None else [alpha]))
    for number, (weight_power, reach) in enumerate(walks, 1):
        log.info(f"Tuning the diffusion: {number} of {len(walks)}")
        graph = graphs.to_the(weight_power)
        sources = np.hstack([marks * _degrees(graph, power)[:, None] for power in _SEED_POWERS])
        spread = Diffusion(reach, weight_power=weight_power).spread(graphs, sources)
        blocks = np.split(np.ascontiguousarray(spread.T), len(_SEED_POWERS))
        for (c, block), b in product(zip(_SEED_POWERS, blocks, strict=True), _CANDIDATE_POWERS):
            yield Diffusion(reach, b, c, weight_power), block * _degrees(graph, b)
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
