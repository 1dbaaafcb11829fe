"""Features as one standardised matrix, by a recipe that a saved model repeats on a new table."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike, NDArray

from foregraph.arrays import Floats, Tree
from foregraph.errors import InputError
from foregraph.nodes.data.node_data import NodeData

# More sparse features than this, such as words, are replaced by their principal components, and
# so are more than twice as many terms from the table's own columns.
COMPONENTS = 256
MAX_TERMS = 100_000
MAX_SPARSE_FEATURES = 500_000
MAX_CELLS = 500_000_000  # nodes × terms, or nodes × classes
_GAPS_WORTH_A_TERM = 10


def check_cells(nodes: int, width: int, what: str) -> None:
    if nodes * width > MAX_CELLS:
        raise InputError(
            f"{nodes:,} nodes × {width:,} {what} is more than the limit of {MAX_CELLS:,} values. "
            f"Use fewer {what}, or a part of the graph."
        )


def _check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"There are {count:,} {what}, and the limit is {limit:,}. Choose some.")


def learn_encoding(data: NodeData, seed: int) -> Tree:
    """The recipe. It depends on the features alone, never on the target."""
    candidates = [term for name, values in data.columns.items() for term in _terms(name, values)]
    _check_count(len(candidates), MAX_TERMS, "features, counting each level of a category")
    _check_count(len(data.sparse_names), MAX_SPARSE_FEATURES, "sparse features")
    check_cells(len(data), len(candidates) + min(len(data.sparse_names), COMPONENTS), "features")
    terms = []
    for term in candidates:
        raw = _raw(term, data.columns[term["column"]])
        raw = raw[~np.isnan(raw)]
        if len(raw) and np.ptp(raw):
            terms.append(term | {"centre": raw.mean(dtype=float), "scale": raw.std(dtype=float)})
    has_sparse = data.sparse is not None and data.sparse.nnz
    axes = None
    if len(terms) > 2 * COMPONENTS:
        axes = _principal_axes(_dense(terms, data, np.empty((len(data), len(terms)), "f4")), seed)
    return {
        "terms": terms,
        "axes": axes,
        "sparse": _learn_sparse(data, seed) if has_sparse else None,
    }


def _principal_axes(matrix: Floats | sp.csr_array, seed: int) -> Floats:
    """Scaled so that the components' mean variance is 1."""
    from sklearn.utils.extmath import randomized_svd  # slow to import, and rarely needed

    axes: Floats = randomized_svd(matrix, COMPONENTS, n_iter=4, random_state=seed)[2].T
    return axes / (float(np.sqrt((matrix @ axes).var(axis=0).mean())) or 1.0)


def _terms(column: str, values: NDArray[Any]) -> list[Tree]:
    if is_numeric(values):
        terms = [{"name": column, "column": column, "kind": "number"}]
        if np.isnan(values).sum() >= _GAPS_WORTH_A_TERM:
            terms.append({"name": f"{column} is missing", "column": column, "kind": "gap"})
        return terms
    levels, counts = np.unique(values, return_counts=True)
    shared = {"column": column, "kind": "level", "reference": str(levels[counts.argmax()])}
    return [
        {"name": f"{column}={level}", "level": level} | shared
        for level in np.delete(levels, counts.argmax()).tolist()
    ]


def known_levels(encoding: Tree) -> dict[str, set[str]]:
    """The categories that the recipe knows, by column."""
    seen: dict[str, set[str]] = {}
    for term in encoding["terms"]:
        if term["kind"] == "level":
            seen.setdefault(term["column"], {term["reference"]}).add(term["level"])
    return seen


def unseen_levels(encoding: Tree, data: NodeData) -> list[str]:
    """Categories that the recipe does not know. It takes each for its column's commonest."""
    return [
        f"{column}={level}"
        for column, levels in known_levels(encoding).items()
        for level in sorted(set(data.columns[column].tolist()) - levels)
    ]


def is_numeric(values: NDArray[Any]) -> bool:
    return values.dtype.kind in "fiub"


def _raw(term: Tree, values: NDArray[Any]) -> Floats:
    if term["kind"] == "level":
        values = values == term["level"]
    elif term["kind"] == "gap":
        values = np.isnan(values)
    return values.astype(float)


def _learn_sparse(data: NodeData, seed: int) -> Tree:
    matrix = sp.csr_array(data.sparse, dtype=float)
    centre, squares = matrix.mean(axis=0), matrix.power(2).sum(axis=0)
    recipe = {"names": list(data.sparse_names), "centre": centre}
    if matrix.shape[1] <= COMPONENTS:
        spread = np.sqrt(np.maximum(squares / len(data) - centre**2, 0))
        return recipe | {"axes": np.diag(1 / np.where(spread > 1e-12, spread, np.inf))}
    # Dividing by a feature's usual size when present removes its units without inflating rare ones.
    unit = np.sqrt((matrix != 0).sum(axis=0) / np.maximum(squares, 1e-300))
    scaled = (matrix @ sp.diags_array(unit)).astype(np.float32)
    return recipe | {"axes": (unit[:, None] * _principal_axes(scaled, seed)).astype(np.float32)}


def term_names(encoding: Tree) -> list[str]:
    """The name of each column of the matrix."""
    names = [term["name"] for term in encoding["terms"]]
    if encoding["axes"] is not None:
        names = [f"component {i + 1}" for i in range(encoding["axes"].shape[1])]
    if not (sparse := encoding["sparse"]):
        return names
    if len(sparse["names"]) > COMPONENTS:
        return names + [f"sparse component {i + 1}" for i in range(sparse["axes"].shape[1])]
    return [*names, *sparse["names"]]


def is_reduced(encoding: Tree) -> bool:
    """Whether any features have been replaced by their principal components."""
    sparse = encoding["sparse"]
    return encoding["axes"] is not None or (bool(sparse) and len(sparse["names"]) > COMPONENTS)


def term_units(encoding: Tree) -> tuple[Floats, Floats]:
    """Centres and factors such that the matrix is (features - centres) · factors."""
    centres = [term["centre"] for term in encoding["terms"]]
    factors = [1 / term["scale"] for term in encoding["terms"]]
    if sparse := encoding["sparse"]:
        centres, factors = [*centres, *sparse["centre"]], [*factors, *np.diag(sparse["axes"])]
    return np.array(centres), np.array(factors)


def encode(encoding: Tree, data: NodeData, dtype: DTypeLike) -> Floats:
    """(nodes, terms). A gap gets the mean, which is zero."""
    terms = encoding["terms"]
    matrix = np.empty((len(data), len(term_names(encoding))), dtype)
    if (axes := encoding["axes"]) is None:
        _dense(terms, data, matrix)
    else:
        whole = _dense(terms, data, np.empty((len(data), len(terms)), np.float32))
        matrix[:, : axes.shape[1]] = whole @ axes
    if recipe := encoding["sparse"]:
        if data.sparse is None:
            raise InputError(
                "The model was fitted with sparse features. Give them: --features FILE"
            )
        position = {name: row for row, name in enumerate(recipe["names"])}
        rows = np.array([position.get(name, -1) for name in data.sparse_names], int)
        axes = np.where(rows[:, None] >= 0, recipe["axes"][rows], 0)
        matrix[:, -axes.shape[1] :] = data.sparse @ axes - recipe["centre"] @ recipe["axes"]
    return matrix


def _dense(terms: list[Tree], data: NodeData, out: Floats) -> Floats:
    # Columns are gathered a few at a time, because writing a single one touches every cache line.
    for start in range(0, len(terms), 16):
        block = [_standardised(term, data) for term in terms[start : start + 16]]
        out[:, start : start + len(block)] = np.array(block, out.dtype).T
    return out


def _standardised(term: Tree, data: NodeData) -> Floats:
    values, is_level = data.columns.get(term["column"]), term["kind"] == "level"
    if values is None or is_numeric(values) == is_level:
        raise InputError(
            f"The model was fitted with a column of {'text' if is_level else 'numbers'} named "
            f"{term['column']}, and this table has none. Add it, or fit a new model."
        )
    standard: Floats = (_raw(term, values) - term["centre"]) / term["scale"]
    standard[np.isnan(standard)] = 0
    return standard
