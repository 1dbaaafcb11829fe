"""What each database or reference manager calls a paper's fields."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

from foregraph.corpus.formats import batch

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
    title=["ti", "t1", "ct", "bt"],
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
    title=["ti"],
    abstract=["ab"],
    year=["py"],
    date=["pd"],
    online=["ea"],
    doi=["di"],
    pmid=["pm"],
    links=["ut"],
    authors=["au"],
    pages=["bp"],
    venue=["so", "vl", "is"],
    kind=["dt"],
    keywords=["de", "id"],  # ID is Keywords Plus
    capitals=("id",),
)
WEB_OF_SCIENCE_EXCEL = Export(
    origin=batch.WOS,
    title=["article title"],
    abstract=["abstract"],
    year=["publication year"],
    date=["publication date"],
    online=["early access date"],
    doi=["doi"],
    pmid=["pubmed id"],
    links=["ut (unique wos id)"],
    authors=["authors"],
    pages=["start page"],
    venue=["source title", "volume", "issue"],
    kind=["document type"],
    keywords=["author keywords", "keywords plus"],
    capitals=("keywords plus",),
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
