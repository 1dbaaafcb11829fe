"""Calibration: what a model's held-out errors say of its uncertainty, applied to the gaps."""

from typing import TypedDict

import numpy as np

from foregraph.arrays import Bools, Floats
from foregraph.nodes.data.problem import Problem
from foregraph.nodes.validation import conformal
from foregraph.nodes.validation.estimate import Estimate, HeldOut
from foregraph.nodes.validation.folds import FOLDS, MIN_HELD_OUT, Folds


class Calibration(TypedDict, total=False):
    """Classes have inverse temperatures (`power`) and numbers have `errors`.

    Each comes twice: for the model, and `_alone` for the fallback, a regression on the features
    alone. That serves the nodes with no path to a label, unless the model is trusted there.
    """

    trusted_when_cut_off: bool
    power: float
    power_alone: float
    errors: conformal.ErrorModel
    errors_alone: conformal.ErrorModel


def held_out_loss(problem: Problem, prediction: Floats, labels: Floats) -> float:
    """Mean squared error; for classes, that of the calibrated probabilities (the Brier score)."""
    if problem.classes:
        power = conformal.fit_inverse_temperature(prediction, labels)
        prediction = conformal.temperature_scaled(prediction, power)
    return float(np.mean((prediction - labels) ** 2))


def calibrate(
    problem: Problem, folds: Folds, held: Floats, fallback: Floats
) -> tuple[Calibration, HeldOut]:
    """From the held-out predictions of the model and of the fallback."""
    observed = problem.values[folds.rows]
    labels, cut_off = problem.as_labels(observed), folds.gather(lambda part: part.cut_off)
    # A model's reading of smoothed features can go far astray in a small component. It is
    # trusted there only if it has been seen to beat the plain regression.
    trusted = cut_off.sum() >= MIN_HELD_OUT and held_out_loss(
        problem, held[cut_off], labels[cut_off]
    ) < held_out_loss(problem, fallback[cut_off], labels[cut_off])
    falls_back = cut_off & (not trusted)
    usual = ~falls_back if not falls_back.all() else falls_back
    held = np.where(falls_back[:, None], fallback, held)
    fitted = Calibration(trusted_when_cut_off=bool(trusted))
    if problem.classes:
        fitted["power"] = conformal.fit_inverse_temperature(held[usual], labels[usual])
        fitted["power_alone"] = conformal.fit_inverse_temperature(fallback, labels)
        chances = _probabilities(fitted, held, falls_back)
        return fitted, HeldOut(problem, folds, observed, problem.as_values(chances), chances)

    errors, fallback_errors = (labels - held)[:, 0], np.sort((labels - fallback)[:, 0])
    covariates, cluster = _scale_covariates(folds, held), folds.labels_per_region
    fitted["errors"] = conformal.fit_errors(errors[usual], covariates[usual], cluster)
    fitted["errors_alone"] = conformal.fit_errors(fallback_errors, covariates[:, :0], cluster)
    pit = conformal.score_cdf(fallback_errors, errors)
    parts = [part[usual] for part in folds.parts()]
    pit[usual] = conformal.cross_fitted_pit(errors[usual], covariates[usual], parts, cluster)
    return fitted, HeldOut(problem, folds, observed, problem.as_values(held), pit=pit)


def _scale_covariates(folds: Folds, held: Floats) -> Floats:
    each = zip(folds.each, folds.split(held[:, 0]), strict=True)
    return np.vstack([conformal.scale_covariates(f.training, own, f.rows) for f, own in each])


def _scale_and_variance(
    fitted: Calibration, covariates: Floats, falls_back: Bools
) -> tuple[Floats, Floats]:
    """What each node's score is multiplied by, and the mean square of such scores."""
    scale = np.where(falls_back, 1, conformal.error_scale(fitted["errors"], covariates))
    squares = (np.mean(e["scores"] ** 2) for e in (fitted["errors_alone"], fitted["errors"]))
    return scale, np.maximum(np.where(falls_back, *squares), 1e-24)


def error_variance(fitted: Calibration, folds: Folds, held: Floats) -> Floats:
    """The squared error that is expected of each of these held-out predictions."""
    cut_off = folds.gather(lambda part: part.cut_off)
    scale, variance = _scale_and_variance(fitted, _scale_covariates(folds, held), cut_off)
    return scale**2 * variance


def _probabilities(
    fitted: Calibration, scores: Floats, falls_back: Bools, shrinkage: Floats | float = 0
) -> Floats:
    powers = np.where(falls_back, fitted["power_alone"], fitted["power"]) * (1 - shrinkage)
    return conformal.temperature_scaled(scores, powers.astype(scores.dtype)[:, None])


def estimate(
    fitted: Calibration,
    problem: Problem,
    prediction: Floats,
    fallback: Floats,
    added_variance: Floats,
) -> Estimate:
    """The answer in the target's units. `added_variance` is as in `categories`."""
    known, widened = problem.known, added_variance > 0
    # With no labels at all, a model's reading of the features is all there is, and only an
    # island falls back on the plain regression. Errors are then taken to be that regression's.
    fallback_errors = problem.cut_off & (not fitted["trusted_when_cut_off"] or not known.any())
    falls_back = fallback_errors if known.any() else problem.graph.degree == 0
    prediction[falls_back] = fallback[falls_back]
    if problem.classes:
        chances = _probabilities(fitted, prediction, falls_back, added_variance)
        chances[known] = problem.labels
        likeliest = problem.as_values(chances)
        return Estimate(likeliest, known, falls_back, widened, probabilities=chances)
    standard = prediction[:, 0].astype(float)
    covariates = conformal.scale_covariates(problem, standard, np.arange(len(known)))
    # Validation hid a tenth of the labels. Having them back is not counted on to narrow intervals.
    covariates[:, 0] += np.log(FOLDS / (FOLDS - 1))
    scale, variance = _scale_and_variance(fitted, covariates, fallback_errors)
    return Estimate(
        problem.in_units(standard),
        known,
        fallback_errors,
        widened,
        error_scale=problem.scale * np.hypot(scale, np.sqrt(added_variance / variance)),
        scores=(fitted["errors"]["scores"], fitted["errors_alone"]["scores"]),
    )
