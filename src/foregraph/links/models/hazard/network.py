"""An ensemble of small networks, each with a linear term: its odds, its gradient and its fit.

It is plain NumPy, because importing JAX and tracing a step would take longer than the whole fit.
Activations are (members, units, pairs).
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import TypedDict

import numpy as np

from foregraph.arrays import Floats
from foregraph.errors import FitError
from foregraph.links.data.history import TRAINING_STEPS
from foregraph.parallel import one_blas_thread, stop_if_cancelled, thread_map

OUTCOMES = TRAINING_STEPS * (TRAINING_STEPS + 1) // 2
# The features, and the labels that `gradient` unpacks.
Batch = tuple[Floats, Floats]
_PAIRS_A_PRODUCT = 3072
_MOMENTUM, _MEMORY, _EPSILON = 0.9, 0.999, 1e-8  # Adam's usual settings


class Layer(TypedDict):
    weight: Floats  # (inputs, outputs)
    bias: Floats


class Params(TypedDict):
    """In an ensemble, every array has a first axis over the members."""

    network: list[Layer]
    linear: Floats  # (features, 1)
    fading: Floats  # how much of the first step's odds each later step keeps
    levels: Floats  # an intercept for each outcome


def _arrays(params: Params) -> list[Floats]:
    layers = [array for layer in params["network"] for array in (layer["weight"], layer["bias"])]
    return [*layers, params["linear"], params["fading"], params["levels"]]


def _params(arrays: list[Floats]) -> Params:
    *layers, linear, fading, levels = arrays
    network = [Layer(weight=w, bias=b) for w, b in zip(layers[::2], layers[1::2], strict=True)]
    return {"network": network, "linear": linear, "fading": fading, "levels": levels}


def initial(rng: np.random.Generator, sizes: list[int], members: int, levels: Floats) -> Params:
    """`sizes` are the number of features and the hidden layers' widths."""

    def member() -> list[Floats]:
        layers = []
        for shape in pairwise([*sizes, TRAINING_STEPS]):
            bound = np.sqrt(6 / sum(shape))  # Glorot and Bengio (2010)
            layers += [rng.uniform(-bound, bound, shape), np.zeros(shape[1])]
        layers[-2] *= 0.1
        return [*layers, np.zeros((sizes[0], 1)), np.ones(TRAINING_STEPS - 1), levels]

    each = zip(*(member() for _ in range(members)), strict=True)
    return _params([np.stack(arrays).astype(np.float32) for arrays in each])


def _forward(params: Params, x: Floats) -> tuple[list[Floats], Floats]:
    """The hidden activations, and the odds in each step.

    Later steps are the first step's odds plus a correction, which weight decay keeps small.
    """
    first, *others = params["network"]
    # All that reads the features does so in one product.
    weights = np.concatenate([first["weight"], params["linear"]], axis=2).swapaxes(1, 2)
    products = (weights.reshape(-1, x.shape[1]) @ x.T).reshape(*weights.shape[:2], len(x))
    outputs, hidden = products[:, :-1], []
    outputs += first["bias"][:, :, None]
    for layer in others:
        hidden.append(np.maximum(outputs, np.zeros(len(x), x.dtype), out=outputs))
        outputs = layer["weight"].swapaxes(1, 2) @ outputs + layer["bias"][:, :, None]
    outputs[:, 0] += products[:, -1]
    outputs[:, 1:] += outputs[:, :1] * params["fading"][:, :, None]
    return hidden, outputs


def log_odds(params: Params, x: Floats) -> Floats:
    """(pairs, steps): the mean over the members. A file of version 0.2.0 holds one network."""
    if params["fading"].ndim == 1:
        params = _params([array[None] for array in _arrays(params)])

    def of_chunk(start: int) -> Floats:
        # Every product has one shape, so a pair gets the same sums in any company.
        chunk = x[start : start + _PAIRS_A_PRODUCT]
        if short := _PAIRS_A_PRODUCT - len(chunk):
            chunk = np.pad(chunk, [(0, short), (0, 0)])
        odds: Floats = _forward(params, chunk)[1].mean(axis=0).T
        return odds

    starts = range(0, max(len(x), 1), _PAIRS_A_PRODUCT)
    return np.concatenate(list(thread_map(of_chunk, starts)))[: len(x)]


def gradient(params: Params, batch: Batch) -> Params:
    """Of the cross-entropy, averaged over the pairs and the members, by backpropagation."""
    x, (linked, offset, period, outcome) = batch[0], batch[1].T
    hidden, odds = _forward(params, x)
    in_period, in_outcome = (
        (values == np.arange(count, dtype=x.dtype)[:, None]).astype(x.dtype)
        for values, count in ((period, TRAINING_STEPS), (outcome, OUTCOMES))
    )
    logits = (odds * in_period).sum(axis=1) + params["levels"] @ in_outcome + offset
    errors = (0.5 + 0.5 * np.tanh(0.5 * logits) - linked) / logits.size
    delta = errors[:, None] * in_period
    fading = (delta[:, 1:] * odds[:, :1]).sum(axis=2)
    delta[:, 0] += (delta[:, 1:] * params["fading"][:, :, None]).sum(axis=1)
    linear, ones = (delta[:, 0] @ x)[:, :, None], np.ones(len(x), x.dtype)
    layers: list[Floats] = []
    for layer, inputs in zip(params["network"][:0:-1], hidden[::-1], strict=True):
        layers[:0] = inputs @ delta.swapaxes(1, 2), delta @ ones
        delta = layer["weight"] @ delta
        delta *= inputs > 0
    first = (delta.reshape(-1, len(x)) @ x).reshape(*delta.shape[:2], -1).swapaxes(1, 2)
    return _params([first, delta @ ones, *layers, linear, fading, errors @ in_outcome.T])


@one_blas_thread()
@np.errstate(over="ignore", invalid="ignore")
def fit(start: Params, batches: Iterable[Batch], updates: int, rate: float, decay: float) -> Params:
    """AdamW (Loshchilov and Hutter 2019), whose rate rises for an eighth and falls as a cosine.

    Only the networks decay, so the fit shrinks towards the linear term.
    """
    arrays = _arrays(start)
    flat, ends = np.concatenate(arrays, axis=None), np.cumsum([array.size for array in arrays])
    views = zip(np.split(flat, ends[:-1]), arrays, strict=True)
    params = _params([view.reshape(array.shape) for view, array in views])
    networks, warm_up = flat[: ends[2 * len(start["network"]) - 1]], updates // 8
    mean, square = np.zeros_like(flat), np.zeros_like(flat)
    falling = (1 + np.cos(np.linspace(0, np.pi, updates - warm_up, endpoint=False))) / 2
    rates = rate * np.r_[np.linspace(0, 1, warm_up, endpoint=False), falling]
    for count, (batch, size) in enumerate(zip(batches, rates.tolist(), strict=True), 1):
        stop_if_cancelled()
        slope = np.concatenate(_arrays(gradient(params, batch)), axis=None)
        mean += (1 - _MOMENTUM) * (slope - mean)
        square += (1 - _MEMORY) * (slope * slope - square)
        spread = np.sqrt(square / (1 - _MEMORY**count)) + _EPSILON
        networks *= 1 - size * decay
        flat -= size / (1 - _MOMENTUM**count) * mean / spread
    if not np.isfinite(flat).all():
        raise FitError("Fitting the hazard diverged. Try a lower learning rate.")
    return params
