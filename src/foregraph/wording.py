"""Counts and lists as messages and reports write them."""

from collections.abc import Iterable, Sequence

_LONGEST_LABEL = 40
_LEAST_P = 0.0001  # far in a tail, no test's approximation holds


def counted(count: int, noun: str) -> str:
    """A number with its noun.

    >>> counted(1, "paper"), counted(1200, "new link")
    ('1 paper', '1,200 new links')
    """
    return f"{count:,} {noun}{'s' * (count != 1)}"


def p_value(p: float, name: str = "") -> str:
    """As journals print it, in a table or, with a `name`, in a sentence.

    >>> p_value(0.0321), p_value(1e-300), p_value(0.0321, "p"), p_value(0, "p")
    ('0.032', '< 0.0001', 'p = 0.032', 'p < 0.0001')
    """
    text = f"< {_LEAST_P}" if p < _LEAST_P else f"{'= ' * bool(name)}{p:#.2g}"
    return f"{name} {text}".lstrip()


def abridged(items: Sequence[str], separator: str = ", ", most: int = 8) -> str:
    """The first few items, and how many more there are."""
    return separator.join(items[:most]) + f" and {len(items) - most:,} more" * (len(items) > most)


def quoted(labels: Iterable[str], most: int = 8) -> str:
    """Users' labels, `abridged`, in quotes that show a stray space.

    >>> quoted(["stroke ", "sepsis", "death"], most=2)
    "'stroke ', 'sepsis' and 1 more"
    """
    return abridged([repr(label[:_LONGEST_LABEL]) for label in labels], most=most)
