"""Arguments that may be given as one value or as several."""

from collections.abc import Iterable
from typing import Any


def as_list(value: object) -> list[Any]:
    """Nothing, one value or many. A text is one value.

    >>> as_list(None), as_list("age"), as_list(("age", "sex"))
    ([], ['age'], ['age', 'sex'])
    """
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(value)
    return [] if value is None else [value]


def as_unique(value: object) -> list[Any]:
    """The same without repeats, in the order given."""
    return list(dict.fromkeys(as_list(value)))
