"""All the features that a snapshot's data allow."""

from collections.abc import Callable
from functools import partial
from typing import cast

from foregraph.arrays import Floats, Ints
from foregraph.corpus.features.dated import count_until
from foregraph.links.data.history import Snapshot
from foregraph.links.models.hazard.features.columns import Column, FeatureGroup, Svd
from foregraph.links.models.hazard.features.graph import GraphFeatures, NearestNeighbours, Trends
from foregraph.links.models.hazard.features.text import TextFeatures
from foregraph.links.models.hazard.features.vocabulary import Hierarchy, Naming
from foregraph.parallel import thread_map


class PairFeatures:
    """The matrices of one snapshot, from which any pair's features follow.

    A pair's ends are ordered by degree, so its features do not depend on which is named first.
    """

    def __init__(self, snapshot: Snapshot, svd: Svd) -> None:
        corpus = snapshot.corpus
        kinds: list[type[GraphFeatures | TextFeatures]] = [GraphFeatures]
        if corpus.mentions.indptr[count_until(corpus.paper_day, snapshot.day)]:
            kinds.append(TextFeatures)
        embedded = list(thread_map(lambda kind: kind(snapshot, svd), kinds))
        graph = cast(GraphFeatures, embedded[0])
        makers: list[Callable[[], FeatureGroup]] = [
            partial(NearestNeighbours, group.name, group.embedding, graph) for group in embedded
        ]
        if Trends.can_tell(snapshot):
            makers.append(partial(Trends, snapshot))
        if corpus.concepts["vocabulary_id"][: snapshot.size].count():
            makers.append(partial(Hierarchy, snapshot))
            if TextFeatures in kinds:
                makers.append(partial(Naming, snapshot))
        self._groups = [*embedded, *thread_map(lambda make: make(), makers)]

    @classmethod
    def of(cls, snapshot: Snapshot, svd: Svd) -> "PairFeatures":
        key = "features", snapshot.day, snapshot.step, svd
        return snapshot.memo.get_large(key, len(snapshot.links), lambda: cls(snapshot, svd))

    def of_concepts(self) -> list[Floats]:
        """The features that describe one end alone."""
        return [values for group in self._groups for values in group.concepts.values()]

    def __call__(self, u: Ints, v: Ints) -> dict[str, Column]:
        """For pairs in the order of `Snapshot.by_degree`."""
        groups = thread_map(lambda group: dict(group.columns(u, v)), self._groups)
        return {name: values for group in groups for name, values in group.items()}
