"""Each patient's risks of some outcomes by each time, and under changed covariates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from foregraph.arrays import Floats
from foregraph.events.data.timescale import Timescale
from foregraph.events.evaluation.explanations import Value, only, shown, with_values
from foregraph.events.evaluation.questions import Window, outcome_column, risk_column
from foregraph.events.models.base import EventModel
from foregraph.events.process.incidence import Asked, Origins

_CELLS_AT_ONCE = 8_000_000
_POINTS, _DECIMALS = 10, 8
_FIGURES = "risk", "lower", "upper"


def curve_lengths(windows: Sequence[Window]) -> list[float]:
    """The windows, and then even steps up to the longest."""
    asked = np.array([window.length for window in windows])
    steps = asked.max() * np.arange(1, _POINTS) / _POINTS
    return [*asked, *steps[~np.isclose(steps[:, None], asked, 0.02).any(1)]]


@dataclass(frozen=True)
class RiskCurves:
    """Of many origins, worked out in blocks so that only the outcomes' curves are kept.

    Attributes:
        risks: [origins, lengths, outcomes, 3] each with its 95% limits, or NaN for those.
        first: [origins, 2, 1 + types] every risk and count within the first length.
    """

    model: EventModel
    origins: Origins
    outcomes: Sequence[str]
    lengths: Sequence[float]
    paths: int
    seed: int
    risks: Floats
    first: Floats

    @classmethod
    def of(
        cls,
        model: EventModel,
        origins: Origins,
        outcomes: Sequence[str],
        lengths: Sequence[float],
        paths: int,
        seed: int,
    ) -> Self:
        columns = [outcome_column(model.encoding, name) for name in outcomes]
        asked = Asked(columns, errors=True, counts=1)
        count, risks, first = len(origins.time), [], []
        blocks = count * len(lengths) * model.encoding.slots // _CELLS_AT_ONCE + 1
        for rows in np.array_split(np.arange(count), blocks):
            ahead = model.incidence(origins.select(rows), lengths, paths, seed, asked)
            own = ahead.of(columns)
            limits = own.interval() or [np.full_like(own.risk, np.nan)] * 2
            risks.append(np.stack([own.risk, *limits], -1))
            first.append(np.stack([ahead.risk[:, 0], ahead.count[:, 0]], 1))
        found = np.concatenate(risks), np.concatenate(first)
        return cls(model, origins, outcomes, lengths, paths, seed, *found)

    def columns(self, windows: Sequence[Window], of_next: Mapping[str, Any]) -> dict[str, Any]:
        """Those of forecast.csv, with the next event's. The windows are the first lengths."""
        risk, count = self.first.swapaxes(0, 1)
        columns = {"risk": risk[:, 0], "expected_events": count[:, 0], **of_next}
        for prefix, values in ("risk_of", risk[:, 1:]), ("count_of", count[:, 1:]):
            named = zip(self.model.encoding.types, values.T, strict=True)
            columns |= {f"{prefix}_{kind}": own for kind, own in named}
        for k, outcome in enumerate(self.outcomes):
            for w, window in enumerate(windows):
                for suffix, own in zip(
                    ("", "_lower", "_upper"), self.risks[:, w, k].T, strict=True
                ):
                    if not np.isnan(own).all():
                        columns[risk_column(outcome, window) + suffix] = own
        return columns

    def _long(self, name: str, times: pl.Series, figures: Mapping[str, Floats]) -> pl.DataFrame:
        """From arrays of [origins, times, outcomes]."""
        shape = len(self.risks), len(self.outcomes), len(times)
        patient, outcome, time = np.indices(shape).reshape(3, -1)
        ids = pl.Series(self.origins.histories.ids[self.origins.sequence].tolist(), dtype=pl.String)
        keys = {"sequence": ids[patient], "outcome": pl.Series(self.outcomes)[outcome]}
        values = {column: own.swapaxes(1, 2).ravel() for column, own in figures.items()}
        return pl.DataFrame({**keys, name: times[time], **values}).fill_nan(None)

    def table(self, scale: Timescale) -> pl.DataFrame:
        """A row for each sequence, outcome and time ahead."""
        order = np.argsort(self.lengths)
        times = pl.Series(np.array(self.lengths)[order] / scale.factor).round_sig_figs(12)
        # There may be millions of rows, and more digits would only double the file.
        risks = np.moveaxis(self.risks[:, order].round(_DECIMALS), -1, 0)
        figures = dict(zip(_FIGURES, risks, strict=True))
        return self._long("within", times, figures)

    def under(self, change: Mapping[str, Value], windows: Sequence[Window]) -> pl.DataFrame:
        """The risks if some covariates took other values from the origins on."""
        everyone = only(self.origins, np.arange(len(self.risks)))
        changed, lengths = with_values(everyone, change, True), self.lengths[: len(windows)]
        new = self.of(self.model, changed, self.outcomes, lengths, self.paths, self.seed).risks
        old = self.risks[:, : len(windows), :, 0]
        figures = {"risk": old, "risk_if": new[..., 0], "difference": new[..., 0] - old}
        figures |= {"risk_if_lower": new[..., 1], "risk_if_upper": new[..., 2]}
        table = self._long("window", pl.Series([window.label for window in windows]), figures)
        words = "; ".join(f"{name}={shown(value)}" for name, value in change.items())
        return table.insert_column(1, pl.lit(words).alias("change"))
