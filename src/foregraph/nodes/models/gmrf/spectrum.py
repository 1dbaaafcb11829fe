"""The eigenvalues of a normalised Laplacian, as a quadrature rule that a large graph can afford."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigh_tridiagonal

from foregraph.arrays import Bools, Floats

EXACT_UP_TO = 800  # nodes
_STEPS = 64


class Spectrum(NamedTuple):
    """`weights @ f(values)` is the sum of f over the eigenvalues, for any smooth f."""

    values: Floats
    weights: Floats


def laplacian_spectrum(normalised: sp.csr_array, among: Bools, seed: int) -> Spectrum:
    """The spectrum of I - `normalised`, restricted to some of the nodes.

    Beyond a small graph it comes from stochastic Lanczos quadrature (Ubaru, Chen and Saad 2017).
    One seed gives each node the same probes whatever `among` is, so most of the noise cancels in
    the difference between two restrictions.
    """
    size, count = len(among), int(among.sum())
    matrix = (normalised if count == size else normalised[among][:, among]).astype(float)
    if size <= EXACT_UP_TO or not count:
        return Spectrum(np.clip(1 - np.linalg.eigvalsh(matrix.toarray()), 0, 2), np.ones(count))
    probes = int(np.clip(100_000 // size, 2, 32))
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], (size, probes))
    current, previous = signs[among] / np.sqrt(count), np.zeros((count, probes))
    diagonal, beside = np.zeros((_STEPS, probes)), np.zeros((_STEPS + 1, probes))
    for step in range(_STEPS):
        image = matrix @ current - beside[step] * previous
        diagonal[step] = np.einsum("ij,ij->j", image, current)
        image -= diagonal[step] * current
        length = np.linalg.norm(image, axis=0)
        # A probe that has run out of directions is finished, and its further nodes get no weight.
        beside[step + 1] = np.where(length > 1e-8, length, 0)
        previous, current = current, image / np.where(length > 1e-8, length, np.inf)
    rules = [eigh_tridiagonal(diagonal[:, i], beside[1:-1, i]) for i in range(probes)]
    values = np.concatenate([nodes for nodes, _ in rules])
    weights = np.concatenate([vectors[0] ** 2 for _, vectors in rules])
    return Spectrum(np.clip(1 - values, 0, 2), weights * count / probes)
