"""Pairs and their bridges as a graph, for networkx, Cytoscape and Gephi."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from foregraph.links.evaluation.evidence import Concept, Evidence, Support

if TYPE_CHECKING:
    import networkx as nx

NETWORK_FILE = "network.graphml"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def network(evidence: Sequence[Evidence], table: pl.DataFrame | None = None) -> "nx.Graph[str]":
    """An edge's `kind` is "forecast", with the numbers of its row of `table`, or "linked"."""
    import networkx as nx

    graph: nx.Graph[str] = nx.Graph()

    def node(concept: Concept, role: str) -> str:
        key = _NOT_XML.sub("\ufffd", concept.id)
        if key not in graph or role == "end":
            # Cytoscape shows `name`, and Gephi `label`.
            name, kind = (_NOT_XML.sub("\ufffd", t) for t in (concept.name, concept.type or ""))
            graph.add_node(key, name=name, label=name, type=kind, role=role)
        return key

    def link(first: str, second: str, support: Support | None) -> None:
        facts = {"records": support.records, "since": support.since} if support else {}
        graph.add_edge(first, second, kind="linked", **facts)

    numbers: list[dict[str, float | None]] = [{} for _ in evidence]
    if table is not None:
        ranked = table.head(len(evidence)).with_row_index("rank", 1)
        numbers = ranked.select(pl.col("^(rank|p_.*|lift)$")).to_dicts()
    for pair, row in zip(evidence, numbers, strict=True):
        source = node(Concept(pair.source, pair.source_name, pair.source_type), "end")
        target = node(Concept(pair.target, pair.target_name, pair.target_type), "end")
        if pair.direct:
            link(source, target, pair.direct)
        else:
            known = {name: value for name, value in row.items() if value is not None}
            graph.add_edge(source, target, kind="forecast", **known)
        for bridge in pair.bridges:
            first, last = node(bridge.via or bridge, "bridge"), node(bridge, "bridge")
            link(source, first, bridge.to_source)
            link(last, target, bridge.to_target)
            if bridge.via:
                link(first, last, None)
    return graph


def write_network(graph: "nx.Graph[str]", folder: Path) -> None:
    import networkx as nx

    nx.write_graphml(graph, folder / NETWORK_FILE, named_key_ids=True)
