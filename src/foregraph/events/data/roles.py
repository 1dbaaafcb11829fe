"""What each code stands for in a model: its own type or a pool's, once-only or an outcome."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from foregraph.arrays import Ints
from foregraph.errors import InputError
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import CovariateValues, Histories
from foregraph.events.data.once import with_once_only
from foregraph.events.data.pooling import (
    DEFAULT_TYPES,
    STAR,
    choose_pools,
    with_pools,
    without_repeats,
)
from foregraph.tables.table import Table
from foregraph.wording import abridged


class Roles(NamedTuple):
    """See `Modelling`."""

    covariates: list[str]
    terminal: list[str]
    marks: list[str]
    outcomes: Sequence[str] = ()
    once: Sequence[str] = ()
    recurrent: Sequence[str] = ()
    roll_up: Sequence[str] = ()
    max_types: int = DEFAULT_TYPES


def with_roles(
    histories: Histories, table: Table, roles: Roles, fitted: Encoding | None, notes: list[str]
) -> tuple[Histories, Ints]:
    """The histories as models take them, and the row that stands for each row of the table."""
    histories, standing = without_repeats(histories, len(table))
    if len(repeats := np.flatnonzero(standing != np.arange(len(table)))):
        first = table.rows.gather([repeats[0], standing[repeats[0]]]).sort()
        notes.append(
            f"{table.name}: rows {first[0]} and {first[1]} have the same sequence, time and type. "
            f"Such repeats count once, which leaves out {len(repeats):,}. If they are separate "
            "events, give them different times."
        )
    if fitted:
        types, prefixes = {*fitted.types, *histories.terminal}, fitted.prefixes
    else:
        types, prefixes = _pools(histories, roles, notes)
    if prefixes and histories.types:
        histories, pooled = without_repeats(with_pools(histories, types, prefixes), len(table))
        standing = pooled[standing]
    if fitted:
        return with_once_only(histories, fitted.once, None, notes), standing
    named = {"outcome": roles.outcomes, "once": roles.once, "recurrent": roles.recurrent}
    for option, names in named.items():
        for name in set(names) - set(histories.types):
            raise InputError(
                f"--{option} {name}: no event has that type. The types are "
                f"{abridged(list(histories.types), most=20)}."
            )
    for name in set(roles.once) & set(roles.recurrent):
        raise InputError(f"{name} is named both --once and --recurrent. Choose one.")
    histories = with_once_only(histories, roles.once, roles.recurrent, notes)
    return replace(histories, outcomes=tuple(roles.outcomes)), standing


def _pools(histories: Histories, roles: Roles, notes: list[str]) -> tuple[set[str], list[str]]:
    named = [*roles.outcomes, *roles.once, *roles.recurrent, *roles.covariates]
    starred = [name for name in named if name.endswith(STAR) and name not in histories.types]
    roll_up = [prefix.removesuffix(STAR) for prefix in [*roles.roll_up, *starred]]
    kept = [*named, *histories.terminal]
    types, prefixes = choose_pools(histories, roll_up, kept, roles.max_types)
    if prefixes:
        notes.append(
            f"Of {len(histories.types):,} codes, {len(types):,} are types of their own, and the "
            f"rest are pooled by prefix as {abridged([prefix + STAR for prefix in prefixes])}. "
            "To keep a code apart, name it with --outcome, or raise --max-types."
        )
    return types, prefixes


def having_had(histories: Histories, name: str) -> CovariateValues:
    """A covariate that is 0 until a sequence's first event of a type, and then 1."""
    time = np.full((len(histories), 2), [-np.inf, np.inf])
    if name in histories.types:
        time[:, 1] = histories.first_time(histories.types.index(name))
    sequence, value = np.nonzero(time < np.inf)
    return CovariateValues(sequence, time[sequence, value], value.astype(float))
