"""The options for reading, and the target and features that they pick from the node table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypedDict

import numpy as np
import polars as pl

from foregraph.arguments import as_list
from foregraph.errors import InputError
from foregraph.nodes.data.bounds import target_bounds
from foregraph.nodes.data.columns import ColumnReader
from foregraph.nodes.data.counts import (
    is_suppressed,
    read_counts,
    refuse_hidden_rows,
    refuse_small_blanks,
)
from foregraph.nodes.data.derived import parts_of_counts
from foregraph.nodes.data.target import Target
from foregraph.run import log
from foregraph.tables.covariates import CovariateEncoder, Values
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource
from foregraph.tables.table import Table


class Reading(TypedDict, total=False):
    """How to read the inputs. `predict`, `compare` and `simulate` take these as keywords.

    Attributes:
        classes: the target is a class, not a number.
        features: a long table, `id,feature,value`, of features that are mostly zero.
        shapes: polygons or points, as a file or a GeoDataFrame: for maps, and for their centres.
        coordinates: the two columns that place each node, such as ["longitude", "latitude"].
        covariates: the only columns to use as features. By default all that can be are used.
        reference: the level that a category's others are compared with, as in {"state": "OH"}.
            By default it is the first in sorted order that has a label.
        ignore: columns not to use.
        where: keep the rows that have these values, such as {"Year": 2008}.
        missing: text that marks an unknown value, such as "Unknown".
        bounds: the target's least and greatest possible values, with None for no limit. By
            default they follow from its kind: a rate is not negative, nor a percentage above 100.
        exposure: the column of populations or expected numbers. The target is then a count.
        suppressed: the counts that the word Suppressed stands for, such as "0-9"; or "X=1-4".
        time: the column of periods, in a table that has a row for each node and period.
        weights: what the edges' values are: "strength", "distance" or "none".
        contiguity: polygons are neighbours if they share a point ("queen") or a side ("rook").
    """

    classes: bool
    features: TableSource | None
    shapes: TableSource | None
    coordinates: Sequence[str] | None
    covariates: Sequence[str] | None
    reference: Mapping[str, object]
    ignore: Sequence[str]
    where: Mapping[str, object]
    missing: Sequence[str]
    bounds: Sequence[float | None] | None
    exposure: str | None
    suppressed: str | None
    time: str | None
    weights: str | None
    contiguity: str
    options: TableOptions | None


def chosen_columns(encoder: CovariateEncoder | None, reading: Reading) -> list[str] | None:
    """The features that a saved model or the user asks for."""
    if encoder is None:
        covariates = reading.get("covariates")
        return None if covariates is None else as_list(covariates)
    if needed := sorted(encoder.levels.keys() & as_list(reading.get("ignore"))):
        raise InputError(f"The saved model needs {needed[0]}. To ignore it, fit a new model.")
    if reading.get("reference"):
        raise InputError(
            "A saved model keeps its reference levels. To change one, fit a new model."
        )
    return list(encoder.levels)


def with_gaps(
    table: Table, target: str, missing: Sequence[str], is_count: bool, is_class: bool
) -> Table:
    """Blank the cells that are marked as `missing`, and add the target if the table lacks it."""
    frame, cells = table.frame, pl.exclude("id")
    if marks := [mark.strip().lower() for mark in missing]:
        frame = frame.with_columns(pl.when(~cells.str.to_lowercase().is_in(marks)).then(cells))
        # The number -999 may be written -999.0, and only its column says whether 999,000 is 999.
        codes = pl.Series(marks).cast(float, strict=False).drop_nulls()
        digits = [f"{abs(code):.15g}".partition(".")[0] for code in codes]
        for column in frame.drop("id") if digits else ():
            if column.str.contains_any(digits).any():
                numbers = replace(table, frame=frame).numbers_or_null(column.name)
                is_code = numbers.is_in(codes.implode()).fill_null(False)
                frame = frame.with_columns(column.set(is_code, None))
    if target not in table:
        frame = frame.with_columns(pl.lit(None, pl.String).alias(target))
    elif missing and is_count:  # a suppressed count is no gap, even if it is called one
        text = table.frame[target]
        frame = frame.with_columns(frame[target].zip_with(~is_suppressed(text), text))
    elif is_class:
        text = table.frame[target]
        frame = frame.with_columns(text.zip_with(_other_cases(text, missing), frame[target]))
    return replace(table, frame=frame)


def _other_cases(classes: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Where a class differs only in letter case from a gap that was named, as Na does from NA."""
    is_named, folded = classes.is_in(list(missing)), classes.str.to_lowercase()
    is_other = (folded.is_in(folded.filter(is_named).implode()) & ~is_named).fill_null(False)
    if is_other.any():
        word = classes.filter(is_other)[0]
        log.warning(f"In {classes.name}, {word!r} is a class. If not, add --missing {word!r}.")
    return is_other


def read_target(
    columns: ColumnReader, name: str, known_classes: list[str], reading: Reading
) -> Target:
    table, exposure, stated = columns.table, reading.get("exposure"), reading.get("bounds")
    is_class = bool(reading.get("classes") or known_classes)
    if is_class and (exposure or reading.get("time") or stated):
        raise InputError("--exposure, --time and --bounds need a numeric target, not classes.")
    if is_class:
        return Target(name, *columns.classes(name, known_classes, bool(reading.get("missing"))))
    if exposure:
        if stated:
            raise InputError("Counts have their own bounds. Leave out --bounds.")
        counts = read_counts(table, name, exposure, reading.get("suppressed"), columns.notes)
        refuse_hidden_rows(table, counts)
        if np.isnan(counts.censored).all():
            refuse_small_blanks(table, name, exposure, as_list(reading.get("missing")))
        return Target(name, counts.values, counts=counts)
    if reading.get("suppressed"):
        raise InputError("--suppressed is for counts. Name their population too: --exposure COLUMN")
    values = columns.numeric_target(name)
    return Target(name, values, bounds=target_bounds(table, name, values, stated, columns.notes))


def read_features(
    columns: ColumnReader,
    target: Target,
    chosen: list[str] | None,
    encoder: CovariateEncoder | None,
    reading: Reading,
    for_gaps: bool,
) -> tuple[dict[str, Values], pl.Series | None]:
    """The features, and what to call each row's node."""
    table, time, gaps = columns.table, reading.get("time"), pl.Series(np.isnan(target.values))
    unused = {"id", target.name, *as_list(reading.get("ignore"))}
    candidates = [column for column in table.frame.columns if column not in unused]
    if chosen is None:
        leaks = target.beside_counts(table, [c for c in candidates if c != reading.get("exposure")])
        unused |= {*leaks, reading.get("exposure") or ""}
        if time:
            unused |= {time, f"{time} Code", time.removesuffix(" Code")}  # CDC WONDER gives both
            unused.update(columns.node_names(candidates))
        usable = [column for column in candidates if column not in unused]
        # The spatial field stands in for states and the like, and needs no term for each.
        levels = 10 if time or target.counts else 100
        features = columns.usable_features(usable, gaps, for_gaps=for_gaps, max_levels=levels)
        if target.counts:
            leaks += parts_of_counts(features, target.values, target.counts.exposure)
            features = {name: values for name, values in features.items() if name not in leaks}
    else:
        leaks, wanted = [], [column for column in candidates if column in chosen]
        features = columns.features(wanted, encoder.levels if encoder else {}, gaps)
    if encoder:
        columns.notes += encoder.unseen_notes(features)
    elif leaks := leaks + target.leaks(table, features):
        columns.notes.append(target.leak_note(table, leaks, chosen or ()))
        features = {name: values for name, values in features.items() if name not in leaks}
    columns.refuse_partial_numbers(features)
    return features, columns.names([c for c in candidates if c not in (*features, *leaks, time)])
