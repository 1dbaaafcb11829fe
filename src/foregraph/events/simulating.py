"""`simulate`: new histories from a fitted model, or from given parameters."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np
import polars as pl

from foregraph.errors import InputError, check_choice, check_range
from foregraph.events.data.histories import Events, Histories
from foregraph.events.data.reading import Reading, read_for_model
from foregraph.events.data.source import Source
from foregraph.events.models.base import EventModel
from foregraph.events.models.registry import MODELS
from foregraph.events.process.simulation import Paths, simulate_events
from foregraph.files import PathLike
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord
from foregraph.tables.read import TableSource

if TYPE_CHECKING:
    from foregraph.report.charts import Chart

SUBJECTS_FILE = "subjects.csv"
MOST_EVENTS = 5_000_000
MOST_IN_ONE_SEQUENCE = 200_000
MOST_SEQUENCES = 1_000_000
MOST_CELLS = 20_000_000  # sequences × types


@dataclass(kw_only=True, repr=False)
class Simulation(Result):
    """Simulated events and their `subjects`, in the form that `fit` reads."""

    table_file: ClassVar[str] = "events.csv"
    files: ClassVar[tuple[str, ...]] = (table_file, SUBJECTS_FILE, REPORT_FILE)
    model: EventModel
    subjects: pl.DataFrame
    source: Source

    def summary(self) -> str:
        return f"{self.source.counted}\nSimulated from {self.model.name}."

    def plot(self) -> "Chart":
        from foregraph.events.report.charts import event_chart

        return event_chart(self.source)

    def report(self) -> str | None:
        from foregraph.events.report.pages import simulation_report

        if not self.source.histories.scored.any():
            return None
        return simulation_report(self.run, self.caption, self.source, self.model.name)

    def extra_tables(self) -> dict[str, pl.DataFrame | None]:
        return {SUBJECTS_FILE: self.subjects}


def simulate(
    model: PathLike | EventModel,
    subjects: TableSource | None = None,
    *,
    parameters: Mapping[str, Any] | None = None,
    sequences: int = 100,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Simulation:
    """Draw histories, exactly, until the end of follow-up or a terminal event.

    Args:
        model: a fitted or saved model, or the name of one that takes `parameters`.
        subjects: the follow-up and covariates of each sequence. Without it, there are so many
            `sequences`, each followed from 0 to `end`.
    """
    run, chosen = RunRecord("events simulate", seed), _process(model, parameters or {})
    encoding = chosen.encoding
    levels = {name: own for name, own in encoding.levels.items() if name not in encoding.states}
    if subjects is None:
        check_range("sequences", sequences, 1, MOST_SEQUENCES)
        if reading.get("end") is None or levels:
            needed = f"the covariates {', '.join(levels)}" if levels else "--end"
            raise InputError(f"Give {needed}, or a --subjects table: sequence,end and covariates.")
        subjects = pl.DataFrame({"sequence": range(1, sequences + 1)})
    # Deaths are to be drawn, so any that the subjects table records are not read.
    alive = replace(encoding, terminal=[], terminal_columns=[])
    source = read_for_model(alive, None, subjects, **reading)
    with run.stage("Simulating"):
        histories = _draw(chosen, source.histories, np.random.default_rng(seed))
    source = replace(source, histories=histories)
    source.record(run, model=chosen.name, parameters=dict(parameters or {}))
    events, write = histories.events, source.timescale.write
    ids = pl.Series(histories.ids.tolist(), dtype=pl.String)
    table = {
        "sequence": ids.gather(events.sequence),
        "time": write(events.time),
        "type": pl.Series(histories.types).gather(events.type),
        **dict(zip(histories.marks, events.marks.T, strict=True)),
    }
    follow_up = pl.DataFrame(
        {"sequence": ids, "start": write(histories.entry), "end": write(histories.end)}
    )
    assert source.subjects is not None
    follow_up = follow_up.join(
        source.subjects.frame.select("sequence", *levels).with_columns(
            source.subjects.numbers(n, gaps=True).alias(n)
            for n, own in levels.items()
            if own is None
        ),
        "sequence",
        maintain_order="left",
    )
    return Simulation(
        table=pl.DataFrame(table), run=run, model=chosen, subjects=follow_up, source=source
    )


def _process(model: PathLike | EventModel, parameters: Mapping[str, Any]) -> EventModel:
    if not (isinstance(model, str) and model in MODELS):
        if parameters:
            raise InputError("A fitted model has its own parameters. Leave out --set.")
        return MODELS.fitted(model)
    define = getattr(MODELS.create(model), "with_parameters", None)
    if define is None:
        raise InputError(
            f"{model} has no parameters to give. Fit it first, and give the folder of that fit "
            f"(as ./{model}, if that is the folder's name)."
        )
    for name in parameters:
        check_choice(f"A parameter of {model}", name, inspect.signature(define).parameters)
    defined: EventModel = define(**parameters)
    return defined


def _draw(model: EventModel, empty: Histories, rng: np.random.Generator) -> Histories:
    encoding, count = model.encoding, len(empty)
    if count * len(encoding.types) > MOST_CELLS:
        raise InputError(
            f"With {len(encoding.types):,} types, the limit is "
            f"{MOST_CELLS // len(encoding.types):,} sequences at a time; got {count:,}."
        )
    centre = np.array([term.centre for term in encoding.marks])
    scale = np.array([term.scale for term in encoding.marks])
    everyone, given = np.arange(count), empty.events
    if encoding.openings:
        # The model has only seen sequences that begin with an event.
        kinds = rng.choice(len(encoding.types), count, p=encoding.openings)
        given = Events(everyone, empty.entry, kinds, np.tile(centre, (count, 1)), everyone)
    begun = replace(
        empty,
        events=given,
        types=tuple(encoding.types),
        terminal=tuple(encoding.terminal),
        once=tuple(encoding.once),
        coded=None,
    )
    paths = Paths.at(model, begun, everyone, begun.entry)
    limit = np.where(begun.ended, begun.entry, begun.end)
    parts, total = [(given.sequence, given.time, given.type, given.marks)], 0
    for new in simulate_events(
        model, paths, limit, lambda _, n: rng.random((2, len(n))), rng, MOST_IN_ONE_SEQUENCE
    ):
        visit, kind = np.nonzero(new.present)
        parts.append((new.path[visit], new.time[visit], kind, new.marks[visit] * scale + centre))
        if (total := total + len(visit)) > MOST_EVENTS:
            raise InputError(
                f"The simulation has passed the limit of {MOST_EVENTS:,} events, and may be "
                "exploding. Use a shorter time, fewer sequences or a weaker excitation."
            )
    sequence, time, kind, marks = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(sequence, kind="stable")
    drawn = replace(
        begun,
        events=Events(
            sequence[order], time[order], kind[order], marks[order], np.arange(len(order))
        ),
    )
    return drawn.until_terminal()
