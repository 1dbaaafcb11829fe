"""Checked tables as the arrays of `Histories`, with the deaths that columns mark."""

import numpy as np
import polars as pl

from foregraph.arrays import Floats, Ints
from foregraph.errors import InputError
from foregraph.events.data.columns import flags
from foregraph.events.data.follow_up import EventTables
from foregraph.events.data.histories import Events, Histories, Records, Spans, event_order


def assemble(
    tables: EventTables,
    spans: Spans,
    kinds: pl.Series,
    terminal: list[str],
    marks: list[str],
    numbers: Floats | None,
) -> Histories:
    """`kinds` is each row's type, or null; `numbers` are the values that MEDS gives its rows."""
    count = len(tables.ids)
    entry = spans.start[np.searchsorted(spans.sequence, np.arange(count))]
    end = spans.stop[np.searchsorted(spans.sequence, np.arange(count), side="right") - 1]
    rows = np.flatnonzero(kinds.is_not_null())
    frames = [_frame(tables.sequence[rows], tables.time[rows], kinds.drop_nulls(), rows)]
    frames += [_terminals_in_column(tables, name, kinds, end) for name in terminal]
    found = pl.concat(frames)
    types = found["type"].unique().sort()
    found = found.with_columns(code=types.search_sorted(found["type"]).cast(int))
    sequence, time, code, row = (found[c].to_numpy() for c in ("sequence", "time", "code", "row"))
    values = _marks(tables, marks, kinds, row)
    order = event_order(sequence, time, code, values)
    ends = found["type"].is_in(terminal).to_numpy()
    death = np.full(count, np.inf)
    np.minimum.at(death, sequence[ends], time[ends])
    what = "a row" if tables.layout.status else "an event"
    problem = f"has {what} after its terminal event, at {{}}. Correct one or the other."
    tables.reject(
        tables.time > death[tables.sequence], tables.layout.time, problem, death[tables.sequence]
    )
    observed, coded = spans.stop > spans.start, None
    if numbers is not None:
        coded = Records(
            *(part[order] for part in (sequence, time, code, np.append(numbers, np.nan)[row]))
        )
    return Histories(
        ids=tables.ids,
        entry=entry,
        end=end,
        scored_from=entry,
        events=Events(sequence[order], time[order], code[order], values[order], row[order]),
        spans=Spans(spans.sequence[observed], spans.start[observed], spans.stop[observed]),
        types=tuple(types),
        terminal=tuple(name for name in terminal if name in types),
        coded=coded,
        code_names=tuple(types),
        marks=tuple(marks),
        unit=tables.scale.model_unit or tables.scale.unit,
        calendar=tables.scale.calendar,
        followed=tables.followed,
    ).until_terminal()


def _terminals_in_column(
    tables: EventTables, name: str, kinds: pl.Series, end: Floats
) -> pl.DataFrame:
    """The terminal events that a column marks, unless the rows hold them already."""
    sequence, time = tables.sequence[:0], tables.time[:0]
    if name in tables.table:
        marked = flags(tables.table, name)
        sequence, time = tables.sequence[marked], tables.time[marked]
    elif tables.subjects and name in tables.subjects:
        sequence = tables.subject[flags(tables.subjects, name)]
        time = end[sequence]
    new = ~np.isin(sequence, tables.sequence[kinds.eq_missing(name).to_numpy()])
    labels = pl.repeat(name, int(new.sum()), eager=True)
    return _frame(sequence[new], time[new], labels, np.full(new.sum(), -1)).unique()


def _marks(tables: EventTables, marks: list[str], kinds: pl.Series, row: Ints) -> Floats:
    values = np.zeros((len(row), len(marks)))
    for index, name in enumerate(marks):
        if name not in tables.table:
            raise InputError(f"{tables.table.name} has no column named {name}.")
        if (row < 0).any():
            raise InputError("With marks, a terminal event must be a row with its own marks.")
        values[:, index] = tables.table.filter(kinds.is_not_null()).numbers(name).to_numpy()
    return values


def _frame(sequence: Ints, time: Floats, kinds: pl.Series, row: Ints) -> pl.DataFrame:
    return pl.DataFrame({"sequence": sequence, "time": time, "type": kinds.cast(str), "row": row})
