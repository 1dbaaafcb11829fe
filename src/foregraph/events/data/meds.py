"""Health records in the Medical Event Data Standard: `subject_id,time,code[,numeric_value]`."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from foregraph.arrays import Floats
from foregraph.errors import InputError
from foregraph.events.data.encoding import MOST_LEVELS, Encoding
from foregraph.events.data.follow_up import EventTables
from foregraph.events.data.histories import CovariateValues
from foregraph.events.data.timescale import Timescale
from foregraph.files import is_path
from foregraph.tables.durations import DAYS_PER_YEAR
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource, read_table
from foregraph.tables.table import Table
from foregraph.wording import abridged

BIRTH, DEATH, VALUE, AGE = "MEDS_BIRTH", "MEDS_DEATH", "numeric_value", "age"
_NAMES = {"sequence": "subject_id", "type": "code"}
_MOST_STATIC = 50


def _shards(folder: Path) -> list[Path]:
    """A data set keeps them under data/, beside metadata/, whose Parquet files are no records."""
    return sorted((folder / "data" if (folder / "data").is_dir() else folder).rglob("*.parquet"))


def is_meds(source: TableSource) -> bool:
    """Whether this is a folder of Parquet files, or a Parquet file or frame with MEDS's columns."""
    columns = getattr(source, "column_names", getattr(source, "columns", ()))
    if is_path(source):
        if Path(source).is_dir():
            return bool(_shards(Path(source)))
        try:
            is_parquet = str(source).lower().endswith(".parquet")
            columns = pl.read_parquet_schema(Path(source)) if is_parquet else ()
        except (OSError, pl.exceptions.PolarsError):
            return False  # the reader of tables says what is wrong with it
    return {*_NAMES.values(), "time"} <= set(columns) and "sequence" not in columns


def meds_options(options: TableOptions | None) -> TableOptions:
    options = options or TableOptions()
    return replace(options, columns=_NAMES | dict(options.columns))


@dataclass(frozen=True)
class Meds:
    """The rows that are events, and those that describe a subject."""

    events: Table
    static: Table
    births: Table

    @classmethod
    def read(
        cls, source: TableSource, named: list[str], options: TableOptions, notes: list[str]
    ) -> "Meds":
        is_folder = is_path(source) and Path(source).is_dir()
        columns = ["sequence", "time", "type"], [VALUE, *named]
        parts = [
            read_table(part, *columns, options=options, allow_empty=is_folder, name="events")
            for part in (_shards(Path(source)) if is_folder else [source])
        ]
        table = parts[0]
        if is_folder:
            table = replace(
                table,
                name=f"{source} (its files in turn)",
                frame=pl.concat([part.frame for part in parts], how="diagonal"),
                rows=1 + pl.int_range(sum(map(len, parts)), eager=True),
                checksums={k: v for part in parts for k, v in part.checksums.items()},
            )
        is_static, is_birth = table.frame["time"].is_null(), table.text("type") == BIRTH
        events = table.filter(~is_static & ~is_birth)
        if not len(events):
            raise InputError(f"{table.name} has no rows with a time, other than births.")
        if (is_late := _after_death(events)).any():
            notes.append(
                f"{is_late.sum():,} records come after their subject's {DEATH}, and are left out. "
                f"The first is row {events.rows.filter(is_late)[0]}."
            )
            events = events.filter(~is_late)
        return cls(events, table.filter(is_static & ~is_birth), table.filter(is_birth & ~is_static))

    @property
    def values(self) -> Floats | None:
        """Each event's number, or NaN."""
        return self.events.numbers(VALUE, gaps=True).to_numpy() if VALUE in self.events else None

    def covariates(
        self, tables: EventTables, entry: Floats, fitted: Encoding | None, notes: list[str]
    ) -> dict[str, CovariateValues]:
        """The age at entry, and the static rows.

        Codes such as GENDER//F are levels of a category, if no subject has two of them. Any other
        code is a covariate of its own: its number, or 1 for those who have it.
        """
        everyone = pl.DataFrame({"sequence": pl.Series(tables.ids.tolist(), dtype=pl.String)})
        found: dict[str, pl.Series] = {}

        def by_subject(rows: pl.DataFrame, column: str) -> pl.Series:
            rows = rows.drop_nulls(column).unique(["sequence", column], maintain_order=True)
            if len(differing := rows.filter(pl.col("sequence").is_duplicated())):
                notes.append(
                    f"{differing['type'][0]} is taken as unknown where a subject's rows disagree "
                    f"on it: {abridged(differing['sequence'].unique().sort().to_list())}."
                )
            rows = rows.unique("sequence", keep="none")
            return everyone.join(rows, "sequence", "left", maintain_order="left")[column]

        if len(self.births) and (days := tables.scale.unit_days):
            born = self.births.frame.with_columns(born=tables.scale.read(self.births, "time"))
            lived = (pl.Series(entry) - by_subject(born, "born")) / tables.scale.factor
            found[AGE] = lived * days / DAYS_PER_YEAR
        value = self.static.numbers(VALUE, gaps=True) if VALUE in self.static else None
        parts = pl.col("type").str.extract_groups("^(?<prefix>.+?)//(?<level>.+)$").struct.unnest()
        rows = (
            self.static.frame.select("sequence", "type", parts, value=value).unique().sort(pl.all())
        )
        for (prefix,), own in rows.group_by(pl.coalesce("prefix", "type"), maintain_order=True):
            is_category = own["level"].is_not_null().all() and own["value"].is_null().all()
            if (
                fitted.levels.get(prefix)
                if fitted
                else is_category and own["sequence"].is_unique().all()
            ):
                if fitted or own["level"].n_unique() <= MOST_LEVELS:
                    found[prefix] = by_subject(own, "level")
                else:
                    notes.append(f"The static code {prefix} has too many levels, and is left out.")
                continue
            for (code,), having in own.group_by("type", maintain_order=True):
                is_number = having["value"].is_not_null().any()
                found[code] = (
                    by_subject(having, "value")
                    if is_number
                    else by_subject(having, "type").is_not_null()
                ).cast(float)
        if fitted:
            kept = fitted.static
            for name in set(kept) - found.keys():  # a code that none of these subjects has
                kind = pl.String if fitted.levels[name] else pl.Float64
                absent = 0 if fitted.ranges.get(name) == [0, 1] else None
                found[name] = pl.repeat(absent, len(everyone), dtype=kind, eager=True)
        else:
            filled = {
                n: v.count() if v.has_nulls() or v.dtype == pl.String else (v != 0).sum()
                for n, v in found.items()
            }
            kept = sorted(sorted(found, key=lambda name: (-filled[name], name))[:_MOST_STATIC])
            if kept:
                rarer = f" {len(found) - len(kept):,} rarer ones are left out." * (
                    len(kept) < len(found)
                )
                notes.append(
                    f"Covariates from births and static rows: {abridged(kept, most=20)}.{rarer}"
                )
        return {name: _fixed(found[name]) for name in kept}


def _after_death(events: Table) -> pl.Series:
    # The standard's own timestamps have been written year first, so their text sorts as they do.
    frame = events.frame
    if "time" in events.text_columns | events.number_columns:
        frame = frame.with_columns(time=Timescale.of(events, "time", None).read(events, "time"))
    death = pl.col("time").filter(pl.col("type") == DEATH).min().over("sequence")
    return frame.select(pl.col("time") > death).to_series().fill_null(False)


def _fixed(values: pl.Series) -> CovariateValues:
    known = np.flatnonzero(values.is_not_null())
    return CovariateValues(known, np.full(len(known), -np.inf), values.drop_nulls().to_numpy())
