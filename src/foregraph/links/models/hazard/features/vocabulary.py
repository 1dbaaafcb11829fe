"""Features from a vocabulary's synonyms and hierarchy."""

import numpy as np
import polars as pl
import scipy.sparse as sp

from foregraph.arrays import Floats, Ints
from foregraph.graph.adjacency import reciprocal
from foregraph.graph.walks import multiplex, pair_walks, shared_sums
from foregraph.links.data.history import Snapshot
from foregraph.links.models.hazard.features.columns import (
    Columns,
    by_row,
    cosine_layer,
    each_end,
    row_sums,
    with_values,
)
from foregraph.links.ranking.sampling import Screen, decayed, record_weights


class Naming:
    """How often a text names both ends, by any synonym, or names one in a paper of the other.

    The default list leaves out pairs that are named together. With these features, the
    probabilities of the pairs that remain allow for that. Past the limit on papers, only the latest
    are counted, but "ever" still covers all, as the filter does.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        corpus, ages = snapshot.corpus, snapshot.ages(snapshot.corpus.paper_day)
        start, stop = snapshot.latest_papers
        named, indexed = (
            papers[start:stop, : snapshot.size].T.tocsr()
            for papers in (corpus.named, corpus.mentions)
        )
        self.ever = corpus.named[:stop, : snapshot.size].T.tocsr() if start else None
        ages = ages[start:]
        recency = decayed(ages, 2)
        self.named = multiplex(named, [named.data, np.sqrt(recency)[named.indices]])
        self.indexed = multiplex(indexed, [indexed.data, np.sqrt(recency)[indexed.indices]])
        self.concepts = {
            "recent namings": named @ recency,
            "latest namings": named @ decayed(ages, 1 / 2),
            "share named": ((named * indexed).sum(axis=1) + 0.5) / (indexed.sum(axis=1) + 1),
        }

    def columns(self, u: Ints, v: Ints) -> Columns:
        together = pair_walks(self.named, self.named, u, v)
        ever = together[0]
        if self.ever is not None:
            ever = shared_sums(self.ever, np.ones(self.ever.shape[1], np.float32), u, v)
        yield "ever named together", np.sign(ever)
        for name, walks in {
            "named together": together,
            "named in the larger end's papers": pair_walks(self.indexed, self.named, u, v),
            "named in the smaller end's papers": pair_walks(self.named, self.indexed, u, v),
        }.items():
            yield name, walks[0]
            yield f"recently {name}", walks[1]
        yield from each_end(self.concepts, u, v)


class Hierarchy:
    """How near two concepts are in the tree, and whether one links to the other's classes.

    A concept's classes are itself, its ancestors and its types, where two or more have them.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        classes = _classes(snapshot.corpus.concepts[: snapshot.size])
        sizes, recent = classes.sum(axis=0), Screen.of(snapshot).recent
        strength = recent.sum(axis=1) + 0.1
        class_strength = classes.T @ strength
        links = recent @ classes
        expected = by_row(links, strength / strength.sum()) * class_strength[links.indices]
        measures = {
            "share": links.data / class_strength[links.indices],
            "lift": links.data / (expected + 1),
            "mean": links.data / sizes[links.indices],
            "log lift": np.log1p(links.data / (expected + 0.3)),
        }
        self.measures, self.links = list(measures), multiplex(links, measures.values())

        def row_shares(values: Floats) -> Floats:
            return values * by_row(classes, reciprocal(row_sums(classes, values)))

        narrow = row_shares(1 / np.sqrt(sizes)[classes.indices])
        self.classes = multiplex(classes, [narrow, narrow, narrow, row_shares(classes.data)])
        rarity = np.log(snapshot.size / sizes)[classes.indices]
        self.cosines = multiplex(
            classes, [cosine_layer(classes, x) for x in (rarity, classes.data)]
        )
        members, _, ages = record_weights(snapshot)
        fast, slow = (classes.T @ (members.T @ decayed(ages, life)) for life in (1 / 3, 3))
        self.concepts = {
            "classes": classes.sum(axis=1),
            "classes' momentum": with_values(classes, narrow) @ ((fast + 0.3) / (slow + 1)),
            "classes' strength": with_values(classes, narrow)
            @ (class_strength * reciprocal(sizes)),
        }

    def columns(self, u: Ints, v: Ints) -> Columns:
        cosines = pair_walks(self.cosines, self.cosines, u, v)
        yield "cosine of rare classes", cosines[0]
        yield "cosine of classes", cosines[1]
        for end, (this, other) in (("larger", (u, v)), ("smaller", (v, u))):
            walks = pair_walks(self.links, self.classes, this, other)
            for measure, values in zip(self.measures, walks, strict=False):
                yield f"{measure} of the {end} end's links to the other's classes", values
        yield from each_end(self.concepts, u, v)


def _classes(concepts: pl.DataFrame) -> sp.csr_array:
    """(concepts, classes)."""
    branches = pl.col("tree_numbers").list.eval(pl.element().str.head(1))
    listed = concepts.select(name=pl.concat_list("vocabulary_id", "ancestors", "types", branches))
    rows = listed.with_row_index().explode("name").drop_nulls().unique()
    rows = rows.filter(pl.len().over("name") > 1).with_columns(pl.col("name").rank("dense") - 1)
    cells = rows.cast(pl.Int32).to_numpy().T
    shape = len(concepts), int(cells[1].max(initial=0)) + 1
    return sp.csr_array((np.ones(len(rows), np.float32), tuple(cells)), shape)
