"""The one type of event data: sequences, their events, and when each was observed."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeVar
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from foregraph.arrays import Bools, Floats, Ints
from foregraph.errors import InputError
from foregraph.tables.covariates import Values, is_numeric

ANY_EVENT = "any event"
_FEW_SEQUENCES = 10

# What is held out: some sequences, or all that follows a time, which each may have its own of.
Split = Bools | Floats | float


def sort_keys(sequence: Ints, time: Floats) -> NDArray[np.complex128]:
    """Keys that order by sequence and then by time, as NumPy orders complex numbers."""
    keys = sequence.astype(np.complex128)
    keys.imag = time
    return keys


def event_order(sequence: Ints, time: Floats, kind: Ints, marks: Floats) -> Ints:
    """The order of `Events`. Tables are mostly in it already, and a stable sort gains by that."""
    if marks.shape[1]:
        return np.lexsort((*marks.T, kind, time, sequence))
    keys = sort_keys(sequence, time)
    order = np.argsort(keys, kind="stable")
    visit = np.cumsum(np.diff(keys[order], prepend=-1) != 0)
    return order[np.argsort(visit * (kind.max(initial=0) + 1) + kind[order], kind="stable")]


def ranks(sizes: Ints) -> Ints:
    """0, 1, ... within each of some consecutive groups: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


@dataclass(frozen=True)
class Events:
    """Sorted by sequence, time and type."""

    sequence: Ints
    time: Floats
    type: Ints  # an index into Histories.types
    marks: Floats  # [events, real-valued marks]
    row: Ints  # the position in the input table; -1 for a death taken from a column


@dataclass(frozen=True)
class Spans:
    """The intervals (start, stop] in which sequences were observed; sorted, and never touching."""

    sequence: Ints
    start: Floats
    stop: Floats


@dataclass(frozen=True)
class CovariateValues:
    """One covariate. A value holds from just after its time until the next; gaps have no row."""

    sequence: Ints
    time: Floats  # -inf for a fixed covariate
    value: Values  # numbers, or text for a categorical covariate

    @property
    def values_and_gap(self) -> Values:
        """With a gap at the end, which the position -1 picks."""
        if is_numeric(self.value):
            return np.append(self.value, np.nan)
        return np.append(self.value.astype(str), "")

    def in_force(self, sequence: Ints, time: Floats) -> Ints:
        """The position of the value that holds just after each of some times, or -1."""
        if np.isneginf(self.time).all():  # most covariates are fixed, and need no search
            own = np.full(max(sequence.max(initial=0), self.sequence.max(initial=0)) + 1, -1)
            own[self.sequence] = np.arange(len(self.sequence))
            return own[sequence]
        keys = sort_keys(self.sequence, self.time)
        latest = np.searchsorted(keys, sort_keys(sequence, time), side="right") - 1
        return np.where(np.append(self.sequence, -1)[latest] == sequence, latest, -1)


@dataclass(frozen=True)
class Records:
    """Every code as it was recorded, before any pooling. Sorted by sequence and time."""

    sequence: Ints
    time: Floats
    code: Ints  # an index into Histories.codes
    value: Floats  # NaN where there is none


Rows = TypeVar("Rows", Events, Spans, CovariateValues, Records)


def keep_rows(rows: Rows, keep: Bools | Ints) -> Rows:
    if keep.dtype == bool and keep.all():
        return rows
    return type(rows)(**{name: column[keep] for name, column in vars(rows).items()})


@dataclass(frozen=True, repr=False)
class Histories:
    """Event sequences as every model takes them. Times are in the input's unit, or days for dates.

    Attributes:
        entry: when each sequence came under observation. Events up to then are history.
        scored_from: events up to this time are given, not predicted; at least `entry`.
        once: types that a sequence can have only once.
        outcomes: types whose risks matter most to the user, or `ANY_EVENT`.
        states: types that are also covariates, which are 1 from the first such event.
        prefixes: of the types that gather several codes, each of which is a prefix and a star.
        coded: the records, where they hold more than the events do.
        unit: what the times count, such as "d", if known.
        calendar: whether times count from 1970 and not from each sequence's own beginning.
        followed: whether follow-up was given, and not just taken from first event to last.
    """

    ids: NDArray[np.object_]
    entry: Floats
    end: Floats
    scored_from: Floats
    events: Events
    spans: Spans
    types: tuple[str, ...]
    terminal: tuple[str, ...] = ()
    terminal_columns: tuple[str, ...] = ()  # those of `terminal` that a column marks
    once: tuple[str, ...] = ()
    outcomes: tuple[str, ...] = ()
    states: tuple[str, ...] = ()
    static: tuple[str, ...] = ()  # covariates that came from the static rows of MEDS
    prefixes: tuple[str, ...] = ()
    coded: Records | None = None
    code_names: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()
    covariates: dict[str, CovariateValues] = field(default_factory=dict)
    reference: dict[str, str] = field(default_factory=dict)  # the levels that the user chose
    unit: str | None = None
    calendar: bool = False
    followed: bool = True

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Histories: {len(self):,} sequences, {len(self.events.time):,} events>"

    @property
    def origin(self) -> Floats:
        """Where each sequence's own clock reads zero."""
        return self.entry if self.calendar else np.zeros(len(self))

    @cached_property
    def scored(self) -> Bools:
        """Which events a model has to predict."""
        return self.events.time > self.scored_from[self.events.sequence]

    @property
    def scored_by_type(self) -> Ints:
        return np.bincount(self.events.type[self.scored], minlength=len(self.types))

    @property
    def scored_by_sequence(self) -> Ints:
        return np.bincount(self.events.sequence[self.scored], minlength=len(self))

    def order_by_size(self, rng: np.random.Generator) -> Ints:
        """The sequences from the fewest scored events to the most, with ties broken at random."""
        return np.lexsort((rng.random(len(self)), self.scored_by_sequence))

    @cached_property
    def first_event(self) -> Floats:
        """When each sequence had its first event; infinity if never."""
        return self._first_among(slice(None))

    @cached_property
    def _rows_by_type(self) -> dict[str, Ints]:
        # NumPy sorts narrow integers by counting.
        codes = self.events.type.astype(np.min_scalar_type(len(self.types)))
        ends = np.cumsum(np.bincount(codes, None, len(self.types)))
        return dict(zip(self.types, np.split(np.argsort(codes, kind="stable"), ends), strict=False))

    def rows_of(self, name: str) -> Ints:
        """The events of one type, in order."""
        return self._rows_by_type.get(name, np.zeros(0, int))

    def first_time(self, code: int) -> Floats:
        """When each sequence first had one type; infinity if never."""
        return self._first_among(self.rows_of(self.types[code]))

    def _first_among(self, rows: Ints | slice) -> Floats:
        first = np.full(len(self), np.inf)
        np.minimum.at(first, self.events.sequence[rows], self.events.time[rows])
        return first

    @cached_property
    def is_first_of_type(self) -> Bools:
        """Which events are their sequence's first of that type."""
        is_first = np.zeros(len(self.events.time), bool)
        for rows in self._rows_by_type.values():
            is_first[rows] = np.diff(self.events.sequence[rows], prepend=-1) > 0
        return is_first

    @cached_property
    def opens_visit(self) -> Bools:
        """Which events are their sequence's first at that time."""
        sequence, time = self.events.sequence, self.events.time
        opens = np.ones(len(time), bool)
        opens[1:] = (sequence[1:] != sequence[:-1]) | (time[1:] != time[:-1])
        return opens

    @cached_property
    def visit(self) -> Ints:
        """Each event's visit, which it shares with its sequence's others at that time."""
        return np.cumsum(self.opens_visit) - 1

    @property
    def records(self) -> Records:
        sequence, time, code = self.events.sequence, self.events.time, self.events.type
        return self.coded or Records(sequence, time, code, np.full(len(time), np.nan))

    @property
    def codes(self) -> tuple[str, ...]:
        return self.code_names if self.coded else self.types

    @property
    def changing_covariates(self) -> list[str]:
        """Those that take a new value during some follow-up, and whose course no model knows."""
        return [
            name
            for name, own in self.covariates.items()
            if name not in self.states and (own.time > self.entry[own.sequence]).any()
        ]

    @property
    def checksum(self) -> int:
        """The same for the same sequences and follow-up, whatever file they come from."""
        return crc32(self.end.astype(np.float32).tobytes(), crc32("\n".join(self.ids).encode()))

    @property
    def exposure(self) -> float:
        """The total time at risk."""
        start = np.maximum(self.spans.start, self.scored_from[self.spans.sequence])
        return float(np.maximum(self.spans.stop - start, 0).sum())

    @cached_property
    def is_terminal(self) -> Bools:
        """Which events end their history."""
        return np.isin(self.events.type, [self.types.index(name) for name in self.terminal])

    @cached_property
    def ended(self) -> Bools:
        """Which sequences have had a terminal event."""
        return np.isin(np.arange(len(self)), self.events.sequence[self.is_terminal])

    def select(self, keep: Bools) -> Self:
        """Some of the sequences."""
        if keep.all():
            return self
        number = np.cumsum(keep) - 1

        def chosen(rows: Rows) -> Rows:
            rows = keep_rows(rows, keep[rows.sequence])
            return replace(rows, sequence=number[rows.sequence])

        return replace(
            self,
            ids=self.ids[keep],
            entry=self.entry[keep],
            end=self.end[keep],
            scored_from=self.scored_from[keep],
            events=chosen(self.events),
            spans=chosen(self.spans),
            coded=self.coded and chosen(self.coded),
            covariates={name: chosen(rows) for name, rows in self.covariates.items()},
        )

    def until(self, time: Floats | float) -> Self:
        """What was known at a time, or at one for each sequence. Later entrants are left out."""
        end = np.minimum(self.end, time)
        if not self.followed:
            # Only a later event could show that a sequence was still being observed.
            known = keep_rows(self.events, self.events.time <= end[self.events.sequence])
            end = np.full(len(self), -np.inf)
            np.maximum.at(end, known.sequence, known.time)
        spans = keep_rows(self.spans, self.spans.start < end[self.spans.sequence])
        return replace(
            self,
            end=end,
            events=keep_rows(self.events, self.events.time <= end[self.events.sequence]),
            coded=self.coded and keep_rows(self.coded, self.coded.time <= end[self.coded.sequence]),
            spans=replace(spans, stop=np.minimum(spans.stop, end[spans.sequence])),
            covariates={
                name: keep_rows(rows, rows.time <= end[rows.sequence])
                for name, rows in self.covariates.items()
            },
        ).select(self.entry <= end)

    def until_terminal(self) -> Self:
        """With each follow-up ending at its terminal event, even one before entry."""
        end, fatal = self.end.copy(), keep_rows(self.events, self.is_terminal)
        np.minimum.at(end, fatal.sequence, fatal.time)
        entry = np.minimum(self.entry, end)
        return replace(self, entry=entry, scored_from=entry).until(end)

    def after(self, time: Floats | float) -> Self:
        """The sequences still observed after a time, with all that came earlier as history."""
        later = replace(self, scored_from=np.maximum(self.scored_from, time))
        return later.select(self.end > later.scored_from)

    def training_part(self, split: Split | None) -> Self:
        """What a model may learn from. With no split, that is all."""
        if split is None:
            return self
        held = np.asarray(split)
        return self.select(~held) if held.dtype == bool else self.until(held)

    def held_part(self, split: Split) -> Self:
        held = np.asarray(split)
        return self.select(held) if held.dtype == bool else self.after(held)

    def hold_out(self, share: float, most: int, seed: int) -> Bools | Floats:
        """The split that sets aside a share of the events, and not many more than `most`.

        Whole sequences are set aside or, where they are few, the last part of each.
        """
        share = min(share, most / max(self.scored.sum(), 1))
        if len(self) < _FEW_SEQUENCES:
            return self.end - share * (self.end - self.scored_from)
        # A systematic sample in order of size, so that both parts have their busy sequences.
        rng = np.random.default_rng(seed)
        order = self.order_by_size(rng)
        count = max(1, round(share * len(self)))
        held = np.zeros(len(self), bool)
        held[order[((np.arange(count) + rng.random()) * len(self) / count).astype(int)]] = True
        return held

    def require_events(self, least: int, purpose: str) -> None:
        """Refuse histories with too few events during follow-up."""
        found = int(self.scored.sum())
        if found < least:
            hint = (
                "Events at or before a sequence's start are history, and do not count."
                if self.followed
                else "With no follow-up given, each sequence's first event only starts it."
            )
            if not self.followed and len(self.events.time) == len(self):
                hint += " In a survival table, say which column is the status: --column status=NAME"
            raise InputError(
                f"{purpose} needs at least {least} events during follow-up, and there are "
                f"{found}. {hint}"
            )
