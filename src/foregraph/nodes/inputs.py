"""The inputs of a command, read and entered in its record."""

import math
from typing import Any

import numpy as np

from foregraph.errors import InputError
from foregraph.files import PathLike
from foregraph.learn.model import Model
from foregraph.nodes.data.node_table import Reading
from foregraph.nodes.data.reading import NodeInputs, read_nodes
from foregraph.nodes.models.areal.base import ArealModel
from foregraph.nodes.models.base import NodeModel
from foregraph.nodes.models.counts.estimate import RateEstimate
from foregraph.nodes.models.counts.likelihood import Poisson
from foregraph.nodes.models.registry import MODELS
from foregraph.run import RunRecord
from foregraph.tables.read import TableSource

# A model's name, the path of a saved one, or the model itself.
ModelSource = PathLike | NodeModel | ArealModel[Any]


def resolve_model(
    model: ModelSource, reading: Reading, **settings: Any
) -> NodeModel | ArealModel[Any]:
    """Counts and periods each have one model, for which the name `auto` then stands."""
    if model == "auto" and (reading.get("exposure") or reading.get("time")):
        model = "bym2" if reading.get("exposure") else "space-time"
    return MODELS.resolve(model, **settings)


def check_per(per: float | None, reading: Reading) -> None:
    if per is not None and not (0 < per < math.inf and reading.get("exposure")):
        raise InputError(f"per must be a positive number, and needs an exposure; got {per!r}.")


def usual_per(estimate: RateEstimate) -> float:
    """100,000 people; or 1, if the exposures are of the counts' own size, as expected ones are."""
    is_expected = isinstance(estimate.likelihood, Poisson) and estimate.overall.mean() > 0.3
    return 1.0 if is_expected else 100_000.0


def read_inputs(
    run: RunRecord,
    nodes: TableSource,
    edges: TableSource | None,
    target: str,
    model: Model | None,
    reading: Reading,
) -> NodeInputs:
    """Read the inputs, and record them and the settings. Without a model, no gap will be filled."""
    with run.stage("Reading"):
        fitted = model if model and model.is_fitted else None
        inputs = read_nodes(
            nodes, edges, target, fitted=fitted, for_gaps=model is not None, **reading
        )
    if not fitted:
        _refuse_one_value(inputs)
    run.inputs |= inputs.checksums
    given = {k: v for k, v in reading.items() if k not in ("features", "shapes") and v}
    if model:
        run.settings |= {"target": target, "model": model.name, "saved": model.is_fitted}
        run.settings |= model.settings
    run.settings |= given
    return inputs


def _refuse_one_value(inputs: NodeInputs) -> None:
    data = inputs.data
    if data.exposure is None and len(values := np.unique(data.target[data.known])) == 1:
        value = repr(data.classes[0][:40]) if data.classes else f"{values[0]:g}"
        raise InputError(
            f"Every label under {inputs.target} is {value}, so every node would be given that for "
            "certain. To find more nodes like these, list their ids in a file and run: "
            "foregraph nodes rank EDGES --seeds FILE"
        )
