"""What the likelihood, the simulator and the risks need of a model.

A model keeps a memory of each history, which changes only at steps (see `steps`). From the memory
after a step it gives, for any time until the next one, the total intensity and each type's share.
"""

from collections.abc import Iterator
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from foregraph.arrays import Bools, Floats, Ints
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import Histories
from foregraph.events.data.steps import Mesh, Step, Steps

# Arrays with one row a history.
Memory = dict[str, NDArray[Any]]


def take(memory: Memory, rows: Ints | Bools) -> Memory:
    return {name: part[rows] for name, part in memory.items()}


def concatenate(memories: list[Memory]) -> Memory:
    return {name: np.concatenate([memory[name] for memory in memories]) for name in memories[0]}


class PointProcess(Protocol):
    """`EventModel` describes these methods."""

    name: ClassVar[str]

    @property
    def encoding(self) -> Encoding: ...
    @property
    def mesh(self) -> Mesh | None: ...
    def steps(self, histories: Histories) -> Steps: ...
    def begin(self, count: int) -> Memory: ...
    def advance(self, memory: Memory, step: Step) -> Memory: ...
    def track(self, steps: Steps) -> Iterator[tuple[Ints, Memory]]: ...
    def memory_after(self, steps: Steps, wanted: Ints) -> Memory: ...
    def curve(self, memory: Memory) -> Memory: ...
    def total(self, curve: Memory, start: Floats, stop: Floats) -> tuple[Floats, Floats]: ...
    def shares(self, memory: Memory, elapsed: Floats, time: Floats) -> Floats: ...
    def mark_mixture(self, memory: Memory, elapsed: Floats) -> tuple[Floats, Floats, Floats]: ...
    def latent(self, memory: Memory, elapsed: Floats) -> Floats | None: ...
