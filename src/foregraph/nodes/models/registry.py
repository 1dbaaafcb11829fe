"""The models of node values, by name."""

from typing import TYPE_CHECKING

from foregraph.learn.model import Registry

if TYPE_CHECKING:
    from foregraph.nodes.models.base import NodeModel

MODELS: Registry["NodeModel"] = Registry(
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
    },
)
