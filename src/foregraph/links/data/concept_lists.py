"""A user's list of concepts: names typed one by one, a file, or a data frame."""

import csv
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from foregraph.errors import InputError
from foregraph.files import checksum
from foregraph.tables.content import text_lines
from foregraph.tables.header import MissingColumnError
from foregraph.tables.options import TableOptions
from foregraph.tables.read import read_table

# A name or an id; a `Path` or a data frame that lists some; or several of these.
ConceptList = Any
_COLUMNS = ("concept", "id", "name")


def read_concepts(
    given: ConceptList, options: TableOptions | None, checksums: dict[str, str]
) -> list[str]:
    """The names and ids given, once each. Each file's SHA-256 is added to `checksums`."""
    if given is None:
        return []
    if isinstance(given, os.PathLike) or hasattr(given, "columns"):
        names = _listed(given, options)
        if isinstance(given, os.PathLike):
            checksums[str(given)] = checksum(Path(given))
    elif isinstance(given, Iterable) and not isinstance(given, str):
        names = [name for part in given for name in read_concepts(part, options, checksums)]
    else:
        names = [str(given).strip()]
    return list(dict.fromkeys(names))


def _listed(source: Any, options: TableOptions | None) -> list[str]:
    """A table's concept, id or name column; or the lines of a file with no such header."""
    for column in _COLUMNS:
        with suppress(MissingColumnError):
            table = read_table(source, [column], options=options, name="the list of concepts")
            return table.text(column).to_list()
    is_file = isinstance(source, os.PathLike)
    if not is_file or Path(source).suffix.lower() in (".xlsx", ".parquet"):
        raise InputError(
            f"{source if is_file else 'The list of concepts'} has no column named concept, id or "
            "name. Add that header, or say which it is: --column concept=NAME"
        )
    lines = (
        line.strip() for line in text_lines(Path(source), options.encoding if options else None)
    )
    # A spreadsheet quotes a name that holds a comma, and an editor does not.
    cells = (next(csv.reader([line]))[0] if line.startswith('"') else line for line in lines)
    names = [name for cell in cells if (name := cell.strip(" \t,;"))]
    if not names:
        raise InputError(f"{source} lists no concepts.")
    return names
