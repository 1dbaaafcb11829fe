"""`compare`: the table of Jia and Benson (2021), on the user's own data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Unpack

import numpy as np
import polars as pl

from foregraph.arguments import as_unique
from foregraph.arrays import Bools, Floats
from foregraph.errors import InputError, check_range
from foregraph.learn.comparison import (
    DIFFERENCES_FILE,
    PairedBootstrap,
    Scorer,
    describe_lead,
    ratios_of_sums,
    run_trials,
)
from foregraph.nodes.data.node_data import NodeData
from foregraph.nodes.data.node_table import Reading
from foregraph.nodes.inputs import read_inputs
from foregraph.nodes.models.base import NodeModel
from foregraph.nodes.models.registry import MODELS
from foregraph.nodes.validation.estimate import skill
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord
from foregraph.tables.read import TableSource

if TYPE_CHECKING:
    from foregraph.report.charts import Chart

USUAL_MODELS = ("lp", "lr", "lgc", "gcn", "lgc-rp", "auto")
MAX_SPLITS = 1000
_RESAMPLES = 400


@dataclass(kw_only=True, repr=False)
class Comparison(Result):
    """`table` has a row for each outcome and a column for each model: the mean over the splits.

    Attributes:
        splits: every split's figure and seconds.
        differences: between every two models on each outcome, with paired intervals.
        metric: "r2" or "accuracy".
    """

    table_file: ClassVar[str] = "comparison.csv"
    files: ClassVar[tuple[str, ...]] = (table_file, REPORT_FILE, "splits.csv", DIFFERENCES_FILE)
    splits: pl.DataFrame
    differences: pl.DataFrame
    metric: str
    notes: list[str]

    @property
    def metric_words(self) -> str:
        return "R²" if self.metric == "r2" else self.metric

    @property
    def design(self) -> str:
        settings = self.run.settings
        return (
            f"{self.run.summary['nodes']:,} nodes. Mean {self.metric_words} over "
            f"{settings['splits']} random splits, each fitted on {settings['labelled']:.0%} of the "
            "known values and scored on the rest."
        )

    def summary(self) -> str:
        lines = [self.design]
        for (outcome,), own in self.differences.group_by("outcome", maintain_order=True):
            lines += describe_lead(own, self.metric, f"{self.metric_words} for {outcome}")
        return "\n".join(lines)

    def plot(self) -> "Chart":
        """Every split's figure, by model and outcome."""
        from foregraph.nodes.report import charts

        return charts.comparison_chart(self.splits, self.metric, self.metric_words)

    def report(self) -> str:
        from foregraph.report.page import render

        leading = self.differences.filter(
            pl.col("model") == pl.col("model").first().over("outcome")
        )
        return render(
            "nodes/report/templates/comparison.html",
            run=self.run,
            caption=self.caption,
            result=self,
            leads=leading,
        )

    def extra_tables(self) -> dict[str, pl.DataFrame | None]:
        return {"splits.csv": self.splits, DIFFERENCES_FILE: self.differences}


def compare(
    nodes: TableSource,
    edges: TableSource | None = None,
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
    targets = as_unique(target)
    if not targets:
        raise InputError("Give at least one target.")
    given = MODELS.several(models or USUAL_MODELS, settings or {}, seed)
    chosen = {name: model for name, model in given.items() if isinstance(model, NodeModel)}
    if len(chosen) < len(given) or reading.get("exposure") or reading.get("time"):
        raise InputError("For counts and periods, `nodes predict` scores its model beside others.")
    asked = {"target": targets, "models": list(chosen), "splits": splits, "labelled": labelled}
    run = RunRecord("nodes compare", seed, asked | dict(settings or {}))
    rows: list[dict[str, Any]] = []
    differences: list[pl.DataFrame] = []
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
        metric = "accuracy" if data.classes else "r2"
        with run.stage("Scoring the models"):
            trials = run_trials(usable, range(splits), partial(evaluate, data, labelled, seed))
            scorers = {
                name: _mean_score(metric, [t.found for t in trials if t.model == name], data)
                for name in usable
            }
            found = PairedBootstrap(scorers, int(data.known.sum()), seed, _RESAMPLES).differences()
        differences.append(found.select(pl.lit(outcome).alias("outcome"), pl.all()))
        rows += [
            {
                "outcome": outcome,
                "model": t.model,
                "split": t.split,
                metric: t.found.score,
                "seconds": t.seconds,
            }
            for t in trials
        ]
    each = pl.DataFrame(rows).fill_nan(None)
    return Comparison(
        table=each.pivot("model", index="outcome", values=metric, aggregate_function="mean"),
        run=run,
        splits=each,
        differences=pl.concat(differences),
        metric=metric,
        notes=list(dict.fromkeys(notes)),
    )


class SplitScore(NamedTuple):
    score: float
    hidden: Bools
    predicted: Floats  # at the hidden nodes


def evaluate(
    data: NodeData, labelled: float, seed: int, model: NodeModel, split: int
) -> SplitScore:
    """Fit a model on one split, and score it. Every model gets the same splits."""
    known = np.flatnonzero(data.known)
    shown = round(labelled * len(known))
    if not 2 <= shown <= len(known) - 2:
        raise InputError(
            f"{labelled:.0%} of {len(known):,} labels leaves too few to fit on or to score. Each "
            "side needs at least 2."
        )
    hidden = np.zeros(len(data), bool)
    hidden[np.random.default_rng([seed, split]).permutation(known)[shown:]] = True
    training = data.hiding(hidden)
    value = model.fit(training, intervals=False).predict(training).value[hidden]
    return SplitScore(skill(data.target[hidden], value, classes=bool(data.classes)), hidden, value)


def _mean_score(metric: str, splits: Sequence[SplitScore], data: NodeData) -> Scorer:
    """The mean over the splits as a ratio of sums over the labelled nodes.

    Splits share their nodes, so they are no independent sample, and the nodes are resampled.
    """
    gain, total = np.zeros((2, len(data)))
    for score, hidden, predicted in splits:
        if np.isnan(score):
            continue
        observed = data.target[hidden]
        if data.classes:
            possible, loss = np.ones(len(observed)), observed != predicted
        else:
            possible, loss = (observed - observed.mean()) ** 2, (observed - predicted) ** 2
        gain[hidden] += (possible - loss) / possible.sum()
        total[hidden] += possible / possible.sum()
    return ratios_of_sums({metric: (gain[data.known], total[data.known])})
