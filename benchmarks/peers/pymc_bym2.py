"""BYM2 in PyMC, sampled by nutpie. Usage: pymc_bym2.py COUNTS.npz RATES.npz DRAWS

The field's density is a sum over the edges, and a transform makes it sum to zero. Both random
effects are partly centred (Papaspiliopoulos, Roberts and Sköld 2007). On these counts that gives
the variances about ten times the effective draws of the usual non-centred form.
"""

import json
import sys
import time

import arviz
import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
import scipy.sparse as sp
from pymc.distributions.transforms import ZeroSumTransform
from scipy.sparse.csgraph import connected_components, laplacian

data = np.load(sys.argv[1])
counts, exposure = data["counts"], data["exposure"]
adjacency = sp.csr_array((np.ones(len(data["neighbours"])), data["neighbours"], data["starts"]))


def scaled_icar(name, part, sd):
    """The geometric mean of its variances is sd² (Freni-Sterrantino, Ventrucci and Rue 2018)."""
    size = part.shape[0]
    variances = np.diag(np.linalg.inv(laplacian(part).toarray() + 1 / size)) - 1 / size
    precision = np.exp(np.log(variances).mean()) / sd
    field = pm.Flat(name, shape=size, default_transform=ZeroSumTransform([-1]))
    first, second = sp.triu(part).nonzero()
    squares = pt.square(field[first] - field[second]).sum()
    pm.Potential(f"{name} density", ((size - 1) * pt.log(precision) - precision * squares) / 2)
    return pt.sqrt(sd) * field


def around(mean, variance, counts, exposure):
    """Normal(mean, variance), standardised by what each area's count roughly implies."""
    precision = counts + 0.5 + 1 / variance
    centre = ((counts + 0.5) * np.log((counts + 0.5) / exposure) + mean / variance) / precision
    eta = centre + pm.Flat("v", shape=len(counts)) / pt.sqrt(precision)
    terms = pt.square(eta - mean) / variance + pt.log(precision * variance)
    pm.Potential("v density", -terms.sum() / 2)
    return eta


start = time.perf_counter()
component = connected_components(adjacency)[1]
parts = sorted((np.flatnonzero(component == c) for c in np.unique(component)), key=len)[::-1]
order = np.concatenate(parts)
with pm.Model(check_bounds=False) as model:
    sd, share = pm.Exponential("sd", -np.log(0.01)), pm.Uniform("share")
    spatial, fields = sd * pt.sqrt(share), []
    for number, rows in enumerate(parts):
        part = adjacency[rows][:, rows]
        field = scaled_icar(f"u{number}", part, spatial) if len(rows) > 1 else 0
        # An island or an archipelago has a level of its own.
        fields.append(field + spatial * pm.Normal(f"level{number}", shape=1) if number else field)
    level = np.log(counts.sum() / exposure.sum()) + pm.Normal("intercept", sigma=10)
    eta = around(
        level + pt.concatenate(fields), sd**2 * (1 - share), counts[order], exposure[order]
    )
    rate = pm.Deterministic("rate", pt.exp(eta))
    pm.Potential("counts", (counts[order] * eta - exposure[order] * rate).sum())
compiled = nutpie.compile_pymc_model(model, var_names=["rate", "sd", "share", "intercept"])
compile_seconds = time.perf_counter() - start

start = time.perf_counter()
trace = nutpie.sample(
    compiled, draws=int(sys.argv[3]), chains=2, seed=0, save_warmup=False, progress_bar=False
)
seconds = time.perf_counter() - start

draws, back = trace.posterior[["rate", "sd", "share", "intercept"]], np.argsort(order)
rates, sizes = draws["rate"].to_numpy().reshape(-1, len(order)), arviz.ess(draws)
np.savez(
    sys.argv[2],
    mean=rates.mean(axis=0)[back],
    sd=rates.std(axis=0)[back],
    error=arviz.mcse(draws[["rate"]])["rate"].to_numpy()[back],
    limits=np.quantile(rates, [0.05, 0.95], axis=0)[:, back],
)
figures = {
    "seconds": seconds,
    "compile_seconds": compile_seconds,
    "r_hat": max(float(each.max()) for each in arviz.rhat(draws).values()),
    "least_ess": {name: round(float(each.min())) for name, each in sizes.items()},
    "divergences": int(trace.sample_stats["diverging"].sum()),
    "steps_a_draw": float(trace.sample_stats["n_steps"].mean()),
    "means": {name: float(draws[name].mean()) for name in ("sd", "share")},
}
print(json.dumps(figures))
