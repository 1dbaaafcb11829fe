"""One pass over Stack Overflow: `njsde` against EasyTPP's ODETPP, in CPU seconds on one core.

Both have a state of 32 numbers and hidden layers of 32, and both are timed once warm. The peer's
batches have sequences of like length, so it spends little on padding. Each side's held-out
likelihood after the pass shows what the time bought. Usage: njsde.py [REPEATS]
"""

import json
import logging
import sys
import tempfile
import time

from badges import PEER, TEST, TRAINING, easytpp, histories, in_months, log_likelihood, write_badges
from harness import finish, in_turn, measure

from foregraph import events
from foregraph.events.models.neural.truncated_bptt import WINDOW
from foregraph.run import log

LANES, CHECKS = 32, 10


def ours(path: str) -> None:
    training, announced = histories(path, TRAINING), []
    model = events.NeuralJumpSDE(latent_size=32, hidden_size=32, updates=1, lanes=LANES)
    # The mesh, and so the number of steps in a pass, is known only to a fitted model.
    steps = len(model.fit(training).steps(training))
    model.updates = round(steps / (LANES * WINDOW * CHECKS)) * CHECKS
    handler = logging.Handler()
    handler.emit = lambda _: announced.append(time.process_time())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    model.fit(training)
    # Each round of updates is announced, and includes its validation.
    assert len(announced) == CHECKS
    seconds = (time.process_time() - announced[0]) * steps / (model.updates * LANES * WINDOW)
    count = int(training.scored.sum() - model.validation_part(training).scored.sum())
    tested = log_likelihood(model, histories(path, TEST))
    print(json.dumps({"events": count, "events_a_second": count / seconds, "test": tested}))


def main(repeats: int = 3) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = write_badges(folder)
        # The peer's solver takes fixed steps, and learns far worse if gaps are much longer than 1.
        peer = [easytpp(), PEER, path, "ODETPP", "one-pass", "--unit", 30]
        runs = in_turn(
            {
                "ODETPP": lambda: measure(peer, cores=1),
                "njsde": lambda: measure([sys.executable, __file__, "ours", path], cores=1),
            },
            repeats,
        )
    theirs, own = ([run.reported for run in side] for side in runs.values())
    count = theirs[0]["events"]
    finish(
        *([count / run["events_a_second"] for run in side] for side in (theirs, own)),
        events=count,
        peer_log_likelihood_30d=round(theirs[0]["test"], 3),
        our_log_likelihood_30d=in_months(own[0]["test"]),
        our_peak_gb=round(max(run.peak_gb for run in runs["njsde"]), 2),
    )


if __name__ == "__main__":
    ours(sys.argv[2]) if sys.argv[1:2] == ["ours"] else main(*map(int, sys.argv[1:]))
