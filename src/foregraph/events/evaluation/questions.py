"""Which risks are asked for: of what outcomes, within what windows, and from when."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foregraph.arguments import as_unique
from foregraph.errors import InputError
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import ANY_EVENT, Histories
from foregraph.events.data.pooling import STAR, is_code
from foregraph.events.data.timescale import Moment, Timescale
from foregraph.events.evaluation.censoring import under_observation
from foregraph.events.process.incidence import Origins
from foregraph.wording import quoted

_MOST_WINDOWS = 20
_OUTCOMES_BY_DEFAULT = 3


class Window(NamedTuple):
    length: float  # in the model's unit
    typed: str  # as in a column's name
    label: str  # as in a sentence


def read_windows(
    within: str | float | Sequence[str | float], scale: Timescale, horizon: float = np.inf
) -> list[Window]:
    """`horizon` is the longest follow-up that the model has seen."""
    windows: dict[float, Window] = {}
    for value in as_unique(within):
        length, typed = scale.duration(value, "--within"), str(value).strip()
        if length > horizon * (1 + 1e-9):
            raise InputError(
                f"--within {typed} is longer than any follow-up that the model has seen "
                f"({scale.length(horizon)}). Use a shorter window."
            )
        label = typed if typed[-1].isalpha() else scale.length(length)
        windows.setdefault(length, Window(length, typed, label))
    if not 0 < len(windows) <= _MOST_WINDOWS:
        raise InputError(f"--within takes 1 to {_MOST_WINDOWS} windows; got {len(windows)}.")
    return list(windows.values())


def checked_outcomes(names: str | Sequence[str] | None, types: Sequence[str]) -> list[str]:
    outcomes = [str(name) for name in as_unique(names)]
    for name in set(outcomes) - {ANY_EVENT, *types}:
        if name.endswith(STAR) or any(name.startswith(n[:-1]) for n in types if n.endswith(STAR)):
            raise InputError(
                f"The model has no risk of {name} alone. Fit it again, with --outcome {name!r}."
            )
        raise InputError(
            f"--outcome {name} is none of the model's types, which are "
            f"{quoted(types, most=20)}. It may also be {ANY_EVENT!r}."
        )
    return outcomes


def default_outcomes(encoding: Encoding, histories: Histories) -> list[str]:
    """Those named in the fit, or else the terminal types, words before codes, the commonest."""
    if encoding.outcomes:
        return encoding.outcomes
    count = dict(zip(histories.types, histories.scored_by_type, strict=True))
    order = sorted(
        encoding.types, key=lambda k: (k not in encoding.terminal, is_code(k), -count.get(k, 0))
    )
    return order[:_OUTCOMES_BY_DEFAULT]


def outcome_column(encoding: Encoding, outcome: str) -> int:
    """Its place in an `Incidence`."""
    return 1 + encoding.types.index(outcome) if outcome in encoding.types else 0


def risk_column(outcome: str, window: Window) -> str:
    """Its name in forecast.csv."""
    return "risk" + f"_of_{outcome}" * (outcome != ANY_EVENT) + f"_within_{window.typed}"


class Landmark(NamedTuple):
    """A moment to forecast from: one time for all, or so long after each sequence's entry."""

    label: str
    time: float
    after_entry: bool

    def origins(self, histories: Histories) -> Origins:
        """Of those who are then under observation."""
        time = self.time + self.after_entry * histories.entry
        sequence = np.flatnonzero(under_observation(histories, time))
        return Origins(histories, sequence, time[sequence])


def read_landmarks(
    as_of: Moment | Sequence[Moment] | None, histories: Histories, scale: Timescale, window: Window
) -> list[Landmark]:
    """Those asked for, or else entry and, where more is learnt of patients later, one more."""
    if moments := [scale.moment(value, "--as-of") for value in as_unique(as_of)]:
        prefix = "" if scale.dates else "time "
        return [Landmark(prefix + scale.show(t), t, False) for t in dict.fromkeys(moments)]
    entry = Landmark("entry", 0, True)
    if not (histories.changing_covariates or (histories.scored & ~histories.is_terminal).any()):
        return [entry]
    quarter = float(np.median(histories.end - histories.entry)) / 4
    wait = min(window.length, float(f"{quarter / scale.factor:.1g}") * scale.factor)
    label = window.label if wait == window.length else scale.length(wait)
    later = Landmark(f"{label} after entry", wait, True)
    is_known = len(histories.covariates) > len(histories.states) or not histories.scored.all()
    return [entry, later] if is_known and wait else [later] if wait else [entry]
