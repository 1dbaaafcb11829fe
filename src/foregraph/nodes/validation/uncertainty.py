"""How sure a model is: a recipe learnt from its held-out errors, and then applied to the gaps."""

import numpy as np

from foregraph.arrays import Bools, Floats, Tree
from foregraph.nodes.data.problem import Problem
from foregraph.nodes.models.regression import predict_linear
from foregraph.nodes.validation import conformal as calibration
from foregraph.nodes.validation.estimate import Estimate, HeldOut
from foregraph.nodes.validation.folds import ENOUGH_EVIDENCE, FOLDS, Folds

_LABELS_FOR_A_FLOOR = 100


def is_never_negative(labels: Floats) -> bool:
    """Whether many labels lean against zero, as counts and rates do and temperatures do not."""
    if len(labels) < _LABELS_FOR_A_FLOOR or labels.min() < 0 or not np.ptp(labels):
        return False
    return calibration.skewness(labels) > 1  # more than the upper half of a bell curve leans


def held_out_loss(problem: Problem, prediction: Floats, labels: Floats) -> float:
    """Mean squared error; for classes, that of the calibrated probabilities (the Brier score)."""
    if problem.classes:
        prediction = calibration.sharpened(prediction, calibration.fit_power(prediction, labels))
    return float(np.mean((prediction - labels) ** 2))


def calibrate(problem: Problem, folds: Folds, held: Floats, alone: Floats) -> tuple[Tree, HeldOut]:
    """What held-out predictions, the model's and those from features alone, say of its errors."""
    observed = problem.values[folds.rows]
    labels, cut_off = problem.as_labels(observed), folds.gather(lambda part: part.cut_off)
    # A model's reading of smoothed features can go far astray in a small component. It is
    # trusted there only if it has been seen to beat the plain regression.
    trusted = cut_off.sum() >= ENOUGH_EVIDENCE and held_out_loss(
        problem, held[cut_off], labels[cut_off]
    ) < held_out_loss(problem, alone[cut_off], labels[cut_off])
    apart = cut_off & (not trusted)
    usual = ~apart if not apart.all() else apart
    held = np.where(apart[:, None], alone, held)
    recipe: Tree = {"trusted_when_cut_off": bool(trusted)}
    if problem.classes:
        recipe["power"] = calibration.fit_power(held[usual], labels[usual])
        recipe["power_alone"] = calibration.fit_power(alone, labels)
        chances = _probabilities(recipe, held, apart)
        return recipe, HeldOut(problem, folds, observed, problem.as_values(chances), chances)

    errors, errors_alone = (labels - held)[:, 0], np.sort((labels - alone)[:, 0])
    numbers, together = folds.numbers, folds.labels_per_region
    about = _circumstances(folds, held)
    recipe["errors"] = calibration.fit_errors(errors[usual], about[usual], together)
    recipe["errors_alone"] = calibration.fit_errors(errors_alone, about[:, :0], together)
    chance = calibration.score_chance(errors_alone, errors)
    # The coverage check. One fold of very many labels is split, and any other is left out whole.
    parts = numbers if len(folds.each) > 1 else np.arange(len(errors)) % 2
    for part in np.unique(parts):
        inside, outside = usual & (parts == part), usual & (parts != part)
        if outside.any():
            others = calibration.fit_errors(errors[outside], about[outside], together)
            scores = errors[inside] / calibration.error_size(others, about[inside])
            chance[inside] = calibration.score_chance(others["scores"], scores)
    return recipe, HeldOut(problem, folds, observed, problem.as_values(held), chance=chance)


def _circumstances(folds: Folds, held: Floats) -> Floats:
    numbers = folds.numbers
    return np.vstack(
        [
            calibration.circumstances(fold.training, held[numbers == number, 0], fold.rows)
            for number, fold in enumerate(folds.each)
        ]
    )


def _size_and_spread(recipe: Tree, about: Floats, apart: Bools) -> tuple[Floats, Floats]:
    """What each node's score is multiplied by, and the mean square of such scores."""
    size = np.where(apart, 1, calibration.error_size(recipe["errors"], about))
    squares = (np.mean(recipe[kind]["scores"] ** 2) for kind in ("errors_alone", "errors"))
    return size, np.maximum(np.where(apart, *squares), 1e-24)


def error_variance(recipe: Tree, folds: Folds, held: Floats) -> Floats:
    """The squared error that the recipe expects of each of these held-out predictions."""
    cut_off = folds.gather(lambda part: part.cut_off)
    size, spread = _size_and_spread(recipe, _circumstances(folds, held), cut_off)
    return size**2 * spread


def _probabilities(recipe: Tree, scores: Floats, apart: Bools, doubt: Floats | float = 0) -> Floats:
    powers = np.where(apart, recipe["power_alone"], recipe["power"]) * (1 - doubt)
    return calibration.sharpened(scores, powers.astype(scores.dtype)[:, None])


def estimate(
    state: Tree, problem: Problem, prediction: Floats, held_out: HeldOut | None, doubt: Floats
) -> Estimate:
    """The answer in the target's units. `doubt` is as in `categories`."""
    recipe, known = state["calibration"], problem.known
    # With no labels at all, a model's reading of the features is all there is, and only an
    # island falls back on the plain regression. Errors are then taken to be that regression's.
    apart = problem.cut_off & (not recipe["trusted_when_cut_off"] or not known.any())
    plain = apart if known.any() else problem.graph.degree == 0
    prediction[plain] = predict_linear(problem, problem.features[plain], state["features_only"])
    if problem.classes:
        chances = _probabilities(recipe, prediction, plain, doubt)
        chances[known] = problem.labels
        likeliest = problem.as_values(chances)
        return Estimate(
            likeliest, known, plain, doubt > 0, held_out, tuple(state["classes"]), chances
        )
    standard = prediction[:, 0].astype(float)
    about = calibration.circumstances(problem, standard, np.arange(len(known)))
    # Validation hid a tenth of the labels. Having them back is not counted on to narrow intervals.
    about[:, 0] += np.log(FOLDS / (FOLDS - 1))
    size, spread = _size_and_spread(recipe, about, apart)
    floor = 0.0 if state.get("never_negative") and not (problem.values < 0).any() else -np.inf
    return Estimate(
        np.maximum(problem.in_units(standard), floor),
        known,
        apart,
        doubt > 0,
        held_out,
        floor=floor,
        error_size=problem.scale * np.hypot(size, np.sqrt(doubt / spread)),
        scores=(recipe["errors"]["scores"], recipe["errors_alone"]["scores"]),
    )
