"""The truncated singular value decomposition."""

import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Floats
from foregraph.graph.adjacency import reciprocal
from foregraph.parallel import one_blas_thread


@one_blas_thread()
def truncated_svd(
    matrix: Floats | sp.sparray, rank: int, seed: int, iterations: int = 1
) -> tuple[Floats, Floats]:
    """Approximate leading left singular vectors and values, with zeros past the matrix's rank.

    Randomised subspace iteration (Halko, Martinsson and Tropp 2011). Whitening by the small Gram
    matrix stands in for QR, which would take most of the time. For the right singular vectors, give
    the transpose.
    """

    def whitened(block: Floats) -> Floats:
        energy, axes = np.linalg.eigh((block.T @ block).astype(np.float64))
        scale = np.sqrt(reciprocal(np.where(energy > 1e-6 * energy[-1], energy, 0)))
        white: Floats = block @ (axes * scale).astype(np.float32)
        return white

    start = np.random.default_rng(seed).standard_normal((matrix.shape[1], rank), np.float32)
    basis = whitened(matrix @ start)
    for _ in range(iterations):
        basis = whitened(matrix @ whitened(matrix.T @ basis))
    image = matrix.T @ basis
    energy, axes = np.linalg.eigh((image.T @ image).astype(np.float64))
    values = np.sqrt(np.maximum(energy[::-1], 0)).astype(np.float32)
    return basis @ axes[:, ::-1].astype(np.float32), values
