"""Types that can happen only once, such as a diagnosis, after which nobody is at risk of them."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from foregraph.events.data.histories import Histories, keep_rows
from foregraph.wording import quoted

# A type that does recur shows none of so many expected repeats once in a hundred times.
_EXPECTED_REPEATS = 4.6
_LEAST_EVENTS = 8  # to tell a rate


def never_repeated(histories: Histories, expected: float = _EXPECTED_REPEATS) -> list[str]:
    """The types that no sequence has twice, though at their own rate over so many would."""
    events, spans = histories.events, histories.spans
    count = len(histories.types)
    is_repeated = np.bincount(events.type, ~histories.is_first_of_type, count) > 0
    scored, exposure = histories.scored_by_type, histories.exposure
    found = []
    for code in np.flatnonzero(~is_repeated & (scored >= _LEAST_EVENTS)):
        since = np.maximum(histories.first_time(int(code)), histories.scored_from)[spans.sequence]
        time_after = np.maximum(spans.stop - np.maximum(spans.start, since), 0).sum()
        if scored[code] * time_after > expected * (exposure - time_after):
            found.append(histories.types[code])
    return found


def inferred_once(histories: Histories, named: Collection[str], notes: list[str]) -> list[str]:
    """The types that are never repeated, but for those whose kind the user has `named`."""
    if inferred := [name for name in never_repeated(histories) if name not in named]:
        notes.append(
            f"No sequence has {quoted(inferred)} twice, so whoever has had one "
            "is taken to be no longer at risk of it. If one can recur, give --recurrent TYPE."
        )
    if doubtful := [n for n in never_repeated(histories, 0) if n not in {*named, *inferred}]:
        notes.append(
            f"No sequence has {quoted(doubtful)} twice, but too little "
            "follow-up comes afterwards to tell why, so patients are left at risk of another. "
            "If there can be none, give --once TYPE."
        )
    return inferred


def with_once_only(histories: Histories, once: Collection[str], notes: list[str]) -> Histories:
    """Mark some types as once-only, and drop their repeats."""
    events = histories.events
    is_repeat = np.isin(histories.types, list(once))[events.type] & ~histories.is_first_of_type
    if is_repeat.any():
        names = quoted(histories.types[k] for k in np.unique(events.type[is_repeat]))
        notes.append(
            f"Only the first {names} of a sequence counts, so {is_repeat.sum():,} later ones "
            "are left out."
        )
    marked = tuple(name for name in histories.types if name in once)
    return replace(histories, events=keep_rows(events, ~is_repeat), once=marked)
