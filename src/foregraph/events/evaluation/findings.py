"""What a validation shows, in plain words."""

from dataclasses import dataclass
from typing import Self, TypedDict

import numpy as np
from scipy.special import chdtrc, chdtri

from foregraph.events.evaluation.censoring import Estimate
from foregraph.events.evaluation.validation import Check, Subgroups, Validation
from foregraph.wording import abridged, counted

_ALPHA = 0.05  # the chance of any false alarm, shared among all the tests of one validation
# A fault must also be large enough to matter: a ratio beyond these, or beyond their inverses.
_OVERALL, _IN_PART = 1.1, 1.25
_LEAST_GAP = 0.02  # between observed and expected, in a group of like risk
_RANKING = {0.8: "well", 0.7: "fairly well", 0.6: "modestly", 0.0: "poorly"}
FAILS, FAILS_IN_PART, OPEN, HOLDS = "fails", "fails in a subgroup", "open", "holds"
_HEADLINES = {  # the worst first
    FAILS: "Calibration fails on {patients}{share}: do not take those risks at face value.",
    FAILS_IN_PART: "Calibration fails in a subgroup of {patients}{share}, though not overall.",
    OPEN: "No calibration fault shows on {patients}, but{share} events are too few to be sure.",
    HOLDS: "On {patients} the risks are right on average, and no calibration fault shows.",
}


def percent(share: float) -> str:
    if share >= 0.995 or 0 < share < 0.0001:
        return ">99%" if share > 0.5 else "<0.01%"
    return f"{share:.{0 if share >= 0.095 or not share else 1 if share >= 0.001 else 2}%}"


def asked(question: dict[str, str]) -> str:
    return f"{question['outcome']} within {question['window']}, from {question['from']}"


def _with_limits(estimate: Estimate, scale: str) -> str:
    value, low, high = estimate.interval(scale)
    return f"{value:.2f}" + (f", 95% interval {low:.2f} to {high:.2f}" if np.isfinite(low) else "")


def _is_beyond(ratio: float, bound: float) -> bool:
    return bool(ratio > bound or ratio < 1 / bound)


def _level(check: Check) -> str:
    observed, expected = check.outcomes.incidence.value, float(check.risk.mean())
    return f"{percent(expected)} predicted, {percent(observed)} observed"


def _level_fault(check: Check, bound: float, alpha: float) -> str | None:
    ratio = check.measure("observed_over_expected").value
    if check.p_value < alpha and _is_beyond(ratio, bound):
        return f"too {'low' if ratio > 1 else 'high'} ({_level(check)})"
    return None


def _shape_fault(check: Check, alpha: float) -> str | None:
    slope = check.measure("calibration_slope")
    if _is_beyond(slope.value, _IN_PART) and check.slope_p_value < alpha:
        kind = "too extreme" if slope.value < 1 else "too close together"
        kind = kind if slope.value > 0 else "unrelated to what happened, or in the wrong order"
        return f"{kind} (calibration slope {_with_limits(slope, 'plain')})"
    return None


def _curve_fault(check: Check, alpha: float) -> str | None:
    """By the sum of the groups' chi-squares (Demler, Paynter and Cook 2015, Stat. Med. 34:1659)."""
    groups = check.risk_groups()
    squares = [chdtri(1, max(own.p_value, 1e-300)) for own in groups]
    if len(groups) < 2 or chdtrc(len(groups), sum(squares)) >= alpha:
        return None
    worst = groups[int(np.argmax(squares))]
    fault = _level_fault(worst, _IN_PART, 1)
    if fault and abs(worst.outcomes.incidence.value - worst.risk.mean()) >= _LEAST_GAP:
        return f"{fault} for those given {percent(worst.risk.min())} to {percent(worst.risk.max())}"
    return None


def _faults(check: Check, alpha: float) -> list[str]:
    whole = [_level_fault(check, _OVERALL, alpha), _shape_fault(check, alpha)]
    return list(filter(None, whole)) or list(filter(None, [_curve_fault(check, alpha)]))


def _subgroup_faults(subgroups: Subgroups, alpha: float) -> list[str]:
    return [
        f"{fault} where {by} is {label}"
        for (by, label), own in sorted(subgroups.items(), key=lambda item: item[1].p_value)
        if (fault := _level_fault(own, _IN_PART, alpha / len(subgroups)))
    ][:3]


def _ranking(check: Check) -> str:
    auc = check.measure("auc")
    if not auc.interval("logit")[1] > 0.5 and auc.value < 1:
        words = "Their ranking of patients is not clearly better than chance"
    else:
        how = next(word for least, word in _RANKING.items() if auc.value >= least)
        words = f"They rank patients {how}"
    return f"{words} (AUC {_with_limits(auc, 'logit')})."


def _rivals(check: Check, cox: str) -> str:
    rivals = {"one risk for all": np.full(len(check.risk), check.outcomes.incidence.value)}
    if check.cox is not None:
        rivals[cox] = check.cox
    parts = []
    for name, risk in rivals.items():
        _, low, high = (check.measure("brier") - check.measure_of("brier", risk)).interval()
        how = "better than" if high < 0 else "worse than" if low > 0 else "not clearly apart from"
        parts.append(f"{how} {name}")
    return f"By Brier score they are {', and '.join(parts)}."


@dataclass(frozen=True)
class Finding:
    """On one outcome, window and landmark. `calibration` is a key of `_HEADLINES`."""

    asked: str
    calibration: str
    faults: str
    text: str

    @classmethod
    def of(cls, check: Check, subgroups: Subgroups, alpha: float, cox: str) -> Self:
        faults, failure = _faults(check, alpha), FAILS
        if not faults:
            faults, failure = _subgroup_faults(subgroups, alpha), FAILS_IN_PART
        ratio = check.measure("observed_over_expected")
        _, low, high = ratio.interval("log")
        patients, events = check.counts.values()
        counts = f"{counted(events, 'event')} in {patients:,} patients"
        wrong = f"The risks are {', and '.join(faults)}." if faults else ""
        if not check.has_enough:
            text = f"{wrong} With {counts}, little can be judged ({_level(check)})."
            return cls(asked(check.question), failure if faults else OPEN, wrong, text.strip())
        figures = f"({_level(check)}; {counts})"
        if faults:
            overall = f"This rests on {counts}" if failure == FAILS else f"Overall: {figures[1:-1]}"
            state, level = failure, f"{wrong} {overall}."
        elif low > 1 / _IN_PART and high < _IN_PART:
            state, level = HOLDS, f"On average the risks are about right {figures}."
        else:
            state = OPEN
            level = f"The true risk may be {low:.2f} to {high:.2f} times the model's {figures}."
        text = " ".join([level, _ranking(check), _rivals(check, cox)])
        return cls(asked(check.question), state, wrong, text)


class StoredSummary(TypedDict):
    """What a model keeps of its held-out verdict, as state["held_out"]."""

    calibration: str
    headline: str
    warnings: list[str]


@dataclass(frozen=True)
class ValidationSummary:
    """The sentences that a report opens with."""

    patients: str
    findings: list[Finding]
    skipped: list[str]

    @classmethod
    def of(cls, validation: Validation, patients: str, cox: str) -> Self:
        """With the words for the patients, and for the Cox model."""
        alpha = _ALPHA / (4 * len(validation.checks))
        findings = [
            Finding.of(check, subgroups, alpha, cox) for check, subgroups in validation.checks
        ]
        return cls(patients, findings, [asked(question) for question in validation.skipped])

    @property
    def calibration(self) -> str:
        states = {finding.calibration for finding in self.findings}
        return next(state for state in _HEADLINES if state in states)

    @property
    def headline(self) -> str:
        count = sum(finding.calibration == self.calibration for finding in self.findings)
        share = f" in {count} of {len(self.findings)} checks" * (count < len(self.findings))
        return _HEADLINES[self.calibration].format(patients=self.patients, share=share)

    @property
    def warnings(self) -> list[str]:
        return [f"Calibration fails for {f.asked}. {f.faults}" for f in self.findings if f.faults]

    @property
    def stored(self) -> StoredSummary:
        checked = abridged([finding.asked for finding in self.findings], "; ", most=3)
        headline = f"{self.headline} (The fit checked {checked}.)"
        return StoredSummary(
            calibration=self.calibration, headline=headline, warnings=self.warnings
        )

    @property
    def notes(self) -> list[str]:
        return [f"Too few are followed long enough to check {asked}." for asked in self.skipped]

    def lines(self) -> list[str]:
        return [self.headline, *(f"- {f.asked}: {f.text}" for f in self.findings), *self.notes]
