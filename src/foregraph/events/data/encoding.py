"""What a model remembers of its training data's vocabulary: types, covariates, marks and units."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import Any, Self

import numpy as np

from foregraph.arrays import Bools, Floats, Ints
from foregraph.errors import InputError
from foregraph.events.data.histories import ANY_EVENT, Histories
from foregraph.tables import covariates
from foregraph.tables.covariates import CovariateEncoder, Values, is_numeric
from foregraph.tables.spelling import unseen_labels
from foregraph.wording import quoted

MOST_TYPES = 1000
MOST_LEVELS = 100
MOST_TERMS = 1000
MOST_DESIGN_CELLS = 200_000_000  # steps × terms
_BEYOND_RANGE = 0.5  # of its width
_DEVIATIONS = 10  # from the mean, where a model has not kept the range
_OUTLYING = 6  # widths of the middle nine tenths


@dataclass(frozen=True)
class Term(covariates.Term):
    """A covariate's term, which may also depend on whether an event has come.

    A covariate that is only ever recorded beside events has no value before the first. That says
    nothing of the covariate and much of the sequence, so it is a term of its own: `no_event_yet`.
    Such a covariate is `missing` only `after_event`.
    """

    no_event_yet: bool = False
    after_event: bool = False

    @property
    def label(self) -> str:
        return "no event yet" if self.no_event_yet else super().label

    def raw(self, values: Values) -> Floats:
        return np.zeros(len(values)) if self.no_event_yet else super().raw(values)


@dataclass(frozen=True)
class Encoding(CovariateEncoder):
    """Turns any histories into the columns that one fitted model expects.

    Attributes:
        types: those met in training. One more slot, the last, stands for any other type.
        horizon: the longest follow-up in training, beyond which no waiting time is stated.
        openings: with no follow-up given, the share of sequences that each type began.
        visit_sizes: for each type, the mean size of a visit from which it is picked; see
            `process.visits`. None where no events were tied.
        ranges: the least and greatest value of each numeric covariate.
        version: 1 for a model of foregraph 0.2.0, which took tied events for separate arrivals,
            and restarted a network's clock wherever a covariate changed.

    `once`, `outcomes`, `states`, `static` and `prefixes` are those of `Histories`.
    """

    types: list[str]
    terminal: list[str] = field(default_factory=list)
    terms: Sequence[Term] = field(default=(), kw_only=True)
    marks: list[Term] = field(default_factory=list)
    unit: str | None = None
    calendar: bool = False
    followed: bool = True
    horizon: float = 1e9
    openings: list[float] | None = None
    terminal_columns: list[str] = field(default_factory=list)
    once: list[str] = field(default_factory=list)
    outcomes: list[str] = field(default_factory=list)
    states: list[str] = field(default_factory=list)
    static: list[str] = field(default_factory=list)
    prefixes: list[str] = field(default_factory=list)
    visit_sizes: list[float] | None = None
    ranges: dict[str, list[float]] = field(default_factory=dict)
    version: int = 2

    @classmethod
    def learn(cls, histories: Histories) -> Self:
        codes, slots = np.unique(histories.events.type, return_inverse=True)
        types = [histories.types[code] for code in codes]
        opening = histories.events.time == histories.entry[histories.events.sequence]
        openings = np.bincount(slots[opening], minlength=len(types)) / max(opening.sum(), 1)
        if len(types) > MOST_TYPES:
            raise InputError(
                f"There are {len(types):,} types of event, and the limit is {MOST_TYPES:,}. "
                "Give a lower --max-types."
            )
        levels, terms = _covariate_terms(histories)
        return cls(
            types=types,
            terminal=[name for name in histories.terminal if name in types],
            terminal_columns=list(histories.terminal_columns),
            once=[name for name in histories.once if name in types],
            outcomes=[name for name in histories.outcomes if name in (*types, ANY_EVENT)],
            states=list(histories.states),
            static=list(histories.static),
            prefixes=list(histories.prefixes),
            visit_sizes=_visit_sizes(histories, slots, len(types)),
            ranges={
                name: [float(own.value.min()), float(own.value.max())]
                for name, own in histories.covariates.items()
                if is_numeric(own.value) and len(own.value)
            },
            levels=levels,
            terms=terms,
            marks=[
                Term(name, centre=float(values.mean()), scale=float(values.std()) or 1.0)
                for name, values in zip(histories.marks, histories.events.marks.T, strict=True)
            ],
            unit=histories.unit,
            calendar=histories.calendar,
            followed=histories.followed,
            horizon=float((histories.end - histories.entry).max()),
            openings=None if histories.followed else openings.tolist(),
        )

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        terms: dict[str, Any] = {
            key: [Term(**term) for term in state[key]] for key in ("terms", "marks")
        }
        fields: dict[str, Any] = {"version": 1, **state, **terms}
        return cls(**fields)

    def to_state(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def slots(self) -> int:
        return len(self.types) + 1

    @property
    def sizes(self) -> Floats:
        """[slots]: `visit_sizes`, and 1 for any other type."""
        return np.append(self.visit_sizes or np.ones(len(self.types)), 1.0)

    def eligible(self, histories: Histories, sequence: Ints, time: Floats) -> Bools:
        """[times, slots]: the types that a sequence can still have, just after some times."""
        eligible = np.broadcast_to(True, (len(time), self.slots))
        if met := set(self.once).intersection(histories.types):
            eligible = eligible.copy()
        for name in met:
            first = histories.first_time(histories.types.index(name))
            eligible[:, self.types.index(name)] = first[sequence] > time
        return eligible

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
        has_event = histories.first_event[sequence] <= time
        given = {
            name: histories.covariates[name] for name in self.levels.keys() & histories.covariates
        }
        # There are far fewer recorded values than times, so those are what is encoded.
        columns = {name: own.values_and_gap for name, own in given.items()}
        for name in self.ranges.keys() & columns:
            if is_numeric(columns[name]):
                columns[name] = np.clip(columns[name], *self._limits(name))
        encoded = self.encode(columns)
        latest = lru_cache(1)(lambda name: given[name].in_force(sequence, time))
        for column, (term, values) in enumerate(zip(self.terms, encoded, strict=True)):
            design[:, column] = values[latest(term.covariate)]
            if term.no_event_yet:
                design[:, column] = (~has_event - term.centre) / term.scale
            elif term.after_event:
                design[~has_event, column] = -term.centre / term.scale
        return design

    def _limits(self, name: str) -> tuple[float, float]:
        """How far a covariate's effect is extrapolated."""
        if name in self.ranges:
            low, high = self.ranges[name]
            return low - _BEYOND_RANGE * (high - low), high + _BEYOND_RANGE * (high - low)
        own = next(term for term in self.terms if term.label == name)
        return own.centre - _DEVIATIONS * own.scale, own.centre + _DEVIATIONS * own.scale

    def after_visit(self, design: Floats, counts: Floats) -> Floats:
        """The same covariates, once events have come, [rows, slots]."""
        for index, term in enumerate(self.terms):
            if term.no_event_yet:
                design[:, index] = -term.centre / term.scale
            elif term.covariate in self.states:
                has_it = counts[:, self.types.index(term.covariate)] > 0
                design[has_it, index] = (1 - term.centre) / term.scale
        return design

    def check_new_data(self, histories: Histories) -> list[str]:
        """Refuse data that the model would misread, and say what becomes of labels it never met."""
        for name in set(self.terminal_columns) - {*histories.terminal_columns, *histories.types}:
            raise InputError(
                f"The model was fitted with the terminal column {name}, and these tables lack it. "
                "Add it, or those who have died would be taken to be at risk."
            )
        notes = self.unseen_notes({name: own.value for name, own in histories.covariates.items()})
        for name in [term.label for term in self.terms if term.label == term.covariate]:
            own, (low, high) = histories.covariates[name], self._limits(name)
            if len(far := np.flatnonzero((own.value < low) | (own.value > high))):
                fate = f"held within {low:g} to {high:g}" if self.ranges else "extrapolated"
                notes.append(
                    f"{_naming(histories, name, far)} lies far outside the values of the fit, and "
                    f"is {fate}. Check it, and its unit."
                )
        if new := unseen_labels(histories.types, self.types, "type"):
            notes.append(
                "Types not seen in training are treated as one other type: "
                f"{quoted(new)}. Their events get no log-intensity."
            )
        return notes


def outlier_notes(histories: Histories) -> list[str]:
    """Name values so far from the rest that they are likely mistakes, and would sway a fit."""
    notes = []
    for name, own in histories.covariates.items():
        if is_numeric(own.value) and len(own.value) >= 20:
            low, high = np.quantile(own.value, [0.05, 0.95], method="nearest")
            bounds = low - _OUTLYING * (high - low), high + _OUTLYING * (high - low)
            far = np.flatnonzero((own.value < bounds[0]) | (own.value > bounds[1]))
            if high > low and len(far):
                notes.append(
                    f"{_naming(histories, name, far)} lies far from the rest, of which nine in ten "
                    f"are from {low:g} to {high:g}. Check it."
                )
    return notes


def _naming(histories: Histories, name: str, positions: Ints) -> str:
    own = histories.covariates[name]
    worst = positions[abs(own.value[positions] - np.median(own.value)).argmax()]
    others = f" (like {len(positions) - 1:,} more)" * (len(positions) > 1)
    return f"{name} = {own.value[worst]:g} in sequence {histories.ids[own.sequence[worst]]}{others}"


def _visit_sizes(histories: Histories, slots: Ints, types: int) -> list[float] | None:
    size = np.bincount(histories.visit)[histories.visit][histories.scored]
    if not (size > 1).any():
        return None
    slots, usual = slots[histories.scored], len(size) / (1 / size).sum()
    # One more visit of the usual size keeps every set of types possible.
    events, visits = np.bincount(slots, None, types), np.bincount(slots, 1 / size, types)
    return [float(each) for each in (events + 1) / (visits + 1 / usual)]


def _covariate_terms(histories: Histories) -> tuple[dict[str, list[str] | None], list[Term]]:
    levels, terms = {}, []
    for name in histories.covariates:
        levels[name], own = _levels_and_terms(histories, name)
        terms += own
    if len(terms) > MOST_TERMS:
        raise InputError(
            f"The covariates make {len(terms):,} terms, one for each number or further category, "
            f"and the limit is {MOST_TERMS:,}. Leave some out."
        )
    # Several covariates may ask for the term "no event yet", and one is enough.
    waiting = [term for term in terms if term.no_event_yet]
    return levels, [term for term in terms if not term.no_event_yet] + waiting[:1]


def _levels_and_terms(histories: Histories, name: str) -> tuple[list[str] | None, list[Term]]:
    """Learnt from a covariate's values at each entry and at each change."""
    recorded, first_event = histories.covariates[name], histories.first_event
    if not is_numeric(recorded.value) and (count := len(set(recorded.value))) > MOST_LEVELS:
        raise InputError(
            f"The covariate {name} has {count:,} categories, and the limit is "
            f"{MOST_LEVELS}. Group them, or leave it out."
        )
    changes = recorded.time > histories.entry[recorded.sequence]
    sequence = np.r_[np.arange(len(histories)), recorded.sequence[changes]]
    time = np.r_[histories.entry, recorded.time[changes]]
    latest = recorded.in_force(sequence, time)
    learnt = CovariateEncoder.of({name: recorded.values_and_gap[latest]}, histories.reference)
    terms = [Term(**asdict(term)) for term in learnt.terms]
    if changes.any() and (recorded.time >= first_event[recorded.sequence]).all():
        # A first event with no value beside it opens a gap, unless follow-up ends there.
        observed = np.flatnonzero(first_event < histories.end)
        opens = np.ones((recorded.in_force(observed, first_event[observed]) < 0).sum(), bool)
        has_event = first_event[sequence] <= time
        is_gap, is_waiting = np.r_[(latest < 0) & has_event, opens], np.r_[~has_event, ~opens]
        terms = [
            *(term for term in terms if not term.missing),
            *Term(name, missing=True, after_event=True).scaled_to(is_gap),
            *Term(name, no_event_yet=True).scaled_to(is_waiting),
        ]
    return learnt.levels[name], terms
