"""One writer at a time in a corpus folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from foregraph.files import check_output
from foregraph.run import log

LOCK = "corpus.lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for any other writer to end. The system frees the lock of a process that is killed."""
    check_output(folder, [])
    is_new, lock = not folder.exists(), FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.warning(f"Waiting for another command that is writing to {folder}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
        # Elsewhere the file stays, because deleting it could let two later writers in together.
        if is_new and {path.name for path in folder.iterdir()} <= {LOCK}:
            with suppress(OSError):
                (folder / LOCK).unlink(missing_ok=True)
                folder.rmdir()
