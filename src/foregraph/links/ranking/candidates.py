"""The best of all unlinked pairs, or a weighted sample of them, a block of rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice

import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Bools, Floats, Ints
from foregraph.graph.adjacency import has_entries
from foregraph.graph.compiled import kernel
from foregraph.links.data.pairs import Pairs
from foregraph.parallel import cluster_map, cluster_threads, thread_map

# (rows, width) to the scores of those concepts against the first `width` concepts
BlockScores = Callable[[Ints, int], Floats]
_CELLS_A_BLOCK, _MOST_CELLS = 500_000, 4_000_000


@dataclass(frozen=True)
class Candidates:
    """The pairs that are not `linked` and join a concept of `first` to one of `second`."""

    linked: sp.csr_array
    first: Bools
    second: Bools

    @classmethod
    def among(cls, linked: sp.csr_array, allowed: Bools | None = None) -> "Candidates":
        allowed = np.ones(linked.shape[0], bool) if allowed is None else allowed
        return cls(linked, allowed, allowed)

    def holds(self, pairs: Pairs) -> Bools:
        joins = pairs.join(self.first, self.second) & (pairs.u != pairs.v)
        held: Bools = joins & ~has_entries(self.linked, pairs.u, pairs.v)
        return held

    @property
    def cells(self) -> int:
        """About how many pairs `blocks` covers."""
        is_triangle = np.array_equal(self.first, self.second)
        return int(self.first.sum()) * len(self.first) // (1 + is_triangle)

    def blocks(self) -> Iterator[tuple[Ints, int]]:
        """Rows and widths that cover every candidate."""
        size, rows = len(self.first), np.flatnonzero(self.first)
        is_triangle = np.array_equal(self.first, self.second)
        height = min(max(64, _CELLS_A_BLOCK // size), 1 + size // 8, 1 + _MOST_CELLS // size)
        for start in range(0, len(rows), height):
            block = rows[start : start + height]
            yield block, int(block[-1]) + 1 if is_triangle else size


def best_pairs(scores: BlockScores, candidates: Candidates, count: int) -> tuple[Pairs, Floats]:
    """The `count` highest scores, best first. Ties go to the concepts that were seen first."""
    keys, values = _highest(scores, candidates, count, seed=-1)
    order = np.lexsort((keys, -values))
    return Pairs.from_keys(keys[order]), values[order]


@dataclass(frozen=True)
class Sample:
    """Pairs, each with the chance that it had of being drawn."""

    pairs: Pairs
    chance: Floats
    threshold: float = 0.0  # pairs of at least this size were sure to be drawn
    rate: float = 0.0  # or else each was drawn a Poisson number of times, with mean rate · size

    def chance_of(self, sizes: Floats) -> Floats:
        chances: Floats = (
            -np.expm1(-self.rate * sizes)
            if self.rate
            else sizes / np.maximum(sizes, self.threshold)
        )
        return chances

    def subsample(self, sizes: Floats, count: int, seed: int) -> "Sample":
        """`count` of these pairs, so that their chances follow `sizes` as far as they can."""
        if len(sizes) <= count:
            return self
        weights = sizes.astype(np.float64) / self.chance
        priorities = weights / _uniforms(self.pairs.keys, seed)
        threshold = np.partition(priorities, -count - 1)[-count - 1]
        kept = priorities > threshold
        chance = self.chance[kept] * np.minimum(weights[kept] / threshold, 1)
        return Sample(self.pairs[kept], chance.astype(np.float32))

    def including(self, pairs: Pairs) -> "Sample":
        """With some pairs that are sure to be in it."""
        others = ~self.pairs.isin(pairs)
        chance = np.r_[self.chance[others], np.ones(len(pairs), np.float32)]
        return Sample(self.pairs[others] + pairs, chance)


def sample_pairs(sizes: BlockScores, candidates: Candidates, count: int, seed: int) -> Sample:
    """`count` pairs, each drawn with a chance of min(1, size / threshold). Sizes are positive.

    This is priority sampling (Duffield, Lund and Thorup 2007): keep the highest size / uniform.
    Weighting by the inverse chance gives unbiased totals over all candidates.
    """
    keys, priorities = _highest(sizes, candidates, count + 1, seed)
    order, threshold = np.argsort(keys), 0.0
    if len(keys) > count:
        order, threshold = order[order != priorities.argmin()], float(priorities.min())
    drawn = priorities[order] * _uniforms(keys[order], seed)
    return Sample(Pairs.from_keys(keys[order]), drawn / np.maximum(drawn, threshold), threshold)


def _highest(
    scores: BlockScores, candidates: Candidates, count: int, seed: int
) -> tuple[Ints, Floats]:
    """The keys and values of the best pairs. A cluster's tasks each search every n-th block."""
    shares = max(1, 3 * cluster_threads())
    search = partial(_highest_of_share, scores, candidates, count, seed, shares)
    return reduce(
        lambda *parts: _keep_highest(list(parts), count), cluster_map(search, range(shares))
    )


def _highest_of_share(
    scores: BlockScores, candidates: Candidates, count: int, seed: int, shares: int, share: int
) -> tuple[Ints, Floats]:
    linked, masks = candidates.linked, (candidates.first, candidates.second)
    pattern = linked.indptr.astype(np.int64), linked.indices.astype(np.int32, copy=False)
    floor = -np.inf

    def search(block: tuple[Ints, int]) -> tuple[Ints, Floats]:
        # A thread may see an outdated floor. That costs time, and does not change the result.
        values = np.ascontiguousarray(scores(*block), np.float32)
        return _above(values, block[0], *pattern, *masks, floor, seed)

    found: list[tuple[Ints, Floats]] = [(np.empty(0, np.int64), np.empty(0, np.float32))]
    for part in thread_map(search, islice(candidates.blocks(), share, None, shares)):
        found.append(part)
        if sum(len(keys) for keys, _ in found) > 2 * count:
            found = [_keep_highest(found, count)]
            floor = float(found[0][1].min())
    return _keep_highest(found, count)


def _keep_highest(parts: list[tuple[Ints, Floats]], count: int) -> tuple[Ints, Floats]:
    keys, values = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    if len(keys) <= count:
        return keys, values
    cut = np.partition(values, -count)[-count]
    above, tied = np.flatnonzero(values > cut), np.flatnonzero(values == cut)
    kept = np.concatenate(
        [above, tied[np.argsort(keys[tied], kind="stable")[: count - len(above)]]]
    )
    return keys[kept], values[kept]


@kernel
def _uniform(key: int, seed: int) -> np.float32:
    """A number in (0, 1] that depends on the pair and the seed alone (the SplitMix64 hash)."""
    x = np.uint64(key) + np.uint64(seed + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.float32(np.int32(x >> np.uint64(34)) + 1) * np.float32(2.0**-30)


@kernel
def _uniforms(keys: Ints, seed: int) -> Floats:
    return np.array([_uniform(key, seed) for key in keys], np.float32)


@kernel
def _above(
    block: Floats,
    rows: Ints,
    starts: Ints,
    columns: Ints,
    first: Bools,
    second: Bools,
    floor: float,
    seed: int,
) -> tuple[Ints, Floats]:
    """The block's candidates that reach the floor. With a seed, scores become priorities."""
    keys, values = np.empty(block.size, np.int64), np.empty(block.size, np.float32)
    width, found = block.shape[1], 0
    priorities, is_open = np.empty(width, np.float32), np.zeros(width // 8 * 8 + 8, np.uint8)
    eights = is_open.view(np.uint64)
    for position, row in enumerate(rows):
        # These loops have no branches, so that they compile to vector instructions.
        for column in range(width):
            priorities[column] = block[position, column]
        if seed >= 0:
            for column in range(width):
                priorities[column] /= _uniform(max(row, column) << 32 | min(row, column), seed)
        both_ways = second[row]
        for column in range(width):
            # A pair that qualifies both ways round belongs to the row of its later end.
            is_own = (column < row) | (not (first[column] & both_ways))
            is_open[column] = second[column] & is_own & (priorities[column] >= floor)
        for column in columns[starts[row] : starts[row + 1]]:
            is_open[min(column, width)] = False
        for eight in range(len(eights)):
            if eights[eight]:
                for column in range(8 * eight, 8 * eight + 8):
                    if is_open[column]:
                        keys[found] = max(row, column) << 32 | min(row, column)
                        values[found] = priorities[column]
                        found += 1
    return keys[:found].copy(), values[:found].copy()
