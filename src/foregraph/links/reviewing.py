"""`links review`: what became of an earlier forecast, and what is new on its list."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from foregraph.arrays import Floats
from foregraph.corpus.corpus import Corpus
from foregraph.corpus.store.folder import read_corpus
from foregraph.errors import InputError
from foregraph.files import RUN_FILE, PathLike
from foregraph.learn.model_file import MODEL_FILE
from foregraph.links.data.calendar import iso
from foregraph.links.data.concepts import Concepts
from foregraph.links.data.history import DateLike, History, read_history
from foregraph.links.data.pairs import Pairs
from foregraph.links.data.saved import forecast_record
from foregraph.links.evaluation.backtest import calibration_bands, horizon_end
from foregraph.links.evaluation.bridges import EvidenceFinder
from foregraph.links.evaluation.evidence import Support
from foregraph.links.forecasting import KNOWN_FILE, Forecast, forecast
from foregraph.links.ranking.query import Query
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord
from foregraph.tables.dates import day_number, parse_day
from foregraph.tables.durations import duration_days
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource, read_table
from foregraph.tables.table import Table

if TYPE_CHECKING:
    from foregraph.report.charts import Chart

_PAPERS_CITED = 5


@dataclass(kw_only=True, repr=False)
class Review(Result):
    """`table` is the forecast's, with `linked_on`, `papers` and the first few `paper_ids`.

    Attributes:
        calibration: links predicted and observed so far, by band of ranks; None if it is too soon.
        new: the rows of today's list, for the same query, that the forecast did not have.
        support: the papers behind each row that has linked, by its place in the table.
    """

    table_file = "review.csv"
    files = (table_file, "new.csv", REPORT_FILE)
    headline: str
    calibration: pl.DataFrame | None
    new: pl.DataFrame | None
    support: dict[int, Support]
    notes: list[str]

    def summary(self) -> str:
        return "\n".join([self.headline, *self.notes])

    def plot(self) -> "Chart":
        from foregraph.links.report.charts import calibration

        if self.calibration is None or self.calibration.is_empty():
            raise InputError("The forecast cannot be scored yet, so there is nothing to plot.")
        return calibration(self.calibration)

    def report(self) -> str:
        from foregraph.links.report.pages import review_page

        parts = self.table, self.support, self.calibration, self.new, self.notes
        return review_page(self.run, self.caption, self.headline, *parts)

    def extra_tables(self) -> dict[str, pl.DataFrame | None]:
        return {"new.csv": self.new}


def review(
    folder: PathLike,
    data: Corpus | TableSource,
    *,
    as_of: DateLike | None = None,
    options: TableOptions | None = None,
) -> Review:
    """Check a saved forecast against the data as they are now, and ask its query again.

    Args:
        folder: where the forecast was saved.
        data: the corpus or edge table, with what has been added since.
    """
    run, folder = RunRecord("links review"), Path(folder)
    with run.stage("Reading the data"):
        settings, origin = _earlier_run(folder)
        columns = [f"p_{horizon}" for horizon in settings["horizons"]]
        named = ["source", "target", "source_name", "target_name", *columns]
        rows = read_table(folder / Forecast.table_file, named)
        corpus, least = read_corpus(data, options), settings.get("min_papers", 1)
        history = read_history(
            corpus, as_of=as_of, links_from=settings["links_from"], options=options
        )
    with run.stage("Finding the papers"):
        # A last period that is not yet whole cannot be scored, but its links have been made.
        latest = replace(history, origin=int(history.corpus.records.day[-1]), min_papers=least)
        pairs, notes = _pairs_now(rows, Concepts(latest.present), folder)
        table, support = _outcomes(rows, columns, pairs, latest, origin)
        # Papers that were indexed late, or added since, may predate the forecast.
        links = history.corpus.links.between(-np.inf, origin)
        was_linked = pairs.isin(Pairs.of_edges(links))
        was_linked |= table[columns[0]].is_null().to_numpy()
        is_scored = ~was_linked & (pairs.u != pairs.v)
        linked = int(is_scored[list(support)].sum())
        headline = (
            f"{linked:,} of the {len(table):,} pairs forecast on {iso(origin)} have linked since."
        )
        bands = None
        if history.origin > origin:
            bands, sentence = _against_prediction(
                table.filter(is_scored)[columns], pairs[is_scored], latest, origin, history.origin
            )
            headline = f"{headline} {sentence}"
        else:
            notes.append("The data hold no whole period after the forecast, so it is not scored.")
        if was_linked.any():
            notes.append(
                f"{was_linked.sum():,} of the pairs were linked before the forecast, and are not "
                "scored."
            )
    new = None
    if not (folder / MODEL_FILE).exists():
        notes.append(f"{folder} has no {MODEL_FILE}, so the query is not asked again.")
    elif history.origin > origin and not settings.get("pairs_given"):
        with run.stage("Asking the query again"):
            try:
                new = _new_rows(folder, settings, corpus, as_of, options, pairs, latest)
                since = iso(history.origin)
                notes.append(f"From {since}, the same query lists {len(new):,} new pairs.")
            except InputError as error:
                notes.append(f"The query could not be asked again. {error}")
    run.settings = {"forecast": str(folder), "horizon": settings["horizons"][0], "as_of": as_of}
    run.inputs = rows.checksums | corpus.checksums
    run.summary = {
        "origin": iso(origin),
        "linked": linked,
        "calibration": None if bands is None else bands.to_dict(as_series=False),
        "notes": notes,
    }
    return Review(
        table=table,
        run=run,
        headline=headline,
        calibration=bands,
        new=new,
        support=support,
        notes=notes,
    )


def _earlier_run(folder: Path) -> tuple[dict[str, Any], int]:
    """A forecast's settings and its origin."""
    if (record := forecast_record(folder)) and "origin" in record.get("summary", {}):
        origin = parse_day(record["summary"]["origin"], "The forecast's origin", None)
        return record["settings"], day_number(origin)
    raise InputError(
        f"{folder} has no {RUN_FILE} of `foregraph links forecast`. Give that command's --out "
        "folder first, and then the data."
    )


def _pairs_now(rows: Table, concepts: Concepts, folder: Path) -> tuple[Pairs, list[str]]:
    """The rows in today's numbers. One whose concept has gone is (0, 0), which is never linked."""
    source, target = (concepts.numbers(rows.text(end)) for end in ("source", "target"))
    is_lost = (source.is_null() | target.is_null()).to_numpy()
    if is_lost.all():
        raise InputError(f"The data have none of the pairs' concepts. Was {folder} made from them?")
    ends = (np.where(is_lost, 0, end.fill_null(0).to_numpy()) for end in (source, target))
    note = (
        f"{is_lost.sum():,} rows have a concept that the data no longer hold, and are not scored."
    )
    return Pairs.of(*ends), concepts.notes() + [note] * bool(is_lost.any())


def _outcomes(
    rows: Table, columns: list[str], pairs: Pairs, latest: History, origin: int
) -> tuple[pl.DataFrame, dict[int, Support]]:
    links = latest.corpus.links
    places = np.flatnonzero(pairs.isin(Pairs.of_edges(links)))
    linked = np.c_[pairs.u, pairs.v][places].tolist()
    cited = EvidenceFinder(latest.present).first_records(linked, _PAPERS_CITED)
    support = dict(zip(places.tolist(), cited, strict=True))
    found = pl.DataFrame(
        [
            (place, of.since, of.records, "; ".join(p.id for p in of.papers if p.id) or None)
            for place, of in support.items()
        ],
        {"place": pl.UInt32, "linked_on": pl.String, "papers": pl.Int64, "paper_ids": pl.String},
        orient="row",
    )
    numeric = [*columns, *(name for name in ("expected_wait_years", "lift") if name in rows)]
    table = rows.frame.with_columns(rows.numbers(name, gaps=True).alias(name) for name in numeric)
    table = table.with_row_index("place").join(found, on="place", how="left", maintain_order="left")
    table = table.drop("place").with_columns(pl.col("papers").fill_null(0))
    if latest.min_papers > 1:
        taken = latest.new_links(origin, origin, latest.origin)
        days, keys = pl.Series(taken.day).cast(pl.Date), Pairs.of_edges(taken).keys
        on = pl.Series(pairs.keys).replace_strict(keys, days, default=None, return_dtype=pl.Date)
        table = table.with_columns(taken_up_on=on)
    return table, support


def _against_prediction(
    table: pl.DataFrame, pairs: Pairs, latest: History, origin: int, now: int
) -> tuple[pl.DataFrame, str]:
    """`table` has the pairs' probabilities, a column a horizon.

    They are scored up to the last whole period's end, or the longest horizon's if that has passed.
    """
    lengths = {name: duration_days(name[2:]) / latest.step.length for name in table.columns}
    ends = {horizon_end(origin, latest.step, steps): name for name, steps in lengths.items()}
    until, days = min(now, max(ends)), sorted(ends)
    chances = _chance_by(table.select(ends[day] for day in days).to_numpy(), [origin, *days], until)
    links = latest.new_links(origin, origin, until)
    hits = pairs.isin(Pairs.of_edges(links))
    kind = "links" if latest.min_papers == 1 else f"links of {latest.min_papers} papers"
    sentence = f"Up to {iso(until)}, {chances.sum():,.1f} {kind} were predicted"
    sentence += f" and {hits.sum():,} made"
    if len(hits) > 100:
        sentence += f"; in the top 100, {chances[:100].sum():.1f} and {hits[:100].sum()}"
    return calibration_bands(chances, hits), f"{sentence}."


def _chance_by(chances: Floats, days: list[int], day: int) -> Floats:
    """From the probabilities by each of `days` but the first, with a constant hazard between."""
    weights = [np.interp(day, days, unit) for unit in np.eye(len(days))[1:]]
    by_then: Floats = -np.expm1(np.log1p(-np.minimum(chances, 1 - 1e-9)) @ weights)
    return by_then


def _new_rows(
    folder: Path,
    settings: dict[str, Any],
    corpus: Corpus,
    as_of: DateLike | None,
    options: TableOptions | None,
    earlier: Pairs,
    latest: History,
) -> pl.DataFrame:
    """The saved model answers the same query, so that only the data have changed."""
    query = {field.name: settings[field.name] for field in fields(Query) if field.name in settings}
    query["skip_unknown"] = True
    # The options describe the user's files. This one is foregraph's own.
    known = folder / KNOWN_FILE
    today = forecast(
        corpus,
        **query,
        known=read_table(known, ["source", "target"]).frame if known.exists() else None,
        horizons=settings["horizons"],
        model=folder / MODEL_FILE,
        links_from=settings["links_from"],
        as_of=as_of,
        backtest=False,
        options=options and replace(options, columns={}),
    ).table
    concepts = Concepts(latest.present)
    listed = Pairs.of(*(concepts.numbers(today[end]).to_numpy() for end in ("source", "target")))
    return today.with_row_index("rank", 1).filter(~listed.isin(earlier))
