"""Labels that may be one thing typed in two ways. They are found and named, and never merged."""

from collections.abc import Collection, Iterable

import polars as pl

from foregraph.errors import InputError
from foregraph.wording import abridged


def spelling_key(labels: pl.Series) -> pl.Series:
    """Labels without their letter case, spacing, Unicode form, closing point or padding zeros."""
    plain = labels.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ")
    return plain.str.strip_suffix(".").str.replace(r"^(-?)0*(\d+?)(\.0+)?$", "$1$2")


def lookalikes(labels: pl.Series | Iterable[str]) -> list[list[str]]:
    """The groups of different labels that share a `spelling_key`, in order.

    >>> lookalikes(["stroke", "sepsis", "Stroke", "042", "42"])
    [['042', '42'], ['Stroke', 'stroke']]
    """
    given = labels if isinstance(labels, pl.Series) else list(labels)
    distinct = pl.Series(given, dtype=pl.String).drop_nulls().unique()
    frame = pl.DataFrame({"label": distinct, "key": spelling_key(distinct)})
    groups = frame.filter(pl.col("key").is_duplicated()).group_by("key").agg("label")
    return sorted(map(sorted, groups["label"].to_list()))


def lookalike_notes(
    labels: pl.Series | Iterable[str], column: str, remedy: str = "spell them alike"
) -> list[str]:
    """A sentence for the user if some labels look alike, and otherwise none."""
    groups = [" and ".join(repr(label[:40]) for label in group[:4]) for group in lookalikes(labels)]
    if not groups:
        return []
    return [
        f"In {column}, these look alike and are kept apart: {abridged(groups, '; ')}. "
        f"If they mean the same, {remedy}."
    ]


def unseen_labels(labels: Iterable[str], known: Collection[str], column: str) -> list[str]:
    """The labels that a model never met. One that looks like a known label is refused."""
    new = sorted(set(labels) - set(known))
    # A model that tells AA from Aa gives no reason to take aa for a slip.
    if new and not lookalikes(known):
        for group in lookalikes([*new, *known]):
            for old in set(group).intersection(known):
                other = next(label for label in group if label != old)
                raise InputError(
                    f"Column {column}: in the fit, {other!r} was spelt {old!r}. Spell them alike, "
                    "or fit a new model if they differ."
                )
    return new
