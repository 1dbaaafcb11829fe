"""PubTator: its text format, its two bulk tables, and the BioC JSON of its API. None has dates."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import polars as pl

from foregraph.corpus.formats.batch import BATCH_RECORDS, MESH, PUBTATOR, Batch, text_frame
from foregraph.errors import InputError
from foregraph.tables.content import damaged, record_lines

_PASSAGE = re.compile(r"([^|\s]+)\|([ta])\|(.*)")
_MESH_ID = re.compile(r"(?i:mesh:)?([CD]\d{6}(?:\d{3})?)")
_CUT_MESH_ID = re.compile(r"(?:MESH:)?[CD]\d{0,5}|M(?:E(?:S(?:H:?)?)?)?|")
# BioRED's names for the types that PubTator3 names more briefly
_TYPES = {
    "GeneOrGeneProduct": "Gene",
    "DiseaseOrPhenotypicFeature": "Disease",
    "ChemicalEntity": "Chemical",
    "OrganismTaxon": "Species",
}


class _Annotations:
    """Gathers the rows of one batch."""

    def __init__(self, kinds: Collection[str] | None = None) -> None:
        self.texts: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._kinds = kinds
        self._mentions: dict[tuple[str, str], None] = {}
        self._names: list[tuple[str, str | None, str | None]] = []
        self._relations: list[tuple[str, str, str, str]] = []
        self.dropped: Counter[str] = Counter()
        # Text relations give bare ids, whose types are those of the paper's mentions.
        self._bare: dict[tuple[str, str], str] = {}

    @property
    def is_full(self) -> bool:
        return len(self.texts) >= BATCH_RECORDS or len(self._names) >= 40 * BATCH_RECORDS

    def mention(self, paper: str, kind: str | None, ids: str | None, name: str | None) -> list[str]:
        """Note an annotation, which may stand for several concepts or none; return their ids."""
        kind = _TYPES.get(kind or "", kind)
        if self._kinds is not None and kind not in self._kinds:
            self.dropped["annotations of other types"] += 1
            return []
        pieces = _pieces(ids or "")
        self.dropped["annotations without an id"] += not pieces
        names = name.split("|") if name else []
        concepts = []
        for index, piece in enumerate(pieces):
            concept = self._bare.get((paper, piece)) if kind is None else None
            concept = concept or _concept_id(kind, piece)
            self._bare[paper, piece] = concept
            self._mentions[paper, concept] = None
            # The words of "renal and hepatic failure" are the name of neither disease.
            fits = len(names) == len(pieces) or (names and len(pieces) == 1)
            self._names.append((concept, names[index] if fits else None, kind))
            concepts.append(concept)
        return concepts

    def relation(self, paper: str, kind: str, sources: list[str], targets: list[str]) -> None:
        self.dropped["relations without two usable concepts"] += not (sources and targets)
        self._relations += [(s, t, paper, kind.lower()) for s in sources for t in targets]

    def batch(self) -> Batch:
        papers = [(paper, text.get("t"), text.get("a")) for paper, text in self.texts.items()]
        commonest = pl.all().drop_nulls().mode().min()
        return Batch.of(
            PUBTATOR,
            self.dropped,
            papers=text_frame(papers, "id", "title", "abstract"),
            mentions=text_frame(self._mentions, "paper", "concept"),
            concepts=text_frame(self._names, "id", "name", "type").group_by("id").agg(commonest),
            relations=text_frame(self._relations, "source", "target", "paper", "relation"),
        )


@lru_cache(maxsize=100_000)
def _pieces(ids: str) -> tuple[str, ...]:
    # A variant's id, such as tmVar:p|SUB|V|600|E;HGVS:p.V600E, is one id despite its separators.
    is_variant = re.search(r"\|(SUB|DEL|INS|INDEL|DUP|FS|Allele)\||HGVS:", ids)
    pieces = [ids] if is_variant else re.split(r"[|;,]", ids)
    return tuple(piece for piece in map(str.strip, pieces) if piece not in ("", "-", "-1", "None"))


@lru_cache(maxsize=100_000)
def _concept_id(kind: str | None, text: str) -> str:
    if found := _MESH_ID.fullmatch(text):
        return MESH + found[1]
    # A gene and a species may have the same number.
    return f"{kind}:{text}" if kind and text.isdecimal() else text


def read(path: Path, encoding: str | None = None) -> Iterator[Batch]:
    annotations, paper = _Annotations(), None
    for number, line in enumerate(record_lines(path, encoding), 1):
        if not line.strip():
            continue
        if annotations.is_full and paper != re.split(r"[|\t]", line, maxsplit=1)[0]:
            yield annotations.batch()
            annotations = _Annotations()
        paper = _add_line(line.removesuffix("\n"), annotations)
        if paper is None and line.endswith("\n") and re.match(r"[^|\s]+[|\t]", line):
            paper = re.split(r"[|\t]", line, maxsplit=1)[0]
            annotations.dropped["PubTator lines of no known form"] += 1
        if paper is None or not (line.endswith("\n") or _looks_whole(line)):
            raise damaged(
                f"{path}, line {number}: {line.strip()[:60]!r} is not a whole title, abstract, "
                "annotation or relation"
            )
    yield annotations.batch()


def _looks_whole(last_line: str) -> bool:
    if _PASSAGE.match(last_line):
        return last_line.rstrip()[-1] in ".?!)]"
    if re.fullmatch(r"[^\t]+\t\d+\t\d+\t[^\t]*\t[^\t]*", last_line):
        return False  # an annotation that stops before its id
    return not _CUT_MESH_ID.fullmatch(re.split(r"[|\t]", last_line)[-1])


def _add_line(line: str, annotations: _Annotations) -> str | None:
    """Take one line and return its paper, or None if it has no known form."""
    if passage := _PASSAGE.match(line):
        annotations.texts[passage[1]][passage[2]] = passage[3]
        return passage[1]
    paper, *cells = line.split("\t")
    is_mention = len(cells) >= 4 and cells[0].isdecimal() and cells[1].isdecimal()
    if is_mention:
        ids, parts = [*cells[4:], "", ""][:2]
        # The last cell names the parts of a composite mention, or else holds another id.
        is_composite = len(_pieces(ids)) > 1 and "|" in parts
        annotations.mention(paper, cells[3], ids, parts if is_composite else cells[2])
    elif len(cells) not in (3, 4) or cells[0].isdecimal():
        return None
    elif len(cells) == 4 and paper not in annotations.texts:  # the bulk table of entities
        annotations.mention(paper, cells[0], cells[1], cells[2])
    elif any(" " in cell.strip() for cell in cells[:3]):
        return None  # prose, where a relation has a type and two ids
    else:
        ends = []
        for cell in cells[1:3]:
            typed = re.fullmatch(r"([A-Z][a-z][A-Za-z]+|SNP|DNAMutation)\|(.*)", cell)
            kind, ids = typed.groups() if typed else (None, cell)
            ends.append(annotations.mention(paper, kind, ids, None))
        annotations.relation(paper, cells[0], *ends)
    return paper


def parse_bioc(content: bytes, name: str, kinds: Collection[str] | None = None) -> Batch:
    """An export from the API, keeping only annotations of the given kinds."""
    annotations = _Annotations(kinds)

    def add(paper: str, facts: dict[str, Any], text: str | None = None) -> list[str]:
        ids, label = str(facts.get("identifier") or ""), str(facts.get("name") or "")
        # Where PubTator has no name, it repeats the id.
        named = label if label and label not in ids else text
        return annotations.mention(paper, facts.get("type", ""), ids, named)

    try:
        for document in json.loads(content)["PubTator3"]:
            paper = str(document.get("pmid") or document["id"])
            for passage in document["passages"]:
                part = {"title": "t", "abstract": "a"}.get(passage["infons"].get("type"), "")
                annotations.texts[paper].setdefault(part, passage.get("text"))
                for annotation in passage.get("annotations", ()):
                    add(paper, annotation["infons"], annotation.get("text"))
            for relation in document.get("relations") or ():
                facts = relation["infons"]
                ends = add(paper, facts["role1"]), add(paper, facts["role2"])
                annotations.relation(paper, facts["type"], *ends)
        return annotations.batch()
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{name} is cut short or is not PubTator3's JSON ({reason}).") from error
