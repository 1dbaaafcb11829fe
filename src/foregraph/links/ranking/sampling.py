"""Weighted samples of a snapshot's unlinked pairs, and of those that went on to link."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

from foregraph.arrays import Bools, Floats, Ints
from foregraph.corpus.features.dated import count_until
from foregraph.graph.adjacency import first_rows, normalised, reciprocal
from foregraph.graph.compiled import kernel
from foregraph.graph.cooccurrence import Cooccurrence, Strongest, cooccurrence
from foregraph.graph.similarity import pair_dots
from foregraph.graph.svd import truncated_svd
from foregraph.graph.walks import RandomWalks, RowWalks, shared_sums
from foregraph.links.data.history import TRAINING_STEPS, History, Snapshot
from foregraph.links.data.pairs import Pairs
from foregraph.links.ranking.candidates import Candidates, Sample, best_pairs, sample_pairs
from foregraph.parallel import one_blas_thread

SAMPLE_SIZE = 50_000
SHORTLIST = 200_000  # the pairs of a large graph that a simple score ranks
_MAX_POSITIVES = 40_000
# A step's weight in a fit, relative to the step after it.
_RECENCY = 0.6
# And that of a snapshot's later steps, relative to its first, which orders the list.
_LATER_STEPS = 0.3
# A graph in which this share of two-step walks closes a triangle needs no three-step walk.
_CLOSED = 0.05
_COLUMNS_AT_ONCE = 4096  # few enough for a product to stay in the processor's cache
_DRAWS_A_PLACE, _TRIAL_DRAWS, _MOST_DRAWS = 8, 20_000, 30_000_000
_LEAST_HUBS, _HUBS_PAIRS = 200, 100_000_000
# A shortlist draws by this power of the screen; or, under a tilt, of the model's odds.
_POWER = 3
_SLOPES, _TILT_RANGE = (0.3, 4), 9  # the range is of a factor's logarithm


def decayed(ages: Floats, half_life: float) -> Floats:
    """Weights that halve with age, but never reach zero: an old link is still a link."""
    weights: Floats = np.exp2(-ages / np.float32(half_life)) + np.float32(1e-4)
    return weights


def record_weights(snapshot: Snapshot) -> tuple[sp.csr_array, Floats, Floats]:
    """A snapshot's records, with their weights and ages. Counts enter by their logarithm."""
    records = snapshot.corpus.records
    known = count_until(records.day, snapshot.day)
    weights = np.log2(1 + records.weight[:known].clip(1e-3, 1e12))
    return first_rows(records.concepts, known, snapshot.size), weights, snapshot.ages(records.day)


def neighbours(snapshot: Snapshot) -> Cooccurrence:
    """Co-occurrences by five weights.

    They are the records with half-lives of three steps, one step and a third of one; all records
    alike; and the second, shared out among a record's concepts. Past the limit on entries, a row
    keeps the neighbours that add most to a walk.
    """

    def count() -> Cooccurrence:
        members, weights, ages = record_weights(snapshot)
        partners = np.maximum(np.diff(members.indptr) - 1, 1).astype(np.float32)
        slow, medium, fast = (weights * decayed(ages, half_life) for half_life in (3, 1, 1 / 3))
        cut = None
        if 2 * len(snapshot.links) > snapshot.limits.entries:
            most = _longest_row(snapshot.degree, snapshot.limits.entries)
            cut = Strongest(most, (members.T @ slow) ** np.float32(-0.25))
        kinds = np.column_stack([slow, medium, fast, weights, medium / partners])
        return cooccurrence(members, kinds, cut)

    # Only a screen and the features that follow it need this, so it need not last.
    key = Cooccurrence, snapshot.day, snapshot.step
    return snapshot.memo.get_large(key, 2 * len(snapshot.links), count)


def _longest_row(degree: Floats, entries: float) -> int:
    """The length to which rows must be cut, so that they hold so many entries in all."""
    longer = len(degree) - np.bincount(degree.astype(np.int64)).cumsum()
    return max(1, int(np.searchsorted(longer.cumsum(), entries, side="right")))


def is_large(snapshot: Snapshot) -> bool:
    """Whether scoring all of its pairs on the whole graph is past the limits."""
    return 2 * len(snapshot.links) > snapshot.limits.entries or _is_wide(snapshot)


def _is_wide(snapshot: Snapshot) -> bool:
    return snapshot.size**2 // 2 > snapshot.limits.visits * SAMPLE_SIZE


class Tilt(NamedTuple):
    """Pairs are drawn by (screen · factors[u] · factors[v]) ** power."""

    factors: Floats
    power: float

    def sizes(self, scores: Floats, u: Ints, v: Ints | slice) -> Floats:
        """In place, and within what 32 bits can hold."""
        scores *= self.factors[u]
        scores *= self.factors[v]
        scores.clip(1e-30 ** (1 / self.power), 1e25 ** (1 / self.power), out=scores)
        scores **= self.power
        return scores


class Screen:
    """A cheap, positive score for every pair, roughly in proportion to its chance of linking.

    It is the two-step walk over recent co-occurrences, plus a share of what the two concepts'
    activity alone predicts. Where links close no triangles, as between drugs and diseases, two
    steps lead to the wrong side, and a low-rank three-step walk takes their place.
    """

    @one_blas_thread()
    def __init__(self, snapshot: Snapshot) -> None:
        found, size = neighbours(snapshot), snapshot.size
        pattern = found.columns, found.starts.astype(np.int32)
        self.recent = sp.csr_array((np.sqrt(found.weights[1]), *pattern), (size, size))
        self._is_cut = self.recent.nnz < 2 * len(snapshot.links)
        self._ends = self.recent.T.tocsr() if self._is_cut else self.recent
        strength, self._is_wide = self.recent.sum(axis=1), _is_wide(snapshot)
        activity = (strength + 0.02 * strength.mean()) * np.sqrt(0.3 / strength.sum())
        self._activity = activity.astype(np.float32)
        through = reciprocal(self._ends.sum(axis=1))
        walks = RowWalks(self.recent, through, self._ends)
        closure = _closure(walks, snapshot.adjacency) / _CLOSED
        self._two_steps = float(np.clip(closure, 0 if self._is_wide else 0.02, 1))
        self.closes_triangles, self._through = self._two_steps == 1, self._two_steps * through
        self._walks = (
            walks if self.closes_triangles else RowWalks(self.recent, self._through, self._ends)
        )

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Screen":
        # It takes far less memory than a snapshot's features.
        key = "screen", snapshot.day, snapshot.step
        return snapshot.memo.get_large(key, len(snapshot.links) // 4, lambda: cls(snapshot))

    @cached_property
    @one_blas_thread()
    def three_steps(self) -> tuple[Floats, Floats] | None:
        """Two vectors a concept, whose products are that walk; None where triangles close."""
        if self.closes_triangles:
            return None
        graph = (self.recent + self._ends) / 2
        operator = normalised(graph)
        basis, _ = truncated_svd(operator, 64, seed=0)
        values, axes = np.linalg.eigh(basis.T @ (operator @ basis))
        vectors = np.sqrt(graph.sum(axis=1))[:, None] * (basis @ axes)
        vectors = np.ascontiguousarray(vectors, np.float32)
        return vectors * ((1 - self._two_steps) * values**3), vectors

    def __call__(self, rows: Ints, width: int, cubed: bool = False) -> Floats:
        block, three = self._walks(rows, width), self.three_steps
        for start in range(0, width, _COLUMNS_AT_ONCE):
            columns = slice(start, min(start + _COLUMNS_AT_ONCE, width))
            longer = three[0][rows] @ three[1][columns].T if three else None
            _complete(block, start, self._activity[rows], self._activity[columns], longer, cubed)
        return block

    def of_pairs(self, two_step_walks: Floats, u: Ints, v: Ints) -> Floats:
        """The sizes by which `sample` draws listed pairs, given their walks over `recent`."""
        scores: Floats = self._two_steps * two_step_walks + self._activity[u] * self._activity[v]
        return scores if self._is_wide else scores + self._longer(Pairs(u, v))

    def _longer(self, pairs: Pairs) -> Floats | float:
        three = self.three_steps
        return np.maximum(pair_dots(*three, pairs.u, pairs.v), 0) if three else 0

    def _shorter(self, pairs: Pairs) -> Floats:
        """The scores without the three-step walk."""
        u, v, length = pairs.u, pairs.v, np.diff(self.recent.indptr)
        swap = length[u] < length[v]
        walks = shared_sums(self.recent, self._through, np.where(swap, v, u), np.where(swap, u, v))
        scores: Floats = walks + self._activity[u] * self._activity[v]
        return scores

    def sample(self, candidates: Candidates, count: int, seed: int) -> Sample:
        """About `count` pairs, with chances in proportion to their scores."""
        if self._is_wide or (self._is_cut and self.closes_triangles):
            return self._drawn(candidates, count, seed, np.ones_like(self._activity))[0]
        _ = self.three_steps  # once, and not in each thread
        return sample_pairs(self, candidates, count, seed)

    def tilt(self, pairs: Pairs, log_odds: Floats, concepts: Iterable[Floats]) -> Tilt:
        """One under which the screen orders pairs much as a model does.

        The model's log odds of some pairs are regressed on the screen's logarithm, and on features
        of single `concepts`. A pair counts in proportion to its odds, up to those of the leaders.
        """
        spread = (np.arcsinh(of / (0.3 * np.abs(of).mean() or 1)) for of in concepts)
        x = np.column_stack([np.log(self._activity), *spread])
        x = (x - x.mean(axis=0)) / (x.std(axis=0) + 0.01)
        own = np.log(self._shorter(pairs) + self._longer(pairs))
        rows = np.column_stack([np.ones(len(pairs)), own, x[pairs.u] + x[pairs.v]])
        weighted = rows.T * np.exp(np.minimum(log_odds - np.quantile(log_odds, 0.995), 0))
        gram = weighted @ rows
        ridge = 1e-5 * gram[0, 0] * np.eye(len(gram))
        _, slope, *effects = np.linalg.solve(gram + ridge, weighted @ log_odds)
        logs = x @ np.array(effects) / max(slope, _SLOPES[0])
        # No concept is out of reach, and the best of these pairs has a size of 1.
        logs = (logs - np.quantile(logs, 0.999)).clip(1 - _TILT_RANGE, 1)
        logs -= np.max(own + logs[pairs.u] + logs[pairs.v]) / 2
        return Tilt(np.exp(logs).astype(np.float32), _POWER * float(np.clip(slope, 1, _SLOPES[1])))

    def best(
        self, candidates: Candidates, count: int, seed: int, tilt: Tilt | None, visits: int
    ) -> Sample:
        """The pairs that score well, and a weighted sample of the rest: `count` in all."""
        _ = self.three_steps
        if candidates.cells <= visits * count:
            sizes = partial(self._tilted, tilt) if tilt else partial(self, cubed=True)
            return sample_pairs(sizes, candidates, count, seed)
        tilt = tilt or Tilt(np.ones_like(self._activity), _POWER)
        drawn, scores = self._drawn(candidates, _DRAWS_A_PLACE * count, seed, tilt.factors)
        scores = tilt.sizes(scores + self._longer(drawn.pairs), drawn.pairs.u, drawn.pairs.v)
        return drawn.subsample(scores, count, seed)

    def _tilted(self, tilt: Tilt, rows: Ints, width: int) -> Floats:
        return tilt.sizes(self(rows, width), rows[:, None], slice(width))

    def _drawn(
        self, candidates: Candidates, count: int, seed: int, factors: Floats
    ) -> tuple[Sample, Floats]:
        """Pairs at the ends of random walks, and their scores. No other pair is visited.

        Activity is one more bridge, which all concepts share. Three steps cannot be drawn.
        """
        rng = np.random.default_rng(seed)
        first, second = candidates.first * factors, candidates.second * factors
        bridges = sp.vstack([self._ends, sp.csr_array(self._activity[None])], format="csr")
        walks = RandomWalks(bridges, np.r_[self._through, 1], first, second)
        trial = candidates.holds(Pairs.of(*walks.draw(_TRIAL_DRAWS, rng)))
        draws = min(count / max(trial.sum() / _TRIAL_DRAWS, 1e-3), _MOST_DRAWS)
        keys = pl.Series(Pairs.of(*walks.draw(draws, rng)).keys).sort().unique(maintain_order=True)
        pairs = Pairs.from_keys(keys.to_numpy())
        pairs = pairs[candidates.holds(pairs)]
        scores, rate = self._shorter(pairs), draws / walks.total
        either_way = first[pairs.u] * second[pairs.v] + first[pairs.v] * second[pairs.u]
        return Sample(pairs, -np.expm1(-rate * either_way * scores), rate=2 * rate), scores


def _closure(walks: RowWalks, adjacency: sp.csr_array) -> float:
    """The share of two-step walks that end at a neighbour of their start."""
    size = adjacency.shape[0]
    rows = np.unique(np.linspace(0, size - 1, 64).astype(int))
    ends = walks(rows, size)
    return float((adjacency[rows] * ends).sum() / max(ends.sum(), 1e-30))


@kernel
def _complete(
    block: Floats, start: int, first: Floats, second: Floats, longer: Floats | None, cubed: bool
) -> None:
    """Add the activity and any longer walks to a block's columns from `start`, in one pass."""
    for row in range(len(first)):
        scores = block[row, start : start + len(second)]
        for column in range(len(second)):
            score = scores[column] + first[row] * second[column]
            if longer is not None:
                score += max(longer[row, column], np.float32(0))
            scores[column] = score * score * score if cubed else score


def unlinked_sample(snapshot: Snapshot, seed: int) -> Sample:
    """A sample that stands for all of a snapshot's unlinked pairs, and favours the likely ones."""

    def draw() -> Sample:
        # The day enters the seed so that successive snapshots draw different pairs.
        return Screen.of(snapshot).sample(
            Candidates.among(snapshot.adjacency),
            SAMPLE_SIZE,
            seed * 100_003 + snapshot.day % 100_003,
        )

    return snapshot.memo.get(("sample", snapshot.day, snapshot.step, seed), draw)


def screened(
    snapshot: Snapshot, candidates: Candidates, count: int, seed: int, tilt: Tilt | None = None
) -> Sample:
    """A shortlist: every pair that screens well, and a weighted sample of the rest.

    On a large graph the screen sees less of the hubs. Unless a `tilt` makes up for that, their
    pairs are added.
    """
    sample = Screen.of(snapshot).best(candidates, count, seed, tilt, snapshot.limits.visits)
    if tilt is not None or not is_large(snapshot) or candidates.cells <= count:
        return sample
    degree, hubs = snapshot.degree, np.zeros_like(candidates.first)
    most = max(_LEAST_HUBS, _HUBS_PAIRS // snapshot.size)
    hubs[np.argsort(-degree * candidates.first, kind="stable")[:most]] = True
    of_hubs = Candidates(candidates.linked, hubs & candidates.first, candidates.second)
    return sample.including(best_pairs(partial(_products, degree), of_hubs, count // 4 + 1)[0])


def _products(degree: Floats, rows: Ints, width: int) -> Floats:
    return degree[rows, None] * degree[:width]


@dataclass(frozen=True)
class Outcome:
    """What became of a past snapshot's unlinked pairs in one of the steps after it.

    Attributes:
        period: which step, from 0. A snapshot has no outcome for steps that end after the origin:
            its pairs are censored there.
        linked: a uniform sample of the pairs that linked in it.
        survived: which pairs of `unlinked` were still unlinked at its end.
        weight: how much it should count in a fit.
    """

    snapshot: Snapshot
    period: int
    linked: Sample
    unlinked: Sample
    survived: Bools
    weight: float


def outcomes(history: History, seed: int) -> Iterator[Outcome]:
    """Every observed step after each of the last few snapshots, the latest snapshot first."""
    for back in range(1, min(history.span, TRAINING_STEPS) + 1):
        snapshot = history.at(history.day(back))
        unlinked = unlinked_sample(snapshot, seed)
        survived = np.ones(len(unlinked.pairs), bool)
        for period in range(back):
            new = history.new_pairs(back, period)
            survived = survived & ~unlinked.pairs.isin(new)
            if len(new) and survived.any():
                kept = np.sort(np.random.default_rng(seed).permutation(len(new))[:_MAX_POSITIVES])
                linked = Sample(new[kept], np.full(len(kept), len(kept) / len(new), np.float32))
                weight = _RECENCY ** (back - 1) * (_LATER_STEPS if period else 1)
                yield Outcome(snapshot, period, linked, unlinked, survived, weight)
