"""How sure a model is: a recipe learnt from its held-out errors, and then applied to the gaps."""

import numpy as np

from foregraph.arrays import Bools, Floats, Tree
from foregraph.nodes import calibration
from foregraph.nodes.estimate import Estimate, HeldOut
from foregraph.nodes.problem import Problem
from foregraph.nodes.regression import predict_linear
from foregraph.nodes.validation import ENOUGH_EVIDENCE, FOLDS, Folds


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
    about = np.vstack(
        [
            calibration.circumstances(fold.training, held[numbers == number, 0], fold.rows)
            for number, fold in enumerate(folds.each)
        ]
    )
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


def _probabilities(recipe: Tree, scores: Floats, apart: Bools) -> Floats:
    powers = np.where(apart, recipe["power_alone"], recipe["power"]).astype(scores.dtype)
    return calibration.sharpened(scores, powers[:, None])


def estimate(
    state: Tree, problem: Problem, prediction: Floats, held_out: HeldOut | None
) -> Estimate:
    recipe, known = state["calibration"], problem.known
    # With no labels at all, a model's reading of the features is all there is, and only an
    # island falls back on the plain regression. Errors are then taken to be that regression's.
    apart = problem.cut_off & (not recipe["trusted_when_cut_off"] or not known.any())
    plain = apart if known.any() else problem.graph.degree == 0
    prediction[plain] = predict_linear(problem, problem.features[plain], state["features_only"])
    if problem.classes:
        chances = _probabilities(recipe, prediction, plain)
        chances[known] = problem.labels
        likeliest = problem.as_values(chances)
        return Estimate(likeliest, known, plain, held_out, tuple(state["classes"]), chances)
    standard = prediction[:, 0].astype(float)
    about = calibration.circumstances(problem, standard, np.arange(len(known)))
    # Validation hid a tenth of the labels. Having them back is not counted on to narrow intervals.
    about[:, 0] += np.log(FOLDS / (FOLDS - 1))
    size = np.where(apart, 1, calibration.error_size(recipe["errors"], about))
    return Estimate(
        problem.in_units(standard),
        known,
        apart,
        held_out,
        error_size=problem.scale * size,
        scores=(recipe["errors"]["scores"], recipe["errors_alone"]["scores"]),
    )
