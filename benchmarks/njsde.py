"""Training events a second on Stack Overflow: `njsde` against EasyTPP's ODETPP, on one core.

Both have a state of 32 numbers and hidden layers of 32, and both are timed once warm. The ratio is
for the peer's usual shuffled batches; `ratio_sorted` is for batches of sequences of like length.
"""

import json
import logging
import statistics
import sys
import tempfile

from badges import PEER, easytpp, histories, save_for_peer
from harness import finish, in_turn, measure

from foregraph import events
from foregraph.events.models.neural.truncated_bptt import WINDOW
from foregraph.run import log

UPDATES, CHECKS = 1500, 10


def ours() -> None:
    training, announced = histories(test=False), []
    handler = logging.Handler()
    handler.emit = lambda record: announced.append(record.created)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    model = events.NeuralJumpSDE(latent_size=32, hidden_size=32, updates=UPDATES, lanes=32).fit(
        training
    )
    # Each round of updates is announced. The first compiles; all include their validation.
    assert len(announced) == CHECKS
    seconds = (announced[-1] - announced[1]) / (CHECKS - 2)
    steps = UPDATES / CHECKS * model.lanes * WINDOW
    trained_on = training.scored.sum() - model.validation_part(training).scored.sum()
    events_a_step = trained_on / len(model.steps(training))
    print(json.dumps({"events_a_second": steps * events_a_step / seconds}))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        peer = [easytpp(), PEER, save_for_peer(folder), "ODETPP", "throughput", "--seconds", 10]
        runs = in_turn(
            {
                "ODETPP": lambda: measure(peer, cores=1),
                "ODETPP, sorted": lambda: measure([*peer, "--sorted"], cores=1),
                "njsde": lambda: measure([sys.executable, __file__, "ours"], cores=1),
            }
        )
    shuffled, by_length, own = (
        [1e6 / run.reported["events_a_second"] for run in side] for side in runs.values()
    )
    finish(
        shuffled,
        own,
        work="a million events",
        ratio_sorted=round(statistics.median(by_length) / statistics.median(own), 2),
        our_peak_gb=round(max(run.peak_gb for run in runs["njsde"]), 2),
    )


if __name__ == "__main__":
    ours() if sys.argv[1:] == ["ours"] else main()
