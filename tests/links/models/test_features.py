from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from foregraph.corpus.vocabulary.vocabulary import entries
from foregraph.links.data.history import read_history
from foregraph.links.data.pairs import Pairs
from foregraph.links.models.hazard.features.columns import Svd
from foregraph.links.models.hazard.features.graph import Trends
from foregraph.links.models.hazard.features.pair import PairFeatures


@pytest.fixture(scope="module")
def classified(literature):
    """The literature with its concepts in ten families."""
    terms = literature.concepts.sort("id").select(
        "id",
        "name",
        tree_numbers=pl.concat_list(pl.format("C{}.{}", pl.int_range(pl.len()) % 10, "id")),
    )
    families = pl.DataFrame(
        {"id": f"family {n}", "name": f"family {n}", "tree_numbers": [f"C{n}"]} for n in range(10)
    )
    return replace(literature, vocabulary=entries("ours", pl.concat([terms, families])))


def features(snapshot):
    pairs = Pairs(*np.tril_indices(snapshot.size, -1))
    columns = PairFeatures(snapshot, Svd())(*snapshot.by_degree(pairs))
    return pairs, {name: np.asarray(column) for name, column in columns.items()}


def test_a_vocabulary_adds_families_and_namings(classified):
    snapshot = read_history(classified).present
    pairs, found = features(snapshot)
    corpus = snapshot.corpus
    family = corpus.concepts["tree_numbers"].list.first().str.head(2).to_numpy()
    alike, cosine = family[pairs.u] == family[pairs.v], found["cosine of rare classes"]
    assert cosine[alike].min() > 0.5 > cosine[~alike].max()
    named = corpus.named.toarray()
    np.testing.assert_array_equal(found["named together"], (named.T @ named)[pairs.u, pairs.v])
    assert found["named together"].any()
    assert np.isfinite(list(found.values())).all()


def test_no_feature_sees_a_later_paper(classified):
    past = read_history(classified, as_of=2019)
    (_, then), (_, now) = features(past.present), features(read_history(classified).at(past.origin))
    np.testing.assert_equal(now, then)


def test_trends_tell_a_rising_concept_from_a_falling_one_with_the_same_total():
    months = [f"2019-{month:02}" for month in range(1, 13)]
    rows = [
        (name, f"other {n}", month)
        for number, month in enumerate(months)
        for name, count in (("rising", 1 + number), ("falling", 12 - number), ("level", 6))
        for n in range(count)
    ]
    edges = pl.DataFrame(rows, ["source", "target", "time"], orient="row")
    snapshot = read_history(edges, as_of=2019).present
    trend = dict(
        zip(snapshot.corpus.concepts["id"], Trends(snapshot).concepts["trend 2"], strict=True)
    )
    assert trend["rising"] > 1.1 > trend["level"] > 0.9 > trend["falling"]
