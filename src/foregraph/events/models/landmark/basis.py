"""Features as the columns of an additive model, with interactions and time-varying effects."""

from itertools import combinations
from typing import TypedDict

import numpy as np
from scipy.special import ndtri

from foregraph.arrays import Bools, Floats, Ints
from foregraph.events.models.landmark.regression import Design

_QUANTILES = np.r_[0.002, 0.01, 0.025, np.linspace(0.05, 0.95, 19), 0.975, 0.99, 0.998]
_WAVES = 5
_LEAST_BINARY_SCALE = 0.35
# The families of columns, and the deviation that each one's prior starts from.
_COVARIATE, _HISTORY, _CURVE, _INTERACTION, _VARYING = range(5)
_DEVIATIONS = np.array([0.2, 0.1, 0.06, 0.02, 0.06])


class Curve(TypedDict):
    """Functions of one feature, linear between knots and flat outside them."""

    feature: int
    knots: Floats
    values: Floats  # [knots, functions]; the first is the feature's normal score


class Basis(TypedDict):
    centre: Floats
    scale: Floats
    limits: Floats  # [2, features]: effects are not extrapolated further
    family: Ints  # of each feature
    curves: list[Curve]
    varying: Ints
    pairs: Ints  # [interactions, 2]


def learn_basis(
    features: Floats,
    residuals: Floats,
    is_covariate: Bools,
    curved: int,
    interacting: int,
    varying: int = 0,
) -> Basis:
    """Where there are too many features, those most related to some `residuals` get the extras."""
    centre, low, high = features.mean(0), features.min(0), features.max(0)
    # By its deviation alone, a rare category would be allowed a vast effect.
    is_binary = ((features == low) | (features == high)).all(0)
    scale = np.maximum(features.std(0), _LEAST_BINARY_SCALE * is_binary * (high - low))
    standard = (features - centre) / scale
    bent = abs(standard) - abs(standard).mean(0)
    strength = np.hypot(residuals @ standard, residuals @ bent / np.maximum(bent.std(0), 0.3))
    # Covariates were chosen by someone who expects them to matter.
    order = np.argsort(-strength * (1 + 2 * is_covariate), kind="stable")
    curves = [_curve(features[:, index], int(index)) for index in np.sort(order[:curved])]
    return {
        "centre": centre,
        "scale": scale,
        "limits": np.array([low, high]),
        "family": np.where(is_covariate, _COVARIATE, _HISTORY),
        "curves": [curve for curve in curves if len(curve["knots"]) > 2],
        "varying": np.sort(order[: max(curved, varying)]),
        "pairs": np.array([*combinations(np.sort(order[:interacting]), 2)], int).reshape(-1, 2),
    }


def _curve(values: Floats, feature: int) -> Curve:
    """Cosines of the rank, which shrink with their frequency as a smooth function's terms do."""
    ordered = np.sort(values)
    knots = np.unique(np.quantile(ordered, _QUANTILES, method="nearest"))
    knots = knots[np.diff(knots, prepend=-np.inf) > 1e-12 * np.ptp(knots)]
    ranks = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / (2 * len(values))
    waves = np.arange(2, 2 + min(_WAVES, len(knots) - 2))
    table = np.column_stack([ndtri(ranks), np.cos(np.pi * np.outer(ranks, waves))])
    found = _interpolate(values, knots, table)
    table = (table - found.mean(0)) / np.maximum(found.std(0), 1e-9) * np.r_[1, (2 / waves) ** 1.5]
    return {"feature": feature, "knots": knots, "values": table}


def _interpolate(values: Floats, knots: Floats, table: Floats) -> Floats:
    return np.column_stack([np.interp(values, knots, column) for column in table.T])


def expand(basis: Basis, features: Floats) -> Design:
    linear = (np.clip(features, *basis["limits"]) - basis["centre"]) / basis["scale"]
    scores, count = linear.copy(), linear.shape[1]
    parts: list[tuple[Floats, Ints, Ints | int]] = [(linear, np.arange(count), basis["family"])]
    for number, curve in enumerate(basis["curves"]):
        index = curve["feature"]
        found = _interpolate(features[:, index], curve["knots"], curve["values"])
        scores[:, index] = found[:, 0]
        # A skewed feature may act on its own scale or on that of its ranks, which is like a log.
        parts.append((found[:, :1], np.array([count + 2 * number]), basis["family"][index]))
        parts.append((found[:, 1:], np.full(found.shape[1] - 1, count + 2 * number + 1), _CURVE))
    first, second = basis["pairs"].T
    count += 2 * len(basis["curves"])
    parts.append(
        (scores[:, first] * scores[:, second], count + np.arange(len(first)), _INTERACTION)
    )
    varying = scores[:, basis["varying"]]
    parts.append((varying, count + len(first) + np.arange(varying.shape[1]), _VARYING))
    family = np.concatenate([np.full(len(group), family) for _, group, family in parts])
    fixed, group = np.hstack([part[0] for part in parts[:-1]]), [part[1] for part in parts]
    return Design(fixed, varying, np.concatenate(group), family, _DEVIATIONS[family])
