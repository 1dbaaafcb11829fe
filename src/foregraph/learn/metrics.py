"""Scores of rankings, of classifiers and of numbers, light enough to bootstrap."""

import numpy as np

from foregraph.arrays import Bools, Floats, Ints


def precision_by_rank(hits: Bools) -> Floats:
    """The share of hits among the first 1, 2, ... of a ranked list."""
    precision: Floats = hits.cumsum() / np.arange(1, len(hits) + 1)
    return precision


def average_precision(hits: Bools, positives: int) -> float:
    """Precision summed over a ranked list's hits, over all positives, listed or not."""
    return float(precision_by_rank(hits)[hits].sum() / max(positives, 1))


def outranked_by(others: Floats, scores: Floats) -> Floats:
    """For each score, how many of the others are higher. A tie counts as a half."""
    ordered = np.sort(others)
    below = np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")
    higher: Floats = len(others) - below / 2
    return higher


def roc_auc(truth: Bools, scores: Floats) -> float:
    """The chance that a positive outscores a negative, ties counting half; NaN without both."""
    positives, negatives = int(truth.sum()), int((~truth).sum())
    if not positives or not negatives:
        return float("nan")
    # Sorted scores are found several times faster.
    lost = outranked_by(scores[~truth], np.sort(scores[truth])).sum()
    return float((positives * negatives - lost) / (positives * negatives))


def macro_auc(classes: Ints, probabilities: Floats) -> float:
    """The mean one-against-the-rest AUC of the classes that occur."""
    return float(np.mean([roc_auc(classes == k, probabilities[:, k]) for k in np.unique(classes)]))


def binary_scores(truth: Bools, probability: Floats) -> dict[str, float]:
    """Accuracy, AUC, precision, recall and F1, calling a probability above one half a positive."""
    called = probability > 0.5
    right = int((called & truth).sum())
    return {
        "accuracy": float((called == truth).mean()),
        "auc": roc_auc(truth, probability),
        "precision": right / max(int(called.sum()), 1),
        "recall": right / max(int(truth.sum()), 1),
        "f1": 2 * right / max(int(called.sum() + truth.sum()), 1),
    }


def error_sizes(errors: Floats) -> dict[str, float]:
    """The root mean squared error and the mean absolute error."""
    return {"rmse": float(np.sqrt(np.mean(errors**2))), "mae": float(np.abs(errors).mean())}
