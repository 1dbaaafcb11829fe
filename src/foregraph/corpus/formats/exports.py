"""What each database or reference manager calls a paper's fields, and how they become a paper."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import islice

import polars as pl

from foregraph.corpus.formats import batch
from foregraph.corpus.formats.batch import BATCH_RECORDS, Batch, keep, text_frame
from foregraph.corpus.formats.dates import citation_date, first_public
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

Names = Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Export:
    """A format's names for each field, in lower case and the preferred first.

    Attributes:
        date: a whole date, or the part of one that goes with `year`.
        links: accession numbers and addresses, which may hold a PMID, a DOI or a database's id.
        accession: a number that is the PMID, if `database` names PubMed.
        venue: the journal, volume and issue, which tell one "Editorial" from the next.
        kind: the type of document, which may be a retraction or an erratum.
        capitals, min_commas: as for `keyword_lists`.
    """

    origin: str
    title: Names = ()
    abstract: Names = ()
    year: Names = ()
    date: Names = ()
    online: Names = ()
    doi: Names = ()
    pmid: Names = ()
    links: Names = ()
    accession: Names = ()
    database: Names = ()
    authors: Names = ()
    pages: Names = ()
    venue: Names = ()
    kind: Names = ()
    retracted: Names = ()
    keywords: Names = ()
    capitals: tuple[str, ...] = ()
    min_commas: int | None = None

    @property
    def names(self) -> list[str]:
        values = (getattr(self, field.name) for field in fields(self))
        return list(dict.fromkeys(n for names in values if isinstance(names, list) for n in names))


RIS = Export(
    origin=batch.RIS,
    title=["ti", "t1"],
    abstract=["ab", "n2"],
    year=["py", "y1"],
    date=["da", "y1", "py"],
    online=["et"],  # where EndNote puts the electronic date
    doi=["do", "di"],
    pmid=["pm", "c2"],
    links=["an", "ur", "l3", "se", "m3"],
    accession=["an"],
    database=["dp", "db"],
    authors=["au", "a1"],
    pages=["sp"],
    venue=["t2", "jo", "jf", "vl", "is"],
    kind=["m3"],
    keywords=["kw", "k1"],
    min_commas=2,
)
BIBTEX = Export(
    origin=batch.BIBTEX,
    title=["title"],
    abstract=["abstract"],
    year=["year", "date"],
    date=["date", "month"],
    online=["earlyaccessdate"],
    doi=["doi"],
    pmid=["pmid", "pubmed_id", "pubmed-id"],
    links=["unique-id", "url"],
    authors=["author"],
    pages=["pages"],
    venue=["journal", "journaltitle", "booktitle", "volume", "number"],
    kind=["type", "document_type"],
    keywords=["keywords", "keyword", "author_keywords", "keywords-plus"],
    capitals=("keywords-plus",),
    min_commas=1,
)
WEB_OF_SCIENCE = Export(
    origin=batch.WOS,
    title=["ti", "article title"],
    abstract=["ab", "abstract"],
    year=["py", "publication year"],
    date=["pd", "publication date"],
    online=["ea", "early access date"],
    doi=["di", "doi"],
    pmid=["pm", "pubmed id"],
    links=["ut", "ut (unique wos id)"],
    authors=["au", "authors"],
    pages=["bp", "start page"],
    venue=["so", "vl", "is"],
    kind=["dt", "document type"],
    keywords=["de", "id", "author keywords", "keywords plus"],
    capitals=("id", "keywords plus"),
)
SCOPUS = Export(
    origin=batch.SCOPUS,
    title=["title"],
    abstract=["abstract"],
    year=["year"],
    doi=["doi"],
    pmid=["pubmed id"],
    links=["eid", "link"],
    authors=["authors"],
    pages=["page start"],
    venue=["source title", "volume", "issue"],
    kind=["document type"],
    keywords=["author keywords", "index keywords"],
)
IEEE = Export(
    origin=batch.IEEE,
    title=["document title"],
    abstract=["abstract"],
    year=["publication year"],
    online=["online date", "date added to xplore"],
    doi=["doi"],
    links=["pdf link"],
    authors=["authors"],
    pages=["start page"],
    venue=["publication title", "volume", "issue"],
    keywords=["author keywords", "ieee terms", "inspec controlled terms", "mesh_terms"],
)
# A dot leads into an object of the JSON, and the CSV's columns are named alike.
OPENALEX = Export(
    origin=batch.OPENALEX,
    title=["title", "display_name"],
    abstract=["abstract"],
    year=["publication_year", "publication_date", "year"],
    date=["publication_date", "date"],
    doi=["doi"],
    links=["id", "work id", "ids.pmid", "pmid"],
    authors=["authorships.author.display_name", "author"],
    pages=["biblio.first_page"],
    kind=["type"],
    retracted=["is_retracted", "retracted"],
    keywords=[
        "keywords.display_name",
        "keywords.keyword",
        "mesh.descriptor_name",
        "keywords",
        "keyword",
    ],
)
ENDNOTE = Export(
    origin=batch.ENDNOTE,
    title=["titles/title"],
    abstract=["abstract"],
    year=["dates/year"],
    date=["dates/pub-dates/date"],
    online=["edition"],
    doi=["electronic-resource-num"],
    links=["accession-num", "urls/related-urls/url", "urls/web-urls/url"],
    accession=["accession-num"],
    database=["remote-database-provider", "remote-database-name"],
    authors=["contributors/authors/author"],
    pages=["pages"],
    venue=["titles/secondary-title", "volume", "number"],
    kind=["work-type"],
    keywords=["keywords/keyword"],
    min_commas=2,
)
# Also the names in PubMed's and Zotero's CSV. Ids and dates of such a table are read strictly.
OWN_TABLE = replace(
    SCOPUS,
    origin=batch.TABLE,
    year=[],
    pmid=[],
    authors=["authors", "author"],
    pages=["pages", "page start"],
    venue=["journal", "source title", "volume", "issue"],
    retracted=["retracted"],
    keywords=["keywords", "keyword", "key words", "manual tags", "mesh terms", *SCOPUS.keywords],
    min_commas=1,
)

_PLACEHOLDER = r"(?i)^\W*(no (abstract|title|author name)( is)? available|anonymous)\W*$"


def batches(export: Export, records: Iterable[Mapping[str, str]]) -> Iterator[Batch]:
    """Records by their fields' names. A field with several values has one on each line."""
    records, names = iter(records), export.names
    while rows := [tuple(map(record.get, names)) for record in islice(records, BATCH_RECORDS)]:
        yield papers_batch(export, text_frame(rows, *names))


def papers_batch(export: Export, records: pl.DataFrame, **known: pl.Series) -> Batch:
    """The papers in a frame of an export's fields.

    Args:
        known: the `id`, `pmid` or `date` of each record, if the caller has read them.
    """

    def present(names: Names) -> list[pl.Expr]:
        return [pl.col(name) for name in names if name in records.columns] or [
            pl.lit(None, pl.String)
        ]

    def first(names: Names) -> pl.Expr:
        return pl.coalesce(present(names))

    def every(names: Names) -> pl.Expr:
        return pl.concat_str(present(names), separator="\n", ignore_nulls=True)

    def prose(names: Names) -> pl.Expr:
        text = first(names)
        if export.origin != batch.TABLE:
            text = (
                text.map_batches(unescaped, pl.String)
                .str.replace_all(MARKUP, "")
                .str.replace_all(r"\s*\n\s*", " ")
            )
        return pl.when(~text.str.contains(_PLACEHOLDER)).then(text)

    links, kind, database = every(export.links), every(export.kind), every(export.database)
    is_from_pubmed = database.str.contains("(?i)nlm|pubmed|medline") & ~database.str.contains(
        "(?i)embase"
    )
    numbers = [*present(export.pmid), pl.when(is_from_pubmed).then(first(export.accession))]
    is_retracted = kind.str.contains("(?i)retract") | first(export.retracted).str.contains(
        "(?i)^(true|yes|1)$"
    )
    papers = records.with_row_index().select(
        "index",
        title=prose(export.title),
        abstract=prose(export.abstract),
        retracted=pl.when(is_retracted).then(pl.lit("true")),
        erratum=pl.when(kind.str.contains("(?i)errat|correction")).then(pl.lit("true")),
        doi=pl.coalesce(
            doi_in(first(export.doi)), doi_in(links.str.extract(r"(?m)(?:doi\.org/|^)(10\.\S+)"))
        ),
        pmid=pl.coalesce(*(n.str.extract(r"^([1-9]\d{0,8})$") for n in numbers), pmid_in(links)),
        first_author=first(export.authors).str.extract(r"^(.+?)\s*(?:[,;|\n]|\sand\s|$)"),
        pages=first(export.pages),
        venue=every(export.venue),
        database_ids=database_ids_in(links),
        id=pl.lit(None, pl.String),
        year=first(export.year),
        issued=first(export.date),
        online=first(export.online),
    )
    text = papers.select(pl.concat_str("title", "abstract", separator=" ", ignore_nulls=True))
    keywords = records.select(name for name in export.keywords if name in records.columns)
    dates = map(_date, papers["year"], papers["issued"], papers["online"])
    papers = papers.with_columns(
        keyword_lists(
            keywords, text.to_series(), min_commas=export.min_commas, capitals=export.capitals
        ),
        pl.when(~pl.col("first_author").str.contains(_PLACEHOLDER)).then("first_author"),
        date=pl.Series(list(dates), dtype=pl.String),
    ).with_columns(
        pl.coalesce(values, name).alias(name) for name, values in known.items() if name != "date"
    )
    papers = _identified(papers.with_columns(date=known.get("date", papers["date"])))
    dropped: Counter[str] = Counter()
    papers = keep(papers, pl.col("id").is_not_null(), dropped, "rows without an id")
    unused = [column.name for column in papers if column.null_count() == len(papers)]
    return Batch.of(export.origin, dropped, papers=papers.drop(set(unused) - {"id"}))


def _identified(papers: pl.DataFrame) -> pl.DataFrame:
    """Each record under an id that no other paper can have, with the rest in `other_ids`.

    That is not its DOI, which the abstracts of a meeting or the chapters of a book may share.
    """
    ids = pl.concat_list("id", "pmid", "database_ids").list.drop_nulls()
    best = pl.coalesce(ids.list.first(), text_ids(papers), "doi")
    papers = papers.with_columns(id=best, other_ids=ids)
    others = pl.col("other_ids").list.set_difference(pl.concat_list("id"))
    papers = papers.with_columns(other_ids=joined(others))
    return papers.drop("index", "venue", "database_ids", "year", "issued", "online")


def _date(year: str | None, issued: str | None, online: str | None) -> str | None:
    """The year is surer than the date beside it, and an edition is no electronic date."""
    in_year = citation_date(year)
    issue = citation_date(issued) or (in_year and citation_date(f"{in_year[:4]} {issued or ''}"))
    if in_year and not (issue and 0 <= int(issue[:4]) - int(in_year[:4]) <= 1):
        issue = in_year[:4]
    if issue and issued and not any(map(str.isalpha, issued)):
        # A database that needs a whole date pads it with first days.
        issue = (
            issue[:4] if issue.endswith("-01-01") else issue[:7] if issue[7:] == "-01" else issue
        )
    online = citation_date(online)
    return first_public(issue, online if online and len(online) > 4 else None, None)
