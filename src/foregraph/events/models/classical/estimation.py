"""What the classical models share: Newton's method, standard errors and given parameters."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from foregraph.arrays import Bools, Floats, Ints
from foregraph.errors import FitError, InputError, check_range
from foregraph.events.data.encoding import MOST_TYPES, Encoding
from foregraph.events.data.steps import Steps
from foregraph.events.models.base import Coefficient, StoredCoefficients
from foregraph.parallel import stop_if_cancelled

# Parameters to the log-likelihood, its gradient, and the information (minus its Hessian).
Objective = Callable[[Floats], tuple[float, Floats, Floats]]
# A type that occurs only before entry counts as this many events, so that it stays possible.
UNSEEN_EVENTS = 0.5
_RIDGE = 1e-6
_LONGEST_STEP = 4.0  # parameters are standardised, and a far leap could overflow
_MOST_ITERATIONS = 200
_UNBOUNDED = 1e4  # a variance, of a standardised coefficient, that means the data does not fix it


def _with_ridge(information: Floats) -> Floats:
    """Invertible, even where a type has fewer events than parameters."""
    ridged: Floats = information + np.diag(_RIDGE + 1e-11 * np.diag(information))
    return ridged


def maximise(
    objective: Objective, start: Floats, lower: Floats | float = -np.inf
) -> tuple[Floats, float, Floats]:
    """Newton's method with step halving, holding at `lower` the parameters that press on it.

    Returns the best parameters, with the log-likelihood and the information there.
    """
    point = start
    value, gradient, information = objective(point)
    for iteration in range(_MOST_ITERATIONS):
        stop_if_cancelled()
        free = (point > lower) | (gradient > 0)
        while True:
            step = np.zeros(len(point))
            curvature = information[np.ix_(free, free)]
            step[free] = np.linalg.solve(_with_ridge(curvature), gradient[free])
            blocked = (point <= lower) & (step < 0)
            if not blocked.any():
                break
            free &= ~blocked
        if gradient @ step < 1e-7:
            return point, value, information
        step /= max(abs(step).max() / _LONGEST_STEP, 1)
        for _ in range(60):
            trial = np.maximum(point + step, lower)
            with np.errstate(all="ignore"):
                found = objective(trial)
            if found[0] >= value:
                break
            step /= 2
        else:
            return point, value, information
        # A long run of slight gains is a parameter drifting off, to no purpose.
        if found[0] - value < (1e-9 if iteration < _MOST_ITERATIONS / 2 else 1e-3):
            return trial, found[0], found[2]
        point, (value, gradient, information) = trial, found
    raise FitError("The fit did not converge. Try fewer covariates, or group the rare types.")


def covariance(information: Floats) -> Floats:
    """The inverse of the information; vast where the data leaves a parameter open."""
    inverse: Floats = np.linalg.inv(_with_ridge(information))
    return inverse


def constant_runs(steps: Steps, apart: Bools | bool) -> tuple[Ints, Floats]:
    """The first step and the time at risk of each run of steps with the same covariates.

    A step that must stand `apart` begins a new run, as does a change in the types that can come.
    Runs with no time at risk are left out.
    """
    parts = steps.inputs.covariates, steps.inputs.eligible
    differs = np.any([(part[1:] != part[:-1]).any(1) for part in parts], 0)
    starts = np.flatnonzero(np.append(True, differs) | apart)
    exposure = np.add.reduceat(steps.exposure, starts)
    return starts[exposure > 0], exposure[exposure > 0]


def by_sequence(sequence: Ints) -> sparse.csr_array:
    """The matrix that sums some rows within each sequence, for clustered errors."""
    return sparse.csr_array((np.ones(len(sequence)), (sequence, np.arange(len(sequence)))))


def standard_error(variance: float) -> float | None:
    return float(np.sqrt(variance)) if 0 <= variance < _UNBOUNDED else None


def covariate_rows(
    encoding: Encoding, kind: str, estimates: Floats, variances: Floats
) -> list[Coefficient]:
    """Log rate ratios, for one unit of each covariate as the table gives it."""
    rows = []
    for term, estimate, variance in zip(encoding.terms, estimates, variances, strict=True):
        if term.covariate == kind and kind in encoding.states and kind in encoding.once:
            continue  # nobody who has had it is at risk of it
        error = standard_error(variance)
        scaled = None if error is None else error / term.scale
        rows.append(Coefficient(term.label, kind, float(estimate / term.scale), scaled, True))
    return rows


def stored(rows: list[Coefficient]) -> StoredCoefficients:
    """Coefficients as a model's state keeps them."""
    return [row._asdict() for row in rows]


def parameter(value: ArrayLike, name: str, size: int | None = None, least: float = 0) -> Floats:
    """Given parameters as a flat array. One number stands for `size` equal ones."""
    try:
        values = np.asarray(value, float).ravel()
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if not (len(values) and np.isfinite(values).all() and (values >= least).all()):
        bound = f" of at least {least:g}" if least > -np.inf else ""
        raise InputError(f"{name} must hold numbers{bound}; got {value!r}.")
    if size is not None and len(values) not in (1, size):
        raise InputError(f"{name} must hold one number or {size}; got {len(values)}.")
    return np.resize(values, size or len(values))


def given_encoding(count: int) -> dict[str, Any]:
    """The encoding of a model that was given its parameters: types 1, 2, ..., or just one."""
    check_range("The number of rates", count, 1, MOST_TYPES)
    return Encoding(["event"] if count == 1 else [str(k + 1) for k in range(count)]).to_state()
