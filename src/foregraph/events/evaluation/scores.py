"""Models and rules on held-out histories, as `fit`, `score` and `compare` report them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foregraph.arrays import Bools, Floats, Ints
from foregraph.errors import FitError, InputError
from foregraph.events.data.histories import ANY_EVENT, Histories
from foregraph.events.data.timescale import Timescale
from foregraph.events.evaluation.diagnostics import MOST_WINDOWS, Windows, calibration
from foregraph.events.models.base import EventModel
from foregraph.events.process.incidence import Asked, Origins
from foregraph.events.process.likelihood import Scores, predicted_types, score_histories
from foregraph.events.process.risk import risk_of_any
from foregraph.events.process.simulation import Paths
from foregraph.run import log

_COPIES = 32  # of each window; their noise adds little to a mean over many windows


@dataclass(frozen=True)
class Risks:
    """Predicted risks beside the outcomes, in the columns of `Windows`."""

    types: tuple[str, ...]
    risk: Floats
    happened: Bools
    weight: Floats
    sequence: Ints
    time: Floats

    @property
    def brier(self) -> Floats:
        return self.mean((self.happened - self.risk) ** 2)

    def mean(self, values: Floats | Bools) -> Floats:
        """For each outcome; 0 for one that nobody is at risk of."""
        means: Floats = (self.weight * values).sum(0) / np.maximum(self.weight.sum(0), 1e-300)
        return means

    def arrays_for(self, types: Sequence[str]) -> list[NDArray[Any]]:
        """Its arrays, with a column for each of some types. One that it lacks has no weight."""
        number = {name: column for column, name in enumerate(self.types, 1)}
        columns = [0, *(number.get(name, -1) for name in types)]
        wide = self.risk, self.happened, self.weight
        return [*(np.pad(x, [(0, 0), (0, 1)])[:, columns] for x in wide), self.sequence, self.time]


@dataclass(frozen=True)
class FoldScore:
    """One model or rule on one fold. A rule predicts only types."""

    name: str
    fold: str
    is_hit: Bools  # for each scored event
    scores: Scores | None = None
    risks: Risks | None = None

    @property
    def events(self) -> int:
        return len(self.is_hit)


def evaluate_rules(
    predictions: dict[str, Ints], tested: Histories, fold: str = ""
) -> list[FoldScore]:
    scored = tested.scored
    return [
        FoldScore(name, fold, (types == tested.events.type)[scored])
        for name, types in predictions.items()
    ]


def evaluate(
    model: EventModel,
    tested: Histories,
    window: float | None = None,
    fold: str = "",
    most_windows: int = MOST_WINDOWS,
) -> FoldScore:
    """Score a fitted model, and its risks within a window if one is given."""
    scores = score_histories(model, tested)
    observed = np.array(tested.types, object)[tested.events.type]
    is_hit = (predicted_types(model, tested, scores) == observed)[tested.scored]
    windows = Windows.of(tested, window, most_windows) if window else None
    risks = _risks(model, tested, windows, window) if windows and window else None
    return FoldScore(model.name, fold, is_hit, scores, risks)


def _risks(model: EventModel, tested: Histories, windows: Windows, length: float) -> Risks:
    origins = Origins(tested, windows.sequence, windows.time)
    risk = np.zeros((len(windows.time), 1 + len(tested.types)))
    known = [1 + tested.types.index(name) for name in model.encoding.types]
    asked = Asked(range(model.encoding.slots))
    try:
        ahead = model.incidence(origins, [length], _COPIES, model.seed, asked)
        risk[:, [0, *known]] = ahead.risk[:, 0]
    except FitError:
        # That counts against the model, and is no reason to lose its other scores or its rivals'.
        log.warning(
            f"{model.name} explodes for some held-out sequences, so it has no Brier score by type. "
            "It may have too many covariates for its rarer types."
        )
        risk[:, 0], risk[:, 1:] = risk_of_any(model, Paths.at(model, *origins), length), np.nan
    return Risks(
        tested.types, risk, windows.happened, windows.weight, windows.sequence, windows.time
    )


def pooled_risks(fold_scores: Sequence[FoldScore], name: str) -> Risks | None:
    """Over all the folds, each of which may have pooled its rare codes differently."""
    folds = [v.risks for v in fold_scores if v.risks and v.name == name]
    types = tuple(sorted({kind for risks in folds for kind in risks.types}))
    arrays = zip(*(risks.arrays_for(types) for risks in folds), strict=True)
    return Risks(types, *map(np.concatenate, arrays)) if folds else None


def score_table(fold_scores: Sequence[FoldScore], scale: Timescale) -> pl.DataFrame:
    """A row for each model or rule, pooled over folds. The log-likelihood is per event."""
    rows = []
    for name in dict.fromkeys(fold_score.name for fold_score in fold_scores):
        own = [fold_score for fold_score in fold_scores if fold_score.name == name]
        events, risks = sum(v.events for v in own), pooled_risks(own, name)
        likelihoods = [v.scores.log_likelihood for v in own if v.scores]
        rows.append(
            (
                name,
                events,
                sum(v.is_hit.sum() for v in own) / events,
                sum(likelihoods) / events + np.log(scale.factor) if likelihoods else None,
                risks and risks.brier[0],
                risks and risks.brier[1:].mean(),
            )
        )
    figures = dict.fromkeys(["accuracy", "log_likelihood", "brier_any", "brier_types"], pl.Float64)
    schema = {"model": pl.String, "events": pl.Int64, **figures}
    return pl.DataFrame(rows, schema, orient="row").fill_nan(None)


def for_reading(summary_scores: pl.DataFrame, types: Sequence[str]) -> pl.DataFrame:
    """A score table without what is empty or, with one type, trivial."""
    if len(types) == 1:
        summary_scores = summary_scores.drop("accuracy", "brier_types").drop_nulls("log_likelihood")
    return summary_scores.select(
        column for column in summary_scores if column.null_count() < len(summary_scores)
    )


def brier_table(fold_scores: Sequence[FoldScore]) -> pl.DataFrame | None:
    """Each model's Brier score for each outcome, beside the share of windows that had it."""
    names = dict.fromkeys(fold_score.name for fold_score in fold_scores)
    found = {name: risks for name in names if (risks := pooled_risks(fold_scores, name))}
    if not found:
        return None
    some = next(iter(found.values()))
    observed = some.mean(some.happened)
    columns = {name: risks.brier for name, risks in found.items()}
    outcomes = {"outcome": [ANY_EVENT, *some.types], "observed_risk": observed}
    return pl.DataFrame(outcomes | columns).fill_nan(None)


def calibration_table(risks: Risks) -> pl.DataFrame:
    """Predicted and observed risk by groups, for any event and the three commonest types."""
    commonest = np.argsort(-risks.happened[:, 1:].sum(0), kind="stable")[:3] + 1
    names = [ANY_EVENT, *risks.types]
    return pl.concat(
        pl.DataFrame(
            calibration(risks.risk[:, k], risks.happened[:, k], risks.weight[:, k]),
            ["predicted", "observed", "error"],
            orient="row",
        ).with_columns(outcome=pl.lit(names[k]))
        for k in ([0, *commonest] if len(names) > 2 and not np.isnan(risks.risk).any() else [0])
    )


def choose_window(
    within: str | float | None, histories: Histories, scale: Timescale
) -> float | None:
    """The window for checking risks: as asked, or short beside the follow-up and the usual gap."""
    if not histories.followed:
        return None
    if within is not None:
        window = scale.duration(within, "--within")
        if Windows.of(histories, window, most=1) is None:
            raise InputError(
                f"Too few sequences are followed for {scale.length(window)} to check a risk. "
                "Use a shorter --within."
            )
        return window
    named = histories.outcomes or histories.terminal or [ANY_EVENT]
    matters = np.isin(histories.types, named) | (ANY_EVENT in named)
    visits = np.unique(histories.visit[histories.scored & matters[histories.events.type]])
    usual_gap = histories.exposure / max(len(visits), 1)
    follow_up = np.median((histories.end - histories.entry)[histories.end > histories.entry])
    return float(f"{min(usual_gap / 2, follow_up / 4) / scale.factor:.1g}") * scale.factor
