"""The inputs and jobs of the timing sweep: one module a command group, each with its SHAPES."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Job:
    """One piece of work, both ways. Paths are relative to the input's folder."""

    command: str  # what follows `foregraph`
    call: str  # the same in Python, with `foregraph` imported; empty if it is not timed


@dataclass(frozen=True)
class Shape:
    """A kind of simulated input. Its jobs run in order, so one may read another's results."""

    name: str
    unit: str  # what a size counts
    small: int
    usual: int  # the large input is ten times this
    write: Callable[[Path, int], None]  # (folder, size)
    jobs: list[Job]
