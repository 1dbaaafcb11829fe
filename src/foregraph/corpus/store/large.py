"""A large corpus's tables: Parquet, read a partition at a time, with recent additions beside it.

Each table is sorted by paper and cut at the same papers as the others. An addition leaves these
files alone. It lists the papers whose rows in them no longer count, and keeps the new rows apart.
"""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Self

import polars as pl

from foregraph.corpus.corpus import CONCEPT_COLUMNS, PAPER_COLUMN, Rows, Tables
from foregraph.corpus.formats.batch import blank_table, is_among
from foregraph.corpus.store.external_sort import part_numbers, sort_key
from foregraph.corpus.vocabulary.storage import write_parquet
from foregraph.errors import InputError

# A corpus with fewer papers is CSV, which costs little to write anew.
LARGE_PAPERS = 200_000
PARTITIONS, REPLACED = "partitions.parquet", "replaced.parquet"
TABLE_FILES = {name: f"{name}.parquet" for name in PAPER_COLUMN}
_ADDED = {name: f"added-{name}.parquet" for name in PAPER_COLUMN}
BASE_FILES, ADDITION_FILES = (*TABLE_FILES.values(), PARTITIONS), (*_ADDED.values(), REPLACED)
LARGE_FILES = (*BASE_FILES, *ADDITION_FILES)


def belongs_to(name: str, papers: pl.Series) -> pl.Expr:
    """Whether a row of a table is one of these papers'."""
    return is_among(PAPER_COLUMN[name], papers)


@dataclass(frozen=True)
class Additions:
    """The rows that wait beside the tables, and the papers whose rows there are `replaced`."""

    tables: Tables = field(default_factory=lambda: {n: blank_table(n) for n in PAPER_COLUMN})
    replaced: pl.Series = field(default_factory=lambda: pl.Series("id", [], pl.String))

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        if not any((folder / name).exists() for name in ADDITION_FILES):
            return None
        try:
            *tables, ids = (pl.read_parquet(folder / name, glob=False) for name in ADDITION_FILES)
            return cls(dict(zip(_ADDED, tables, strict=True)), ids["id"])
        except (OSError, pl.exceptions.PolarsError) as error:
            raise InputError(
                f"The latest additions to {folder} are damaged. Restore it from a copy. Or delete "
                f"{REPLACED} and added-*.parquet, and import their files again with --accept-edits."
            ) from error

    def write(self, folder: Path) -> None:
        if not len(self.replaced):  # which lists new papers too
            return
        for name, rows in self.tables.items():
            write_parquet(rows, folder / _ADDED[name])
        write_parquet(self.replaced.to_frame("id"), folder / REPLACED)

    def without(self, papers: pl.Series) -> "Additions":
        """With these papers gone, from here and from the tables."""
        tables = {n: rows.filter(~belongs_to(n, papers)) for n, rows in self.tables.items()}
        return Additions(tables, pl.concat([self.replaced, papers]).unique().sort())

    def with_rows(self, parts: Iterable[Tables]) -> "Additions":
        every = [self.tables, *parts]
        tables = {name: _in_order(name, [part[name] for part in every]) for name in self.tables}
        return Additions(tables, self.replaced)

    def applied_to(self, name: str, rows: pl.DataFrame) -> pl.DataFrame:
        """A whole table as it would be with the additions folded in."""
        return _in_order(name, [rows.filter(~belongs_to(name, self.replaced)), self.tables[name]])


def _in_order(name: str, frames: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(frames, how="diagonal").sort(sort_key(name), maintain_order=True)


def write_large(parts: Iterable[Tables], cuts: pl.Series, folder: Path) -> None:
    """Write each part as a row group of every table, and list the parts."""
    import pyarrow.parquet as pq  # Polars cannot append, nor end a row group where it is told

    writers: dict[str, pq.ParquetWriter] = {}
    sizes = []
    with ExitStack() as files:
        for part in parts:
            sizes.append({name: len(rows) for name, rows in part.items()})
            for name, rows in part.items():
                table = rows.to_arrow()
                if name not in writers:
                    # Python writes the bytes, so that a full disk is an ordinary OSError.
                    file = files.enter_context((folder / TABLE_FILES[name]).open("wb"))
                    writers[name] = files.enter_context(
                        pq.ParquetWriter(
                            file, table.schema, compression="zstd", write_statistics=False
                        )
                    )
                if len(rows):
                    writers[name].write_table(table, row_group_size=len(rows))
    starts = pl.concat([pl.Series("start", [""]), cuts.alias("start")])
    write_parquet(pl.DataFrame(sizes).with_columns(starts), folder / PARTITIONS)


@dataclass(frozen=True)
class _Slice:
    """Some rows of a table's file, without those that are replaced."""

    name: str
    path: Path
    file_size: int
    replaced: pl.Series
    rows: range | None = None

    def lazy(self) -> pl.LazyFrame:
        if not self.path.exists() or self.path.stat().st_size != self.file_size:
            raise InputError(f"{self.path} has changed since the corpus was opened. Open it again.")
        rows = pl.scan_parquet(self.path, glob=False, hive_partitioning=False)
        if self.rows is not None:
            rows = rows.slice(self.rows.start, len(self.rows))
        return rows.filter(~belongs_to(self.name, self.replaced)) if len(self.replaced) else rows


@dataclass(frozen=True)
class _Piece:
    """Rows with all the columns that any part of their table has, and one id for a concept."""

    rows: Rows
    columns: list[str]
    renamed: Mapping[str, Mapping[str, str]]  # by column

    def lazy(self) -> pl.LazyFrame:
        rows = self.rows.lazy().match_to_schema(
            dict.fromkeys(self.columns, pl.String), missing_columns="insert"
        )
        return rows.with_columns(pl.col(end).replace(ids) for end, ids in self.renamed.items())


@dataclass(frozen=True)
class LargeTable:
    """A table of a large corpus, additions included.

    Attributes:
        cuts: the key at which each partition after the first begins.
        sizes: the rows that each partition has in the file.
        spellings: the id that each variant of a concept's id is read as.
    """

    file: _Slice
    added: pl.DataFrame
    cuts: pl.Series
    sizes: list[int]
    length: int
    spellings: Mapping[str, str]

    def __len__(self) -> int:
        return self.length

    @cached_property
    def _columns(self) -> list[str]:
        return list(dict.fromkeys([*self.file.lazy().collect_schema(), *self.added.columns]))

    def _piece(self, rows: Rows) -> _Piece:
        ends = CONCEPT_COLUMNS.get(self.file.name, []) if self.spellings else []
        return _Piece(rows, self._columns, dict.fromkeys(ends, self.spellings))

    def lazy(self) -> pl.LazyFrame:
        return pl.concat(self._piece(rows).lazy() for rows in (self.file, self.added))

    def partitions(self) -> list[_Piece]:
        """The additions are the last."""
        replaced = self.file.replaced
        parts = part_numbers(replaced, self.cuts)
        slices = (
            replace(self.file, rows=range(end - size, end), replaced=replaced.filter(parts == n))
            for n, (size, end) in enumerate(zip(self.sizes, accumulate(self.sizes), strict=True))
        )
        return [*map(self._piece, slices), self._piece(self.added)]

    def of_papers(self, ids: pl.Series) -> pl.LazyFrame:
        pieces, parts = self.partitions(), part_numbers(ids, self.cuts)
        wanted = [(pieces[part], ids.filter(parts == part)) for part in parts.unique().sort()]
        return pl.concat(
            piece.lazy().filter(belongs_to(self.file.name, some))
            for piece, some in [*wanted, (pieces[-1], ids)]
        )

    def filter(self, condition: pl.Expr) -> pl.DataFrame:
        rows = self.lazy().filter(condition).collect(engine="streaming")
        return _in_order(self.file.name, [rows]) if len(self.added) else rows

    @cached_property
    def frame(self) -> pl.DataFrame:
        return self.filter(pl.lit(True))


def open_tables(
    folder: Path,
    additions: Additions,
    lengths: Mapping[str, int],
    spellings: Mapping[str, str] | None = None,
) -> dict[str, LargeTable]:
    """The tables that are sorted by paper, from files that are known to be as they were written."""
    parts = pl.read_parquet(folder / PARTITIONS, glob=False)
    paths = {name: folder.absolute() / file for name, file in TABLE_FILES.items()}
    return {
        name: LargeTable(
            _Slice(name, path, path.stat().st_size, additions.replaced),
            additions.tables[name],
            parts["start"][1:],
            parts[name].to_list(),
            lengths[name],
            spellings or {},
        )
        for name, path in paths.items()
    }
