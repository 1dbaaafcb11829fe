import numpy as np
import pytest
from scipy import stats

from foregraph.learn.comparison import PairedBootstrap, describe_lead, ratios_of_sums


def differences(**values):
    scorers = {name: ratios_of_sums({"mean": (v, np.ones(len(v)))}) for name, v in values.items()}
    return PairedBootstrap(scorers, 500, seed=0).differences()


def test_a_difference_of_means_has_the_paired_t_interval():
    shared, noise = np.random.default_rng(0).normal(size=(2, 500))
    worse, better = 20 * shared, 20 * shared + noise + 0.3
    (row,) = differences(worse=worse, better=better).iter_rows(named=True)
    assert (row["model"], row["against"]) == ("better", "worse")
    expected = stats.ttest_rel(better, worse).confidence_interval()
    assert (row["lower"], row["upper"]) == pytest.approx(expected, abs=0.02)


def test_a_lead_within_the_noise_is_called_so():
    a, b = np.random.default_rng(1).normal(size=(2, 500))
    b += a.mean() - b.mean() - 0.01
    assert "may be chance" in describe_lead(differences(a=a, b=b), "mean", "mean")[0]
    assert "may be chance" not in describe_lead(differences(a=a, b=b - 1), "mean", "mean")[0]
    assert describe_lead(differences(a=a), "mean", "mean") == []
