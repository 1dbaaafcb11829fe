"""What `predict` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import polars as pl

from foregraph.errors import InputError
from foregraph.learn.coefficients import COEFFICIENTS_FILE
from foregraph.learn.model import Model
from foregraph.learn.model_file import MODEL_FILE
from foregraph.nodes.data.encoding import covariate_encoder, term_names
from foregraph.nodes.data.geography import LAYER_SUFFIXES
from foregraph.nodes.data.layers import write_layer
from foregraph.nodes.data.reading import NodeInputs
from foregraph.nodes.evaluation.areas import AreaChecks
from foregraph.nodes.evaluation.inference import Moran
from foregraph.nodes.models.areal.base import ArealModel
from foregraph.nodes.models.base import NodeModel
from foregraph.nodes.models.counts.estimate import RateEstimate
from foregraph.nodes.models.gmrf.model import GaussianMRF
from foregraph.nodes.report.wording import AreaWording
from foregraph.nodes.validation.estimate import Estimate
from foregraph.report.result import REPORT_FILE, Result
from foregraph.wording import abridged

if TYPE_CHECKING:
    from foregraph.report.charts import Chart


@dataclass(kw_only=True, repr=False)
class Prediction(Result):
    """`table` has a row for each node, or for each node and period, in the order of the input.

    Attributes:
        scores: the model beside the baselines, on held-out labels.
        coverage: how often held-out labels met what was promised of them.
        coefficients: the covariates' effects, for numbers and counts.
        forecast: with periods, every node in the one after the last that has a value.
        backtest: how well the last period was forecast from those before it.
    """

    table_file: ClassVar[str] = "predictions.csv"
    files: ClassVar[tuple[str, ...]] = (
        table_file,
        REPORT_FILE,
        MODEL_FILE,
        COEFFICIENTS_FILE,
        "scores.csv",
        "coverage.csv",
        "forecast.csv",
        "backtest.csv",
        "parameters.csv",
        "unmatched.csv",
        *(f"predictions{suffix}" for suffix in LAYER_SUFFIXES),
    )
    model: NodeModel | ArealModel[Any]
    estimate: Estimate | RateEstimate
    inputs: NodeInputs
    level: float
    notes: list[str]
    scores: pl.DataFrame | None
    coverage: pl.DataFrame | None
    coefficients: pl.DataFrame | None
    forecast: pl.DataFrame | None = None
    backtest: pl.DataFrame | None = None

    @property
    def level_words(self) -> str:
        return f"{100 * self.level:g}%"

    def to_geopandas(self) -> Any:
        """`table` as a GeoDataFrame, with each node's polygons or point."""
        if self.inputs.geography is None:
            raise InputError("These nodes have no places. Give shapes or coordinates.")
        import geopandas

        shapes, crs = self.inputs.geometries(self.table), self.inputs.geography.crs
        return geopandas.GeoDataFrame(self.table.to_pandas(), geometry=shapes, crs=crs)

    def extra_tables(self) -> dict[str, pl.DataFrame | None]:
        unmatched = self.inputs.unmatched
        return {
            "scores.csv": self.scores,
            "coverage.csv": self.coverage,
            COEFFICIENTS_FILE: self.coefficients,
            "forecast.csv": self.forecast,
            "backtest.csv": self.backtest,
            "parameters.csv": field_table(self.model, self.inputs.target),
            "unmatched.csv": unmatched if len(unmatched) else None,
        }

    def write_extras(self, folder: Path) -> None:
        if places := self.inputs.geography:
            path = folder / f"predictions{places.suffix}"
            write_layer(self.table, self.inputs.geometries(self.table), places.crs, path)
        self.model.save(folder / MODEL_FILE)


@dataclass(kw_only=True, repr=False)
class NodePrediction(Prediction):
    """Of numbers or classes, at one time."""

    model: NodeModel
    estimate: Estimate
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
            self.inputs, self.estimate, self.level, run=self.run, caption=self.caption, result=self
        )


@dataclass(kw_only=True, repr=False)
class AreaPrediction(Prediction):
    """Of counts, or over periods. `cells` has every area and period, area by area."""

    model: ArealModel[Any]
    cells: pl.DataFrame
    checks: AreaChecks
    wording: AreaWording

    def summary(self) -> str:
        references = covariate_encoder(self.model.state["encoding"]).reference_notes()
        if columns := list(self.inputs.data.columns):
            references.insert(0, f"Covariates: {abridged(columns)}.")
        return "\n".join(
            [self.wording.counted, *self.wording.findings, *self.wording.checks, *references]
        )

    def plot(self) -> "Chart":
        """Over periods, the trend and its forecast; else each area's raw and smoothed rate."""
        from foregraph.nodes.report import areas

        return areas.main_chart(self.wording)

    def report(self) -> str:
        from foregraph.nodes.report import areas

        return areas.area_page(self.wording, run=self.run, caption=self.caption, result=self)


def field_table(model: Model, target: str) -> pl.DataFrame | None:
    """A Gaussian MRF's h and H, with a row for each attribute."""
    if not isinstance(model, GaussianMRF):
        return None
    names, field = [*term_names(model.state["encoding"]), target], model.field
    columns = {f"H_{name}": column for name, column in zip(names, field.H.T, strict=True)}
    return pl.DataFrame({"attribute": names, "h": field.h} | columns)
