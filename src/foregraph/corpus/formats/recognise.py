"""Tells a file's format from its first lines, whatever its name."""

import re
from collections.abc import Iterator
from pathlib import Path

from foregraph.corpus.formats import medline, pubmed_xml, pubtator, semmeddb, tabular
from foregraph.corpus.formats.batch import Batch
from foregraph.errors import InputError
from foregraph.tables.content import byte_blocks, read_bytes
from foregraph.tables.options import TableOptions

_NEXT_CELL = rb"[,;\t] ?"
_SIGNATURES = {
    "xml": rb"<",
    "medline": rb"PMID- ",
    "pubtator": rb"[^|\s]+\|t\||\d+\t[A-Za-z_]+\t[^\t\n]*\t",
    "bioc": rb'\{\s*"PubTator3"',
    "mrconso": rb"C\d{7}\|[A-Z]{3}\|",
    "predications": rb'(?i)"?PREDICATION_ID"?,|("?\d+"?,){3}"?[a-z_]+"?,'.replace(b",", _NEXT_CELL),
    "citations": (
        rb'(?i)"?PMID"?,"?ISSN"?,"?DP|"?\d+"?,("?[\dX-]*"?|\\N),.*,"?\d{4}"?(\r|\n|$)'
    ).replace(b",", _NEXT_CELL),
}


def recognise(path: Path) -> str:
    """One of the names in `_SIGNATURES`, or "table"."""
    # Signatures are ASCII, so byte-order marks and UTF-16's zeros can simply go.
    top = next(byte_blocks(path, 4096), b"").replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff")
    if not top.strip():
        raise InputError(f"{path} is empty.")
    matching = (name for name, start in _SIGNATURES.items() if re.match(start, top.lstrip()))
    return next(matching, "table")


def read_file(
    path: Path, options: TableOptions | None = None, *, keep_negated: bool = False
) -> Iterator[Batch]:
    """The records in a literature file of any known format."""
    options = options or TableOptions()
    match recognise(path):
        case "xml":
            return pubmed_xml.read(path)
        case "medline":
            return medline.read(path, options.encoding)
        case "pubtator":
            return pubtator.read(path, options.encoding)
        case "bioc":
            return iter([pubtator.parse_bioc(read_bytes(path), str(path))])
        case "predications":
            return semmeddb.read_predications(path, options, keep_negated=keep_negated)
        case "citations":
            return semmeddb.read_citations(path, options)
        case _:
            return tabular.read(path, options)
