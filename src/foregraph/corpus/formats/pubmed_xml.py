"""PubMed XML: efetch results, and the baseline and update files."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from lxml import etree

from foregraph.corpus.formats.articles import RETRACTED_TYPES, Article, Articles
from foregraph.corpus.formats.batch import BATCH_RECORDS, MESH, PUBMED, Batch
from foregraph.corpus.formats.dates import citation_date, first_public
from foregraph.errors import InputError
from foregraph.tables.content import MAX_RECORD_BYTES, byte_blocks, too_long

Element = Any
# Never add collect_ids=False: it makes libxml2 load the DTD.
SAFE_PARSING = {"resolve_entities": False, "load_dtd": False, "no_network": True}

_ROOTS = ("PubmedArticleSet", "PubmedBookArticleSet")
_HEADINGS = {"DescriptorName", "NameOfSubstance", "SupplMeshName"}
_WANTED = (
    *_HEADINGS,
    *("PMID", "DateRevised", "PubDate", "ArticleDate", "History", "ArticleTitle", "BookTitle"),
    *("Abstract", "PublicationType", "CommentsCorrections", "Reference", "VernacularTitle"),
)
_FEED_BYTES = 128_000  # small enough for the tree to stay in the processor's cache


def read(path: Path) -> Iterator[Batch]:
    return parse(byte_blocks(path, _FEED_BYTES), str(path))


def parse(blocks: Iterable[bytes], name: str) -> Iterator[Batch]:
    articles = Articles(PUBMED, MESH)
    for record in _records(blocks, name):
        is_deletion = record.tag in ("DeleteCitation", "DeleteDocument")
        if record.tag in ("PubmedArticle", "PubmedBookArticle"):
            articles.add(_article(record, articles, name))
        elif not is_deletion:
            articles.dropped["XML elements that are not articles"] += 1
        if is_deletion or len(articles) >= BATCH_RECORDS:
            yield articles.batch()
            articles = Articles(PUBMED, MESH)
        if is_deletion:
            yield Batch(deleted=[_text(pmid).strip() for pmid in record.iter("PMID")])
    yield articles.batch()


def _records(blocks: Iterable[bytes], name: str) -> Iterator[Element]:
    """The root's children, each freed once it has been used."""
    parser = etree.XMLPullParser(
        ["start"], tag=_ROOTS, remove_comments=True, remove_pis=True, **SAFE_PARSING
    )
    root, unfinished = None, 0
    try:
        for block in blocks:
            parser.feed(block)
            for _, element in parser.read_events():
                root = _checked(element, name) if root is None else root
            unfinished += len(block)
            if root is not None and len(root) > 1:
                yield from root[:-1]
                del root[:-1]
                unfinished = 0
            if unfinished > MAX_RECORD_BYTES:
                raise too_long(name)
        yield from _checked(parser.close(), name)
    except etree.XMLSyntaxError as error:
        for _, element in parser.read_events():  # runaway entities stop the parser at once
            _checked(element, name)
        raise InputError(
            f"{name}, line {error.lineno}: the XML is cut short or malformed ({error.msg}). "
            "Get a fresh copy."
        ) from error


def _checked(root: Element, name: str) -> Element:
    if root.tag not in _ROOTS:
        problem = f": {reason[:200]}" if (reason := root.findtext(".//ERROR")) else ""
        raise InputError(f"{name} is XML, but holds {root.tag} and not PubmedArticleSet{problem}.")
    declared = root.getroottree().docinfo.internalDTD
    if declared is not None and declared.entities():
        raise InputError(f"{name} declares XML entities, which PubMed's files never do.")
    return root


def _text(element: Element) -> str:
    """All the text, including what is inside <i>, <sub> or MathML."""
    return "".join(element.itertext()) if len(element) else element.text or ""


def _date(element: Element) -> str:
    return " ".join([part.text or "" for part in element[:3]])


def _abstract(element: Element) -> str:
    return " ".join(
        f"{label}: {_text(part)}" if (label := part.get("Label")) else _text(part)
        for part in element
        if part.tag == "AbstractText"
    )


def _article(record: Element, articles: Articles, name: str) -> Article:
    """Read a record in one pass over the wanted elements, which is where the time goes."""
    pmid = title = abstract = retracted = revised = issue = online = entered = None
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
                names[concept] = _text(element)
            if tag != "DescriptorName":
                articles.types[concept] = element.get("Type", "Chemical")
        elif tag == "Reference":
            for cited in element.iter("ArticleId"):
                if cited.get("IdType", "pubmed") == "pubmed" and (key := _text(cited).strip()):
                    references.append(key)
                    break
            else:
                articles.dropped["references without a PMID"] += 1
        elif tag == "PublicationType":
            if element.text in RETRACTED_TYPES or element.get("UI") == "D016441":
                retracted = "true"
        elif tag == "PMID":
            pmid = pmid or _text(element).strip()  # later ones belong to comments
        elif tag == "PubDate":
            issue = _date(element)
        elif tag == "DateRevised":
            revised = citation_date(_date(element))
        elif tag == "History":
            for step in element:
                if step.get("PubStatus") == "entrez":
                    entered = _date(step)
        elif tag in ("ArticleTitle", "BookTitle"):
            title = _text(element) or title  # a chapter's title follows its book's
        elif tag == "VernacularTitle":
            title = title or _text(element)
        elif tag == "Abstract":
            abstract = _abstract(element)
        elif tag == "ArticleDate":
            online = online or _date(element)
        elif element.get("RefType") in ("RetractionIn", "RetractionOf"):
            retracted = "true"
    if not pmid:
        raise InputError(f"{name}, line {record.sourceline}: this record has no PMID.")
    date = first_public(issue, online, entered)
    return Article(pmid, date, title, abstract, retracted, revised, concepts, references)
