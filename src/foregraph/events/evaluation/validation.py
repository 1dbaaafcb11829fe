"""A model's risks beside what happened to patients whom it has not seen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product
from operator import call
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy.special import ndtr

from foregraph.arrays import Bools, Floats, Ints
from foregraph.events.data.groups import Groups
from foregraph.events.data.histories import Histories
from foregraph.events.data.source import Source
from foregraph.events.evaluation import accuracy
from foregraph.events.evaluation.censoring import CENSORED, Estimate, Outcomes, mean
from foregraph.events.evaluation.landmark_cox import CauseSpecificCox, cross_validated, predictors
from foregraph.events.evaluation.questions import Landmark, Window, outcome_column
from foregraph.events.models.base import EventModel
from foregraph.events.process.incidence import Asked, Incidence, Origins
from foregraph.parallel import job_map
from foregraph.run import log

FILES = ("validation.csv", "calibration.csv", "subgroups.csv", "net_benefit.csv", "risks.csv")
QUESTION = ("outcome", "window", "from")
COX, NULL = "cox", "null"
LEAST_CASES = 5  # and as many without the outcome, for any figure but the observed risk
_LEAST_FOLLOWED = 0.02
_THRESHOLDS = np.r_[np.arange(1, 10) / 1000, np.arange(1, 100) / 100]
_STATUS = np.array(["censored", "event", "competing event", "event-free"])


@dataclass(frozen=True)
class Check:
    """One outcome, window and landmark: the risks of some patients, and what became of them."""

    question: dict[str, str]  # the values of `QUESTION`
    risk: Floats
    outcomes: Outcomes
    cox: Floats | None = None
    _measured: dict[str, Estimate] = field(default_factory=dict, init=False, repr=False)

    def __getitem__(self, rows: Ints) -> Self:
        """Some of the patients, with censoring weights of their own."""
        return type(self)(self.question, self.risk[rows], self.outcomes[rows])

    @property
    def counts(self) -> dict[str, int]:
        return {"patients": len(self.risk), "events": int(self.outcomes.is_case.sum())}

    @property
    def is_followed(self) -> bool:
        """Whether enough are followed to the window's end to tell the risk by then."""
        return len(self.risk) > 0 and self.outcomes.followed >= _LEAST_FOLLOWED

    @cached_property
    def has_enough(self) -> bool:
        cases = self.outcomes.is_case
        return bool(min(cases.sum(), (~cases & ~self.outcomes.is_lost).sum()) >= LEAST_CASES)

    def measure(self, name: str) -> Estimate:
        """A function of `accuracy`, of the model's risks."""
        if name not in self._measured:
            self._measured[name] = self.measure_of(name, self.risk)
        return self._measured[name]

    def measure_of(self, name: str, risk: Floats) -> Estimate:
        """The same of any risks."""
        if not self.has_enough and name != "observed_over_expected":
            return Estimate(np.nan, np.zeros(len(self.risk)))
        found: Estimate = getattr(accuracy, name)(risk, self.outcomes)
        return found

    @property
    def p_value(self) -> float:
        """Of observed against expected. Few events must not make their own error look small."""
        excess = self.outcomes.incidence - mean(self.risk)
        variances = self.outcomes.weight**2 * self.risk * (1 - self.risk)
        binomial = float(np.sqrt(variances.sum())) / len(self.risk)
        return float(2 * ndtr(-abs(excess.value) / max(excess.error, binomial, 1e-12)))

    @property
    def slope_p_value(self) -> float:
        """Of the calibration slope against 1, with the same care for few events."""
        slope = self.measure("calibration_slope")
        error = max(slope.error, accuracy.null_slope_error(self.risk, self.outcomes))
        return float(2 * ndtr(-abs(slope.value - 1) / error))

    def risk_groups(self) -> list[Self]:
        group = accuracy.risk_groups(self.risk, self.outcomes)
        groups = (self[np.flatnonzero(group == number)] for number in range(group.max() + 1))
        return [own for own in groups if own.is_followed]

    def scores(self, name: str) -> Iterator[tuple[str, str | None, str | None, Estimate, str]]:
        """Each measure, its model, any model that is subtracted, and its interval's scale."""
        observed = self.outcomes.incidence
        yield "observed_risk", None, None, observed, "logit"
        yield "expected_risk", name, None, mean(self.risk), "logit"
        for measure, scale in _MEASURES.items():
            found = {name: self.measure(measure)}
            if self.cox is not None:
                found[COX] = self.measure_of(measure, self.cox)
            if measure == "brier":
                found[NULL] = self.measure_of(measure, np.full(len(self.risk), observed.value))
            yield from ((measure, model, None, value, scale) for model, value in found.items())
            for other in list(found)[1:] if scale == "logit" else []:
                yield measure, name, other, found[name] - found[other], "plain"
        ratio = found[name] / found[NULL]
        yield "scaled_brier", name, None, Estimate(1 - ratio.value, -ratio.influence), "plain"


Subgroups = dict[tuple[str, str], Check]  # by column and label
# The scale of each one's interval. Brier's comes last.
_MEASURES = {
    "observed_over_expected": "log",
    "calibration_slope": "plain",
    "auc": "logit",
    "concordance": "logit",
    "brier": "logit",
}


def _limits(name: str, estimate: Estimate, scale: str) -> dict[str, float]:
    return dict(
        zip((name, f"{name}_lower", f"{name}_upper"), estimate.interval(scale), strict=True)
    )


def _frame(rows: Sequence[dict[str, object]]) -> pl.DataFrame:
    return pl.DataFrame(rows, infer_schema_length=None).fill_nan(None)


@dataclass(frozen=True)
class Validation:
    """The tables of `FILES`. Intervals are 95%, and take the model as given.

    Attributes:
        checks: each question's, with those of its subgroups.
        skipped: the questions that follow-up is too short for.
    """

    model: str
    checks: list[tuple[Check, Subgroups]]
    risks: pl.DataFrame
    skipped: list[dict[str, str]]

    @cached_property
    def scores(self) -> pl.DataFrame:
        """A row for each measure and model. With `against`, it is the first less the second."""
        return _frame(
            [
                {**check.question, **check.counts, "measure": measure, "model": model}
                | {"against": other}
                | dict(zip(("estimate", "lower", "upper"), found.interval(scale), strict=True))
                for check, _ in self.checks
                for measure, model, other, found, scale in check.scores(self.model)
            ]
        )

    @cached_property
    def calibration(self) -> pl.DataFrame:
        """The curves: expected and observed risk in groups of like risk. `by` is null for all."""
        return _frame(
            [
                {**own.question, "by": by, "group": label, **own.counts}
                | {"expected": own.risk.mean()}
                | _limits("observed", own.outcomes.incidence, "logit")
                for check, subgroups in self.checks
                for (by, label), part in [((None, None), check), *subgroups.items()]
                for own in part.risk_groups()
            ]
        )

    @cached_property
    def subgroups(self) -> pl.DataFrame:
        return _frame(
            [
                {**own.question, "by": by, "group": label, **own.counts}
                | {"expected": own.risk.mean(), "observed": own.outcomes.incidence.value}
                | _limits("ratio", own.measure("observed_over_expected"), "log")
                | _limits("slope", own.measure("calibration_slope"), "plain")
                | _limits("auc", own.measure("auc"), "logit")
                for check, subgroups in self.checks
                for (by, label), own in [((None, None), check), *subgroups.items()]
            ]
        )

    @cached_property
    def net_benefit(self) -> pl.DataFrame:
        """Of treating by the model's risks, by Cox's, or everyone. Treating nobody has 0."""
        frames = []
        for check, _ in self.checks:
            rules = {"model": check.risk, COX: check.cox, "treat_all": np.ones(len(check.risk))}
            columns = {
                name: _THRESHOLDS * np.nan
                if risk is None
                else accuracy.net_benefit(risk, check.outcomes, _THRESHOLDS)
                for name, risk in rules.items()
            }
            frames.append(pl.DataFrame({**check.question, "threshold": _THRESHOLDS, **columns}))
        return pl.concat(frames).fill_nan(None)

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """By file name."""
        tables = self.scores, self.calibration, self.subgroups, self.net_benefit, self.risks
        return dict(zip(FILES, tables, strict=True))


class _Cohort(NamedTuple):
    """Those under observation at a landmark, with the predictors of Cox's model."""

    origins: Origins
    design: Floats


def validate_risks(
    model: EventModel,
    source: Source,
    groups: Groups,
    *,
    outcomes: Sequence[str],
    windows: Sequence[Window],
    landmarks: Sequence[Landmark],
    split: tuple[Histories, Histories] | None = None,
    paths: int,
    seed: int,
) -> Validation | None:
    """None where follow-up is too short for every question.

    Args:
        split: the part of the source that the model was fitted to, and the part to test. Cox's
            model is fitted to the first or, with no split, cross-validated on the whole.
    """
    training, tested = split or (None, source.histories)
    place = np.searchsorted(source.histories.ids, tested.ids)
    asked = Asked([outcome_column(model.encoding, name) for name in outcomes], errors=True)
    lengths = [window.length for window in windows]

    def check_one(
        label: str, ahead: Incidence | None, cohorts: list[_Cohort], outcome: str, index: int
    ) -> tuple[dict[str, str], tuple[Check, Subgroups, pl.DataFrame] | None]:
        question = dict(zip(QUESTION, (outcome, windows[index].label, label), strict=True))
        rows = np.flatnonzero(_can_have(model, cohorts[0].origins, outcome))
        own = cohorts[0].origins.select(rows)
        happened = Outcomes.of(*own, outcome, lengths[index])
        if ahead is None or not len(rows) or happened.followed < _LEAST_FOLLOWED:
            return question, None
        found, cell = ahead.of([outcome_column(model.encoding, outcome)]), (rows, index, 0)
        fitted_to = cohorts[1] if training else None
        cox = _cox_risks(model, outcome, cohorts[0].design[rows], happened, fitted_to, seed)
        check = Check(question, found.risk[cell], happened, cox)
        limits = [limit[cell] for limit in found.interval() or []]
        subgroups = _subgroups(check, groups, place[own.sequence])
        return question, (check, subgroups, _patients(check, own, limits, source))

    jobs = []
    for landmark in landmarks:
        log.info(f"Checking the risks: from {landmark.label}")
        parts = [landmark.origins(part) for part in (tested, training) if part]
        ahead = (
            model.incidence(parts[0], lengths, paths, seed, asked) if len(parts[0].time) else None
        )
        cohorts = [_Cohort(own, predictors(model.encoding, own, parts[-1])) for own in parts]
        for outcome, index in product(outcomes, range(len(windows))):
            jobs.append(partial(check_one, landmark.label, ahead, cohorts, outcome, index))
    results = job_map(call, jobs)
    skipped = [question for question, found in results if not found]
    checks = [found[:2] for _, found in results if found]
    frames = [found[2] for _, found in results if found]
    if not checks:
        return None
    checks.sort(key=lambda pair: outcomes.index(pair[0].question["outcome"]))
    return Validation(model.name, checks, pl.concat(frames).fill_nan(None), skipped)


def _can_have(model: EventModel, origins: Origins, outcome: str) -> Bools:
    """Those who have had a once-only outcome are no longer at risk of it."""
    column = outcome_column(model.encoding, outcome)
    eligible = model.encoding.eligible(*origins)
    return eligible[:, column - 1] if column else np.ones(len(eligible), bool)


def _cox_risks(
    model: EventModel,
    outcome: str,
    design: Floats,
    happened: Outcomes,
    training: _Cohort | None,
    seed: int,
) -> Floats | None:
    """None where nothing tells the patients apart, or there are too few events to fit."""
    if training is None:
        enough = np.ptp(design, axis=0).any() and happened.is_case.sum() >= LEAST_CASES
        return cross_validated(design, happened, seed) if enough else None
    rows = _can_have(model, training.origins, outcome)
    known = Outcomes.of(*training.origins.select(rows), outcome, happened.window)
    if known.is_case.sum() < LEAST_CASES or not np.ptp(training.design[rows], axis=0).any():
        return None
    return CauseSpecificCox.fit(training.design[rows], known).risk(design)


def _subgroups(check: Check, groups: Groups, sequence: Ints) -> Subgroups:
    found = {}
    for name, labels in groups.items():
        own = labels.gather(sequence)
        for label in own.unique().sort():
            found[name, label] = check[np.flatnonzero(own == label)]
    return {key: own for key, own in found.items() if own.is_followed}


def _patients(check: Check, origins: Origins, limits: list[Floats], source: Source) -> pl.DataFrame:
    outcomes, gaps = check.outcomes, np.full(len(check.risk), np.nan)
    is_free = (outcomes.status == CENSORED) & ~outcomes.is_lost
    return pl.DataFrame(
        {
            "sequence": origins.histories.ids[origins.sequence].tolist(),
            **check.question,
            "risk": check.risk,
            **dict(zip(("lower", "upper"), limits or (gaps, gaps), strict=True)),
            "cox_risk": gaps if check.cox is None else check.cox,
            "status": _STATUS[np.where(is_free, -1, outcomes.status)],
            "followed_for": outcomes.wait / source.timescale.factor,
            "weight": outcomes.weight,
        }
    )
