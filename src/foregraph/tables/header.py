"""Where a table starts and ends among a sheet's rows, and what its columns are called."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl

from foregraph.errors import InputError
from foregraph.run import log
from foregraph.tables.options import TableOptions
from foregraph.tables.table import Table
from foregraph.tables.write import unguard

HEADER_WITHIN = 100  # rows
# #7 is an id, and ``` ends a table copied from Markdown.
_NOTE = r":(\s|$)|^#(\d*\D|$)|^[*†‡©]|^--|^```"
_IDS = {"sequence", "source", "target", "paper", "concept"}  # columns in which an id recurs
_RECORDS = ("source", "target"), ("paper", "concept"), ("id", "date")  # each is all that one needs

Row = Sequence[str | None]
Places = dict[str, list[int]]  # where in a row each name stands


class MissingColumnError(InputError):
    """A table that has no header with the needed columns."""


def _key(cell: str | None) -> str:
    return " ".join((cell or "").lstrip("'").replace("_", " ").split()).casefold()


def _places(row: Row) -> Places:
    places: Places = {}
    for index, cell in enumerate(row):
        places.setdefault(_key(cell), []).append(index)
    return places


class Header:
    """Recognises the row that holds the needed columns, and names the columns under it."""

    def __init__(
        self,
        name: str,
        required: Sequence[str],
        optional: Sequence[str],
        options: TableOptions,
        keep: Iterable[str] = (),
    ) -> None:
        self._keep = keep
        self.name, self.required, self.options = name, required, options
        self.wanted = [*required, *optional]
        self._closest: Row = []
        self._likeness = (-len(required), 0)

    def _find(self, places: Places, column: str) -> list[int]:
        # One mapping serves all of a command's files, so a file may also use the default name.
        mapped = self.options.columns.get(column, column)
        return places.get(_key(mapped)) or places.get(_key(column), [])

    def absent(self, row: Row) -> list[str]:
        """The required and optional columns that a row does not name."""
        places = _places(row)
        return [column for column in self.wanted if not self._find(places, column)]

    def _missing(self, row: Row) -> list[str]:
        places = _places(row)
        return [column for column in self.required if not self._find(places, column)]

    def matches(self, row: Row) -> bool:
        missing = self._missing(row)
        likeness = -len(missing), sum(0 < len(cell or "") < 40 for cell in row)
        if likeness > self._likeness:
            self._closest, self._likeness = row, likeness
        return any(row) and not missing

    def not_found(self) -> InputError:
        if not any(self._closest):
            return InputError(
                f"{self.name} is empty. It needs the columns {', '.join(self.required)}."
            )
        missing = self._missing(self._closest)
        sought = ", ".join(self.options.columns.get(column, column) for column in missing)
        found = ", ".join(repr(cell[:40]) for cell in self._closest[:20] if cell)
        return MissingColumnError(
            f"{self.name} has no column named {sought}; its header seems to be {found}. "
            f"Rename the column, or say which it is: --column {missing[0]}=NAME"
        )

    def names(self, row: Row) -> list[str]:
        cells = unguard(pl.Series(row, dtype=pl.String).str.strip_chars())
        names = [cell or f"column_{i + 1}" for i, cell in enumerate(cells)]
        places, chosen = _places(row), {}
        for column in self.wanted:
            found = self._find(places, column)
            if len(found) > 1:
                raise InputError(
                    f"{self.name} has two columns named {column}. Rename or delete one."
                )
            chosen.update(dict.fromkeys(found, column))
        taken = set(chosen.values())
        for i, own in enumerate(names):
            # Polars would take * or ^a$ for a pattern.
            is_usable = own not in taken and not re.fullmatch(r"(?s)\*|\^.*\$", own)
            names[i] = chosen.get(i) or (own if is_usable else f"{own}_{i + 1}")
            taken.add(names[i])
        return names

    def table(
        self, row: Row, cells: pl.DataFrame, first_row: int, *, is_guarded: bool = True
    ) -> Table:
        """The table of a header and the cells under it, without empty rows.

        `is_guarded` is whether the cells may have come from `write_csv`.
        """
        cells.columns = self.names(row)
        # Looking costs a tenth of mending, and most columns need none.
        is_untidy = cells.select(pl.all().str.contains(r"^(?:$|[\s'\x00])|[\s\x00]$").any())
        untidy = [name for name, needs in is_untidy.row(0, named=True).items() if needs]
        cells = cells.with_columns(_trimmed(cells[name]) for name in untidy)
        rows = pl.int_range(first_row, first_row + len(cells), eager=True)
        table = Table(cells, self.name, rows, self.options)
        if is_guarded:
            table = _unguarded(table, untidy)
        if not all(cells.null_count().row(0)):
            return table
        return table.filter(cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series())

    def without_margins(self, row: Row, table: Table) -> Table:
        """Drop the columns that have neither a name nor a value."""
        unnamed = (column for column, cell in zip(table.frame, row, strict=True) if not _key(cell))
        margins = [column.name for column in unnamed if column.null_count() == len(table)]
        return replace(table, frame=table.frame.drop(margins))

    def without_notes(self, table: Table) -> Table:
        """Drop notes under the table: closing rows of prose that leave most columns empty."""
        frame = table.frame
        most = max(1, frame.width // 3)
        if frame.width < 2 or len(frame) < 2 or sum(map(bool, frame.row(-1))) > most:
            return table
        filled = frame.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
        first = frame[:, 0]
        start = (first.is_null() | (filled > most)).arg_true().max()
        if not isinstance(start, int):
            return table
        # An id with only gaps beside it is data, so a note must be set apart or marked as one.
        is_prose = first.str.contains(r"\s") & (table.rows.diff() > 1)
        is_marked = first.str.contains(_NOTE)
        if first.name in self.wanted and is_marked[: start + 1].any():
            is_marked = first.str.contains("^```")  # the ids look like that too
        is_note = (is_prose | is_marked).fill_null(False)
        if not is_note[start + 1 :].any():
            return table
        start += 1 + self._count_data(frame[: start + 1], frame[start + 1 :])
        if not is_note[start:].any():
            return table
        index = start + is_note[start:].arg_true()[0]
        log.warning(
            f"{table.name}: row {table.rows[index]} ({first[index][:40]!r}) and any below it are "
            "notes, not data."
        )
        above = table.filter(table.rows < table.rows[index])
        return replace(above, footnotes=first[index:].to_list())

    def _count_data(self, above: pl.DataFrame, closing: pl.DataFrame) -> int:
        """The closing rows up to the last that is a whole record, or has an id that is known."""
        own = set(self.wanted).intersection(above.columns)
        known = set(self._keep).union(*(above[name].drop_nulls() for name in own & _IDS))
        records = [columns for columns in _RECORDS if own.issuperset(columns)]
        are_data = (
            not known.isdisjoint(row.values()) or any(all(map(row.get, r)) for r in records)
            for row in closing.iter_rows(named=True)
        )
        return max((count for count, is_data in enumerate(are_data, 1) if is_data), default=0)


def _trimmed(column: pl.Series) -> pl.Series:
    return column.str.strip_chars("\0").str.strip_chars().replace("", None)


def _unguarded(table: Table, columns: list[str]) -> Table:
    """Remove the writer's apostrophes from some columns, unless that would make two labels one."""
    frame = table.frame.with_columns(unguard(table.frame[name]) for name in columns)
    for name in columns:
        is_guarded = (frame[name] != table.frame[name]) & ~frame[name].str.starts_with("'")
        if not is_guarded.any():
            continue
        # Quantities such as -5 have no apostrophe, and mean the same with one.
        labels = frame[name].filter(is_guarded & frame[name].cast(float, strict=False).is_null())
        both = pl.concat(column.filter(column.is_in(labels.implode())) for column in table.frame)
        table.reject(
            is_guarded & frame[name].is_in(both.implode()),
            name,
            "the table also has this without its apostrophe, which only marks a cell as text. "
            "Spell the two alike, or rename one if they differ.",
        )
    return replace(table, frame=frame)
