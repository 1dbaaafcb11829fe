"""RIS and Web of Science's own exports, whose fields have tags of two letters."""

import re
from collections.abc import Iterator
from pathlib import Path

import rispy

from foregraph.corpus.formats.batch import Batch
from foregraph.corpus.formats.dates import YEAR_CELL
from foregraph.corpus.formats.exports import RIS, WEB_OF_SCIENCE, Export
from foregraph.corpus.formats.records import batches
from foregraph.errors import InputError
from foregraph.tables.content import MAX_RECORD_BYTES, damaged, text_blocks, text_lines, too_long

Record = dict[str, str]

_RIS_END = re.compile(r"\nER( {1,2}-)[ \t]*(?=\n|\Z)")
# A tag that an editor or a web page has given other spaces or another dash
_RIS_RETYPED = re.compile(r"\n([A-Z][A-Z0-9])(?!  -\s)[ \xa0]{2}[-–—][ \xa0]?")
_RIS_TAG = re.compile(r"\n([A-Z][A-Z0-9]) {1,2}-(?: |(?=\n)|\Z)")
_WOS_END = re.compile(r"\nER()[ \t]*(?=\n|\Z)")
_WOS_TAG = re.compile(r"\n(?!FN|VR|EF)[A-Z][A-Z0-9]\b")
_CITED_REFERENCES = re.compile(r"\nCR .*(?:\n  .*)*")  # most of a full record's lines


def read_ris(path: Path, encoding: str | None = None) -> Iterator[Batch]:
    parser = _parser(rispy.RisParser, RIS, "TY")

    def records() -> Iterator[Record]:
        for place, text, dash in _texts(path, encoding, _RIS_END, _RIS_TAG):
            text = _RIS_RETYPED.sub(r"\n\1  - ", text)
            if dash == " -":  # a program that writes one space where the standard has two
                text = _RIS_TAG.sub(r"\n\1  - ", text)
            if text.count("\nTY  -") > 1:
                raise _unended(place)
            # rispy skips all that comes before TY, which need not be first.
            values = _parsed(parser, "TY  - ", text, "ER  - ", place)
            yield {tag: "\n".join(lines) for tag, lines in values.items()}

    return batches(RIS, records())


def read_wos(path: Path, encoding: str | None = None) -> Iterator[Batch]:
    parser = _parser(rispy.WokParser, WEB_OF_SCIENCE, "PT")

    def records() -> Iterator[Record]:
        for place, text, _ in _texts(path, encoding, _WOS_END, _WOS_TAG):
            if text.count("\nPT ") > 1:
                raise _unended(place)
            values = _parsed(parser, "PT ", _CITED_REFERENCES.sub("", text), "ER", place)
            # Authors have a line each, and any other field is wrapped.
            record = {tag: ("\n" if tag == "au" else " ").join(v) for tag, v in values.items()}
            yield _year_checked(record, place)

    return batches(WEB_OF_SCIENCE, records())


def read_wos_tabs(path: Path, encoding: str | None = None) -> Iterator[Batch]:
    """The tab-delimited export is no CSV: a quotation mark in it is only text."""

    def records() -> Iterator[Record]:
        tags: list[str] = []
        for number, line in enumerate(text_lines(path, encoding), 1):
            if not line.strip():
                continue
            cells = line.lstrip("\ufeff").rstrip("\n").split("\t")
            if not tags or cells[0] == "PT":  # joined files repeat their header
                tags = line.lstrip("\ufeff").lower().rstrip().split("\t")
            elif len(cells) < len(tags) or any(map(str.strip, cells[len(tags) :])):
                raise damaged(
                    f"{path}, line {number}: this record has {len(cells)} fields, and the header "
                    f"{len(tags)}"
                )
            else:
                record = dict(zip(tags, map(_unquoted, cells), strict=False))
                yield _year_checked(record, f"{path}, line {number}")

    return batches(WEB_OF_SCIENCE, records())


def _year_checked(record: Record, place: str) -> Record:
    """Web of Science writes a year or nothing, where a reference manager may say "in press"."""
    year = record.get("py", "").strip()
    if year and not re.search(YEAR_CELL, year):
        raise InputError(
            f"{place}: PY is {year[:40]!r}, and a year is needed. Correct it, or leave it empty."
        )
    return record


def _unquoted(cell: str) -> str:
    """A cell without the quotation marks that a spreadsheet adds when it saves the file again."""
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
    if is_quoted and '"' not in cell[1:-1].replace('""', ""):
        return cell[1:-1].replace('""', '"')
    return cell


def _parser(kind: type[rispy.RisParser], export: Export, start: str) -> rispy.RisParser:
    """A parser that gives each wanted tag's lines as a list."""
    tags = {name.upper(): name for name in export.names}
    return kind(
        mapping=tags | {start: start},
        list_tags=[*tags],
        delimiter_tags_mapping={},
        skip_unknown_tags=True,
    )


def _parsed(
    parser: rispy.RisParser, start: str, text: str, end: str, place: str
) -> dict[str, list[str]]:
    found = parser.parse_lines(iter([start, *filter(None, text.split("\n")), end]))
    if len(found) != 1 or len(found[0]) == 1:
        raise damaged(f"{place}: this is not one whole record")
    return {tag: lines for tag, lines in found[0].items() if isinstance(lines, list)}


def _texts(
    path: Path, encoding: str | None, end: re.Pattern[str], tag: re.Pattern[str]
) -> Iterator[tuple[str, str, str]]:
    """Each record's place, its text, and how its closing line was spelled.

    Records are cut out here because rispy drops one that does not end, without a word.
    """
    rest, line, number = "\n", 0, 0

    def place(text: str) -> str:
        start = tag.search(text)
        skipped = text.count("\n", 0, start.start() + 1) if start else 1
        return f"{path}, record {number + 1} (line {line + skipped})"

    for block in text_blocks(path, encoding):
        # Files that have been joined end to end have a byte-order mark at each joint.
        *pieces, rest = end.split(rest + block.replace("\ufeff", ""))
        for text, spelling in zip(pieces[::2], pieces[1::2], strict=True):
            yield place(text), text, spelling
            line, number = line + text.count("\n") + 1, number + 1
        if len(rest) > MAX_RECORD_BYTES:
            raise too_long(place(rest))
    if tag.search(rest) or re.fullmatch(r"\s*[TP][YT]? *", rest):
        raise _unended(place(rest))


def _unended(place: str) -> InputError:
    return damaged(f"{place}: the record has no closing ER line")
