from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from foregraph.links import forecast, simulate_literature
from foregraph.links.evaluation.cautions import cautions


def test_a_sound_forecast_has_none(result):
    assert result.cautions == []
    assert "Caution" not in result.summary() + result.report()


def test_a_few_papers_are_too_few_however_many_links_they_make():
    corpus = simulate_literature(papers=25, concepts=60, concepts_a_paper=15, years=(2019, 2023))
    found = forecast(corpus, model="jaccard", top=5, backtest=False)
    assert found.rate.past[-3:].sum() > 100
    papers = (corpus.papers["date"] > "2021").sum()
    opening = f"too few data to estimate probabilities: {papers} papers"
    assert opening in found.summary().splitlines()[1]
    assert opening in found.report().split("<h2")[0]


@pytest.mark.parametrize(
    ("chances", "hits", "expected"),
    [
        ([0.3] * 200, range(20), "too high in the backtest: 20 of its top 200 linked, and 60.0"),
        ([0.05] * 200, range(50), "too low in the backtest: 50 of its top 200 linked, and 10.0"),
        ([0.5] * 100 + [0.1] * 100, range(140, 200), "too high in the backtest: 0 of its top 100"),
        ([0.02] * 200, [7], None),  # a quarter of those predicted, as chance may have it
        ([0.5] * 2000, range(0, 1600, 2), None),  # beyond chance, but not by much
    ],
)
def test_probabilities_that_were_far_off_are_called_so(result, chances, hits, expected):
    table = pl.DataFrame({"p_1y": chances, "linked": np.isin(range(len(chances)), hits)})
    found = cautions(result.history, replace(result.backtest, table=table))
    assert [expected in caution for caution in found] == [True] * bool(expected)


def test_a_list_that_lost_to_a_baseline_says_so(literature):
    found = forecast(literature, model="preferential-attachment", top=5)
    scores = found.backtest.scores.sort("average_precision")
    assert f"Caution: a simple baseline, {scores['method'][-1]}, made a better" in found.summary()
