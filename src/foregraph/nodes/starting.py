"""The first steps of every command: find the model, read the inputs, and open the record."""

from dataclasses import replace

from foregraph.errors import check_range
from foregraph.files import PathLike
from foregraph.nodes.model import NodeModel
from foregraph.nodes.reading import NodeInputs, Reading, read_nodes
from foregraph.nodes.registry import MODELS
from foregraph.run import RunRecord
from foregraph.tables.read import TableSource

# A model's name, the path of a saved one, or the model itself.
ModelSource = PathLike | NodeModel


def check_seed(seed: int) -> None:
    check_range("seed", seed, 0, 2**32 - 1)


def find_model(model: ModelSource, seed: int) -> NodeModel:
    """A fitted model as it is; any other as a new object, which the caller may fit."""
    check_seed(seed)
    found = MODELS.resolve(model, seed=seed)
    return found if found.is_fitted else replace(found, seed=found.seed or seed)


def read_inputs(
    run: RunRecord,
    nodes: TableSource,
    edges: TableSource,
    target: str,
    model: NodeModel | None,
    reading: Reading,
) -> NodeInputs:
    """Read the inputs, and record them and the settings. Without a model, no gap will be filled."""
    with run.stage("Reading"):
        fitted = model if model and model.is_fitted else None
        inputs = read_nodes(
            nodes, edges, target, fitted=fitted, for_gaps=model is not None, **reading
        )
    run.inputs |= inputs.checksums
    given = {k: v for k, v in reading.items() if k not in ("features", "shapes") and v}
    if model:
        run.settings |= {"target": target, "model": model.name, "saved": model.is_fitted}
        run.settings |= model.settings
    run.settings |= given
    return inputs
