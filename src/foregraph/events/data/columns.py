"""The meaning of single columns in event tables: flags, outcomes and covariates."""

import polars as pl

from foregraph.arrays import Bools, Floats, Ints
from foregraph.errors import InputError
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import CovariateValues
from foregraph.tables.covariates import holds_numbers, like_gaps, read_category
from foregraph.tables.spelling import lookalike_notes
from foregraph.tables.table import Table

_YES = ["1", "true", "yes", "y", "t"]
_CENSORING = ["censor", "censored", "censoring"]
_NO = ["0", "false", "no", "n", "f", "none", *_CENSORING]


def _words(table: Table, column: str) -> pl.Series:
    return table.frame[column].str.to_lowercase().str.replace(r"^(\d+)[.,]0+$", "$1")


def flags(table: Table, column: str) -> Bools:
    """A column of 1 and 0, or yes and no. An empty cell is no."""
    words = _words(table, column).fill_null("0")
    table.reject(~words.is_in(_YES + _NO), column, "1 or 0 is needed, or yes or no.")
    return words.is_in(_YES).to_numpy()


def as_flags(table: Table, column: str) -> Bools | None:
    """The same, or None for a column that holds anything else."""
    return (
        flags(table, column)
        if _words(table, column).is_in(_YES + _NO).fill_null(False).all()
        else None
    )


def event_types(table: Table) -> pl.Series:
    """The type of each row of a table of events."""
    if "type" not in table:
        return pl.repeat("event", len(table), eager=True)
    kinds = table.text("type")
    problem = "censoring is no event. Delete the row, and give its time as end in --subjects."
    table.reject(kinds.str.to_lowercase().is_in(_CENSORING), "type", problem)
    return kinds


def status_types(table: Table, column: str, known: list[str]) -> pl.Series:
    """The type of the event that ends each row of a start-stop or survival table, or null.

    `known` are a fitted model's types, which a few rows alone might not reveal to be names.
    """
    words = _words(table, column)
    are_names = "type" not in table and bool(known) and "event" not in known
    # Nobody writes 0 and N for the same answer, so N beside 0 is a name.
    is_mixed = "0" in words and words.is_in(["n", "f"]).any()
    are_flags = words.drop_nulls().is_in(_YES + _NO).all() and not (are_names or is_mixed)
    # Among names, an empty cell is no event, and F or N may be a type.
    unknown = like_gaps(table, column, known) | (words.is_null() & (are_flags and "0" in words))
    problem = "say whether an event ends this row: 1 or 0, or its type. Rename a type called NA."
    table.reject(unknown, column, problem)
    if set(words.unique()) == {"1", "2"} and not are_names:
        raise InputError(
            f"{table.name}: the column {column} holds only 1 and 2, which could be two types, or "
            "censoring and an event. Write 0 for censoring, and names for types."
        )
    happened = ~words.fill_null("0").is_in(_NO if are_flags else ["0", *_CENSORING])
    if "type" in table:
        table.filter(happened).text("type")
        kinds = table.frame["type"]
    elif are_flags:
        kinds = pl.repeat("event", len(table), eager=True)
    else:
        kinds = table.frame[column]
    return kinds.set(~happened, None)


def covariate_values(
    name: str, sources: list[tuple[Table, Ints, Floats]], fitted: Encoding | None, notes: list[str]
) -> CovariateValues:
    """A covariate from tables, each with its rows' sequences and the times they take effect.

    A gap leaves the earlier value in force, and a repeat of that value changes nothing.
    """
    levels = fitted.levels[name] if fitted else None
    numeric = levels is None if fitted else all(holds_numbers(t, name) for t, _, _ in sources)
    frames = []
    for table, sequence, time in sources:
        value = (
            table.numbers(name, gaps=True) if numeric else read_category(table, name, notes, levels)
        )
        frame = pl.DataFrame({"sequence": sequence, "time": time, "value": value})
        differs = frame.select(pl.col("value").drop_nulls().n_unique().over("sequence", "time") > 1)
        problem = "this sequence has another value at the same time. Give it one."
        table.reject(differs.to_series(), name, problem)
        frames.append(frame)
    known = pl.concat(frames).drop_nulls().sort("sequence", "time")
    if not numeric:  # the two tables may also differ from each other
        notes += lookalike_notes(known["value"], name)
    changes = known.filter(pl.col("value").ne_missing(pl.col("value").shift().over("sequence")))
    return CovariateValues(*(column.to_numpy() for column in changes))
