import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foregraph.links.ranking.survival import expected_wait, probability


@given(st.lists(st.floats(1e-9, 5), min_size=3, max_size=3), st.floats(0.1, 3))
def test_probability_and_wait_match_numerical_integration(hazards, horizon):
    width = horizon / 200_000
    times = (np.arange(200_000) + 0.5) * width
    rate = np.array(hazards)[times.astype(int)]
    density = rate * np.exp(-(rate.cumsum() - rate / 2) * width)
    assert probability(np.array([hazards]), horizon)[0] == pytest.approx(
        density.sum() * width, rel=2e-3
    )
    assert expected_wait(np.array([hazards]), horizon)[0] == pytest.approx(
        times @ density / density.sum(), rel=2e-3
    )
