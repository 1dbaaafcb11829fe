"""A corpus on disk: a folder with one open table a file, or a single edge table."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from pathlib import Path

from foregraph.corpus.corpus import (
    COLUMNS,
    MAX_CONCEPTS,
    Corpus,
    ids_named,
    sought,
    validated,
    with_one_spelling,
)
from foregraph.corpus.store.lock import locked
from foregraph.corpus.vocabulary.storage import VOCABULARY_FILES, load_vocabulary, save_vocabulary
from foregraph.errors import InputError
from foregraph.files import RUN_FILE, PathLike, check_output, output_folder, recover
from foregraph.report.result import run_file
from foregraph.run import RunRecord, log
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TABLE_SUFFIXES, TableSource, read_batches, read_table
from foregraph.tables.table import Table
from foregraph.tables.write import write_csv

FORMAT_VERSION = 1
MANIFEST = "corpus.json"
CORPUS_FILES = (*(f"{name}.csv" for name in COLUMNS), MANIFEST, *VOCABULARY_FILES)


@dataclass(frozen=True)
class Fetched:
    """When a query was last fetched, with which concepts, and how PubMed read it."""

    day: date
    concepts: str
    translation: str = ""


@dataclass(frozen=True)
class Manifest:
    """What a corpus remembers beside its tables, so that adding to it keeps it consistent.

    Attributes:
        rows: how many each table had when it was written, by which a cut is noticed.
    """

    links_from: str
    keep_retracted: bool = False
    tag: bool = True
    queries: dict[str, Fetched] = field(default_factory=dict)
    max_concepts: int = MAX_CONCEPTS
    rows: dict[str, int] = field(default_factory=dict)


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
        others = (path / name for name in (MANIFEST, *VOCABULARY_FILES))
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


def read_manifest(folder: Path) -> Manifest | None:
    """What corpus.json says, or None for a folder of tables without one."""
    recover(folder)
    path = folder / MANIFEST
    if not path.exists():
        return None
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] <= FORMAT_VERSION:
            return Manifest(
                links_from=str(stored["links_from"]),
                keep_retracted=bool(stored.get("keep_retracted")),
                tag=bool(stored.get("tag", True)),
                queries={
                    query: Fetched(
                        date.fromisoformat(last["day"]),
                        last["concepts"],
                        last.get("translation", ""),
                    )
                    for query, last in stored.get("queries", {}).items()
                },
                max_concepts=int(stored.get("max_concepts", MAX_CONCEPTS)),
                rows={name: int(n) for name, n in stored.get("rows", _reported(folder)).items()},
            )
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is damaged. Delete it to read the tables with the defaults."
        ) from error
    raise InputError(
        f"{folder} has corpus format {stored['format']}, and this foregraph reads up to "
        f"{FORMAT_VERSION}. Upgrade foregraph."
    )


def _reported(folder: Path) -> dict[str, int]:
    """The rows of each table by run.json, the only record that version 0.2.0 kept of them."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        run = json.loads((folder / RUN_FILE).read_bytes())
        if run["command"] in ("corpus import", "corpus fetch", "corpus fill"):
            return {name: run["summary"][name] for name in COLUMNS}
    return {}


def check_whole(folder: Path, *, has_vocabulary: bool = False) -> None:
    """Refuse to build on a corpus that has lost rows, since tags would fill the gap unseen.

    Args:
        has_vocabulary: whether one is being given, to take the place of any that is lost.
    """
    if (manifest := read_manifest(folder)) is None or not manifest.rows:
        return
    found = {
        name: sum(map(len, table_batches(folder, name)))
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
    links_from = manifest.links_from if manifest else None
    corpus = Corpus.from_tables(links_from=links_from, options=options, **files)
    corpus = replace(corpus, vocabulary=load_vocabulary(folder).table)
    if manifest is None:
        return corpus
    if problem := _losses(folder, manifest, _sizes(corpus)):
        log.warning(problem)
    return replace(
        corpus, keep_retracted=manifest.keep_retracted, max_concepts=manifest.max_concepts
    )


def _sizes(corpus: Corpus) -> dict[str, int]:
    tables = corpus.tables | {"vocabulary": corpus.vocabulary}
    return {name: len(frame) for name, frame in tables.items()}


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
    check_output(out, [MANIFEST, *VOCABULARY_FILES])


def check_replaceable(out: PathLike, command: str) -> None:
    """A command that writes a whole corpus may replace one of its own, and no other."""
    check_corpus_output(out)
    if files := table_files(Path(out)):
        owners = json.loads((Path(out) / RUN_FILE).read_bytes())["files"]
        if any(owners[path.name] != command for path in files.values()):
            raise InputError(
                f"{out} holds a corpus, which this one would replace. Choose another folder."
            )


def write_manifest(manifest: Manifest, folder: Path) -> None:
    stored = {"format": FORMAT_VERSION, **asdict(manifest)}
    text = json.dumps(stored, indent=2, default=str, ensure_ascii=False)
    (folder / MANIFEST).write_text(text + "\n", encoding="utf-8")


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
