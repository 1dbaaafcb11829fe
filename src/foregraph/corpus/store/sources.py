"""The files that a command was given: what each is for, and the order and place of reading."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import partial
from pathlib import Path

from foregraph.corpus.formats import tabular
from foregraph.corpus.formats.batch import Batch
from foregraph.corpus.formats.recognise import read_file, recognise
from foregraph.corpus.store.folder import folder_batches, table_files
from foregraph.corpus.store.vocabularies import read_vocabularies
from foregraph.corpus.vocabulary.reading import is_vocabulary
from foregraph.corpus.vocabulary.vocabulary import Vocabulary
from foregraph.errors import InputError
from foregraph.files import PathLike, checksum
from foregraph.parallel import cluster_flat_map, cluster_threads, process_flat_map
from foregraph.run import RunRecord, log
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource

Paths = PathLike | Sequence[PathLike]
# Files, folders and data frames
Sources = TableSource | Sequence[TableSource]
# What lies beside downloaded files and is not data
_NOT_DATA = (".md5", ".md", ".html")
_NLM_NAME = re.compile(r"pubmed\d\dn\d{4}\.xml")
# Less than this does not repay starting processes, and one that reads a file holds all its records.
MIN_SHARED_BYTES, _MAX_SHARED_FILE_BYTES = 20_000_000, 400_000_000


def gather(
    files: Sources, vocabulary: Paths, run: RunRecord, options: TableOptions | None = None
) -> tuple[list[TableSource], Vocabulary]:
    """The files, corpus folders and frames that hold records, and the vocabulary in the rest."""
    records: list[TableSource] = []
    lists: list[Path] = []
    for item in _listed(files):
        if not isinstance(item, Path):
            records.append(item)
            continue
        for path in _contents(item):
            (lists if not path.is_dir() and is_vocabulary(path) else records).append(path)
    names = read_vocabularies([*lists, *_listed(vocabulary)], run, options)
    for source in paths_among(records):
        for path in table_files(source).values() if source.is_dir() else [source]:
            run.inputs[str(path)] = checksum(path)
    return _in_nlm_order(records), names


def paths_among(sources: Iterable[TableSource]) -> list[Path]:
    return [source for source in sources if isinstance(source, Path)]


def _in_nlm_order(sources: list[TableSource]) -> list[TableSource]:
    """NLM's own files take their places by number, so that updates follow the baseline."""

    def is_numbered(source: TableSource) -> bool:
        return isinstance(source, Path) and bool(_NLM_NAME.match(source.name))

    numbered = iter(sorted(filter(is_numbered, sources), key=lambda path: path.name))
    return [next(numbered) if is_numbered(source) else source for source in sources]


def read_files(
    sources: Sequence[TableSource],
    options: TableOptions | None = None,
    *,
    keep_negated: bool = False,
) -> Iterator[Batch]:
    """Each source's batches in turn, whether it is read here, on other cores or on a cluster."""

    def announced() -> Iterator[TableSource]:
        for number, source in enumerate(sources, 1):
            if isinstance(source, Path):
                log.info(f"Reading: {source.name}, file {number:,} of {len(sources):,}")
                # A worker has a current folder of its own.
                source = source.absolute() if is_shared or cluster_threads() else source
            yield source

    is_shared = not cluster_threads() and _is_worth_sharing(sources)
    spread = process_flat_map if is_shared else cluster_flat_map
    return spread(partial(_read_source, options, keep_negated), announced())


def _is_worth_sharing(sources: Sequence[TableSource]) -> bool:
    """Only XML takes much longer to read than to merge."""
    files = filter(Path.is_file, paths_among(sources))
    sizes = [path.stat().st_size for path in files if recognise(path) == "xml"]
    return (
        1 < len(sizes) == len(sources)
        and sum(sizes) >= MIN_SHARED_BYTES
        and max(sizes) <= _MAX_SHARED_FILE_BYTES
    )


def _read_source(
    options: TableOptions | None, keep_negated: bool, source: TableSource
) -> Iterator[Batch]:
    if not isinstance(source, Path):
        return tabular.read(source, options)
    if source.is_dir():
        return folder_batches(source, options)
    return read_file(source, options, keep_negated=keep_negated)


def _listed(given: Sources) -> list[TableSource]:
    """Each source as a Path or a frame. A frame can be iterated too, but is one source."""
    is_many = isinstance(given, Sequence | Set | Iterator) and not isinstance(given, str)
    items = given if is_many else [given]
    return [Path(item) if isinstance(item, str | os.PathLike) else item for item in items]


def _contents(path: Path) -> list[Path]:
    """A file or a corpus folder itself; of any other folder, the files in order of name."""
    if not path.is_dir() or {"mentions", "relations"} & set(table_files(path)):
        return [path]
    files = [
        file
        for file in sorted(path.iterdir())
        if file.is_file()
        and not file.name.lower().startswith((".", "readme"))
        and file.suffix.lower() not in _NOT_DATA
    ]
    for inner in sorted(path.glob("[!.]*/")):
        log.warning(f"The folder {inner} is not read unless you name it too.")
    if not files:
        raise InputError(f"{path} has no files to import.")
    return files
