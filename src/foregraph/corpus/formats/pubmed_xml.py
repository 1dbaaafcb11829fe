"""PubMed XML: efetch results, and the baseline and update files."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from lxml import etree

from foregraph.corpus.formats.articles import RETRACTED_TYPES, Article, Articles
from foregraph.corpus.formats.batch import BATCH_RECORDS, MESH, PUBMED, Batch
from foregraph.corpus.formats.dates import chapter_date, citation_date, first_public
from foregraph.corpus.formats.xml_records import FEED_BYTES, Element, all_text, xml_records
from foregraph.errors import InputError
from foregraph.tables.content import byte_blocks

_ROOTS = ("PubmedArticleSet", "PubmedBookArticleSet")
_HEADINGS = {"DescriptorName", "NameOfSubstance", "SupplMeshName"}
_WANTED = (
    *_HEADINGS,
    *("PMID", "DateRevised", "PubDate", "ArticleDate", "History", "ArticleTitle", "BookTitle"),
    *("Abstract", "PublicationType", "CommentsCorrections", "Reference", "VernacularTitle"),
    *("ContributionDate", "AuthorList", "MedlinePgn", "ELocationID"),
)
_LISTED_DOI = etree.XPath("string(PubmedData/ArticleIdList/ArticleId[@IdType='doi'])")


def read(path: Path) -> Iterator[Batch]:
    return parse(byte_blocks(path, FEED_BYTES), str(path))


def parse(blocks: Iterable[bytes], name: str) -> Iterator[Batch]:
    articles = Articles(PUBMED, MESH)
    for record in xml_records(blocks, name, _ROOTS):
        is_deletion = record.tag in ("DeleteCitation", "DeleteDocument")
        if record.tag in ("PubmedArticle", "PubmedBookArticle"):
            articles.add(_article(record, articles, name))
        elif not is_deletion:
            articles.dropped["XML elements that are not articles"] += 1
        if is_deletion or len(articles) >= BATCH_RECORDS:
            yield articles.batch()
            articles = Articles(PUBMED, MESH)
        if is_deletion:
            yield Batch(deleted=[all_text(pmid).strip() for pmid in record.iter("PMID")])
    yield articles.batch()


def _date(element: Element) -> str:
    return " ".join([part.text or "" for part in element[:3]])


def _abstract(element: Element) -> str:
    return " ".join(
        f"{label}: {all_text(part)}" if (label := part.get("Label")) else all_text(part)
        for part in element
        if part.tag == "AbstractText"
    )


def _article(record: Element, articles: Articles, name: str) -> Article:
    """Read a record in one pass over the wanted elements, which is where the time goes."""
    pmid = title = abstract = retracted = revised = issue = online = entered = None
    contributed = accepted = doi = author = pages = None
    is_chapter = False
    concepts: list[str] = []
    references: list[str] = []
    names = articles.names
    for element in record.iter(_WANTED):
        tag = element.tag
        if tag in _HEADINGS:
            if not (concept := element.get("UI")):
                articles.dropped["headings without an id"] += 1
                continue
            concepts.append(concept)
            if concept not in names:
                names[concept] = all_text(element)
            if tag != "DescriptorName":
                articles.types[concept] = element.get("Type", "Chemical")
        elif tag == "Reference":
            for cited in element.iter("ArticleId"):
                if cited.get("IdType", "pubmed") == "pubmed" and (key := all_text(cited).strip()):
                    references.append(key)
                    break
            else:
                articles.dropped["references without a PMID"] += 1
        elif tag == "PublicationType":
            if element.text in RETRACTED_TYPES or element.get("UI") == "D016441":
                retracted = "true"
        elif tag == "PMID":
            pmid = pmid or all_text(element).strip()  # later ones belong to comments
        elif tag == "PubDate":
            issue = _date(element)
        elif tag == "DateRevised":
            revised = citation_date(_date(element))
        elif tag == "History":
            for step in element:
                if (status := step.get("PubStatus")) == "entrez":
                    entered = _date(step)
                elif status == "accepted":
                    accepted = _date(step)
        elif tag == "ArticleTitle":
            is_chapter = title is not None  # a chapter's title follows its book's
            title = all_text(element) or title
        elif tag == "BookTitle":
            title = all_text(element)
        elif tag == "AuthorList":
            if len(element) and len(element[0]) and element.get("Type") != "editors":
                author = element[0][0].text
        elif tag == "MedlinePgn":
            pages = element.text
        elif tag == "ELocationID":
            doi = element.text if element.get("EIdType") == "doi" else doi
        elif tag == "ContributionDate":
            contributed = _date(element)
        elif tag == "VernacularTitle":
            title = title or all_text(element)
        elif tag == "Abstract":
            abstract = _abstract(element)
        elif tag == "ArticleDate":
            online = online or _date(element)
        elif element.get("RefType") in ("RetractionIn", "RetractionOf"):
            retracted = "true"
    if not pmid:
        raise InputError(f"{name}, line {record.sourceline}: this record has no PMID.")
    if is_chapter or contributed:
        date = chapter_date(contributed, entered, issue)
    else:
        date = first_public(issue, online, entered, accepted)
    doi = doi or str(_LISTED_DOI(record))
    return Article(
        pmid, date, title, abstract, retracted, revised, doi, author, pages, concepts, references
    )
