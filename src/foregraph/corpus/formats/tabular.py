"""Formats with a header: CORD-19, the ORNL challenge's files, databases' CSV and users' tables."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import polars as pl

from foregraph.corpus.corpus import COLUMNS, validated
from foregraph.corpus.formats.batch import CORD19, ORNL, TABLE, Batch, is_pmid, keep
from foregraph.corpus.formats.dates import YEAR_CELL, citation_date, first_public
from foregraph.corpus.formats.exports import (
    IEEE,
    OPENALEX,
    OWN_TABLE,
    SCOPUS,
    WEB_OF_SCIENCE,
    WEB_OF_SCIENCE_EXCEL,
    Export,
)
from foregraph.corpus.formats.identifiers import doi_in, is_same_title, plain_words
from foregraph.corpus.formats.records import papers_batch
from foregraph.errors import InputError
from foregraph.tables.dates import iso_dates, parse_dates
from foregraph.tables.header import MissingColumnError
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource, read_batches, read_table
from foregraph.tables.table import Table

# What reference managers and PubMed's own CSV call these columns, the preferred first.
_PMIDS = ["pmid", "pubmed id"]
_DATES = ["date", "publication date", "year", "publication year"]
_DATE_COLUMNS = [*_DATES, "month", "create date"]
_PAPER_COLUMNS = ["id", *_PMIDS, *_DATE_COLUMNS, *OWN_TABLE.names]
KEYWORD_COLUMNS = (["keyword", "concept"], ["suggested"])
_ORNL_EDGES = {
    "cc": ("relations", "source", "target"),
    "pc": ("mentions", "paper", "concept"),
    "pp": ("citations", "source", "target"),
}


def _id(table: Table, column: str) -> pl.Series:
    """Ids that have been through pandas, which writes 123.0 and nan."""
    whole = table.frame[column].str.replace(r"^(\d+)[.,]0$", "$1")
    return whole.set(table.is_missing(column), None)


def _pmid(table: Table, column: str) -> pl.Series:
    """PMIDs, which a spreadsheet may have grouped in thousands, or rounded to 3.3E+07."""
    pmids = _id(table, column).str.replace_all(r"(?i)^PMID:?\s*|[\s,.'](\d{3})\b", "$1")
    # 3.3000001E+07 still has all its digits.
    exact = pmids.filter(pmids.str.contains(r"^\d[.,](\d{7}[eE]\+0?7|\d{6}[eE]\+0?6)$")).unique()
    pmids = pmids.replace({text: re.sub(r"[.,]|[eE].*", "", text) for text in exact})
    table.reject(
        ~pmids.str.contains(r"^[0-9]+$"),
        column,
        "a PMID is needed, with all its digits. Correct it, or leave the cell empty.",
    )
    return pmids


def _date_column(table: Table, column: str) -> pl.Series:
    """Dates as any table has them, and also as citations do: 2020 Spring, 2019 Nov-Dec."""
    values = table.frame[column]
    cited = values.filter(values.str.contains(r"^\d{4} [A-Za-z]|^\[")).unique()
    plain = values.replace({text: citation_date(text) for text in cited})
    return iso_dates(replace(table, frame=plain.to_frame()).dates(column, gaps=True))


def _cord19(table: Table) -> Batch:
    frame, dates = table.frame, _date_column(table, "publish_time")
    pmid = _id(table, "pubmed_id") if "pubmed_id" in table else pl.lit(None, pl.String)
    dropped: Counter[str] = Counter()
    papers = frame.with_columns(pmid=pmid, date=dates).select(
        pl.col("^(title|abstract|cord_uid)$"),
        doi=doi_in(pl.col("doi") if "doi" in table else pl.lit(None, pl.String)),
        id=pl.when(is_pmid("pmid")).then("pmid").otherwise("cord_uid"),
        # CORD-19 writes the 31st of December where it knows only the year.
        date=pl.col("date").str.strip_suffix("-12-31"),
    )
    papers = keep(papers, pl.col("id").is_not_null(), dropped, "rows without an id")
    return Batch.of(CORD19, dropped, papers=papers)


def _ornl_edges(table: Table) -> Batch:
    found = re.search(r"(?<![a-z])(cc|pc|pp)(?![a-z])", Path(table.name).name.lower())
    if found is None:
        raise InputError(
            f"{table.name} has the columns src and dst, and its name does not say what they join. "
            "Name it edges_cc.csv (concepts), edges_pc.csv (paper, concept) or edges_pp.csv."
        )
    name, left, right = _ORNL_EDGES[found[1]]
    edges = pl.DataFrame({left: _id(table, "src"), right: _id(table, "dst")})
    concepts = [end for end, kind in zip((left, right), found[1], strict=True) if kind == "c"]
    is_usable = pl.all_horizontal(
        pl.all().is_not_null(), *(~pl.col(end).str.contains(r"^\d+$") for end in concepts)
    )
    dropped: Counter[str] = Counter()
    edges = keep(edges, is_usable, dropped, f"{name} with a missing or junk id")
    return Batch.of(ORNL, dropped, **{name: edges})


def _dates(table: Table) -> pl.Series | None:
    columns = [name for name in _DATES if name in table]
    if not columns:
        return None
    dates = [_date_column(table, name) for name in columns]
    if "month" in table:
        month = _id(table, "month").replace("0", None)
        months = iso_dates(parse_dates(dates[-1] + " " + month, "mdy"))
        is_unread = (dates[-1].str.len_chars() == 4) & month.is_not_null() & months.is_null()
        table.reject(is_unread, "month", "a month is needed, as a number or a name.")
        dates.insert(-1, months)
    published = pl.select(pl.coalesce(dates)).to_series()
    if "create date" not in table:
        return published
    # PubMed's CSV gives only the issue's year, and the day of entry under this name.
    both = zip(published, _date_column(table, "create date"), strict=True)
    return pl.Series(
        [first_public(issue, None, entered) for issue, entered in both], dtype=pl.String
    )


def _pmids(table: Table, columns: Sequence[str]) -> dict[str, pl.Series]:
    found = [_pmid(table, name) for name in columns if name in table]
    return {"pmid": pl.select(pl.coalesce(found)).to_series()} if found else {}


def _with_chosen_keywords(export: Export, table: Table) -> Export:
    """A user who names the column of keywords wants no other, such as a database's own terms."""
    chosen = table.options.columns.get("keywords", "").strip().lower()
    if not chosen or not ("keywords" in table or chosen in table):
        return export
    is_capitals = chosen in export.capitals
    return replace(
        export, keywords=list({"keywords", chosen}), capitals=("keywords", chosen) * is_capitals
    )


def _papers(table: Table) -> Batch:
    """A user's own table, whose ids stay as they were typed so that other tables join to them."""
    absent = pl.repeat(None, len(table), dtype=pl.String, eager=True)
    own, doi = (_id(table, name) if name in table else absent for name in ("id", "doi"))
    pmid, dates = _pmids(table, _PMIDS).get("pmid", absent), _dates(table)
    rows = pl.DataFrame(
        {"own": own, "doi": doi, "title": table.frame.get_column("title", default=absent)}
    )

    def title_if_repeated(column: str) -> pl.Expr:
        """Comparing titles is slow, and most rows have an id to themselves."""
        return pl.when(pl.col(column).is_not_null() & pl.col(column).is_duplicated()).then("title")

    if own.drop_nulls().is_duplicated().any():
        titles = rows.select(title_if_repeated("own"), pl.col("own"))
        titles = titles.with_columns(first=pl.col("title").first(ignore_nulls=True).over("own"))
        table.reject(
            titles.select(~is_same_title(pl.col("title"), pl.col("first"))).to_series(),
            "id",
            "a row above has this id and another title, and different papers cannot share an id. "
            "Delete the column, or name a better one: --column id=NAME.",
        )
    rows = rows.with_columns(title=plain_words(title_if_repeated("doi")))
    is_unshared = pl.col("title").drop_nulls().n_unique().over("doi") < 2
    typed_doi = rows.select(pl.when(is_unshared & pl.col("doi").str.contains("/")).then("doi"))
    ids = own.fill_null(pmid).fill_null(typed_doi.to_series())
    export = _with_chosen_keywords(OWN_TABLE, table)
    dates = absent if dates is None else dates
    return papers_batch(export, table.frame, id=ids, pmid=pmid, date=dates)


def _exported(export: Export, table: Table) -> Batch:
    """A database's table, which may have been through a spreadsheet."""
    if export is SCOPUS and any(name in table for name in ("id", "pmid", "date")):
        return _papers(table)  # the user has made it their own
    for column in export.year:
        if column in table:
            is_year = table.frame[column].str.contains(YEAR_CELL) | table.is_missing(column)
            table.reject(~is_year, column, "a year is needed. Correct it, or leave the cell empty.")
    frame = table.frame
    if export is OPENALEX and "publication_date" in table:
        frame = frame.with_columns(publication_date=_date_column(table, "publication_date"))
    return papers_batch(_with_chosen_keywords(export, table), frame, **_pmids(table, export.pmid))


def keyword_choices(table: Table) -> Batch:
    """The rows of a table of keywords in which the user has chosen the concept."""
    rows = table.frame.with_columns(keyword=table.text("keyword"))
    if "suggested" in table:
        # A row that was never edited may be of any age, and must not undo a choice.
        rows = rows.filter(pl.col("concept").ne_missing(pl.col("suggested")))
    return Batch(choices=dict(rows.select("keyword", "concept").iter_rows()))


def corpus_table(name: str, table: Table) -> Batch:
    """Rows that are already one of a corpus's tables."""
    return Batch.of(TABLE, None, **{name: validated(name, table)})


def _mentions(table: Table) -> Batch:
    """Mentions, and their papers too if the table dates them."""
    mentions, dates = validated("mentions", table), _dates(table)
    if dates is None:
        return Batch.of(TABLE, mentions=mentions)
    papers = mentions.select(id="paper", date=dates).unique(maintain_order=True)
    return Batch.of(TABLE, papers=papers, mentions=mentions.drop(_DATE_COLUMNS, strict=False))


def _edges(table: Table) -> Batch:
    is_dated = "time" in table or "paper" in table
    if not is_dated and "citation" in Path(table.name).name.lower():
        return corpus_table("citations", table)
    return corpus_table("relations", table)


# The columns by which each database's table is known
_EXPORTS = [
    (["title", "eid"], SCOPUS),
    (["document title", "publication year"], IEEE),
    (["ti", "py"], WEB_OF_SCIENCE),
    (["article title", "publication year"], WEB_OF_SCIENCE_EXCEL),
    (["display_name", "publication_year"], OPENALEX),
    (["title", "keywords.display_name"], OPENALEX),
    (["title", "work id"], OPENALEX),
]
# The required columns, the optional ones and the reader
_Kind = tuple[list[str], list[str], Callable[[Table], Batch]]
_KINDS: list[_Kind] = [
    (["cord_uid", "publish_time"], ["pubmed_id", "title", "abstract", "doi"], _cord19),
    (["src", "dst"], [], _ornl_edges),
    (["paper", "concept"], _DATE_COLUMNS, _mentions),
    (*COLUMNS["relations"], _edges),
    (["title"], _PAPER_COLUMNS, _papers),
    (["abstract"], _PAPER_COLUMNS, _papers),
    (*KEYWORD_COLUMNS, keyword_choices),
    (["id", "date"], _PAPER_COLUMNS, _papers),
    (["id", "year"], _PAPER_COLUMNS, _papers),
    (["id", "name"], ["type", "generic"], partial(corpus_table, "concepts")),
    (["pmid"], _PAPER_COLUMNS, _papers),
    (["id", "keywords"], _PAPER_COLUMNS, _papers),
    (["doi", "keywords"], _PAPER_COLUMNS, _papers),
]


def _kinds(options: TableOptions | None) -> Iterator[_Kind]:
    """In the order of trial. A table whose title or id the user names is no database's."""
    if options is None or not {"title", "id"} & set(options.columns):
        for required, export in _EXPORTS:
            others = _PAPER_COLUMNS if export is SCOPUS else ["keywords"]
            yield required, [*export.names, *others], partial(_exported, export)
    yield from _KINDS


def read(source: TableSource, options: TableOptions | None) -> Iterator[Batch]:
    """Read a file or a data frame as the first kind of table whose columns it has."""
    name = str(source) if isinstance(source, Path) else "the data frame"

    def parts(required: list[str], optional: list[str]) -> Iterator[Table]:
        if isinstance(source, Path):
            yield from read_batches(source, required, optional, options)
        else:
            yield read_table(source, required, optional, options=options, name=name)

    for required, optional, convert in _kinds(options):
        tables = parts(required, [n for n in dict.fromkeys(optional) if n not in required])
        try:
            first = next(tables)
        except MissingColumnError:
            continue
        for table in chain([first], tables):
            yield convert(table)
        return
    raise InputError(
        f"{name} is in no format that foregraph knows: RIS, BibTeX, EndNote XML, an export of "
        "PubMed, Web of Science, Scopus, IEEE Xplore or OpenAlex, PubTator, CORD-19, SemMedDB, the "
        "ORNL challenge's files, or a table with a title or abstract column. If your table has one "
        "under another name, say which: --column title=NAME"
    )
