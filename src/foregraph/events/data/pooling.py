"""Thousands of codes as a workable number of types, and each type once in a visit."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from foregraph.arrays import Bools, Ints
from foregraph.errors import InputError
from foregraph.events.data.histories import Events, Histories, event_order, keep_rows

DEFAULT_TYPES = 100
STAR = "*"
_SEPARATOR = re.compile(r"[/:._\- ]+")


def is_code(name: str) -> bool:
    """Whether a type is a numbered code or a pool, and not a word such as "admission"."""
    return bool(re.search(r"\d|\*$", name))


def parent_prefix(name: str) -> str:
    """The prefix one level up: "DX//E11.9" gives "DX//E11.", then "DX//", then nothing."""
    ends = [found.end() for found in _SEPARATOR.finditer(name) if found.end() < len(name)]
    return name[: max(ends, default=0)]


def pool_of(code: str, types: Collection[str], prefixes: Collection[str]) -> str:
    """A code's type: itself if it is one, or else the longest prefix that it begins with."""
    if code in types:
        return code
    found = (code[:end] for end in range(len(code), -1, -1) if code[:end] in prefixes)
    return next((prefix + STAR for prefix in found), code)


def choose_pools(
    histories: Histories, roll_up: Sequence[str], kept: Collection[str], most: int
) -> tuple[set[str], list[str]]:
    """The codes that stay types of their own, and the prefixes that gather the rest.

    Codes that begin with one of `roll_up` are gathered whatever their number, unless `kept`. Then
    the code or prefix in the fewest sequences moves up a level, until there are at `most` types.
    A code that these histories never have takes no part.
    """
    for prefix in roll_up:
        if not any(code.startswith(prefix) for code in histories.types):
            raise InputError(f"No type begins with {prefix!r}, so there is nothing to roll up.")
    kept = set(kept).intersection(histories.types)
    sequences = np.bincount(histories.events.type, histories.is_first_of_type, len(histories.types))
    free = {
        code: count
        for code, count in zip(histories.types, sequences, strict=True)
        if count and code not in kept and not code.startswith(tuple(roll_up))
    }
    # A few words among many numbered codes are what users ask about.
    if len(words := [code for code in free if not is_code(code)]) <= most // 4:
        kept.update(words)
        free = {code: count for code, count in free.items() if code not in kept}
    room = max(most - len(kept) - len(roll_up), 1)

    def pooled(least: float) -> tuple[list[str], list[str]]:
        """The codes and the prefixes, if each must be in so many sequences."""
        waiting: Counter[str] = Counter()
        for code, count in free.items():
            if count < least:
                waiting[parent_prefix(code)] += count
        prefixes = []
        while waiting:
            longest = max(map(len, waiting))
            for prefix in [prefix for prefix in waiting if len(prefix) == longest]:
                if (count := waiting.pop(prefix)) >= least or not prefix:
                    prefixes.append(prefix)
                else:
                    waiting[parent_prefix(prefix)] += count
        return [code for code, count in free.items() if count >= least], prefixes

    least = 1.0
    while sum(map(len, found := pooled(least))) > room:
        least *= 1.05
    return kept.union(found[0]), sorted({*roll_up, *found[1]})


def with_pools(histories: Histories, types: Collection[str], prefixes: Sequence[str]) -> Histories:
    """Give events their pooled types. `records` keeps each one's own code."""
    if not (prefixes and histories.types):
        return histories
    own, known = set(types), set(prefixes)
    names, code = np.unique([pool_of(c, own, known) for c in histories.types], return_inverse=True)
    events = replace(histories.events, type=code[histories.events.type])
    order = event_order(events.sequence, events.time, events.type, events.marks)
    return replace(
        histories,
        events=keep_rows(events, order),
        types=tuple(names.tolist()),
        prefixes=tuple(prefixes),
        coded=histories.records,
        code_names=histories.codes,
    )


def _is_new(events: Events) -> Bools:
    is_new = np.ones(len(events.time), bool)
    columns = events.sequence, events.time, events.type, *events.marks.T
    is_new[1:] = np.any([column[1:] != column[:-1] for column in columns], 0)
    return is_new


def without_repeats(histories: Histories) -> Histories:
    """Keep one event of a type at one time, unless their marks differ."""
    return replace(histories, events=keep_rows(histories.events, _is_new(histories.events)))


def standing_rows(events: Events, rows: int) -> Ints:
    """For each of a table's rows, the one that stands for it once the repeats have gone."""
    standing, in_table, is_new = np.arange(rows), events.row >= 0, _is_new(events)
    standing[events.row[in_table]] = events.row[is_new][np.cumsum(is_new) - 1][in_table]
    return standing
