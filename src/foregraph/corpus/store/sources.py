"""The files that a command was given: what each is for, and the order and place of reading."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from foregraph.corpus.formats.batch import Batch
from foregraph.corpus.formats.recognise import read_file, recognise
from foregraph.corpus.store.building import folder_batches
from foregraph.corpus.store.folder import table_files
from foregraph.corpus.store.vocabularies import read_vocabularies
from foregraph.corpus.vocabulary.reading import is_vocabulary
from foregraph.corpus.vocabulary.vocabulary import Vocabulary
from foregraph.errors import InputError
from foregraph.files import PathLike, checksum
from foregraph.parallel import cluster_flat_map, cluster_threads, process_flat_map
from foregraph.run import RunRecord, log
from foregraph.tables.options import TableOptions

Paths = PathLike | Sequence[PathLike]
# What lies beside downloaded files and is not data
_NOT_DATA = (".md5", ".md", ".html")
_NLM_NAME = re.compile(r"pubmed\d\dn\d{4}\.xml")
# Less than this does not repay starting processes, and one that reads a file holds all its records.
MIN_SHARED_BYTES, _MAX_SHARED_FILE_BYTES = 20_000_000, 400_000_000


def gather(
    files: Paths, vocabulary: Paths, run: RunRecord, options: TableOptions | None = None
) -> tuple[list[Path], Vocabulary]:
    """The files and corpus folders that hold records, and the vocabulary in the others."""
    given = [path for item in _paths(files) for path in _contents(item)]
    lists = [path for path in given if not path.is_dir() and is_vocabulary(path)]
    records = [path for path in given if path not in lists]
    names = read_vocabularies([*lists, *_paths(vocabulary)], run, options)
    for source in records:
        for path in table_files(source).values() if source.is_dir() else [source]:
            run.inputs[str(path)] = checksum(path)
    return _in_nlm_order(records), names


def _in_nlm_order(paths: list[Path]) -> list[Path]:
    """NLM's own files take their places by number, so that updates follow the baseline."""
    numbered = iter(sorted((p for p in paths if _NLM_NAME.match(p.name)), key=lambda p: p.name))
    return [next(numbered) if _NLM_NAME.match(path.name) else path for path in paths]


def read_files(
    paths: Sequence[Path], options: TableOptions | None = None, *, keep_negated: bool = False
) -> Iterator[Batch]:
    """Each file's batches in turn, whether it is read here, on other cores or on a cluster."""

    def announced() -> Iterator[Path]:
        for number, path in enumerate(paths, 1):
            log.info(f"Reading: {path.name}, file {number:,} of {len(paths):,}")
            # A worker has a current folder of its own.
            yield path.absolute() if is_shared or cluster_threads() else path

    is_shared = not cluster_threads() and _is_worth_sharing(paths)
    spread = process_flat_map if is_shared else cluster_flat_map
    return spread(partial(_read_path, options, keep_negated), announced())


def _is_worth_sharing(paths: Sequence[Path]) -> bool:
    """Only XML takes much longer to read than to merge."""
    sizes = [path.stat().st_size for path in paths if path.is_file() and recognise(path) == "xml"]
    return (
        1 < len(sizes) == len(paths)
        and sum(sizes) >= MIN_SHARED_BYTES
        and max(sizes) <= _MAX_SHARED_FILE_BYTES
    )


def _read_path(options: TableOptions | None, keep_negated: bool, path: Path) -> Iterator[Batch]:
    if path.is_dir():
        return folder_batches(path, options)
    return read_file(path, options, keep_negated=keep_negated)


def _paths(given: Paths) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given))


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
