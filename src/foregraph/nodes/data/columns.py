"""Which of the node table's columns are features, and its target as numbers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from foregraph.arrays import Bools, Floats
from foregraph.errors import InputError
from foregraph.nodes.data.matching import without_zeros
from foregraph.tables.covariates import (
    Values,
    as_values,
    code_notes,
    holds_numbers,
    is_numeric,
    like_gaps,
    read_category,
)
from foregraph.tables.spelling import lookalike_notes, unseen_labels
from foregraph.tables.table import Table
from foregraph.wording import abridged

MAX_CLASSES = 1000
MAX_LEVELS = 1000
_LEAST_GAPS = 5  # fewer can agree by chance
_PLACEHOLDERS = (0, -1, -9, -99, -999, -9999, 999, 9999)
_ROW_NUMBERS = re.compile(r"column_1|Unnamed: 0")


@dataclass
class ColumnReader:
    """Reads the node table's columns. What users should hear of them collects in `notes`."""

    table: Table
    notes: list[str] = field(default_factory=list)

    def classes(
        self, column: str, known: Sequence[str], gaps_named: bool
    ) -> tuple[Floats, list[str]]:
        """Positions in a sorted list of classes, with NaN for gaps, and that list.

        Args:
            known: a saved model's classes.
            gaps_named: whether the user has said what marks a gap.
        """
        text, marked = self.table.frame[column], like_gaps(self.table, column, known)
        if marked.any():
            word = text.filter(marked)[0]
            advice = f"If it marks an unknown value, give --missing {word!r}."
            if not gaps_named and (known or not text.has_nulls()):
                problem = f"this may be a class or a gap. {advice} If not, give --missing ''."
                self.table.reject(marked, column, problem)
            self.notes.append(f"In {column}, {word!r} is a class. {advice}")
        if (distinct := text.drop_nulls().n_unique()) > MAX_CLASSES:
            raise InputError(
                f"{column} in {self.table.name} has {distinct:,} different values, and the limit "
                f"is {MAX_CLASSES:,} classes. If it is a number, leave out --classes."
            )
        names = text.drop_nulls().unique().sort().to_list()
        self.notes += lookalike_notes(names, column)
        unseen_labels(names, known, column)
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
        return within_float_range(self.table, column, numbers).to_numpy()

    def features(
        self, chosen: Sequence[str], levels: Mapping[str, list[str] | None], gaps: pl.Series
    ) -> dict[str, Values]:
        """Columns that must be used. `levels` are a saved model's, with None for numbers."""
        found = {}
        for column in chosen:
            if not levels.get(column) and holds_numbers(self.table, column):
                found[column] = self._numbers(column)
            elif column in levels and levels[column] is None:
                found[column] = self.table.numbers(column, gaps=True)
            else:
                found[column] = self._category(column, levels.get(column))
        if leaky := self._missing_with_target(found, gaps):
            self._note_leaky(leaky, "held-out figures may be too good")
        return {name: as_values(values) for name, values in found.items()}

    def usable_features(
        self, candidates: Sequence[str], gaps: pl.Series, *, for_gaps: bool, max_levels: int
    ) -> dict[str, Values]:
        """The candidates that can serve as features.

        Args:
            gaps: where the target is unknown.
            for_gaps: whether the gaps will be predicted.
            max_levels: a category with more is a feature only if it is named.
        """
        found, names, many = {}, [], []
        for column in candidates:
            text = self.table.frame[column]
            if text.eq_missing(text[0]).all():
                continue
            is_quantity = holds_numbers(self.table, column)
            is_key = _is_key(self.table, column)
            if not (is_quantity or is_key):
                self.notes += code_notes(self.table, column)
            if is_key or (not is_quantity and _is_name(text)):
                names += [column] * (column.casefold() != "name")
            elif not is_quantity and text.drop_nulls().n_unique() > max_levels:
                many.append(column)
            else:
                found[column] = self._numbers(column) if is_quantity else self._category(column)
        if names:
            self.notes.append(f"Taken for names, not features: {abridged(names)}.")
        if many:
            self.notes.append(
                f"A category with more than {max_levels} levels is used only if "
                f"--covariates names it: {abridged(many)}."
            )
        leaky = (
            self._missing_with_target(found, gaps) if for_gaps or gaps.sum() >= _LEAST_GAPS else []
        )
        # If every feature is absent there, those rows are empty and say nothing of any one column.
        if not for_gaps and len(leaky) == len(found) > 1:
            self._note_leaky(leaky, "held-out figures may be too good")
        elif leaky:
            self._note_leaky(leaky, "they are not used")
            for column in leaky:
                del found[column]
        return {name: as_values(values) for name, values in found.items()}

    def refuse_partial_numbers(self, features: Mapping[str, Values]) -> None:
        """Stop at a cell such as <0.5 or 250,000+: it is extreme, and a gap would get the mean."""
        for column in (name for name, values in features.items() if is_numeric(values)):
            text = self.table.frame[column]
            is_partial = pl.Series(np.isnan(features[column])) & text.str.contains(r"\d")
            if is_partial.any():
                self.table.reject(
                    is_partial,
                    column,
                    "a number is needed. Write one, such as the limit; or give --missing "
                    f"{text.filter(is_partial)[0][:40]!r} to treat it as unknown; or leave the "
                    f"column out with --ignore {column!r}.",
                )

    def names(self, candidates: Sequence[str]) -> pl.Series | None:
        """What to call each node, if a column says."""
        first = self.table.frame["id"].is_first_distinct()
        for column in candidates:
            text = self.table.frame[column]
            if (
                _is_name(text.filter(first))
                and 2 * self.table.numbers_or_null(column).count() < text.count()
            ):
                return text
        return None

    def node_names(self, candidates: Sequence[str]) -> list[str]:
        """The columns of text that name the nodes, in a table with several rows for each."""
        ids = self.table.frame["id"]
        first, found = ids.is_first_distinct(), []
        for column in candidates:
            text = self.table.frame[column]
            if _is_name(text.filter(first)) and not holds_numbers(self.table, column):
                found += [column] * (pl.DataFrame([ids, text]).n_unique() < 1.1 * ids.n_unique())
        return found

    def _category(self, column: str, known: list[str] | None = None) -> pl.Series:
        text = self.table.frame[column]
        if (distinct := text.drop_nulls().n_unique()) > MAX_LEVELS:
            raise InputError(
                f"{column} has {distinct:,} different values, and a category may have up to "
                f"{MAX_LEVELS:,}. Group them, or leave the column out."
            )
        return read_category(self.table, column, self.notes, known)

    def _parsed(self, column: str) -> tuple[pl.Series, pl.Series]:
        """The column as numbers, and where it holds a word that is not a mark for a gap."""
        numbers = self.table.numbers_or_null(column)
        is_word = numbers.is_null()
        return numbers, is_word & ~self.table.is_missing(column) if is_word.any() else is_word

    def _numbers(self, column: str) -> pl.Series:
        """A column of numbers, in which a few words such as "Unreliable" count as gaps."""
        numbers, is_word = self._parsed(column)
        if is_word.any():
            words = self.table.frame[column].filter(is_word)
            self.notes.append(
                f"In {column}, text such as {words[0][:40]!r} is a gap ({len(words):,} rows)."
            )
        return within_float_range(self.table, column, numbers)

    def _missing_with_target(self, columns: Mapping[str, pl.Series], gaps: pl.Series) -> list[str]:
        """The columns that vanish with the target.

        Validation would lean on such a column, and the gaps, which lack it, would then do worse.
        """
        leaky, where = [], gaps.to_numpy()
        for name, values in columns.items() if where.any() else ():
            is_text = values.dtype == pl.String
            blank = values.is_null().to_numpy()
            if is_text:
                blank = blank | like_gaps(self.table, name).to_numpy()
            elsewhere = blank[~where].mean() if not where.all() else 0
            if blank[where].mean() > 0.5 + elsewhere or (
                not is_text and _has_placeholder(values.to_numpy(), where)
            ):
                leaky.append(name)
        return leaky

    def _note_leaky(self, leaky: Sequence[str], fate: str) -> None:
        self.notes.append(
            "These columns are mostly blank, or hold a placeholder such as 0, where the target is "
            f"unknown, so {fate}: {abridged(leaky)}."
        )


def within_float_range(table: Table, column: str, numbers: pl.Series) -> pl.Series:
    """Refuse numbers whose squares would overflow."""
    if (np.abs(numbers.to_numpy()) > 1e100).any():
        table.reject(numbers.abs() > 1e100, column, "this number is too large. Change its unit.")
    return numbers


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
    is_unlikely = count >= _LEAST_GAPS and 2 * distinct > len(outside)
    return bool(distinct > 10 and (value in _PLACEHOLDERS or is_unlikely))


def _is_key(table: Table, column: str) -> bool:
    """Whether a column repeats the ids, or holds the row numbers that R and pandas write."""
    text, ids = table.frame[column], table.frame["id"]
    if _ROW_NUMBERS.fullmatch(column) and text.is_unique().all():
        return True
    if (text[0] or "").strip("0.") != ids[0].strip("0."):  # most columns are told quickly
        return False
    return bool(without_zeros(text.head(1000)).eq_missing(without_zeros(ids.head(1000))).all())
