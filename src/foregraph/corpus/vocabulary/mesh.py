"""MeSH as NLM publishes it in XML: descriptors, and supplementary concepts."""

from pathlib import Path

import polars as pl
from lxml import etree

from foregraph.corpus.formats.batch import MESH
from foregraph.corpus.formats.xml_records import FEED_BYTES, xml_records
from foregraph.corpus.vocabulary.vocabulary import MESH_SOURCE, entries
from foregraph.errors import InputError
from foregraph.run import log
from foregraph.tables.content import byte_blocks, damaged

# The branches of the tree that each type covers. A concept's first type is the one that is shown.
BRANCHES = {
    "Disease": ["C", "F03"],
    "Chemical": ["D"],
    "Symptom": ["C23.888"],
    "Protein": ["D12.776", "D08.811"],
    "Treatment": ["E02", "E04"],
    "Anatomy": ["A"],
    "Organism": ["B"],
    "Process": ["G"],
    "Technique": ["E01", "E03", "E05", "E06", "E07"],
    "Psychology": ["F01", "F02", "F04"],
    "Discipline": ["H"],
    "Society": ["I"],
    "Technology": ["J"],
    "Humanities": ["K"],
    "Information": ["L"],
    "Population": ["M"],
    "Health care": ["N"],
    "Publication": ["V"],
    "Place": ["Z"],
}
# Class 2 is protocols, such as a regimen of chemotherapy.
_SUPPLEMENTARY = {
    "1": "Chemical",
    "2": "Treatment",
    "3": "Disease",
    "4": "Organism",
    "5": "Population",
    "6": "Anatomy",
}
# Records hold other records' ids and names too, so each is read by its path.
_FIELDS = {
    "DescriptorRecord": ("DescriptorUI", "DescriptorName/String"),
    "SupplementalRecord": ("SupplementalRecordUI", "SupplementalRecordName/String"),
}
_LISTS = {
    "tree_numbers": "TreeNumberList/TreeNumber/text()",
    # The headings that a supplementary concept is mapped to, and a drug's classes by its action
    "parents": "(HeadingMappedToList/HeadingMappedTo | PharmacologicalActionList/"
    "PharmacologicalAction)/DescriptorReferredTo/DescriptorUI/text()",
    # The permuted terms with a comma only say the same words in another order.
    "synonyms": "ConceptList/Concept/TermList/Term"
    "[not(@IsPermutedTermYN = 'Y' and contains(String, ', '))]/String/text()",
}


def read(path: Path) -> pl.DataFrame:
    readers = {name: etree.XPath(where, smart_strings=False) for name, where in _LISTS.items()}
    single: list[tuple[str, str, str | None]] = []
    lists: dict[str, list[str]] = {name: [] for name in readers}
    sets = [f"{tag}Set" for tag in _FIELDS]
    for record in xml_records(byte_blocks(path, FEED_BYTES), str(path), sets):
        if record.tag not in _FIELDS:
            continue
        key, name = (record.findtext(where, "").strip() for where in _FIELDS[record.tag])
        if not key or not name:
            raise damaged(f"{path}, line {record.sourceline}: this record lacks its id or its name")
        kind = None if record.tag == "DescriptorRecord" else record.get("SCRClass", "1")
        single.append((MESH + key, name, _SUPPLEMENTARY.get(kind or "")))
        for column, reader in readers.items():
            lists[column].append("\0".join(reader(record)))  # far quicker than Python's lists
        if not len(single) % 10_000:
            log.info(f"Reading {path.name}: {len(single):,} concepts")
    if not single:
        raise InputError(f"{path} is XML, but holds no MeSH descriptors or supplementary concepts.")
    frame = pl.DataFrame(single, dict.fromkeys(["id", "name", "kind"], pl.String), orient="row")
    frame = frame.with_columns(
        pl.Series(column, values).replace("", None).str.split("\0")
        for column, values in lists.items()
    )
    heading = MESH + pl.element().str.strip_chars("* ")  # a star marks the chief heading
    frame = frame.with_columns(
        pl.col("parents").list.eval(heading),
        pl.col("synonyms").list.set_difference(pl.concat_list("name")),
        types=pl.concat_list("kind", *map(_if_under, BRANCHES)).list.drop_nulls(),
    )
    return entries(MESH_SOURCE, frame.drop("kind"))


def _if_under(kind: str) -> pl.Expr:
    pattern = rf"(^| )({'|'.join(BRANCHES[kind])})"
    return pl.when(pl.col("tree_numbers").list.join(" ").str.contains(pattern)).then(pl.lit(kind))
