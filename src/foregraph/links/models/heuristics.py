"""The five heuristics of Kim and Ning (2021)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from foregraph.arrays import Floats, Ints
from foregraph.graph.adjacency import reciprocal
from foregraph.graph.walks import RowWalks, shared_sums
from foregraph.links.data.examples import Study
from foregraph.links.data.history import Snapshot
from foregraph.links.data.pairs import Pairs
from foregraph.links.models.base import ScoreModel
from foregraph.links.ranking.candidates import BlockScores


@dataclass(kw_only=True)
class Heuristic(ScoreModel):
    """A weighted count of shared neighbours, combined with the two degrees."""

    # The regression sees log(1 + value / unit), since hubs' values are orders above the rest.
    unit: ClassVar[float] = 1.0
    is_cached = True

    def bridge_weight(self, degree: Floats) -> Floats | None:
        """What a shared neighbour of each degree counts for; None if they are not needed."""
        return np.ones_like(degree)

    def combine(self, shared: Floats, first: Floats, second: Floats) -> Floats:
        return shared

    def values(self, snapshot: Snapshot, pairs: Pairs) -> Floats:
        """The heuristic itself."""
        graph, degree = snapshot.adjacency, snapshot.degree
        weight, shared = self.bridge_weight(degree), np.zeros(len(pairs), np.float32)
        if weight is not None:
            shared = shared_sums(graph, weight, *snapshot.by_degree(pairs))
        return self.combine(shared, degree[pairs.u], degree[pairs.v])

    def scores(self, snapshot: Snapshot, pairs: Pairs) -> Floats:
        scores: Floats = np.log1p(self.values(snapshot, pairs) / self.unit)
        return scores

    def _example_features(self, study: Study, snapshot: Snapshot, pairs: Pairs) -> Floats:
        return self.scores(snapshot, pairs)[:, None]

    def block_scores(self, snapshot: Snapshot) -> BlockScores:
        graph, degree = snapshot.adjacency, snapshot.degree
        weight = self.bridge_weight(degree)
        walks = None if weight is None else RowWalks(graph, weight)

        def block(rows: Ints, width: int) -> Floats:
            shared = walks(rows, width) if walks else np.zeros(0, np.float32)
            return self.combine(shared, degree[rows, None], degree[:width])

        return block


class CommonNeighbours(Heuristic):
    """Common neighbours (Newman 2001): |Γ(u) ∩ Γ(v)|.

    Γ(u) is the set of concepts linked to u. A logistic regression turns the value into odds.

    >>> from foregraph import links
    >>> corpus = links.simulate_literature(papers=300, concepts=60)
    >>> model = links.CommonNeighbours().fit(corpus)
    >>> bool(model.state["slopes"][0] > 0)  # a higher value means a likelier link
    True
    """

    name = "common-neighbours"


class Jaccard(Heuristic):
    """The Jaccard index (Liben-Nowell and Kleinberg 2007): |Γ(u) ∩ Γ(v)| / |Γ(u) ∪ Γ(v)|.

    Γ(u) is the set of concepts linked to u. A logistic regression turns the value into odds.

    >>> from foregraph import links
    >>> corpus = links.simulate_literature(papers=300, concepts=60)
    >>> model = links.Jaccard().fit(corpus)
    >>> bool(model.state["slopes"][0] > 0)  # a higher value means a likelier link
    True
    """

    name, unit = "jaccard", 0.01

    def combine(self, shared: Floats, first: Floats, second: Floats) -> Floats:
        overlap: Floats = shared / np.maximum(first + second - shared, 1)
        return overlap


class PreferentialAttachment(Heuristic):
    """Preferential attachment (Barabási and Albert 1999): |Γ(u)| · |Γ(v)|.

    Γ(u) is the set of concepts linked to u. A logistic regression turns the value into odds.

    >>> from foregraph import links
    >>> corpus = links.simulate_literature(papers=300, concepts=60)
    >>> model = links.PreferentialAttachment().fit(corpus)
    >>> bool(model.state["slopes"][0] > 0)  # a higher value means a likelier link
    True
    """

    name = "preferential-attachment"

    def bridge_weight(self, degree: Floats) -> None:
        return None

    def combine(self, shared: Floats, first: Floats, second: Floats) -> Floats:
        return first * second


class AdamicAdar(Heuristic):
    """The Adamic-Adar index (Adamic and Adar 2003): Σ 1 / log |Γ(w)| over shared neighbours w.

    Γ(u) is the set of concepts linked to u. A logistic regression turns the value into odds.

    >>> from foregraph import links
    >>> corpus = links.simulate_literature(papers=300, concepts=60)
    >>> model = links.AdamicAdar().fit(corpus)
    >>> bool(model.state["slopes"][0] > 0)  # a higher value means a likelier link
    True
    """

    name, unit = "adamic-adar", 0.1

    def bridge_weight(self, degree: Floats) -> Floats:
        return reciprocal(np.log(np.maximum(degree, 2)))


class ResourceAllocation(Heuristic):
    """Resource allocation (Zhou, Lü and Zhang 2009): Σ 1 / |Γ(w)| over shared neighbours w.

    Γ(u) is the set of concepts linked to u. A logistic regression turns the value into odds.

    >>> from foregraph import links
    >>> corpus = links.simulate_literature(papers=300, concepts=60)
    >>> model = links.ResourceAllocation().fit(corpus)
    >>> bool(model.state["slopes"][0] > 0)  # a higher value means a likelier link
    True
    """

    name, unit = "resource-allocation", 0.01

    def bridge_weight(self, degree: Floats) -> Floats:
        return reciprocal(degree)


HEURISTICS = (CommonNeighbours, Jaccard, PreferentialAttachment, AdamicAdar, ResourceAllocation)
