"""CSV and TSV, parsed a block at a time, so that a large file reads as a small one does."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain, islice, zip_longest

import polars as pl

from foregraph.errors import InputError
from foregraph.tables import content
from foregraph.tables.header import HEADER_WITHIN, Header
from foregraph.tables.table import Table

SEPARATORS = ",\t;|"
_SAMPLE = 200_000  # characters, in which to see what is quoted


class Delimited:
    """The table in blocks of whole lines, the first of which holds its header."""

    def __init__(self, blocks: Iterator[str], header: Header) -> None:
        top = next(blocks, "")
        self._header = header
        index, length, self._separator, self._row = _find_header(top, header)
        self._next_row = index + 2
        self._blocks = chain([top[length:]], blocks)
        quoted = _quoted_columns(top[length : length + _SAMPLE], self._separator, len(self._row))
        names = header.names(self._row)
        self._text_columns = frozenset(names[index] for index in quoted)

    def whole(self) -> Table:
        return self._header.without_margins(self._row, _joined(list(self._tables())))

    def parts(self) -> Iterator[Table]:
        """Of a part's unnamed columns, only those with a value in it are kept."""
        return (self._header.without_margins(self._row, table) for table in self._tables())

    def _tables(self) -> Iterator[Table]:
        held: list[Table] = []
        unfinished = text = ""
        for block in self._blocks:
            # The last block may be a few rows, too few to show what is a note or how dates run.
            if len(held) == 2:
                yield held.pop(0)
            text = unfinished + block
            cells, unfinished = self._cells(text)
            if len(unfinished) > content.MAX_RECORD_BYTES:
                raise content.too_long(self._place(len(cells)))
            held.append(self._table(cells))
        if unfinished:
            raise self._misquoted(0, "the file ends inside it")
        last = self._header.without_notes(_joined(held))
        if len(last) and last.rows[-1] == self._next_row - 1 and self._is_cut(text, cells):
            raise InputError(
                f"{self._place(-1)}: the file stops in the middle of this row, so it is cut "
                "short. Get a fresh copy or, if it is whole, add the row's missing cells."
            )
        yield last

    def _place(self, offset: int) -> str:
        return f"{self._header.name}, row {self._next_row + offset}"

    def _misquoted(self, offset: int, reason: object) -> InputError:
        return InputError(
            f"{self._place(offset)}: a quotation mark is left open or misplaced ({reason}). "
            "Close it, and double any that belongs to the text."
        )

    def _table(self, cells: pl.DataFrame) -> Table:
        width = len(self._row)
        spilled = cells[:, width].str.strip_chars().str.len_bytes().gt(0).arg_true()
        if len(spilled):
            advice = f"Put quotes around any text that contains {self._separator!r}."
            if len(spilled) == len(cells):
                advice += " If the rows begin with names, as from R's write.table, add a heading."
            raise InputError(
                f"{self._place(spilled[0])}: there are more cells than the header's {width}. "
                + advice
            )
        table = self._header.table(self._row, cells[:, :width], self._next_row)
        self._next_row += len(cells)
        return replace(table, separator=self._separator, text_columns=self._text_columns)

    def _cells(self, text: str) -> tuple[pl.DataFrame, str]:
        """A row for each whole record, and the text of one that ends inside a quoted cell."""
        # The spare last column catches rows with more cells than the header.
        width, separator = len(self._row) + 1, self._separator
        schema = {str(index): pl.String for index in range(width)}
        if '"' not in text or (f'{separator} "' not in text and text.count('"') % 2 == 0):
            with suppress(pl.exceptions.ComputeError):
                cells = pl.read_csv(
                    (separator * (width - 1) + "\n" + text).encode(),
                    has_header=False,
                    separator=separator,
                    schema=schema,
                    truncate_ragged_lines=True,
                )
                return cells[1:], ""
        # Polars takes only strict quoting. The csv module also takes 5" and `a, "b"`, and can say
        # where a quote was left open.
        rows: list[list[str]] = []
        lines, done = io.StringIO(text), 0
        try:
            with _long_cells():
                for row in csv.reader(
                    lines, delimiter=separator, skipinitialspace=True, strict=True
                ):
                    rows.append((row + [""] * width)[:width])
                    done = lines.tell()
        except csv.Error as error:
            if "end of data" not in str(error):
                raise self._misquoted(len(rows), error) from error
        return pl.DataFrame(rows, schema=schema, orient="row"), text[done:]

    def _is_cut(self, text: str, cells: pl.DataFrame) -> bool:
        """Whether the last line has no end, and stops short of a column that the one above has."""
        last = max(index for index, name in enumerate(self._row) if name)
        if text.rstrip(" ").endswith("\n") or len(cells) < 2 or cells[-1, last]:
            return False
        # An empty cell and an absent one read alike, but a cell added to the line shows its length.
        lengthened, _ = self._cells(f"{text}{self._separator}\a")
        above = text.rsplit("\n", 2)[-2]
        return "\a" in lengthened.row(-1)[: last + 1] and (
            bool(cells[-2, last]) or above.rstrip(' "').endswith(self._separator)
        )


@contextmanager
def _long_cells() -> Iterator[None]:
    """The csv module's limit on a cell belongs to the whole program, so it is put back."""
    limit = csv.field_size_limit(2 * content.MAX_RECORD_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def _find_header(text: str, header: Header) -> tuple[int, int, str, Sequence[str]]:
    """The header's position, where it ends, the separator that reveals it, and its cells."""

    def reading(separator: str) -> Iterator[tuple[int, str, Sequence[str]]]:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return ((sum(map(len, lines[: rows.line_num])), separator, row) for row in rows)

    lines = [line + "\n" for line in text.split("\n", 10 * HEADER_WITHIN)[: 10 * HEADER_WITHIN]]
    with _long_cells():
        readings = zip_longest(*map(reading, SEPARATORS), fillvalue=(0, "", []))
        for index, rivals in enumerate(islice(readings, HEADER_WITHIN)):
            if found := [rival for rival in rivals if header.matches(rival[2])]:
                return index, *max(found, key=lambda rival: len(rival[2]))
    raise header.not_found()


def _quoted_columns(text: str, separator: str, width: int) -> set[int]:
    """The columns that quote their numbers, where others leave theirs bare, as R writes them."""
    if '"' not in text:
        return set()
    quoted, bare, with_commas, index = set[int](), set[int](), set[int](), 0
    for cell, end in re.findall(rf'("(?:[^"]|"")*"|[^{separator}\n]*)([{separator}\n])', text):
        if index < width and re.fullmatch(r'"?[+-]?[\d.,]*\d"?', cell):
            (quoted if cell.startswith('"') else bare).add(index)
            if "," in cell:  # which may be why it has quotes
                with_commas.add(index)
        index = index + 1 if end == separator else 0
    return quoted - bare - with_commas if bare - quoted else set()


def _joined(tables: list[Table]) -> Table:
    frame, rows = pl.concat(t.frame for t in tables), pl.concat(t.rows for t in tables)
    return replace(tables[-1], frame=frame, rows=rows)
