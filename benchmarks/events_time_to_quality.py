"""How soon `jump-hawkes` reaches the best likelihood of EasyTPP's IntensityFree, on one core.

Both sides read the same arrays of Stack Overflow, and stop on the same validation sequences, at
the first score within 0.005 of the peer's best. The test fold decides nothing. The clocks are CPU
seconds, and include starting, reading and, for us, compiling with no cache. Our learning rate's
schedule needs a length, so we train afresh with twice the updates each time, and every try counts.

A user knows no target, so each side is also left to end by itself: the peer by early stopping, and
ours at its default length. Name another of the peer's models as the argument.
"""

import json
import sys
import tempfile
import time

import badges
from harness import finish, measure

from foregraph import events

NEAR = 0.005
UPDATES = [50, 100, 200, 400, 800, 1600, 3200]


def ours(path: str, target: float | None = None) -> None:
    training, validation = (
        badges.histories(path, part) for part in (badges.TRAINING, badges.VALIDATION)
    )
    for updates in [None] if target is None else UPDATES:
        model = events.JumpHawkes(updates=updates).fit(training)
        if target is None or badges.log_likelihood(model, validation) >= target:
            break
    else:
        sys.exit("jump-hawkes did not reach the peer's likelihood.")
    seconds = time.process_time()
    tested = badges.log_likelihood(model, badges.histories(path, badges.TEST))
    print(json.dumps({"seconds": seconds, "updates": updates, "test": tested}))


def main(model: str = "IntensityFree") -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = badges.write_badges(folder)
        peer = [badges.easytpp(), badges.PEER, path, model, "converge", "--hidden", 64]
        epochs = measure(peer, cores=1).reported["epochs"]
        best = max(epochs, key=lambda epoch: epoch["validation"])
        target = best["validation"] - NEAR
        theirs = next(epoch for epoch in epochs if epoch["validation"] >= target)
        print(f"{model}: {theirs}; its best of {len(epochs)} epochs: {best}", flush=True)
        command = [sys.executable, __file__, "ours", path]
        own, whole = (measure([*command, *more], cores=1) for more in ([target], []))
    finish(
        [theirs["seconds"]],
        [own.reported["seconds"]],
        peer_log_likelihood_30d=badges.in_months(theirs["test"]),
        our_log_likelihood_30d=badges.in_months(own.reported["test"]),
        our_updates=own.reported["updates"],
        our_peak_gb=round(own.peak_gb, 2),
        left_to_end={
            "peer_seconds": round(epochs[-1]["seconds"], 1),
            "our_seconds": round(whole.reported["seconds"], 1),
            "peer_log_likelihood_30d": badges.in_months(best["test"]),
            "our_log_likelihood_30d": badges.in_months(whole.reported["test"]),
        },
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["ours"]:
        ours(sys.argv[2], *map(float, sys.argv[3:]))
    else:
        main(*sys.argv[1:])
