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
_NOTE = r":(\s|$)|^[#*†‡©]|^--|^```"  # the last ends a table copied from Markdown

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
        return [column for column in self.absent(row) if column in self.required]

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
        cells = _trimmed(cells, is_guarded=is_guarded)
        rows = pl.int_range(first_row, first_row + len(cells), eager=True)
        table = Table(cells, self.name, rows, self.options)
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
        closing, keep = frame[start + 1 :], set(self._keep)
        last_kept = max(
            (i for i, row in enumerate(closing.iter_rows(), 1) if not keep.isdisjoint(row)),
            default=0,
        )
        for index in range(start + 1 + last_kept, len(frame)):
            if is_prose[index] or is_marked[index]:
                log.warning(
                    f"{table.name}: row {table.rows[index]} ({first[index][:40]!r}) and any below "
                    "it are notes, not data."
                )
                above = table.filter(table.rows < table.rows[index])
                return replace(above, footnotes=first[index:].to_list())
        return table


def _trimmed(cells: pl.DataFrame, *, is_guarded: bool) -> pl.DataFrame:
    """Cells without padding or the writer's apostrophe, and null where they are empty."""
    # Looking costs a tenth of mending, and most columns need none.
    is_untidy = cells.select(pl.all().str.contains(r"^(?:$|[\s'\x00])|[\s\x00]$").any())
    untidy = (cells[:, index] for index, needs in enumerate(is_untidy.row(0)) if needs)
    bare = (column.str.strip_chars("\0").str.strip_chars().replace("", None) for column in untidy)
    return cells.with_columns(map(unguard, bare) if is_guarded else bare)
