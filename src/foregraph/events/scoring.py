"""`score`: a fitted model's account of each event, from the events before it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Unpack

import numpy as np
import polars as pl

from foregraph.errors import InputError
from foregraph.events.data.histories import ranks
from foregraph.events.data.reading import Reading, read_for_model
from foregraph.events.data.source import Source
from foregraph.events.evaluation.baselines import rules
from foregraph.events.evaluation.diagnostics import Rescaling
from foregraph.events.evaluation.scores import evaluate, evaluate_rules, score_table
from foregraph.events.models.base import EventModel
from foregraph.events.models.registry import MODELS
from foregraph.events.process.likelihood import Scores, predicted_types, trace
from foregraph.files import PathLike
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord
from foregraph.tables.read import TableSource

if TYPE_CHECKING:
    from foregraph.report.charts import Chart

INTENSITY_FILE = "intensity.csv"
MOST_GRID_POINTS = 20_000_000
_ADDED = ["predicted_type", "log_intensity", "compensator", "log_mark_density"]


@dataclass(kw_only=True, repr=False)
class Scored(Result):
    """The input's rows with the model's columns. Rows that are history, or no event, have gaps."""

    table_file: ClassVar[str] = "scores.csv"
    files: ClassVar[tuple[str, ...]] = (table_file, INTENSITY_FILE, REPORT_FILE)
    model: EventModel
    source: Source
    summary_scores: pl.DataFrame
    rescaling: Rescaling | None  # None where there is no event to score
    intensity: pl.DataFrame | None

    def summary(self) -> str:
        lines = [self.source.counted]
        if self.rescaling:
            lines.append(
                f"{self.model.name}: log-likelihood {self.summary_scores['log_likelihood'][0]:.3f} "
                f"an event; {self.rescaling}."
            )
        return "\n".join(lines)

    def plot(self) -> "Chart":
        from foregraph.events.report.charts import sequence_chart

        return sequence_chart(self.model, self.source.histories, self.source.timescale)[1]

    def report(self) -> str | None:
        from foregraph.events.report.pages import score_report

        if not self.rescaling:
            return None
        return score_report(
            self.run,
            self.caption,
            self.source,
            model=self.model,
            summary_scores=self.summary_scores,
            rescaling=self.rescaling,
        )

    def extra_tables(self) -> dict[str, pl.DataFrame | None]:
        return {INTENSITY_FILE: self.intensity}


def score(
    model: PathLike | EventModel,
    events: TableSource,
    subjects: TableSource | None = None,
    *,
    grid: str | float | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Scored:
    """Score histories with a fitted or saved model; with `grid`, trace intensities at that step."""
    run, fitted = RunRecord("events score", seed), MODELS.fitted(model)
    with run.stage("Reading the histories"):
        source = read_for_model(fitted.encoding, events, subjects, **reading)
    histories, intensity = source.histories, None
    source.record(run, model=fitted.name, grid=grid)
    if grid is not None:
        with run.stage("Tracing the intensity"):
            intensity = _on_grid(fitted, source, source.timescale.duration(grid, "--grid"))
    with run.stage("Scoring the events"):
        fold_score = evaluate(fitted, histories)
    assert fold_score.scores is not None
    fold_scores = []
    if fold_score.events:
        # With the training data gone, the rules learn from these events; Markov's would overfit.
        simple = {k: v for k, v in rules(histories, histories).items() if k != "markov"}
        fold_scores = [fold_score, *evaluate_rules(simple, histories)]
    return Scored(
        table=_beside_input(fitted, source, fold_score.scores),
        run=run,
        model=fitted,
        source=source,
        summary_scores=score_table(fold_scores, source.timescale),
        rescaling=Rescaling.of(fold_score.scores) if fold_scores else None,
        intensity=intensity,
    )


def _beside_input(model: EventModel, source: Source, scores: Scores) -> pl.DataFrame:
    histories = source.histories
    values = [
        pl.Series(predicted_types(model, histories, scores).tolist(), dtype=pl.String),
        scores.log_intensity + np.log(source.timescale.factor),
        scores.compensator,
        scores.log_mark_density,
    ]
    added = pl.DataFrame(dict(zip(_ADDED, values, strict=True))).fill_nan(None)
    if not histories.marks:
        added = added.drop("log_mark_density")
    return (
        pl.DataFrame({"row": source.standing_row})
        .join(added.with_columns(row=histories.events.row), "row", "left", maintain_order="left")
        .with_columns(pl.col("compensator") * (pl.col("row") == pl.int_range(pl.len())))
        .drop("row")
        .pipe(source.table.frame.drop(_ADDED, strict=False).hstack)
    )


def _on_grid(model: EventModel, source: Source, step: float) -> pl.DataFrame:
    histories = source.histories
    points = np.floor((histories.end - histories.entry) / step + 1e-9)
    if points.sum() > MOST_GRID_POINTS:
        raise InputError(
            f"That grid has {points.sum():.3g} points, and the limit is {MOST_GRID_POINTS:,}. "
            "Use a longer step, or fewer sequences."
        )
    sizes = points.astype(int)
    sequence = np.repeat(np.arange(len(histories)), sizes)
    time = np.minimum(
        histories.entry[sequence] + step * (ranks(sizes) + 1), histories.end[sequence]
    )
    return pl.DataFrame(
        {
            "sequence": pl.Series(histories.ids.tolist(), dtype=pl.String).gather(sequence),
            "time": source.timescale.write(time),
            "intensity": trace(model, histories, sequence, time) * source.timescale.factor,
        }
    )
