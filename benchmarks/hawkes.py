"""A maximum-likelihood Hawkes fit against tick's, on one core: 10 types, 400,000 simulated events.

The ratio is for our default, which estimates the decay. tick cannot, so a search is wrapped round
it. In a second pair of fits both are given the decay. Times are CPU seconds, and ours include the
standard errors.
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
    report = {}
    for name, decay in ("given", DECAY), ("estimated", None):
        start = time.process_time()
        state = events.Hawkes(decay=decay).fit(histories).state
        seconds = time.process_time() - start
        fitted = {part: state[part].tolist() for part in ("rate", "excitation")} | state["shape"]
        report[name] = {"seconds": seconds, "parameters": fitted}
    print(json.dumps(report))


def our_gain(histories: events.Histories, theirs: dict, own: dict) -> float:
    """In log-likelihood. The benchmark ends if the two fits disagree."""
    # The table names the types from 0, and a given model from 1.
    renamed = replace(histories, types=tuple(str(k + 1) for k in range(TYPES)))
    models = [events.Hawkes().with_parameters(**run["parameters"]) for run in (theirs, own)]
    peer_value, our_value = (score_histories(m, renamed).log_likelihood for m in models)
    gap = abs(models[0].state["excitation"] - models[1].state["excitation"]).max()
    if gap > 0.01 or our_value < peer_value - 0.01:
        sys.exit(f"The fits disagree: excitations by {gap}; likelihoods {peer_value}, {our_value}.")
    return round(our_value - peer_value, 3)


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
    given, estimated = (
        [[run.reported[name] for run in side] for side in runs.values()]
        for name in ("given", "estimated")
    )
    theirs, own = (np.median([run["seconds"] for run in side]) for side in given)
    finish(
        *([run["seconds"] for run in side] for side in estimated),
        events=len(rows.time),
        our_gain_in_log_likelihood=our_gain(histories, *(side[0] for side in estimated)),
        given_the_decay={
            "ratio": round(theirs / own, 2),
            "peer_seconds": round(theirs, 3),
            "our_seconds": round(own, 3),
            "our_gain_in_log_likelihood": our_gain(histories, *(side[0] for side in given)),
        },
    )


if __name__ == "__main__":
    ours(sys.argv[1]) if sys.argv[1:] else main()
