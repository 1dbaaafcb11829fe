"""Histories cut into steps: the moments at which a model's memory changes.

A sequence has a step at each distinct time of an event, at entry, wherever a covariate changes,
and at a solver's mesh points. Tied events share a step, so all of them are scored on the memory
before it. Nothing about a step depends on what follows it, except where it ends.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from foregraph.arrays import Bools, Floats, Ints
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import Histories, ranks, sort_keys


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
    cell: Any  # the mesh cell that begins here; above 0, nothing else happens
    elapsed: Any  # since the step before
    age: Any  # on the sequence's own clock
    since_entry: Any
    counts: Any  # [slots] the events that happen here
    marks: Any  # [marks] their mean, standardised
    covariates: Any  # [terms] in force from here


@dataclass(frozen=True)
class Steps:
    """The steps of all sequences, in order. Each is at risk on time + (risk_from, risk_to].

    The arrays named event_* follow `Histories.events`. A scored event is predicted from the step
    before its own.
    """

    sequence: Ints
    time: Floats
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
        sequence, time = _jumps(histories)
        cell = np.zeros(len(time), int)
        if mesh:
            cells = mesh.cells(_next_time(histories, sequence, time) - time)
            sequence, cell = np.repeat(sequence, cells), ranks(cells)
            time = np.repeat(time, cells) + mesh.edge(cell)
        until = _next_time(histories, sequence, time)
        first = np.diff(sequence, prepend=-1) > 0
        at = np.searchsorted(sort_keys(sequence, time), sort_keys(events.sequence, events.time))
        slot = encoding.type_slots(histories)
        counts = sparse.csr_array((np.ones(len(at)), (at, slot)), (len(time), encoding.slots))
        marks = events.marks[:, : len(encoding.marks)] - [term.centre for term in encoding.marks]
        marks /= [term.scale for term in encoding.marks]
        mean_marks = np.zeros((len(time), marks.shape[1]))
        np.add.at(mean_marks, at, marks / np.bincount(at)[at, None])
        inputs = Step(
            first=first,
            cell=cell,
            elapsed=np.where(first, 0, np.diff(time, prepend=0)),
            age=time - histories.origin[sequence],
            since_entry=time - histories.entry[sequence],
            counts=counts,
            marks=mean_marks,
            covariates=encoding.design(histories, sequence, time),
        )
        risk = _at_risk(histories, sequence, time, until)
        return cls(sequence, time, until - time, *risk, inputs, at, slot, marks, histories.scored)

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

    def gaps(self) -> Floats:
        """The time that each scored event came after the jump before it."""
        jumps = np.flatnonzero(self.inputs.cell == 0)
        own = np.searchsorted(jumps, self.event_step[self.event_scored])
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


def _jumps(histories: Histories) -> tuple[Ints, Floats]:
    keys = [
        sort_keys(np.arange(len(histories)), histories.entry),
        sort_keys(histories.events.sequence, histories.events.time),
        sort_keys(histories.spans.sequence, histories.spans.start),
    ]
    for readings in histories.covariates.values():
        sequence, time = readings.sequence, readings.time
        during = (time > histories.entry[sequence]) & (time <= histories.end[sequence])
        keys.append(sort_keys(sequence[during], time[during]))
    ordered = np.sort(np.concatenate(keys), kind="stable")
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    return distinct.real.astype(int), distinct.imag.copy()


def _next_time(histories: Histories, sequence: Ints, time: Floats) -> Floats:
    is_last = np.diff(sequence, append=-1) != 0
    return np.where(is_last, histories.end[sequence], np.roll(time, -1))


def _at_risk(
    histories: Histories, sequence: Ints, time: Floats, until: Floats
) -> tuple[Floats, Floats]:
    spans = histories.spans
    keys = sort_keys(spans.sequence, spans.start)
    span = np.searchsorted(keys, sort_keys(sequence, time), side="right") - 1
    watched = np.append(spans.sequence, -1)[span] == sequence
    stop = np.clip(np.where(watched, np.append(spans.stop, 0)[span], time), time, until)
    return np.clip(histories.scored_from[sequence], time, stop) - time, stop - time
