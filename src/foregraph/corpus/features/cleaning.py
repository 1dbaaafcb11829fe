"""The cleaning rules and edge dating (Kim and Ning 2021, section 4.2): from tables to arrays."""

from datetime import date

import numpy as np
import polars as pl
import scipy.sparse as sp

from foregraph.corpus.corpus import LINK_SOURCES, Corpus, is_retracted
from foregraph.corpus.features.dated import DatedCorpus, Edges, Records
from foregraph.corpus.formats.batch import TAGGED
from foregraph.corpus.vocabulary.matching import described
from foregraph.corpus.vocabulary.vocabulary import Vocabulary
from foregraph.errors import InputError, check_choice
from foregraph.graph.cooccurrence import meetings
from foregraph.run import log
from foregraph.tables.dates import day_number, parse_dates


class _Cleaner:
    """Applies rules to tables and counts what each one drops."""

    def __init__(self, until: date | None) -> None:
        self.dropped: dict[str, int] = {}
        self.last_day = day_number(until or date.max)

    def keep(self, frame: pl.DataFrame, condition: pl.Expr | pl.Series, rule: str) -> pl.DataFrame:
        kept = frame.filter(condition)
        self.count(rule, len(frame) - len(kept))
        return kept

    def count(self, rule: str, rows: int) -> None:
        if rows:
            self.dropped[rule] = self.dropped.get(rule, 0) + rows

    def unique(self, frame: pl.DataFrame, keys: list[str], rule: str) -> pl.DataFrame:
        kept = frame.unique(keys, keep="first", maintain_order=True)
        self.count(rule, len(frame) - len(kept))
        return kept


def _with_days(frame: pl.DataFrame, column: str) -> pl.DataFrame:
    dates = parse_dates(frame[column])
    precision = dates["precision"].to_physical().cast(pl.Int8).clip(0, 2)
    return frame.with_columns(day=dates["last_day"].cast(pl.Int32), precision=precision)


def _numbered(frame: pl.DataFrame, column: str, index: pl.DataFrame) -> pl.DataFrame:
    """Replace a column of ids by their rows in `index`; an unknown id becomes null."""
    rows = pl.int_range(len(index), dtype=pl.Int32, eager=True)
    numbers = pl.col(column).replace_strict(index["id"], rows, default=None, return_dtype=pl.Int32)
    return frame.with_columns(numbers)


def _in_retracted(corpus: Corpus, column: str) -> pl.Expr:
    retracted = corpus.papers.filter(is_retracted())["id"]
    return pl.col(column).is_in(retracted.implode()).fill_null(False)


def _clean_papers(
    corpus: Corpus, clean: _Cleaner, require_text: bool
) -> tuple[pl.DataFrame, pl.Series]:
    """The papers known by the last day, and the ids of those that come later."""
    papers = corpus.papers.select("id", "date", "title", "abstract", pl.col("^doi$"))
    papers = _with_days(papers, "date")
    papers = papers.sort("day", "id", "title", "abstract", nulls_last=True)
    papers = clean.unique(papers, ["id"], "repeated papers")
    papers = clean.keep(papers, pl.col("day").is_not_null(), "papers without a date")
    later = papers.filter(pl.col("day") > clean.last_day)["id"]
    papers = papers.filter(pl.col("day") <= clean.last_day)
    if not corpus.keep_retracted:
        papers = clean.keep(papers, ~_in_retracted(corpus, "id"), "retracted papers")
    if require_text:
        has_text = pl.coalesce("title", "abstract").is_not_null()
        papers = clean.keep(papers, has_text, "papers without text")
    return papers, later


def _clean_mentions(
    corpus: Corpus, clean: _Cleaner, papers: pl.DataFrame, later: pl.Series
) -> pl.DataFrame:
    is_tag = pl.coalesce(pl.col("^origin$"), pl.lit("")) == TAGGED
    mentions = corpus.mentions.select("paper", "concept", is_tag.alias("is_tag"))
    mentions = mentions.filter(~pl.col("paper").is_in(later.implode())).sort("is_tag")
    listed = pl.col("paper").is_in(corpus.papers["id"].implode())
    mentions = _numbered(
        clean.keep(mentions, listed, "mentions of unknown papers"), "paper", papers
    )
    mentions = clean.keep(mentions, pl.col("paper").is_not_null(), "mentions of dropped papers")
    mentions = clean.unique(mentions, ["paper", "concept"], "repeated mentions")
    sizes = np.bincount(mentions["paper"].to_numpy())
    if len(crowded := np.flatnonzero(sizes > corpus.max_concepts)):
        largest = int(sizes.argmax())
        log.warning(
            f"Papers with over {corpus.max_concepts:,} concepts make no links: {len(crowded):,}, "
            f"such as {papers['id'][largest]}, which has {sizes[largest]:,}. To link all their "
            "pairs, import the corpus with --max-concepts N."
        )
        clean.count("crowded papers", len(crowded))
        is_crowded = pl.col("paper").is_in(pl.Series(crowded, dtype=pl.Int32).implode())
        mentions = clean.keep(mentions, ~is_crowded, "mentions in crowded papers")
    return mentions.with_columns(day=papers["day"].gather(mentions["paper"]))


def _first_shared_paper(pairs: pl.DataFrame, mentions: pl.DataFrame) -> pl.Series:
    """For each pair of concept ids, the first paper that mentions both, or null."""
    index = mentions.select(id=pl.col("concept").unique())
    numbered = _numbered(mentions, "concept", index)
    papers = int(numbered["paper"].to_numpy().max(initial=-1)) + 1
    shared = meetings(_incidence(numbered, "paper", (papers, len(index))))
    first = pl.DataFrame({"source": shared.source, "target": shared.target, "first": shared.group})
    ends = _numbered(_numbered(pairs.select("source", "target"), "source", index), "target", index)
    ends = ends.select(source=pl.max_horizontal(pl.all()), target=pl.min_horizontal(pl.all()))
    return ends.join(first, on=["source", "target"], how="left", maintain_order="left")["first"]


def _clean_relations(
    corpus: Corpus, clean: _Cleaner, papers: pl.DataFrame, later: pl.Series, mentions: pl.DataFrame
) -> pl.DataFrame:
    """Relations, dated by their time, else their paper, else the first paper with both concepts."""
    relations = _with_days(
        corpus.relations.select("source", "target", "paper", "time", "count"), "time"
    )
    is_later = (pl.col("day") > clean.last_day).fill_null(pl.col("paper").is_in(later.implode()))
    relations = relations.filter(~is_later.fill_null(False))
    if not corpus.keep_retracted:
        stands = ~_in_retracted(corpus, "paper")
        relations = clean.keep(relations, stands, "relations in retracted papers")
    relations = clean.keep(relations, pl.col("source") != pl.col("target"), "self-loops")
    relations = relations.with_columns(weight=pl.col("count").cast(pl.Float32).fill_null(1))
    relations = clean.keep(relations, pl.col("weight") > 0, "edges with a count of 0")
    bare = relations["day"].is_null() & relations["paper"].is_null()
    relations = _numbered(relations, "paper", papers)
    if bare.any():
        shared = _first_shared_paper(relations, mentions)
        relations = relations.with_columns(paper=pl.when(bare).then(shared).otherwise("paper"))
    relations = relations.with_columns(
        pl.col(column).fill_null(papers[column].gather(relations["paper"]))
        for column in ("day", "precision")
    )
    return clean.keep(relations, pl.col("day").is_not_null(), "relations without a dated paper")


def _relation_records(relations: pl.DataFrame, concepts: pl.DataFrame, clean: _Cleaner) -> Records:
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


def _incidence(rows: pl.DataFrame, column: str, shape: tuple[int, int]) -> sp.csr_array:
    cells = rows[column].to_numpy(), rows["concept"].to_numpy()
    return sp.csr_array((np.ones(len(rows), np.float32), cells), shape)


def _clean_citations(
    corpus: Corpus, clean: _Cleaner, papers: pl.DataFrame, later: pl.Series
) -> Edges:
    cited = corpus.citations.select("source", "target").filter(
        ~pl.col("source").is_in(later.implode())
    )
    cited = _numbered(_numbered(cited, "source", papers), "target", papers)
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
    corpus: Corpus, links_from: str, concepts: pl.DataFrame, last_day: int
) -> Edges:
    """The pairs of known concepts that retracted papers would have linked."""
    papers = corpus.papers.filter(is_retracted() & (not corpus.keep_retracted))
    papers = _with_days(papers.select("id", "date"), "date").filter(pl.col("day") <= last_day)
    rows = corpus.tables[links_from].join(papers.select("day", paper="id"), on="paper")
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
    if not len(corpus.tables[links_from]):
        raise InputError(
            f"Links are to come from {links_from}, and the corpus has no {links_from}."
        )
    clean = _Cleaner(until)
    papers, later = _clean_papers(corpus, clean, require_text)
    mentions = _clean_mentions(corpus, clean, papers, later)
    sightings = [mentions.select(id="concept", day="day")]
    if links_from == "relations":
        relations = _clean_relations(corpus, clean, papers, later, mentions)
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
    incidence = _incidence(
        _numbered(mentions, "concept", concepts), "paper", (len(papers), len(concepts))
    )
    if links_from == "relations":
        records = _relation_records(relations, concepts, clean)
    else:
        used = np.flatnonzero(np.diff(incidence.indptr))
        day, precision = (papers[name].to_numpy()[used] for name in ("day", "precision"))
        records = Records(incidence[used], day, precision, np.ones(len(used), np.float32), used)
    citations = _clean_citations(corpus, clean, papers, later)
    rows = pl.int_range(pl.len(), dtype=pl.Int32)
    indexed = rows.is_in(mentions.filter(~pl.col("is_tag"))["paper"].unique().implode())
    papers = papers.drop("precision").with_columns(
        indexed=indexed, tagged=~indexed & pl.Series(np.diff(incidence.indptr) > 0)
    )
    retracted = _retracted_pairs(corpus, links_from, concepts, clean.last_day)
    return DatedCorpus(
        papers,
        concepts,
        incidence,
        citations,
        records,
        links_from,
        clean.dropped,
        vocabulary,
        retracted,
    )
