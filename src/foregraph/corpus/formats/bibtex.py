"""BibTeX and BibLaTeX."""

import logging
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from bibtexparser.entrypoint import parse_string
from bibtexparser.model import (
    Block,
    DuplicateBlockKeyBlock,
    DuplicateFieldKeyBlock,
    Entry,
    ImplicitComment,
    ParsingFailedBlock,
    String,
)
from pylatexenc.latex2text import LatexNodes2Text

from foregraph.corpus.formats.batch import Batch
from foregraph.corpus.formats.exports import BIBTEX
from foregraph.corpus.formats.records import batches
from foregraph.errors import InputError
from foregraph.tables.content import MAX_RECORD_BYTES, text_blocks, too_long

_START = re.compile(r"(?im)^[ \t\ufeff]*@(?!comment|string|preamble)\w+[ \t]*(?:[{(]|\Z)")
_FIELD = re.compile(r'(?m)^[ \t,]*[\w-]+\s*=\s*[{"]')
_DELIMITER = re.compile(r'(?<!\\)[{}"#]')
_CONTINUATION = "continuation"
_WANTED = set(BIBTEX.names)
_VERBATIM = {*BIBTEX.doi, *BIBTEX.links}
_LATEX = LatexNodes2Text()
# Its warnings would repeat the error that is raised here.
logging.getLogger("bibtexparser").addHandler(logging.NullHandler())


def read(path: Path, encoding: str | None = None) -> Iterator[Batch]:
    return batches(BIBTEX, map(_record, _entries(path, encoding)))


def _whole_entries(path: Path, encoding: str | None) -> Iterator[str]:
    """The text in blocks, each of which ends where an entry starts."""
    rest = ""
    for block in text_blocks(path, encoding):
        text = rest + block
        cut = max((start.start() for start in _START.finditer(text)), default=0)
        yield text[:cut]
        if len(rest := text[cut:]) > MAX_RECORD_BYTES:
            raise too_long(str(path))
    yield rest


def _entries(path: Path, encoding: str | None) -> Iterator[Entry]:
    """The entries, whose wanted fields have lost their delimiters and macros."""
    lines = count = 0
    macros: dict[str, str] = {}

    def damaged(record: int, line: int) -> InputError:
        return InputError(
            f"{path}, record {record} (line {line}): the entry is cut short, or a "
            "brace or a comma is missing. Correct it, or get a fresh copy."
        )

    for text in _whole_entries(path, encoding):
        entries: list[Entry] = []
        for line, block in _blocks(text):
            for field in block.fields if isinstance(block, Entry) else ():
                if field.key.lower() in _WANTED:
                    field.value = _expanded(field.value, macros)
            if isinstance(block, String):
                macros[block.key.lower()] = _expanded(block.value, macros)
            elif isinstance(block, Entry) and block.entry_type == _CONTINUATION and entries:
                entries[-1].fields = [*entries[-1].fields, *block.fields]
            elif isinstance(block, Entry):
                entries.append(block)
            elif isinstance(block, ParsingFailedBlock) or _holds_fields(block):
                raise damaged(count + len(entries) + 1, lines + line + 1)
        count, lines = count + len(entries), lines + text.count("\n")
        if len(entries) < len(_START.findall(text)):
            raise damaged(count + 1, lines + 1)
        yield from entries


def _blocks(text: str, first_line: int = 0) -> Iterator[tuple[int, Block]]:
    """Each block with its line, including the entries and fields that the parser sets aside."""
    for block in parse_string(text, parse_stack=[]).blocks:
        line = first_line + (block.start_line or 0)
        # Scopus gives one key to an author's papers of one year, and repeats some fields.
        while isinstance(block, DuplicateBlockKeyBlock | DuplicateFieldKeyBlock):
            block = block.ignore_error_block  # type: ignore[assignment]
        if isinstance(block, ImplicitComment) and re.match(r",\s*\w", block.comment):
            # A field without its opening brace has ended the entry early.
            yield from _blocks(f"@{_CONTINUATION}{{key{block.comment}", line)
        else:
            yield line, block


def _holds_fields(block: Block) -> bool:
    """What the parser cannot place, it takes for a comment."""
    return isinstance(block, ImplicitComment) and bool(_FIELD.search(block.comment))


def _expanded(value: str, macros: dict[str, str]) -> str:
    """The pieces of a value, which # joins. The parser's own expansion knows only a lone macro.

    A bare word that no @string has defined, such as a month or a year, stands for itself.
    """
    joints, depth, is_quoted = [-1], 0, False
    for sign in _DELIMITER.finditer(value) if "#" in value else ():
        depth += (sign[0] == "{") - (sign[0] == "}")
        is_quoted ^= sign[0] == '"' and not depth
        if sign[0] == "#" and not depth and not is_quoted:
            joints.append(sign.start())
    pieces = (value[start + 1 : end].strip() for start, end in pairwise([*joints, len(value)]))
    return "".join(
        p[1:-1] if p.startswith(("{", '"')) else macros.get(p.lower(), p) for p in pieces
    )


def _record(entry: Entry) -> dict[str, str]:
    record: dict[str, str] = {}
    for field in entry.fields:
        if (name := field.key.lower()) in _WANTED:
            # Only the first author is kept, and the others' accents are slow to convert.
            value = field.value.partition(" and ")[0] if name in BIBTEX.authors else field.value
            text = _plain(value, name in _VERBATIM)
            # Some programs write a field for each keyword.
            adds = name in record and name in BIBTEX.keywords
            record[name] = f"{record[name]}\n{text}" if adds else text
    return record


def _plain(value: str, is_verbatim: bool) -> str:
    """A field's text, without line breaks and LaTeX."""
    text = " ".join(value.split())
    # Converting is slow, and most fields have no command but an escaped sign.
    if is_verbatim or not re.search(r"\\[^&%_#$]", text):
        return re.sub(r"\\([&%_#$])|[{}]", r"\1", text)
    # Databases leave these signs bare, and a bare % would comment out the rest.
    return str(_LATEX.latex_to_text(re.sub(r"(?<!\\)([%&])", r"\\\1", text)))
