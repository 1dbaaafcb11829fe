import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from foregraph.links.ranking import candidates as pairs
from foregraph.links.ranking.candidates import Candidates, best_pairs, sample_pairs

SIZE = 40


def symmetric(values):
    return np.triu(values, 1) + np.triu(values, 1).T


@given(st.integers(0, 1000), st.integers(1, 900), st.booleans())
def test_blocks_find_what_a_full_sort_finds(seed, count, same_ends):
    rng = np.random.default_rng(seed)
    scores, linked = (
        symmetric(rng.integers(0, 9, (SIZE, SIZE))),
        symmetric(rng.random((SIZE, SIZE)) < 0.2),
    )
    first = rng.random(SIZE) < 0.7
    second = first if same_ends else rng.random(SIZE) < 0.5
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pairs, "_CELLS_A_BLOCK", 1)
        found, _ = best_pairs(
            lambda rows, width: scores[rows, :width],
            Candidates(sp.csr_array(linked), first, second),
            count,
        )
    eligible = (np.outer(first, second) | np.outer(second, first)) & ~linked
    expected = sorted(
        zip(*np.nonzero(np.tril(eligible, -1)), strict=True), key=lambda pair: (-scores[pair], pair)
    )
    assert list(zip(found.u, found.v, strict=True)) == expected[:count]


def test_a_weighted_sample_gives_unbiased_totals():
    rng = np.random.default_rng(0)
    sizes, values = symmetric(rng.lognormal(size=(SIZE, SIZE))), rng.random((SIZE, SIZE))
    candidates, totals = Candidates.among(sp.csr_array((SIZE, SIZE))), []
    for seed in range(300):
        sample = sample_pairs(lambda rows, width: sizes[rows, :width], candidates, 150, seed)
        cells = sample.pairs.u, sample.pairs.v
        np.testing.assert_allclose(sample.chance, sample.chance_of(sizes[cells]), rtol=1e-4)
        totals.append((values[cells] / sample.chance).sum())
    assert np.mean(totals) == pytest.approx(np.tril(values, -1).sum(), rel=0.025)
