"""Discrimination, calibration and net benefit of risks, under censoring and competing risks."""

from functools import partial

import numpy as np
from scipy.special import expit, log_expit, logit

from foregraph.arrays import Bools, Floats, Ints
from foregraph.events.evaluation.censoring import COMPETING, Estimate, Outcomes, mean
from foregraph.events.models.classical.estimation import covariance, maximise
from foregraph.graph.compiled import kernel

_MOST_GROUPS, _PATIENTS_A_GROUP, _CASES_A_GROUP = 10, 25, 8
_LEAST_RISK = 1e-6
_LEAST_SPREAD = 0.02  # of the log odds; below it there is no slope to speak of


def brier(risk: Floats, outcomes: Outcomes) -> Estimate:
    """The mean squared error (Graf et al. 1999, Stat. Med. 18:2529)."""
    return outcomes.mean((outcomes.is_case - risk) ** 2)


@kernel
def _pairs(order: Ints, key: Ints, rank: Ints, own: Floats, other: Floats) -> Floats:
    """[2, patients]: sums over j with key[j] > key[i], of own[i] · other[j].

    The first row counts a pair only if rank[i] > rank[j], and by half if they tie. The patients
    come by falling key, and a Fenwick tree holds those of the greater keys by rank.
    """
    sums, size = np.zeros((2, len(order))), len(order)
    tree, at_rank, total, added = np.zeros(size + 1), np.zeros(size), 0.0, 0
    for i in order:
        while key[order[added]] > key[i]:
            j = order[added]
            at_rank[rank[j]] += other[j]
            total, added, node = total + other[j], added + 1, rank[j] + 1
            while node <= size:
                tree[node] += other[j]
                node += node & -node
        below, node = at_rank[rank[i]] / 2, rank[i]
        while node:
            below += tree[node]
            node -= node & -node
        sums[0, i], sums[1, i] = own[i] * below, own[i] * total
    return sums


def _both_sides(key: Ints, risk: Floats, case: Floats, control: Floats) -> tuple[Floats, Floats]:
    """Each patient's `_pairs` as the case, and as the control."""
    rank = np.unique(risk, return_inverse=True)[1]
    key, case, control = key.astype(np.int64), case.astype(float), control.astype(float)
    order, backwards = np.argsort(-key), (-key, rank.max() - rank)
    as_control = _pairs(order[::-1].copy(), *backwards, control, case)
    return _pairs(order, key, rank, case, control), as_control


def _share_concordant(members: Floats, powers: Floats, outcomes: Outcomes) -> Estimate:
    """From the pairs of each patient, and those pairs times the power of that patient's weight."""
    concordant, total = members.sum(1) / 2
    contrast = np.array([1, -concordant / total]) / total
    influence = contrast @ members + outcomes.through_weights(contrast @ powers)
    return Estimate(concordant / total, influence)


def auc(risk: Floats, outcomes: Outcomes) -> Estimate:
    """The chance that a case has a higher risk than one without the outcome by the window's end.

    Those with a competing event are controls (Blanche et al. 2013, Stat. Med. 32:5381).
    """
    is_case, weight = outcomes.is_case, outcomes.weight
    as_case, as_control = _both_sides(1 - is_case, risk, weight * is_case, weight * ~is_case)
    return _share_concordant(as_case + as_control, as_case + as_control, outcomes)


def concordance(risk: Floats, outcomes: Outcomes) -> Estimate:
    """The chance that a case has a higher risk than one who has the outcome later, or never.

    It is Uno's C up to the window's end (Uno et al. 2011, Stat. Med. 30:1105), as Wolbers et al.
    extend it to competing risks (2014, Biostatistics 15:526).
    """
    case, key = outcomes.weight * outcomes.is_case, 2 * outcomes.moment + ~outcomes.is_case
    first, waiting = _both_sides(key, risk, case**2, np.ones(len(risk)))
    competing = outcomes.weight * (outcomes.status == COMPETING)
    second, gone = _both_sides(key.max() - key, risk, case, competing)
    return _share_concordant(first + waiting + second + gone, 2 * first + second + gone, outcomes)


def observed_over_expected(risk: Floats, outcomes: Outcomes) -> Estimate:
    return outcomes.incidence / mean(np.maximum(risk, _LEAST_RISK))


def _logistic(
    design: Floats, is_case: Bools, weight: Floats, slopes: Floats
) -> tuple[float, Floats, Floats]:
    odds = design @ slopes
    chance = expit(odds)
    information = (design.T * (weight * chance * (1 - chance))) @ design
    value = weight @ log_expit(np.where(is_case, odds, -odds))
    return float(value), (weight * (is_case - chance)) @ design, information


def calibration_slope(risk: Floats, outcomes: Outcomes) -> Estimate:
    """Of the weighted logistic regression of the outcome on the risk's log odds (Cox 1958).

    Below 1, the risks are too extreme. It is NaN if they hardly vary, or separate the cases.
    """
    odds = logit(np.clip(risk, _LEAST_RISK, 1 - _LEAST_RISK))
    is_case, weight = outcomes.is_case, outcomes.weight
    cases, controls = odds[is_case], odds[~is_case & (weight > 0)]
    overlap = min(cases.max(), controls.max()) - max(cases.min(), controls.min())
    if odds.std() < _LEAST_SPREAD or overlap <= 0:
        return Estimate(np.nan, np.zeros(len(risk)))
    design = np.column_stack([np.ones(len(odds)), odds - odds.mean()])
    slopes, _, information = maximise(partial(_logistic, design, is_case, weight), np.zeros(2))
    parts = weight * (is_case - expit(design @ slopes)) * (design @ covariance(information)[1])
    return Estimate(slopes[1], parts + outcomes.through_weights(parts))


def null_slope_error(risk: Floats, outcomes: Outcomes) -> float:
    """The calibration slope's standard error if the risks are right."""
    risk = np.clip(risk, _LEAST_RISK, 1 - _LEAST_RISK)
    information = outcomes.weight * risk * (1 - risk)
    squares = (logit(risk) - np.average(logit(risk), weights=information)) ** 2
    return float(np.sqrt(information * outcomes.weight @ squares) / (information @ squares))


def risk_groups(risk: Floats, outcomes: Outcomes) -> Ints:
    """Up to ten groups of like risk and about equal size, each with enough cases to judge."""
    count = min(len(risk) // _PATIENTS_A_GROUP, outcomes.is_case.sum() // _CASES_A_GROUP)
    shares = np.linspace(0, 1, np.clip(count, 1, _MOST_GROUPS) + 1)[1:-1]
    groups = np.searchsorted(np.quantile(risk, shares), risk)
    return np.unique(groups, return_inverse=True)[1]


def net_benefit(risk: Floats, outcomes: Outcomes, thresholds: Floats) -> Floats:
    """Of treating those at or above each threshold (Vickers et al. 2008, BMC MIDM 8:53).

    It counts true positives a patient, less false positives weighted by the threshold's odds.
    """
    order = np.argsort(-risk)
    treated = np.searchsorted(-risk[order], -thresholds, "right")
    true, false = (
        np.append(0, np.cumsum((outcomes.weight * kind)[order]))[treated] / len(risk)
        for kind in (outcomes.is_case, ~outcomes.is_case)
    )
    benefit: Floats = true - false * thresholds / (1 - thresholds)
    return benefit
