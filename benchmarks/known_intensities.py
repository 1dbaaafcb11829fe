"""How closely each model recovers a known intensity: the synthetic tests of Jia and Benson (2019).

400 simulated sequences on [0, 100] are fitted and 100 tested. The error is the mean of
|fitted / true - 1| on a grid of 0.05. Name models as arguments to run only those.
"""

import json
import sys

import numpy as np

from foregraph import events
from foregraph.events.models.registry import MODELS
from foregraph.events.process.likelihood import score_histories, trace

PROCESSES = ["poisson", "hawkes", "power-law", "self-correcting"]  # their default parameters
GRID = np.arange(1, 2001) * 0.05


def main(models: list[str]) -> None:
    errors: dict[str, dict[str, float]] = {name: {} for name in models}
    for process in PROCESSES:
        training, test = (
            events.simulate(process, sequences=count, end=100, seed=seed)
            for seed, count in enumerate([400, 100])
        )
        tested = test.source.histories
        points = np.arange(100).repeat(len(GRID)), np.tile(GRID, 100)
        true = trace(test.model, tested, *points)
        for name in models:
            model = MODELS.create(process if name == "true-family" else name)
            model.fit(training.source.histories)
            error = 100 * np.mean(abs(trace(model, tested, *points) / true - 1))
            errors[name][process] = round(float(error), 1)
            line = f"{process}, {name}: {error:.1f}%"
            if finer := model.refined():
                own, fine = (score_histories(m, tested).log_likelihood for m in (model, finer))
                change = (fine - own) / tested.scored.sum()
                line += f"; a finer solver changes the log-likelihood by {change:+.4f} an event"
            print(line, flush=True)
    print(json.dumps({"error_in_percent": errors}))


if __name__ == "__main__":
    main(sys.argv[1:] or ["true-family", "jump-hawkes", "njsde", "rnn"])
