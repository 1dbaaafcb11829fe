"""The page that describes a corpus."""

from collections.abc import Mapping

import polars as pl

from foregraph.corpus.report.charts import degree_chart, formation_chart, path_chart
from foregraph.report.page import render
from foregraph.run import RunRecord


def description_page(
    tables: Mapping[str, pl.DataFrame],
    counts: Mapping[str, int | float | None],
    span: tuple[str, str],
    notes: list[str],
    run: RunRecord,
    caption: str,
) -> str:
    charts = {
        "formation": formation_chart(tables["formation"]),
        "degrees": degree_chart(tables["distribution"], "kind"),
        "paths": path_chart(tables["paths"]),
    }
    return render(
        "corpus/report/templates/description.html",
        tables=tables,
        charts=charts,
        counts=counts,
        span=span,
        notes=notes,
        run=run,
        caption=caption,
    )
