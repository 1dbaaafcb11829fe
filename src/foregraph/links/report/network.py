"""Pairs and their bridges as a graph, for networkx, Cytoscape and Gephi."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import polars as pl
from markupsafe import escape

from foregraph.links.evaluation.evidence import Concept, Evidence, Support

if TYPE_CHECKING:
    import networkx as nx

NETWORK_FILE = "network.graphml"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_SPACES = {ord(space): f"&#{ord(space)};" for space in "\t\n\r"}  # which a parser would change
_TYPES = {str: "string", int: "long", float: "double"}
_Attributes = dict[str, str | float]


class Network(NamedTuple):
    """An edge's `kind` is "forecast", with the numbers of its row of links.csv, or "linked"."""

    nodes: dict[str, _Attributes]
    edges: dict[tuple[str, str], _Attributes]

    def to_networkx(self) -> "nx.Graph[str]":
        import networkx as nx

        graph: nx.Graph[str] = nx.Graph()
        graph.add_nodes_from(self.nodes.items())
        graph.add_edges_from((*ends, facts) for ends, facts in self.edges.items())
        return graph

    def write(self, folder: Path) -> None:
        """As GraphML. networkx's writer would take a quarter of a second question's time."""
        keys: dict[str, str] = {}

        @cache
        def text(value: str) -> str:
            return str(escape(value)).translate(_SPACES)

        def data(owner: str, attributes: _Attributes) -> str:
            cells = []
            for name, value in attributes.items():
                if (key := text(name)) not in keys:
                    keys[key] = f'for="{owner}" attr.type="{_TYPES[type(value)]}"'
                cell = text(value) if isinstance(value, str) else value
                cells.append(f'<data key="{key}">{cell}</data>')
            return "".join(cells)

        elements = [
            f'<node id="{text(n)}">{data("node", of)}</node>' for n, of in self.nodes.items()
        ]
        elements += [
            f'<edge source="{text(u)}" target="{text(v)}">{data("edge", of)}</edge>'
            for (u, v), of in self.edges.items()
        ]
        lines = [
            '<?xml version="1.0" encoding="utf-8"?>',
            '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">',
            *(f'<key id="{key}" attr.name="{key}" {kind}/>' for key, kind in keys.items()),
            '<graph edgedefault="undirected">',
            *elements,
            "</graph></graphml>\n",
        ]
        (folder / NETWORK_FILE).write_text("\n".join(lines), encoding="utf-8")


def network(evidence: Sequence[Evidence], table: pl.DataFrame | None = None) -> Network:
    graph = Network({}, {})

    @cache
    def legal(text: str) -> str:
        return _NOT_XML.sub("\ufffd", text)

    def node(concept: Concept, role: str) -> str:
        if (key := legal(concept.id)) not in graph.nodes or role == "end":
            # Cytoscape shows `name`, and Gephi `label`.
            name, kind = legal(concept.name), legal(concept.type or "")
            graph.nodes[key] = {"name": name, "label": name, "type": kind, "role": role}
        return key

    def edge(first: str, second: str) -> _Attributes:
        return graph.edges.setdefault((first, second) if first < second else (second, first), {})

    def link(first: str, second: str, support: Support) -> None:
        edge(first, second).update(kind="linked", records=support.records, since=support.since)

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
            edge(source, target).update({"kind": "forecast", **known})
        for bridge in pair.bridges:
            first, last = node(bridge.via or bridge, "bridge"), node(bridge, "bridge")
            link(source, first, bridge.to_source)
            link(last, target, bridge.to_target)
            if bridge.via:
                edge(first, last)["kind"] = "linked"
    return graph
