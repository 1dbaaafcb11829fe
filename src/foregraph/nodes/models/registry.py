"""The models of node values, by name."""

from typing import TYPE_CHECKING, Any

from foregraph.learn.model import Registry

if TYPE_CHECKING:
    from foregraph.nodes.models.areal.base import ArealModel
    from foregraph.nodes.models.base import NodeModel

MODELS: Registry["NodeModel | ArealModel[Any]"] = Registry(
    "nodes",
    {
        "auto": "auto.model:Auto",
        "lp": "linear:LabelPropagation",
        "lr": "linear:LinearRegression",
        "lgc": "linear:LGC",
        "lgc-rp": "linear:LGCRP",
        "gmrf": "gmrf.model:GaussianMRF",
        "correct-smooth": "correct_smooth:CorrectSmooth",
        "gcn": "gcn:GCN",
        "bym2": "counts.model:BYM2",
        "space-time": "space_time:SpaceTime",
    },
)
