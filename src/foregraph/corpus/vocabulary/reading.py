"""Reading a vocabulary of any known kind, whatever its file is called."""

import re
from collections.abc import Callable
from pathlib import Path

import polars as pl

from foregraph.corpus.vocabulary import lists, mesh, obo, umls
from foregraph.errors import InputError
from foregraph.tables.content import ascii_top
from foregraph.tables.options import TableOptions

_TOP_BYTES = 4096
_PUBLISHED: dict[bytes, Callable[[Path, str | None], pl.DataFrame]] = {
    # XML names its own encoding.
    rb"\s*<(?s:.*?)\b(Descriptor|Supplemental)RecordSet\b": lambda path, _: mesh.read(path),
    rb"\s*(![^\n]*\s*)*(format-version:|\[Term\])": obo.read,
    rb"\s*C\d{7}\|[A-Z]{3}\|": umls.read,
}


def is_vocabulary(path: Path) -> bool:
    """Whether a file is MeSH, an OBO ontology or MRCONSO.RRF."""
    top = ascii_top(path, _TOP_BYTES)
    return any(re.match(start, top) for start in _PUBLISHED)


def read_vocabulary(path: Path, options: TableOptions | None = None) -> pl.DataFrame:
    """The rows that a file adds to a corpus's vocabulary."""
    if not (top := ascii_top(path, _TOP_BYTES)).strip():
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
