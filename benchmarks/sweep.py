"""Every command and its Python call, cold and warm, on simulated inputs of three sizes.

A cold command starts with nothing compiled by JAX and, on the small input, nothing by numba. The
Python calls are the first and the second in one process, whose imports count towards the first.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from harness import Measured, measure
from sweeps import Job, Shape

GROUPS = ["corpus", "links", "events", "nodes"]
SIZES = ["small", "usual", "large"]
TIMED_CALLS = """
import json, shutil, time
seconds = []
for _ in range({repeats}):
    shutil.rmtree({out!r}, ignore_errors=True)
    start = time.perf_counter()
    import foregraph
    {call}
    seconds.append(time.perf_counter() - start)
print(json.dumps(seconds))
"""


def time_job(job: Job, folder: Path, size: str, once: bool) -> dict[str, float]:
    words = shlex.split(job.command)
    out = words[words.index("--out") + 1]

    def run(arguments: list[str], **caches: str) -> Measured:
        shutil.rmtree(folder / out, ignore_errors=True)
        return measure([sys.executable, *arguments], folder=folder, env=os.environ | caches)

    # Compiling costs the same at every size, so the large input is not run twice each way.
    repeats = 1 if once or size == "large" else 2
    with tempfile.TemporaryDirectory() as empty:
        caches = {} if once else {"JAX_COMPILATION_CACHE_DIR": empty}
        if size == "small" and not once:
            caches["NUMBA_CACHE_DIR"] = empty
        commands = [run(["-m", "foregraph", *words], **caches) for _ in range(repeats)]
    figures = dict(zip(["cold", "warm"], [run.seconds for run in commands], strict=False))
    if not once:
        calls = run(["-c", TIMED_CALLS.format(repeats=repeats, out=out, call=job.call)]).reported
        figures |= zip(["first call", "second call"], calls, strict=False)
    figures |= {"cpu seconds": commands[-1].cpu_seconds, "peak GB": commands[-1].peak_gb}
    return {name: round(value, 2) for name, value in figures.items()}


def sweep(shape: Shape, size: str, once: bool) -> None:
    count = {"small": shape.small, "usual": shape.usual, "large": 10 * shape.usual}[size]
    with tempfile.TemporaryDirectory() as name:
        # In a process of its own, because a child's peak memory starts from its parent's.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(shape.write, (Path(name), count))
        for job in shape.jobs:
            verb = " ".join(job.command.split()[:2])
            row = {"command": verb, "shape": shape.name, shape.unit: count}
            print(json.dumps(row | time_job(job, Path(name), size, once)), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=GROUPS, help=", ".join(GROUPS))
    parser.add_argument("--shape", help="only the shape of this name")
    parser.add_argument("--size", action="append", choices=SIZES)
    parser.add_argument("--once", action="store_true", help="one run of each command, for a look")
    asked = parser.parse_args()
    for group in asked.groups:
        for shape in importlib.import_module(f"sweeps.{group}").SHAPES:
            if asked.shape in (None, shape.name):
                for size in asked.size or SIZES:
                    sweep(shape, size, asked.once)


if __name__ == "__main__":
    main()
