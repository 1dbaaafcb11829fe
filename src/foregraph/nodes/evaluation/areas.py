"""Models of counts and periods beside simple rules: each value left out, and the last period."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from foregraph.arrays import Floats, Ints
from foregraph.errors import ForegraphError
from foregraph.learn.metrics import error_sizes
from foregraph.nodes.data.node_data import NodeData
from foregraph.nodes.evaluation.baselines import interval_coverage
from foregraph.nodes.models.areal.base import ArealModel, Check
from foregraph.nodes.models.counts.estimate import RateEstimate
from foregraph.nodes.validation.estimate import skill
from foregraph.nodes.validation.folds import MIN_HELD_OUT


@dataclass(frozen=True)
class AreaChecks:
    """Attributes:

    left_out: each value, predicted from all the others.
    leads: by baseline, whether the model is clearly better (1), clearly worse (-1) or not (0).
    by_size: for counts, coverage in the smallest and the largest fifth of areas.
    backtest: the last period, forecast by a new fit to the earlier ones.
    """

    left_out: Check
    scores: pl.DataFrame
    coverage: pl.DataFrame
    leads: dict[str, int]
    by_size: tuple[float, float] | None
    backtest: pl.DataFrame | None


def check_areas(model: ArealModel[Any], data: NodeData, level: float) -> AreaChecks:
    left_out, estimate = model.leave_one_out(data), model.predict(data)
    rows, checks = left_out.rows, {model.name: left_out}
    # The same model with neither neighbours nor covariates is empirical Bayes smoothing.
    alone = replace(
        data, adjacency=sp.csr_array(data.adjacency.shape), columns={}, sparse=None, sparse_names=()
    )
    checks["no neighbours"] = replace(model).fit(alone, intervals=False).leave_one_out(alone)
    by_size = None
    if isinstance(estimate, RateEstimate):
        own, overall = estimate.likelihood[rows], estimate.overall[rows]
        logs = own.log_probability(own.link(overall)[:, None])[:, 0]
        checks["one rate"] = left_out._replace(value=overall * own.exposure, log_score=logs)
        fifths = np.array_split(left_out.coverage(level)[np.argsort(own.exposure)], 5)
        by_size = (fifths[0].mean(), fifths[-1].mean()) if len(rows) >= 100 else None
    else:
        checks["two-way mean"] = left_out._replace(value=_two_way_mean(data)[rows])
    scores = [{"model": name} | _figures(data, check) for name, check in checks.items()]
    return AreaChecks(
        left_out,
        pl.DataFrame(scores).fill_nan(None),
        interval_coverage(left_out.coverage, level),
        {name: _lead(data, left_out, other) for name, other in [*checks.items()][1:]},
        by_size,
        _backtest(model, data, level),
    )


def _lead(data: NodeData, own: Check, other: Check) -> int:
    """By the paired differences in log score, or in squared error. Under 1% is no difference."""
    if own.log_score is not None and other.log_score is not None:
        gains, least = own.log_score - other.log_score, 0.01
    else:
        ours, theirs = ((data.target[own.rows] - check.value) ** 2 for check in (own, other))
        gains, least = theirs - ours, 0.01 * float(np.mean(theirs))
    # A few large areas can skew the gains too far for a normal approximation.
    means = np.random.default_rng(0).choice(gains, (200, len(gains))).mean(axis=1)
    is_clear = np.quantile(means, [0.025, 0.975]).prod() > 0 and abs(gains.mean()) > least
    return int(np.sign(gains.mean())) if is_clear and len(gains) >= MIN_HELD_OUT else 0


def _figures(data: NodeData, check: Check) -> dict[str, float]:
    known = data.known[check.rows]
    observed, value = data.target[check.rows][known], check.value[known]
    figures = {} if check.log_score is None else {"log_score": float(check.log_score.mean())}
    if not known.any():
        return figures
    if data.exposure is None:
        figures["r2"] = skill(observed, value, classes=False)
    return figures | error_sizes(observed - value)


def _two_way_mean(data: NodeData) -> Floats:
    """The period's mean, plus the area's mean difference from it; each without the row itself."""
    known = data.known.reshape(-1, len(data.times))

    def of_others(values: Floats, axis: int) -> Floats:
        values = np.where(known, values, 0)
        others = known.sum(axis, keepdims=True) - known
        mean: Floats = (values.sum(axis, keepdims=True) - values) / np.maximum(others, 1)
        return mean

    values = data.target.reshape(known.shape) - (centre := np.nanmean(data.target))
    level = of_others(values, 0)
    return (centre + level + of_others(values - level, 1)).ravel()


def _backtest(model: ArealModel[Any], data: NodeData, level: float) -> pl.DataFrame | None:
    """None if too little comes before the last period. Its covariates are unknown, as in use."""
    cells = np.arange(len(data)).reshape(-1, len(data.times))
    *earlier, last = np.flatnonzero((data.known | data.suppressed)[cells].any(axis=0)).tolist()
    if len(earlier) < 2:
        return None
    cells = cells[:, : last + 1]
    truth = _rows(
        data, cells.ravel(), np.c_[cells[:, :-1], cells[:, earlier[-1]]].ravel(), last + 1
    )
    is_last = np.arange(len(truth)) % (last + 1) == last
    past = truth.hiding(is_last)
    try:
        check = (
            replace(model).fit(past, intervals=False).check(past, truth, np.flatnonzero(is_last))
        )
    except ForegraphError:  # the earlier periods alone may hold too few values
        return None
    before = check.rows - (last - earlier[-1])
    carried = truth.target[before]
    if truth.exposure is not None:
        sizes = truth.exposure[before]
        carried = carried * truth.exposure[check.rows] / np.where(sizes > 0, sizes, np.nan)
    if not (both := ~np.isnan(carried) & truth.known[check.rows]).any():
        return None
    rows = [
        {"model": name} | _figures(truth, Check(check.rows[both], value[both], check.pit[both]))
        for name, value in [(model.name, check.value), ("last value", carried)]
    ]
    rows[0]["coverage"] = float(check.coverage(level).mean())
    return pl.DataFrame(rows).fill_nan(None).with_columns(areas=int(both.sum()))


def _rows(data: NodeData, rows: Ints, features: Ints, periods: int) -> NodeData:
    """The first periods, with the features of other rows."""
    return replace(
        data,
        target=data.target[rows],
        exposure=None if data.exposure is None else data.exposure[rows],
        censored=None if data.censored is None else data.censored[rows],
        columns={name: values[features] for name, values in data.columns.items()},
        sparse=None if data.sparse is None else data.sparse[features],
        times=data.times[:periods],
    )
