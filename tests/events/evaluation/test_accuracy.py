"""Measures of risk against R's survival 3.5, brute force and known truth.

i <- 1:60; d <- data.frame(time = (i*37) %% 23 + 1, status = (i*i + i %/% 7) %% 3)
d$risk <- round(plogis((12 - d$time)/10 + ((i*11) %% 7 - 3)/3), 1)
e <- transform(d, status = ifelse(time > 15.5, 1, status), time = pmin(time, 15.5))
w <- rttright(Surv(time, status > 0) ~ 1, e); y <- d$status == 1 & d$time <= 15.5
"""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.special import expit, logit

from foregraph import events
from foregraph.events.evaluation import accuracy
from foregraph.events.evaluation.censoring import CASE, CENSORED, COMPETING, Outcomes
from foregraph.events.evaluation.landmark_cox import CauseSpecificCox

NUMBER = np.arange(1, 61)
TIME, STATUS = NUMBER * 37 % 23 + 1.0, (NUMBER**2 + NUMBER // 7) % 3
RISK = expit((12 - TIME) / 10 + (NUMBER * 11 % 7 - 3) / 3).round(1)


def outcomes(time=TIME, status=STATUS, window=15.5):
    return Outcomes(np.minimum(time, window), np.where(time > window, 0, status), window)


def test_the_observed_risk_and_its_error_agree_with_r():
    # summary(survfit(Surv(time, factor(status)) ~ 1, d), times = 15)
    found = outcomes().incidence
    assert (found.value, found.error) == pytest.approx((0.28368215, 0.06340989))


def test_the_measures_agree_with_r():
    # mean(w * (y - d$risk)^2)
    assert accuracy.brier(RISK, outcomes()).value == pytest.approx(0.18074565)
    # concordance(y * 1 ~ d$risk, weights = w, subset = w > 0)
    assert accuracy.auc(RISK, outcomes()).value == pytest.approx(0.82741404)
    # glm(y ~ qlogis(risk), quasibinomial, d, weights = w)
    assert accuracy.calibration_slope(RISK, outcomes()).value == pytest.approx(1.72780, abs=1e-3)
    # concordance(Surv(time, status > 0) ~ risk, d, timewt = "n/G2", ymax = 15, reverse = TRUE)
    found = accuracy.concordance(RISK, outcomes(status=np.minimum(STATUS, 1)))
    assert found.value == pytest.approx(0.764061935)


def test_the_cox_benchmark_agrees_with_r():
    # d$time <- d$time + i/100; d$x <- (i*11) %% 7
    # survfit(coxph(Surv(time, factor(status)) ~ x, d, id = i), data.frame(x = c(0, 6))), at 15.5,
    # with follow-up cut there
    known = outcomes(TIME + NUMBER / 100)
    fitted = CauseSpecificCox.fit((NUMBER * 11 % 7.0)[:, None], known, shrinkage=0)
    assert fitted.risk(np.array([[0.0], [6.0]])) == pytest.approx([0.2606764, 0.2991954], abs=1e-4)


@pytest.mark.parametrize(
    "name", ["brier", "auc", "concordance", "calibration_slope", "observed_over_expected"]
)
def test_an_influence_is_the_change_as_one_patient_counts_for_more(name):
    measure, copies = getattr(accuracy, name), np.arange(60).repeat(100)
    before = measure(RISK[copies], outcomes()[copies]).value
    for patient in range(6):
        rows = np.append(copies, patient)
        change = 100 * (measure(RISK[rows], outcomes()[rows]).value - before)
        assert measure(RISK, outcomes()).influence[patient] == pytest.approx(change, 0.01, 1e-5)


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(0, 2), st.integers(0, 4)), min_size=3))
def test_concordance_counts_the_pairs_that_wolbers_defines(rows):
    time, status, risk = np.array(rows).T
    known = outcomes(time * 1.0, status, 5.5)
    case, weight = (known.weight * known.is_case)[:, None], known.weight
    wait, is_case = known.wait, known.is_case
    is_later = (wait > wait[:, None]) | ((wait == wait[:, None]) & ~is_case)
    pairs = case**2 * is_later + case * weight * ((known.status == COMPETING) & ~is_later)
    assume(pairs.sum() > 0)
    agreement = (np.sign(risk[:, None] - risk) + 1) / 2
    expected = (pairs * agreement).sum() / pairs.sum()
    assert accuracy.concordance(risk, known).value == pytest.approx(expected)


def test_censoring_leaves_every_measure_where_full_follow_up_puts_it():
    rng = np.random.default_rng(0)
    rate = 0.4 * np.exp(rng.normal(size=30_000))
    time = rng.exponential(1 / (rate + 0.5))
    status = np.where(rng.random(len(rate)) < rate / (rate + 0.5), CASE, COMPETING)
    risk, lost = rate / (rate + 0.5) * -np.expm1(-rate - 0.5), rng.exponential(1, len(rate))
    full = outcomes(time, status, 1)
    seen = outcomes(np.minimum(time, lost), np.where(lost < time, CENSORED, status), 1)
    assert seen.is_lost.mean() > 0.35
    for measure in accuracy.brier, accuracy.auc, accuracy.concordance:
        assert measure(risk, seen).value == pytest.approx(measure(risk, full).value, abs=0.006)
    assert accuracy.observed_over_expected(risk, seen).value == pytest.approx(1, abs=0.025)
    doubled = expit(2 * logit(risk))
    assert accuracy.calibration_slope(doubled, seen).value == pytest.approx(0.5, abs=0.025)
    thresholds = np.array([0.1, 0.3, 0.6])
    truth = [np.mean((risk >= t) * (risk - (1 - risk) * t / (1 - t))) for t in thresholds]
    assert accuracy.net_benefit(risk, seen, thresholds) == pytest.approx(truth, abs=0.008)


def test_a_gap_censors_death_competes_and_the_origin_is_past(table):
    rows = table(
        "sequence,start,stop,event",
        *[("a", 0, 2, "fall"), ("a", 2, 7, "fall"), ("b", 0, 4, "0"), ("b", 5, 6, "fall")],
        *[("c", 0, 5, "death"), ("d", 0, 8, "fall"), ("e", 0, 7, "0")],
    )
    histories = events.read_histories(rows, terminal="death")
    found = Outcomes.of(histories, np.arange(5), np.full(5, 2.0), "fall", 5)
    assert found.status.tolist() == [CASE, CENSORED, COMPETING, CENSORED, CENSORED]
    assert found.wait.tolist() == [5, 2, 3, 5, 5]
    assert found.weight.tolist() == [1.25, 0, 1.25, 1.25, 1.25]
