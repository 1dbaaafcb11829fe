"""Two one-thread Dask workers against one, and against the ordinary run on the same two cores.

Each worker has a core of its own, and is reached over TCP on 127.0.0.1.

`ratio` is for a whole command, `nodes compare` on a simulated region. `ranking_ratio` is for the
ranking of a large simulated graph's unlinked pairs by resource allocation, sending it included.
The `local` ratios are the ordinary run's time over two workers': below 1, the cluster loses.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

import distributed
import polars as pl
from harness import finish, measure
from link_scale import write_edges

import foregraph
from foregraph.links import ResourceAllocation
from foregraph.links.data.history import Snapshot, read_history
from foregraph.links.ranking.candidates import Candidates

LOOPBACK = [
    "--host",
    "127.0.0.1",
    "--protocol",
    "tcp",
    "--no-dashboard",
    "--dashboard-address",
    "127.0.0.1:0",
]


def start(*arguments: object, core: int) -> subprocess.Popen:
    command = [sys.executable, "-m", "dask", *map(str, arguments), *LOOPBACK]
    return subprocess.Popen(
        command, stderr=subprocess.DEVNULL, preexec_fn=partial(os.sched_setaffinity, 0, [core])
    )


def compare(folder: Path, address: str | None) -> bytes:
    inputs = folder / "nodes.csv", folder / "edges.csv", "--target", "rate", "--model", "auto"
    options = (
        "--splits",
        16,
        "--out",
        folder / "out",
        *(["--scheduler", address] if address else []),
    )
    measure([sys.executable, "-m", "foregraph", "nodes", "compare", *inputs, *options])
    # BLAS rounds differently on one thread and on two.
    return pl.read_csv(folder / "out" / "comparison.csv").write_csv(float_precision=4).encode()


def rank(snapshot: Snapshot, address: str | None) -> bytes:
    with foregraph.cluster(address):
        candidates = Candidates.among(snapshot.adjacency)
        return ResourceAllocation().shortlist(snapshot, candidates, 10_000).pairs.keys.tobytes()


def main(folder: Path, repeats: int, processes: list[subprocess.Popen]) -> None:
    cores, file = sorted(os.sched_getaffinity(0))[:2], folder / "scheduler.json"
    os.sched_setaffinity(0, cores)
    foregraph.nodes.simulated_region(across=60).write(folder)
    write_edges(folder / "links.parquet")
    snapshot = read_history(folder / "links.parquet").present
    _ = snapshot.adjacency  # which would otherwise be charged to the first run
    jobs = {"compare": partial(compare, folder), "rank": partial(rank, snapshot)}
    seconds, results = defaultdict(list), {}

    def run(workers: int, address: str | None) -> None:
        for name, job in repeats * list(jobs.items()):
            begun = time.perf_counter()
            result = job(address)
            seconds[name, workers].append(time.perf_counter() - begun)
            where = f"{workers} worker(s)" if workers else "local"
            print(f"{name}, {where}: {seconds[name, workers][-1]:.1f} s", flush=True)
            if results.setdefault(name, result) != result:
                sys.exit(f"The results of {name} differ.")

    run(0, None)
    processes.append(start("scheduler", "--port", 0, "--scheduler-file", file, core=cores[0]))
    with distributed.Client(scheduler_file=file, set_as_default=False) as client:
        address = client.scheduler.address
        for count, core in enumerate(cores, 1):
            processes.append(start("worker", address, "--nthreads", 1, "--no-nanny", core=core))
            client.wait_for_workers(count)
            run(count, address)

    def over_two(name: str, workers: int) -> float:
        return round(median(seconds[name, workers]) / median(seconds[name, 2]), 2)

    finish(
        seconds["compare", 1],
        seconds["compare", 2],
        local_seconds=round(median(seconds["compare", 0]), 3),
        local_ratio=over_two("compare", 0),
        ranking_ratio=over_two("rank", 1),
        local_ranking_ratio=over_two("rank", 0),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats, started = parser.parse_args().repeats, []
    with tempfile.TemporaryDirectory() as name:
        try:
            main(Path(name), repeats, started)
        finally:
            for process in started:
                process.kill()
