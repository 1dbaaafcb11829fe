"""Weighted samples of a snapshot's unlinked pairs, and of those that went on to link."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Bools, Floats, Ints
from foregraph.corpus.features.dated import count_until
from foregraph.graph.adjacency import normalised, reciprocal
from foregraph.graph.compiled import kernel
from foregraph.graph.cooccurrence import cooccurrence
from foregraph.graph.similarity import pair_dots
from foregraph.graph.svd import truncated_svd
from foregraph.graph.walks import RowWalks
from foregraph.links.data.history import TRAINING_STEPS, History, Snapshot
from foregraph.links.ranking.candidates import Candidates, Sample, sample_pairs
from foregraph.parallel import one_blas_thread

SAMPLE_SIZE = 50_000
_MAX_POSITIVES = 40_000
# A step's weight in a fit, relative to the step after it.
_RECENCY = 0.6
# And that of a snapshot's later steps, relative to its first, which orders the list.
_LATER_STEPS = 0.3
# A graph in which this share of two-step walks closes a triangle needs no three-step walk.
_CLOSED = 0.05
_COLUMNS_AT_ONCE = 4096  # few enough for a product to stay in the processor's cache


def decayed(ages: Floats, half_life: float) -> Floats:
    """Weights that halve with age, but never reach zero: an old link is still a link."""
    weights: Floats = np.exp2(-ages / np.float32(half_life)) + np.float32(1e-4)
    return weights


def record_weights(snapshot: Snapshot) -> tuple[sp.csr_array, Floats, Floats]:
    """A snapshot's records, with their weights and ages. Counts enter by their logarithm."""
    records = snapshot.corpus.records
    known = count_until(records.day, snapshot.day)
    weights = np.log2(1 + records.weight[:known].clip(1e-3, 1e12))
    return records.concepts[:known, : snapshot.size], weights, snapshot.ages(records.day)


class Screen:
    """A cheap, positive score for every pair, roughly in proportion to its chance of linking.

    It is the two-step walk over recent co-occurrences, plus a share of what the two concepts'
    activity alone predicts. Where links close no triangles, as between drugs and diseases, two
    steps lead to the wrong side, and a low-rank three-step walk takes their place.
    """

    @one_blas_thread()
    def __init__(self, snapshot: Snapshot) -> None:
        members, weights, ages = record_weights(snapshot)
        found = cooccurrence(members, (weights * decayed(ages, 1))[:, None])
        pattern = found.columns, found.starts.astype(np.int32)
        self.recent = sp.csr_array((np.sqrt(found.weights[:, 0]), *pattern), (snapshot.size,) * 2)
        strength = self.recent.sum(axis=1)
        self._through = reciprocal(strength)
        activity = (strength + 0.02 * strength.mean()) * np.sqrt(0.3 / strength.sum())
        self._activity = activity.astype(np.float32)
        self._two_steps = float(np.clip(self._closure() / _CLOSED, 0.02, 1))
        self.closes_triangles = self._two_steps == 1
        self._walks = RowWalks(self.recent, self._two_steps * self._through)
        self._three_steps = None
        if not self.closes_triangles:
            operator = normalised(self.recent)
            basis, _ = truncated_svd(operator, 64, seed=0)
            values, axes = np.linalg.eigh(basis.T @ (operator @ basis))
            vectors = np.ascontiguousarray(np.sqrt(strength)[:, None] * (basis @ axes), np.float32)
            self._three_steps = vectors * ((1 - self._two_steps) * values**3), vectors

    def _closure(self) -> float:
        """The share of two-step walks that end at a neighbour of their start."""
        size = len(self._through)
        rows = np.unique(np.linspace(0, size - 1, 64).astype(int))
        walks = RowWalks(self.recent, self._through)(rows, size)
        return float((self.recent[rows].sign() * walks).sum() / max(walks.sum(), 1e-30))

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Screen":
        # It takes about a tenth of the memory of a snapshot's features.
        key = "screen", snapshot.day, snapshot.step
        return snapshot.memo.get_large(key, len(snapshot.links) // 10, lambda: cls(snapshot))

    def __call__(self, rows: Ints, width: int, cubed: bool = False) -> Floats:
        block = self._walks(rows, width)
        for start in range(0, width, _COLUMNS_AT_ONCE):
            columns = slice(start, min(start + _COLUMNS_AT_ONCE, width))
            three = self._three_steps
            longer = three[0][rows] @ three[1][columns].T if three else None
            _complete(block, start, self._activity[rows], self._activity[columns], longer, cubed)
        return block

    def of_pairs(self, two_step_walks: Floats, u: Ints, v: Ints) -> Floats:
        """The same scores for listed pairs, given their walks over `recent`."""
        scores: Floats = self._two_steps * two_step_walks + self._activity[u] * self._activity[v]
        if self._three_steps:
            scores += np.maximum(pair_dots(*self._three_steps, u, v), 0)
        return scores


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
        return sample_pairs(
            Screen.of(snapshot),
            Candidates.among(snapshot.adjacency),
            SAMPLE_SIZE,
            seed * 100_003 + snapshot.day % 100_003,
        )

    return snapshot.memo.get(("sample", snapshot.day, snapshot.step, seed), draw)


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
