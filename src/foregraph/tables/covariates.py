"""Covariates for events and nodes: from a table's columns to a standardised design matrix.

A covariate is an array of numbers with NaN for gaps, or of text with "" for gaps. A category has
treatment coding: an indicator for each level but the reference.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foregraph.arrays import Floats
from foregraph.errors import InputError
from foregraph.tables.spelling import lookalike_notes, unseen_labels
from foregraph.tables.table import Table
from foregraph.wording import abridged, quoted

Values = NDArray[Any]


def is_numeric(values: Values) -> bool:
    return values.dtype.kind in "fiub"


def holds_numbers(table: Table, column: str) -> bool:
    """Whether a column is a quantity, and not a category.

    Numbers with a few words among them are numbers, so that the words are reported, not modelled.
    """
    if _is_coded(table, column):
        return False
    numbers, words = _numbers_and_words(table, column)
    distinct, kinds = numbers.unique(), words.n_unique()
    is_slip = len(distinct) > 1 and len(numbers) >= 10 and len(words) <= max(1, len(numbers) / 100)
    is_measured = len(distinct) > max(10, 2 * kinds) or (distinct % 1 != 0).sum() > max(kinds, 2)
    return not kinds or is_slip or is_measured


def _is_coded(table: Table, column: str) -> bool:
    return column in table.text_columns or table.frame[column].str.contains(r"^0\d+$").any()


def _numbers_and_words(table: Table, column: str) -> tuple[pl.Series, pl.Series]:
    numbers = table.numbers_or_null(column)
    is_word = numbers.is_null() & ~table.is_missing(column)
    return numbers.drop_nulls(), table.frame[column].filter(is_word)


def code_notes(table: Table, column: str) -> list[str]:
    """A sentence if a column that is read as text has so many numbers that it may be a quantity."""
    text = table.frame[column]
    numbers = text.str.replace(",", ".").cast(float, strict=False)
    if _is_coded(table, column):
        reason = "codes, because it is typed as text or has leading zeros"
        is_doubtful = numbers.drop_nulls().n_unique() > 10
    else:
        words = text.filter(numbers.is_null() & ~table.is_missing(column))
        reason = f"a category, because of text such as {words[0][:40]!r}" if len(words) else ""
        is_doubtful = 0 < len(words) < numbers.count()
    advice = "If it is a quantity, store it as plain numbers."
    return [f"{column} is read as {reason}. {advice}"] if is_doubtful else []


def like_gaps(table: Table, column: str, known: Collection[str] = ()) -> pl.Series:
    """Where a column of labels reads NA or the like, other than as one of its `known` labels."""
    text = table.frame[column]
    # "None" is a gap among numbers, but a real level of smoking or of treatment.
    is_label = text.is_in(list(known)) | (text.str.to_lowercase() == "none")
    return (table.is_missing(column) & ~is_label).fill_null(False)


def read_category(
    table: Table, column: str, notes: list[str], known: Collection[str] | None = None
) -> pl.Series:
    """A categorical covariate, null in its gaps. What the user should hear is added to `notes`.

    NA is a gap in a column with no empty cell, as R writes it. Beside empty cells it is a level,
    so that two groups never become one. The levels `known` to a fitted model settle the matter.
    """
    text, marked = table.frame[column], like_gaps(table, column, known or ())
    if marked.any():
        is_level = known is None and text.has_nulls()
        fate = "a category, because empty cells mark the gaps" if is_level else "a gap"
        notes.append(f"In {column}, {text.filter(marked)[0]!r} is {fate} ({marked.sum():,} rows).")
        text = text if is_level else text.set(marked, None)
    notes += lookalike_notes(text, column) + code_notes(table, column)
    return text


def as_values(column: pl.Series) -> Values:
    """A column of numbers or text, with null for gaps, as the encoder takes it."""
    if column.dtype == pl.String:
        return column.fill_null("").to_numpy().astype(str)
    return column.to_numpy()


def checked_reference(
    reference: Mapping[str, object] | None, columns: Mapping[str, Values]
) -> dict[str, str]:
    """The reference levels that a user chose, each of which must be a level of a category."""
    chosen, names = {}, {name.casefold(): name for name in columns}
    for given, level in (reference or {}).items():
        name, asked = given if given in columns else names.get(given.casefold()), f"{given}={level}"
        if name is None:
            raise InputError(
                f"--reference {asked}: {given} is not among the covariates "
                f"({abridged(list(columns)) or 'there are none'}). Name it in --covariates."
            )
        if str(level) not in (levels := _levels(columns[name]) or []):
            found = quoted(levels) or "numbers"
            raise InputError(f"--reference {asked}: {name} has no such level. It has {found}.")
        chosen[name] = str(level)
    return chosen


@dataclass(frozen=True)
class Term:
    """A column of the design matrix: a number, or 1 at one `level`, or 1 where it is `missing`."""

    covariate: str
    level: str | None = None
    missing: bool = False
    centre: float = 0.0
    scale: float = 1.0

    @property
    def label(self) -> str:
        if self.missing:
            return f"{self.covariate} missing"
        return self.covariate if self.level is None else f"{self.covariate}={self.level}"

    def raw(self, values: Values) -> Floats:
        """Before it is centred and scaled."""
        if self.missing:
            return (np.isnan(values) if is_numeric(values) else values == "").astype(float)
        return np.asarray(values if self.level is None else values == self.level, float)

    def scaled_to(self, raw: Values) -> list[Self]:
        """The term with the mean and deviation of some values, or nothing if they never vary."""
        if not len(raw) or raw.min() == raw.max():
            return []
        return [replace(self, centre=float(raw.mean()), scale=float(raw.std()))]


@dataclass(frozen=True, kw_only=True)
class CovariateEncoder:
    """Makes the same terms of any table. A gap takes the mean, and so does an unseen level.

    Attributes:
        levels: each covariate's categories, the reference first; None for a numeric one.
        unseen: "reference" in node models of version 0.2.0, which put such values there.

    >>> columns = {"arm": np.array(["drug", "placebo"])}
    >>> CovariateEncoder.of(columns, reference={"arm": "placebo"}).references
    {'arm=drug': 'placebo'}
    """

    levels: dict[str, list[str] | None] = field(default_factory=dict)
    terms: Sequence[Term] = ()
    unseen: Literal["average", "reference"] = "average"

    @staticmethod
    def of(
        columns: Mapping[str, Values], reference: Mapping[str, str], least_gaps: int = 1
    ) -> "CovariateEncoder":
        """Learn the terms that vary. The default reference is the first level in sorted order.

        Args:
            least_gaps: how many gaps a numeric covariate needs for a term that marks them.
        """
        levels = {name: _levels(values, reference.get(name)) for name, values in columns.items()}
        terms = []
        for name, values in columns.items():
            gaps, own = Term(name, missing=True), levels[name]
            is_gap = gaps.raw(values)
            present = values[is_gap == 0]
            for term in [Term(name)] if own is None else [Term(name, level) for level in own[1:]]:
                terms += term.scaled_to(term.raw(present))
            if own is not None or is_gap.sum() >= least_gaps:
                terms += gaps.scaled_to(is_gap)
        return CovariateEncoder(levels=levels, terms=terms)

    def encode(self, columns: Mapping[str, Values]) -> Iterator[Floats]:
        """Each term's standardised values, in turn."""
        for name, terms in groupby(self.terms, lambda term: term.covariate):
            values, levels = columns.get(name), self.levels[name]
            if values is None or is_numeric(values) != (levels is None):
                raise InputError(
                    f"The model was fitted with a column of {'text' if levels else 'numbers'} "
                    f"named {name}, and this table has none. Add it, or fit a new model."
                )
            at_mean = np.isnan(values) if levels is None else ~np.isin(values, levels)
            for term in terms:
                standard = (term.raw(values) - term.centre) / term.scale
                if not term.missing and (levels is None or self.unseen == "average"):
                    standard[at_mean] = 0
                yield standard

    @property
    def references(self) -> dict[str, str]:
        """The reference level of each term that has one, by the term's label."""
        return {
            term.label: levels[0]
            for term in self.terms
            if term.level is not None and (levels := self.levels[term.covariate])
        }

    def reference_notes(self) -> list[str]:
        """A sentence that names the reference levels, if there are any."""
        named = [f"{name}={own[0]}" for name, own in self.levels.items() if own and len(own) > 1]
        return [f"Reference levels: {abridged(named, most=50)}."] if named else []

    def unseen_notes(self, columns: Mapping[str, Values]) -> list[str]:
        """What becomes of levels that the fit never met. A known one, respelt, is refused."""
        notes = []
        for name, levels in self.levels.items():
            if levels and (new := unseen_labels(_levels(columns[name]) or [], levels, name)):
                like = "the average" if self.unseen == "average" else repr(levels[0])
                notes.append(
                    f"Values of {name} not seen in training count as {like}: {quoted(new)}."
                )
        return notes


def _levels(values: Values, reference: str | None = None) -> list[str] | None:
    if is_numeric(values):
        return None
    return sorted(set(values.tolist()) - {""}, key=lambda level: (level != reference, level))
