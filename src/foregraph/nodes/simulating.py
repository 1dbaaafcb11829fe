"""`simulate`: draws from a fitted model, of whole data sets or of the gaps alone."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Unpack

import numpy as np
import polars as pl

from foregraph.arrays import Floats
from foregraph.errors import InputError, check_range
from foregraph.learn.model_file import MODEL_FILE
from foregraph.nodes.data.encoding import learn_encoding, term_names
from foregraph.nodes.data.node_table import Reading
from foregraph.nodes.data.reading import NodeInputs
from foregraph.nodes.inputs import ModelSource, check_per, read_inputs, resolve_model, usual_per
from foregraph.nodes.models.counts.model import BYM2
from foregraph.nodes.models.gmrf.model import GaussianMRF
from foregraph.nodes.results import field_table
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord
from foregraph.tables.read import TableSource

if TYPE_CHECKING:
    from foregraph.report.charts import Chart

MAX_DRAWS = 10_000
MAX_VALUES = 100_000_000


@dataclass(kw_only=True, repr=False)
class Simulation(Result):
    """`table` has a row for each draw and node: `draw`, `id` and the simulated columns."""

    table_file: ClassVar[str] = "draws.csv"
    files: ClassVar[tuple[str, ...]] = (table_file, REPORT_FILE, MODEL_FILE, "parameters.csv")
    model: GaussianMRF | BYM2
    inputs: NodeInputs

    def summary(self) -> str:
        data, draws = self.inputs.data, self.run.settings["draws"]
        if self.run.settings["conditional"]:
            gaps = (~data.known[self.inputs.file_order]).sum()
            return (
                f"{len(data.ids):,} nodes. {draws:,} copies of {self.inputs.target}, each with its "
                f"{data.known.sum():,} known values kept and {gaps:,} gaps drawn."
            )
        return (
            f"{len(data.ids):,} nodes. {draws:,} simulated sets of {self.table.width - 2} columns."
        )

    def plot(self) -> "Chart":
        """The distribution of the first draws beside that of the known values."""
        from foregraph.nodes.report import charts

        draws = self.table[:, -1].to_numpy().reshape(self.run.settings["draws"], -1)
        return charts.draws_chart(self.inputs, draws)

    def report(self) -> str:
        from foregraph.report.page import render

        parameters = field_table(self.model, self.inputs.target)
        return render(
            "nodes/report/templates/draws.html",
            run=self.run,
            caption=self.caption,
            result=self,
            field=parameters,
        )

    def extra_tables(self) -> dict[str, pl.DataFrame | None]:
        return {"parameters.csv": field_table(self.model, self.inputs.target)}

    def write_extras(self, folder: Path) -> None:
        self.model.save(folder / MODEL_FILE)


def simulate(
    nodes: TableSource,
    edges: TableSource | None = None,
    *,
    target: str,
    model: ModelSource | None = None,
    draws: int = 20,
    conditional: bool = False,
    per: float | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Simulation:
    """Fit the Gaussian MRF, or for counts BYM2, or take a fitted one, and draw from it.

    Args:
        conditional: keep the features and known values and draw only the gaps, for multiple
            imputation. Otherwise the features and the target are all drawn afresh; for counts,
            only the target is. A suppressed count that is imputed stays within its range.
        per: as in `predict`.
        reading: see `Reading`.
    """
    check_range("draws", draws, 1, MAX_DRAWS)
    run = RunRecord("nodes simulate", seed, {"draws": draws, "conditional": conditional})
    check_per(per, reading)
    model = resolve_model(
        model or ("auto" if reading.get("exposure") else "gmrf"), reading, seed=seed
    )
    if not isinstance(model, GaussianMRF | BYM2):
        raise InputError(f"Only gmrf and, for counts, bym2 can draw; got {model.name}.")
    if reading.get("time") and isinstance(model, GaussianMRF):
        raise InputError("With --time, only counts can be drawn. Choose one period with --where.")
    inputs = read_inputs(run, nodes, edges, target, model, reading)
    data, order = inputs.data, inputs.file_order
    encoding = model.state["encoding"] if model.is_fitted else learn_encoding(data, seed)
    names = [target] if conditional else [*term_names(encoding), target]
    names = (
        ["rate" if target != "rate" else "true_rate", target] if isinstance(model, BYM2) else names
    )
    if draws * len(data) * len(names) > MAX_VALUES:
        raise InputError(f"That is more than {MAX_VALUES:,} values. Ask for fewer draws.")
    if "draw" in names:
        raise InputError("The result numbers its draws in a column named draw. Rename yours.")
    if not model.is_fitted:
        with run.stage("Fitting"):
            model.fit(data, intervals=isinstance(model, BYM2))
    with run.stage("Drawing"):
        if isinstance(model, BYM2):
            run.settings["per"] = per = per or usual_per(model.predict(data))
            pairs = model.draws(data, draws, seed, conditional=conditional)
            each: Iterable[Floats] = (np.c_[per * rates, counts] for rates, counts in pairs)
        else:
            each = (model.impute if conditional else model.draw)(data, draws, seed)
        values = np.vstack([draw.reshape(len(data), -1)[order] for draw in each])
    keys = {"draw": np.repeat(np.arange(1, draws + 1), len(order))}
    table = pl.DataFrame(keys).hstack(inputs.keys[np.tile(order, draws)])
    table = table.hstack(pl.DataFrame(dict(zip(names, values.T, strict=True)), nan_to_null=True))
    if isinstance(model, BYM2):
        table = table.cast({target: pl.Int64})
    run.summary = {"nodes": len(data.ids), "known": int(data.known.sum())}
    return Simulation(table=inputs.with_own_ids(table), run=run, model=model, inputs=inputs)
