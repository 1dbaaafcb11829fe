"""The held-out check that comes with every fit."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from foregraph.events.data.histories import Histories
from foregraph.events.evaluation.baselines import rules
from foregraph.events.evaluation.diagnostics import Rescaling
from foregraph.events.evaluation.scores import FoldScore, evaluate, evaluate_rules
from foregraph.events.models.base import EventModel
from foregraph.events.models.classical.log_linear import Poisson
from foregraph.events.process.likelihood import score_histories
from foregraph.events.process.risk import MANY_TYPES
from foregraph.parallel import together

_MIXTURE_PARTS = 16
# Unshrunk, the covariates of a rare type would make the baseline too easy to beat.
_BASELINE_SHRINKAGE = 5.0


@dataclass(frozen=True)
class HeldOut:
    """A fit to most of the data, evaluated on the rest. The first fold score is the model's."""

    model: EventModel
    training: Histories
    held: Histories
    window: float | None
    fold_scores: list[FoldScore]
    rescaling: Rescaling
    solver_change: float | None  # in the log-likelihood per event, on a solver four times finer


def validate_fit(
    model: EventModel, training: Histories, held: Histories, window: float | None
) -> HeldOut | None:
    """None where there are too few events."""
    if training.scored.sum() < max(model.least_events, 10) or held.scored.sum() < 5:
        return None
    fitted = replace(model)

    def own() -> FoldScore:
        return evaluate(fitted.fit(training), held, window, most_windows=_most_windows(held))

    if model.name == "poisson":
        fold_scores = [own()]
    else:
        baseline = partial(_poisson_baseline, training, held, window, model.seed)
        fold_scores = list(together(own, baseline))
    scores, finer, change = fold_scores[0].scores, fitted.refined(), None
    assert scores is not None
    if finer:
        change = score_histories(finer, held).log_likelihood - scores.log_likelihood
        change /= fold_scores[0].events
    fold_scores += evaluate_rules(rules(training, held), held)
    return HeldOut(fitted, training, held, window, fold_scores, Rescaling.of(scores), change)


def _most_windows(held: Histories) -> int:
    """Each type adds to a window's cost, and to what it tells."""
    return 500 if len(held.types) > MANY_TYPES else 1500


def _poisson_baseline(
    training: Histories, held: Histories, window: float | None, seed: int
) -> FoldScore:
    """The baseline for a likelihood: constant rates, and marks from one fixed Gaussian mixture."""
    marks = training.events.marks
    unmarked = replace(training, marks=(), events=replace(training.events, marks=marks[:, :0]))
    poisson = Poisson(shrinkage=_BASELINE_SHRINKAGE, seed=seed).fit(unmarked)
    fold_score = evaluate(poisson, held, window, most_windows=_most_windows(held))
    if not (training.marks and fold_score.scores):
        return fold_score
    from sklearn.mixture import GaussianMixture

    centre, scale = marks.mean(0), np.where(marks.std(0) > 0, marks.std(0), 1)
    parts = int(np.clip(len(marks) // 50, 1, _MIXTURE_PARTS))
    mixture = GaussianMixture(parts, covariance_type="diag", reg_covar=1e-2, random_state=seed)
    mixture.fit((marks - centre) / scale)
    density = mixture.score_samples((held.events.marks - centre) / scale) - np.log(scale).sum()
    scores = replace(fold_score.scores, log_mark_density=np.where(held.scored, density, np.nan))
    return replace(fold_score, scores=scores)
