from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from foregraph.links import Jaccard
from foregraph.links.data.history import read_history
from foregraph.links.data.pairs import Pairs
from foregraph.links.ranking.rate import RateRule, forecast_rate
from foregraph.links.ranking.survival import Predictor, probability


def random_edges(counts, concepts=2000):
    rng, times = np.random.default_rng(0), np.repeat(list(counts), list(counts.values()))
    source, target = rng.integers(concepts, size=(2, len(times)))
    return pl.DataFrame({"source": source, "target": target, "time": times})


def next_step(data, **options):
    return forecast_rate(read_history(data, **options), RateRule()).expected[0]


def test_one_jump_is_not_taken_for_a_trend():
    counts = dict(zip(range(2012, 2020), [4000] * 6 + [3500, 6000], strict=True))
    assert next_step(random_edges(counts)) == pytest.approx(6000, rel=0.05)


def test_two_falls_running_are_expected_to_go_on():
    counts = dict(zip(range(2013, 2020), [3000, 3000, 3000, 3000, 9000, 6000, 4000], strict=True))
    assert next_step(random_edges(counts), as_of=2019) == pytest.approx(4000 * 2 / 3, rel=0.1)


def test_a_fall_within_the_last_year_is_followed():
    months = [f"{year}-{month:02}" for year in range(2014, 2020) for month in range(1, 13)]
    counts = dict.fromkeys(months, 300) | dict.fromkeys(months[-6:], 150)
    # The year as a whole had 2,700.
    assert next_step(random_edges(counts), as_of=2019) == pytest.approx(12 * 150, rel=0.15)


@pytest.mark.parametrize("share", [0.5, 1])
def test_papers_that_are_not_indexed_yet_do_not_lower_the_rate(share, literature):
    latest = literature.papers.filter(pl.col("date") >= "2023")["id"].sample(fraction=share, seed=0)
    mentions = literature.mentions.filter(~pl.col("paper").is_in(latest.implode()))
    whole, lagging = (
        read_history(corpus, as_of=2023)
        for corpus in (literature, replace(literature, mentions=mentions))
    )
    lagging = replace(lagging, origin=whole.origin)
    expected = [forecast_rate(history, RateRule()).within(2)[1] for history in (whole, lagging)]
    assert expected[1] == pytest.approx(expected[0], rel=0.2)
    assert lagging.indexing_lag.waiting(lagging.day(1), lagging.origin) == pytest.approx(
        len(latest), rel=0.02
    )
    assert "not to be indexed yet" in lagging.all_notes()[-1]
    assert whole.indexing_lag is None


def test_papers_that_are_never_indexed_are_no_lag(literature):
    indexed = literature.papers["id"].sample(fraction=0.6, seed=0)
    mentions = literature.mentions.filter(pl.col("paper").is_in(indexed.implode()))
    assert read_history(replace(literature, mentions=mentions)).indexing_lag is None


@pytest.fixture(scope="module")
def poisson():
    """Each pair gets papers at a constant rate, the product of its two ends' hidden weights."""
    rng = np.random.default_rng(0)
    weight, (u, v) = rng.lognormal(0, 0.8, 500), np.tril_indices(500, -1)
    counts = rng.poisson(0.02 * weight[u] * weight[v], (12, len(u)))
    year, pair = counts.nonzero()
    edges = {"source": u[pair], "target": v[pair], "time": 2010 + year, "count": counts[year, pair]}
    return pl.DataFrame(edges), counts, weight


def test_links_of_several_papers_are_counted_and_forecast(poisson):
    edges, counts, _ = poisson
    whole = read_history(edges, min_papers=2)
    past, is_open = whole.until(whole.day(3)), counts[:9].sum(axis=0) == 0
    rate = forecast_rate(past, RateRule())
    for years in (1, 3):
        truth = (is_open & (counts[9 : 9 + years].sum(axis=0) >= 2)).sum()
        assert len(whole.new_links(past.origin, past.origin, past.day(-years))) == truth
        assert rate.within(years)[1] == pytest.approx(truth, rel=0.25)


def test_activity_alone_recovers_rates_that_depend_on_nothing_else(poisson):
    edges, _, weight = poisson
    history = read_history(edges)
    pairs = Pairs(*np.tril_indices(500, -1))
    pairs = pairs[history.present.adjacency.toarray()[pairs.u, pairs.v] == 0]
    predicted = probability(
        Predictor(Jaccard().fit(history), history, 1).activity_hazards(pairs), 1
    )
    weight = weight[history.corpus.concepts["id"].cast(int)]
    truth = -np.expm1(-0.02 * weight[pairs.u] * weight[pairs.v])
    assert np.corrcoef(predicted, truth)[0, 1] > 0.9
    best = np.argsort(-predicted)[:1000]
    assert predicted[best].sum() == pytest.approx(truth[best].sum(), rel=0.15)
