"""OpenAlex's works as JSON (one work, a list, or pages of the API) or as JSON Lines."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from foregraph.corpus.formats.batch import Batch
from foregraph.corpus.formats.exports import OPENALEX
from foregraph.corpus.formats.records import batches
from foregraph.errors import InputError
from foregraph.tables.content import ascii_top, decode, read_bytes, text_lines

_PATHS = {name: name.split(".") for name in OPENALEX.names}
# A whole object on the first line, and another after it
_JSON_LINES = re.compile(rb"\W*\{.*\}\s*[\r\n]\s*\{")


class _Work(dict[str, str]):
    """The wanted fields of a work, which take a tenth of its memory."""


def read(path: Path, encoding: str | None = None) -> Iterator[Batch]:
    return batches(OPENALEX, _works(path, encoding))


def _works(path: Path, encoding: str | None) -> Iterator[_Work]:
    top = ascii_top(path, 4_000_000)
    is_lines = _JSON_LINES.match(top) and not re.match(rb"[^{]*\[", top)
    texts = (
        text_lines(path, encoding) if is_lines else [decode(read_bytes(path), str(path), encoding)]
    )
    count = 0

    def shortened(found: dict[str, Any]) -> object:
        nonlocal count
        if not _is_work(found):
            return found
        count += 1
        return _work(found)

    decoder = json.JSONDecoder(object_hook=shortened)
    for line, text in enumerate(texts):
        try:
            if text.strip():
                yield from _listed(decoder.decode(text))
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            where = line + (1 if is_lines else getattr(error, "lineno", 1))
            raise InputError(
                f"{path}, record {count + 1} (line {where}): the JSON is cut short or does not "
                f"hold OpenAlex's works ({getattr(error, 'msg', error)}). Get a fresh copy."
            ) from error


def _is_work(found: dict[str, Any]) -> bool:
    key = found.get("id")
    has_id = isinstance(key, str) and re.fullmatch(r"(https://openalex\.org/)?W\d+", key)
    return bool(has_id) or ("publication_year" in found and isinstance(found.get("title"), str))


def _listed(value: object) -> Iterator[_Work]:
    if isinstance(value, _Work):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _listed(item)
    elif isinstance(value, dict) and "results" in value:
        yield from _listed(value["results"])
    else:
        raise ValueError("it has no work's id")


def _work(found: dict[str, Any]) -> _Work:
    work = _Work({name: "\n".join(_values(found, path)) for name, path in _PATHS.items()})
    # OpenAlex may not publish an abstract as text, so it gives each word's positions.
    positions = found.get("abstract_inverted_index") or {}
    words = sorted((place, word) for word, places in positions.items() for place in places)
    work["abstract"] = work["abstract"] or " ".join(word for _, word in words)
    return work


def _values(value: Any, path: list[str]) -> list[str]:
    if isinstance(value, list):
        return [text for item in value for text in _values(item, path)]
    if isinstance(value, dict):
        return _values(value.get(path[0]), path[1:]) if path else []
    return [] if value is None or path else [str(value)]
