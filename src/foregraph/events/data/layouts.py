"""The layouts of a table of events, and which of them a user's table has."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from foregraph.errors import InputError
from foregraph.events.data.columns import as_flags
from foregraph.events.data.easytpp import SUFFIXES, read_easytpp
from foregraph.files import is_path
from foregraph.tables.header import MissingColumnError
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource, read_table
from foregraph.tables.table import Table
from foregraph.wording import abridged, quoted

START_STOP = ("start", "stop", "event")
_LIKE_AN_ID = re.compile(
    r"(?i)(.*[\W_]|p|pt|pat|patient|u?subj|subject|person|case|record|study|seq)?(id|no|nr|number)"
    r"|patient|subject|person|participant|case|mrn"
)


class Layout(NamedTuple):
    """Which columns say when and whether something happened.

    Attributes:
        status: the column that says whether an event ends a row; None where every row is an event.
        is_survival: there is one row a patient, whose event ends their history.
    """

    time: str
    status: str | None = None
    is_survival: bool = False


def status_columns(table: Table, named: list[str]) -> list[str]:
    """Those that could mark censoring. `named` are covariates and marks."""
    found = [name for name in table.frame.columns if name.casefold() in ("event", "status")]
    return sorted(set(found) - set(named), key=str.casefold)


def layout_of(
    table: Table, named: list[str], may_be_survival: bool, options: TableOptions | None
) -> Layout:
    """A survival table is known by its status column, and by no sequence having two rows."""
    if all(column in table for column in START_STOP):
        return Layout("stop", "event")
    time, status = "time" if "time" in table else "stop", status_columns(table, named)
    is_single = len(table) and table.frame["sequence"].is_unique().all()
    if may_be_survival and is_single and status and time in table:
        status = [name for name in status if options and name in options.columns] or status
        if len(status) > 1:
            raise InputError(
                f"{table.name} has the columns {status[0]} and {status[1]}, and either could mark "
                "censoring. Rename the one that does not, or say which does: --column status=NAME"
            )
        return Layout(time, status[0], is_survival=True)
    if "time" not in table:
        raise InputError(
            f"{table.name} needs a column named time, or the three columns start, stop and event; "
            f"it has {abridged(table.frame.columns, most=20)}. Say which is which: "
            "--column time=NAME"
        )
    return Layout("time")


def check_outcomes(table: Table, status: str, kinds: pl.Series, terminal: list[str]) -> None:
    """Refuse a survival table's competing outcomes where they may be something else.

    `kinds` is each row's outcome, or null; `terminal` are those that the user has named.
    """
    outcomes = kinds.drop_nulls().unique().sort().to_list()
    if len(outcomes) < 2 or set(outcomes) <= set(terminal):
        return
    if "type" in table:
        problem = (
            "this row is censored, yet has the type of an event. If the column describes the "
            "patient, rename it. If it names the outcomes, leave it empty where there was none."
        )
        table.reject(kinds.is_null() & table.frame["type"].is_in(outcomes), "type", problem)
    elif not kinds.has_nulls():
        raise InputError(
            f"{table.name}: nobody is censored, since the column {status} holds only "
            f"{quoted(outcomes)}. If one of these is censoring, write 0 for it. If all are "
            "outcomes that compete, name each with --terminal."
        )


def unused_status_notes(table: Table, named: list[str]) -> list[str]:
    """For a table with no follow-up, which may hold the survival times of eyes or of litters."""
    return [
        f"{table.name} has several rows a sequence, so each is an event, even where {column} is 0. "
        "If that marks censoring, give each row a sequence of its own, or use start-stop rows."
        for column in status_columns(table, named)
        if (happened := as_flags(table, column)) is not None and 0 < happened.mean() < 1
        if not table.frame["sequence"].is_unique().all()
    ]


def lists_patients(table: Table) -> bool:
    """Whether a table has a row a sequence and nothing of events, as a subjects table does."""
    has_events = any(column in table for column in ("time", "stop", "type"))
    return not has_events and bool(table.frame["sequence"].is_unique().all())


def no_events(marks: list[str]) -> Table:
    columns = ["sequence", "time", *marks]
    blank = pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
    return read_table(blank, columns, allow_empty=True, name="events")


def read_events(
    source: TableSource,
    named: list[str],
    options: TableOptions | None,
    subjects: TableSource | None,
    notes: list[str],
) -> Table:
    if is_path(source) and str(source).lower().endswith(SUFFIXES):
        return read_easytpp(Path(source), options.encoding if options else None)
    mapped = ["status"] if options and "status" in options.columns else []
    optional = list(dict.fromkeys(["time", "type", *START_STOP, *mapped, *named]))
    try:
        return read_table(
            source,
            ["sequence"],
            optional,
            options=options,
            allow_empty=subjects is not None,
            name="events",
            keep=_listed_in(subjects, options),
        )
    except MissingColumnError:
        is_mapped = options is not None and "sequence" in options.columns
        if subjects is not None or is_mapped or not (table := _numbered(source, optional, options)):
            raise
    notes.append(
        f"{table.name} has no column named sequence, so each row is one patient, numbered from 1. "
        "If a column names the patients, say which: --column sequence=NAME"
    )
    return table


def _numbered(
    source: TableSource, optional: list[str], options: TableOptions | None
) -> Table | None:
    """A survival table without ids. Under a column like an id, a patient might have two rows."""
    with suppress(MissingColumnError):
        table = read_table(source, ["time"], optional[1:], options=options, name="events")
        if status_columns(table, []) and not any(map(_LIKE_AN_ID.fullmatch, table.frame.columns)):
            ids = pl.int_range(1, len(table) + 1, eager=True).cast(pl.String)
            return replace(table, frame=table.frame.insert_column(0, ids.alias("sequence")))
    return None


def _listed_in(subjects: TableSource | None, options: TableOptions | None) -> Iterator[str]:
    """The subjects' ids, which are read only if a closing row of the events looks like a note."""
    if subjects is not None:
        table = read_table(subjects, ["sequence"], options=options, name="subjects")
        yield from table.frame["sequence"].drop_nulls()
