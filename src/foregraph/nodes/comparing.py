"""`compare`: the table of Jia and Benson (2021), on the user's own data."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np
import polars as pl

from foregraph.errors import InputError, check_range
from foregraph.nodes.data.node_data import NodeData
from foregraph.nodes.data.reading import Reading
from foregraph.nodes.inputs import read_inputs
from foregraph.nodes.models.base import NodeModel
from foregraph.nodes.models.registry import MODELS
from foregraph.nodes.validation.estimate import skill
from foregraph.parallel import cluster_map
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord, log
from foregraph.tables.read import TableSource
from foregraph.tables.write import write_csv

if TYPE_CHECKING:
    from foregraph.report.charts import Chart

USUAL_MODELS = ("lp", "lr", "lgc", "gcn", "lgc-rp", "auto")
MAX_SPLITS = 1000


@dataclass(kw_only=True, repr=False)
class Comparison(Result):
    """`table` has a row for each outcome and a column for each model: the mean over the splits.

    Attributes:
        splits: every split's figure and seconds.
        metric: "r2" or "accuracy".
    """

    table_file: ClassVar[str] = "comparison.csv"
    files: ClassVar[tuple[str, ...]] = (table_file, REPORT_FILE, "splits.csv")
    splits: pl.DataFrame
    metric: str
    notes: list[str]

    @property
    def metric_words(self) -> str:
        return "R²" if self.metric == "r2" else self.metric

    def summary(self) -> str:
        settings = self.run.settings
        return (
            f"{self.run.summary['nodes']:,} nodes. Mean {self.metric_words} over "
            f"{settings['splits']} random splits, each fitted on {settings['labelled']:.0%} of the "
            "known values and scored on the rest."
        )

    def plot(self) -> "Chart":
        """Every split's figure, by model and outcome."""
        from foregraph.nodes.report import charts

        return charts.comparison_chart(self.splits, self.metric, self.metric_words)

    def report(self) -> str:
        from foregraph.report.page import render

        return render("nodes/report/templates/comparison.html", run=self.run, result=self)

    def write_extras(self, folder: Path) -> None:
        write_csv(self.splits, folder / "splits.csv")


def compare(
    nodes: TableSource,
    edges: TableSource,
    *,
    target: str | Sequence[str],
    models: str | NodeModel | Sequence[str | NodeModel] | None = None,
    settings: Mapping[str, Any] | None = None,
    splits: int = 10,
    labelled: float = 0.3,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Comparison:
    """Score models on labels that none of them saw, not even to choose a setting.

    Args:
        target: one outcome or several. While one is predicted, the others are features.
        models: names or unfitted models. By default, the talk's five and `auto`.
        settings: each goes to those models, given by name, that have it.
        labelled: the share of the known values that a model is fitted on.
        reading: see `Reading`.
    """
    check_range("splits", splits, 1, MAX_SPLITS)
    check_range("labelled", labelled, 0.001, 0.999)
    targets = [target] if isinstance(target, str) else list(dict.fromkeys(target))
    if not targets:
        raise InputError("Give at least one target.")
    chosen = MODELS.several(models or USUAL_MODELS, settings or {}, seed)
    asked = {"target": targets, "models": list(chosen), "splits": splits, "labelled": labelled}
    run = RunRecord("nodes compare", seed, asked | dict(settings or {}))
    rows: list[dict[str, Any]] = []
    notes: list[str] = []
    for outcome in targets:
        inputs = read_inputs(run, nodes, edges, outcome, None, reading)
        data, notes = inputs.data, notes + inputs.notes
        run.summary["nodes"] = len(data)
        usable = {
            label: model
            for label, model in chosen.items()
            if models or model.name != "gcn" or data.columns or data.sparse_names
        }
        with run.stage("Scoring the models"):
            trial = partial(_trial, usable, outcome, data, labelled, seed)
            rows += cluster_map(trial, product(usable, range(splits)))
    each = pl.DataFrame(rows).fill_nan(None)
    metric = each.columns[3]
    table = each.pivot("model", index="outcome", values=metric, aggregate_function="mean")
    return Comparison(
        table=table, run=run, splits=each, metric=metric, notes=list(dict.fromkeys(notes))
    )


def _trial(
    models: dict[str, NodeModel],
    outcome: str,
    data: NodeData,
    labelled: float,
    seed: int,
    task: tuple[str, int],
) -> dict[str, Any]:
    label, split = task
    log.info(f"Scoring {label}: {outcome}, split {split + 1}")
    figures = score_split(models[label], data, labelled, seed, split)
    return {"outcome": outcome, "model": label, "split": split} | figures


def score_split(
    model: NodeModel, data: NodeData, labelled: float, seed: int, split: int
) -> dict[str, Any]:
    """One model's figure on one split. Every model gets the same splits."""
    known = np.flatnonzero(data.known)
    shown = round(labelled * len(known))
    if not 2 <= shown <= len(known) - 2:
        raise InputError(
            f"{labelled:.0%} of {len(known):,} labels leaves too few to fit on or to score. Each "
            "side needs at least 2."
        )
    hidden = np.zeros(len(data), bool)
    hidden[np.random.default_rng([seed, split]).permutation(known)[shown:]] = True
    start, training = time.perf_counter(), data.hiding(hidden)
    value = replace(model).fit(training, intervals=False).predict(training).value
    figure = skill(data.target[hidden], value[hidden], classes=bool(data.classes))
    seconds = round(time.perf_counter() - start, 3)
    return {"accuracy" if data.classes else "r2": figure, "seconds": seconds}
