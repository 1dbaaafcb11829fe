"""`predict`: fill the gaps in a column, and say how sure each value is."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np
import polars as pl

from foregraph.errors import InputError
from foregraph.learn.model_file import MODEL_FILE
from foregraph.nodes.data.encoding import covariate_encoder, term_names
from foregraph.nodes.data.reading import NodeInputs, Reading
from foregraph.nodes.evaluation import baselines
from foregraph.nodes.evaluation.inference import Coefficients, Moran, coefficients
from foregraph.nodes.inputs import ModelSource, read_inputs
from foregraph.nodes.models.base import NodeModel
from foregraph.nodes.models.gmrf.model import GaussianMRF
from foregraph.nodes.models.registry import MODELS
from foregraph.nodes.validation.estimate import Estimate, check_level
from foregraph.nodes.validation.folds import MIN_HELD_OUT
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord, log
from foregraph.tables.read import TableSource
from foregraph.tables.write import write_csv

if TYPE_CHECKING:
    from foregraph.report.charts import Chart

_CLASSES_WITH_COLUMNS = 50


@dataclass(kw_only=True, repr=False)
class Prediction(Result):
    """`table` has a row for each node, in the order of the input.

    Attributes:
        scores: the model beside the baselines, on held-out labels.
        coverage: how often held-out labels met what was promised of them.
        coefficients, residual_moran: for the linear models of numbers.
    """

    table_file: ClassVar[str] = "predictions.csv"
    files: ClassVar[tuple[str, ...]] = (
        table_file,
        REPORT_FILE,
        MODEL_FILE,
        "scores.csv",
        "coverage.csv",
        "coefficients.csv",
        "parameters.csv",
        "unmatched.csv",
    )
    model: NodeModel
    inputs: NodeInputs
    estimate: Estimate
    level: float
    notes: list[str]
    scores: pl.DataFrame | None
    coverage: pl.DataFrame | None
    coefficients: pl.DataFrame | None
    residual_moran: Moran | None

    def summary(self) -> str:
        counts, held = self.run.summary, self.estimate.held_out
        lines = [
            f"{counts['nodes']:,} nodes, {counts['edges']:,} edges and {counts['features']:,} "
            f"features. {self.inputs.target} is known for {counts['known']:,} nodes, and "
            f"{self.model.name} filled in {counts['filled']:,}."
        ]
        if held and self.scores is not None:
            metric = "accuracy" if self.estimate.classes else "R²"
            rows = self.scores[:, :2].drop_nulls().iter_rows()
            figures = ", ".join(f"{name} {value:.3f}" for name, value in rows) or "undefined"
            lines.append(f"{metric.capitalize()} on {self.held_out_words}: {figures}.")
        if "coverage" in counts:
            lines.append(
                f"The {self.level_words} intervals held {counts['coverage']:.1%} of those labels."
            )
        return "\n".join(lines + covariate_encoder(self.model.state["encoding"]).reference_notes())

    @property
    def level_words(self) -> str:
        return f"{100 * self.level:g}%"

    @property
    def held_out_words(self) -> str:
        held = self.estimate.held_out
        assert held is not None
        size = held.folds.region_size
        how = f", with whole regions of about {size:,} nodes hidden at a time" if size > 1 else ""
        return f"{len(held.rows):,} labels held out{how}"

    def plot(self) -> "Chart":
        """Held-out predictions against the observed values."""
        from foregraph.nodes.report import charts

        return charts.main_chart(self.estimate)

    def report(self) -> str:
        from foregraph.nodes.report import charts

        return charts.prediction_page(
            self.inputs, self.estimate, self.level, run=self.run, result=self
        )

    def write_extras(self, folder: Path) -> None:
        self.model.save(folder / MODEL_FILE)
        unmatched = self.inputs.unmatched
        tables = {
            "scores": self.scores,
            "coverage": self.coverage,
            "coefficients": self.coefficients,
            "parameters": field_table(self.model, self.inputs.target),
            "unmatched": unmatched if len(unmatched) else None,
        }
        for name, table in tables.items():
            if table is not None:
                write_csv(table, folder / f"{name}.csv")


def predict(
    nodes: TableSource,
    edges: TableSource,
    *,
    target: str,
    model: ModelSource = "auto",
    level: float = 0.9,
    exceeds: Sequence[float] = (),
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Prediction:
    """Predict `target` wherever the node table leaves it blank.

    Args:
        nodes: a table with `id`, the target and any features.
        edges: a table `source,target[,weight]`, a GAL or GWT file, or polygons.
        model: a name, a model, or a saved model's path. A fitted model is applied as it is.
        level: the chance that an interval holds the true value.
        exceeds: thresholds; each adds a column with the chance that the value is above it.
        reading: see `Reading`.
    """
    check_level(level)
    if not np.isfinite(exceeds).all() or (len(exceeds) and reading.get("classes")):
        raise InputError("exceeds takes finite numbers, and needs a numeric target.")
    run = RunRecord("nodes predict", seed, {"level": level, "exceeds": list(exceeds)})
    model = MODELS.resolve(model, seed=seed)
    inputs, is_saved = read_inputs(run, nodes, edges, target, model, reading), model.is_fitted
    data = inputs.data
    if not is_saved:
        with run.stage("Fitting"):
            model.fit(data)
    with run.stage("Predicting"):
        estimate = model.predict(data)
        table = _table(inputs, model, estimate, level, exceeds)
    with run.stage("Checking"):
        held = estimate.held_out
        scores = baselines.scores(held, model.name, seed) if held else None
        terms = None if is_saved else coefficients(model, data)
    notes = _notes(estimate, level)
    for note in notes:
        log.warning(note)
    notes += covariate_encoder(model.state["encoding"]).reference_notes()
    run.summary = {
        "nodes": len(data),
        "edges": data.adjacency.nnz // 2,
        "features": len(data.columns) + len(data.sparse_names),
        "known": int(data.known.sum()),
        "filled": int((~data.known).sum()),
        "chosen": model.chosen,
    }
    if held and scores is not None:
        run.summary |= {"region_size": held.folds.region_size} | scores.drop("model").row(
            0, named=True
        )
    if held and not estimate.classes:
        run.summary["coverage"] = float(held.covered(level).mean())
    if terms and terms.residual_moran and np.isfinite(terms.residual_moran.value):
        run.summary["regression_morans_i"] = asdict(terms.residual_moran)
    return Prediction(
        table=table,
        run=run,
        model=model,
        inputs=inputs,
        estimate=estimate,
        level=level,
        notes=inputs.notes + notes,
        scores=scores,
        coverage=baselines.coverage(held, level) if held else None,
        coefficients=_coefficient_table(terms, level) if terms else None,
        residual_moran=terms.residual_moran if terms else None,
    )


def _table(
    inputs: NodeInputs, model: NodeModel, estimate: Estimate, level: float, exceeds: Sequence[float]
) -> pl.DataFrame:
    columns: dict[str, Any] = {"id": inputs.data.ids}
    extra: dict[str, Any] = {}
    if estimate.probabilities is not None:
        columns["prediction"] = pl.Series(estimate.classes).gather(estimate.value.astype(int))
        columns["probability"] = estimate.probabilities.max(axis=1).round(6)
        if len(estimate.classes) <= _CLASSES_WITH_COLUMNS:
            names = [f"p_{name}" for name in estimate.classes]
            extra = dict(zip(names, estimate.probabilities.T.round(6), strict=True))
    else:
        columns["prediction"] = estimate.value
        columns["lower"], columns["upper"] = estimate.interval(level)
    extra |= {f"p_above_{bound:.12g}": estimate.exceedance(bound).round(6) for bound in exceeds}
    if isinstance(model, GaussianMRF):
        extra["model_std_dev"] = np.sqrt(model.conditional(inputs.data)[1])
    if inputs.names is not None:
        extra["name"] = inputs.names
    table = pl.DataFrame(columns | {"filled": ~estimate.known} | extra)[inputs.file_order]
    return _with_totals(table, inputs.totals)


def _with_totals(table: pl.DataFrame, totals: pl.DataFrame) -> pl.DataFrame:
    """Put the rows that were kept out of the model back in their places, as they were given."""
    copies = [name for name in ("prediction", "lower", "upper") if name in table.columns]
    given = totals.select("id", **dict.fromkeys(copies, "value"), filled=False)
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


def _coefficient_table(terms: Coefficients, level: float) -> pl.DataFrame:
    lower, upper = terms.interval(level)
    columns = {"term": terms.terms, "estimate": terms.estimate, "std_error": terms.std_error}
    columns |= {"lower": lower, "upper": upper, "p_value": terms.p_value}
    if terms.independent_error is not None:
        columns["ols_std_error"] = terms.independent_error
    return pl.DataFrame(columns).fill_nan(None)


def field_table(model: NodeModel, target: str) -> pl.DataFrame | None:
    """A Gaussian MRF's h and H, with a row for each attribute."""
    if not isinstance(model, GaussianMRF):
        return None
    names, field = [*term_names(model.state["encoding"]), target], model.field
    columns = {f"H_{name}": column for name, column in zip(names, field.H.T, strict=True)}
    return pl.DataFrame({"attribute": names, "h": field.h} | columns)
