"""Papers and their mentions, cleaned and turned into numbers a partition at a time.

A cluster's worker reads its own partitions, and sends back neither abstracts nor mentions' text.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
import scipy.sparse as sp

from foregraph.arrays import Ints
from foregraph.corpus.corpus import Corpus, Partition, is_retracted
from foregraph.corpus.formats.batch import TAGGED, is_among, keep, optional
from foregraph.parallel import cluster_map, thread_map
from foregraph.run import log
from foregraph.tables.dates import parse_dates

_CROWDED = "crowded papers"


class Cleaner:
    """Applies rules to tables and counts what each one drops."""

    def __init__(self) -> None:
        self.dropped: Counter[str] = Counter()

    def keep(self, frame: pl.DataFrame, condition: pl.Expr | pl.Series, rule: str) -> pl.DataFrame:
        return keep(frame, condition, self.dropped, rule)

    def count(self, rule: str, rows: int) -> None:
        self.dropped[rule] += rows

    def unique(self, frame: pl.DataFrame, keys: list[str], rule: str) -> pl.DataFrame:
        kept = frame.unique(keys, keep="first", maintain_order=True)
        self.count(rule, len(frame) - len(kept))
        return kept


def with_days(frame: pl.DataFrame, column: str) -> pl.DataFrame:
    dates = parse_dates(frame[column])
    precision = dates["precision"].to_physical().cast(pl.Int8).clip(0, 2)
    return frame.with_columns(day=dates["last_day"].cast(pl.Int32), precision=precision)


def places(ids: pl.Series, index: pl.Series) -> pl.Series:
    """Each id's place in `index`; null for an unknown id."""
    rows = pl.int_range(len(index), dtype=pl.Int32, eager=True)
    return ids.replace_strict(index, rows, default=None, return_dtype=pl.Int32)


@dataclass(frozen=True)
class Rules:
    last_day: int
    require_text: bool
    keep_retracted: bool
    max_concepts: int


@dataclass(frozen=True)
class CleanPapers:
    """The papers known by the last day, in order of day and id.

    Attributes:
        papers: with each one's `row` in its partition, and the `partition` if there are several.
        concepts: the id of each column of `mentions`, and the first `day` that has it.
        later: the ids of the papers after the last day.
        retracted: the `id` and any `day` of those left out as retracted.
        retracted_mentions: their `paper` and `concept`.
        largest: the most concepts that a paper has, and its id.
    """

    papers: pl.DataFrame
    mentions: sp.csr_array
    concepts: pl.DataFrame
    later: pl.Series
    retracted: pl.DataFrame
    retracted_mentions: pl.DataFrame
    largest: tuple[int, str]
    dropped: Counter[str]


def clean_papers(corpus: Corpus, rules: Rules) -> CleanPapers:
    """Of a corpus with several partitions, the abstracts are left where they are."""
    partitions = corpus.partitions()
    if len(partitions) == 1:
        found = _clean(rules, partitions[0])
    else:
        work = partial(_without_abstracts, rules)
        found = _joined(list(cluster_map(work, partitions, here=thread_map)))
    if crowded := found.dropped[_CROWDED]:
        log.warning(
            f"Papers with over {corpus.max_concepts:,} concepts make no links: {crowded:,}, "
            f"such as {found.largest[1]}, which has {found.largest[0]:,}. To link all their "
            "pairs, import the corpus with --max-concepts N."
        )
    return found


def _without_abstracts(rules: Rules, partition: Partition) -> CleanPapers:
    found = _clean(rules, partition)
    found.papers.drop_in_place("abstract")
    return found


def _clean(rules: Rules, partition: Partition) -> CleanPapers:
    clean = Cleaner()
    listed = partition.scan("papers").select(
        *("id", "date", "title", "abstract", pl.col("^doi$")),
        retracted=is_retracted() & (not rules.keep_retracted),
        row=pl.int_range(pl.len(), dtype=pl.Int32),
    )
    every = with_days(listed.collect(), "date")
    retracted = every.filter("retracted").select("id", "day")
    papers = every.drop("retracted").sort("day", "id", "title", "abstract", nulls_last=True)
    papers = clean.unique(papers, ["id"], "repeated papers")
    papers = clean.keep(papers, pl.col("day").is_not_null(), "papers without a date")
    later = papers.filter(pl.col("day") > rules.last_day)["id"]
    papers = papers.filter(pl.col("day") <= rules.last_day)
    papers = clean.keep(papers, ~is_among("id", retracted["id"]), "retracted papers")
    if rules.require_text:
        has_text = pl.coalesce("title", "abstract").is_not_null()
        papers = clean.keep(papers, has_text, "papers without text")

    is_tag = optional("origin").eq_missing(TAGGED)
    rows = partition.scan("mentions").select("paper", "concept", is_tag=is_tag).collect()
    rows = rows.with_columns(number=places(rows["paper"], papers["id"]))
    others = rows.filter(pl.col("number").is_null(), ~is_among("paper", later))
    others = clean.keep(others, is_among("paper", every["id"]), "mentions of unknown papers")
    clean.count("mentions of dropped papers", len(others))
    rows = rows.drop_nulls("number")
    ids = rows["concept"].unique()
    cells = rows["number"].to_numpy(), places(rows["concept"], ids).to_numpy()
    mentions = sp.csr_array((np.ones(len(rows), np.float32), cells), (len(papers), len(ids)))
    clean.count("repeated mentions", len(rows) - mentions.nnz)
    sizes = np.diff(mentions.indptr)
    is_crowded = sizes > rules.max_concepts
    clean.count(_CROWDED, int(is_crowded.sum()))
    clean.count("mentions in crowded papers", int(sizes[is_crowded].sum()))
    mentions.data = np.repeat(~is_crowded, sizes).astype(np.float32)
    mentions.eliminate_zeros()

    indexed = np.bincount(cells[0][~rows["is_tag"].to_numpy()], minlength=len(papers)) > 0
    papers = papers.with_columns(
        indexed=indexed & ~is_crowded, tagged=~indexed & ~is_crowded & (sizes > 0)
    )
    first = np.full(len(ids), len(papers), np.int32)
    first_rows = np.repeat(np.arange(len(papers), dtype=np.int32), np.diff(mentions.indptr))
    np.minimum.at(first, mentions.indices, first_rows)
    concepts = pl.DataFrame(
        {"id": ids, "day": papers["day"].extend_constant(None, 1).gather(first)}
    )
    return CleanPapers(
        papers,
        mentions,
        concepts,
        later,
        retracted,
        others.filter(is_among("paper", retracted["id"])).select("paper", "concept"),
        (int(sizes.max()), papers["id"][int(sizes.argmax())]) if len(papers) else (0, ""),
        clean.dropped,
    )


def _joined(parts: list[CleanPapers]) -> CleanPapers:
    seen = pl.concat(part.concepts for part in parts)
    concepts = seen.group_by("id").agg(pl.col("day").min())
    ends = np.cumsum([len(part.concepts) for part in parts])
    numbers = np.split(places(seen["id"], concepts["id"]).to_numpy(), ends[:-1])
    mentions = sp.vstack(
        [
            with_columns(part.mentions, columns, len(concepts))
            for part, columns in zip(parts, numbers, strict=True)
        ],
        format="csr",
    )
    papers = pl.concat(
        part.papers.with_columns(partition=pl.lit(number, pl.Int32))
        for number, part in enumerate(parts)
    )
    order = papers.select(pl.arg_sort_by("day", "id")).to_series()
    dropped: Counter[str] = Counter()
    for part in parts:
        dropped.update(part.dropped)
    return CleanPapers(
        papers.rechunk()[order],
        mentions[order.to_numpy().astype(np.int32)],
        concepts,
        pl.concat(part.later for part in parts),
        pl.concat(part.retracted for part in parts),
        pl.concat(part.retracted_mentions for part in parts),
        max(part.largest for part in parts),
        dropped,
    )


def with_columns(matrix: sp.csr_array, columns: Ints, width: int) -> sp.csr_array:
    """The matrix with its columns renumbered. Its rows are not sorted."""
    indices = columns.astype(np.int32)[matrix.indices]
    return sp.csr_array((matrix.data, indices, matrix.indptr), (matrix.shape[0], width))
