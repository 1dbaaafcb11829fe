import numpy as np
import pytest
from scipy import stats

from foregraph.learn.coefficients import coefficient_table


def test_a_slopes_interval_and_test_are_those_of_least_squares():
    x, y = np.random.default_rng(0).normal(size=(2, 12))
    line, correlation = stats.linregress(x, y), stats.pearsonr(x, y)
    row = coefficient_table(["x"], [line.slope], [line.stderr], degrees_of_freedom=10).row(
        0, named=True
    )
    assert row["p_value"] == pytest.approx(correlation.pvalue)
    assert row["upper"] - row["estimate"] == pytest.approx(2.228139 * line.stderr)


def test_ratios_positive_parameters_and_references():
    ratio, rate, unfixed = coefficient_table(
        ["arm=drug", "rate", "dose"],
        [np.log(2), 0.1, 3],
        [0.5, 0.1, np.nan],
        references={"arm=drug": "placebo"},
        is_positive=[False, True, False],
        is_log_ratio=[True, False, True],
    ).iter_rows(named=True)
    assert (ratio["rate_ratio"], ratio["ratio_lower"]) == pytest.approx((2, 0.750636))
    assert (ratio["reference"], rate["reference"]) == ("placebo", None)
    assert rate["lower"] == pytest.approx(0.1 * np.exp(-1.959964))
    assert (
        rate["p_value"] is rate["rate_ratio"] is unfixed["lower"] is unfixed["rate_ratio"] is None
    )
