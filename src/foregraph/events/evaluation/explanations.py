"""What a risk owes to each input, found by changing that input and asking the model again."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foregraph.arrays import Bools, Floats, Ints
from foregraph.errors import InputError, check_choice
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import CovariateValues, Histories, keep_rows, sort_keys
from foregraph.events.data.pooling import pool_of
from foregraph.events.data.roles import having_had
from foregraph.events.evaluation.questions import outcome_column
from foregraph.events.models.base import EventModel
from foregraph.events.process.incidence import Asked, Origins
from foregraph.parallel import job_map
from foregraph.tables.covariates import Values, is_numeric
from foregraph.tables.numbers import as_number
from foregraph.wording import counted

EFFECTS_FILE = "covariate_effects.csv"
NO_RECORD = "no record"
ASSOCIATION = (
    "These are associations. They show what a change would cause only if that covariate was "
    "randomised."
)
_PATHS = 32  # the same random numbers serve both sides of a difference, so few are needed
_MOST_CODES = 20  # of one patient, the latest first
_LEAST_EFFECT = 1e-4
_MOST_COVARIATES, _MOST_VALUES, _SAMPLE = 12, 6, 150
Value = str | float


def shown(value: Value) -> str:
    if isinstance(value, str):
        return value or "(missing)"
    return (
        "(missing)" if np.isnan(value) else np.format_float_positional(value, 6, True, False, "-")
    )


def only(origins: Origins, rows: Ints) -> Origins:
    """Some origins of distinct sequences, in their order, with nothing else or later."""
    histories, cut = origins.histories, np.full(len(origins.histories), -np.inf)
    cut[origins.sequence[rows]] = origins.time[rows]
    kept = np.isfinite(cut)
    known = replace(histories.select(kept), followed=True).until(cut[kept])
    return Origins(known, (np.cumsum(kept) - 1)[origins.sequence[rows]], origins.time[rows])


def in_force(origins: Origins, name: str) -> Values:
    own = origins.histories.covariates[name]
    return own.values_and_gap[own.in_force(origins.sequence, origins.time)]


def with_values(origins: Origins, values: Mapping[str, Value], from_now: bool = False) -> Origins:
    """With some covariates set, throughout or from the origins on. These come from `only`."""
    histories, covariates = origins.histories, dict(origins.histories.covariates)
    since = np.full(len(histories), -np.inf)
    since[origins.sequence] = origins.time if from_now else -np.inf
    for name, value in values.items():
        old = keep_rows(covariates[name], covariates[name].time < since[covariates[name].sequence])
        sequence, time = np.r_[old.sequence, np.arange(len(since))], np.r_[old.time, since]
        merged = CovariateValues(sequence, time, np.append(old.value, np.full(len(since), value)))
        covariates[name] = keep_rows(merged, np.argsort(sort_keys(sequence, time)))
    return origins._replace(histories=replace(histories, covariates=covariates))


def checked_change(encoding: Encoding, change: Mapping[str, object]) -> dict[str, Value]:
    """Values for covariates, within what the model has seen."""
    values: dict[str, Value] = {}
    for name, given in change.items():
        check_choice("--what-if's covariate", name, _settable(encoding) or ["(the model has none)"])
        if levels := encoding.levels[name]:
            values[name] = str(given).lower() if isinstance(given, bool) else str(given)
            check_choice(f"--what-if {name}", values[name], levels)
            continue
        number = as_number(given)
        low, high = encoding.ranges.get(name, (-np.inf, np.inf))
        if number is None or not (np.isfinite(number) and low <= number <= high):
            seen = f" from {low:g} to {high:g}, as in the fit" * (name in encoding.ranges)
            raise InputError(f"--what-if {name} must be a number{seen}; got {given!r}.")
        values[name] = number
    return values


def _settable(encoding: Encoding) -> list[str]:
    measured = (term.covariate for term in encoding.terms if not term.no_event_yet)
    return [name for name in dict.fromkeys(measured) if name not in encoding.states]


def _typical(encoding: Encoding, name: str) -> Value:
    """In the fit: a quantity's mean, and otherwise the commonest value."""
    terms = [t for t in encoding.terms if t.covariate == name and not (t.missing or t.no_event_yet)]
    if levels := encoding.levels[name]:
        shares = {term.level or "": term.centre for term in terms}
        return max(levels, key=lambda level: shares.get(level, 1 - sum(shares.values())))
    ends = encoding.ranges.get(name, [0.0, 1.0])
    centre, scale = (terms[0].centre, terms[0].scale) if terms else (ends[0], 1)
    has_two_values = np.isclose(scale**2, (centre - ends[0]) * (ends[1] - centre))
    return (
        min(ends, key=lambda end: abs(end - centre)) if has_two_values else _rounded(centre, scale)
    )


def _rounded(value: float, deviation: float) -> float:
    return round(value, 1 - int(np.floor(np.log10(deviation))))


def _without(histories: Histories, dropped: Bools) -> Histories:
    """As if some records had never been made."""
    records = keep_rows(histories.records, ~dropped)
    if histories.coded is None:
        left = replace(histories, events=keep_rows(histories.events, ~dropped))
    else:
        # An event of a pooled type stays while any of its codes does.
        number, prefixes = {k: i for i, k in enumerate(histories.types)}, set(histories.prefixes)
        kind = np.array([number.get(pool_of(c, number, prefixes), -1) for c in histories.codes])
        events, size = histories.events, len(number) + 1
        behind = sort_keys(records.sequence * size + kind[records.code], records.time)
        own = sort_keys(events.sequence * size + events.type, events.time)
        behind = np.append(np.sort(behind, kind="stable"), np.inf)
        stays = behind[np.searchsorted(behind, own)] == own
        left = replace(histories, events=keep_rows(events, stays), coded=records)
    return left


@dataclass(frozen=True)
class Explainer:
    """Of the risks of some outcomes within one window."""

    model: EventModel
    outcomes: Sequence[str]
    window: float
    seed: int

    def risks(self, origins: Origins) -> Floats:
        """[origins, outcomes]"""
        columns = [outcome_column(self.model.encoding, name) for name in self.outcomes]
        ahead = self.model.incidence(origins, [self.window], _PATHS, self.seed, Asked(columns))
        return ahead.risk[:, 0, columns]

    def _changes(self, now: Origins) -> Iterator[tuple[Ints, Origins, dict[str, object]]]:
        """Some rows, those origins with one thing changed, and the words for it."""
        encoding = self.model.encoding
        for name in _settable(encoding):
            own, typical = in_force(now, name), _typical(encoding, name)
            if len(rows := np.flatnonzero(own != typical)):
                words = {"driver": name, "value": list(map(shown, own[rows].tolist()))}
                changed = with_values(only(now, rows), {name: typical})
                yield rows, changed, words | {"compared_with": shown(typical)}
        records = now.histories.records
        codes = (
            pl.DataFrame({"sequence": records.sequence, "code": records.code, "time": records.time})
            .group_by("sequence", "code")
            .agg(pl.col("time").max(), count=pl.len())
            .sort("sequence", "time", "code", descending=[False, True, False])
            .with_columns(rank=pl.int_range(pl.len()).over("sequence"))
        )
        for turn in codes.filter(pl.col("rank") < _MOST_CODES).sort("rank").partition_by("rank"):
            rows = np.argsort(now.sequence)[turn["sequence"].to_numpy()]
            some, code = only(now, rows), np.zeros(len(rows), int)
            code[some.sequence] = turn["code"].to_numpy()
            own_records = some.histories.records
            left = _without(some.histories, own_records.code == code[own_records.sequence])
            states = {name: having_had(left, name) for name in encoding.states}
            changed = some._replace(histories=replace(left, covariates=left.covariates | states))
            names = [f"earlier {now.histories.codes[k]}" for k in turn["code"]]
            # A bare count beside a laboratory code would be read as its result.
            counts = [counted(count, "record") for count in turn["count"]]
            yield rows, changed, {"driver": names, "value": counts, "compared_with": NO_RECORD}

    def drivers(self, now: Origins) -> pl.DataFrame:
        """A row for each patient, outcome and input. `effect` is the risk less that without it."""
        risk, ids = self.risks(now), now.histories.ids[now.sequence]
        texts = dict.fromkeys(
            ["sequence", "outcome", "driver", "value", "compared_with"], pl.String
        )
        frames = [pl.DataFrame(schema={**texts, "effect": pl.Float64})]
        changes = list(self._changes(now))
        others = job_map(self.risks, [changed for _, changed, _ in changes])
        for (rows, _, words), other in zip(changes, others, strict=True):
            effects = (risk[rows] - other) * (risk[rows] > 0)
            frames += [
                pl.DataFrame({"sequence": ids[rows].tolist(), "outcome": k, **words, "effect": own})
                for k, own in zip(self.outcomes, effects.T, strict=True)
            ]
        size = pl.col("effect").abs()
        found = pl.concat(frames).filter(size >= _LEAST_EFFECT)
        return found.sort("sequence", "outcome", -size, "driver")

    def covariate_effects(self, origins: Origins) -> pl.DataFrame:
        """The mean risk of a sample of patients, had all one value of a covariate.

        This is partial dependence (Friedman 2001), or in epidemiology the standardised risk.
        """
        order = np.random.default_rng(self.seed).permutation(len(origins.time))
        sample, rows = only(origins, order[:_SAMPLE]), []
        for name in _settable(self.model.encoding)[:_MOST_COVARIATES]:
            for value in _spread(in_force(origins, name)):
                risks = self.risks(with_values(sample, {name: value})).mean(0)
                number = None if isinstance(value, str) else value
                for outcome, risk in zip(self.outcomes, risks, strict=True):
                    rows.append((outcome, name, shown(value), number, risk))
        texts = dict.fromkeys(["outcome", "covariate", "value"], pl.String)
        return pl.DataFrame(rows, {**texts, "number": pl.Float64, "risk": pl.Float64}, orient="row")


def _spread(values: Values) -> list[Value]:
    """The commonest categories, or values across the middle nine tenths of a quantity."""
    values = values[~np.isnan(values) if is_numeric(values) else values != ""]
    distinct, counts = np.unique(values, return_counts=True)
    if is_numeric(values) and len(distinct) > _MOST_VALUES:
        return list(np.unique(np.quantile(values, np.linspace(0.05, 0.95, 7), method="nearest")))
    return sorted(distinct[np.argsort(-counts, kind="stable")[:_MOST_VALUES]].tolist())
