"""What every reader yields: a few thousand records, as parts of a corpus's tables."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

import polars as pl

from foregraph.corpus.corpus import empty_table

BATCH_RECORDS = 5_000

# Each row's `origin` says where it came from. Where origins disagree on a title or a name, the
# earlier of these wins.
PUBMED, MEDLINE, TABLE, FILLED = "pubmed", "medline", "table", "filled"
CORD19, ORNL, UMLS, SEMMEDDB, PUBTATOR = "cord19", "ornl", "umls", "semmeddb", "pubtator"
SCOPUS, WOS, IEEE, OPENALEX = "scopus", "wos", "ieee", "openalex"
ENDNOTE, RIS, BIBTEX = "endnote", "ris", "bibtex"
VOCABULARY, KEYWORD, TAGGED = "vocabulary", "keyword", "tagged"
EXPORTS = (SCOPUS, WOS, IEEE, OPENALEX, ENDNOTE, RIS, BIBTEX)
ORIGINS = (
    *(PUBMED, MEDLINE, TABLE, VOCABULARY, FILLED, *EXPORTS),
    *(CORD19, ORNL, UMLS, SEMMEDDB, PUBTATOR, KEYWORD, TAGGED),
)

MESH = "MESH:"
CUI = r"^C\d{7}$"  # the id of a UMLS concept
# An id such as C0009044 or Gene:3569, which tells a reader nothing
CODE = r"^(\w+:)?[CD]?\d+$"
MERGED = "records merged with or replaced by another of the same paper"


@dataclass
class Batch:
    """Rows of text, with no paper in `papers` twice unless the rows are to be merged.

    Attributes:
        choices: the user's own `concept` for each `keyword`, which is null to leave it out.
        deleted: papers to remove from all that came before.
        dropped: how many records the reader left out, by reason.
        links_from: what a new corpus should take its links from, if the format implies it.
        continues: whether these rows belong to the same records as the batch before.
    """

    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    choices: dict[str, str | None] = field(default_factory=dict)
    deleted: Sequence[str] = ()
    dropped: Counter[str] = field(default_factory=Counter)
    links_from: str | None = None
    continues: bool = False

    @classmethod
    def of(cls, origin: str, dropped: Counter[str] | None = None, **tables: pl.DataFrame) -> Self:
        """Complete the tables' columns, and give `origin` to rows that have none."""
        stamp = optional("origin").fill_null(origin)
        complete = {
            name: pl.concat([empty_table(name), frame], how="diagonal").with_columns(stamp)
            for name, frame in tables.items()
        }
        links_from = "relations" if origin in (SEMMEDDB, ORNL) else None
        return cls(complete, dropped=dropped or Counter(), links_from=links_from)


def blank_table(name: str) -> pl.DataFrame:
    """One of a batch's tables, with no rows."""
    return Batch.of(TABLE, None, **{name: empty_table(name)}).tables[name]


def text_frame(rows: Iterable[Sequence[str | None]], *columns: str) -> pl.DataFrame:
    """Rows as a data frame of text, in which an empty cell is null."""
    cells = list(zip(*rows, strict=True)) or [()] * len(columns)
    frame = pl.DataFrame(
        [pl.Series(name, values, pl.String) for name, values in zip(columns, cells, strict=True)]
    )
    return frame.select(pl.all().str.strip_chars().replace("", None))


def keep(
    frame: pl.DataFrame, condition: pl.Expr | pl.Series, dropped: Counter[str], why: str
) -> pl.DataFrame:
    """The rows that meet a condition; the others are counted."""
    kept = frame.filter(condition)
    dropped[why] += len(frame) - len(kept)
    return kept


def is_among(column: str, ids: pl.Series) -> pl.Expr:
    """Whether a column has one of some ids. It is quickest where their repeats stand together."""
    return pl.col(column).is_in(ids.filter(ids.ne_missing(ids.shift())).implode()).fill_null(False)


def optional(column: str) -> pl.Expr:
    """A column of text, which is all null if the frame lacks it."""
    return pl.coalesce(pl.col(f"^{column}$"), pl.lit(None, pl.String)).alias(column)


def origin_rank() -> pl.Expr:
    ranks = {origin: rank for rank, origin in enumerate(ORIGINS)}
    return pl.col("origin").replace_strict(ranks, default=ranks[TABLE], return_dtype=pl.Int8)


def is_pmid(column: str) -> pl.Expr:
    return pl.col(column).str.contains(r"^[1-9][0-9]{0,8}$")
