"""`simulate`: draws from the Gaussian MRF, of whole data sets or of the gaps alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Unpack

import numpy as np
import polars as pl

from foregraph.errors import InputError, check_range
from foregraph.learn.model_file import MODEL_FILE
from foregraph.nodes.data.encoding import learn_encoding, term_names
from foregraph.nodes.data.reading import NodeInputs, Reading
from foregraph.nodes.inputs import ModelSource, read_inputs
from foregraph.nodes.models.gmrf.model import GaussianMRF
from foregraph.nodes.models.registry import MODELS
from foregraph.nodes.predicting import field_table
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord
from foregraph.tables.read import TableSource
from foregraph.tables.write import write_csv

if TYPE_CHECKING:
    from foregraph.report.charts import Chart

MAX_DRAWS = 10_000
MAX_VALUES = 100_000_000


@dataclass(kw_only=True, repr=False)
class Simulation(Result):
    """`table` has a row for each draw and node: `draw`, `id` and the simulated columns."""

    table_file: ClassVar[str] = "draws.csv"
    files: ClassVar[tuple[str, ...]] = (table_file, REPORT_FILE, MODEL_FILE, "parameters.csv")
    model: GaussianMRF
    inputs: NodeInputs

    def summary(self) -> str:
        data, draws = self.inputs.data, self.run.settings["draws"]
        if self.run.settings["conditional"]:
            return (
                f"{len(data):,} nodes. {draws:,} copies of {self.inputs.target}, each with its "
                f"{data.known.sum():,} known values kept and {(~data.known).sum():,} gaps drawn."
            )
        return f"{len(data):,} nodes. {draws:,} simulated sets of {self.table.width - 2} columns."

    def plot(self) -> "Chart":
        """The distribution of the first draws beside that of the known values."""
        from foregraph.nodes.report import charts

        return charts.draws_chart(self.inputs, self.table[:, -1].to_numpy())

    def report(self) -> str:
        from foregraph.report.page import render

        parameters = field_table(self.model, self.inputs.target)
        return render(
            "nodes/report/templates/draws.html", run=self.run, result=self, field=parameters
        )

    def write_extras(self, folder: Path) -> None:
        self.model.save(folder / MODEL_FILE)
        if (parameters := field_table(self.model, self.inputs.target)) is not None:
            write_csv(parameters, folder / "parameters.csv")


def simulate(
    nodes: TableSource,
    edges: TableSource,
    *,
    target: str,
    model: ModelSource = "gmrf",
    draws: int = 20,
    conditional: bool = False,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Simulation:
    """Fit the Gaussian MRF, or take a fitted one, and draw from it.

    Args:
        conditional: keep the features and known values and draw only the gaps, for multiple
            imputation. Otherwise the features and the target are all drawn afresh.
        reading: see `Reading`.
    """
    check_range("draws", draws, 1, MAX_DRAWS)
    run = RunRecord("nodes simulate", seed, {"draws": draws, "conditional": conditional})
    model = MODELS.resolve(model, seed=seed)
    if not isinstance(model, GaussianMRF):
        raise InputError(f"Only gmrf can draw; got {model.name}.")
    inputs = read_inputs(run, nodes, edges, target, model, reading)
    data, order = inputs.data, inputs.file_order
    encoding = model.state["encoding"] if model.is_fitted else learn_encoding(data, seed)
    names = [target] if conditional else [*term_names(encoding), target]
    if draws * len(data) * len(names) > MAX_VALUES:
        raise InputError(f"That is more than {MAX_VALUES:,} values. Ask for fewer draws.")
    if "draw" in names:
        raise InputError("The result numbers its draws in a column named draw. Rename yours.")
    if not model.is_fitted:
        with run.stage("Fitting"):
            model.fit(data, intervals=False)
    with run.stage("Drawing"):
        each = (model.impute if conditional else model.draw)(data, draws, seed)
        values = np.vstack([draw.reshape(len(data), -1)[order] for draw in each])
    numbers = np.repeat(np.arange(1, draws + 1), len(data))
    keys = {"draw": numbers, "id": pl.Series(data.ids).gather(np.tile(order, draws))}
    table = pl.DataFrame(keys | dict(zip(names, values.T, strict=True)))
    run.summary = {"nodes": len(data), "known": int(data.known.sum())}
    return Simulation(table=table, run=run, model=model, inputs=inputs)
