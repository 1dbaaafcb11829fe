import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from foregraph.links.data.pairs import Pairs
from foregraph.links.models.base import slope
from foregraph.links.ranking.candidates import Sample
from foregraph.links.ranking.sampling import Outcome


@pytest.mark.parametrize("lead", [-1, 1, 50])
def test_the_slope_is_scikit_learns_and_never_negative(lead):
    rng, linked = np.random.default_rng(0), np.arange(500) < 40
    scores = 100 + 3 * (rng.standard_normal(500) + lead * linked)
    chance = np.where(linked, 1, rng.uniform(1e-4, 1, 500))
    every = Pairs(np.arange(500) + 1, np.zeros(500, int))
    samples = (Sample(every[rows], chance[rows]) for rows in (linked, ~linked))
    outcome = Outcome(None, 0, *samples, np.ones(460, bool), 1)
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-12)
    theirs.fit(scores[:, None] / scores.std(), linked, 1 / chance)
    found = slope(lambda _, pairs: scores[pairs.u - 1], outcome)
    assert found == pytest.approx(max(theirs.coef_[0, 0] / scores.std(), 0), rel=1e-4)
