"""A corpus on disk: a folder with one open table a file, or a single edge table."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from foregraph.corpus.corpus import (
    COLUMNS,
    PAPER_COLUMN,
    Corpus,
    empty_table,
    ids_named,
    partitions_of,
    sought,
    validated,
    variant_ids,
    with_one_spelling,
)
from foregraph.corpus.formats.batch import Batch
from foregraph.corpus.formats.tabular import corpus_table
from foregraph.corpus.store.keywords import stored_choices
from foregraph.corpus.store.large import (
    ADDITION_FILES,
    LARGE_FILES,
    PARTITIONS,
    Additions,
    belongs_to,
    open_tables,
)
from foregraph.corpus.store.lock import locked
from foregraph.corpus.store.manifest import (
    MANIFEST,
    Inventory,
    Manifest,
    read_manifest,
    write_manifest,
)
from foregraph.corpus.vocabulary.storage import VOCABULARY_FILES, load_vocabulary, save_vocabulary
from foregraph.errors import InputError
from foregraph.files import RUN_FILE, PathLike, check_output, output_folder, recover
from foregraph.report.result import run_file
from foregraph.run import RunRecord, log
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TABLE_SUFFIXES, TableSource, read_batches, read_table
from foregraph.tables.table import Table
from foregraph.tables.write import write_csv

CORPUS_FILES = (*(f"{name}.csv" for name in COLUMNS), MANIFEST, *VOCABULARY_FILES)


def read_corpus(source: Corpus | TableSource, options: TableOptions | None = None) -> Corpus:
    """A corpus from its folder, or from an edge table (`source,target,time[,count]`)."""
    if isinstance(source, Corpus):
        return source
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        return _read_folder(Path(source), options)
    edges = read_table(
        source, ["source", "target", "time"], ["count"], options=options, name="the edge table"
    )
    relations = with_one_spelling({"relations": validated("relations", edges)})["relations"]
    return Corpus(relations=relations, links_from="relations", checksums=edges.checksums)


def fingerprint(source: PathLike) -> str:
    """What differs once a corpus folder or an edge table has been written. No file is read."""
    paths = [path := Path(source)]
    if path.is_dir():
        others = (path / name for name in (MANIFEST, *VOCABULARY_FILES, *ADDITION_FILES))
        paths = [*table_files(path).values(), *filter(Path.exists, others)]
        paths += filter(None, [_table_file(path, "edges")])
    found = ((path.name, path.stat()) for path in paths)
    stamps = [(name, status.st_size, status.st_mtime_ns) for name, status in found]
    return hashlib.sha256(repr(stamps).encode()).hexdigest()


def _table_file(folder: Path, name: str) -> Path | None:
    spellings = {name + suffix for suffix in TABLE_SUFFIXES}
    found = sorted(path for path in folder.iterdir() if path.name.lower() in spellings)
    if len(found) > 1:
        raise InputError(
            f"{folder} has both {found[0].name} and {found[1].name}. Keep one of them."
        )
    return found[0] if found else None


def intact_inventory(folder: Path, manifest: Manifest | None) -> Inventory | None:
    """The inventory of a large corpus whose tables are as it wrote them, and so need no check."""
    inventory = manifest.inventory if manifest else None
    return inventory if inventory and not inventory.changed(folder, LARGE_FILES) else None


def read_additions(folder: Path, manifest: Manifest | None) -> Additions | None:
    """A corpus that is copied over its older self leaves old additions, which no longer count."""
    return Additions.read(folder) if manifest is None or manifest.has_additions else None


def check_complete(folder: Path, *, has_vocabulary: bool = False) -> None:
    """Refuse to build on a corpus that has lost rows, since tags would fill the gap unseen.

    Args:
        has_vocabulary: whether one is being given, to take the place of any that is lost.
    """
    if (manifest := read_manifest(folder)) is None or not manifest.rows:
        return
    whole = PAPER_COLUMN if intact_inventory(folder, manifest) else ()
    found = {
        name: manifest.rows[name] if name in whole else sum(map(len, table_batches(folder, name)))
        for name, path in table_files(folder).items()
        if path.stat().st_size
    }
    found["vocabulary"] = has_vocabulary or len(load_vocabulary(folder))
    if problem := _losses(folder, manifest, found):
        raise InputError(f"Nothing was added. {problem}")


def _losses(folder: Path, manifest: Manifest, found: Mapping[str, int]) -> str | None:
    """What has gone since a corpus was written, given the rows that are `found` in it now."""
    files, lost = table_files(folder), []
    for name, rows in manifest.rows.items():
        path = files.get(name, folder / f"{name}.csv")
        if name == "vocabulary":
            if rows and not found[name]:
                lost.append(f"its vocabulary ({' or '.join(VOCABULARY_FILES)}) is missing")
        elif rows and name not in files:
            lost.append(f"{path.name} is missing")
        elif found.get(name, 0) < rows:
            lost.append(f"{path.name} has {found.get(name, 0):,} of its {rows:,} rows")
        elif rows and path.suffix == ".csv" and _is_unended(path):
            lost.append(f"{path.name} stops within its last line")
    if manifest.inventory and (changed := manifest.inventory.changed(folder, ADDITION_FILES)):
        lost.append(f"{changed[0]} is missing or has changed")
    if not lost:
        return None
    return (
        f"{folder} is not as foregraph wrote it: {'; '.join(lost)}. Restore it from a copy. If "
        "the change is yours, add --accept-edits to an import, as in: foregraph corpus import "
        f"{folder} --accept-edits --out {folder}"
    )


def _is_unended(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-2, os.SEEK_END)
        return file.read().rstrip(b"\0")[-1:] not in (b"\n", b"\r")


def table_files(folder: Path) -> dict[str, Path]:
    """The file of each of a corpus's tables that the folder has."""
    recover(folder)
    names = COLUMNS if folder.is_dir() else ()
    return {name: path for name in names if (path := _table_file(folder, name))}


def table_batches(folder: Path, name: str, options: TableOptions | None = None) -> Iterator[Table]:
    """One of the tables that a corpus folder has, in parts."""
    files = table_files(folder)
    return read_batches(files[name], *sought(name), options, ids_named(name, files, options))


def concept_batches(folder: Path, options: TableOptions | None = None) -> Iterator[Batch]:
    """What a corpus folder holds apart from its papers' rows."""
    manifest = read_manifest(folder)
    yield Batch(links_from=manifest.links_from if manifest else None)
    yield from stored_choices(folder)
    if "concepts" in table_files(folder):
        for table in table_batches(folder, "concepts", options):
            yield replace(corpus_table("concepts", table), continues=True)


def folder_batches(folder: Path, options: TableOptions | None = None) -> Iterator[Batch]:
    """A corpus folder's tables. Together they are one record of each paper."""
    yield from concept_batches(folder, options)
    additions = read_additions(folder, manifest := read_manifest(folder)) or Additions()
    if inventory := intact_inventory(folder, manifest):
        inventory.verify(folder)
        for partition in partitions_of(open_tables(folder, additions, inventory.counts)):
            yield Batch(partition.read(), continues=True)
        return
    for name in filter(PAPER_COLUMN.__contains__, table_files(folder)):
        for table in table_batches(folder, name, options):
            rows = corpus_table(name, table).tables[name]
            yield Batch({name: rows.filter(~belongs_to(name, additions.replaced))}, continues=True)
    yield Batch(additions.tables, continues=True)


def _read_folder(folder: Path, options: TableOptions | None) -> Corpus:
    manifest, files = read_manifest(folder), table_files(folder)
    if (
        "relations" not in files
        and "papers" not in files
        and (edges := _table_file(folder, "edges"))
    ):
        files["relations"] = edges
    missing = [name for name in ("papers", "mentions") if name not in files]
    if missing and ("relations" not in files or missing == ["papers"]):
        raise InputError(
            f"{folder} has no {missing[0]} table. A corpus folder holds papers.csv (id, date) and "
            "mentions.csv (paper, concept); for an edge table, give the file itself."
        )
    additions, vocabulary = read_additions(folder, manifest), load_vocabulary(folder).table
    fields: dict[str, Any] = {"vocabulary": vocabulary}
    if manifest and (inventory := intact_inventory(folder, manifest)):
        corpus = Corpus(links_from=manifest.links_from)
        fields |= _on_demand(folder, inventory, additions or Additions(), options)
        found = manifest.rows | {"concepts": len(fields["concepts"])}
    else:
        links_from = manifest.links_from if manifest else None
        corpus = Corpus.from_tables(links_from=links_from, options=options, **files)
        found = _sizes(corpus)
        if additions:
            fields |= {n: additions.applied_to(n, corpus.tables[n]) for n in PAPER_COLUMN}
    if manifest:
        fields |= {"keep_retracted": manifest.keep_retracted, "max_concepts": manifest.max_concepts}
        if problem := _losses(folder, manifest, found | {"vocabulary": len(vocabulary)}):
            log.warning(problem)
    return replace(corpus, **fields)


def _on_demand(
    folder: Path, inventory: Inventory, additions: Additions, options: TableOptions | None
) -> dict[str, Any]:
    """The tables and checksums of a large corpus, of which only the concepts are loaded."""
    inventory.verify(folder)
    source = table_files(folder).get("concepts", empty_table("concepts"))
    table = read_table(source, *sought("concepts"), options=options, allow_empty=True)
    concepts = validated("concepts", table)
    variants = variant_ids([concepts["id"]])
    sums = {str(folder / n): sum_ for n, sum_ in inventory.checksums.items() if n in LARGE_FILES}
    return open_tables(folder, additions, inventory.counts, variants) | {
        "concepts": concepts.with_columns(concepts["id"].replace(variants)),
        "checksums": sums | table.checksums,
    }


def _sizes(corpus: Corpus) -> dict[str, int]:
    return {name: corpus.rows(name) for name in COLUMNS} | {"vocabulary": len(corpus.vocabulary)}


def check_corpus_output(out: PathLike) -> None:
    """Refuse a folder with tables of the user's own, which ours would overwrite or contradict."""
    for path in table_files(Path(out)).values():
        try:
            check_output(out, [path.name])
        except InputError:
            raise InputError(
                f"{path} was not written by foregraph, or is your edit of a sample, so it will not "
                f"be changed. To build on these tables, import {out} into a new --out folder."
            ) from None
    check_output(out, [MANIFEST, *VOCABULARY_FILES, PARTITIONS, *ADDITION_FILES])


def check_replaceable(out: PathLike, command: str) -> None:
    """A command that writes a whole corpus may replace one of its own, and no other."""
    check_corpus_output(out)
    if files := table_files(Path(out)):
        owners = json.loads((Path(out) / RUN_FILE).read_bytes())["files"]
        if any(owners[path.name] != command for path in files.values()):
            raise InputError(
                f"{out} holds a corpus, which this one would replace. Choose another folder."
            )


def write_tables(corpus: Corpus, folder: Path) -> None:
    for name, frame in corpus.tables.items():
        write_csv(frame, folder / f"{name}.csv")
    save_vocabulary(corpus.vocabulary, folder)
    manifest = Manifest(
        corpus.links_from,
        corpus.keep_retracted,
        max_concepts=corpus.max_concepts,
        rows=_sizes(corpus),
    )
    write_manifest(manifest, folder)


def write_corpus(corpus: Corpus, out: PathLike, run: RunRecord | None = None) -> Path:
    """Write a corpus folder: all of it, or nothing. A fetched or imported one is never replaced."""
    run = run or RunRecord("corpus")
    with locked(Path(out)):
        check_replaceable(out, run.command)
        with output_folder(out, run_file(run), seal=True) as folder:
            write_tables(corpus, folder)
    return Path(out)
