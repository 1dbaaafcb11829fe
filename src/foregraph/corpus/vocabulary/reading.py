"""Reading a vocabulary of any known kind, whatever its file is called."""

import re
from collections.abc import Callable
from pathlib import Path

import polars as pl

from foregraph.corpus.vocabulary import lists, mesh, obo, umls
from foregraph.errors import InputError
from foregraph.tables.content import byte_blocks
from foregraph.tables.options import TableOptions

_PUBLISHED: dict[bytes, Callable[[Path, str | None], pl.DataFrame]] = {
    # XML names its own encoding.
    rb"\s*<(?s:.*?)\b(Descriptor|Supplemental)RecordSet\b": lambda path, _: mesh.read(path),
    rb"\s*(![^\n]*\s*)*(format-version:|\[Term\])": obo.read,
    rb"\s*C\d{7}\|[A-Z]{3}\|": umls.read,
}


def _top(path: Path) -> bytes:
    # Signatures are ASCII, so byte-order marks and UTF-16's zeros can simply go.
    return next(byte_blocks(path, 4096), b"").replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff")


def is_vocabulary(path: Path) -> bool:
    """Whether a file is MeSH, an OBO ontology or MRCONSO.RRF."""
    top = _top(path)
    return any(re.match(start, top) for start in _PUBLISHED)


def read_vocabulary(path: Path, options: TableOptions | None = None) -> pl.DataFrame:
    """The rows that a file adds to a corpus's vocabulary."""
    if not (top := _top(path)).strip():
        raise InputError(f"{path} is empty, so it gives no vocabulary.")
    for start, read in _PUBLISHED.items():
        if re.match(start, top):
            return read(path, options.encoding if options else None)
    if top.lstrip().startswith((b"<", b"{")):
        raise InputError(
            f"{path} is no vocabulary that foregraph knows: MeSH's XML, an ontology as .obo (not "
            "OWL or JSON), MRCONSO.RRF, or a table with a name column."
        )
    return lists.read(path, options)
