"""Telling the data that a model was fitted on from new data, without keeping any label."""

import hashlib
import zlib
from typing import TypedDict

import numpy as np

from foregraph.arrays import Bools, Floats, Ints
from foregraph.nodes.data.node_data import NodeData
from foregraph.nodes.data.problem import Problem
from foregraph.nodes.validation.folds import MIN_HELD_OUT


class Fingerprint(TypedDict):
    """Checksums of the data of a fit as a whole, and of each labelled node."""

    data: str
    nodes: Ints


def fingerprint(data: NodeData, problem: Problem) -> Fingerprint:
    return {"data": _checksum(problem), "nodes": _node_checksums(data, problem)}


def is_same(fitted_on: Fingerprint, problem: Problem) -> bool:
    """Whether the graph, the labels and the labelled nodes' features are those of the fit."""
    return bool(_checksum(problem) == fitted_on["data"])


def new_labels(fitted_on: Fingerprint, data: NodeData, problem: Problem) -> Bools:
    """The labels that the fit did not see; none, if they are too few to learn from."""
    new = problem.known.copy()
    if problem.features.shape[1]:  # without features, no label can have been memorised
        new[new] = ~np.isin(_node_checksums(data, problem), fitted_on["nodes"])
        if _have_moved(problem, problem.known & ~new, len(fitted_on["nodes"])):
            new = problem.known.copy()
    if new.sum() < MIN_HELD_OUT or is_same(fitted_on, problem):
        new[:] = False
    return new


def _checksum(problem: Problem) -> str:
    digest = hashlib.sha256(np.nan_to_num(problem.values, nan=np.inf).tobytes())
    digest.update(problem.graph.checksum.encode())
    digest.update(_rounded(problem.features[problem.known]).tobytes())
    return digest.hexdigest()


def _node_checksums(data: NodeData, problem: Problem) -> Ints:
    """One for each labelled node, from its id and features. They say nothing of its label."""
    rows = np.flatnonzero(problem.known)
    names = [data.ids[row] for row in rows.tolist()] if len(data.ids) else map(str, rows)
    pairs = zip(names, _rounded(problem.features[rows]), strict=True)
    return np.array([zlib.crc32(name.encode() + row.tobytes()) for name, row in pairs], np.uint32)


def _rounded(features: Floats) -> Ints:
    return np.rint(np.clip(features, -1e6, 1e6) * 100).astype(np.int32)


def _have_moved(problem: Problem, seen: Bools, fitted_count: int) -> bool:
    """Whether the nodes of the fit now have other labels, as a later year with the same features.

    The fit's labels are not kept, but their mean and spread bound those of any part of them.
    """
    standard = (problem.values[seen] - problem.centre) / problem.scale
    if len(standard) < MIN_HELD_OUT:
        return False
    ratio, slack = max(fitted_count / len(standard), 1), 0.1  # a few corrections are no move
    return bool(
        abs(standard.mean()) > np.sqrt(ratio - 1) + slack
        or np.sqrt(np.mean(standard**2) / ratio) > 1 + slack
    )
