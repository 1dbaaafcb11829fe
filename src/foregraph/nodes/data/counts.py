"""Counts over an exposure, some of which are published only as a range."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from foregraph.arrays import Floats
from foregraph.errors import InputError
from foregraph.nodes.data.derived import numerators
from foregraph.tables.table import Table

_WORD = r"(?i)^[(\[]?suppressed[)\]]?$"
_SYMBOL = r"^(\*+|[~^†‡])$"
_RANGE = r"^(\d+) ?(?:[-–—]|to) ?(\d+)$"
_BELOW = r"(?i)^(?:(<=|≤)|<|(?:less|fewer) than) ?(\d+)$"
_ABOVE = r"^(?:(>=|≥)|>) ?(\d+)$"
_ABSENT = r"(?i)^(missing|not (available|applicable))$"  # as CDC WONDER writes a gap
_MAX_COUNT = 1e12
_MOST_SUPPRESSED = 30


class Counts(NamedTuple):
    """As the fields `target`, `censored` and `exposure` of `NodeData`."""

    values: Floats
    censored: Floats
    exposure: Floats


def is_suppressed(text: pl.Series) -> pl.Series:
    """Where a cell says that a small count was withheld."""
    return text.str.contains(f"{_WORD}|{_RANGE}|{_BELOW}").fill_null(False)


def read_counts(
    table: Table, target: str, exposure: str, suppressed: str | None, notes: list[str]
) -> Counts:
    """`suppressed` is the range that a mark stands for, as in 0-9, or in X=1-4 for the mark X."""
    text = table.frame[target]
    censored = _ranges(table, target, suppressed, notes)
    is_hidden = pl.Series(~np.isnan(censored[:, 0]))
    counts = _numbers(table, target, is_hidden)
    table.reject(counts < 0, target, "a count cannot be negative. For a gap, give --missing.")
    table.reject(counts > _MAX_COUNT, target, "this count is too large.")
    options = count_options(table, target, exposure=exposure, is_count=False)
    is_rate = 2 * int((counts % 1 != 0).sum()) > counts.count()
    advice = f"For a rate, give its count: `{options}`." if is_rate else "Correct it."
    problem = "with --exposure the target is a count, a whole number, and not a rate."
    table.reject(counts % 1 != 0, target, f"{problem} {advice}")
    sizes = _numbers(table, exposure, is_suppressed(table.frame[exposure]))
    table.reject(sizes < 0, exposure, "an exposure cannot be negative.")
    table.reject(
        sizes.is_null() & counts.is_not_null(),
        exposure,
        "this row has a count but no exposure. Fill it in, or leave the count blank too.",
    )
    table.reject(
        (sizes == 0) & ((counts > 0) | pl.Series(censored[:, 0] > 0)),
        exposure,
        f"the exposure is zero, but {target} is not. Correct one, or leave the count blank.",
    )
    is_over = (counts > sizes).fill_null(False)
    if 0 < 20 * int(is_over.sum()) <= counts.count() and not (sizes % 1 > 0).any():
        notes.append(
            f"{target} exceeds {exposure} in row {table.rows.filter(is_over)[0]} and "
            f"{is_over.sum() - 1:,} others, so it is modelled as events that one person can have "
            "several of. If it counts people, correct those rows."
        )
    if lacking := (sizes.is_null() & text.is_not_null() & is_hidden).sum():
        notes.append(f"Suppressed counts with no {exposure} get a rate only: {lacking:,}.")
    if not ((sizes > 0) & (counts.is_not_null() | is_hidden)).any():
        raise InputError(f"No row of {table.name} has both {target} and {exposure}.")
    return Counts(counts.to_numpy(), censored, sizes.to_numpy())


def _numbers(table: Table, column: str, skipped: pl.Series) -> pl.Series:
    numbers = table.numbers_or_null(column).set(skipped, None)
    is_gap = table.is_missing(column) | table.frame[column].str.contains(_ABSENT) | skipped
    if (is_word := numbers.is_null() & ~is_gap).any():
        word = table.frame[column].filter(is_word)[0][:40]
        table.reject(
            is_word,
            column,
            f"a number is needed. If this marks an unknown value, give --missing {word!r}. If it "
            f"hides a small count, give its range: --suppressed {word + '=1-9'!r}.",
        )
    return numbers


def _ranges(table: Table, target: str, suppressed: str | None, notes: list[str]) -> Floats:
    text = table.frame[target]
    ranges = np.full((len(text), 2), np.nan)
    has_zeros = (table.numbers_or_null(target) == 0).any()
    is_marked = text.str.contains(f"{_WORD}|{_SYMBOL}").fill_null(False)
    if suppressed is None:
        table.reject(
            is_marked,
            target,
            "a suppressed count is known to be small, so it is no gap. Say which counts the mark "
            f"stands for, as in --suppressed {int(has_zeros)}-9 for CDC WONDER's deaths.",
        )
    else:
        mark, is_named, stated = suppressed.rpartition("=")
        mark, is_named, stated = (
            ("", "", suppressed) if _range(suppressed) else (mark, is_named, stated)
        )
        if (bounds := _range(stated)) is None or bounds[0] > bounds[1]:
            raise InputError(
                f"--suppressed takes a range, such as 0-9 or X=1-4; got {suppressed!r}."
            )
        if is_named:
            is_marked = text.fill_null("").str.to_lowercase() == mark.strip().lower()
        ranges[is_marked.to_numpy()] = bounds
        if not (is_marked | is_suppressed(text)).any() and text.has_nulls():
            raise InputError(
                f"No count under {target} is marked as suppressed, but some are blank. If those "
                f"are the suppressed ones, give --suppressed '={stated}'; else leave it out."
            )
        if has_zeros and is_marked.any() and not bounds[0]:
            notes.append("Some counts are published as 0, so --suppressed may start from 1.")
    written = text.filter(text.str.contains(f"{_RANGE}|{_BELOW}|{_ABOVE}") & ~is_marked).unique()
    for cell in written.sort():
        low, high = _range(cell) or (0, 0)
        table.reject((text == cell) & (low > high), target, "this range holds no count.")
        if re.match(_BELOW, cell) and has_zeros and suppressed is None and high > 0:
            low = 1
            notes.append(f"Zeros are published, so {cell!r} is read as 1 to {high:g}.")
        ranges[(text == cell).fill_null(False).to_numpy()] = low, high
    return ranges


def _range(text: str) -> tuple[float, float] | None:
    text = text.strip()
    if found := re.match(_RANGE, text):
        return float(found[1]), float(found[2])
    if found := re.match(_BELOW, text):
        return 0, float(found[2]) - (not found[1])
    found = re.match(_ABOVE, text)
    return (float(found[2]) + (not found[1]), np.inf) if found else None


def count_options(table: Table, target: str, *, exposure: str | None = None, is_count: bool) -> str:
    """The options that would model this table's counts, with its own columns where names tell."""

    def column(pattern: str, otherwise: str) -> str:
        found = [name for name in table.frame.columns if re.fullmatch(f"(?i){pattern}", name)]
        return found[0] if found else otherwise

    count = target if is_count else column("deaths|cases|counts?|births|events|observed", "COUNT")
    exposure = exposure or column(r"pop(ulation)?|exposure|expected|person.years", "POPULATION")
    options = [f"--target {_quoted(count)} --exposure {_quoted(exposure)}"]
    text = table.frame[count if count in table else target]
    if text.str.contains(_WORD).any():
        options.append(f"--suppressed {int(count in table and (text == '0').any())}-9")
    return " ".join(options)


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[\w.]+", name) else f'"{name}"'


def refuse_suppressed_target(table: Table, target: str, missing: Sequence[str]) -> None:
    """A value withheld for being small would be filled in, from the others, as a large one."""
    text, numbers = table.frame[target], table.numbers_or_null(target)
    is_hidden = text.str.contains(f"{_WORD}|^(?i:unreliable)$").fill_null(False)
    if numbers.count():  # else the ranges are classes, such as age groups
        is_hidden |= is_suppressed(text)
    is_count = bool((numbers % 1 == 0).all()) and "rate" not in target.lower()
    advice = count_options(table, target, is_count=is_count and bool(numbers.count()))
    # A rate may also be left blank, where the count beside it is marked or is small.
    is_gap, columns = numbers.is_null(), table.frame.drop("id", target)
    withheld = {column.name: _withheld(column, is_gap) for column in columns}
    others = {}
    if any(
        rows.any() or (table.is_missing(name) & is_gap).any() for name, rows in withheld.items()
    ):
        for name in columns.columns:
            with suppress(InputError):  # which is raised again if the column is to be used
                others[name] = table.numbers_or_null(name).to_numpy()
    for count, exposure in numerators(others, numbers.to_numpy()).items():
        if withheld[count].any():
            is_hidden |= withheld[count]
            advice = count_options(table, count, exposure=exposure, is_count=True)
        elif not is_hidden.any():
            refuse_small_blanks(table, count, exposure, missing)
    table.reject(
        is_hidden,
        target,
        "this value was withheld because its count is small. It is not missing at random, and "
        f"filled in from the others it would be far too large. Model the counts with `{advice}`.",
    )


def _withheld(text: pl.Series, is_gap: pl.Series) -> pl.Series:
    """The gaps at which a count is suppressed, or all if it is lower at each than elsewhere."""
    counts, gaps = text.cast(float, strict=False).to_numpy(), is_gap.to_numpy()
    # Zeros are often published, however small the counts that are not.
    published = counts[~gaps & (counts > 0)]
    if gaps.sum() >= 2 and len(published) and counts[gaps].max() < published.min():
        return is_gap
    return is_gap & is_suppressed(text) if np.isnan(counts[gaps]).any() else is_gap & False


def refuse_small_blanks(table: Table, count: str, exposure: str, missing: Sequence[str]) -> None:
    """Reading a column as numbers turns Suppressed into a blank, which looks like a random gap.

    It shows when the smallest counts never occur, and the blanks are in the smaller areas.
    """
    counts, sizes = (table.numbers_or_null(name).to_numpy() for name in (count, exposure))
    published, blank = (counts > 0) & (sizes > 0), np.isnan(counts) & (sizes > 0)
    low, high = int((counts == 0).any()), counts[published].min(initial=np.inf) - 1
    if "" in missing or not blank.any() or not 2 <= high <= _MOST_SUPPRESSED:
        return
    from scipy.stats import mannwhitneyu  # slow to import

    if mannwhitneyu(sizes[blank], sizes[published], alternative="less").pvalue > 1e-3:
        return
    options = count_options(table, count, exposure=exposure, is_count=True)
    stated = f"{table.frame[count].filter(blank)[0] or ''}={low}-{high:g}"
    table.reject(
        pl.Series(blank),
        count,
        f"the gaps are in small areas, and no count from 1 to {high:g} is published, so they look "
        f"suppressed. If so, model them with `{options} --suppressed '{stated}'`. If they are "
        "unknown for another reason, give --missing ''.",
    )


def refuse_hidden_rows(table: Table, counts: Counts) -> None:
    """CDC WONDER leaves out the rows with small counts, unless it is asked to show them."""
    notes = " ".join(table.footnotes)
    hides_small = re.search(
        r"(?i)Show Suppressed[\w ]*: False|Rows with suppressed \w+ are hidden", notes
    )
    hides_zeros = re.search(r"(?i)Show Zero Values: False|Rows with zero \w+ are hidden", notes)
    least = np.nanmin(np.r_[counts.values, counts.censored[:, 1]])
    if (hides_small and least < 15) or (hides_zeros and np.nanmin(np.r_[counts.values, 9]) < 5):
        raise InputError(
            f"The notes under {table.name} say that it leaves out rows with small counts, which "
            "would make every rate too high. Export it again with Show Zero Values and Show "
            "Suppressed Values ticked."
        )
