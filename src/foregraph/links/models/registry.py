"""The link models, by the names that the command takes."""

from typing import TYPE_CHECKING

from foregraph.learn.model import Registry

if TYPE_CHECKING:
    from foregraph.links.models.base import LinkModel

MODELS: "Registry[LinkModel]" = Registry(
    "links",
    {
        "hazard": "hazard.model:Hazard",
        "mtl-rgcn": "gcn:MultiTaskRecurrentGcn",
        "rgcn": "gcn:RecurrentGcn",
        "mtl-gcn": "gcn:MultiTaskGcn",
        "gcn": "gcn:Gcn",
        "node2vec": "node2vec:Node2Vec",
        "common-neighbours": "heuristics:CommonNeighbours",
        "jaccard": "heuristics:Jaccard",
        "preferential-attachment": "heuristics:PreferentialAttachment",
        "adamic-adar": "heuristics:AdamicAdar",
        "resource-allocation": "heuristics:ResourceAllocation",
    },
)
