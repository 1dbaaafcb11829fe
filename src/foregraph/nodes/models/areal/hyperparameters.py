"""The posterior mode of the hyperparameters, and points around it to integrate over."""

from collections.abc import Callable
from itertools import product

import numpy as np
from scipy.optimize import minimize

from foregraph.arrays import Floats
from foregraph.errors import FitError
from foregraph.nodes.models.areal.posterior import Posterior
from foregraph.nodes.models.areal.prior import variance_components
from foregraph.run import log

_MAX_STEPS = 200
_LIMIT = 9.0  # of each log and logit
_GAIN_TOLERANCE = 0.005  # in log density, which is a tenth of a posterior standard deviation

# The posterior at some θ, and whether any approximation within it has converged.
Conditioning = Callable[[Floats], tuple[Posterior, bool]]


def find_mode(condition: Conditioning, theta: Floats) -> tuple[Posterior, Floats]:
    """The posterior at the mode of θ, and minus the Hessian of θ's log density there.

    Each step maximises, within a trust region, the exact prior times a likelihood whose log is
    taken as quadratic in the variance components.
    """
    radius, previous = np.ones(len(theta)), np.zeros(len(theta))
    for number in range(1, _MAX_STEPS + 1):
        log.info(f"Fitting the variances: step {number}")
        posterior, has_converged = condition(theta)
        loss = _local_loss(posterior)
        bounds = np.clip(np.c_[theta - radius, theta + radius], -_LIMIT, _LIMIT)
        best = minimize(loss, theta, bounds=bounds)
        if loss(theta) - best.fun < _GAIN_TOLERANCE:
            if has_converged:
                return posterior, _hessian(loss, theta)
            continue
        step = best.x - theta
        radius = np.where(step * previous < 0, radius / 2, np.minimum(1.2 * radius, 1))
        theta, previous = best.x, step
    raise FitError(
        "The model's variances did not converge. Look for an impossible value, or a covariate "
        "that gives the target away."
    )


def _local_loss(posterior: Posterior) -> Callable[[Floats], float]:
    (gradient, information), here = posterior.score(), variance_components(posterior.theta)

    def loss(theta: Floats) -> float:
        change = variance_components(theta) - here
        gain = change @ (gradient - information @ change / 2)
        return float(-gain - posterior.field.prior.log_density(theta))

    return loss


def _hessian(loss: Callable[[Floats], float], theta: Floats, step: float = 0.01) -> Floats:
    def second_difference(a: Floats, b: Floats) -> float:
        return loss(theta + a + b) - loss(theta + a - b) - loss(theta - a + b) + loss(theta - a - b)

    steps = step * np.eye(len(theta))
    hessian: Floats = np.array([[second_difference(a, b) for a in steps] for b in steps]) / (
        4 * step**2
    )
    return hessian


def cubature(mode: Floats, hessian: Floats) -> tuple[Floats, Floats]:
    """Points, and log weights to add to the log posterior density at each.

    In two dimensions this is a 4 × 4 Gauss-Hermite rule, and in more a pair of points on each axis.
    """
    if len(mode) == 2:
        nodes, weights = np.polynomial.hermite_e.hermegauss(4)
        standard, weights = (
            np.array(list(product(nodes, nodes))),
            np.outer(weights, weights).ravel(),
        )
    else:
        standard = np.sqrt(len(mode)) * np.vstack([np.eye(len(mode)), -np.eye(len(mode))])
        weights = np.ones(len(standard))
    curvatures, axes = np.linalg.eigh(hessian)
    # No direction is flatter than the uniform prior of a share.
    points = mode + standard / np.sqrt(np.maximum(curvatures, 0.3)) @ axes.T
    return points, np.log(weights) + (standard**2).sum(axis=1) / 2
