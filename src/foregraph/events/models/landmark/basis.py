"""Features as the columns of an additive model, with interactions and time-varying effects."""

from itertools import combinations
from typing import NamedTuple, TypedDict

import numpy as np
from scipy.special import ndtri

from foregraph.arrays import Bools, Floats, Ints
from foregraph.events.models.landmark.regression import Predictor, Prior
from foregraph.graph.compiled import kernel

_QUANTILES = np.r_[0.002, 0.01, 0.025, np.linspace(0.05, 0.95, 19), 0.975, 0.99, 0.998]
_WAVES = 5
_LEAST_BINARY_SCALE = 0.35
# The families of columns, and the deviation that each one's prior starts from.
_COVARIATE, _HISTORY, _CURVE, _INTERACTION, _VARYING = range(5)
_DEVIATIONS = np.array([0.2, 0.1, 0.06, 0.02, 0.06])


class Terms(NamedTuple):
    """How many features get more than a line."""

    curved: int = 0
    interacting: int = 0
    varying: int = 0  # effects that may change with time


class Basis(TypedDict):
    """A curve is some functions of one feature, linear between knots and flat outside them."""

    kept: Ints  # the features, less any that is constant or repeats another
    scaling: Floats  # [4, kept]: the centre, scale, and limits past which no effect is extrapolated
    curved: Ints  # like `varying` and `pairs`, an index into `kept`
    knots: Floats  # [curves, knots], padded with infinity
    values: Floats  # [curves, knots, functions]; the first is the feature's normal score
    widths: Ints  # each curve's number of functions
    varying: Ints
    pairs: Ints  # [interactions, 2]


@kernel
def _standardised(features: Floats) -> tuple[Floats, Floats]:
    """In single precision, with the rows of `scaling` that did it."""
    count, width = features.shape
    scaling, between = np.zeros((4, width)), np.zeros(width)
    centre, scale, low, high = scaling[0], scaling[1], scaling[2], scaling[3]
    for f in range(width):
        low[f] = high[f] = features[0, f]
    for row in features:
        for f in range(width):
            centre[f] += row[f] * (1 / count)
            low[f], high[f] = min(low[f], row[f]), max(high[f], row[f])
    for row in features:
        for f in range(width):
            scale[f] += (row[f] - centre[f]) ** 2
            between[f] += (row[f] - low[f]) * (high[f] - row[f])
    for f in range(width):
        scale[f] = max(np.sqrt(scale[f] / count), 1e-12)
        # By its deviation alone, a rare category would be allowed a vast effect.
        if between[f] == 0:
            scale[f] = max(scale[f], _LEAST_BINARY_SCALE * (high[f] - low[f]))
    standard = np.empty((count, width), np.float32)
    for place in range(count):
        for f in range(width):
            standard[place, f] = (features[place, f] - centre[f]) / scale[f]
    return standard, scaling


def _distinct(standard: Floats, varies: Bools) -> Ints:
    products = (standard.T @ standard)[np.ix_(varies, varies)]
    sizes = np.sqrt(np.diag(products))
    is_alike = abs(products) > 0.9999 * np.outer(sizes, sizes)
    return np.flatnonzero(varies).compress(~np.tril(is_alike, -1).any(1))


def learn_basis(features: Floats, residuals: Floats, covariates: int, terms: Terms) -> Basis:
    """Where there are too many features, those most related to some `residuals` get the extras.

    The first so many features are `covariates`.
    """
    standard, scaling = _standardised(features)
    kept = _distinct(standard, scaling[3] - scaling[2] > 1e-6)
    order = np.zeros(0, int)
    if any(terms):
        bent, each = abs(standard), np.full(len(standard), 1 / len(standard), np.float32)
        bent -= each @ bent
        spread = np.maximum(np.sqrt(each @ bent**2), 0.3)
        strength = np.hypot(residuals @ standard, residuals @ bent / spread)[kept]
        # Covariates were chosen by someone who expects them to matter.
        order = np.argsort(-strength * (1 + 2 * (kept < covariates)), kind="stable")
    curved = np.sort(order[: terms.curved])
    knots = np.full((len(curved), len(_QUANTILES) + 1), np.inf)
    values, widths = np.zeros((*knots.shape, 1 + _WAVES), np.float32), np.zeros(len(curved), int)
    for number, ordered in enumerate(np.sort(features.take(kept[curved], 1).T, axis=1)):
        own, table = _curve(ordered)
        knots[number, : len(own)], widths[number] = own, table.shape[1] * (len(own) > 2)
        values[number, : len(own), : table.shape[1]] = table
    pairs = [*combinations(np.sort(order[: terms.interacting]), 2)]
    return {
        "kept": kept,
        "scaling": np.ascontiguousarray(scaling[:, kept]),
        "curved": curved[widths > 0],
        "knots": knots[widths > 0],
        "values": values[widths > 0],
        "widths": widths[widths > 0],
        "varying": np.sort(order[: terms.varying]),
        "pairs": np.array(pairs, int).reshape(-1, 2),
    }


def _curve(ordered: Floats) -> tuple[Floats, Floats]:
    """Cosines of the rank, which shrink with their frequency as a smooth function's terms do."""
    knots = ordered[np.rint(_QUANTILES * (len(ordered) - 1)).astype(int)]
    knots = knots[np.append(True, knots[1:] - knots[:-1] > 1e-12 * (knots[-1] - knots[0]))]
    below, up_to = ordered.searchsorted(knots), ordered.searchsorted(knots, "right")
    ranks = (below + up_to) / (2 * len(ordered))
    waves = np.arange(2, 2 + min(_WAVES, len(knots) - 2))
    table = np.column_stack([ndtri(ranks), np.cos(np.pi * np.outer(ranks, waves))])
    sample = ordered[:: len(ordered) // 2000 + 1]
    found = np.array([np.interp(sample, knots, column) for column in table.T])
    sizes = np.append(1, (2 / waves) ** 1.5) / np.maximum(found.std(1), 1e-9)
    return knots, (table - found.mean(1)) * sizes


@kernel
def _expanded(
    features: Floats,
    kept: Ints,
    scaling: Floats,
    curved: Ints,
    knots: Floats,
    values: Floats,
    widths: Ints,
    varying: Ints,
    pairs: Ints,
) -> tuple[Floats, Floats]:
    count = len(kept)
    fixed = np.empty((len(features), count + widths.sum() + len(pairs)), np.float32)
    changing = np.empty((len(features), len(varying)), np.float32)
    scores = np.empty(count, np.float32)
    for row in range(len(features)):
        for f in range(count):
            value = min(max(features[row, kept[f]], scaling[2, f]), scaling[3, f])
            fixed[row, f] = scores[f] = (value - scaling[0, f]) / scaling[1, f]
        column = count
        for curve, f in enumerate(curved):
            value, knot = max(features[row, kept[f]], knots[curve, 0]), 0
            for later in range(1, len(_QUANTILES)):
                knot += knots[curve, later] <= value
            low, high = knots[curve, knot], knots[curve, knot + 1]
            share = np.float32((value - low) / (high - low))
            for k in range(widths[curve]):
                start = values[curve, knot, k]
                fixed[row, column + k] = start + share * (values[curve, knot + 1, k] - start)
            scores[f] = fixed[row, column]
            column += widths[curve]
        for pair in range(len(pairs)):
            fixed[row, column + pair] = scores[pairs[pair, 0]] * scores[pairs[pair, 1]]
        for place, f in enumerate(varying):
            changing[row, place] = scores[f]
    return fixed, changing


def expand(basis: Basis, features: Floats, intervals: int) -> Predictor:
    """The fixed columns are the lines, then each curve's functions, then the interactions."""
    curves = basis["curved"], basis["knots"], basis["values"], basis["widths"]
    fixed, varying = _expanded(
        features, basis["kept"], basis["scaling"], *curves, basis["varying"], basis["pairs"]
    )
    return Predictor(fixed, varying, intervals)


def prior_of(basis: Basis, covariates: int) -> Prior:
    """A curve's waves are one group, and every other column is its own."""
    lines = np.where(basis["kept"] < covariates, _COVARIATE, _HISTORY).tolist()
    groups = [(family, 1) for family in lines]
    for f, width in zip(basis["curved"], basis["widths"], strict=True):
        # A skewed feature may act on its own scale or on that of its ranks, which is like a log.
        groups += [(lines[f], 1), (_CURVE, width - 1)]
    groups += [(_INTERACTION, 1)] * len(basis["pairs"]) + [(_VARYING, 1)] * len(basis["varying"])
    families, sizes = np.array(groups, int).reshape(-1, 2).T
    family = families.repeat(sizes)
    return Prior(np.arange(len(sizes)).repeat(sizes), family, _DEVIATIONS[family])
