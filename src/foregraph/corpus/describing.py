"""`corpus describe`: the analysis of Kim and Ning 2021, section 4.3, for any corpus."""

from copy import copy
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl
import scipy.sparse as sp

from foregraph.arrays import Ints
from foregraph.corpus.corpus import Corpus
from foregraph.corpus.features.dated import DatedCorpus
from foregraph.corpus.features.whole_graph import dated_graph, degree_distribution
from foregraph.corpus.report.charts import formation_chart
from foregraph.corpus.report.description import description_page
from foregraph.corpus.store.folder import read_corpus
from foregraph.graph.structure import distance_counts, pagerank
from foregraph.report.charts import Chart
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource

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
        notes: on the vocabulary, and on mentions that were found in text.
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
    notes: list[str]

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
        lines += self.notes
        if len(self.dropped):
            lines += ["Left out:", *(f"{n:>10,}  {rule}" for rule, n in self.dropped.iter_rows())]
        return "\n".join(lines)

    def plot(self) -> Chart:
        """New edges over time: the paper's figure 2b."""
        return formation_chart(self.formation)

    def report(self) -> str:
        tables = {name: getattr(self, name) for name in _EXTRAS} | {"centrality": self.table}
        return description_page(tables, self.counts, self.span, self.notes, self.run, self.caption)

    def extra_tables(self) -> dict[str, pl.DataFrame | None]:
        return {f"{name}.csv": getattr(self, name) for name in _EXTRAS}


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
        sizes, paths = _components_and_paths(graph, np.random.default_rng(seed))
        graph = graph[: len(dated.concepts), : len(dated.concepts)]  # which frees the whole
        concepts = _centrality(dated, graph)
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
    run.summary = counts | {"text_share": dated.text_share(), "dropped": dated.dropped}
    return Description(
        table=concepts,
        run=run,
        counts=counts,
        span=_span(dated),
        notes=_notes(dated),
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


def _notes(dated: DatedCorpus) -> list[str]:
    notes = [dated.advice] if dated.advice else []
    if len(dated.vocabulary):
        known = dated.concepts["vocabulary_id"].count()
        notes.append(f"Vocabulary: {dated.vocabulary}. It has {known:,} of the corpus's concepts.")
    if tagged := dated.papers["tagged"].sum():
        notes.append(
            f"{dated.text_share():.1%} of the mentions were found in the text of {tagged:,} papers "
            "that came without concepts."
        )
    return notes


def _span(dated: DatedCorpus) -> tuple[str, str]:
    """The first and the last year."""
    days = np.concatenate([dated.paper_day, dated.records.day])
    first, last = np.array([days.min(), days.max()], "datetime64[D]").astype("datetime64[Y]")
    return str(first), str(last)


def _centrality(dated: DatedCorpus, links: sp.csr_array) -> pl.DataFrame:
    return dated.concepts.select(
        "id",
        "name",
        type=pl.col("types").list.join("; ").replace("", None),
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
    # SciPy would copy the entries as float64, and never reads them.
    pattern = copy(graph)
    pattern.data = np.broadcast_to(1.0, graph.nnz)
    _, labels = sp.csgraph.connected_components(pattern, connection="strong")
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
    days = {kind: found for kind, found in days.items() if len(found)}
    frames = [pl.DataFrame(schema={"period": pl.String, "kind": pl.String, "edges": pl.Int64})]
    if days:
        ends = np.array([found[[0, -1]] for found in days.values()], "datetime64[D]").astype(unit)
        span = np.append(np.arange(ends.min(), ends.max()), ends.max())
        starts = span.astype("datetime64[D]").astype(np.int32)
        for kind, found in days.items():
            edges = np.diff(np.searchsorted(found, starts), append=len(found))
            frames.append(pl.DataFrame({"period": span.astype(str), "kind": kind, "edges": edges}))
    return pl.concat(frames)
