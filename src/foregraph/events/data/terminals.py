"""Terminal events: finding those that were not named, and checking that each comes once."""

import re

import numpy as np
import polars as pl

from foregraph.arrays import Bools
from foregraph.errors import InputError
from foregraph.events.data.histories import Histories

_LEAST_TO_INFER_TERMINAL = 5
_DEATH = ("death", "dead", "died", "deceased", "meds_death")
# Each is censoring in most studies, and a competing outcome in some, such as one of retention.
_MAY_BE_CENSORING = re.compile(
    r"alive|living|lost( to (follow ?up|fu))?|loss to follow ?up|ltfu|withdr[ae]w(n|al)?"
    r"|drop(ped)? ?out|emigrat(ed|ion)|end of (study|follow ?up)|study end|last contact"
)


def unseen_deaths(kinds: pl.Series, known: list[str]) -> list[str]:
    """Types called death that a model never met. They must still end a history."""
    labels = kinds.drop_nulls().unique().sort()
    return [name for name in labels if name.casefold() in _DEATH and name not in known]


def _is_followed(histories: Histories) -> Bools:
    """Which events have a later one in their sequence."""
    events = histories.events
    return events.time < events.time[np.cumsum(np.bincount(events.sequence)) - 1][events.sequence]


def inferred_terminals(histories: Histories) -> list[str]:
    """Terminal types that were not named, without which the model would give the dead events."""
    events, count = histories.events, len(histories.types)
    is_last = np.bincount(events.type, _is_followed(histories), count) == 0
    at_ends = np.bincount(events.type, events.time < histories.end[events.sequence], count) == 0
    is_common = np.bincount(events.type, None, count) >= _LEAST_TO_INFER_TERMINAL
    closes = at_ends & is_common & histories.followed
    return [
        name
        for name, last, closing in zip(histories.types, is_last, closes, strict=True)
        if last and (closing or name.casefold() in _DEATH) and name not in histories.terminal
    ]


def check_terminals(histories: Histories, asked: list[str]) -> None:
    """Refuse a named type that is absent, and an event after a death that was not named."""
    for name in set(asked) - set(histories.terminal):
        raise InputError(
            f"No event has the terminal type {name!r}, and no column of that name marks one. "
            + (
                "If a column holds the types, say which: --column type=NAME"
                if histories.types in ((), ("event",))
                else f"The types are {', '.join(histories.types[:20])}."
            )
        )
    sequence, is_followed = histories.events.sequence, _is_followed(histories)
    for name in [name for name in histories.types if name.casefold() in _DEATH]:
        own = histories.rows_of(name)
        # Deaths recur in a town's history, and in a patient's they do not.
        if is_followed[own].any() and len(own) < 1.5 * len(np.unique(sequence[own])):
            raise InputError(
                f"Sequence {histories.ids[sequence[own][is_followed[own]][0]]} has an event after "
                f"its {name!r}. Correct one or the other, or rename that type if it does not end "
                "a history."
            )


def refuse_censoring_words(unnamed: list[str]) -> None:
    """Of types that end follow-up, and that the user has not named terminal."""
    for name in unnamed:
        if _MAY_BE_CENSORING.fullmatch(re.sub(r"[\W_]+", " ", name.casefold())):
            raise InputError(
                f"Follow-up always ends at {name!r}. If that is censoring, write 0 for it in a "
                "status column, or delete its rows from a table of events. If it is an outcome "
                f"that competes with the others, give --terminal {name!r}."
            )


def check_one_terminal_each(histories: Histories) -> None:
    """Refuse a death that would be counted twice."""
    events, fatal = histories.events, histories.is_terminal
    for sequence in np.flatnonzero(np.bincount(events.sequence[fatal]) > 1):
        own = events.type[fatal & (events.sequence == sequence)]
        raise InputError(
            f"Sequence {histories.ids[sequence]} has more than one terminal event: "
            f"{', '.join(histories.types[code] for code in own)}. Record it once."
        )
