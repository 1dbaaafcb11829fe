"""Every command and its Python call, on simulated inputs of three sizes.

Starting up costs the same at every size, so only the small input is run twice each way: a command
with nothing compiled by JAX and then again, and two calls in one process, whose imports count
towards the first. numba compiles once after installing, which the demos' first runs show.
"""

import argparse
import importlib
import multiprocessing
import os
import shlex
import shutil
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import Measured, measure
from sweeps import Job, Shape

TASKS = ["links", "events", "nodes"]
GROUPS = ["corpus", *TASKS, "demo"]
SIZES = ["small", "usual", "large"]
FIGURES = ["seconds", "again", "Python", "Python again", "CPU seconds", "peak GB"]
TIMED_CALLS = """
import json, shutil, time
seconds = []
for _ in range({repeats}):
    if {out!r}:
        shutil.rmtree({out!r}, ignore_errors=True)
    start = time.perf_counter()
    import foregraph
    {call}
    seconds.append(time.perf_counter() - start)
print(json.dumps(seconds))
"""

Row = dict[str, Any]


def time_job(job: Job, folder: Path, repeats: int, caches: list[str]) -> Row:
    """`caches` are the variables of the compilers that start with nothing."""
    words = shlex.split(job.command)
    out = words[words.index("--out") + 1] if "--out" in words else None

    def run(*arguments: str) -> Measured:
        if out:
            shutil.rmtree(folder / out, ignore_errors=True)
        env = os.environ | dict.fromkeys(caches, empty)
        return measure([sys.executable, *arguments], folder=folder, env=env)

    with tempfile.TemporaryDirectory() as empty:
        commands = [run("-m", "foregraph", *words) for _ in range(repeats)]
        figures = dict(zip(["seconds", "again"], [one.seconds for one in commands], strict=False))
        if job.call:
            calls = run("-c", TIMED_CALLS.format(repeats=repeats, out=out, call=job.call)).reported
            figures |= zip(["Python", "Python again"], calls, strict=False)
    figures |= {"CPU seconds": commands[-1].cpu_seconds, "peak GB": commands[-1].peak_gb}
    return {name: round(value, 1) for name, value in figures.items()}


def sweep(shape: Shape, size: str, once: bool) -> Iterator[Row]:
    count = {"small": shape.small, "usual": shape.usual, "large": 10 * shape.usual}[size]
    twice = size == "small" and not once
    with tempfile.TemporaryDirectory() as name:
        # In a process of its own, because a child's peak memory starts from its parent's.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(shape.write, (Path(name), count))
        for job in shape.jobs:
            yield {
                "command": textwrap.shorten(job.command.partition(" --out")[0], 100),
                "shape": shape.name,
                "input": f"{count:,} {shape.unit}",
            } | time_job(
                Job(job.command, "") if once else job,
                Path(name),
                repeats=2 if twice else 1,
                caches=["JAX_COMPILATION_CACHE_DIR"] if twice else [],
            )


def demos() -> Iterator[Row]:
    for task in TASKS:
        job = Job(f"demo {task} --out out", "")
        with tempfile.TemporaryDirectory() as name:
            figures = time_job(job, Path(name), 2, ["JAX_COMPILATION_CACHE_DIR", "NUMBA_CACHE_DIR"])
        yield {"command": f"demo {task}", "shape": "just installed", "input": ""} | figures


def rows(asked: argparse.Namespace) -> Iterator[Row]:
    for group in asked.groups:
        if group == "demo":
            yield from demos()
            continue
        for shape in importlib.import_module(f"sweeps.{group}").SHAPES:
            if asked.shape in (None, shape.name):
                for size in asked.size or ["small", "large"]:
                    yield from sweep(shape, size, asked.once)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=GROUPS, help=", ".join(GROUPS))
    parser.add_argument("--shape", help="only the shape of this name")
    parser.add_argument("--size", action="append", choices=SIZES, help="default: small and large")
    parser.add_argument("--once", action="store_true", help="one run of each command, for a look")
    columns = ["command", "shape", "input", *FIGURES]
    asked = parser.parse_args()
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for row in rows(asked):
        print(f"| {' | '.join(str(row.get(name, '')) for name in columns)} |", flush=True)


if __name__ == "__main__":
    main()
