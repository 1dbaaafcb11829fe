"""A clean corpus as arrays in order of time, so that its past is a prefix of each."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl
import scipy.sparse as sp

from foregraph.arrays import Bools, Floats, Ints
from foregraph.corpus.corpus import Rows, empty_table
from foregraph.corpus.vocabulary.finding import NameFinder
from foregraph.corpus.vocabulary.matching import NEEDS_MESH, lacks_mesh
from foregraph.corpus.vocabulary.mesh import BRANCHES
from foregraph.corpus.vocabulary.vocabulary import Vocabulary, flat
from foregraph.errors import InputError
from foregraph.graph.adjacency import simple_adjacency
from foregraph.graph.cooccurrence import meetings
from foregraph.parallel import cluster_map, thread_map


@dataclass(frozen=True)
class Records:
    """What makes links, oldest first: papers, or relations. Each links all the concepts in it."""

    concepts: sp.csr_array  # (records, concepts)
    day: Ints
    precision: Ints  # 0 for a year, 1 for a month, 2 for a day
    weight: Floats
    paper: Ints  # -1 where no paper is known


@dataclass(frozen=True)
class Edges:
    """Dated edges, oldest first."""

    source: Ints
    target: Ints
    day: Ints

    def __len__(self) -> int:
        return len(self.day)

    def between(self, after: float, until: float) -> "Edges":
        rows = slice(count_until(self.day, after), count_until(self.day, until))
        return Edges(self.source[rows], self.target[rows], self.day[rows])


def count_until(days: Ints, day: float) -> int:
    """How many of these sorted days are on or before `day`."""
    bounds = np.iinfo(days.dtype)
    # A key of another type would make NumPy convert the whole array.
    key = days.dtype.type(np.clip(day, bounds.min, bounds.max))
    return int(np.searchsorted(days, key, side="right"))


@dataclass(frozen=True)
class Texts:
    """The titles and abstracts of some `papers`, which are all of a table or some `rows` of it."""

    table: Rows
    papers: Ints
    rows: Ints | None = None

    def read(self) -> pl.DataFrame:
        texts = self.table.lazy().select("title", "abstract").collect()
        return texts if self.rows is None else texts[self.rows]


def in_order(texts: list[Texts], matrix: sp.csr_array) -> sp.csr_array:
    """A matrix with the rows of one part after another's, in the order of their papers."""
    return matrix[np.argsort(np.concatenate([part.papers for part in texts]), kind="stable")]


def _named(find: NameFinder, texts: Texts) -> sp.csr_array:
    return find(texts.read())


@dataclass(frozen=True)
class DatedCorpus:
    """A clean corpus in which everything has a day, counted from 1970.

    Papers and concepts are numbered by date and then id. So the corpus at any past day is a prefix
    of every array, and no number depends on row order or on anything later.

    Attributes:
        papers: id, date, title, day, any doi, and whether its concepts came with it (`indexed`)
            or were found in its text (`tagged`); and the abstract, or else the `partition` and
            `row` where it lies.
        concepts: id, name, whether it is marked generic, and the day first seen; its `types` and
            the first of them (`type`); and from the vocabulary its `vocabulary_id`, synonyms,
            tree_numbers, and ancestors (by the vocabulary's ids).
        mentions: (papers, concepts).
        citations: between papers, dated by the later of the two.
        retracted: the pairs of concepts that a retracted paper joined. They make no links.
        dropped: how many rows each cleaning rule removed.
        partitions: the tables of papers that hold a large corpus's abstracts.
    """

    papers: pl.DataFrame
    concepts: pl.DataFrame
    mentions: sp.csr_array
    citations: Edges
    records: Records
    links_from: str
    dropped: dict[str, int]
    vocabulary: Vocabulary
    retracted: Edges
    partitions: list[Rows]

    @cached_property
    def paper_day(self) -> Ints:
        return self.papers["day"].to_numpy()

    @cached_property
    def concept_day(self) -> Ints:
        return self.concepts["day"].to_numpy()

    @cached_property
    def links(self) -> Edges:
        """Every linked pair of concepts (source > target), dated by its first record."""
        source, target, record = meetings(self.records.concepts)
        return Edges(source, target, self.records.day[record])

    @cached_property
    def named(self) -> sp.csr_array:
        """(papers, concepts): where a title or abstract has a concept's name or a synonym.

        A name counts within a longer one too, so no entry depends on which other concepts exist.
        """
        names = self.concepts.select(pl.concat_list("name", "synonyms")).to_series()
        find, texts = NameFinder(names), self.texts(0, len(self.papers))
        if not self.partitions:
            return find(texts[0].read())
        found = cluster_map(partial(_named, find), texts, here=thread_map)
        return in_order(texts, sp.vstack(list(found), format="csr"))

    def texts(self, start: int, stop: int) -> list[Texts]:
        """Where the titles and abstracts of some papers lie, in at least one part."""
        papers = self.papers[start:stop]
        if not (self.partitions and len(papers)):
            return [Texts(papers if len(papers) else empty_table("papers"), np.arange(start, stop))]
        parts = papers.select("partition", "row", paper=pl.int_range(start, stop, dtype=pl.Int32))
        return [
            Texts(self.partitions[of["partition"][0]], of["paper"].to_numpy(), of["row"].to_numpy())
            for of in parts.partition_by("partition")
        ]

    @cached_property
    def ancestry(self) -> sp.csr_array:
        """(concepts, concepts): 1 where the column's concept lies above the row's."""
        rows = self.concepts.with_row_index("below")
        pairs = flat(rows, "ancestors", "below").join(
            rows.select(above="below", ancestors="vocabulary_id"), on="ancestors"
        )
        cells = pairs["below"].to_numpy(), pairs["above"].to_numpy()
        return sp.csr_array((np.ones(len(pairs), np.float32), cells), (len(rows), len(rows)))

    @cached_property
    def advice(self) -> str | None:
        """How to add MeSH, for a corpus that has its headings and not their types or tree."""
        return NEEDS_MESH if lacks_mesh(self.concepts, self.vocabulary) else None

    def of_type(self, name: str) -> Bools:
        """Which concepts have a type, in any letter case. Types known only in part are refused."""
        sought = name.strip().lower()
        if self.advice and sought in map(str.lower, BRANCHES):
            raise InputError(f"Cannot tell which concepts have the type {name!r}. {self.advice}")
        types = self.concepts["types"]
        chosen = types.list.eval(pl.element().str.to_lowercase()).list.contains(sought)
        if not chosen.any():
            known = types.explode().drop_nulls().value_counts(sort=True)["types"].head(30).sort()
            advice = "Types come from a vocabulary, or from the concepts table's type column."
            advice = f"The types are: {', '.join(known)}." if len(known) else advice
            raise InputError(f"No concept has the type {name!r}. {self.advice or advice}")
        return chosen.to_numpy()

    def under(self, heading: str) -> Bools:
        """The concepts at or below one of the vocabulary's, which no paper need have."""
        top = self.vocabulary.resolve(pl.Series([heading.strip()])).item()
        if top is None:
            advice = "Add one: foregraph corpus vocabulary CORPUS FILE"
            if len(self.vocabulary):
                advice = f"It has {self.vocabulary}."
            raise InputError(
                f"The corpus has no vocabulary with a heading {heading!r}. {self.advice or advice}"
            )
        line = pl.concat_list("vocabulary_id", "ancestors")
        return self.concepts.select(line.list.contains(top)).to_series().to_numpy()

    def text_share(self, day: float = np.inf) -> float:
        """The share of the mentions made by a day that were found in text."""
        known = count_until(self.paper_day, day)
        sizes = np.diff(self.mentions.indptr)[:known]
        return float(sizes @ self.papers["tagged"].to_numpy()[:known] / max(sizes.sum(), 1))

    def _edges_until(self, day: float, first_paper: int) -> tuple[Ints, Ints, Ints]:
        """The ends (source > target) and days of links, mentions and citations."""
        links, cited = self.links.between(-np.inf, day), self.citations.between(-np.inf, day)
        paper, concept = self.mentions[: count_until(self.paper_day, day)].nonzero()
        older, newer = np.sort([cited.source, cited.target], axis=0) + first_paper
        return (
            np.concatenate([links.source, paper + first_paper, newer], dtype=np.int32),
            np.concatenate([links.target, concept, older], dtype=np.int32),
            np.concatenate([links.day, self.paper_day[paper], cited.day]),
        )

    def whole_graph(self, day: float = np.inf) -> sp.csr_array:
        """The adjacency of the concepts and then the papers known on a day, with every edge."""
        concepts = count_until(self.concept_day, day)
        source, target = self._edges_until(day, concepts)[:2]
        return simple_adjacency(source, target, concepts + count_until(self.paper_day, day))

    def dated_whole_graph(self, day: float) -> tuple[sp.csr_array, Ints]:
        """`whole_graph` with a row for every concept, known or not; and each entry's day."""
        source, target, made = self._edges_until(day, len(self.concepts))
        size = len(self.concepts) + count_until(self.paper_day, day)
        before = int(made.min(initial=0)) - 1  # so that no entry is 0
        once = sp.csr_array((made - before, (source, target)), (size, size))
        days = once + once.T
        days.sort_indices()
        ones = np.ones(days.nnz, np.float32)
        return sp.csr_array((ones, days.indices, days.indptr), days.shape), days.data + before
