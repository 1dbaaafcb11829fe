"""How every command treats its --out folder: checked before the work, and announced after it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from foregraph.cli.terminal import show, show_table
from foregraph.files import check_output
from foregraph.run import device, log

if TYPE_CHECKING:
    import polars as pl

    from foregraph.report.result import Result


@contextmanager
def writing(out: Path, command: str, result: type["Result"]) -> Iterator[None]:
    """Refuse a folder that could not take the result, and keep any training's checkpoints in it."""
    from foregraph.learn.checkpointing import checkpoints

    check_output(out, result.files, command)
    folder = out / ".checkpoints"
    try:
        with checkpoints(folder):
            yield
    except KeyboardInterrupt:
        if folder.exists():
            log.warning("Interrupted. The same command resumes from the last checkpoint.")
        raise


def show_result(result: "Result", out: Path, *tables: "pl.DataFrame") -> None:
    from foregraph.report.result import REPORT_FILE

    show(result.summary())
    for table in tables:
        if len(table):
            show_table(table)
    names = [name for name in (result.table_file, REPORT_FILE) if (out / name).exists()]
    show(f"Ran on the {device()}. Wrote {' and '.join(str(out / name) for name in names)}")
