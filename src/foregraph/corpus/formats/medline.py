"""MEDLINE text, which PubMed saves as .nbib ("Citation manager") or .txt ("PubMed" format)."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from foregraph.corpus.formats.articles import RETRACTED_TYPES, Article, Articles
from foregraph.corpus.formats.batch import BATCH_RECORDS, MEDLINE, Batch
from foregraph.corpus.formats.dates import chapter_date, citation_date, first_public
from foregraph.errors import InputError
from foregraph.tables.content import MAX_RECORD_BYTES, damaged, record_lines, too_long

Fields = defaultdict[str, list[str]]

_FIELD = re.compile(r"([A-Z][A-Z0-9 ]{3})-(.*)")
_SUBSTANCE = re.compile(r"[^(]*\((.+)\)")  # a registry number, then the name in brackets


def read(path: Path, encoding: str | None = None) -> Iterator[Batch]:
    articles = Articles(MEDLINE)
    for fields in _records(path, encoding):
        articles.add(_article(fields, articles))
        if len(articles) >= BATCH_RECORDS:
            yield articles.batch()
            articles = Articles(MEDLINE)
    yield articles.batch()


def _records(path: Path, encoding: str | None) -> Iterator[Fields]:
    fields: Fields = defaultdict(list)
    values: list[str] = []
    wrapped: list[str] = []  # the lines of the latest field
    start, size, ended_with_source = 0, 0, False
    for number, line in enumerate(record_lines(path, encoding), 1):
        if (size := size + len(line)) > MAX_RECORD_BYTES:
            raise too_long(f"{path}, line {start}")
        if not (text := line.strip()):
            continue
        if line[0] in " \t" and wrapped:
            wrapped.append(text)
            continue
        values.append(" ".join(wrapped))
        found = _FIELD.match(line)
        if found is None or not (fields or found[1] == "PMID"):
            raise damaged(
                f"{path}, line {number}: {text[:60]!r} is not a field of a MEDLINE record"
            )
        if found[1] == "PMID":
            if not found[2].strip().isdecimal():
                raise InputError(f"{path}, line {number}: a PMID must be a number.")
            if fields:
                ended_with_source = "SO" in fields
                yield fields
            fields, start, size = defaultdict(list), number, 0
        values, wrapped = fields[found[1].rstrip()], [found[2].strip()]
    values.append(" ".join(wrapped))
    # PubMed closes a journal's record with its source, SO, and gives every record an owner.
    is_from_pubmed = ended_with_source or (fields["OWN"] and not line.endswith("\n"))
    if is_from_pubmed and not (fields["SO"] or fields["BTI"]):
        raise InputError(
            f"{path}, line {start}: the record that starts here has no SO line, so the file is "
            "cut short. Get a fresh copy."
        )
    yield fields


def _article(fields: Fields, articles: Articles) -> Article:
    def first(tag: str) -> str | None:
        return fields[tag][0] if fields[tag] else None

    def marked(mark: str, *tags: str) -> str | None:
        values = (text for tag in tags for text in fields[tag] if text.endswith(mark))
        return next((text.removesuffix(mark) for text in values), None)

    headings = [text.partition("/")[0].strip("* ") for text in fields["MH"]]
    substances = [found[1] for text in fields["RN"] if (found := _SUBSTANCE.fullmatch(text))]
    # Supplementary diseases and protocols are listed with the substances, with no number.
    others = [text for text in fields["RN"] if not _SUBSTANCE.fullmatch(text)] + fields["NM"]
    concepts = [name for name in headings + substances + others if name]
    articles.names.update(zip(concepts, concepts, strict=True))
    articles.types.update(dict.fromkeys(substances, "Chemical"))
    is_retracted = fields["RIN"] or fields["ROF"] or RETRACTED_TYPES.intersection(fields["PT"])
    if fields["CTDT"] or (fields["BTI"] and fields["TI"]):
        date = chapter_date(first("CTDT"), first("EDAT"), first("DP"))
    else:
        date = first_public(first("DP"), first("DEP"), first("EDAT"), marked("[accepted]", "PHST"))
    return Article(
        id=fields["PMID"][0],
        date=date,
        title=first("TI") or first("BTI"),
        abstract=" ".join(fields["AB"]),
        retracted="true" if is_retracted else None,
        revised=citation_date(first("LR")),
        doi=marked("[doi]", "LID", "AID"),
        first_author=(first("FAU") or first("AU") or "").partition(",")[0],
        pages=first("PG"),
        concepts=concepts,
        references=[],
    )
