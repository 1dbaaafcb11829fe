"""What a run records about itself, and how it reports progress."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

# INFO is progress, which the command shows on one changing line; WARNING stays on the screen.
log = logging.getLogger("foregraph")


def device() -> str:
    """Where networks run: "CPU", or a GPU's name. All other work is done on the CPU."""
    # Without JAX loaded there was no network, and loading it only to ask would take a second.
    chosen = sys.modules["jax"].devices()[0] if "jax" in sys.modules else None
    return "CPU" if chosen is None or chosen.platform == "cpu" else str(chosen.device_kind)


@dataclass
class RunRecord:
    """The contents of run.json: enough to repeat a result and to see where its time went."""

    command: str
    seed: int = 0
    settings: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)  # file name: SHA-256
    summary: dict[str, Any] = field(default_factory=dict)
    timings: dict[str, float] = field(default_factory=dict)  # stage: seconds

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Announce a step and time it."""
        log.info(name)
        start = time.perf_counter()
        yield
        self.timings[name] = round(self.timings.get(name, 0.0) + time.perf_counter() - start, 3)
