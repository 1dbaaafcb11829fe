"""EasyTPP's JSON files, as a table of events."""

import json
from dataclasses import replace
from pathlib import Path

import polars as pl

from foregraph.errors import InputError
from foregraph.files import checksum
from foregraph.tables.content import decode, read_bytes
from foregraph.tables.read import read_table
from foregraph.tables.table import Table

SUFFIXES = (".json", ".jsonl", ".json.gz", ".jsonl.gz")
_TIMES, _TYPES = "time_since_start", "type_event"


def _listed(values: object) -> list[object]:
    if not isinstance(values, list):
        raise TypeError
    return values


def _cell(value: object) -> str | None:
    """A JSON value as a table would hold it. To JSON, 3.0 and 3 are one number."""
    if isinstance(value, list | dict):
        raise TypeError
    if value is None:
        return None
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def read_easytpp(path: Path, encoding: str | None = None) -> Table:
    """Read a list of records, or one a line, each holding a sequence's times and types."""
    content = read_bytes(path)
    text = decode(content, str(path), encoding).strip()
    try:
        lines = filter(str.strip, text.splitlines())
        records = json.loads(text) if text.startswith("[") else [*map(json.loads, lines)]
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}).") from error
    rows, names = [], set()
    for index, record in enumerate(records):
        try:
            name = _cell(record.get("seq_idx", index))
            pairs = zip(_listed(record[_TIMES]), _listed(record[_TYPES]), strict=True)
            rows += [(name, _cell(time), _cell(kind)) for time, kind in pairs]
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{path}, record {index + 1}: EasyTPP's format needs the lists {_TIMES} and "
                f"{_TYPES}, of one length."
            ) from error
        if name in names:
            raise InputError(f"{path}, record {index + 1}: the seq_idx {name} is used twice.")
        names.add(name)
    if not rows:
        raise InputError(f"{path} holds no events.")
    frame = pl.DataFrame(rows, dict.fromkeys(["sequence", "time", "type"], pl.String), orient="row")
    table = read_table(frame, frame.columns, name=str(path))
    return replace(table, checksums={str(path): checksum(content)})
