"""The report of a ranking from seeds."""

from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
import polars as pl
import scipy.sparse as sp
from matplotlib.collections import LineCollection
from scipy.sparse.csgraph import dijkstra

from foregraph.arrays import Floats, Ints
from foregraph.nodes.data.network import Network
from foregraph.nodes.evaluation.candidates import RankedSet
from foregraph.report.charts import ACCENT, MUTED, PALETTE, Chart, drawing, in_percent, log_scale
from foregraph.report.page import render

_LISTED = 25
_DRAWN = 15
_SEEDS_EACH = 3
_LINKS_EACH = 4  # besides those to seeds, or a dense network is drawn as a blot
_SETS_SHOWN = 12


@dataclass(frozen=True)
class SetView(RankedSet):
    name: str
    network: Network

    @property
    def top(self) -> pl.DataFrame:
        top = self.table.head(_LISTED).filter(pl.col("score") > 0)
        if "name" in top.columns:  # which a reader knows, and the id is in ranking.csv
            top = top.with_columns(name=pl.coalesce("name", "id")).drop("id")
        return top.select("rank", pl.exclude("rank")).rename({"p_value": "p", "q_value": "q"})

    def _nearby(self) -> tuple[Ints, Ints, Ints]:
        """The top candidates, their closest seeds, and nodes on the way from those with none."""
        adjacency, top = self.network.adjacency, self.order[: min(_DRAWN, len(self.top))]
        links = adjacency[top][:, self.seeds].toarray()
        closest = np.argsort(-links, axis=1, kind="stable")[:, :_SEEDS_EACH]
        near = self.seeds[closest[np.take_along_axis(links, closest, 1) > 0]].tolist()
        if len(apart := top[~links.any(axis=1)]):
            _, towards, _ = dijkstra(
                adjacency, True, self.seeds, True, unweighted=True, min_only=True
            )
            for node in apart:
                while (node := towards[node]) >= 0:
                    near.append(node)
        others = np.setdiff1d(near or self.seeds[:_DRAWN], top)
        is_seed = np.isin(others, self.seeds)
        return top, others[is_seed], others[~is_seed]

    def neighbourhood(self) -> Chart:
        groups = self._nearby()
        nodes = np.concatenate(groups)
        kind = np.repeat(np.arange(3), [len(group) for group in groups])
        links = self.network.adjacency[nodes][:, nodes].toarray()
        # A candidate's links to seeds come first, since they are the reason that it is here.
        priority = links + (links > 0) * (kind[:, None] != kind)
        strongest = np.argsort(np.argsort(-priority, axis=1, kind="stable"), axis=1) < _LINKS_EACH
        drawn = sp.coo_array(np.triu((links > 0) & (strongest | strongest.T)))
        points = _layout(drawn)
        with drawing(width=1000, height=560) as (chart, axes):
            ends = np.stack([points[drawn.row], points[drawn.col]], axis=1)
            axes.add_collection(LineCollection(list(ends), colors="#c9d0d8", lw=0.9, zorder=1))
            styles = ("candidate", "o", ACCENT), ("seed", "s", PALETTE[1]), ("between", "o", MUTED)
            for number, (label, marker, colour) in enumerate(styles):
                if (own := kind == number).any():
                    axes.plot(*points[own].T, marker, ms=9, mec="white", color=colour, label=label)
            for number, name in enumerate(self.network.labels.gather(nodes)):
                is_top = kind[number] == 0
                axes.annotate(
                    f"{self.table['rank'][number]}. {name[:20]}" if is_top else name[:20],
                    points[number],
                    (0, 7),
                    textcoords="offset points",
                    ha="center",
                    fontsize=8,
                    weight="bold" if is_top else "normal",
                )
            axes.set_axis_off()
            chart.legend(loc="outside lower center", ncols=3)
        return chart

    def recovery(self) -> Chart:
        ranks, count = np.sort(self.outranked) + 1, len(self.order) + 1
        shares = np.arange(len(ranks) + 1) / len(ranks)
        with drawing("Candidates examined", "Held-out seeds found") as (chart, axes):
            axes.step(np.r_[1, ranks, count], np.r_[shares, 1], where="post", label="diffusion")
            examined = np.geomspace(1, count, 50)
            axes.plot(examined, examined / count, "--", color=MUTED, lw=1, label="chance")
            log_scale(axes, "x")
            in_percent(axes.yaxis)
            axes.legend()
        return chart


def _layout(links: sp.coo_array) -> Floats:
    """Kamada and Kawai's, with separate parts a little farther apart than any part is wide."""
    hops = dijkstra(links.tocsr(), directed=False, unweighted=True)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() + 1
    # The root gives close neighbours more room, which their labels need.
    lengths = {row: dict(enumerate(own)) for row, own in enumerate(hops**0.7)}
    places = nx.kamada_kawai_layout(nx.empty_graph(len(hops)), dist=lengths)
    return np.array([places[row] for row in range(len(hops))])


def ranking_page(sets: list[SetView], **context: Any) -> str:
    return render("nodes/report/templates/ranking.html", **context, sets=sets[:_SETS_SHOWN])
