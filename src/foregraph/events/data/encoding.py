"""What a model remembers of its training data's vocabulary: types, covariates, marks and units."""

import unicodedata
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from itertools import groupby
from typing import Any, Self

import numpy as np

from foregraph.arrays import Bools, Floats, Ints
from foregraph.errors import InputError
from foregraph.events.data.histories import Histories, Readings
from foregraph.run import log

MOST_TYPES = 1000
MOST_LEVELS = 100
MOST_TERMS = 1000
MOST_DESIGN_CELLS = 200_000_000  # steps × terms


@dataclass(frozen=True)
class Term:
    """One numeric column made from a covariate, centred and scaled.

    It is the covariate itself, or 1 at one `level` of it, or 1 where it is `missing`. A gap puts
    the first two kinds at their centre.

    A covariate that is only ever recorded beside events has no value before the first. That says
    nothing of the covariate and much of the sequence, so it is a term of its own: `no_event_yet`.
    Such a covariate is `missing` only `after_event`.
    """

    covariate: str
    level: str | None = None
    missing: bool = False
    centre: float = 0.0
    scale: float = 1.0
    no_event_yet: bool = False
    after_event: bool = False

    @property
    def label(self) -> str:
        if self.no_event_yet:
            return "no event yet"
        if self.missing:
            return f"{self.covariate} missing"
        return self.covariate if self.level is None else f"{self.covariate}={self.level}"

    def of(self, readings: Readings, latest: Ints, has_event: Bools) -> Floats:
        """The column, given the reading in force at each time and whether an event has come."""
        values: Any
        if self.no_event_yet:
            values = ~has_event
        elif self.missing:
            values = (latest < 0) & (has_event | (not self.after_event))
        else:
            column = readings.value if self.level is None else readings.value == self.level
            values = np.append(column, self.centre)[latest]
        scaled: Floats = (values - self.centre) / self.scale
        return scaled


@dataclass(frozen=True)
class Encoding:
    """Turns any histories into the columns that one fitted model expects.

    Attributes:
        types: those met in training. One more slot, the last, stands for any other type.
        levels: each covariate's categories, the reference first; None for a numeric one.
        horizon: the longest follow-up in training, beyond which no waiting time is stated.
        openings: with no follow-up given, the share of sequences that each type began.
        unseen: whether a category not met in training counts as the "average" or the "reference".
    """

    types: list[str]
    terminal: list[str] = field(default_factory=list)
    levels: dict[str, list[str] | None] = field(default_factory=dict)
    terms: list[Term] = field(default_factory=list)
    marks: list[Term] = field(default_factory=list)
    unit: str | None = None
    calendar: bool = False
    followed: bool = True
    horizon: float = 1e9
    openings: list[float] | None = None
    terminal_columns: list[str] = field(default_factory=list)
    unseen: str = "reference"

    @classmethod
    def learn(cls, histories: Histories) -> Self:
        codes, slots = np.unique(histories.events.type, return_inverse=True)
        types = [histories.types[code] for code in codes]
        opening = histories.events.time == histories.entry[histories.events.sequence]
        openings = np.bincount(slots[opening], minlength=len(types)) / max(opening.sum(), 1)
        if len(types) > MOST_TYPES:
            raise InputError(
                f"There are {len(types):,} types of event, and the limit is {MOST_TYPES:,}. "
                "Group the rare ones."
            )
        levels = {name: _levels(name, rows) for name, rows in histories.covariates.items()}
        return cls(
            types=types,
            terminal=[name for name in histories.terminal if name in types],
            terminal_columns=list(histories.terminal_columns),
            levels=levels,
            terms=_all_terms(histories, levels),
            marks=[
                Term(name, centre=float(values.mean()), scale=float(values.std()) or 1.0)
                for name, values in zip(histories.marks, histories.events.marks.T, strict=True)
            ],
            unit=histories.unit,
            calendar=histories.calendar,
            followed=histories.followed,
            horizon=float((histories.end - histories.entry).max()),
            openings=None if histories.followed else openings.tolist(),
            unseen="average",
        )

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        terms: dict[str, Any] = {
            key: [Term(**term) for term in state[key]] for key in ("terms", "marks")
        }
        return cls(**(state | terms))

    def to_state(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def slots(self) -> int:
        return len(self.types) + 1

    def type_slots(self, histories: Histories) -> Ints:
        """Each event's type, as this model numbers it."""
        number = {name: index for index, name in enumerate(self.types)}
        slots = [number.get(name, len(self.types)) for name in histories.types]
        return np.array(slots, int)[histories.events.type]

    def design(self, histories: Histories, sequence: Ints, time: Floats) -> Floats:
        """[times, terms]: the covariates in force just after some times."""
        if len(time) * len(self.terms) > MOST_DESIGN_CELLS:
            raise InputError(
                f"There are {len(self.terms):,} covariate terms at {len(time):,} times, and the "
                f"limit is {MOST_DESIGN_CELLS:,} values. Use fewer covariates or fewer sequences."
            )
        design = np.empty((len(time), len(self.terms)))
        has_event, columns = histories.first_event[sequence] <= time, iter(design.T)
        for name, terms in groupby(self.terms, lambda term: term.covariate):
            if name not in histories.covariates:
                raise InputError(f"The model needs the covariate {name}.")
            readings, levels = histories.covariates[name], self.levels[name]
            latest = usable = readings.in_force(sequence, time)
            if levels and self.unseen == "average":
                known = set(levels)
                is_known = np.array([*(value in known for value in readings.value), False])
                usable = np.where(is_known[latest], latest, -1)
            for term in terms:
                # A new category is no gap, and a gap may say much about a sequence.
                next(columns)[:] = term.of(readings, latest if term.missing else usable, has_event)
        return design

    def after_event(self, design: Floats) -> Floats:
        """The same covariates, once an event has come."""
        for index, term in enumerate(self.terms):
            if term.no_event_yet:
                design[:, index] = -term.centre / term.scale
        return design

    def check_new_data(self, histories: Histories) -> None:
        """Refuse data that the model would misread, and say what becomes of labels it never met."""
        for name in set(self.terminal_columns) - {*histories.terminal_columns, *histories.types}:
            raise InputError(
                f"The model was fitted with the terminal column {name}, and these tables lack it. "
                "Add it, or those who have died would be taken to be at risk."
            )
        if new := _novel(histories.types, self.types):
            log.warning(
                f"Types not seen in training are treated as one other type: {_few(new)}. "
                "Their events get no log-intensity."
            )
        for name, levels in self.levels.items():
            if levels and (new := _novel(histories.covariates[name].value, levels)):
                like = "average" if self.unseen == "average" else repr(levels[0])
                log.warning(f"Values of {name} not seen in training count as {like}: {_few(new)}.")


def _plain(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold()


def _novel(labels: Iterable[str], known: list[str]) -> list[str]:
    new, spellings = sorted(set(labels) - set(known)), {_plain(name): name for name in known}
    for label in new:
        if other := spellings.get(_plain(label)):
            raise InputError(f"In the fit, {label!r} was spelt {other!r}. Spell them alike.")
    return new


def _few(names: list[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5} more" * (len(names) > 5))


def _levels(name: str, readings: Readings) -> list[str] | None:
    if readings.value.dtype.kind == "f":
        return None
    levels = sorted(set(readings.value))
    if len(levels) > MOST_LEVELS:
        raise InputError(
            f"The covariate {name} has {len(levels):,} categories, and the limit is "
            f"{MOST_LEVELS}. Group them, or leave it out."
        )
    return levels


def _all_terms(histories: Histories, levels: dict[str, list[str] | None]) -> list[Term]:
    if (count := sum(len(each) - 1 if each else 1 for each in levels.values())) > MOST_TERMS:
        raise InputError(
            f"The covariates make {count:,} terms, one for each number or further category, and "
            f"the limit is {MOST_TERMS:,}. Leave some out."
        )
    terms = [term for name in levels for term in _terms(histories, name, levels[name])]
    # Several covariates may ask for the term "no event yet", and one is enough.
    return [t for t in terms if not t.no_event_yet] + [t for t in terms if t.no_event_yet][:1]


def _terms(histories: Histories, name: str, levels: list[str] | None) -> list[Term]:
    """A covariate's columns, without those that never vary during follow-up."""
    readings, first_event = histories.covariates[name], histories.first_event
    changes = readings.time > histories.entry[readings.sequence]
    sequence = np.r_[np.arange(len(histories)), readings.sequence[changes]]
    time = np.r_[histories.entry, readings.time[changes]]
    own = [Term(name)] if levels is None else [Term(name, level) for level in levels[1:]]
    gaps = [Term(name, missing=True)]
    if changes.any() and (readings.time >= first_event[readings.sequence]).all():
        gaps = [Term(name, missing=True, after_event=True), Term(name, no_event_yet=True)]
        # A first event with no value beside it opens a gap, unless follow-up ends there.
        watched = np.flatnonzero(first_event < histories.end)
        blank = watched[readings.in_force(watched, first_event[watched]) < 0]
        sequence, time = np.r_[sequence, blank], np.r_[time, first_event[blank]]
    latest, has_event = readings.in_force(sequence, time), first_event[sequence] <= time
    known = latest >= 0
    columns = [
        *((t, t.of(readings, latest[known], has_event[known])) for t in own),
        *((term, term.of(readings, latest, has_event)) for term in gaps),
    ]
    return [
        replace(term, centre=float(values.mean()), scale=float(values.std()))
        for term, values in columns
        if len(values) and np.ptp(values) > 0
    ]
