"""The Corpus type: validated tables of papers, concepts and what joins them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import polars as pl

from foregraph.errors import InputError, check_choice
from foregraph.run import log
from foregraph.tables.dates import iso_dates
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource, read_table
from foregraph.tables.table import Table
from foregraph.wording import abridged

Tables = dict[str, pl.DataFrame]

LINK_SOURCES = ("mentions", "relations")
# table: (required columns, optional columns)
COLUMNS = {
    "papers": (["id", "date"], ["title", "abstract"]),
    "mentions": (["paper", "concept"], []),
    "concepts": (["id"], ["name", "type", "generic"]),
    "citations": (["source", "target"], []),
    "relations": (["source", "target"], ["paper", "time", "count"]),
}
VOCABULARY_SCHEMA = pl.Schema(
    dict.fromkeys(["id", "name", "source", "mesh"], pl.String())
    | dict.fromkeys(["synonyms", "types", "parents", "tree_numbers", "aliases"], pl.List(pl.String))
)
# An indexed paper has some tens of concepts. One with hundreds is a screen or a catalogue.
MAX_CONCEPTS = 300
# Sources without publication types have only the title to say so. "Retraction of the eyelid" and
# "Retracted nipples" are ordinary titles.
_RETRACTED_TITLE = r"""(?ix)
    ^\W* (retracted(\ article|\ chapter)? | retraction | withdrawn | temporary\ removal)
        \s* ([:.\]—–] | -\s | $)
    | ^\W* (retraction\ (note|notice|statement) | withdrawal\ notice
        | (notice|statement)\ of\ (retraction|withdrawal) | retraction\ and\ replacement) \b
    | ^\W* retraction\ (of|to|for) (\s*[:"'“‘«] | .*\bet\ al\b | \ (the\ )?(article|paper)\b)
    | [(\[] (retracted(\ article)? [.)\]] | retraction\ of\ vol)
"""
CONCEPT_COLUMNS = {"mentions": ["concept"], "concepts": ["id"], "relations": ["source", "target"]}
# The column that names the paper to which a row belongs
PAPER_COLUMN = {"papers": "id", "mentions": "paper", "citations": "source", "relations": "paper"}

_NAMED_IN = {
    "papers": {"mentions": ["paper"], "citations": ["source", "target"], "relations": ["paper"]},
    "concepts": {name: ends for name, ends in CONCEPT_COLUMNS.items() if name != "concepts"},
}


def is_marked(column: str) -> pl.Expr:
    """Whether a column of flags, which may be absent, says yes."""
    flag = pl.coalesce(pl.col(f"^{column}$"), pl.lit(""))
    return flag.str.contains(r"(?i)^(true|t|yes|y|1|1\.0|retracted)$").alias(column)


def is_retracted() -> pl.Expr:
    """Whether a paper is marked as retracted, or its title says so."""
    return is_marked("retracted") | pl.col("title").str.contains(_RETRACTED_TITLE).fill_null(False)


def split_types(cell: pl.Expr) -> pl.Expr:
    """The list of a concept's types, from a cell that has semicolons between them."""
    return cell.str.extract_all(r"[^;\s]([^;]*[^;\s])?").fill_null([])


def sought(name: str) -> tuple[list[str], list[str]]:
    """A table's required columns, and all the others that mean something if a file has them."""
    required, optional = COLUMNS[name]
    return required, [*optional, *(["retracted", "doi"] if name == "papers" else [])]


def ids_named(
    name: str, sources: Mapping[str, TableSource], options: TableOptions | None
) -> Iterator[str]:
    """The ids of papers or concepts that the other tables name, read only if they are asked for."""
    for other, columns in _NAMED_IN.get(name, {}).items():
        if other in sources:
            table = read_table(sources[other], *sought(other), options=options, allow_empty=True)
            for column in filter(table.__contains__, columns):
                yield from table.frame[column].drop_nulls().unique()


def empty_table(name: str) -> pl.DataFrame:
    """One of a corpus's tables, with no rows."""
    required, optional = COLUMNS[name]
    return pl.DataFrame(schema=dict.fromkeys([*required, *optional], pl.String))


class Rows(Protocol):
    """A data frame, or the place of some rows in a file."""

    def lazy(self) -> pl.LazyFrame: ...


class StoredTable(Rows, Protocol):
    """One of a large corpus's tables, which stays on disk until it is asked for."""

    def __len__(self) -> int: ...

    def partitions(self) -> Sequence[Rows]: ...

    def of_papers(self, ids: pl.Series) -> pl.LazyFrame: ...

    def filter(self, condition: pl.Expr) -> pl.DataFrame: ...

    @property
    def frame(self) -> pl.DataFrame: ...


@dataclass(frozen=True)
class Partition:
    """Some papers, with all their mentions, citations and relations.

    It can be pickled, and of a large corpus it holds only the place of its rows, so that a worker
    reads them by itself.
    """

    tables: Mapping[str, Rows]

    def scan(self, name: str) -> pl.LazyFrame:
        return self.tables[name].lazy()

    def read(self) -> Tables:
        return dict(zip(self.tables, pl.collect_all(map(self.scan, self.tables)), strict=True))


def partitions_of(tables: Mapping[str, pl.DataFrame | StoredTable]) -> list[Partition]:
    parts = ([t] if isinstance(t, pl.DataFrame) else t.partitions() for t in tables.values())
    return [Partition(dict(zip(tables, rows, strict=True))) for rows in zip(*parts, strict=True)]


def concepts_in(tables: Mapping[str, Rows]) -> pl.Series:
    """The distinct ids of the concepts that some tables name."""
    ids = (
        table.lazy().select(id=end).unique()
        for name, table in tables.items()
        for end in CONCEPT_COLUMNS.get(name, ())
    )
    return pl.concat(ids).unique().collect(engine="streaming").to_series()


class _TableField:
    """A field of `Corpus` that is a data frame to its readers, whether or not it is loaded yet."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, corpus: "Corpus", table: pl.DataFrame | StoredTable | None) -> None:
        vars(corpus)[self._name] = empty_table(self._name) if table is None else table

    def __get__(self, corpus: "Corpus | None", owner: type) -> pl.DataFrame:
        if corpus is None:
            return None  # type: ignore[return-value]  # the default, as dataclasses ask for it
        table = corpus._table(self._name)
        return table if isinstance(table, pl.DataFrame) else table.frame


@dataclass(frozen=True, repr=False)
class Corpus:
    """Each table has all its columns of `COLUMNS`, as text, and keeps any others it came with.

    Dates are spelled 2021, 2021-03 or 2021-03-15, and a paper's may be null. A concept's `generic`
    is "true" or null. An edge table is a corpus that has only relations.

    A large corpus loads a table when its attribute is first used. `rows`, `rows_where`, `scan`,
    `partitions` and `papers_with` load none.

    Attributes:
        vocabulary: what MeSH, an ontology or a list says of concepts, whether or not a paper has
            them: id, name, source, `mesh` (a CUI's id in MeSH), and lists of synonyms, types,
            parents, tree_numbers and aliases (other ids).
        links_from: what links two concepts by default: a shared paper, or a relation.
        keep_retracted: whether retracted papers make links.
        max_concepts: a paper with more concepts than this makes no links.
        checksums: the SHA-256 of each file that was read.
    """

    papers: _TableField = _TableField()
    mentions: _TableField = _TableField()
    concepts: _TableField = _TableField()
    citations: _TableField = _TableField()
    relations: _TableField = _TableField()
    vocabulary: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=VOCABULARY_SCHEMA))
    links_from: str = "mentions"
    keep_retracted: bool = False
    max_concepts: int = MAX_CONCEPTS
    checksums: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_tables(
        cls,
        *,
        links_from: str | None = None,
        options: TableOptions | None = None,
        **sources: TableSource,
    ) -> Self:
        """Validate files or data frames, each given by the name of its table."""
        frames: dict[str, pl.DataFrame] = {}
        checksums: dict[str, str] = {}
        for name, source in sources.items():
            check_choice("A corpus's table", name, COLUMNS)
            keep = ids_named(name, sources, options)
            table = read_table(
                source, *sought(name), options=options, allow_empty=True, name=name, keep=keep
            )
            frames[name] = validated(name, table)
            checksums |= table.checksums
        if links_from is None:
            only_relations = "relations" in frames and not len(frames.get("mentions", ()))
            links_from = "relations" if only_relations else "mentions"
        check_choice("links_from", links_from, LINK_SOURCES)
        tables: dict[str, Any] = with_one_spelling(frames)
        return cls(**tables, links_from=links_from, checksums=checksums)

    @property
    def tables(self) -> Tables:
        return {name: getattr(self, name) for name in COLUMNS}

    def _table(self, name: str) -> pl.DataFrame | StoredTable:
        check_choice("A corpus's table", name, COLUMNS)
        table: pl.DataFrame | StoredTable = vars(self)[name]
        return table

    def rows(self, name: str) -> int:
        """How many rows a table has."""
        return len(self._table(name))

    def scan(self, name: str) -> pl.LazyFrame:
        """A table, of which Polars reads only the rows and columns that a query needs."""
        return self._table(name).lazy()

    def rows_where(self, name: str, condition: pl.Expr) -> pl.DataFrame:
        """The rows of a table that meet a condition, in the table's order."""
        return self._table(name).filter(condition)

    def partitions(self) -> list[Partition]:
        """The corpus in parts that share no paper. One that is in memory is a single part."""
        return partitions_of({name: self._table(name) for name in PAPER_COLUMN})

    def papers_with(self, ids: Iterable[str], columns: Sequence[str] = ("*",)) -> pl.DataFrame:
        """The rows of `papers` that have these ids, in no particular order."""
        papers, wanted = self._table("papers"), pl.Series(ids, dtype=pl.String)
        if isinstance(papers, pl.DataFrame):
            return papers.filter(pl.col("id").is_in(wanted.implode())).select(columns)
        return papers.of_papers(wanted).select(columns).collect()

    def __repr__(self) -> str:
        return f"Corpus({', '.join(f'{self.rows(name):,} {name}' for name in COLUMNS)})"


def validated(name: str, table: Table) -> pl.DataFrame:
    """One of a corpus's tables, checked, with every column present and dates in one spelling."""
    frame = table.frame
    for column in COLUMNS[name][0]:
        if column != "date":
            table.text(column)
    if name == "papers":
        frame = frame.with_columns(date=iso_dates(table.dates("date", gaps=True)))
    if name == "concepts" and "generic" in table:
        frame = frame.with_columns(generic=pl.when(is_marked("generic")).then(pl.lit("true")))
    if name == "relations":
        if "time" in table:
            frame = frame.with_columns(time=iso_dates(table.dates("time", gaps="paper" in table)))
        elif "paper" not in table:
            raise InputError(
                f"{table.name} has no column named time or paper, so its links have no dates. "
                "Add one, or say which it is: --column time=NAME"
            )
        if "count" in table:
            # Ids such as 1,2 say nothing about the decimal mark.
            others = table.frame.drop("source", "target", "paper", strict=False)
            counts = replace(table, frame=others).numbers("count", gaps=True)
            table.reject(counts < 0, "count", "a count cannot be negative.")
            frame = frame.with_columns(count=counts.cast(pl.String).str.strip_suffix(".0"))
    return pl.concat([empty_table(name), frame], how="diagonal")


def with_one_spelling(tables: Tables) -> Tables:
    """The tables with each concept under one id: see `variant_ids`."""
    columns = {name: ends for name, ends in CONCEPT_COLUMNS.items() if name in tables}
    plain = variant_ids([tables[name][end] for name, ends in columns.items() for end in ends])
    if not plain:
        return tables
    return tables | {
        name: tables[name].with_columns(pl.col(ends).replace(plain))
        for name, ends in columns.items()
    }


def variant_ids(ids: list[pl.Series]) -> dict[str, str]:
    """One spelling for ids that differ only in a kind of space, or in how an accent is stored.

    An id that is always spelled one way stays as it is, so that it joins back to its input.
    """
    if not any((column.str.len_bytes() != column.str.len_chars()).any() for column in ids):
        return {}
    spellings = pl.concat(column.unique() for column in ids).unique().to_frame("id")
    plain = pl.col("id").str.normalize("NFC").str.replace_all(r"\p{Zs}", " ")
    alike = spellings.with_columns(plain=plain).filter(pl.col("plain").is_duplicated())
    if len(alike):
        joined = abridged([repr(name[:40]) for name in alike["plain"].unique().sort()])
        log.warning(
            "Ids that differ only in a kind of space, or in how an accent is stored, are taken for "
            f"one concept: {joined}."
        )
    return dict(alike.iter_rows())
