"""Progress on standard error and results on standard output. Users' text is never markup."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.status import Status
from rich.table import Table
from rich.text import Text

from foregraph.run import log
from foregraph.wording import p_value

if TYPE_CHECKING:
    import polars as pl

_out = Console(highlight=False)
_err = Console(stderr=True, highlight=False)


def _plain(text: str, style: str = "") -> Text:
    """Text without the control characters that would let a file's contents drive the terminal."""
    return Text(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text), style)


def show(text: str) -> None:
    _out.print(_plain(text), soft_wrap=True)


def show_error(message: str) -> None:
    _err.print(Text("Error: ", "bold red") + _plain(message), soft_wrap=True)


def _cell(column: str, value: object) -> Text:
    if isinstance(value, float):
        return Text(p_value(value) if column == "p_value" else f"{value:.3f}")
    return _plain("" if value is None else str(value))


def show_table(frame: "pl.DataFrame") -> None:
    """Print a small data frame, with fractions to three decimals."""
    table = Table(box=box.SIMPLE_HEAD)
    for name, kind in frame.schema.items():
        table.add_column(
            _plain(name), justify="right" if kind.is_numeric() else "left", overflow="fold"
        )
    for row in frame.iter_rows():
        table.add_row(*map(_cell, frame.columns, row))
    _out.print(table)


class _ProgressHandler(logging.Handler):
    def __init__(self, status: Status) -> None:
        super().__init__()
        self._status, self._step = status, ""

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        step = message.partition(":")[0]
        if record.levelno >= logging.WARNING:
            _err.print(_plain(message, "yellow"), soft_wrap=True)
        elif _err.is_terminal:
            self._status.update(_plain(message))
        elif step != self._step:  # a log file gets one line a step, not one an epoch
            self._step = step
            _err.print(_plain(step), soft_wrap=True)


@contextmanager
def progress() -> Iterator[None]:
    """Show the library's progress messages while the block runs."""
    with _err.status("Starting") as status:
        handler, level = _ProgressHandler(status), log.level
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            yield
        finally:
            log.removeHandler(handler)
            log.setLevel(level)
