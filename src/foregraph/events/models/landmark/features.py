"""What was known at an origin, as numbers: covariates, how recent events were, and all codes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self, TypedDict

import numpy as np
from scipy import sparse

from foregraph.arrays import Bools, Floats, Ints
from foregraph.events.data.histories import Histories, ranks, sort_keys
from foregraph.events.data.pooling import STAR, parent_prefix
from foregraph.events.process.incidence import Origins
from foregraph.graph.compiled import kernel
from foregraph.graph.svd import truncated_svd

FEW_COLUMNS = 40  # of codes, which are then used as they are
_FEW_CODES, _MOST_CODES, _LEAST_SEQUENCES = 10, 4000, 5
_COMPONENTS = 64
_PAIRS_AT_ONCE = 2_000_000  # of an origin and an earlier record
_FARTHEST_VALUE = 5.0  # deviations


class Vocabulary(TypedDict):
    scales: Floats  # of time, over which counts decay
    names: list[str]  # codes, and prefixes with a star
    valued: list[str]  # codes whose latest value is a feature
    value_centre: Floats
    value_scale: Floats
    projection: Floats  # [columns of codes, components]


def learn_vocabulary(histories: Histories) -> Vocabulary:
    events, records, codes = histories.events, histories.records, histories.codes
    gaps = np.diff(events.time)[np.diff(events.sequence) == 0]
    longest = (histories.end - histories.entry).max() / 2
    shortest = np.quantile(gaps[gaps > 0], 0.1) if gaps.any() else longest
    pairs = np.unique(records.sequence * len(codes) + records.code)
    sequences = np.bincount(pairs % len(codes), minlength=len(codes))
    counts, members = Counter[str](), Counter[str]()
    for code, count in zip(codes, sequences, strict=True):
        for name in [] if code in histories.terminal else _lineage(code):
            counts[name] += count
            members[name] += 1
    least = min(_LEAST_SEQUENCES, len(histories))
    names = [
        name
        for name, count in counts.most_common()
        if count >= least and (name in codes or members[name] > 1)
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
    if codes.shape[1] <= FEW_COLUMNS:
        return np.zeros((codes.shape[1], 0))
    weight = 1 / np.sqrt(codes.power(2).mean(0) + 0.01)
    rank = min(_COMPONENTS, codes.shape[1] // 2, codes.shape[0] // 20 + 1)
    axes = truncated_svd(sparse.csr_array((codes * weight).T), rank, 0, iterations=2)[0]
    return np.asarray(axes * weight[:, None], np.float32)


def _lineage(code: str) -> Iterator[str]:
    yield code
    while code := parent_prefix(code):
        yield code + STAR


@dataclass(frozen=True)
class Features:
    """A row an origin."""

    origins: Origins
    scales: Floats
    covariates: Floats
    summaries: Floats  # the clock, and how recent visits were
    codes: sparse.csr_array
    components: Floats  # the codes' principal ones

    @classmethod
    def at(cls, origins: Origins, covariates: Floats, vocabulary: Vocabulary) -> Self:
        """The first call, which is the fit's, adds the projection to the vocabulary."""
        histories, sequence, time = origins
        scales, events = vocabulary["scales"], histories.events
        opens_visit = np.diff(histories.visit, prepend=-1) > 0
        visits = _recency(origins, opens_visit & ~histories.is_terminal, scales)
        followed = time - histories.entry[sequence]
        before_entry = np.bincount(
            events.sequence,
            opens_visit & (events.time <= histories.entry[events.sequence]),
            len(histories),
        )
        during = np.maximum(np.expm1(visits[:, -2]) - before_entry[sequence], 0)
        rate = np.log((during + 1) / (followed / scales[-2] + 1))
        clocks = np.log1p(followed / scales[-2]), (time - histories.origin[sequence]) / scales[-1]
        summaries = np.column_stack([followed == 0, *clocks, rate, visits])
        codes = _code_columns(origins, vocabulary)
        if not len(vocabulary["projection"]):
            vocabulary["projection"] = _principal_axes(codes)
        return cls(origins, scales, covariates, summaries, codes, codes @ vocabulary["projection"])

    def of_type(self, name: str | None, rows: Ints) -> Floats:
        """How recent one type's own events were."""
        histories, sequence, time = self.origins
        if name is None:
            return np.zeros((len(rows), 0))
        chosen = (np.array(histories.types, object) == name)[histories.events.type]
        return _recency(Origins(histories, sequence[rows], time[rows]), chosen, self.scales)


@kernel
def _decayed_counts(sequence: Ints, time: Floats, scales: Floats) -> Floats:
    counts = np.ones((len(time), len(scales)))
    for event in range(1, len(time)):
        if sequence[event] == sequence[event - 1]:
            for k in range(len(scales)):
                counts[event, k] += counts[event - 1, k] * np.exp(
                    (time[event - 1] - time[event]) / scales[k]
                )
    return counts


def _recency(origins: Origins, chosen: Bools, scales: Floats) -> Floats:
    """Logs of some events' counts, decayed over each scale and whole, and of the last one's age."""
    events, sequence, time = origins.histories.events, origins.sequence, origins.time
    # A first event of no sequence stands before all others.
    own, when = np.append(-1, events.sequence[chosen]), np.append(0.0, events.time[chosen])
    last = np.searchsorted(sort_keys(own, when), sort_keys(sequence, time), side="right") - 1
    has_one, every = own[last] == sequence, np.append(scales, np.inf)
    age = np.where(has_one, time - when[last], 0)
    counts = _decayed_counts(own, when, every)[last] * np.exp(-age[:, None] / every)
    closeness = np.log((4 * scales[-1] + scales[0]) / (np.minimum(age, 4 * scales[-1]) + scales[0]))
    return np.asarray(np.column_stack([np.log1p(counts), closeness]) * has_one[:, None])


def _code_columns(origins: Origins, vocabulary: Vocabulary) -> sparse.csr_array:
    """Logs of each name's counts, whole and decayed, and then each code's latest value."""
    histories, sequence, time = origins
    records, codes, names = histories.records, histories.codes, vocabulary["names"]
    number = {name: index for index, name in enumerate(names)}
    links = [(i, number[n]) for i, code in enumerate(codes) for n in _lineage(code) if n in number]
    cells = tuple(np.reshape(links, (-1, 2)).astype(int).T)
    members = sparse.csr_array((np.ones(len(links)), cells), (len(codes), len(names)))
    scales = np.append(np.inf, vocabulary["scales"][1 if len(names) <= _FEW_CODES else 2 : 3])
    keys = sort_keys(records.sequence, records.time)
    first = np.searchsorted(records.sequence, sequence)
    sizes = np.searchsorted(keys, sort_keys(sequence, time), side="right") - first
    number = {name: index for index, name in enumerate(vocabulary["valued"])}
    column = np.array([number.get(code, -1) for code in codes], int)[records.code]
    column[np.isnan(records.value)] = -1
    blocks = []
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // _PAIRS_AT_ONCE)) + 1
    for rows in np.split(np.arange(len(sizes)), cuts):
        row = np.repeat(np.arange(len(rows)), sizes[rows])
        record = first[rows][row] + ranks(sizes[rows])
        age, starts = time[rows][row] - records.time[record], np.append(0, np.cumsum(sizes[rows]))
        layout, shape = (records.code[record], starts), (len(rows), len(codes))
        parts = [
            (sparse.csr_array((np.exp(-age / s), *layout), shape) @ members).log1p() for s in scales
        ]
        row, record = (part[column[record] >= 0][::-1] for part in (row, record))
        latest = np.unique(row * len(number) + column[record], return_index=True)[1]
        row, own, value = row[latest], column[record[latest]], records.value[record[latest]]
        value = (value - vocabulary["value_centre"][own]) / vocabulary["value_scale"][own]
        value = np.clip(value, -_FARTHEST_VALUE, _FARTHEST_VALUE)
        parts.append(sparse.csr_array((value, (row, own)), (len(rows), len(number))))
        blocks.append(sparse.hstack(parts, "csr", np.float32))
    return sparse.csr_array(sparse.vstack(blocks, "csr"))
