"""Users' tables as histories. Every check on event data is made here, once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np
import polars as pl

from foregraph.arguments import as_list, as_unique
from foregraph.arrays import Ints
from foregraph.errors import InputError, check_choice, check_range
from foregraph.events.data.assembling import assemble
from foregraph.events.data.columns import covariate_values, event_types, start_stop_types
from foregraph.events.data.easytpp import SUFFIXES, read_easytpp
from foregraph.events.data.encoding import MOST_TYPES, Encoding, outlier_notes
from foregraph.events.data.follow_up import EventTables
from foregraph.events.data.histories import CovariateValues, Histories
from foregraph.events.data.meds import Meds, is_meds, meds_options
from foregraph.events.data.pooling import DEFAULT_TYPES, STAR, standing_rows, without_repeats
from foregraph.events.data.roles import Roles, having_had, with_fitted_roles, with_learnt_roles
from foregraph.events.data.source import Source
from foregraph.events.data.terminals import (
    check_terminals,
    inferred_terminals,
    refuse_censoring_words,
    unseen_deaths,
)
from foregraph.events.data.timescale import Moment, Timescale
from foregraph.files import is_path
from foregraph.tables.covariates import checked_reference
from foregraph.tables.durations import unit_days
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource, read_table
from foregraph.tables.spelling import lookalike_notes
from foregraph.tables.table import Table
from foregraph.wording import abridged

_START_STOP = ("start", "stop", "event")
_RESERVED = ("sequence", "time", "type", "end", *_START_STOP)
_LEAST_CENSORED_ROWS = 5  # a model may be given a few sequences, whose last rows agree by chance


class Reading(TypedDict, total=False):
    """How to read event tables. Every command takes these as keywords.

    Attributes:
        end: one end of follow-up for all, in place of a subjects table.
        time_unit: what numeric times count, such as "d".
        options: other names for columns, the order of dates and the decimal mark.
    """

    end: Moment | None
    time_unit: str | None
    options: TableOptions | None


class Modelling(Reading, total=False):
    """What to model as well, for `fit` and `compare`. A fitted model remembers these.

    Attributes:
        covariates: columns of either table. A value beside an event holds from just after it.
            The name of a type makes a covariate that is 1 from the first such event.
        reference: the level that a category's others are compared with, as in {"arm": "placebo"}.
            By default it is the first in sorted order.
        terminal: types that end a history, or columns of 0 and 1 that mark such an end.
        marks: numeric columns that describe each event.
        outcomes: the types whose risks matter most. They are never pooled.
        once: types that can happen only once. Those that are never repeated are found anyway.
        recurrent: types that can recur, though no sequence shows it.
        roll_up: prefixes. All the codes that begin with one become the type PREFIX*.
        max_types: past so many, the rarest codes are pooled by their prefixes; 100 by default.
    """

    covariates: Sequence[str]
    reference: Mapping[str, object]
    terminal: Sequence[str]
    marks: Sequence[str]
    outcomes: Sequence[str]
    once: Sequence[str]
    recurrent: Sequence[str]
    roll_up: Sequence[str]
    max_types: int


def read_histories(
    events: TableSource, subjects: TableSource | None = None, **reading: Unpack[Modelling]
) -> Histories:
    """Read and check event data, for a model's own `fit`.

    Args:
        events: `sequence,time[,type]`, or `sequence,start,stop,event`, or EasyTPP's JSON,
            or MEDS: a folder, a Parquet file or a frame.
        subjects: `sequence,end[,start]` and fixed covariates, with a row for every sequence.
        reading: see `Modelling`.
    """
    source = with_learnt_roles(*read_recorded(events, subjects, None, **reading))
    source.warn()
    return source.histories


def read_recorded(
    events: TableSource,
    subjects: TableSource | None,
    fold_column: str | None,
    *,
    covariates: Sequence[str] = (),
    reference: Mapping[str, object] | None = None,
    terminal: Sequence[str] = (),
    marks: Sequence[str] = (),
    outcomes: Sequence[str] = (),
    once: Sequence[str] = (),
    recurrent: Sequence[str] = (),
    roll_up: Sequence[str] = (),
    max_types: int = DEFAULT_TYPES,
    **reading: Unpack[Reading],
) -> tuple[Source, Roles]:
    """Data to fit a model to, of which nothing has been learnt yet, and what the user has named.

    A column of folds is read as one more covariate.
    """
    for name in reading:
        check_choice("A keyword", name, list(Modelling.__annotations__))
    covariates = as_unique([*as_list(covariates), *as_list(fold_column or None)])
    for name in {*covariates, *as_unique(marks)}.intersection(_RESERVED):
        raise InputError(f"The column {name} has a meaning of its own, and cannot be a covariate.")
    check_range("max_types", max_types, 2, MOST_TYPES)
    roles = Roles(
        covariates,
        as_unique(terminal),
        as_unique(marks),
        as_unique(outcomes),
        as_unique(once),
        as_unique(recurrent),
        as_unique(roll_up),
        max_types,
    )
    source = _read(events, subjects, roles, None, fold_column, **reading)
    values = {name: own.value for name, own in source.histories.covariates.items()}
    histories = replace(source.histories, reference=checked_reference(reference, values))
    return replace(
        source, histories=histories, notes=source.notes + outlier_notes(histories)
    ), roles


def read_for_model(
    fitted: Encoding, events: TableSource, subjects: TableSource | None, **reading: Unpack[Reading]
) -> Source:
    """Data for a fitted model, which names the columns and the unit of time."""
    for name in reading:
        check_choice("A keyword", name, list(Reading.__annotations__))
    roles = Roles(list(fitted.levels), fitted.terminal, [term.covariate for term in fitted.marks])
    source = with_fitted_roles(_read(events, subjects, roles, fitted, None, **reading), fitted)
    source.warn()
    return source


def _read(
    events: TableSource,
    subjects: TableSource | None,
    roles: Roles,
    fitted: Encoding | None,
    fold_column: str | None,
    *,
    end: Moment | None = None,
    time_unit: str | None = None,
    options: TableOptions | None = None,
) -> Source:
    covariates, terminal, marks = roles[:3]
    named = [*covariates, *terminal, *marks]
    notes: list[str] = []
    meds = None
    if is_meds(events):
        options = meds_options(options)
        meds = Meds.read(events, named, options, notes)
    table = meds.events if meds else _read_events(events, named, options, subjects)
    subject_table = None
    if subjects is not None:
        optional, keep = ["start", "end", *named], table.frame["sequence"].unique()
        subject_table = read_table(
            subjects, ["sequence"], optional, options=options, name="subjects", keep=keep
        )
    column = "stop" if all(column in table for column in _START_STOP) else "time"
    dated = (
        (subject_table, "end")
        if subject_table and "end" in subject_table and not len(table)
        else (table, column)
    )
    if not len(dated[0]) and end is not None:
        dated = read_table(pl.DataFrame({"end": [str(end)]}), ["end"], name="--end"), "end"
    tables = EventTables(table, subject_table, _timescale(*dated, time_unit, fitted), column)
    if not tables.is_start_stop:
        tables.refuse_censored_rows([*covariates, *marks], _LEAST_CENSORED_ROWS if fitted else 1)
    spans, known = tables.spans(end, bool(meds)), fitted.types if fitted else []
    kinds = start_stop_types(table, known) if tables.is_start_stop else event_types(table)
    if fitted:
        if len(table) and not (tables.is_start_stop or "type" in table or "event" in known):
            raise InputError(
                f"The model was fitted to types of event, and {table.name} has no column named "
                "type. Say which it is: --column type=NAME"
            )
        terminal = [*terminal, *unseen_deaths(kinds, known)]
    histories = assemble(tables, spans, kinds, terminal, marks, meds.values if meds else None)
    if not fitted:
        check_terminals(histories, terminal)
        refuse_censoring_words(inferred_terminals(histories))
    notes += lookalike_notes(histories.ids, "sequence") + lookalike_notes(histories.types, "type")
    standing_row = standing_rows(histories.events, len(table))
    notes += _repeat_notes(table, standing_row)
    histories = without_repeats(histories)
    unlisted = [
        n for n in covariates if n not in table and not (subject_table and n in subject_table)
    ]
    of_types = [name for name in unlisted if name in histories.types or name.endswith(STAR)]
    states = tuple(fitted.states if fitted else of_types)
    static = meds.covariates(tables, histories.entry, fitted, notes) if meds else {}
    static = {n: own for n, own in static.items() if n in unlisted or n not in covariates}
    found = {
        name: having_had(histories, name)
        if name in states
        else _covariate(tables, name, fitted, name == fold_column, notes)
        for name in covariates
        if name not in static
    }
    columns = tuple(
        name for name in terminal if name in table or (subject_table and name in subject_table)
    )
    histories = replace(
        histories,
        covariates=found | static,
        static=tuple(static),
        states=states,
        terminal_columns=columns,
    )
    checksums = table.checksums | (subject_table.checksums if subject_table else {})
    notes = as_unique(notes)
    return Source(histories, table, subject_table, tables.scale, checksums, standing_row, notes)


def _repeat_notes(table: Table, standing: Ints) -> list[str]:
    if not len(repeats := np.flatnonzero(standing != np.arange(len(table)))):
        return []
    first = table.rows.gather([repeats[0], standing[repeats[0]]]).sort()
    return [
        f"{table.name}: rows {first[0]} and {first[1]} have the same sequence, time and type. "
        f"Such repeats count once, which leaves out {len(repeats):,}. If they are separate "
        "events, give them different times."
    ]


def _timescale(table: Table, column: str, unit: str | None, fitted: Encoding | None) -> Timescale:
    scale = Timescale.of(table, column, unit)
    if scale.dates and unit and unit_days(unit) != 1:
        raise InputError(
            "The times are dates, which are counted in days. Leave out --time-unit, and give "
            "each length of time its own unit, such as 1y."
        )
    if fitted and fitted.unit:
        scale = scale if scale.unit else Timescale.of(table, column, fitted.unit)
        return replace(scale, model_unit=fitted.unit)
    if fitted and scale.dates:
        raise InputError(
            "The model was fitted on bare numbers, and these times are dates. "
            "Fit it again, saying what its numbers count, such as --time-unit d."
        )
    return scale


def _listed_in(subjects: TableSource | None, options: TableOptions | None) -> Iterator[str]:
    """The subjects' ids, which are read only if a closing row of the events looks like a note."""
    if subjects is not None:
        table = read_table(subjects, ["sequence"], options=options, name="subjects")
        yield from table.frame["sequence"].drop_nulls()


def _read_events(
    source: TableSource, named: list[str], options: TableOptions | None, subjects: TableSource
) -> Table:
    if is_path(source) and str(source).lower().endswith(SUFFIXES):
        return read_easytpp(Path(source), options.encoding if options else None)
    optional = list(dict.fromkeys(["time", "type", *_START_STOP, *named]))
    table = read_table(
        source,
        ["sequence"],
        optional,
        options=options,
        allow_empty=subjects is not None,
        name="events",
        keep=_listed_in(subjects, options),
    )
    if "time" not in table and not all(column in table for column in _START_STOP):
        raise InputError(
            f"{table.name} needs a column named time, or the three columns start, stop and event; "
            f"it has {abridged(table.frame.columns, most=20)}. Say which is which: "
            "--column time=NAME"
        )
    return table


def _covariate(
    tables: EventTables, name: str, fitted: Encoding | None, is_fold: bool, notes: list[str]
) -> CovariateValues:
    sources = []
    if tables.subjects and name in tables.subjects:
        sources.append((tables.subjects, tables.subject, np.full(len(tables.ids), -np.inf)))
    if name in tables.table:
        sources.append((tables.table, tables.sequence, tables.since))
    if not sources:
        columns = {
            *tables.table.frame.columns,
            *(tables.subjects.frame.columns if tables.subjects else []),
        }
        raise InputError(
            f"There is no column for the covariate {name}. The columns are "
            f"{abridged(sorted(columns), most=30)}."
            + ("" if tables.subjects else " Is it in a --subjects table?")
        )
    found = covariate_values(name, sources, fitted, notes)
    if not (len(found.value) or fitted):
        raise InputError(f"The covariate {name} has no values. Fill it in, or leave it out.")
    beside_events = sources[0][0] is tables.table and tables.followed and not tables.is_start_stop
    is_fixed = len(found.time) == len(np.unique(found.sequence)) < sources[0][0].frame[name].count()
    if beside_events and is_fixed and not (fitted or is_fold):
        raise InputError(
            f"{name} never changes within a sequence, but a value beside an event holds only "
            "from that event on. Move the column to the --subjects table, where it also "
            "covers the time before the first event, and sequences with none."
        )
    return found
