"""Writes that a failure, Ctrl-C or a killed process cannot leave half done.

Files are made in a scratch folder inside their destination. Once all are whole, a plan is written
beside them, and from then on whoever finds the plan carries it out.
"""

import errno
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from foregraph.errors import ForegraphError, InputError

PathLike = str | os.PathLike[str]
RUN_FILE = "run.json"
_SCRATCH, _LOCK, _NEW, _PLAN = ".foregraph-", "lock", "new", "plan.json"


@contextmanager
def _held(scratch: Path, wait: bool = True) -> Iterator[None]:
    """Own a scratch folder, then carry out any plan in it and remove it.

    The system releases the lock of a process that dies, which tells an abandoned folder from one
    in use.
    """
    from filelock import FileLock

    with FileLock(scratch / _LOCK, blocking=wait):
        try:
            yield
        finally:
            if (scratch / _PLAN).exists():
                _carry_out(scratch)
            shutil.rmtree(scratch / _NEW, ignore_errors=True)
    shutil.rmtree(scratch, ignore_errors=True)


def _carry_out(scratch: Path) -> None:
    """Old files all go before any new one comes, so that two runs' files never stand together."""
    folder, waiting = scratch.parent, sorted((scratch / _NEW).iterdir())
    for name in [*json.loads((scratch / _PLAN).read_bytes()), *(path.name for path in waiting)]:
        (folder / name).unlink(missing_ok=True)
    for path in sorted(waiting, key=lambda path: path.name == RUN_FILE):
        path.replace(folder / path.name)
    (scratch / _PLAN).unlink()


def recover(folder: PathLike) -> None:
    """Finish a write that a killed process had committed to, and clear away one that it had not."""
    for files in Path(folder).glob(f"{_SCRATCH}*/{_NEW}"):
        is_committed = (files.parent / _PLAN).exists()
        # One that is still in use, or that is not ours to delete, does no harm.
        harmless = FileNotFoundError if is_committed else OSError
        with suppress(harmless), _held(files.parent, wait=is_committed):
            pass


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """An empty folder on the destination's own file system, where renaming is atomic."""
    folder.mkdir(parents=True, exist_ok=True)
    recover(folder)
    scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH, dir=folder))
    try:
        with _held(scratch):
            (scratch / _NEW).mkdir()
            yield scratch / _NEW
    finally:
        if not (scratch / _PLAN).exists():
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _needing_room(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise ForegraphError(
            f"Cannot write in {folder}: {error.strerror}. Nothing there has been changed. Make "
            "room for the new files beside the old, and run this again."
        ) from error


def _flushed(path: Path) -> Path:
    with path.open("r+b") as file:
        os.fsync(file)
    return path


@contextmanager
def atomic_file(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` when the block ends without an error."""
    target = Path(path)
    with _staging(target.parent) as scratch:
        yield scratch / target.name
        _flushed(scratch / target.name).replace(target)


def is_path(source: object) -> bool:
    """Whether an argument names a file, and is not the data themselves."""
    return isinstance(source, str | os.PathLike)


def checksum(source: Path | bytes) -> str:
    """The SHA-256 of a file, or of contents that have been read already."""
    if isinstance(source, bytes):
        return hashlib.sha256(source).hexdigest()
    with source.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _written(folder: Path) -> tuple[dict[str, str], dict[str, str]]:
    """For each of our files in a folder, the command that wrote it; and the sealed ones' sums."""
    recover(folder)
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        record = json.loads((folder / RUN_FILE).read_bytes())
        if record["foregraph"]:
            return {**record["files"], RUN_FILE: record["command"]}, record.get("checksums", {})
    return {}, {}


def check_output(out: PathLike, names: Iterable[str], command: str | None = None) -> None:
    """Refuse to replace a file that is the user's, has been edited, or is another `command`'s."""
    folder = Path(out)
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"{existing} is a file. Give a folder for the results.")
    if not os.access(existing, os.W_OK):
        raise InputError(f"You may not write in {existing}. Choose another folder for the results.")
    owners, sums = _written(folder)
    advice = "Move it, or choose another folder for the results."
    for name in [*names, RUN_FILE]:
        if not (path := folder / name).exists():
            continue
        if name not in owners:
            raise InputError(f"{path} exists and was not written by foregraph. {advice}")
        if command and name != RUN_FILE and owners[name] != command:
            raise InputError(
                f"{path} is a result of `foregraph {owners[name]}`. Choose another folder."
            )
        if name in sums and checksum(path) != sums[name]:
            raise InputError(f"{path} has been edited since foregraph wrote it. {advice}")


@contextmanager
def output_folder(
    out: PathLike,
    record: dict[str, Any],
    seal: bool = False,
    check: Callable[[], None] | None = None,
    replaces: Container[str] | None = None,
) -> Iterator[Path]:
    """Yield a scratch folder whose files move to `out`, with run.json, once all are written.

    Files left by an earlier run of the same command are removed, so that a folder never mixes
    two of its results; or else those that it `replaces`, whichever command wrote them. Other files
    stay. With `seal`, a file that the user then edits is theirs. `check` may raise at the last
    moment before the move.
    """
    folder, command = Path(out), record["command"]
    check_output(folder, [])
    with _needing_room(folder), _staging(folder) as scratch:
        yield scratch
        written = sorted(_flushed(path).name for path in scratch.iterdir())
        owners, sums = _written(folder)
        # Names come from the folder's listing, so that an edited run.json cannot reach outside it.
        present = {path.name for path in folder.iterdir()} & owners.keys() - {RUN_FILE, *written}
        if replaces is None:
            replaces = {name for name in present if owners[name] == command}
        outdated = sorted(name for name in present if name in replaces)
        check_output(folder, [*written, *outdated])
        kept = sorted(present.difference(outdated))
        listing = {
            "files": {name: owners[name] for name in kept} | dict.fromkeys(written, command),
            "checksums": {name: sums[name] for name in kept if name in sums}
            | {name: checksum(scratch / name) for name in written if seal},
        }
        text = json.dumps(record | listing, indent=2, default=str, ensure_ascii=False)
        (scratch / RUN_FILE).write_text(text + "\n", encoding="utf-8")
        _flushed(scratch / RUN_FILE)
        with atomic_file(scratch.parent / _PLAN) as plan:
            plan.write_text(json.dumps(outdated))
            if check:
                recover(folder)
                check()
