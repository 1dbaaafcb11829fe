"""Features as one standardised matrix, made the same way for a saved model's new tables."""

from dataclasses import asdict
from itertools import islice
from typing import Any, TypedDict

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from foregraph.arrays import Floats
from foregraph.errors import InputError
from foregraph.graph.svd import truncated_svd
from foregraph.nodes.data.node_data import NodeData
from foregraph.tables.covariates import CovariateEncoder, Term, is_numeric

# More sparse features than this, such as words, are replaced by their principal components, and
# so are more than twice as many terms from the table's own columns.
COMPONENTS = 256
MAX_TERMS = 100_000
MAX_SPARSE_FEATURES = 500_000
MAX_CELLS = 500_000_000  # nodes × terms, or nodes × classes
_GAPS_WORTH_A_TERM = 10


class SparseEncoding(TypedDict):
    """The sparse features become (features - centre) @ axes."""

    names: list[str]
    centre: Floats
    axes: Floats


class FeatureEncoding(TypedDict):
    """As a model file keeps it: a `CovariateEncoder`'s fields, and any principal axes."""

    levels: dict[str, list[str] | None]
    terms: list[dict[str, Any]]
    axes: Floats | None
    sparse: SparseEncoding | None


def check_cells(nodes: int, width: int, what: str) -> None:
    if nodes * width > MAX_CELLS:
        raise InputError(
            f"{nodes:,} nodes × {width:,} {what} is more than the limit of {MAX_CELLS:,} values. "
            f"Use fewer {what}, or a part of the graph."
        )


def _check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"There are {count:,} {what}, and the limit is {limit:,}. Choose some.")


def learn_encoding(data: NodeData, seed: int) -> FeatureEncoding:
    """Learn the terms from the features, and never from the target's values."""
    categories = {name: own for name, own in data.columns.items() if not is_numeric(own)}
    count = len(data.columns) + sum(len(np.unique(own)) - 2 for own in categories.values())
    _check_count(count, MAX_TERMS, "features, counting each level of a category")
    _check_count(len(data.sparse_names), MAX_SPARSE_FEATURES, "sparse features")
    check_cells(len(data), count + min(len(data.sparse_names), COMPONENTS), "features")
    # Nothing could be compared with a reference level that has no labels.
    first = {
        name: min(set(own[data.known].tolist()) - {""}, default="")
        for name, own in categories.items()
    }
    encoder = CovariateEncoder.of(data.columns, first | data.reference, _GAPS_WORTH_A_TERM)
    is_wide = len(encoder.terms) > 2 * COMPONENTS
    return {
        "levels": encoder.levels,
        "terms": [asdict(term) for term in encoder.terms],
        "axes": _principal_axes(_dense(encoder, data), seed) if is_wide else None,
        "sparse": _learn_sparse(data, seed)
        if data.sparse is not None and data.sparse.nnz
        else None,
    }


def covariate_encoder(encoding: FeatureEncoding) -> CovariateEncoder:
    """The encoder of the node table's own columns."""
    if "levels" not in encoding:
        return _from_version_0_2(encoding["terms"])
    terms = [Term(**term) for term in encoding["terms"]]
    used = {term.covariate: encoding["levels"][term.covariate] for term in terms}
    return CovariateEncoder(levels=used, terms=terms)


def _from_version_0_2(stored: list[dict[str, Any]]) -> CovariateEncoder:
    """There each level's term named its reference, and a category's gaps were the level ""."""
    levels: dict[str, list[str] | None] = {}
    terms = []
    for term in stored:
        name, level = term["column"], term.get("level")
        levels[name] = (
            None if level is None else [*(levels.get(name) or [term["reference"]]), level]
        )
        is_gap = term["kind"] == "gap" or level == ""
        terms.append(Term(name, level or None, is_gap, float(term["centre"]), float(term["scale"])))
    return CovariateEncoder(levels=levels, terms=terms, unseen="reference")


def _principal_axes(matrix: Floats | sp.csr_array, seed: int) -> Floats:
    """Scaled so that the components' mean variance is 1."""
    axes = truncated_svd(matrix.T, COMPONENTS, seed, iterations=4)[0]
    return axes / (float(np.sqrt((matrix @ axes).var(axis=0).mean())) or 1.0)


def _learn_sparse(data: NodeData, seed: int) -> SparseEncoding:
    matrix = sp.csr_array(data.sparse, dtype=float)
    centre, squares = matrix.mean(axis=0), matrix.power(2).sum(axis=0)
    if matrix.shape[1] <= COMPONENTS:
        spread = np.sqrt(np.maximum(squares / len(data) - centre**2, 0))
        axes = np.diag(1 / np.where(spread > 1e-12, spread, np.inf))
    else:
        # Dividing by a feature's usual size when present drops its units and inflates no rare one.
        unit = np.sqrt((matrix != 0).sum(axis=0) / np.maximum(squares, 1e-300))
        scaled = (matrix @ sp.diags_array(unit)).astype(np.float32)
        axes = (unit[:, None] * _principal_axes(scaled, seed)).astype(np.float32)
    return {"names": list(data.sparse_names), "centre": centre, "axes": axes}


def term_names(encoding: FeatureEncoding) -> list[str]:
    """The name of each column of the matrix."""
    names = [term.label for term in covariate_encoder(encoding).terms]
    if encoding["axes"] is not None:
        names = [f"component {i + 1}" for i in range(encoding["axes"].shape[1])]
    if not (sparse := encoding["sparse"]):
        return names
    if len(sparse["names"]) > COMPONENTS:
        return names + [f"sparse component {i + 1}" for i in range(sparse["axes"].shape[1])]
    return [*names, *sparse["names"]]


def is_reduced(encoding: FeatureEncoding) -> bool:
    """Whether any features have been replaced by their principal components."""
    sparse = encoding["sparse"]
    return encoding["axes"] is not None or (
        sparse is not None and len(sparse["names"]) > COMPONENTS
    )


def term_units(encoding: FeatureEncoding) -> tuple[Floats, Floats]:
    """Centres and factors such that the matrix is (features - centres) · factors."""
    centres = [term["centre"] for term in encoding["terms"]]
    factors = [1 / term["scale"] for term in encoding["terms"]]
    if sparse := encoding["sparse"]:
        centres, factors = [*centres, *sparse["centre"]], [*factors, *np.diag(sparse["axes"])]
    return np.array(centres), np.array(factors)


def encode(encoding: FeatureEncoding, data: NodeData, dtype: DTypeLike) -> Floats:
    """(nodes, terms). A gap gets the mean, which is zero."""
    encoder = covariate_encoder(encoding)
    matrix = np.empty((len(data), len(term_names(encoding))), dtype)
    if (axes := encoding["axes"]) is None:
        _dense(encoder, data, matrix)
    else:
        matrix[:, : axes.shape[1]] = _dense(encoder, data) @ axes
    if sparse := encoding["sparse"]:
        if data.sparse is None:
            raise InputError(
                "The model was fitted with sparse features. Give them: --features FILE"
            )
        position = {name: row for row, name in enumerate(sparse["names"])}
        rows = np.array([position.get(name, -1) for name in data.sparse_names], int)
        axes = np.where(rows[:, None] >= 0, sparse["axes"][rows], 0)
        matrix[:, -axes.shape[1] :] = data.sparse @ axes - sparse["centre"] @ sparse["axes"]
    return matrix


def _dense(encoder: CovariateEncoder, data: NodeData, out: Floats | None = None) -> Floats:
    out = np.empty((len(data), len(encoder.terms)), np.float32) if out is None else out
    columns = encoder.encode(data.columns)
    # Columns are gathered a few at a time, because writing a single one touches every cache line.
    for start in range(0, len(encoder.terms), 16):
        block = np.array([*islice(columns, 16)], out.dtype)
        out[:, start : start + len(block)] = block.T
    return out
