"""How a model did on held-out labels: beside the baselines, and its intervals' coverage."""

from collections.abc import Callable

import numpy as np
import polars as pl

from foregraph.arrays import Bools, Floats
from foregraph.learn.metrics import error_sizes
from foregraph.nodes.data.problem import Problem
from foregraph.nodes.evaluation.inference import morans_i
from foregraph.nodes.models.base import NodeModel
from foregraph.nodes.models.linear import LGCRP, LabelPropagation, LinearRegression
from foregraph.nodes.validation.estimate import HeldOut, skill

_LEVELS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_TRIFLE = 0.02  # of R² or accuracy


def scores(held: HeldOut, name: str, seed: int) -> pl.DataFrame:
    """The model, then the baselines, each scored on the same folds."""
    problem, folds = held.problem, held.folds
    terms = problem.features.shape[1]
    baselines: list[NodeModel] = [LabelPropagation(seed=seed)]
    if terms:
        baselines.append(LinearRegression(seed=seed))
    if terms and not problem.classes:
        baselines.insert(0, LGCRP(seed=seed))
    predictions = {name: held.value}
    for model in baselines:
        if model.name != name:
            predictions[model.name] = problem.as_values(model.validate(problem, folds))
    usual = [np.tile(f.training.labels.mean(axis=0), (len(f.rows), 1)) for f in folds.each]
    predictions["commonest" if problem.classes else "mean"] = problem.as_values(np.vstack(usual))
    rows = [{"model": name} | _figures(held, value) for name, value in predictions.items()]
    return pl.DataFrame(rows).fill_nan(None)


def cautions(scores: pl.DataFrame | None) -> list[str]:
    """A note if one of the baselines in `scores` leads the model by more than a trifle."""
    if scores is None or scores[0, 1] is None:
        return []
    (name, own), *others = scores[:, :2].drop_nulls().iter_rows()
    best, figure = max(others, key=lambda row: row[1])
    if figure <= own + _TRIFLE:
        return []
    metric = "R²" if "r2" in scores.columns else "accuracy"
    advice = (
        "The graph and the features may say little about the gaps."
        if best in ("mean", "commonest")
        else f"--model {best} uses it."
    )
    return [
        f"A baseline beat {name} on held-out labels: {best}, with {metric} {figure:.3f} against "
        f"{own:.3f}. {advice}"
    ]


def _figures(held: HeldOut, value: Floats) -> dict[str, float]:
    if held.problem.classes:
        return {"accuracy": skill(held.observed, value, classes=True)}
    errors = held.observed - value
    moran = morans_i(held.problem.graph.adjacency, held.rows, errors)
    return {
        "r2": skill(held.observed, value, classes=False),
        **error_sizes(errors),
        "morans_i": moran.value,
        "morans_p": moran.p_value,
    }


def extrapolated(problem: Problem) -> Bools:
    """The gaps that lie beyond the labelled nodes in some feature, by more than their range."""
    labelled = problem.features[problem.known]
    low, high = labelled.min(axis=0), labelled.max(axis=0)
    beyond = (problem.features < 2 * low - high) | (problem.features > 2 * high - low)
    return np.asarray(beyond.any(axis=1))


def interval_coverage(covered: Callable[[float], Floats | Bools], level: float) -> pl.DataFrame:
    """At the usual levels and the user's. `covered` says how far each label is in its interval."""
    found = {each: covered(each) for each in sorted({*_LEVELS, level})}
    achieved = [float(own.mean()) for own in found.values()]
    return pl.DataFrame({"promised": [*found], "achieved": achieved, "labels": len(found[level])})


def coverage(held: HeldOut, level: float) -> pl.DataFrame:
    """Promised against achieved: intervals at several levels, or classes by their probability."""
    if held.probabilities is None:
        return interval_coverage(held.covered, level)
    sure = held.probabilities.max(axis=1)
    return (
        pl.DataFrame({"promised": sure, "achieved": held.value == held.observed})
        .group_by(band=(pl.col("promised") * 10).floor().clip(0, 9))
        .agg(pl.col("promised", "achieved").mean(), labels=pl.len())
        .sort("band")
        .drop("band")
    )


def coverage_by_group(held: HeldOut, level: float) -> pl.DataFrame:
    """Coverage can be right overall and wrong in part, so it is also given by tercile."""
    remoteness = held.folds.gather(lambda training: training.remoteness)
    covered, rows = held.covered(level), []
    for by, low, high in [
        (remoteness, "nearest to other labels", "farthest from other labels"),
        (held.value, "lowest predictions", "highest predictions"),
    ]:
        first, _, last = np.array_split(np.argsort(by, kind="stable"), 3)
        rows += [(low, first), (high, last)]
    return pl.DataFrame(
        [(name, len(part), float(covered[part].mean())) for name, part in rows if len(part)],
        schema=["third_of_the_labels", "labels", "coverage"],
        orient="row",
    )
