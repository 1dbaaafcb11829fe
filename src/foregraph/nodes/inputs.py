"""The inputs of a command, read and entered in its record."""

from foregraph.files import PathLike
from foregraph.nodes.data.reading import NodeInputs, Reading, read_nodes
from foregraph.nodes.models.base import NodeModel
from foregraph.run import RunRecord
from foregraph.tables.read import TableSource

# A model's name, the path of a saved one, or the model itself.
ModelSource = PathLike | NodeModel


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
