"""What the benchmarks share: peers' environments, measured runs and the closing line."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PEERS = Path(__file__).resolve().parent.parent / ".peers"


def peer_python(name: str, *installs: Sequence[str]) -> Path:
    """The Python of a peer's own environment; each of `installs` is one `pip install`."""
    python = PEERS / name / "bin" / "python"
    if not python.exists():
        venv.create(PEERS / name, with_pip=True)
    for arguments in installs:
        subprocess.run([python, "-m", "pip", "install", "--quiet", *arguments], check=True)
    return python


def public_data(*parts: str) -> Path:
    """A public data set, under the folder that FOREGRAPH_DATA names."""
    if not os.environ.get("FOREGRAPH_DATA"):
        sys.exit(f"Set FOREGRAPH_DATA to the folder that holds {'/'.join(parts)}.")
    return Path(os.environ["FOREGRAPH_DATA"], *parts)


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    peak_gb: float
    output: str

    @property
    def reported(self) -> dict[str, Any]:
        """The JSON that the process printed last."""
        return json.loads(self.output.splitlines()[-1])


def measure(
    command: Sequence[object],
    cores: int | None = None,
    folder: Path | None = None,
    env: dict[str, str] | None = None,
) -> Measured:
    """Run a command, on Linux confined to so many cores, and measure its time and memory."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            cwd=folder,
            env=env,
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"{command} failed.")
        output.seek(0)
        return Measured(
            seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6, output.read()
        )


def in_turn(
    sides: dict[str, Callable[[], Measured]], repeats: int = 3
) -> dict[str, list[Measured]]:
    """Alternate the sides, so that a busy moment falls on all of them alike."""
    runs: dict[str, list[Measured]] = {name: [] for name in sides}
    for _ in range(repeats):
        for name, side in sides.items():
            runs[name].append(run := side())
            print(f"{name}: {run.seconds:.1f} s, {run.peak_gb:.2f} GB", flush=True)
    return runs


def finish(peer_seconds: Sequence[float], our_seconds: Sequence[float], **figures: object) -> None:
    """Print the closing JSON line; `ratio` is the peer's median time over ours."""
    peer, ours = statistics.median(peer_seconds), statistics.median(our_seconds)
    times = {"peer_seconds": round(peer, 3), "our_seconds": round(ours, 3)}
    print(json.dumps({"ratio": round(peer / ours, 2), **times, **figures}))
