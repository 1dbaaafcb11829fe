"""SemMedDB's PREDICATION and CITATIONS tables, as CSV with backslash escapes."""

import csv
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path

import polars as pl

from foregraph.corpus.formats.batch import BATCH_RECORDS, SEMMEDDB, Batch, is_pmid, keep, text_frame
from foregraph.corpus.formats.dates import first_public
from foregraph.errors import InputError
from foregraph.tables.content import record_lines
from foregraph.tables.dates import AmbiguousDateError, iso_dates, parse_dates
from foregraph.tables.options import TableOptions

# PREDICATION's columns from the third to the twelfth; some releases have 12 and some 15.
_PREDICATION = (
    *("paper", "relation"),
    *("source", "source_name", "source_type", "source_novelty"),
    *("target", "target_name", "target_type", "target_novelty"),
)


def _blocks(path: Path, widths: Collection[int], encoding: str | None) -> Iterator[list[list[str]]]:
    lines = record_lines(path, encoding)
    first = next(lines, "")
    separator = max(",\t;", key=first.count)
    # \N is null, and without its backslash it would be the letter N.
    plain = (line.replace(separator + "\\N", separator) for line in chain([first], lines))
    reader = csv.reader(
        plain, delimiter=separator, escapechar="\\", skipinitialspace=True, strict=True
    )

    def rows() -> Iterator[list[str]]:
        allowed = widths
        try:
            for row in filter(any, reader):
                if len(row) not in allowed:
                    raise csv.Error(f"{len(row)} cells, and not {' or '.join(map(str, allowed))}")
                allowed = [len(row)]
                if row[0].upper() not in ("PMID", "PREDICATION_ID"):  # a header is optional
                    yield row
        except csv.Error as error:
            raise InputError(
                f"{path}, line {reader.line_num}: the file is cut short or damaged ({error}). "
                "Get a fresh copy."
            ) from error

    remaining = rows()
    while block := list(islice(remaining, 10 * BATCH_RECORDS)):
        yield block


def read_citations(path: Path, options: TableOptions) -> Iterator[Batch]:
    for block in _blocks(path, [5], options.encoding):
        rows = text_frame(block, "id", "issn", "issue", "entered", "year")
        try:
            entries = iso_dates(parse_dates(rows["entered"], options.date_order))
        except AmbiguousDateError as error:
            raise InputError(f"{path}, column EDAT: {error}") from error
        facts = zip(rows["id"], rows["issue"].fill_null(rows["year"]), entries, strict=True)
        dated = [(pmid, first_public(issue, None, entered)) for pmid, issue, entered in facts]
        unread = entries.null_count() - rows["entered"].null_count()
        dropped = Counter({"dates of entry that could not be read": unread})
        papers = keep(
            text_frame(dated, "id", "date"), is_pmid("id"), dropped, "rows without a PMID"
        )
        yield Batch.of(SEMMEDDB, dropped, papers=papers)


def read_predications(
    path: Path, options: TableOptions, *, keep_negated: bool = False
) -> Iterator[Batch]:
    for block in _blocks(path, [12, 15], options.encoding):
        rows = text_frame((row[2:12] for row in block), *_PREDICATION)
        rows = rows.with_columns(pl.col("relation").str.to_uppercase())
        dropped: Counter[str] = Counter()
        rows = keep(rows, is_pmid("paper"), dropped, "rows without a PMID")
        if not keep_negated:
            affirmed = ~pl.col("relation").str.starts_with("NEG_").fill_null(False)
            rows = keep(rows, affirmed, dropped, "negated relations")
        usable = pl.col("source", "target").str.contains(r"^(C\d{7}|\d*)(\|(C\d{7}|\d*))*$")
        usable = pl.all_horizontal(usable, pl.col("source", "target").str.contains(r"\d"))
        rows = keep(rows, usable, dropped, "relations without two usable concepts")
        rows = _one_concept(_one_concept(rows, "source"), "target")
        ends = pl.concat(
            rows.select(
                "paper",
                id=end,
                name=f"{end}_name",
                type=f"{end}_type",
                # Novelty says nothing of newness: 0 marks a concept such as Patients or Disease.
                generic=pl.when(pl.col(f"{end}_novelty") == "0").then(pl.lit("true")),
            )
            for end in ("source", "target")
        )
        yield Batch.of(
            SEMMEDDB,
            dropped,
            relations=rows.select("source", "target", "paper", "relation"),
            mentions=ends.select("paper", concept="id").unique(maintain_order=True),
            concepts=ends.drop("paper").group_by("id").agg(pl.all().first(ignore_nulls=True)),
        )


def _one_concept(rows: pl.DataFrame, end: str) -> pl.DataFrame:
    """Split piped ids. `C1414968|2597` is one gene under two ids; `4914|7170` is two genes."""
    ids, names = pl.col(end).str.split("|"), pl.col(f"{end}_name").str.split("|")
    rows = rows.with_columns(
        piece=pl.int_ranges(ids.list.len()), has_cui=pl.col(end).str.contains("C")
    ).explode("piece")
    rows = rows.with_columns(ids.list.get("piece"), names.list.get("piece", null_on_oob=True))
    is_cui = pl.col(end).str.starts_with("C")
    return (
        rows.filter(is_cui | (~pl.col("has_cui") & (pl.col(end) != "")))
        .with_columns(pl.when(is_cui).then(end).otherwise("Gene:" + pl.col(end)))
        .drop("piece", "has_cui")
    )
