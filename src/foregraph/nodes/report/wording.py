"""What is said of counts and periods, in words for a reader who is no statistician."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from foregraph.arrays import Floats
from foregraph.nodes.data.reading import NodeInputs
from foregraph.nodes.evaluation.areas import AreaChecks
from foregraph.nodes.evaluation.inference import WITHIN
from foregraph.report.page import number

_VERY_LIKELY = 0.95
_LEADS = {1: "better than", 0: "about as well as", -1: "worse than"}
_BASELINES = {
    "no neighbours": "it does without neighbours or covariates",
    "one rate": "one rate for all areas does",
    "two-way mean": "the area's mean plus the period's does",
}


@dataclass(frozen=True)
class AreaWording:
    """`cells` has every area and period, area by area, and `settings` are the run's."""

    inputs: NodeInputs
    cells: pl.DataFrame
    checked: AreaChecks
    coefficients: pl.DataFrame | None
    settings: Mapping[str, Any]
    chosen: Mapping[str, float | str]

    @property
    def has_counts(self) -> bool:
        return self.inputs.data.exposure is not None

    @property
    def columns(self) -> tuple[str, str, str]:
        """Those of the value that is mapped, and of its limits."""
        return (
            ("rate", "rate_lower", "rate_upper")
            if self.has_counts
            else ("prediction", "lower", "upper")
        )

    @property
    def level(self) -> str:
        return f"{100 * self.settings['level']:g}%"

    @property
    def unit(self) -> str:
        """As in "Deaths per 100,000 population"."""
        target, exposure = (
            _plain(name) for name in (self.inputs.target, self.settings.get("exposure", ""))
        )
        if not self.has_counts:
            return target
        if self.settings["per"] == 1:
            return f"Ratio of {_inside(target)} to {_inside(exposure)}"
        return f"{target} per {self.settings['per']:,.10g} {_inside(exposure)}"

    @property
    def latest(self) -> int:
        """The last period that has values."""
        return self.inputs.panel.forecast - 1 if self.inputs.panel else 0

    def period(self, index: int) -> pl.DataFrame:
        return self.cells[index :: len(self.inputs.data.times)]

    def label(self, index: int) -> str:
        return str(self.inputs.panel.labels[index]) if self.inputs.panel else ""

    @property
    def when(self) -> str:
        return f" in {self.label(self.latest)}" if self.inputs.panel else ""

    @cached_property
    def overall(self) -> Floats:
        """For each period, the rate of all areas together, or their mean value."""
        data = self.inputs.data
        values = self.cells[self.columns[0]].to_numpy().reshape(-1, len(data.times))
        sizes = np.ones(len(data)) if data.exposure is None else np.nan_to_num(data.exposure)
        overall: Floats = np.average(values, axis=0, weights=sizes.reshape(values.shape) + 1e-300)
        return overall

    @property
    def thresholds(self) -> dict[str, str]:
        """Each column of chances, with what the value may be above."""
        asked = {f"p_above_{bound:.12g}": f"{bound:,.12g}" for bound in self.settings["exceeds"]}
        overall = f"the overall rate of {number(self.overall[self.latest])}"
        return ({"p_above_overall": overall} if self.has_counts else {}) | asked

    @property
    def counted(self) -> str:
        data, panel = self.inputs.data, self.inputs.panel
        over = f" over {panel.in_table} periods" if panel else ""
        blank = (~data.known & ~data.suppressed)[self.inputs.file_order].sum()
        known = f"{data.known.sum():,} {'counts published' if self.has_counts else 'values known'}"
        others = [(data.suppressed.sum(), "suppressed"), (blank, "blank and filled in")]
        parts = [known, *(f"{count:,} {state}" for count, state in others if count)]
        return f"{len(data.ids):,} areas{over}: {', '.join(parts)}."

    @property
    def findings(self) -> list[str]:
        what = "for all areas together" if self.has_counts else "on average"
        lines = [f"{self.unit}{self.when}, {what}: {number(self.overall[self.latest])}."]
        for column, threshold in self.thresholds.items() if self.has_counts else ():
            chances = self.period(self.latest)[column]
            above, below = (chances > _VERY_LIKELY).sum(), (chances < 1 - _VERY_LIKELY).sum()
            lines.append(
                f"Areas very likely above {threshold}: {above:,}. Very likely below: {below:,}."
            )
        if self.inputs.panel:
            ahead = self.latest + 1
            lines.append(f"The forecast for {self.label(ahead)} is {number(self.overall[ahead])}.")
        return lines

    @property
    def checks(self) -> list[str]:
        checked, thing = self.checked, "count" if self.has_counts else "value"
        held = checked.left_out.coverage(self.settings["level"]).mean()
        line = f"Left out in turn, {held:.0%} of the {thing}s fell in their {self.level} ranges"
        if checked.by_size:
            line += " ({:.0%} in the smallest fifth of areas, {:.0%} in the largest)".format(
                *checked.by_size
            )
        lines = [f"{line}."]
        verdicts = (f"{_LEADS[lead]} {_BASELINES[name]}" for name, lead in checked.leads.items())
        lines.append(f"The model predicted them {', and '.join(verdicts)}.")
        if checked.backtest is not None:
            own, last = (number(error) for error in checked.backtest["mae"])
            lines.append(
                f"Forecasts of {self.label(self.latest)} from the earlier periods missed by {own} "
                f"on average, against {last} from assuming no change. Their ranges held "
                f"{checked.backtest['coverage'][0]:.0%} of the {thing}s."
            )
        return lines

    @property
    def effects(self) -> pl.DataFrame | None:
        """Each covariate's association: a percentage change for counts, and else a difference."""
        if self.coefficients is None:
            return None
        rows = []
        for term in self.coefficients[1:].drop_nulls("std_error").iter_rows(named=True):
            name = term["term"].removesuffix(WITHIN)
            values = self.inputs.data.columns.get(name)
            # A step of about the column's spread reads better than one dollar of income does.
            step = 1.0 if values is None else 10 ** np.floor(np.log10(np.nanstd(values)) + 0.3)
            if values is not None:
                name = f"{name.replace('_', ' ')} higher by {step:,.10g}"
            elif term["reference"] is not None:
                name = f"{name.replace('=', ': ', 1)}, against {term['reference']}"
            name += " than at other times" * term["term"].endswith(WITHIN)
            changes = [step * term[column] for column in ("estimate", "lower", "upper")]
            words = [
                f"{np.expm1(min(c, 50)):+.1%}" if self.has_counts else number(c) for c in changes
            ]
            rows.append((name, words[0], f"{words[1]} to {words[2]}"))
        outcome = "odds" if "odds_ratio" in self.coefficients.columns else "rate"
        change = (
            f"Change in the {outcome}" if self.has_counts else f"Change in {_inside(self.unit)}"
        )
        return (
            pl.DataFrame(rows, ["Areas with", change, "95% range"], orient="row") if rows else None
        )


def _plain(column: str) -> str:
    words = re.sub(r"_+", " ", column).strip()
    return words[:1].upper() + words[1:]


def _inside(words: str) -> str:
    """As written within a sentence. An acronym keeps its capitals."""
    return words.lower() if words[1:].islower() else words
