"""Where a long training run keeps its progress, so that it can go on after an interruption."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import Any

from foregraph import __version__
from foregraph.errors import InputError
from foregraph.files import PathLike, recover
from foregraph.learn.model_file import CHECKPOINT, StoredModel, read_model_file, write_model_file

SECONDS_BETWEEN = 10.0
_SUFFIX = ".foregraph-checkpoint"
_folder: ContextVar[Path | None] = ContextVar("checkpoints", default=None)


@contextmanager
def checkpoints(folder: PathLike) -> Iterator[None]:
    """Within the block, networks save their progress in a folder, and resume from what it holds.

    The result is that of an unbroken run. The files go when the block ends without an error.
    """
    token = _folder.set(path := Path(folder))
    try:
        yield
    finally:
        _folder.reset(token)
    recover(path)
    for file in path.glob(f"*{_SUFFIX}"):
        file.unlink(missing_ok=True)
    with suppress(OSError):  # it was never made, or holds something else
        path.rmdir()


class Checkpoint:
    """One training run's file. Its name is a hash of `identity`, so no other run can take it up."""

    def __init__(self, identity: object) -> None:
        self._folder = _folder.get() if identity else None
        self._identity, self._saved_at = identity, time.monotonic()

    @cached_property
    def _name(self) -> str:
        import jax
        import joblib

        # A sparse matrix's attributes include flags that change as it is used.
        def stable(leaf: Any) -> Any:
            return (leaf.data, leaf.indices, leaf.indptr) if hasattr(leaf, "indptr") else leaf

        contents = jax.tree.map(stable, self._identity)
        return f"{joblib.hash((__version__, contents), 'sha1')}{_SUFFIX}"

    def read(self) -> Mapping[str, Any] | None:
        """The state last saved; None if there is none, or it is damaged."""
        if self._folder and any(self._folder.glob(f"*{_SUFFIX}")):
            with suppress(InputError):
                return read_model_file(self._folder / self._name, [CHECKPOINT]).state
        return None

    def offer(self, state: Mapping[str, Any], is_last: bool) -> None:
        """Save the state if enough work has been done since the last time."""
        # A job may be long because it trains many networks, so a finished one needs less.
        enough = SECONDS_BETWEEN / 10 if is_last else SECONDS_BETWEEN
        if self._folder and time.monotonic() - self._saved_at >= enough:
            write_model_file(self._folder / self._name, StoredModel(CHECKPOINT, "", {}, state))
            self._saved_at = time.monotonic()
