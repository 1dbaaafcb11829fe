"""What each code stands for in a model: its own type or a pool's, terminal, once-only, an outcome.

What the user does not name is learnt from the events. So it is part of a fit, and a check learns
it again without the held-out ones.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from foregraph.arguments import as_unique
from foregraph.errors import InputError
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import ANY_EVENT, CovariateValues, Histories, Split
from foregraph.events.data.once import inferred_once, with_once_only
from foregraph.events.data.pooling import (
    DEFAULT_TYPES,
    STAR,
    choose_pools,
    pool_of,
    standing_rows,
    with_pools,
    without_repeats,
)
from foregraph.events.data.source import Source
from foregraph.events.data.terminals import check_one_terminal_each, inferred_terminals
from foregraph.wording import abridged, counted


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


def with_fitted_roles(source: Source, fitted: Encoding) -> Source:
    """Recorded data, with the types of a fitted model."""
    recorded, notes = source.histories, list(source.notes)
    pooled = with_pools(recorded, {*fitted.types, *recorded.terminal}, fitted.prefixes)
    standing = standing_rows(pooled.events, len(source.table))[source.standing_row]
    histories = _with_states(with_once_only(without_repeats(pooled), fitted.once, notes))
    check_one_terminal_each(histories)
    notes += fitted.check_new_data(histories)
    return replace(source, histories=histories, standing_row=standing, notes=notes)


def with_learnt_roles(source: Source, roles: Roles, split: Split | None = None) -> Source:
    """Recorded data, with the types that a model is to be fitted to."""
    notes = list(source.notes)
    histories = learn_roles(source.histories, roles, split, notes)
    check_one_terminal_each(histories)
    return replace(source, histories=histories, notes=notes)


def learn_roles(
    recorded: Histories, roles: Roles, split: Split | None, notes: list[str]
) -> Histories:
    """All the histories, with the roles that the training part gives grounds for."""
    training = recorded.training_part(split)
    if found := inferred_terminals(training):
        notes += [f"Nothing ever follows {n!r}, so that type is taken as terminal." for n in found]
        recorded = replace(recorded, terminal=(*recorded.terminal, *found)).until_terminal()
        training = recorded.training_part(split)
    types, prefixes = _pools(training, roles, notes)
    if prefixes:
        recorded = without_repeats(with_pools(recorded, types, prefixes))
        training = recorded.training_part(split)
    _check_names(recorded, roles)
    once = [*roles.once, *inferred_once(training, {*roles.once, *roles.recurrent}, notes)]
    histories = _with_states(with_once_only(recorded, once, notes))
    return replace(histories, outcomes=tuple(roles.outcomes))


def _check_names(histories: Histories, roles: Roles) -> None:
    outcomes = [name for name in roles.outcomes if name != ANY_EVENT]
    named = {"outcome": outcomes, "once": roles.once, "recurrent": roles.recurrent}
    for option, names in named.items():
        for name in set(names) - set(histories.types):
            advice = f"The types are {abridged(list(histories.types), most=20)}."
            if any(code.startswith(name) for code in histories.codes):
                advice = f"For all the codes that begin so, give --{option} {name + STAR!r}."
            raise InputError(f"--{option} {name}: no event has that type. {advice}")
    for name in set(roles.once) & set(roles.recurrent):
        raise InputError(f"{name} is named both --once and --recurrent. Choose one.")


def _pools(histories: Histories, roles: Roles, notes: list[str]) -> tuple[set[str], list[str]]:
    named = [*roles.outcomes, *roles.once, *roles.recurrent, *roles.covariates]
    starred = [name for name in named if name.endswith(STAR) and name not in histories.types]
    roll_up = as_unique(prefix.removesuffix(STAR) for prefix in [*roles.roll_up, *starred])
    kept = [*named, *histories.terminal]
    types, prefixes = choose_pools(histories, roll_up, kept, roles.max_types)
    sizes = Counter(pool_of(name, types, prefixes) for name in histories.types) if roll_up else {}
    if rolled := [f"{counted(sizes.get(p + STAR, 0), 'code')} as {p}{STAR}" for p in roll_up]:
        notes.append(f"Rolled up: {abridged(rolled)}.")
    if rare := [prefix + STAR for prefix in prefixes if prefix not in roll_up]:
        notes.append(
            f"Of {len(histories.types):,} codes, {len(types):,} are types of their own, and rare "
            f"ones are pooled by prefix as {abridged(rare)}. "
            "To keep a code apart, name it with --outcome, or raise --max-types."
        )
    return types, prefixes


def _with_states(histories: Histories) -> Histories:
    states = {name: having_had(histories, name) for name in histories.states}
    return replace(histories, covariates=histories.covariates | states)


def having_had(histories: Histories, name: str) -> CovariateValues:
    """A covariate that is 0 until a sequence's first event of a type, and then 1."""
    time = np.full((len(histories), 2), [-np.inf, np.inf])
    if name in histories.types:
        time[:, 1] = histories.first_time(histories.types.index(name))
    sequence, value = np.nonzero(time < np.inf)
    return CovariateValues(sequence, time[sequence, value], value.astype(float))
