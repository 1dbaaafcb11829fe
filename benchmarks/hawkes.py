"""A maximum-likelihood Hawkes fit against tick's, on one core: 10 types, 400,000 simulated events.

tick cannot estimate the decay, so both are given it. Our time includes the standard errors.
"""

import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from harness import finish, in_turn, measure, peer_python

from foregraph import events
from foregraph.events.process.likelihood import score_histories

TYPES, DECAY = 10, 2.0


def read(path: str | Path) -> events.Histories:
    """Each sequence ends with its last event, as tick assumes."""
    rows = pl.DataFrame(dict(np.load(path)))
    return events.read_histories(rows, rows.group_by("sequence").agg(end=pl.col("time").max()))


def ours(path: str) -> None:
    histories = read(path)
    events.Hawkes(decay=DECAY).fit(histories.until(10))  # load the compiled kernel
    start = time.perf_counter()
    state = events.Hawkes(decay=DECAY).fit(histories).state
    middle = time.perf_counter()
    events.Hawkes().fit(histories)
    times = {"seconds": middle - start, "with_decay": time.perf_counter() - middle}
    fitted = {name: state[name].tolist() for name in ("rate", "excitation")}
    print(json.dumps({**times, "parameters": fitted}))


def main() -> None:
    tick = peer_python("tick", ["tick==0.8.0.2", "numpydoc", "six"])
    rng = np.random.default_rng(0)
    excitation = rng.exponential(size=(TYPES, TYPES)) * (rng.random((TYPES, TYPES)) < 0.5)
    excitation *= 0.6 / abs(np.linalg.eigvals(excitation)).max()
    truth = {"rate": [0.08] * TYPES, "excitation": excitation, "decay": DECAY}
    drawn = events.simulate("hawkes", parameters=truth, sequences=200, end=1000).source.histories
    with tempfile.TemporaryDirectory() as folder:
        path, rows = Path(folder, "events.npz"), drawn.events
        np.savez(path, sequence=rows.sequence, time=rows.time, type=rows.type)
        peer = [tick, Path(__file__).parent / "peers" / "tick_hawkes.py", path, DECAY]
        runs = in_turn(
            {
                "tick": lambda: measure(peer, cores=1),
                "hawkes": lambda: measure([sys.executable, __file__, path], cores=1),
            }
        )
        histories = read(path)
    theirs, own = ([run.reported for run in side] for side in runs.values())
    # The table names the types from 0, and a given model from 1.
    renamed = replace(histories, types=tuple(str(k + 1) for k in range(TYPES)))
    models = [
        events.Hawkes().with_parameters(**r[0]["parameters"], decay=DECAY) for r in (theirs, own)
    ]
    peer_value, our_value = (score_histories(m, renamed).log_likelihood for m in models)
    gap = abs(models[0].state["excitation"] - models[1].state["excitation"]).max()
    if gap > 0.01 or our_value < peer_value - 0.01:
        sys.exit(f"The fits disagree: excitations by {gap}; likelihoods {peer_value}, {our_value}.")
    finish(
        [run["seconds"] for run in theirs],
        [run["seconds"] for run in own],
        events=len(rows.time),
        our_seconds_with_decay=round(np.median([run["with_decay"] for run in own]), 2),
        our_gain_in_log_likelihood=round(our_value - peer_value, 3),
    )


if __name__ == "__main__":
    ours(sys.argv[1]) if sys.argv[1:] else main()
