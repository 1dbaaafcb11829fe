"""The records of an XML file of any size, read without its DTD or any entity."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from lxml import etree

from foregraph.errors import InputError
from foregraph.tables.content import MAX_RECORD_BYTES, too_long

Element = Any
# Never add collect_ids=False: it makes libxml2 load the DTD.
SAFE_PARSING = {"resolve_entities": False, "load_dtd": False, "no_network": True}
FEED_BYTES = 128_000  # small enough for the tree to stay in the processor's cache


def xml_records(blocks: Iterable[bytes], name: str, parents: Sequence[str]) -> Iterator[Element]:
    """The children of the first element with one of these tags, each freed once it is used."""
    parser = etree.XMLPullParser(
        ["start"], tag=parents, remove_comments=True, remove_pis=True, **SAFE_PARSING
    )
    parent, unfinished, done = None, 0, 0
    try:
        for block in blocks:
            parser.feed(block)
            for _, element in parser.read_events():
                parent = _without_entities(element, name) if parent is None else parent
            unfinished += len(block)
            if parent is not None and len(parent) > 1:
                yield from parent[:-1]
                done += len(parent) - 1
                del parent[:-1]
                unfinished = 0
            if unfinished > MAX_RECORD_BYTES:
                raise too_long(name)
        root = parser.close()
    except etree.XMLSyntaxError as error:
        for _, element in parser.read_events():  # runaway entities stop the parser at once
            parent = _without_entities(element, name)
        record = max(1, done + (0 if parent is None else len(parent)))
        raise InputError(
            f"{name}, line {error.lineno}, record {record}: the XML is cut short or malformed "
            f"({error.msg}). Get a fresh copy."
        ) from error
    if parent is None:
        problem = f": {reason[:200]}" if (reason := root.findtext(".//ERROR")) else ""
        raise InputError(
            f"{name} is XML, but holds {root.tag} and not PubMed's or EndNote's records{problem}."
        )
    yield from parent


def _without_entities(element: Element, name: str) -> Element:
    declared = element.getroottree().docinfo.internalDTD
    if declared is not None and declared.entities():
        raise InputError(f"{name} declares XML entities, which no export of literature does.")
    return element


def all_text(element: Element) -> str:
    """An element's text, including what is inside <i>, <style> or MathML."""
    return "".join(element.itertext()) if len(element) else element.text or ""
