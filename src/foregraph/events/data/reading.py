"""Users' tables as histories. Every check on event data is made here, once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypedDict, Unpack

import numpy as np
import polars as pl

from foregraph.arguments import as_list, as_unique
from foregraph.arrays import Ints
from foregraph.errors import InputError, check_choice, check_range
from foregraph.events.data.assembling import assemble
from foregraph.events.data.columns import covariate_values, event_types, status_types
from foregraph.events.data.encoding import MOST_TYPES, Encoding, outlier_notes
from foregraph.events.data.follow_up import EventTables
from foregraph.events.data.histories import CovariateValues, Histories
from foregraph.events.data.layouts import (
    START_STOP,
    check_outcomes,
    layout_of,
    lists_patients,
    no_events,
    read_events,
    unused_status_notes,
)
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
from foregraph.tables.covariates import checked_reference
from foregraph.tables.durations import unit_days
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource, read_table
from foregraph.tables.spelling import lookalike_notes
from foregraph.tables.table import Table
from foregraph.wording import abridged

_RESERVED = ("sequence", "time", "type", "end", *START_STOP)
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
        events: `sequence,time[,type]`, or `sequence,start,stop,event`, or a survival table
            (`sequence,time,status`), or EasyTPP's JSON, or MEDS: a folder, Parquet or a frame.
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
    fitted: Encoding,
    events: TableSource | None,
    subjects: TableSource | None,
    *,
    may_be_new: bool = False,
    **reading: Unpack[Reading],
) -> Source:
    """Data for a fitted model, which names the columns and the unit of time.

    With `may_be_new`, a table of patients alone is taken for that of the subjects.
    """
    for name in reading:
        check_choice("A keyword", name, list(Reading.__annotations__))
    roles = Roles(list(fitted.levels), fitted.terminal, [term.covariate for term in fitted.marks])
    recorded = _read(events, subjects, roles, fitted, None, may_be_new=may_be_new, **reading)
    source = with_fitted_roles(recorded, fitted)
    source.warn()
    return source


def _read(
    events: TableSource | None,
    subjects: TableSource | None,
    roles: Roles,
    fitted: Encoding | None,
    fold_column: str | None,
    *,
    may_be_new: bool = False,
    end: Moment | None = None,
    time_unit: str | None = None,
    options: TableOptions | None = None,
) -> Source:
    covariates, terminal, marks = roles[:3]
    named = [*covariates, *terminal, *marks]
    notes: list[str] = []
    meds = None
    if events is None:
        table = no_events(marks)
    elif is_meds(events):
        options = meds_options(options)
        meds = Meds.read(events, named, options, notes)
        table = meds.events
    else:
        table = read_events(events, named, options, subjects, notes)
    if is_new := may_be_new and subjects is None and lists_patients(table):
        table, subjects = no_events(marks), events
    subject_table = None
    if subjects is not None:
        optional, keep = ["start", "end", *named], table.frame["sequence"].unique()
        subject_table = read_table(
            subjects, ["sequence"], optional, options=options, name="subjects", keep=keep
        )
        if is_new and fitted and end is None and "end" not in subject_table:
            subject_table = _at_entry(subject_table, fitted, notes)
    has_end = end is not None or bool(subject_table and "end" in subject_table)
    all_terminal = not fitted or set(fitted.types) <= set(fitted.terminal)
    may_be_survival = all_terminal and not (has_end or meds)
    layout = layout_of(table, [*covariates, *marks], may_be_survival, options)
    dated = (
        (subject_table, "end")
        if subject_table and "end" in subject_table and not len(table)
        else (table, layout.time)
    )
    if not len(dated[0]) and end is not None:
        dated = read_table(pl.DataFrame({"end": [str(end)]}), ["end"], name="--end"), "end"
    tables = EventTables(table, subject_table, _timescale(*dated, time_unit, fitted), layout)
    if not layout.status:
        tables.refuse_censored_rows([*covariates, *marks], _LEAST_CENSORED_ROWS if fitted else 1)
        notes += [] if has_end else unused_status_notes(table, [*covariates, *marks])
    if layout.is_survival:
        terminal = [name for name in terminal if name != layout.status]
    spans, kinds = tables.spans(end, bool(meds)), _kinds(tables, fitted)
    terminal = [*terminal, *(unseen_deaths(kinds, fitted.types) if fitted else [])]
    histories = assemble(tables, spans, kinds, terminal, marks, meds.values if meds else None)
    if not fitted:
        check_terminals(histories, terminal)
        ending = histories.types if layout.is_survival else inferred_terminals(histories)
        refuse_censoring_words([name for name in ending if name not in terminal])
        if layout.is_survival and layout.status:
            check_outcomes(table, layout.status, kinds, terminal)
    if layout.is_survival:
        histories = replace(histories, terminal=histories.types)
        if at_once := int((~histories.scored).sum()):
            notes.append(
                f"Events at the very start have no time at risk, which leaves out {at_once:,}. "
                "To count them, give them a short time, such as half a day."
            )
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


def _at_entry(patients: Table, fitted: Encoding, notes: list[str]) -> Table:
    """Patients whose follow-up ends as it starts, so that none has died."""
    notes.append(
        f"{patients.name} has no column named time or end, so each row is a new patient, at "
        + ("their start." if "start" in patients else "time 0.")
    )
    alive = {name: pl.lit("0") for name in fitted.terminal_columns if name not in patients}
    entry = pl.col("start") if "start" in patients else pl.lit("0")
    return replace(patients, frame=patients.frame.with_columns(**alive, end=entry))


def _kinds(tables: EventTables, fitted: Encoding | None) -> pl.Series:
    """The type of each row's event, or null."""
    table, known = tables.table, fitted.types if fitted else []
    if status := tables.layout.status:
        return status_types(table, status, known)
    if fitted and len(table) and not ("type" in table or "event" in known):
        raise InputError(
            f"The model was fitted to types of event, and {table.name} has no column named "
            "type. Say which it is: --column type=NAME"
        )
    return event_types(table)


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
    beside_events = sources[0][0] is tables.table and tables.followed and not tables.layout.status
    is_fixed = len(found.time) == len(np.unique(found.sequence)) < sources[0][0].frame[name].count()
    if beside_events and is_fixed and not (fitted or is_fold):
        raise InputError(
            f"{name} never changes within a sequence, but a value beside an event holds only "
            "from that event on. Move the column to the --subjects table, where it also "
            "covers the time before the first event, and sequences with none."
        )
    return found
