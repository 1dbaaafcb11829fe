"""An external sort by paper, so that merging needs the same memory for one file as for many."""

import io
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import polars as pl

from foregraph.corpus.corpus import PAPER_COLUMN, Tables
from foregraph.corpus.formats.batch import Batch, blank_table, optional, origin_rank
from foregraph.corpus.formats.identifiers import SEPARATOR, all_items
from foregraph.corpus.store.duplicates import find_aliases, renamed
from foregraph.corpus.store.precedence import is_undeleted

# table: its columns of papers' ids, the first of which is the paper that a row belongs to
_PAPER_COLUMNS = {
    "papers": ["id"],
    "mentions": ["paper"],
    "citations": ["source", "target"],
    "relations": ["paper"],
    "deleted": ["id"],
}
# A mark is the paper of every so many rows. Sorted, the marks show where to cut parts of even size.
_PAPERS_A_MARK, _ROWS_A_MARK = 100, 2_000
MARKS_A_PART = 250
_DEALT_AT_ONCE = 32_000_000  # bytes


class _Spool:
    """Data frames in a file, which are read back in order."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def add(self, frame: pl.DataFrame) -> None:
        # Ids repeat, so Parquet's dictionaries are read six times as fast as Arrow's own format.
        frame.write_parquet(packed := io.BytesIO(), compression="lz4", statistics=False)
        with self._path.open("ab") as file:
            file.writelines([len(packed.getbuffer()).to_bytes(8), packed.getbuffer()])

    def read(self, columns: str = "*") -> Iterator[pl.DataFrame]:
        if self._path.exists():
            with self._path.open("rb") as file:
                while size := int.from_bytes(file.read(8)):
                    yield pl.scan_parquet(file.read(size)).select(columns).collect()

    def drain(self) -> Iterator[pl.DataFrame]:
        yield from self.read()
        self._path.unlink(missing_ok=True)


class Parts:
    """Tables on disk, in parts that are cut at the same papers.

    Args:
        cuts: the `sort_key` at which each part after the first begins.
    """

    def __init__(self, folder: Path, cuts: pl.Series) -> None:
        folder.mkdir()
        self._folder, self._cuts = folder, cuts

    def __len__(self) -> int:
        return len(self._cuts) + 1

    def _spool(self, table: str, part: int) -> _Spool:
        return _Spool(self._folder / f"{table}-{part}")

    def add(self, table: str, part: int, rows: pl.DataFrame) -> None:
        self._spool(table, part).add(rows)

    def deal(self, table: str, rows: pl.DataFrame) -> None:
        """Give each row to its part. However the ids are ordered, a row is read only twice."""
        parts = part_numbers(rows.select(_owner(table)).to_series(), self._cuts)
        dealt = rows.with_columns(_part=parts).partition_by(
            "_part", as_dict=True, include_key=False
        )
        for (part,), piece in dealt.items():
            self.add(table, part, piece)

    def read(self, table: str, part: int) -> pl.DataFrame:
        return pl.concat(self._spool(table, part).read(), how="diagonal")

    def take(self, table: str, part: int) -> pl.DataFrame:
        """A part's rows in order of paper, which then leave the disk."""
        first, *others = self._spool(table, part).drain()
        if not others:
            return first
        rows = pl.concat([first, *others], how="diagonal", rechunk=True)
        keys = rows.select(sort_key(table)).to_series()
        return rows if keys.is_sorted() else rows.sort(keys, maintain_order=True)


class Store:
    """Holds batches on disk, and gives them back in parts that share no paper.

    Each row gains `_order`, the number of its batch, and `_key`, by which it is sorted. Only the
    concepts, the marks, and the ids and keywords of papers from outside PubMed stay in memory.

    Args:
        aliases: the paper that each other id belongs to, where the records alone cannot tell.
    """

    def __init__(self, folder: Path, aliases: pl.DataFrame | None = None) -> None:
        folder.mkdir()
        self._known_aliases = aliases
        self.dropped: Counter[str] = Counter()
        self.links_from: str | None = None
        self._folder, self._batches = folder, 0
        self._marks: list[str] = []
        self.choices: dict[str, str | None] = {}
        # Empty tables that gather every column seen, so that all parts have the same ones.
        self._blank = {name: blank_table(name) for name in PAPER_COLUMN}
        self._blank["deleted"] = pl.DataFrame(schema={"id": pl.String})
        self._concepts = [blank_table("concepts")]

    def add(self, batch: Batch) -> None:
        self._batches += not batch.continues
        self.dropped += batch.dropped
        self.choices |= batch.choices
        self.links_from = self.links_from or batch.links_from
        deleted = pl.DataFrame({"id": batch.deleted}, schema={"id": pl.String})
        for name, frame in (batch.tables | {"deleted": deleted}).items():
            if name == "concepts":
                self._add_concepts(frame)
            elif len(frame):
                self._blank[name] = pl.concat([self._blank[name], frame.clear()], how="diagonal")
                self._spool(name).add(frame.with_columns(_order=pl.lit(self._batches, pl.Int32)))
                step = _PAPERS_A_MARK if name == "papers" else _ROWS_A_MARK
                self._marks.extend(frame.gather_every(step, step // 2).select(_owner(name))[:, 0])

    def _add_concepts(self, frame: pl.DataFrame) -> None:
        self._concepts.append(frame)
        if sum(map(len, self._concepts[1:])) > max(len(self._concepts[0]), 50_000):
            self._concepts = [self.concepts]

    @property
    def concepts(self) -> pl.DataFrame:
        return merge_concepts(self._concepts)

    def _records(self, columns: str = "*") -> Iterator[pl.DataFrame]:
        """Every record of a paper so far. There is always one frame."""
        yield self._blank["papers"].with_columns(_order=pl.lit(0, pl.Int32)).select(columns)
        yield from gathered(self._spool("papers").read(columns))

    @cached_property
    def _aliases(self) -> pl.DataFrame:
        return find_aliases(self._records) if self._known_aliases is None else self._known_aliases

    def papers_with_keywords(self) -> pl.DataFrame:
        """The earliest `date` and all the `source_keywords` of each paper that has any."""
        if "source_keywords" not in self._blank["papers"].columns:
            return pl.DataFrame(schema={"date": pl.String, "source_keywords": pl.String})
        paper = renamed(pl.col("id"), self._aliases)
        deletions = [rows.with_columns(paper) for rows in self._spool("deleted").read()]
        stands = is_undeleted("id", pl.concat(deletions)) if deletions else pl.lit(True)

        def standing(column: str) -> Iterator[pl.DataFrame]:
            for rows in self._records(f"^(id|_order|{column})$"):
                yield rows.with_columns(paper).filter(stands).select("id", optional(column))

        listed = pl.concat(rows.drop_nulls() for rows in standing("source_keywords"))
        is_listed = pl.col("id").is_in(listed["id"].unique().implode())
        dates = pl.concat(rows.filter(is_listed) for rows in standing("date"))
        earliest = dates.group_by("id").agg(pl.col("date").str.pad_end(10, "~").min())
        return (
            listed.group_by("id")
            .agg(all_items("source_keywords"))
            .join(earliest, on="id")
            .drop("id")
        )

    @cached_property
    def cuts(self) -> pl.Series:
        """The key at which each part after the first begins."""
        marks = pl.Series("id", self._marks, pl.String).to_frame()
        keys = marks.select(renamed(pl.col("id"), self._aliases)).select(sort_key("papers"))[:, 0]
        return keys.sort().gather_every(MARKS_A_PART, MARKS_A_PART).unique(maintain_order=True)

    def parts(self) -> Iterator[Tables]:
        """Every row of some papers at a time, in order of id. There is always one part."""
        parts = Parts(self._folder / "sorted", self.cuts)
        if len(aliases := self._aliases):
            self._blank["papers"] = self._blank["papers"].with_columns(
                other_ids=pl.lit(None, pl.String)
            )
        for name, blank in self._blank.items():
            for part in range(len(parts)):
                parts.add(name, part, blank.with_columns(_order=pl.lit(0, pl.Int32)))
            for rows in gathered(self._spool(name).drain()):
                parts.deal(name, _under_one_id(name, rows, aliases))
        for part in range(len(parts)):
            yield {n: parts.take(n, part).with_columns(sort_key(n)) for n in _PAPER_COLUMNS}

    def _spool(self, table: str) -> _Spool:
        """A table's rows as they came."""
        return _Spool(self._folder / table)


def _owner(table: str) -> pl.Expr:
    owner = pl.col(_PAPER_COLUMNS[table][0])
    if table == "relations":
        # Those without a paper go by their ends, or an edge table would be one vast part.
        owner = owner.fill_null(pl.concat_str("source", "target"))
    return owner


def _padded(ids: pl.Expr) -> pl.Expr:
    # This puts PMIDs in the order of their numbers, which is nearly that of PubMed's files.
    return ids.fill_null("").str.pad_start(12, "0")


def sort_key(table: str) -> pl.Expr:
    return _padded(_owner(table)).alias("_key")


def part_numbers(papers: pl.Series, cuts: pl.Series) -> pl.Series:
    """The part that each of some papers falls in."""
    # A paper's rows mostly stand together, and one search serves them all.
    is_first = papers.ne_missing(papers.shift()) | (pl.int_range(len(papers), eager=True) == 0)
    keys = papers.filter(is_first).to_frame().select(_padded(pl.first())).to_series()
    return cuts.search_sorted(keys, side="right").gather(is_first.cum_sum() - 1)


def gathered(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Several frames at a time, so that parts do not get a multitude of tiny pieces."""
    held, size = [], 0.0
    for frame in frames:
        held.append(frame)
        size += frame.estimated_size() + 16 * frame.height * frame.width  # with each cell's view
        if size > _DEALT_AT_ONCE:
            yield pl.concat(held, how="diagonal")
            held, size = [], 0.0
    if held:
        yield pl.concat(held, how="diagonal")


def _under_one_id(table: str, rows: pl.DataFrame, aliases: pl.DataFrame) -> pl.DataFrame:
    """Give each paper its one id. It remembers the others, which later imports may use."""
    if not len(aliases):
        return rows
    if table == "papers":
        former = pl.when(pl.col("id").is_in(aliases["id"].implode())).then("id")
        others = pl.concat_str(
            pl.col("^other_ids$"), former, separator=SEPARATOR, ignore_nulls=True
        )
        rows = rows.with_columns(other_ids=others.replace("", None))
    return rows.with_columns(renamed(pl.col(_PAPER_COLUMNS[table]), aliases))


def merge_concepts(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """A row a concept. Its name comes from the best origin, and from the latest among equals."""
    rows = pl.concat(frames, how="diagonal").reverse()
    ranked = rows.sort(pl.col("name").is_null(), origin_rank(), maintain_order=True)
    return ranked.group_by("id").agg(pl.all().first(ignore_nulls=True)).sort("id")
