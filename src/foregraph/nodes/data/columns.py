"""Which of the node table's columns are features, and its target as numbers."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foregraph.arrays import Bools, Floats
from foregraph.errors import InputError
from foregraph.nodes.data.matching import without_zeros
from foregraph.nodes.data.spelling import respellings
from foregraph.tables.table import Table

MAX_CLASSES = 1000
MAX_LEVELS = 1000
_LEVELS_UNASKED = 100  # a category with more is a feature only if it is named
_TELLING_GAPS = 5  # fewer can agree by chance
_PLACEHOLDERS = (0, -1, -9, -99, -999, -9999, 999, 9999)
_ROW_NUMBERS = re.compile(r"column_1|Unnamed: 0")


@dataclass
class Columns:
    """Reads the node table's columns. What users should hear of them collects in `notes`.

    Attributes:
        spellings: the classes and categories that a saved model knows, by column.
    """

    table: Table
    spellings: Mapping[str, Collection[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def classes(self, column: str) -> tuple[Floats, list[str]]:
        """Positions in a sorted list of classes, with NaN for gaps, and that list."""
        text = self.table.frame[column].set(self._is_blank(column), None)
        if (distinct := text.drop_nulls().n_unique()) > MAX_CLASSES:
            raise InputError(
                f"{column} in {self.table.name} has {distinct:,} different values, and the limit "
                f"is {MAX_CLASSES:,} classes. If it is a number, leave out --classes."
            )
        text = self._respelt(text)
        names = text.drop_nulls().unique().sort().to_list()
        return text.cast(pl.Enum(names)).to_physical().cast(pl.Float64).to_numpy(), names

    def numeric_target(self, column: str) -> Floats:
        """With NaN for gaps."""
        numbers, is_word = self._parsed(column)
        if is_word.any():
            word = self.table.frame[column].filter(is_word)[0][:40]
            self.table.reject(
                is_word,
                column,
                "the target must be a number. If this marks an unknown value, give "
                f"--missing {word!r}. If the target is a class, give --classes.",
            )
        return of_usable_size(self.table, column, numbers).to_numpy()

    def features(
        self, chosen: Mapping[str, bool | None], gaps: pl.Series
    ) -> dict[str, NDArray[Any]]:
        """Columns that must be used, each given with whether it is numeric, if that is settled."""
        found = {}
        for column, is_numeric in chosen.items():
            numbers = None if is_numeric is False else self._numbers(column)
            if is_numeric and numbers is None:
                numbers = self.table.numbers(column, gaps=True)
            found[column] = self._category(column) if numbers is None else numbers
        if hollow := self._hollow(found, gaps):
            self._note_hollow(hollow, "held-out figures may be too good")
        return _as_arrays(found)

    def usable_features(
        self, candidates: Sequence[str], gaps: pl.Series, *, for_gaps: bool
    ) -> dict[str, NDArray[Any]]:
        """The candidates that can serve as features.

        Args:
            gaps: where the target is unknown.
            for_gaps: whether the gaps will be predicted.
        """
        found, names, many = {}, [], []
        for column in candidates:
            text = self.table.frame[column]
            if text.eq_missing(text[0]).all():
                continue
            numbers = self._numbers(column)
            if _is_key(self.table, column) or (numbers is None and _is_name(text)):
                names += [column] * (column.casefold() != "name")
            elif numbers is None and text.drop_nulls().n_unique() > _LEVELS_UNASKED:
                many.append(column)
            else:
                found[column] = self._category(column) if numbers is None else numbers
        if names:
            self.notes.append(f"Taken for names, not features: {_listed(names)}.")
        if many:
            self.notes.append(
                f"A category with more than {_LEVELS_UNASKED} levels is used only if --covariates "
                f"names it: {_listed(many)}."
            )
        hollow = self._hollow(found, gaps) if for_gaps or gaps.sum() >= _TELLING_GAPS else []
        # If every feature is absent there, those rows are empty and say nothing of any one column.
        if not for_gaps and len(hollow) == len(found) > 1:
            self._note_hollow(hollow, "held-out figures may be too good")
        elif hollow:
            self._note_hollow(hollow, "they are not used")
            for column in hollow:
                del found[column]
        return _as_arrays(found)

    def names(self, candidates: Sequence[str]) -> pl.Series | None:
        """What to call each node, if a column says."""
        for column in candidates:
            text = self.table.frame[column]
            if _is_name(text) and 2 * self.table.numbers_or_null(column).count() < text.count():
                return text
        return None

    def _is_blank(self, column: str) -> pl.Series:
        # "None" is a fair name for a class or a category, though not for a number.
        is_none = self.table.frame[column].str.to_lowercase().eq_missing("none")
        return self.table.is_missing(column) & ~is_none

    def _respelt(self, text: pl.Series) -> pl.Series:
        variants = respellings(text, self.spellings.get(text.name, ()))
        if not variants:
            return text
        pairs = [f"{old[:40]!r} as {new[:40]!r}" for old, new in variants.items()]
        self.notes.append(f"In {text.name}, other spellings are read as one: {_listed(pairs)}.")
        return text.replace(variants)

    def _category(self, column: str) -> pl.Series:
        text = self.table.frame[column]
        if (distinct := text.drop_nulls().n_unique()) > MAX_LEVELS:
            raise InputError(
                f"{column} has {distinct:,} different values, and a category may have up to "
                f"{MAX_LEVELS:,}. Group them, or leave the column out."
            )
        return self._respelt(text)

    def _parsed(self, column: str) -> tuple[pl.Series, pl.Series]:
        """The column as numbers, and where it holds a word that is not a mark for a gap."""
        numbers = self.table.numbers_or_null(column)
        is_word = numbers.is_null()
        return numbers, is_word & ~self.table.is_missing(column) if is_word.any() else is_word

    def _numbers(self, column: str) -> pl.Series | None:
        """A column of numbers, in which a few words such as "Unreliable" count as gaps."""
        numbers, is_word = self._parsed(column)
        if is_word.any():
            words = self.table.frame[column].filter(is_word)
            if numbers.drop_nulls().n_unique() <= max(10, 2 * words.n_unique()):
                return None
            self.notes.append(
                f"In {column}, text such as {words[0][:40]!r} is a gap ({len(words):,} rows)."
            )
        return of_usable_size(self.table, column, numbers)

    def _hollow(self, columns: Mapping[str, pl.Series], gaps: pl.Series) -> list[str]:
        """The columns that vanish with the target.

        Validation would lean on such a column, and the gaps, which lack it, would then do worse.
        """
        hollow, where = [], gaps.to_numpy()
        for name, values in columns.items() if where.any() else ():
            is_text = values.dtype == pl.String
            blank = (self._is_blank(name) if is_text else values.is_null()).to_numpy()
            elsewhere = blank[~where].mean() if not where.all() else 0
            if blank[where].mean() > 0.5 + elsewhere or (
                not is_text and _has_placeholder(values.to_numpy(), where)
            ):
                hollow.append(name)
        return hollow

    def _note_hollow(self, hollow: Sequence[str], fate: str) -> None:
        self.notes.append(
            "These columns are mostly blank, or hold a placeholder such as 0, where the target is "
            f"unknown, so {fate}: {_listed(hollow)}."
        )


def of_usable_size(table: Table, column: str, numbers: pl.Series) -> pl.Series:
    """Refuse numbers whose squares would overflow."""
    if (np.abs(numbers.to_numpy()) > 1e100).any():
        table.reject(numbers.abs() > 1e100, column, "this number is too large. Change its unit.")
    return numbers


def _as_arrays(columns: Mapping[str, pl.Series]) -> dict[str, NDArray[Any]]:
    return {
        name: values.fill_null("").to_numpy().astype(str)
        if values.dtype == pl.String
        else values.to_numpy()
        for name, values in columns.items()
    }


def _is_name(text: pl.Series) -> bool:
    return 2 * text.drop_nulls().n_unique() > len(text) or text.name.casefold() == "name"


def _has_placeholder(numbers: Floats, gaps: Bools) -> bool:
    """Whether most gaps share a value that stands for "unknown", as 0 deaths may for "Suppressed".

    A state's own figure is shared too when the gaps are one state. So the value must be a usual
    placeholder, or the column must differ from node to node elsewhere.
    """
    inside, outside = (numbers[rows & ~np.isnan(numbers)] for rows in (gaps, ~gaps))
    if len(inside) < 2:
        return False
    value = np.sort(inside)[len(inside) // 2]  # a value that most have is the median
    count = (inside == value).sum()
    if 2 * count <= gaps.sum() or 20 * (outside == value).sum() > len(outside):
        return False
    distinct = len(np.unique(outside))
    is_telling = count >= _TELLING_GAPS and 2 * distinct > len(outside)
    return bool(distinct > 10 and (value in _PLACEHOLDERS or is_telling))


def _is_key(table: Table, column: str) -> bool:
    """Whether a column repeats the ids, or holds the row numbers that R and pandas write."""
    text, ids = table.frame[column], table.frame["id"]
    if _ROW_NUMBERS.fullmatch(column) and text.is_unique().all():
        return True
    if (text[0] or "").strip("0.") != ids[0].strip("0."):  # most columns are told quickly
        return False
    return bool(without_zeros(text.head(1000)).eq_missing(without_zeros(ids.head(1000))).all())


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
