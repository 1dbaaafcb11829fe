"""How soon the default reaches the held-out likelihood of EasyTPP's best model, on one core.

The data is Stack Overflow, with fold 0 held out. Both clocks include starting, reading and, for
us, compiling with no cache. The peer has sorted batches, and its clock stops at the first epoch
that comes within 0.005 of where it converges. Ours is trained afresh with more and more updates.
Name other models of the peer's as arguments.
"""

import json
import math
import sys
import tempfile
import time

from badges import PEER, easytpp, histories, save_for_peer
from harness import finish, measure

from foregraph import events
from foregraph.events.process.likelihood import score_histories

NEAR = 0.005
LONGEST = 240  # seconds for each of the peer's models
UPDATES = [50, 100, 200, 400, 800, 1600, 3200]


def ours(updates: int) -> None:
    model = events.JumpHawkes(updates=updates).fit(histories(test=False))
    fitted, test = time.perf_counter(), histories(test=True)
    per_second = score_histories(model, test).log_likelihood / test.scored.sum()
    testing = time.perf_counter() - fitted
    print(json.dumps({"log_likelihood": per_second + math.log(86400), "testing": testing}))


def main(models: list[str]) -> None:
    runs = {}
    with tempfile.TemporaryDirectory() as folder:
        peer = [easytpp(), PEER, save_for_peer(folder)]
        for name in models:
            settings = ["--sorted", "--hidden", 64, "--seconds", LONGEST]
            runs[name] = measure([*peer, name, "converge", *settings], cores=1).reported
            print(f"{name}: (seconds, log-likelihood a day) {runs[name]['epochs'][-1]}", flush=True)
    best = max(runs, key=lambda name: runs[name]["epochs"][-1][1])
    target = runs[best]["epochs"][-1][1]
    peer_seconds = next(when for when, value in runs[best]["epochs"] if value >= target - NEAR)
    for updates in UPDATES:
        run = measure([sys.executable, __file__, "ours", updates], cores=1)
        print(f"jump-hawkes, {updates} updates: {run.seconds:.1f} s, {run.reported}", flush=True)
        if run.reported["log_likelihood"] >= target:
            break
    else:
        sys.exit(f"The default did not reach {best}'s likelihood.")
    finish(
        [peer_seconds],
        [run.seconds - run.reported["testing"]],
        peer=best,
        peer_converged=runs[best]["converged"],
        peer_log_likelihood_30d=round(target + math.log(30), 3),
        our_log_likelihood_30d=round(run.reported["log_likelihood"] + math.log(30), 3),
        our_updates=updates,
        our_peak_gb=round(run.peak_gb, 2),
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["ours"]:
        ours(int(sys.argv[2]))
    else:
        main(sys.argv[1:] or ["IntensityFree"])
