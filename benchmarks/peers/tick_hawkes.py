"""Fit tick's exponential Hawkes process by maximum likelihood. Runs in the peer's environment.

Usage: EVENTS DECAY. One fit is given the decay, and another searches for it.
"""

import json
import sys
import time

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from tick.hawkes import ModelHawkesExpKernLogLik

data = dict(np.load(sys.argv[1]))
types = data["type"].max() + 1
starts = np.flatnonzero(np.diff(data["sequence"])) + 1
sequences = [
    [times[kinds == k] for k in range(types)]
    for times, kinds in zip(*(np.split(data[c], starts) for c in ("time", "type")), strict=True)
]
FIRST_GUESS = np.full(types + types**2, 0.05)


def fitted_at(decay, start):
    """tick's own solvers step outside the likelihood's domain and fail, so L-BFGS-B drives it."""
    model = ModelHawkesExpKernLogLik(decay).fit(sequences)
    bounds = [(1e-9, None)] * len(start)
    return minimize(model.loss_and_grad, start, jac=True, method="L-BFGS-B", bounds=bounds)


def given():
    decay = float(sys.argv[2])
    return fitted_at(decay, FIRST_GUESS).x, decay


def estimated():
    """Brent's method on the profile likelihood, with each fit starting from the one before."""
    fits = {None: FIRST_GUESS}

    def loss(log_decay):
        found = fitted_at(float(np.exp(log_decay)), [*fits.values()][-1])
        fits[log_decay] = found.x
        return found.fun

    best = minimize_scalar(loss, bounds=np.log([0.01, 100]), options={"xatol": 1e-3}).x
    return fits[best], float(np.exp(best))


report = {}
for fit in given, estimated:
    start = time.process_time()
    found, decay = fit()
    seconds = time.process_time() - start
    parameters = {"rate": found[:types].tolist(), "excitation": found[types:].tolist()}
    report[fit.__name__] = {"seconds": seconds, "parameters": parameters | {"decay": decay}}
print(json.dumps(report))
