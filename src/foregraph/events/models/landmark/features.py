"""What was known at an origin, as numbers: covariates, how recent events were, and all codes."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self, TypedDict

import numpy as np
from scipy import sparse

from foregraph.arrays import Floats, Ints
from foregraph.events.data.histories import Histories
from foregraph.events.data.pooling import STAR, parent_prefix
from foregraph.events.process.incidence import Origins
from foregraph.graph.compiled import kernel
from foregraph.graph.svd import truncated_svd

_FEW_COLUMNS = 40  # of codes, which are then used as they are
_FEW_CODES, _MOST_CODES, _LEAST_SEQUENCES = 10, 4000, 5
_COMPONENTS, _ROWS_FOR_AXES = 64, 25_000
_ORIGINS_AT_ONCE = 8192
_FARTHEST_VALUE = 5.0  # deviations


class Vocabulary(TypedDict):
    scales: Floats  # of time, over which counts decay
    names: list[str]  # codes, and prefixes with a star
    valued: list[str]  # codes whose latest value is a feature
    value_centre: Floats
    value_scale: Floats
    projection: Floats  # [columns of codes, components]


class Columns(TypedDict):
    """What one hazard reads of the codes."""

    components: int  # the first so many
    weights: Floats  # of a sum over all their columns; empty for none
    codes: Ints  # single columns


def learn_vocabulary(histories: Histories) -> Vocabulary:
    events, records, codes = histories.events, histories.records, histories.codes
    gaps = np.diff(events.time)[np.diff(events.sequence) == 0]
    longest = (histories.end - histories.entry).max() / 2
    shortest = np.quantile(gaps[gaps > 0], 0.1) if gaps.any() else longest
    pairs = np.sort(records.sequence * len(codes) + records.code)
    sequences = np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] % len(codes), None, len(codes))
    counts, members = Counter[str](), Counter[str]()
    for code, count in zip(codes, sequences, strict=True):
        for name in [] if code in histories.terminal else _lineage(code):
            counts[name] += count
            members[name] += count > 0
    least, own = min(_LEAST_SEQUENCES, len(histories)), set(codes)
    names = [
        name
        for name, count in counts.most_common()
        if count >= least and (name in own or members[name] > 1)
    ]
    is_valued = np.isfinite(records.value)
    order = np.argsort(records.code[is_valued], kind="stable")
    having, first = np.unique(records.code[is_valued][order], return_index=True)
    quantiles = {
        codes[code]: np.quantile(values, [0.16, 0.5, 0.84])
        for code, values in zip(
            having, np.split(records.value[is_valued][order], first)[1:], strict=True
        )
    }
    valued = [n for n in names[:_MOST_CODES] if n in quantiles and np.ptp(quantiles[n])]
    low, middle, high = np.reshape([quantiles[name] for name in valued], (-1, 3)).T
    return {
        "scales": np.geomspace(min(shortest, longest / 30), longest, 4),
        "names": names[:_MOST_CODES],
        "valued": valued,
        "value_centre": middle,
        "value_scale": (high - low) / 2,
        "projection": np.zeros((0, 0)),
    }


def _principal_axes(codes: sparse.csr_array) -> Floats:
    """Latent semantic analysis, with columns scaled so that their sampling noise is alike."""
    if codes.shape[1] <= _FEW_COLUMNS:
        return np.zeros((codes.shape[1], 0))
    codes = codes[:: codes.shape[0] // _ROWS_FOR_AXES + 1]
    energy = np.bincount(codes.indices, codes.data**2, codes.shape[1]) / codes.shape[0]
    weight = (1 / np.sqrt(energy + 0.01)).astype(np.float32)
    parts = codes.data * weight[codes.indices], codes.indices, codes.indptr
    rank = min(_COMPONENTS, codes.shape[1] // 2, codes.shape[0] // 20 + 1)
    axes = truncated_svd(sparse.csr_array(parts, codes.shape).T, rank, 0, iterations=2)[0]
    return np.asarray(axes * weight[:, None], np.float32)


@lru_cache(maxsize=100_000)
def _lineage(code: str) -> tuple[str, ...]:
    names = [code]
    while code := parent_prefix(code):
        names.append(code + STAR)
    return tuple(names)


def _rounded(values: Floats) -> Floats:
    """Curves go by rank, and must not tell a count that has decayed to 1e-50 from one at 1e-100."""
    return values.round(4)


@dataclass(frozen=True)
class Features:
    """A row an origin."""

    origins: Origins
    scales: Floats
    covariates: Floats
    summaries: Floats  # the clock, how recent visits were and, for one type, its own events
    codes: sparse.csr_array
    components: Floats  # the codes' principal ones

    @classmethod
    def at(cls, origins: Origins, covariates: Floats, vocabulary: Vocabulary) -> Self:
        """The first call, which is the fit's, adds the projection to the vocabulary."""
        histories, sequence, time = origins
        scales, events = vocabulary["scales"], histories.events
        opening = np.flatnonzero(histories.opens_visit & ~histories.is_terminal)
        visits, owner = _recency(origins, opening, scales), events.sequence[opening]
        followed = time - histories.entry[sequence]
        is_early = events.time[opening] <= histories.entry[owner]
        before_entry = np.bincount(owner, is_early, len(histories))
        during = np.maximum(np.expm1(visits[:, -2]) - before_entry[sequence], 0)
        rate = np.log((during + 1) / (followed / scales[-2] + 1))
        clocks = np.log1p(followed / scales[-2]), (time - histories.origin[sequence]) / scales[-1]
        summaries = _rounded(np.column_stack([followed == 0, *clocks, rate, visits]))
        codes = _code_columns(origins, vocabulary)
        if not len(vocabulary["projection"]):
            vocabulary["projection"] = _principal_axes(codes)
        components = _rounded(codes @ vocabulary["projection"])
        return cls(origins, scales, covariates, summaries, codes, components)

    @property
    def has_few_codes(self) -> bool:
        return bool(self.codes.shape[1] <= _FEW_COLUMNS)

    def select(self, rows: Ints, with_codes: bool) -> Self:
        """Many single codes are costly to copy, so without `with_codes` they are left empty."""
        is_needed = with_codes or self.has_few_codes
        return replace(
            self,
            origins=self.origins.select(rows),
            covariates=self.covariates.take(rows, 0),
            summaries=self.summaries.take(rows, 0),
            codes=self.codes[rows] if is_needed else sparse.csr_array((0, self.codes.shape[1])),
            components=self.components.take(rows, 0),
        )

    def for_type(self, name: str | None) -> Self:
        """With how recent one type's own events were."""
        if name is None:
            return self
        own = _recency(self.origins, self.origins.histories.rows_of(name), self.scales)
        return replace(self, summaries=np.hstack([self.summaries, _rounded(own)]))

    def columns(self, chosen: Columns) -> Floats:
        """The covariates, the summaries, and what was chosen of the codes."""
        parts = [self.covariates, self.summaries, self.components[:, : chosen["components"]]]
        if len(chosen["weights"]):
            parts.append(_rounded(self.codes @ chosen["weights"])[:, None])
        if len(chosen["codes"]):
            parts.append(_rounded(self.codes[:, chosen["codes"]].toarray()))
        return np.hstack(parts, dtype=float)


@kernel
def _decayed_counts(
    starts: Ints, when: Floats, sequence: Ints, time: Floats, scales: Floats
) -> tuple[Floats, Floats]:
    """Of each sequence's events up to some times, and the last one's age, or else infinity."""
    counts, age = np.zeros((len(time), len(scales))), np.full(len(time), np.inf)
    running, event = np.zeros(len(scales)), 0
    for row in range(len(time)):
        first = starts[sequence[row]]
        # Origins in order go on from the one before.
        if row == 0 or sequence[row] != sequence[row - 1] or time[row] < time[row - 1]:
            running[:], event = 0, first
        while event < starts[sequence[row] + 1] and when[event] <= time[row]:
            gap = when[event] - when[event - 1] if event > first else 0.0
            for k in range(len(scales)):
                running[k] = running[k] * np.exp(-gap / scales[k]) + 1
            event += 1
        if event > first:
            age[row] = time[row] - when[event - 1]
            for k in range(len(scales)):
                counts[row, k] = running[k] * np.exp(-age[row] / scales[k])
    return counts, age


def _starts(sequence: Ints, count: int) -> Ints:
    return np.append(0, np.cumsum(np.bincount(sequence, None, count)))


def _recency(origins: Origins, rows: Ints, scales: Floats) -> Floats:
    """Logs of some events' counts, decayed over each scale and whole, and of the last one's age."""
    histories, sequence, time = origins
    starts = _starts(histories.events.sequence[rows], len(histories))
    every, when = np.append(scales, np.inf), histories.events.time[rows]
    counts, age = _decayed_counts(starts, when, *_as_compiled(sequence, time), every)
    closeness = np.log((4 * scales[-1] + scales[0]) / (np.minimum(age, 4 * scales[-1]) + scales[0]))
    return np.column_stack([np.log1p(counts), closeness])


def _as_compiled(whole: Ints, real: Floats) -> tuple[Ints, Floats]:
    """A loop is compiled again for each other kind of array."""
    return np.require(whole, int, ["C", "W"]), np.require(real, float, ["C", "W"])


@kernel
def _code_cells(
    starts: Ints,
    code: Ints,
    when: Floats,
    value: Floats,
    sequence: Ints,
    time: Floats,
    columns: Ints,
    scales: Floats,
    names: int,
    width: int,
) -> tuple[Floats, Ints, Ints]:
    """The three arrays of a CSR matrix. A code's `columns` are its value's, then its names'."""
    room = len(scales) * (columns.shape[1] - 1) + 1
    most = sum([min((starts[own + 1] - starts[own]) * room, width) for own in sequence])
    data, indices = np.empty(most, np.float32), np.empty(most, np.int32)
    bounds, count = np.zeros(len(time) + 1, np.int32), 0
    sums, weight = np.zeros(width), np.empty(len(scales))
    last_row, touched = np.full(width, -1), np.empty(width + 1, np.int32)
    for row in range(len(time)):
        met = 0
        for record in range(starts[sequence[row]], starts[sequence[row] + 1]):
            if when[record] > time[row]:
                break
            for k in range(len(scales)):
                weight[k] = np.exp((when[record] - time[row]) / scales[k])
            for level, column in enumerate(columns[code[record]]):
                if column < 0 or (level == 0 and np.isnan(value[record])):
                    continue
                touched[met] = column
                met += last_row[column] != row
                last_row[column] = row
                if level == 0:
                    sums[column] = value[record]
                else:
                    for k in range(len(scales)):
                        sums[column + k * names] += weight[k]
        for column in touched[:met]:
            for k in range(len(scales) if column < names else 1):
                own = column + k * names
                data[count], indices[count], sums[own] = sums[own], own, 0
                count += 1
        bounds[row + 1] = count
    return data[:count], indices[:count], bounds


def _code_columns(origins: Origins, vocabulary: Vocabulary) -> sparse.csr_array:
    """Logs of each name's counts, whole and decayed, and then each code's latest value."""
    histories, names, valued = origins.histories, vocabulary["names"], vocabulary["valued"]
    records, codes = histories.records, histories.codes
    scales = np.append(np.inf, vocabulary["scales"][1 if len(names) <= _FEW_CODES else 2 : 3])
    counted, width = len(scales) * len(names), len(scales) * len(names) + len(valued)
    of_name = {name: index for index, name in enumerate(names)}
    of_value = {name: index for index, name in enumerate(valued, counted)}
    lists = [
        [of_value.get(c, -1), *(of_name[n] for n in _lineage(c) if n in of_name)] for c in codes
    ]
    columns = np.full((len(codes), max(map(len, lists), default=1)), -1)
    for number, own in enumerate(lists):
        columns[number, : len(own)] = own
    starts = _starts(records.sequence, len(histories))
    known = (
        starts,
        *_as_compiled(records.code, records.time),
        np.require(records.value, float, ["C", "W"]),
    )

    def block(low: int) -> sparse.csr_array:
        asked = _as_compiled(*origins.select(slice(low, low + _ORIGINS_AT_ONCE))[1:])
        data, indices, bounds = _code_cells(*known, *asked, columns, scales, len(names), width)
        cells = np.flatnonzero(indices >= counted)
        own, latest = indices[cells] - counted, data[cells]
        latest = (latest - vocabulary["value_centre"][own]) / vocabulary["value_scale"][own]
        data[cells] = 0
        data = np.log1p(data)
        data[cells] = np.clip(latest, -_FARTHEST_VALUE, _FARTHEST_VALUE)
        return sparse.csr_array((data, indices, bounds), (len(bounds) - 1, width))

    blocks = map(block, range(0, len(origins.time), _ORIGINS_AT_ONCE))
    return sparse.csr_array(sparse.vstack(list(blocks), "csr"))
