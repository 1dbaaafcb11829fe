"""Two one-thread Dask workers against one, each on a core of its own, over TCP on 127.0.0.1.

`ratio` is for a whole command, `nodes compare` on a simulated region. `ranking_ratio` is for the
ranking of a large simulated graph's unlinked pairs by resource allocation, sending it included.
"""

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


def compare(folder: Path, address: str) -> bytes:
    inputs = folder / "nodes.csv", folder / "edges.csv", "--target", "rate", "--model", "auto"
    options = "--splits", 16, "--scheduler", address, "--out", folder / "out"
    measure([sys.executable, "-m", "foregraph", "nodes", "compare", *inputs, *options])
    return (folder / "out" / "comparison.csv").read_bytes()


def rank(snapshot: Snapshot, address: str) -> bytes:
    with foregraph.cluster(address):
        candidates = Candidates.among(snapshot.adjacency)
        return ResourceAllocation().shortlist(snapshot, candidates, 10_000).pairs.keys.tobytes()


def main(folder: Path, processes: list[subprocess.Popen]) -> None:
    foregraph.nodes.simulated_region(across=60).write(folder)
    write_edges(folder / "links.parquet")
    snapshot = read_history(folder / "links.parquet").present
    jobs = {"compare": partial(compare, folder), "rank": partial(rank, snapshot)}
    cores, file = sorted(os.sched_getaffinity(0))[:2], folder / "scheduler.json"
    processes.append(start("scheduler", "--port", 0, "--scheduler-file", file, core=cores[0]))
    seconds, results = defaultdict(list), {}
    with distributed.Client(scheduler_file=file, set_as_default=False) as client:
        address = client.scheduler.address
        for count, core in enumerate(cores, 1):
            processes.append(start("worker", address, "--nthreads", 1, "--no-nanny", core=core))
            client.wait_for_workers(count)
            for name, job in 3 * list(jobs.items()):
                begun = time.perf_counter()
                result = job(address)
                seconds[name, count].append(time.perf_counter() - begun)
                print(f"{name}, {count} worker(s): {seconds[name, count][-1]:.1f} s", flush=True)
                if results.setdefault(name, result) != result:
                    sys.exit(f"The results of {name} differ.")
    ranking_ratio = median(seconds["rank", 1]) / median(seconds["rank", 2])
    finish(seconds["compare", 1], seconds["compare", 2], ranking_ratio=round(ranking_ratio, 2))


if __name__ == "__main__":
    started: list[subprocess.Popen] = []
    with tempfile.TemporaryDirectory() as name:
        try:
            main(Path(name), started)
        finally:
            for process in started:
                process.kill()
