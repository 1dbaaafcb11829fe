"""`corpus describe`: the analysis of Kim and Ning 2021, section 4.3, for any corpus."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import altair as alt
import numpy as np
import polars as pl
import scipy.sparse as sp

from foregraph.arrays import Ints
from foregraph.corpus.corpus import Corpus
from foregraph.corpus.dated import DatedCorpus, date_corpus
from foregraph.corpus.folder import read_corpus
from foregraph.errors import InputError
from foregraph.graph.adjacency import symmetric_adjacency
from foregraph.graph.structure import distance_counts, pagerank
from foregraph.report.charts import Chart, series_colour
from foregraph.report.page import render
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource
from foregraph.tables.write import write_csv

PATH_SOURCES = 100
EDGE_KINDS = ["concept–concept", "paper–concept", "paper–paper"]
_MONTHLY_UP_TO_YEARS = 12
_EXTRAS = ("degrees", "distribution", "formation", "components", "paths", "dropped")


@dataclass(kw_only=True, repr=False)
class Description(Result):
    """`table` has a row a concept, the most central first: papers, links and PageRank.

    Attributes:
        counts: nodes and edges by kind, components and the mean path length.
        degrees: the mean, spread and range of each kind of degree.
        distribution: how many concepts and papers have each degree.
        formation: the edges of each kind first seen in each month or year.
        components: how many components have each size.
        paths: how many of the sampled pairs of nodes are each distance apart.
        dropped: what each cleaning rule removed.
    """

    table_file: ClassVar[str] = "centrality.csv"
    files: ClassVar[tuple[str, ...]] = (table_file, REPORT_FILE, *(f"{n}.csv" for n in _EXTRAS))
    counts: dict[str, int | float | None]
    span: tuple[str, str]
    degrees: pl.DataFrame
    distribution: pl.DataFrame
    formation: pl.DataFrame
    components: pl.DataFrame
    paths: pl.DataFrame
    dropped: pl.DataFrame

    def summary(self) -> str:
        counts = self.counts
        edges = ", ".join(f"{counts[f'{kind} edges']:,} {kind}" for kind in EDGE_KINDS)
        lines = [
            f"{counts['papers']:,} papers and {counts['concepts']:,} concepts, "
            f"{self.span[0]} to {self.span[1]}.",
            f"Edges: {edges}.",
            f"Components: {counts['components']:,}; the largest has "
            f"{counts['largest component']:,} of the {counts['nodes']:,} nodes.",
        ]
        if counts["mean path length"] is not None:
            lines.append(f"Mean path length in it: {counts['mean path length']:.2f}.")
        if len(self.table):
            lines.append(f"Most central: {'; '.join(self.table['name'].head(5))}.")
        if len(self.dropped):
            lines += ["Left out:", *(f"{n:>10,}  {rule}" for rule, n in self.dropped.iter_rows())]
        return "\n".join(lines)

    def plot(self) -> Chart:
        """New edges over time: the paper's figure 2b."""
        kinds = self.formation["kind"].unique(maintain_order=True).to_list()
        periods = self.formation["period"].n_unique()
        is_monthly = len(self.formation) and len(self.formation["period"][0]) > 4
        start = pl.col("period").str.pad_end(10, " ").str.replace_all("   ", "-01")
        when = alt.Axis(
            format="%b %Y" if is_monthly else "%Y", tickCount=min(max(periods - 1, 1), 6)
        )
        chart: Chart = (
            alt.Chart(self.formation.with_columns(start=start))
            .mark_line(point=periods < 40)
            .encode(
                x=alt.X("start:T", title=None, axis=when, scale=alt.Scale(type="utc")),
                y=alt.Y("edges:Q", title=f"New edges a {'month' if is_monthly else 'year'}"),
                color=series_colour("kind", kinds).legend(orient="top"),
            )
        )
        return chart

    def degree_plot(self) -> Chart:
        """The degree distribution: the paper's figure 2a."""
        return degree_chart(self.distribution, "kind")

    def path_plot(self) -> Chart:
        shares = self.paths.with_columns(share=pl.col("pairs") / pl.col("pairs").sum())
        chart: Chart = (
            alt.Chart(shares, width=400, height=200)
            .mark_bar()
            .encode(
                x=alt.X("steps:O", title="Steps", axis=alt.Axis(labelAngle=0, labelOverlap=True)),
                y=alt.Y("share:Q", title="Share of pairs", axis=alt.Axis(format="%")),
            )
        )
        return chart

    def report(self) -> str:
        return render("corpus/templates/description.html", result=self, run=self.run)

    def write_extras(self, folder: Path) -> None:
        for name in _EXTRAS:
            write_csv(getattr(self, name), folder / f"{name}.csv")


def degree_chart(distribution: pl.DataFrame, series: str) -> Chart:
    """For each `series`, the share of its nodes with at least each degree, on log scales."""
    at_least = pl.col("nodes").cum_sum(reverse=True) / pl.col("nodes").sum()
    shares = distribution.with_columns(share=at_least.over(series)).filter(pl.col("degree") > 0)
    log_scale = alt.Scale(type="log", nice=False)
    chart: Chart = (
        alt.Chart(shares)
        .mark_line(interpolate="step-before", point=len(shares) < 20)
        .encode(
            x=alt.X("degree:Q", title="Degree", scale=log_scale, axis=alt.Axis(tickCount=4)),
            y=alt.Y("share:Q", title="Share with at least this degree", scale=log_scale).axis(
                format="~%", tickCount=4
            ),
            color=series_colour(
                series, shares[series].unique(maintain_order=True).to_list()
            ).legend(orient="top"),
        )
    )
    return chart


def degree_distribution(column: str, degrees: dict[str, Ints]) -> pl.DataFrame:
    """How many nodes of each named set have each degree."""
    return pl.concat(
        pl.Series("degree", values, pl.Int64)
        .value_counts(name="nodes")
        .sort("degree")
        .select(pl.lit(name).alias(column), "degree", "nodes")
        for name, values in degrees.items()
    )


def dated_graph(corpus: Corpus, links_from: str | None) -> DatedCorpus:
    """A clean corpus with at least one node. It need have no links yet."""
    if links_from is None and not len(corpus.tables[corpus.links_from]):
        other = "mentions" if corpus.links_from == "relations" else "relations"
        if not len(corpus.tables[other]):
            raise InputError(
                f"The corpus has {len(corpus.papers):,} papers and no concepts, so it has no graph "
                "yet. Tag them: foregraph corpus import FILE --vocabulary NAMES --out DIR"
            )
        corpus = replace(corpus, links_from=other)
    dated = date_corpus(corpus, links_from=links_from)
    if not len(dated.papers) + len(dated.concepts):
        raise InputError(
            f"None of the corpus's {len(corpus.papers):,} papers has a date. Import another file "
            "with their PMIDs, or run `foregraph corpus fill`."
        )
    return dated


def describe(
    data: Corpus | TableSource,
    *,
    links_from: str | None = None,
    seed: int = 0,
    options: TableOptions | None = None,
) -> Description:
    """Count and measure the graph of a corpus's papers and concepts, after cleaning."""
    run = RunRecord("corpus describe", seed)
    with run.stage("Reading the corpus"):
        corpus = read_corpus(data, options)
        dated = dated_graph(corpus, links_from)
    run.inputs, run.settings = corpus.checksums, {"links_from": dated.links_from}
    with run.stage("Measuring the graph"):
        graph = dated.whole_graph()
        degree = np.diff(graph.indptr)
        by_kind = {
            "concepts": degree[: len(dated.concepts)],
            "papers": degree[len(dated.concepts) :],
        }
        concepts = _centrality(dated)
        sizes, paths = _components_and_paths(graph, np.random.default_rng(seed))
        formation = _formation(dated)
    edges = (len(dated.links), dated.mentions.nnz, len(dated.citations))
    counts: dict[str, int | float | None] = {
        "nodes": len(degree),
        **{kind: len(values) for kind, values in by_kind.items()},
        **{f"{kind} edges": count for kind, count in zip(EDGE_KINDS, edges, strict=True)},
        "components": len(sizes),
        "largest component": int(sizes.max()),
        "mean path length": (
            float(np.average(paths["steps"], weights=paths["pairs"])) if len(paths) else None
        ),
    }
    run.summary = counts | {"dropped": dated.dropped}
    return Description(
        table=concepts,
        run=run,
        counts=counts,
        span=_span(dated),
        degrees=_degree_statistics(
            {
                "degree of a node": degree,
                "degree of a concept": by_kind["concepts"],
                "degree of a paper": by_kind["papers"],
                "links of a concept": concepts["links"].to_numpy(),
                "papers of a concept": concepts["papers"].to_numpy(),
                "concepts of a paper": np.diff(dated.mentions.indptr),
            }
        ),
        distribution=degree_distribution("kind", by_kind),
        formation=formation,
        components=pl.Series("size", sizes).value_counts(name="components").sort("size").reverse(),
        paths=paths,
        dropped=pl.DataFrame(
            list(dated.dropped.items()), {"rule": pl.String, "rows": pl.Int64}, orient="row"
        ),
    )


def _span(dated: DatedCorpus) -> tuple[str, str]:
    """The first and the last year."""
    days = np.concatenate([dated.paper_day, dated.records.day])
    first, last = np.array([days.min(), days.max()], "datetime64[D]").astype("datetime64[Y]")
    return str(first), str(last)


def _centrality(dated: DatedCorpus) -> pl.DataFrame:
    links = symmetric_adjacency(dated.links.source, dated.links.target, len(dated.concepts))
    return dated.concepts.select(
        "id",
        "name",
        "type",
        papers=np.bincount(dated.mentions.indices, minlength=len(dated.concepts)),
        links=np.diff(links.indptr),
        pagerank=pagerank(links) if len(dated.concepts) else np.empty(0),
    ).sort("pagerank", descending=True, maintain_order=True)


def _degree_statistics(degrees: dict[str, Ints]) -> pl.DataFrame:
    rows = [
        (name, values.mean(), values.std(), values.min(), np.median(values), values.max())
        for name, values in degrees.items()
        if values.any()
    ]
    schema = {"measure": str, "mean": float, "sd": float, "min": int, "median": float, "max": int}
    return pl.DataFrame(rows, schema, orient="row")


def _components_and_paths(
    graph: sp.csr_array, random: np.random.Generator
) -> tuple[Ints, pl.DataFrame]:
    # In a symmetric graph strong components are the components, and need no transposition.
    _, labels = sp.csgraph.connected_components(graph, connection="strong")
    sizes = np.bincount(labels)
    sources = random.permutation(np.flatnonzero(labels == sizes.argmax()))[:PATH_SOURCES]
    counts = distance_counts(graph, sources)
    return sizes, pl.DataFrame({"steps": np.arange(len(counts)), "pairs": counts})[1:]


def _formation(dated: DatedCorpus) -> pl.DataFrame:
    """New edges by month, or by year where the span is long or the dates are not that precise."""
    mention_days = np.repeat(dated.paper_day, np.diff(dated.mentions.indptr))
    days = dict(zip(EDGE_KINDS, [dated.links.day, mention_days, dated.citations.day], strict=True))
    first, last = map(int, _span(dated))
    by_year = np.count_nonzero(dated.records.precision == 0)
    # Papers dated by year alone would all fall in December.
    is_monthly = last - first < _MONTHLY_UP_TO_YEARS and by_year <= 0.02 * len(dated.records.day)
    unit = "datetime64[M]" if is_monthly else "datetime64[Y]"
    periods = {k: d.astype("datetime64[D]").astype(unit) for k, d in days.items() if len(d)}
    frames = [pl.DataFrame(schema={"period": pl.String, "kind": pl.String, "edges": pl.Int64})]
    if periods:
        span = np.arange(
            min(p[0] for p in periods.values()), max(p[-1] for p in periods.values()) + 1
        )
        for kind, found in periods.items():
            edges = np.bincount((found - span[0]).astype(np.int64), minlength=len(span))
            frames.append(pl.DataFrame({"period": span.astype(str), "kind": kind, "edges": edges}))
    return pl.concat(frames)
