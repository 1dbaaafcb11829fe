"""`predict`: fill the gaps in a column, and say how sure each value is."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Unpack

import numpy as np
import polars as pl

from foregraph.errors import InputError
from foregraph.nodes.data.encoding import covariate_encoder
from foregraph.nodes.data.node_table import Reading
from foregraph.nodes.data.reading import NodeInputs
from foregraph.nodes.evaluation import baselines
from foregraph.nodes.evaluation.areas import check_areas
from foregraph.nodes.evaluation.inference import area_coefficients, coefficients
from foregraph.nodes.inputs import ModelSource, check_per, read_inputs, resolve_model, usual_per
from foregraph.nodes.models.areal.base import ArealModel
from foregraph.nodes.models.base import NodeModel
from foregraph.nodes.models.counts.estimate import RateEstimate
from foregraph.nodes.models.gmrf.model import GaussianMRF
from foregraph.nodes.report.wording import AreaWording
from foregraph.nodes.results import AreaPrediction, NodePrediction, Prediction
from foregraph.nodes.validation.estimate import Estimate, check_level
from foregraph.nodes.validation.folds import MIN_HELD_OUT
from foregraph.run import RunRecord, log
from foregraph.tables.read import TableSource

_CLASSES_WITH_COLUMNS = 50


def predict(
    nodes: TableSource,
    edges: TableSource | None = None,
    *,
    target: str,
    model: ModelSource = "auto",
    level: float = 0.9,
    exceeds: Sequence[float] = (),
    per: float | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Prediction:
    """Predict `target` wherever the node table leaves it blank.

    With an `exposure` the target is a count, and every area also gets a smoothed rate. With a
    `time`, all periods are modelled together, and the next is forecast.

    Args:
        nodes: a table with `id`, the target and any features; or a map layer, a GeoDataFrame or
            a networkx graph that has them as attributes.
        edges: a table `source,target[,weight]`, a GAL or GWT file, polygons or points, a networkx
            graph, libpysal weights or a SciPy matrix. By default the nodes' places give the graph.
        model: a name, a model, or a saved model's path. A fitted model is applied as it is.
        level: the chance that an interval holds the true value.
        exceeds: thresholds; each adds a column with the chance that the value, or for
            counts the rate, is above it.
        per: rates are for so much exposure. By default it is 100,000, or 1 for expected counts.
        reading: see `Reading`.
    """
    check_level(level)
    if not np.isfinite(exceeds).all() or (len(exceeds) and reading.get("classes")):
        raise InputError("exceeds takes finite numbers, and needs a numeric target.")
    check_per(per, reading)
    run = RunRecord("nodes predict", seed, {"level": level, "exceeds": list(exceeds)})
    model = resolve_model(model, reading, seed=seed)
    inputs, is_saved = read_inputs(run, nodes, edges, target, model, reading), model.is_fitted
    data, own = inputs.data, inputs.file_order
    if not is_saved:
        with run.stage("Fitting"):
            model.fit(data)
    run.summary = {
        "nodes": len(data.ids),
        "edges": data.adjacency.nnz // 2,
        "features": len(data.columns) + len(data.sparse_names),
        "known": int(data.known.sum()),
        "filled": int((~data.known[own]).sum()),
        "chosen": model.chosen,
    }
    if isinstance(model, ArealModel):
        return _for_areas(run, inputs, model, level, exceeds, per)
    return _for_nodes(run, inputs, model, level, exceeds, is_saved)


def _for_nodes(
    run: RunRecord,
    inputs: NodeInputs,
    model: NodeModel,
    level: float,
    exceeds: Sequence[float],
    is_saved: bool,
) -> NodePrediction:
    with run.stage("Predicting"):
        estimate = model.predict(inputs.data)
        columns = _columns(estimate, level, exceeds)
        if isinstance(model, GaussianMRF):
            columns["model_std_dev"] = np.sqrt(model.conditional(inputs.data)[1])
        cells = _cells(inputs, columns)
    with run.stage("Checking"):
        held = estimate.held_out
        scores = baselines.scores(held, model.name, run.seed) if held else None
        effects, moran = (not is_saved and coefficients(model, inputs.data)) or (None, None)
    if held and scores is not None:
        figures = scores.drop("model").row(0, named=True)
        run.summary |= {"region_size": held.folds.region_size} | figures
    if held and not estimate.classes:
        run.summary["coverage"] = float(held.covered(level).mean())
    if moran and np.isfinite(moran.value):
        run.summary["regression_morans_i"] = asdict(moran)
    return NodePrediction(
        table=inputs.with_own_ids(_with_totals(cells[inputs.file_order], inputs.totals)),
        run=run,
        model=model,
        inputs=inputs,
        estimate=estimate,
        level=level,
        notes=_all_notes(
            inputs, model, cells, _notes(estimate, level) + baselines.cautions(scores)
        ),
        scores=scores,
        coverage=baselines.coverage(held, level) if held else None,
        coefficients=effects,
        residual_moran=moran,
    )


def _for_areas(
    run: RunRecord,
    inputs: NodeInputs,
    model: ArealModel[Any],
    level: float,
    exceeds: Sequence[float],
    per: float | None,
) -> AreaPrediction:
    data, panel = inputs.data, inputs.panel
    with run.stage("Predicting"):
        estimate = model.predict(data)
        if isinstance(estimate, RateEstimate):
            run.settings["per"] = per = per or usual_per(estimate)
            run.summary["suppressed"] = int(data.suppressed.sum())
            cells = _cells(inputs, _rate_columns(inputs, estimate, level, exceeds, per))
        else:
            cells = _cells(inputs, _columns(estimate, level, exceeds))
    with run.stage("Checking"):
        checks = check_areas(model, data, level)
    run.summary |= checks.scores.drop("model").row(0, named=True)
    run.summary["coverage"] = float(checks.left_out.coverage(level).mean())
    forecast = cells[panel.forecast :: len(data.times)] if panel else None
    if forecast is not None:
        first_seen = np.unique(inputs.file_order // len(data.times), return_index=True)[1]
        forecast = forecast[np.argsort(first_seen)].drop(
            "filled", "suppressed", "crude_rate", strict=False
        )
    effects = area_coefficients(model, data)
    wording = AreaWording(inputs, cells, checks, effects, run.settings, model.chosen)
    return AreaPrediction(
        table=inputs.with_own_ids(_with_totals(cells[inputs.file_order], inputs.totals)),
        run=run,
        model=model,
        inputs=inputs,
        estimate=estimate,
        level=level,
        notes=_all_notes(inputs, model, cells, []),
        scores=checks.scores,
        coverage=checks.coverage,
        coefficients=effects,
        forecast=None if forecast is None else inputs.with_own_ids(forecast),
        backtest=checks.backtest,
        cells=cells,
        checks=checks,
        wording=wording,
    )


def _columns(estimate: Estimate, level: float, exceeds: Sequence[float]) -> dict[str, Any]:
    if estimate.probabilities is None:
        lower, upper = estimate.interval(level)
        columns = {"prediction": estimate.value, "lower": lower, "upper": upper}
        return columns | {"filled": ~estimate.known} | _exceedances(estimate, exceeds, 1)
    chances = estimate.probabilities.round(6)
    each = zip(estimate.classes, chances.T, strict=True)
    return {
        "prediction": pl.Series(estimate.classes).gather(estimate.value.astype(int)),
        "probability": chances.max(axis=1),
        "filled": ~estimate.known,
    } | {f"p_{name}": own for name, own in each if len(estimate.classes) <= _CLASSES_WITH_COLUMNS}


def _rate_columns(
    inputs: NodeInputs, estimate: RateEstimate, level: float, exceeds: Sequence[float], per: float
) -> dict[str, Any]:
    data, exposure = inputs.data, estimate.likelihood.exposure
    names = "prediction", "lower", "upper", "rate", "rate_lower", "rate_upper"
    rates = per * np.array([estimate.rate, *estimate.rate_interval(level)])
    return dict(zip(names, [estimate.value, *estimate.interval(level), *rates], strict=True)) | {
        "filled": ~data.known,
        "suppressed": data.suppressed,
        "crude_rate": per * data.target / np.where(exposure > 0, exposure, np.nan),
        "p_above_overall": estimate.exceedance(estimate.overall).round(6),
        **_exceedances(estimate, exceeds, per),
    }


def _exceedances(
    estimate: Estimate | RateEstimate, exceeds: Sequence[float], per: float
) -> dict[str, Any]:
    return {f"p_above_{bound:.12g}": estimate.exceedance(bound / per).round(6) for bound in exceeds}


def _cells(inputs: NodeInputs, columns: dict[str, Any]) -> pl.DataFrame:
    """A row for each node and period, in the order of the data."""
    if inputs.panel and inputs.panel.column in (*columns, "name"):
        raise InputError(f"The result has a column named {inputs.panel.column}. Rename the time.")
    node = np.arange(len(inputs.data)) // len(inputs.data.times)
    names = {} if inputs.names is None else {"name": inputs.names.gather(node)}
    return inputs.keys.hstack(pl.DataFrame(columns | names, nan_to_null=True))


def _all_notes(
    inputs: NodeInputs, model: NodeModel | ArealModel[Any], cells: pl.DataFrame, notes: list[str]
) -> list[str]:
    known = inputs.data.target
    if "lower" in cells.columns and inputs.data.exposure is None and not (known < 0).any():
        if (cells["lower"] < 0).any():
            notes.append(
                f"No known {inputs.target} is negative, but some limits are. If it cannot be, give "
                "--bounds 0, or for a percentage --bounds 0,100."
            )
        else:
            notes += [
                f"No known {inputs.target} is above {end}, but some limits are. If it is a "
                f"{kind}, give --bounds 0,{end}."
                for kind, end in [("proportion", 1), ("percentage", 100)]
                if (cells["upper"] > end).any() and not (known > end).any()
            ][:1]
    for note in notes:
        log.warning(note)
    return inputs.notes + notes + covariate_encoder(model.state["encoding"]).reference_notes()


def _with_totals(table: pl.DataFrame, totals: pl.DataFrame) -> pl.DataFrame:
    """Put the rows that were kept out of the model back in their places, as they were given."""
    if not len(totals):
        return table
    copies = [name for name in ("prediction", "lower", "upper") if name in table.columns]
    given = totals.select(
        pl.exclude("place", "value"), **dict.fromkeys(copies, "value"), filled=False
    )
    others = np.delete(np.arange(len(table) + len(totals)), totals["place"].to_numpy())
    places = np.concatenate([others, totals["place"].to_numpy()])
    return pl.concat([table, given], how="diagonal_relaxed")[np.argsort(places)]


def _notes(estimate: Estimate, level: float) -> list[str]:
    notes, held = [], estimate.held_out
    if estimate.known.all():
        notes.append("No value is missing. To have a node filled in, give it a row with a blank.")
    if estimate.known.any() and (count := estimate.from_features.sum()):
        notes.append(
            f"Nodes with no path to a label are predicted from their features alone: {count:,}."
        )
    if count := estimate.widened.sum():
        notes.append(
            f"Gaps in a category that no labelled node has are given as less sure: {count:,}. If a "
            "column only marks the gaps, leave it out with --ignore."
        )
    if held and (count := (baselines.extrapolated(held.problem) & ~estimate.widened).sum()):
        notes.append(
            "Gaps that are unlike every label, in a category or far outside a feature's range, are "
            f"extrapolated: {count:,}."
        )
    if held is None:
        notes.append(
            f"This table has fewer than {MIN_HELD_OUT} labels that are new to the saved model, "
            "so its stated uncertainty comes from the data of its fit and is not checked here."
        )
    elif len(held.rows) < (MIN_HELD_OUT if estimate.classes else 2 / (1 - level) - 1e-6):
        notes.append(f"{len(held.rows)} labels are too few to check the stated uncertainty.")
    return notes
