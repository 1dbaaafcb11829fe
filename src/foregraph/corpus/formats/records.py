"""From the fields of an export, whatever its syntax, to rows of the papers table."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

import polars as pl

from foregraph.corpus.corpus import is_marked
from foregraph.corpus.formats.batch import BATCH_RECORDS, TABLE, Batch, keep, text_frame
from foregraph.corpus.formats.dates import citation_date, first_public
from foregraph.corpus.formats.exports import Export, Names
from foregraph.corpus.formats.identifiers import (
    MARKUP,
    database_ids_in,
    doi_in,
    joined,
    pmid_in,
    text_ids,
    unescaped,
)
from foregraph.corpus.formats.keywords import keyword_lists

_PLACEHOLDER = r"(?i)^\W*(no (abstract|title|author name)( is)? available|anonymous)\W*$"
_FIRST_AUTHOR = r"^(.+?)\s*(?:[,;|\n]|\sand\s|$)"
_DOI_LINK = r"(?m)(?:doi\.org/|^)(10\.\S+)"


def batches(export: Export, records: Iterable[Mapping[str, str]]) -> Iterator[Batch]:
    """Records by their fields' names. A field with several values has one on each line."""
    records, names = iter(records), export.names
    while rows := [tuple(map(record.get, names)) for record in islice(records, BATCH_RECORDS)]:
        yield papers_batch(export, text_frame(rows, *names))


def papers_batch(export: Export, records: pl.DataFrame, **known: pl.Series) -> Batch:
    """The papers in a frame of an export's fields.

    Args:
        known: the `id`, `pmid` or `date` of each record, where the caller has read them.
    """
    absent = (pl.lit(None, pl.String).alias(n) for n in export.names if n not in records.columns)
    records = records.with_columns(absent)
    papers = records.select(**_fields(export))
    if export.origin != TABLE:
        papers = papers.with_columns(_unmarked(papers[name]) for name in ("title", "abstract"))
    prose = pl.col("title", "abstract", "first_author")
    papers = papers.with_columns(pl.when(~prose.str.contains(_PLACEHOLDER)).then(prose).name.keep())
    text = papers.select(pl.concat_str("title", "abstract", separator=" ", ignore_nulls=True))
    keywords = records.select(export.keywords)
    dates = map(_date, papers["year"], papers["issued"], papers["online"])
    papers = papers.with_columns(
        keyword_lists(keywords, text[:, 0], min_commas=export.min_commas, capitals=export.capitals),
        retracted=pl.when(is_marked("retracted") | pl.col("is_retraction")).then(pl.lit("true")),
        date=pl.Series(list(dates), dtype=pl.String),
    )
    papers = papers.with_columns(pl.coalesce(new, name).alias(name) for name, new in known.items())
    papers = _identified(papers).drop("year", "issued", "online", "is_retraction")
    dropped: Counter[str] = Counter()
    papers = keep(papers, pl.col("id").is_not_null(), dropped, "records without an id or text")
    unused = (column.name for column in papers if column.null_count() == len(papers))
    return Batch.of(export.origin, dropped, papers=papers.drop(set(unused) - {"id"}))


def _first(names: Names) -> pl.Expr:
    return pl.coalesce(*names, pl.lit(None, pl.String))


def _every(names: Names) -> pl.Expr:
    return pl.concat_str(*names, pl.lit(None, pl.String), separator="\n", ignore_nulls=True)


def _fields(export: Export) -> dict[str, pl.Expr]:
    links, kind, database = _every(export.links), _every(export.kind), _every(export.database)
    # Other databases number their records too, and Embase lists MEDLINE among its sources.
    is_pubmeds = database.str.contains("(?i)nlm|pubmed|medline")
    is_pubmeds &= ~database.str.contains("(?i)embase")
    # RIS's C2 comes last: Scopus puts the PMID there, but EndNote the number in PubMed Central.
    numbers = [pl.when(is_pubmeds).then(_first(export.accession)), pmid_in(links)]
    numbers += map(pl.col, export.pmid)
    return {
        "id": pl.lit(None, pl.String),
        "title": _first(export.title),
        "abstract": _first(export.abstract),
        "retracted": _first(export.retracted),
        "is_retraction": kind.str.contains("(?i)retract"),
        "erratum": pl.when(kind.str.contains(r"(?i)errat|\bcorrection\b")).then(pl.lit("true")),
        "doi": pl.coalesce(doi_in(_first(export.doi)), doi_in(links.str.extract(_DOI_LINK))),
        "pmid": pl.coalesce(number.str.extract(r"^([1-9]\d{0,8})$") for number in numbers),
        "first_author": _first(export.authors).str.extract(_FIRST_AUTHOR),
        "pages": _first(export.pages),
        "venue": _every(export.venue),
        "database_ids": database_ids_in(links),
        "year": _first(export.year),
        "issued": _first(export.date),
        "online": _first(export.online),
    }


def _unmarked(texts: pl.Series) -> pl.Series:
    return unescaped(texts).str.replace_all(MARKUP, "").str.replace_all(r"\s*\n\s*", " ")


def _identified(papers: pl.DataFrame) -> pl.DataFrame:
    """Each record under an id that no other paper can have, with the rest in `other_ids`.

    That is not its DOI, which the abstracts of a meeting or the chapters of a book may share.
    """
    ids = pl.concat_list("id", "pmid", "database_ids").list.drop_nulls()
    papers = papers.with_columns(ids=ids).with_columns(id=pl.col("ids").list.first())
    if papers["id"].has_nulls():
        papers = papers.with_columns(pl.coalesce("id", text_ids(papers), "doi"))
    others = pl.lit(None, pl.String)
    if (papers["ids"].list.len() > 1).any():
        others = joined(pl.col("ids").list.set_difference(pl.concat_list("id")))
    return papers.with_columns(other_ids=others).drop("venue", "database_ids", "ids")


def _date(year: str | None, issued: str | None, online: str | None) -> str | None:
    """The year is surer than the date beside it, and an edition's year is no electronic date."""
    year = (citation_date(year) or "")[:4]
    issue = citation_date(issued) or citation_date(year and f"{year} {issued or ''}")
    if year and not (issue and 0 <= int(issue[:4]) - int(year) <= 1):
        issue = year
    if issue and len(issue) == 10 and not any(map(str.isalpha, issued or "")):
        # A database that needs a whole date pads it with the first month and day.
        issue = (
            issue.removesuffix("-01-01") if issue.endswith("-01-01") else issue.removesuffix("-01")
        )
    online = citation_date(online)
    return first_public(issue, online if online and len(online) > 4 else None, None)
