"""Histories cut into steps: the moments at which a model's memory changes.

A sequence has a step at each distinct time of an event, at entry, wherever a covariate changes,
and at a solver's mesh points. Tied events share a step, so all of them are scored on the memory
before it. Nothing about a step depends on what follows it, except where it ends.

A step at which only covariates change, or observation resumes, is no jump: it keeps the clock of
the step before. So the way that follow-up is cut into rows cannot reach a model.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from foregraph.arrays import Bools, Floats, Ints
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import Histories, ranks, sort_keys

Keys = NDArray[np.complex128]  # see `sort_keys`


@dataclass(frozen=True)
class Mesh:
    """Cells of one width on the clock u = log(1 + t / scale), which restarts at each jump.

    Cutting each gap into equal parts would tell the model when the next event comes.
    """

    scale: float
    width: float

    def edge(self, cell: Ints) -> Floats:
        edges: Floats = self.scale * np.expm1(cell * self.width)
        return edges

    def cells(self, length: Floats) -> Ints:
        """How many cells it takes to cover a gap."""
        count = np.ceil(np.log1p(length / self.scale) / self.width - 1e-6)
        return np.array(np.maximum(count, 1), int)


class Step(NamedTuple):
    """A model's inputs at some steps: arrays with the same leading axes."""

    first: Any  # a sequence begins here
    jumps: Any  # otherwise only the covariates are new
    cell: Any  # of the mesh; above 0, no event happens
    elapsed: Any  # since the step before
    age: Any  # on the sequence's own clock
    since_entry: Any
    counts: Any  # [slots] the events that happen here
    arrivals: Any  # 1 where there are any
    eligible: Any  # [slots] the types that can come next
    marks: Any  # [marks] their mean, standardised
    covariates: Any  # [terms] in force from here


@dataclass(frozen=True)
class Steps:
    """The steps of all sequences, in order. Each is at risk on time + (risk_from, risk_to].

    The arrays named event_* follow `Histories.events`. A scored event is predicted from the step
    before its own.
    """

    sequence: Ints
    start: Floats
    time: Floats  # of the last jump, from which the next three count
    length: Floats  # to the next step, or to the end of follow-up
    risk_from: Floats
    risk_to: Floats
    inputs: Step  # with sparse counts
    event_step: Ints
    event_slot: Ints
    event_marks: Floats
    event_scored: Bools

    @classmethod
    def of(cls, histories: Histories, encoding: Encoding, mesh: Mesh | None = None) -> Self:
        events = histories.events
        jumps, changes = _jumps(histories), _changes(histories)
        if encoding.version == 1:
            jumps = _distinct(jumps, changes)
        cell = np.zeros(len(jumps), int)
        if mesh:
            cells = mesh.cells(_next_time(histories, jumps) - jumps.imag)
            cell = ranks(cells)
            jumps = np.repeat(jumps, cells) + 1j * mesh.edge(cell)
        keys = _distinct(jumps, changes)
        latest = np.searchsorted(jumps, keys, side="right") - 1
        sequence, start, time = keys.real.astype(int), keys.imag.copy(), jumps.imag[latest]
        until = _next_time(histories, keys)
        first = np.diff(sequence, prepend=-1) > 0
        at = np.searchsorted(keys, sort_keys(events.sequence, events.time))
        ties = np.bincount(at, minlength=len(keys)).astype(float)
        slot = encoding.type_slots(histories)
        counts = sparse.csr_array((np.ones(len(at)), (at, slot)), (len(time), encoding.slots))
        marks = events.marks[:, : len(encoding.marks)] - [term.centre for term in encoding.marks]
        marks /= [term.scale for term in encoding.marks]
        mean_marks = np.zeros((len(time), marks.shape[1]))
        np.add.at(mean_marks, at, marks / ties[at, None])
        inputs = Step(
            first=first,
            jumps=start == time,
            cell=cell[latest],
            elapsed=np.where(first, 0, np.diff(time, prepend=0)),
            age=time - histories.origin[sequence],
            since_entry=time - histories.entry[sequence],
            counts=counts,
            arrivals=ties if encoding.version == 1 else np.minimum(ties, 1),
            eligible=encoding.eligible(histories, sequence, start),
            marks=mean_marks,
            covariates=encoding.design(histories, sequence, start),
        )
        low, high = _at_risk(histories, sequence, start, until)
        timing = start, time, until - time, low - time, high - time
        return cls(sequence, *timing, inputs, at, slot, marks, histories.scored)

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Ints) -> Step:
        """Some steps, with dense counts; `rows` may have any shape."""
        counts = self.inputs.counts[rows.ravel()].toarray().reshape(*rows.shape, -1)
        return Step(*(counts if part is self.inputs.counts else part[rows] for part in self.inputs))

    @property
    def bounds(self) -> Ints:
        """Sequence i has the steps from bounds[i] up to bounds[i + 1]."""
        return np.append(np.flatnonzero(self.inputs.first), len(self))

    @property
    def exposure(self) -> Floats:
        return self.risk_to - self.risk_from

    def outcomes(self) -> tuple[Ints, Ints]:
        """For each scored event, the step that predicts it and its slot."""
        return self.event_step[self.event_scored] - 1, self.event_slot[self.event_scored]

    @property
    def outcome_weights(self) -> Floats:
        """Each scored event's share of its visit."""
        step = self.event_step[self.event_scored]
        return 1 / np.bincount(step)[step]

    def gaps(self) -> Floats:
        """The time that each scored visit came after the one before it, or after entry."""
        jumps = np.flatnonzero(self.inputs.cell == 0)
        own = np.flatnonzero(np.bincount(self.event_step, self.event_scored, len(self))[jumps])
        return self.time[jumps[own]] - self.time[jumps[own - 1]]

    def running_total(self, values: Floats) -> Floats:
        """The sum of some values over each step and the earlier ones of its sequence."""
        running = np.cumsum(values)
        earlier: Floats = (running - values)[self.inputs.first]
        return running - earlier[self.sequence]


def grid_step(steps: Steps) -> float:
    """The spacing of the grid on which events were recorded, or 0 if there is no sign of one."""
    gaps = steps.gaps()
    spacings = np.diff(np.sort(gaps), prepend=0)
    distinct = spacings[spacings > 1e-4 * np.median(gaps)]
    is_repeated = spacings < 1e-7 * np.median(gaps)
    if is_repeated.mean() < 0.1:
        return 0.0
    return float(np.quantile(distinct, 0.25, method="lower"))


def _distinct(*keys: Keys) -> Keys:
    ordered = np.sort(np.concatenate(keys), kind="stable")
    return np.asarray(ordered[np.diff(ordered, prepend=-1) != 0])


def _jumps(histories: Histories) -> Keys:
    entries = sort_keys(np.arange(len(histories)), histories.entry)
    return _distinct(entries, sort_keys(histories.events.sequence, histories.events.time))


def _changes(histories: Histories) -> Keys:
    keys = [sort_keys(histories.spans.sequence, histories.spans.start)]
    for own in histories.covariates.values():
        sequence, time = own.sequence, own.time
        during = (time > histories.entry[sequence]) & (time <= histories.end[sequence])
        keys.append(sort_keys(sequence[during], time[during]))
    return np.concatenate(keys)


def _next_time(histories: Histories, keys: Keys) -> Floats:
    is_last = np.diff(keys.real, append=-1) != 0
    return np.where(is_last, histories.end[keys.real.astype(int)], np.roll(keys.imag, -1))


def _at_risk(
    histories: Histories, sequence: Ints, time: Floats, until: Floats
) -> tuple[Floats, Floats]:
    spans = histories.spans
    keys = sort_keys(spans.sequence, spans.start)
    span = np.searchsorted(keys, sort_keys(sequence, time), side="right") - 1
    watched = np.append(spans.sequence, -1)[span] == sequence
    stop = np.clip(np.where(watched, np.append(spans.stop, 0)[span], time), time, until)
    return np.clip(histories.scored_from[sequence], time, stop), stop
