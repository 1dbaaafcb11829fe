"""Tells a file's format from its first lines, whatever its name."""

import re
from collections.abc import Iterator
from pathlib import Path

from foregraph.corpus.formats import (
    endnote,
    medline,
    openalex,
    pubmed_xml,
    pubtator,
    ris_wos,
    semmeddb,
    tabular,
)
from foregraph.corpus.formats.batch import Batch
from foregraph.errors import InputError
from foregraph.tables.content import ascii_top, read_bytes
from foregraph.tables.options import TableOptions

_NEXT_CELL = rb"[,;\t] ?"
_SIGNATURES = {
    "endnote": rb"(?s)(<[?!].*?>\s*)*(<xml>\s*)?<records\b",
    "xml": rb"<",
    "medline": rb"PMID- ",
    "pubtator": rb"[^|\s]+\|t\||\d+\t[A-Za-z_]+\t[^\t\n]*\t",
    "bioc": rb'\{\s*"PubTator3"',
    "openalex": rb'(\[\s*)*\{\s*"|\[\s*\]\s*$',
    "wos": rb"FN .*\s+VR |PT [A-Z]\s*[\r\n]",
    "wos tabs": rb"PT\t(\w\w\t)*TI\b",
    "predications": rb'(?i)"?PREDICATION_ID"?,|("?\d+"?,){3}"?[a-z_]+"?,'.replace(b",", _NEXT_CELL),
    "citations": (
        rb'(?i)"?PMID"?,"?ISSN"?,"?DP|"?\d+"?,("?[\dX-]*"?|\\N),.*,"?\d{4}"?(\r|\n|$)'
    ).replace(b",", _NEXT_CELL),
    # These two may follow some lines of free text.
    "ris": rb"(?s)(.*[\r\n])?TY {1,2}- ?\w|[A-Z][A-Z0-9]  - ",
    "bibtex": rb"(?s)(.*[\r\n])?[ \t]*@[A-Za-z]+[ \t]*[{(]",
}
# A table's cell may quote a record of another format.
_TABLE_HEADER = re.compile(rb'(?i)([^\r\n]*[,;\t])?"?(title|abstract)"?[,;\t\r\n]')


def recognise(path: Path) -> str:
    """One of the names in `_SIGNATURES`, or "table"."""
    top = ascii_top(path, 32_768)
    if not top.strip():
        raise InputError(f"{path} is empty.")
    matching = (name for name, start in _SIGNATURES.items() if re.match(start, top.lstrip()))
    found = next(matching, "table")
    return "table" if found in ("ris", "bibtex") and _TABLE_HEADER.match(top) else found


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
        case "endnote":
            return endnote.read(path)
        case "openalex":
            return openalex.read(path, options.encoding)
        case "ris":
            return ris_wos.read_ris(path, options.encoding)
        case "wos":
            return ris_wos.read_wos(path, options.encoding)
        case "wos tabs":
            return ris_wos.read_wos_tabs(path, options.encoding)
        case "bibtex":
            from foregraph.corpus.formats import bibtex  # whose libraries are slow to load

            return bibtex.read(path, options.encoding)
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
