"""Terminal events: finding those that were not named, and checking that each comes once."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from foregraph.errors import InputError
from foregraph.events.data.histories import Histories
from foregraph.run import log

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


def with_inferred_terminals(histories: Histories, asked: list[str]) -> Histories:
    """Find terminal types that were not named, or the model would give the dead more events."""
    events, found = histories.events, list(histories.terminal)
    for name in set(asked) - set(found):
        raise InputError(
            f"No event has the terminal type {name!r}, and no column of that name marks one. "
            + (
                "If a column holds the types, say which: --column type=NAME"
                if histories.types in ((), ("event",))
                else f"The types are {', '.join(histories.types[:20])}."
            )
        )
    last = events.time[np.cumsum(np.bincount(events.sequence)) - 1][events.sequence]
    followed_by_more = np.bincount(events.type, events.time < last, len(histories.types)) > 0
    for code in np.flatnonzero(followed_by_more):
        name = histories.types[code]
        if name.casefold() not in _DEATH:
            continue
        own = events.type == code
        # Deaths recur in a town's history, and in a patient's they do not.
        if own.sum() < 1.5 * len(np.unique(events.sequence[own])):
            sequence = events.sequence[own & (events.time < last)][0]
            raise InputError(
                f"Sequence {histories.ids[sequence]} has an event after its {name!r}. Correct one "
                "or the other, or rename that type if it does not end a history."
            )
    for code in np.flatnonzero(~followed_by_more):
        name, own = histories.types[code], events.type == code
        at_ends = (events.time[own] == histories.end[events.sequence[own]]).all()
        closes = histories.followed and at_ends and own.sum() >= _LEAST_TO_INFER_TERMINAL
        words = re.sub(r"[\W_]+", " ", name.casefold())
        if name not in found and closes and _MAY_BE_CENSORING.fullmatch(words):
            raise InputError(
                f"Follow-up always ends at {name!r}. If that is censoring, write 0 for it in "
                "start-stop rows, or delete its rows from a table of events. If it is an outcome "
                f"that competes with the others, give --terminal {name!r}."
            )
        if name not in found and (closes or name.casefold() in _DEATH):
            log.warning(f"Nothing ever follows {name!r}, so that type is taken as terminal.")
            found.append(name)
    return replace(histories, terminal=tuple(found)).until_terminal()


def check_one_terminal_each(histories: Histories) -> None:
    """Refuse a death that would be counted twice."""
    events, fatal = histories.events, histories.is_terminal
    for sequence in np.flatnonzero(np.bincount(events.sequence[fatal]) > 1):
        own = events.type[fatal & (events.sequence == sequence)]
        raise InputError(
            f"Sequence {histories.ids[sequence]} has more than one terminal event: "
            f"{', '.join(histories.types[code] for code in own)}. Record it once."
        )
