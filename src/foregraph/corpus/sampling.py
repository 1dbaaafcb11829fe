"""`corpus sample`: a smaller corpus by Forest Fire, as in Kim and Ning 2021, section 4.2."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import polars as pl

from foregraph.corpus.corpus import Corpus
from foregraph.corpus.features.dated import DatedCorpus
from foregraph.corpus.features.whole_graph import dated_graph, degree_distribution
from foregraph.corpus.store.folder import CORPUS_FILES, check_replaceable, read_corpus, write_tables
from foregraph.corpus.store.lock import locked
from foregraph.errors import InputError, check_range
from foregraph.files import PathLike
from foregraph.graph.sampling import forest_fire
from foregraph.report.result import Result
from foregraph.run import RunRecord
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource

if TYPE_CHECKING:
    from foregraph.report.charts import Chart

COMMAND = "corpus sample"


@dataclass(kw_only=True, repr=False)
class Sample(Result):
    """The sampled `corpus`; `table` sets its size beside the whole's."""

    table_file: ClassVar[str] = "sample.csv"
    files: ClassVar[tuple[str, ...]] = (table_file, *CORPUS_FILES)
    corpus: Corpus
    distribution: pl.DataFrame

    def summary(self) -> str:
        rows = self.table.filter(pl.col("whole") > 0).iter_rows()
        kept = (f"{part:,} of {whole:,} {name}" for name, whole, part in rows)
        return f"Kept {', '.join(kept)}."

    def plot(self) -> "Chart":
        from foregraph.corpus.report.charts import degree_chart  # the command draws nothing

        return degree_chart(self.distribution, "graph")

    def report(self) -> None:
        return None

    def write_extras(self, folder: Path) -> None:
        write_tables(self.corpus, folder)

    def save(self, out: PathLike) -> Path:
        with locked(Path(out)):
            self.check_output(out)
            return super().save(out)

    @staticmethod
    def check_output(out: PathLike) -> None:
        check_replaceable(out, COMMAND)


def sample(
    data: Corpus | TableSource,
    *,
    keep: float = 0.15,
    burn: float = 0.4,
    seed: int = 0,
    options: TableOptions | None = None,
) -> Sample:
    """Keep a share of the papers and concepts, with everything that joins those kept.

    The fire spreads over the graph of all dates, so later papers influence which earlier ones
    stay. Use a sample to explore, and the whole corpus to judge a forecast.
    """
    check_range("keep", keep, 0, 1)
    check_range("burn", burn, 0, 0.99)
    run = RunRecord(COMMAND, seed, {"keep": keep, "burn": burn})
    with run.stage("Reading the corpus"):
        corpus = read_corpus(data, options)
        dated = dated_graph(corpus, None)
    with run.stage("Sampling"):
        graph = dated.whole_graph()
        size = round(keep * graph.shape[0])
        if size < 2:
            raise InputError(f"Keeping {keep:g} of {graph.shape[0]:,} nodes leaves no graph.")
        burnt = forest_fire(graph, size, burn, np.random.default_rng(seed))
        within = (graph @ burnt.astype(np.float32))[burnt].astype(np.int32)
        degrees = {"sample": within, "whole": np.diff(graph.indptr)}
        del graph  # the largest array, which the sample's tables would come on top of
        concepts = dated.concepts.filter(burnt[: len(dated.concepts)])
        papers = dated.papers["id"].filter(burnt[len(dated.concepts) :])
        part = _induced(corpus, dated, papers, concepts["id"])
    rows = [("nodes", len(burnt), size)]
    rows += [("papers", len(dated.papers), len(papers))]
    rows += [("concepts", len(dated.concepts), len(concepts))]
    rows += [
        (name, corpus.rows(name), part.rows(name))
        for name in ("mentions", "citations", "relations")
    ]
    run.inputs = corpus.checksums
    run.summary = {name: kept for name, _, kept in rows} | {"dropped": dated.dropped}
    return Sample(
        table=pl.DataFrame(rows, ["measure", "whole", "sample"], orient="row"),
        run=run,
        corpus=part,
        distribution=degree_distribution("graph", degrees),
    )


def _induced(corpus: Corpus, dated: DatedCorpus, papers: pl.Series, concepts: pl.Series) -> Corpus:
    def among(ids: pl.Series, *columns: str) -> pl.Expr:
        return pl.all_horizontal(pl.col(columns).is_in(ids.implode()))

    listed = corpus.concepts.filter(among(concepts, "id"))
    unlisted = concepts.to_frame().join(listed, on="id", how="anti", maintain_order="left")
    relations = corpus.rows_where("relations", among(concepts, "source", "target"))
    texts = corpus.rows_where("papers", among(papers, "id"))
    return replace(
        corpus,
        # With its lists of keywords, a later import would restore the concepts left out.
        papers=texts.drop("source_keywords", strict=False),
        mentions=corpus.rows_where("mentions", among(papers, "paper") & among(concepts, "concept")),
        concepts=pl.concat([listed, unlisted], how="diagonal"),
        citations=corpus.rows_where("citations", among(papers, "source", "target")),
        relations=_with_times(relations, dated).with_columns(
            paper=pl.when(among(papers, "paper")).then("paper")
        ),
        checksums={},
    )


def _with_times(relations: pl.DataFrame, dated: DatedCorpus) -> pl.DataFrame:
    """Relations that carry their own dates, since the paper that dates one may not be kept."""
    papers, ids = dated.papers, dated.concepts["id"]
    of_paper = pl.col("paper").replace_strict(papers["id"], papers["date"], default=None)
    relations = relations.with_columns(time=pl.coalesce("time", of_paper.cast(pl.String)))
    if relations["time"].has_nulls() and dated.links_from == "relations":
        # What is left was dated by the first paper with both concepts.
        known = dated.records.paper >= 0
        ends = dated.records.concepts[known].indices.reshape(-1, 2)
        first = pl.DataFrame(
            {
                "source": ids.gather(np.concatenate([ends[:, 0], ends[:, 1]])),
                "target": ids.gather(np.concatenate([ends[:, 1], ends[:, 0]])),
                "first": np.tile(dated.records.paper[known], 2),
            }
        )
        first = first.group_by("source", "target").min()
        first = first.with_columns(first=papers["date"].gather(first["first"]))
        relations = relations.join(
            first, on=["source", "target"], how="left", maintain_order="left"
        )
        shared = pl.when(pl.col("paper").is_null()).then("first")
        relations = relations.with_columns(time=pl.coalesce("time", shared)).drop("first")
    return relations.drop_nulls("time")
