"""The pages of a forecast, an explanation and a review, from plain data."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from foregraph.links.data.calendar import iso
from foregraph.links.data.history import History
from foregraph.links.evaluation.backtest import Backtest
from foregraph.links.evaluation.evidence import Evidence, Paper, Support
from foregraph.links.ranking.rate import Rate
from foregraph.links.ranking.survival import Ranking
from foregraph.links.report import figures, wording
from foregraph.report.page import render
from foregraph.run import RunRecord

_KINDS_SHOWN, _ROWS_A_KIND, _REVIEW_ROWS = 6, 5, 200
# The kinds of hypothesis that researchers look for first. Others follow by their best rank.
_LEADING_KINDS = [
    ("drug", "disease"),
    ("chemical", "disease"),
    ("gene", "disease"),
    ("disease", "disease"),
]


def _page(name: str, run: RunRecord, caption: str, **context: Any) -> str:
    template = f"links/report/templates/{name}.html"
    return render(template, run=run, caption=caption, figures=figures, **context)


def _for_script(evidence: Sequence[Evidence]) -> dict[str, Any]:
    """Evidence as evidence.js reads it. A paper is stored once, and cited by its place."""
    papers: dict[Paper, int] = {}

    def side(support: Support) -> list[Any]:
        cited = [papers.setdefault(paper, len(papers)) for paper in support.papers]
        return [support.records, support.since, cited]

    pairs = [
        {
            "names": [pair.source_name, pair.target_name],
            "shared": pair.shared,
            "direct": pair.direct and side(pair.direct),
            "bridges": [
                [b.name, b.via and b.via.name, side(b.to_source), side(b.to_target)]
                for b in pair.bridges
            ],
        }
        for pair in evidence
    ]
    return {"pairs": pairs, "papers": list(papers)}


def _by_kind(rows: pl.DataFrame) -> dict[str, list[dict[str, Any]]]:
    """The best rows for each pair of types. A list of one kind needs no such summary."""
    kinds: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for row in rows.with_row_index().drop_nulls(["source_type", "target_type"]).to_dicts():
        ends = [(row[f"{end}_type"].lower(), row[f"{end}_name"]) for end in ("source", "target")]
        ends.sort(key=lambda end: (end[0] == "disease", end[0]))
        kind, names = zip(*ends, strict=True)
        kinds.setdefault(kind, []).append(row | {"names": names})
    order = [*(kind for kind in _LEADING_KINDS if kind in kinds), *kinds] if len(kinds) > 1 else []
    return {
        " and ".join(kind).replace("chemical", "drug or chemical", 1).capitalize(): kinds[kind][
            :_ROWS_A_KIND
        ]
        for kind in list(dict.fromkeys(order))[:_KINDS_SHOWN]
    }


def forecast_page(
    *,
    run: RunRecord,
    caption: str,
    question: str,
    source: str,
    history: History,
    table: pl.DataFrame,
    evidence: Sequence[Evidence],
    horizons: dict[str, float],
    rate: Rate,
    ranking: Ranking | None,
    generic: dict[str, list[str]],
    left_out: dict[str, int],
    backtest: Backtest | str,
    cautions: Sequence[str],
    notes: Sequence[str],
) -> str:
    """It shows the rows that have evidence. `backtest` may be the reason that there is none."""
    rows = table.head(len(evidence)).with_columns(pl.col(pl.Date).cast(pl.String))
    return _page(
        "forecast",
        run,
        caption,
        question=question,
        source=source,
        counts=wording.counts(history),
        period=(iso(history.corpus.records.day[0])[:4], iso(history.origin)),
        vocabulary=repr(history.corpus.vocabulary),
        text_share=wording.text_share(history),
        horizons=list(horizons),
        total=len(table),
        kinds=_by_kind(rows),
        listing={
            "horizons": list(horizons),
            "columns": rows.columns,
            "rows": rows.rows(),
            "hasFocus": len(run.settings["about"]) == 1 and not run.settings["about_under"],
        },
        evidence=_for_script(evidence),
        ranking=ranking,
        generic=generic,
        left_out=left_out,
        backtest=backtest,
        cautions=cautions,
        expected=wording.expected_links(rate, horizons),
        rate_chart=figures.new_links(rate, history, max(horizons.values())),
        notes=notes,
    )


def explanation_page(
    run: RunRecord, caption: str, headline: str, evidence: Evidence, notes: Sequence[str]
) -> str:
    return _page(
        "explanation",
        run,
        caption,
        headline=headline,
        pair=evidence,
        evidence=_for_script([evidence]),
        notes=notes,
    )


def review_page(
    run: RunRecord,
    caption: str,
    headline: str,
    table: pl.DataFrame,
    support: dict[int, Support],
    bands: pl.DataFrame | None,
    new: pl.DataFrame | None,
    notes: Sequence[str],
) -> str:
    """`support` is that of each row that has linked, by its place in `table`."""
    linked = [(place, table.row(place, named=True), support[place]) for place in support]
    return _page(
        "review",
        run,
        caption,
        headline=headline,
        horizon=run.settings["horizon"],
        linked=linked[:_REVIEW_ROWS],
        total=len(linked),
        bands=bands,
        new=new,
        most=_REVIEW_ROWS,
        notes=notes,
    )
