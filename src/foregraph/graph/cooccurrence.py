"""The graph that joins every two members of a group, counted a few of its rows at a time.

There are far more co-occurrences than edges, so none is ever stored. The rows are shared among
threads, or among a cluster's workers.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise, starmap
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Floats, Ints
from foregraph.errors import InputError
from foregraph.graph.compiled import kernel
from foregraph.graph.simd import load, prefetch, store
from foregraph.parallel import cluster_map, thread_map

T = TypeVar("T")
MAX_EDGES = 500_000_000
_ENTRIES_A_BLOCK = 500_000
_LANES, _ROW = 8, (2, 4)  # the shape that `simd` loads as one vector of eight
_AHEAD = 8  # groups, whose members are fetched while those of this one are counted


class Cooccurrence(NamedTuple):
    """A CSR pattern with sorted rows and no diagonal. It is symmetric unless rows were cut."""

    starts: Ints
    columns: Ints
    weights: Floats  # (kinds of weight, entries)
    first: Ints  # each entry's first group
    totals: Floats  # (kinds of weight, nodes), over whole rows


class Strongest(NamedTuple):
    """Cuts each row to its `most` entries whose first weight times `scale[column]` is highest."""

    most: int
    scale: Floats


class _Share(NamedTuple):
    """Some nodes, from `node` on, with their groups. `room` bounds the entries of their rows."""

    node: int
    node_starts: Ints
    node_groups: Ints
    group_starts: Ints
    members: Ints
    weights: Floats
    size: int
    room: int
    numbers: Ints | None = None  # of the groups, if these are not all of them

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker is sent only the groups that its nodes are in."""
        if self.numbers is not None:  # a scheduler pickles it again, to pass it on
            return _Share, tuple(self)
        used, node_groups = np.unique(self.node_groups, return_inverse=True)
        starts, sizes = self.group_starts[used], np.diff(self.group_starts)[used]
        ends = np.r_[0, sizes.cumsum()].astype(np.uint32)
        members = self.members[
            np.repeat(starts - ends[:-1], sizes) + np.arange(ends[-1], dtype="I")
        ]
        parts = node_groups.astype(np.uint32), ends, members, self.weights[used]
        return _Share, (self.node, self.node_starts, *parts, self.size, self.room, used)

    def renumbered(self, groups: Ints) -> Ints:
        return groups if self.numbers is None else self.numbers[groups].astype(np.int32)


def _by_rows(work: Callable[[_Share], T], groups: sp.csr_array, weights: Floats) -> Iterator[T]:
    """The results of `work` on shares of the nodes, in order. A group's members are sorted."""
    groups.sort_indices()
    by_node, size = groups.tocsc(), groups.shape[1]
    node_groups, group_starts, members = (
        array.astype(np.int32, copy=False).view(np.uint32)
        for array in (by_node.indices, groups.indptr, groups.indices)
    )
    starts = by_node.indptr.astype(np.int64)
    del by_node
    room = np.r_[0, _row_bounds(starts, node_groups, np.diff(group_starts)).clip(0, size).cumsum()]
    # Counting a node's groups too bounds what a worker is sent, but for the groups of one hub.
    cost = room + starts
    cuts = np.unique(np.searchsorted(cost, np.arange(0, cost[-1], max(_ENTRIES_A_BLOCK, 4 * size))))

    def share(start: int, stop: int) -> _Share:
        own = starts[start : stop + 1] - starts[start], node_groups[starts[start] : starts[stop]]
        entries = int(room[stop] - room[start])
        return _Share(start, *own, group_starts, members, weights, size, entries)

    shares = starmap(share, pairwise([0, *cuts[(cuts > 0) & (cuts < size)].tolist(), size]))
    return cluster_map(work, shares, here=thread_map)


@kernel
def _row_bounds(starts: Ints, groups: Ints, sizes: Ints) -> Ints:
    bounds = np.zeros(len(starts) - 1, np.int64)
    for node in range(len(bounds)):
        for group in groups[starts[node] : starts[node + 1]]:
            bounds[node] += sizes[group] - 1
    return bounds


def _in_lanes(weights: Floats) -> Floats:
    lanes = np.zeros((len(weights), _LANES), np.float32)
    lanes[:, : weights.shape[1]] = weights
    return lanes.reshape(-1, *_ROW)


def cooccurrence(
    groups: sp.csr_array, weights: Floats, cut: Strongest | None = None
) -> Cooccurrence:
    """Gᵀ diag(w) G off the diagonal, for each of up to eight columns w of `weights`."""
    blocks = _by_rows(partial(_rows, weights.shape[1], cut), groups, _in_lanes(weights))
    lengths, *entries = (np.concatenate(parts, axis=-1) for parts in zip(*blocks, strict=True))
    return Cooccurrence(np.r_[0, lengths.cumsum()], *entries)


def cooccurrence_values(groups: sp.csr_array, weight: Floats) -> Floats:
    """The entries for one weight, in the order of a sorted CSR matrix, without its pattern."""
    return np.concatenate(list(_by_rows(_values, groups, _in_lanes(weight[:, None]))))


def _values(share: _Share) -> Floats:
    values: Floats = _rows(1, None, share)[2][0]
    return values


def _rows(
    kinds: int, cut: Strongest | None, share: _Share
) -> tuple[Ints, Ints, Floats, Ints, Floats]:
    starts, columns, sums, first, totals = _sum_rows(*share[:-1])
    sums, lengths = sums.reshape(-1, _LANES), np.diff(starts)
    kept: Ints | slice = slice(None)
    if cut and len(long := np.flatnonzero(lengths > cut.most)):
        is_kept, scores = np.repeat(lengths <= cut.most, lengths), sums[:, 0] * cut.scale[columns]
        for start, stop in zip(starts[long], starts[long + 1], strict=True):
            is_kept[start + np.argpartition(scores[start:stop], -cut.most)[-cut.most :]] = True
        kept, lengths = np.flatnonzero(is_kept), lengths.clip(0, cut.most)
    weights, totals = (x[:, :kinds].T.copy() for x in (sums[kept], totals.reshape(-1, _LANES)))
    return lengths, columns[kept].copy(), weights, share.renumbered(first[kept].copy()), totals


@kernel
def _sum_rows(
    node: int, node_starts: Ints, node_groups: Ints, group_starts: Ints, members: Ints,
    weights: Floats, size: int, room: int,
) -> tuple[Ints, Ints, Floats, Ints, Floats]:  # fmt: skip
    count, last = len(node_starts) - 1, len(node_groups) - 1
    starts, totals = np.zeros(count + 1, np.int64), np.zeros((count, *_ROW), np.float32)
    columns, first = np.empty(room + 1, np.int32), np.empty(room, np.int32)
    sums, row = np.empty((room, *_ROW), np.float32), np.zeros((size + 1, *_ROW), np.float32)
    met, nothing = np.full(size, -1, np.int32), load(row, size)
    for place in range(count):
        start = stop = starts[place]
        met[node + place] = 0
        for step in range(node_starts[place], node_starts[place + 1]):
            prefetch(group_starts, node_groups[min(step + 2 * _AHEAD, last)])
            prefetch(members, group_starts[node_groups[min(step + _AHEAD, last)]])
            prefetch(weights, node_groups[min(step + _AHEAD, last)])
            group = node_groups[step]
            weight = load(weights, group)
            for member in range(group_starts[group], group_starts[group + 1]):
                # No branch, since which neighbours are new cannot be predicted.
                other = members[member]
                columns[np.uint64(stop)] = other
                stop += met[other] < 0
                met[other] = min(np.uint32(met[other]), group)
                store(row, other, load(row, other) + weight)
        met[node + place] = -1
        store(row, node + place, nothing)
        if 64 * (stop - start) < size:
            columns[start:stop].sort()
        else:
            stop = start
            for other in range(size):
                columns[np.uint64(stop)] = other
                stop += met[other] >= 0
        total = nothing
        for entry in range(start, stop):
            other = columns[entry]
            first[entry], met[other], total = met[other], -1, total + load(row, other)
            store(sums, entry, load(row, other))
            store(row, other, nothing)
        store(totals, place, total)
        starts[place + 1] = stop
    return starts, columns[: starts[-1]], sums[: starts[-1]], first[: starts[-1]], totals


class Meetings(NamedTuple):
    """Each edge once, with source > target, in order of `group`, source and target."""

    source: Ints
    target: Ints
    group: Ints


def meetings(groups: sp.csr_array, counts: Floats | None = None, least: float = 0) -> Meetings:
    """The first group of each edge; or the one with which its groups' `counts` reach `least`."""
    counts = np.ones(groups.shape[0], np.float32) if counts is None else counts.astype(np.float32)
    blocks, places = [], np.zeros(groups.shape[0] + 1, np.int64)
    for block in _by_rows(partial(_meetings, float(least)), groups, counts):
        blocks.append(block)
        if sum(len(found.group) for found in blocks) > MAX_EDGES:
            raise InputError(
                f"These data link more than {MAX_EDGES:,} pairs of concepts, which is the limit. "
                "Keep fewer concepts, such as each paper's main ones, or fewer papers."
            )
        np.add.at(places[1:], block.group, 1)
    places = places.cumsum()
    group = np.repeat(np.arange(groups.shape[0], dtype=np.int32), np.diff(places))
    found = Meetings(np.empty_like(group), np.empty_like(group), group)
    while blocks:
        _place(*blocks.pop(0), places, found.source, found.target)
    return found


def _meetings(least: float, share: _Share) -> Meetings:
    source, target, group = _meet(*share[:-1], least)
    return Meetings(source, target, share.renumbered(group))


@kernel
def _meet(
    node: int, node_starts: Ints, node_groups: Ints, group_starts: Ints, members: Ints,
    counts: Floats, size: int, room: int, least: float,
) -> tuple[Ints, Ints, Ints]:  # fmt: skip
    edges, found, last = np.empty((3, room), np.int32), 0, len(node_groups) - 1
    met, sums = np.full(size, -1, np.int32), np.empty(size, np.float32)
    for source in range(node, node + len(node_starts) - 1):
        for step in range(node_starts[source - node], node_starts[source - node + 1]):
            prefetch(group_starts, node_groups[min(step + 2 * _AHEAD, last)])
            prefetch(members, group_starts[node_groups[min(step + _AHEAD, last)]])
            group = node_groups[step]
            count = counts[group] if least else np.float32(0)
            for target in members[group_starts[group] : group_starts[group + 1]]:
                if target >= source:
                    break
                if met[target] != source:
                    met[target], sums[target] = source, 0
                sums[target] += count
                if sums[target] >= least:
                    sums[target] = -np.inf
                    edges[0, found], edges[1, found], edges[2, found] = source, target, group
                    found += 1
    return edges[0, :found].copy(), edges[1, :found].copy(), edges[2, :found].copy()


@kernel
def _place(
    source: Ints, target: Ints, group: Ints, places: Ints, sources: Ints, targets: Ints
) -> None:
    """One block's part of a counting sort."""
    for edge in range(len(group)):
        place = places[group[edge]]
        sources[place], targets[place], places[group[edge]] = source[edge], target[edge], place + 1
