"""The cleaning rules and edge dating (Kim and Ning 2021, section 4.2): from tables to arrays."""

from datetime import date

import numpy as np
import polars as pl
import scipy.sparse as sp

from foregraph.corpus.corpus import LINK_SOURCES, Corpus
from foregraph.corpus.features.dated import DatedCorpus, Edges, Records
from foregraph.corpus.features.papers import (
    Cleaner,
    CleanPapers,
    Rules,
    clean_papers,
    places,
    with_columns,
    with_days,
)
from foregraph.corpus.formats.batch import is_among
from foregraph.corpus.vocabulary.matching import described
from foregraph.corpus.vocabulary.vocabulary import Vocabulary
from foregraph.errors import InputError, check_choice
from foregraph.graph.cooccurrence import meetings
from foregraph.tables.dates import day_number


def _numbered(frame: pl.DataFrame, column: str, index: pl.DataFrame) -> pl.DataFrame:
    """Replace a column of ids by their rows in `index`; an unknown id becomes null."""
    return frame.with_columns(places(frame[column], index["id"]))


def _first_shared_paper(pairs: pl.DataFrame, found: CleanPapers) -> pl.Series:
    """For each pair of concept ids, the first paper that mentions both, or null."""
    shared = meetings(found.mentions)
    first = pl.DataFrame({"source": shared.source, "target": shared.target, "first": shared.group})
    ends = pl.DataFrame([places(pairs[end], found.concepts["id"]) for end in ("source", "target")])
    ends = ends.select(source=pl.max_horizontal(pl.all()), target=pl.min_horizontal(pl.all()))
    return ends.join(first, on=["source", "target"], how="left", maintain_order="left")["first"]


def _clean_relations(
    corpus: Corpus, clean: Cleaner, found: CleanPapers, last_day: int
) -> pl.DataFrame:
    """Relations, dated by their time, else their paper, else the first paper with both concepts."""
    columns, papers = ("source", "target", "paper", "time", "count"), found.papers
    relations = with_days(corpus.scan("relations").select(columns).collect(), "time")
    relations = relations.filter(
        ~(pl.col("day") > last_day).fill_null(is_among("paper", found.later))
    )
    stands = ~is_among("paper", found.retracted["id"])
    relations = clean.keep(relations, stands, "relations in retracted papers")
    relations = clean.keep(relations, pl.col("source") != pl.col("target"), "self-loops")
    relations = relations.with_columns(weight=pl.col("count").cast(pl.Float32).fill_null(1))
    relations = clean.keep(relations, pl.col("weight") > 0, "edges with a count of 0")
    bare = relations["day"].is_null() & relations["paper"].is_null()
    relations = _numbered(relations, "paper", papers)
    if bare.any():
        shared = _first_shared_paper(relations, found)
        relations = relations.with_columns(paper=pl.when(bare).then(shared).otherwise("paper"))
    relations = relations.with_columns(
        pl.col(column).fill_null(papers[column].gather(relations["paper"]))
        for column in ("day", "precision")
    )
    return clean.keep(relations, pl.col("day").is_not_null(), "relations without a dated paper")


def _relation_records(relations: pl.DataFrame, concepts: pl.DataFrame, clean: Cleaner) -> Records:
    relations = _numbered(_numbered(relations, "source", concepts), "target", concepts)
    relations = relations.select(
        "day",
        pl.min_horizontal("source", "target").alias("source"),
        pl.max_horizontal("source", "target").alias("target"),
        *("paper", "weight", "precision"),
        is_turned=pl.col("source") > pl.col("target"),
    )
    # Columns with one value throughout, as most are in an edge table, would only slow the sort.
    keys = [name for name in ("paper", "weight") if relations[name].n_unique() > 1]
    keys = ["day", "source", "target", *keys]
    relations = relations.sort(*keys, "is_turned", "precision")
    is_new = pl.any_horizontal(pl.col(keys).ne_missing(pl.col(keys).shift()))
    turns = pl.col("is_turned") != pl.col("is_turned").shift()
    relations = clean.keep(relations, is_new | turns, "repeated edges")
    relations = clean.keep(relations, is_new, "edges repeated in the other direction")
    ends = relations.select("source", "target").to_numpy(order="c").ravel()
    starts = np.arange(0, len(ends) + 1, 2, dtype=np.int32)
    members = sp.csr_array(
        (np.ones(len(ends), np.float32), ends, starts), (len(relations), len(concepts))
    )
    day, precision, weight = (relations[name].to_numpy() for name in ("day", "precision", "weight"))
    return Records(members, day, precision, weight, relations["paper"].fill_null(-1).to_numpy())


def _clean_citations(corpus: Corpus, clean: Cleaner, found: CleanPapers) -> Edges:
    if not corpus.rows("citations"):
        return Edges(*np.empty((3, 0), np.int32))
    papers = found.papers
    index = papers.lazy().select("id", number=pl.int_range(pl.len(), dtype=pl.Int32))
    rows = (
        corpus.scan("citations").select("source", "target").filter(~is_among("source", found.later))
    )
    # Streamed, so that only the numbers are ever held.
    for end in ("source", "target"):
        rows = rows.join(index, left_on=end, right_on="id", how="left")
        rows = rows.drop(end).rename({"number": end})
    cited = rows.collect(engine="streaming")
    inside = pl.col("source").is_not_null() & pl.col("target").is_not_null()
    cited = clean.keep(cited, inside, "citations of papers outside the corpus")
    cited = clean.keep(cited, pl.col("source") != pl.col("target"), "self-citations")
    cited = cited.with_columns(
        newer=pl.max_horizontal("source", "target"), older=pl.min_horizontal("source", "target")
    )
    cited = clean.unique(
        cited.sort("source", descending=True), ["newer", "older"], "repeated citations"
    )
    cited = cited.select("source", "target", day=papers["day"].gather(cited["newer"]))
    cited = cited.sort("day", "source", "target")
    return Edges(*(column.to_numpy() for column in cited))


def _retracted_pairs(
    corpus: Corpus, found: CleanPapers, links_from: str, concepts: pl.DataFrame, last_day: int
) -> Edges:
    """The pairs of known concepts that retracted papers would have linked."""
    papers = found.retracted.filter(pl.col("day") <= last_day).select("day", paper="id")
    table = found.retracted_mentions.lazy() if links_from == "mentions" else corpus.scan(links_from)
    rows = table.join(papers.lazy(), on="paper").collect()
    if links_from == "mentions":
        rows = rows.filter(pl.col("concept").n_unique().over("paper") <= corpus.max_concepts)
        rows = rows.select("paper", "day", source="concept").join(
            rows.select("paper", target="concept"), on="paper"
        )
    rows = _numbered(_numbered(rows, "source", concepts), "target", concepts)
    ends = "source", "target"
    rows = rows.filter(pl.col("source") != pl.col("target")).select(
        source=pl.max_horizontal(ends), target=pl.min_horizontal(ends), day="day"
    )
    return Edges(*(column.to_numpy() for column in rows.sort("day", *ends)))


def date_corpus(
    corpus: Corpus,
    *,
    links_from: str | None = None,
    until: date | None = None,
    require_text: bool = False,
) -> DatedCorpus:
    """Clean and date a corpus, leaving out everything after `until`.

    Something dated by year or month counts as known on that period's last day.
    """
    links_from = links_from or corpus.links_from
    check_choice("links_from", links_from, LINK_SOURCES)
    if not corpus.rows(links_from):
        raise InputError(
            f"Links are to come from {links_from}, and the corpus has no {links_from}."
        )
    clean, last_day = Cleaner(), day_number(until or date.max)
    rules = Rules(last_day, require_text, corpus.keep_retracted, corpus.max_concepts)
    found = clean_papers(corpus, rules)
    clean.dropped.update(found.dropped)
    papers, sightings = found.papers, [found.concepts.drop_nulls("day")]
    if links_from == "relations":
        relations = _clean_relations(corpus, clean, found, last_day)
        sightings += [relations.select(id=end, day="day") for end in ("source", "target")]
    seen = pl.concat(sightings).group_by("id").agg(pl.col("day").min()).sort("day", "id")
    names = corpus.concepts.select("id", "name", "type", "generic", pl.col("^origin$"))
    names = names.sort(pl.all(), nulls_last=True)
    names = clean.unique(names, ["id"], "repeated concepts")
    if until is None:
        clean.count(
            "concepts without a paper or relation", len(names.join(seen, on="id", how="anti"))
        )
    vocabulary = Vocabulary(corpus.vocabulary)
    concepts = described(seen.join(names, on="id", how="left", maintain_order="left"), vocabulary)
    concepts = concepts.with_columns(
        pl.col("name").fill_null(pl.col("id")), pl.col("generic").is_not_null()
    )
    # A concept that only crowded papers have gets no number, and has no entry to need one.
    numbers = places(found.concepts["id"], concepts["id"]).fill_null(0).to_numpy()
    incidence = with_columns(found.mentions, numbers, len(concepts))
    incidence.sort_indices()
    if links_from == "relations":
        records = _relation_records(relations, concepts, clean)
    else:
        used = np.flatnonzero(np.diff(incidence.indptr))
        day, precision = (papers[name].to_numpy()[used] for name in ("day", "precision"))
        starts = np.append(incidence.indptr[used], incidence.indptr[-1])
        members = sp.csr_array(
            (incidence.data, incidence.indices, starts), (len(used), len(concepts))
        )
        records = Records(members, day, precision, np.ones(len(used), np.float32), used)
    citations = _clean_citations(corpus, clean, found)
    is_in_parts = "partition" in papers.columns
    return DatedCorpus(
        papers.drop("precision", *([] if is_in_parts else ["row"])),
        concepts,
        incidence,
        citations,
        records,
        links_from,
        dict(+clean.dropped),
        vocabulary,
        _retracted_pairs(corpus, found, links_from, concepts, last_day),
        [part.tables["papers"] for part in corpus.partitions()] if is_in_parts else [],
    )
