"""From sorted records to a corpus's tables, a part at a time."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from foregraph.corpus.corpus import CONCEPT_COLUMNS, PAPER_COLUMN, Partition, Tables
from foregraph.corpus.formats.batch import CODE, MEDLINE, TAGGED, UMLS, is_among, text_frame
from foregraph.corpus.store.concepts import (
    concepts_table,
    headings,
    standard_concepts,
    with_standard_ids,
)
from foregraph.corpus.store.external_sort import Parts, Store, merge_concepts
from foregraph.corpus.store.keywords import Keywords, generic_mark
from foregraph.corpus.store.precedence import merge
from foregraph.corpus.store.text_mentions import Texts
from foregraph.corpus.vocabulary.finding import has_text
from foregraph.corpus.vocabulary.vocabulary import Vocabulary
from foregraph.run import log

_IS_TAG = pl.col("origin") == TAGGED
_READ_TO_TAG = "papers", "mentions", "relations"


class Naming:
    """The concept that each id, heading and keyword in the records stands for.

    Args:
        given: the concepts as they came, with any types from an `earlier` vocabulary.
        papers, choices: as for `Keywords`.
    """

    def __init__(
        self,
        given: pl.DataFrame,
        papers: pl.DataFrame,
        choices: Mapping[str, str | None],
        vocabulary: Vocabulary,
        earlier: Vocabulary,
    ) -> None:
        self.given, self.vocabulary = given, vocabulary
        concepts = standard_concepts(given, vocabulary, earlier)
        self.keywords = Keywords(papers, choices, concepts, vocabulary)
        self.concepts = merge_concepts([concepts, self.keywords.concepts])
        self.headings = headings(self.concepts, vocabulary)

    def standard(self, tables: Tables) -> Tables:
        return with_standard_ids(tables, self.given, self.vocabulary)


@dataclass(frozen=True)
class Untouched:
    """The papers of a large corpus that an addition leaves as they are.

    Attributes:
        concepts: the ids that they use.
        terms: the `id` and `name` of those that were found in text.
        counts: their `tally`.
    """

    partitions: Sequence[Partition] = ()
    concepts: frozenset[str] = frozenset()
    terms: pl.DataFrame = field(default_factory=lambda: text_frame([], "id", "name"))
    counts: Mapping[str, int] = field(default_factory=dict)


def _linking(papers: pl.DataFrame, keep_retracted: bool) -> pl.DataFrame:
    return papers if keep_retracted else papers.filter(pl.col("retracted").is_null())


def tally(tables: Tables, keep_retracted: bool) -> dict[str, int]:
    """The rows of each table, and how many papers lack something."""
    papers, mentions = tables["papers"], tables["mentions"]
    bare = _linking(papers, keep_retracted).filter(~is_among("id", mentions["paper"]))
    return {name: len(rows) for name, rows in tables.items()} | {
        "papers without concepts": len(bare),
        "papers without a date": papers["date"].null_count(),
        "retracted papers": papers["retracted"].count(),
        "papers tagged": mentions.filter(_IS_TAG)["paper"].n_unique(),
    }


class Merged:
    """A store's records as tables, which wait on disk until `parts` gives them out.

    Args:
        tag: whether papers without concepts are tagged anew.

    Attributes:
        papers: how many there are.
        counts: the `tally` of the parts given out so far, and of any `untouched` papers.
    """

    def __init__(
        self,
        store: Store,
        naming: Naming,
        untouched: Untouched,
        scratch: Path,
        *,
        tag: bool,
        keep_retracted: bool,
    ) -> None:
        self.papers, self.counts = 0, Counter(untouched.counts)
        self.naming, self.cuts, self._keep_retracted = naming, store.cuts, keep_retracted
        self._parts = Parts(scratch / "merged", store.cuts)
        self._used, self._terms = set(untouched.concepts), untouched.terms if tag else None
        # Version 0.2.0 did not keep MRCONSO.RRF, so its tags could not be found again.
        from_umls = naming.concepts.filter(origin=UMLS)
        self._irreplaceable = from_umls.join(naming.vocabulary.table, on="id", how="anti")["id"]
        has_bare, has_relations = False, bool(self.counts["relations"])
        for number, part in enumerate(store.parts()):
            tables = merge(
                naming.standard(part),
                naming.headings,
                naming.keywords,
                store.dropped,
                keep_retracted=keep_retracted,
            )
            tables = self._without_tags(tables) if tag else tables
            for name, rows in tables.items():
                self._parts.add(name, number, rows)
            has_bare = has_bare or (tag and self._has_bare(tables))
            has_relations |= len(tables["relations"]) > 0
            self.papers += len(tables["papers"])
            log.info(f"Merging: {self.papers:,} papers")
        if has_bare:
            may_find_terms = not has_relations and not len(self._irreplaceable)
            self._tag(untouched, scratch, may_find_terms)

    def _without_tags(self, tables: Tables) -> Tables:
        mentions = tables["mentions"]
        if not len(tags := mentions.filter(_IS_TAG)):
            return tables
        kept = tags.filter(pl.col("concept").is_in(self._irreplaceable.implode()))["paper"]
        return tables | {"mentions": mentions.filter(~_IS_TAG | is_among("paper", kept))}

    def _has_bare(self, tables: Tables) -> bool:
        papers = _linking(tables["papers"], self._keep_retracted)
        return len(papers.filter(has_text(), ~is_among("id", tables["mentions"]["paper"]))) > 0

    def _tag(self, untouched: Untouched, scratch: Path, may_find_terms: bool) -> None:
        def as_they_came(tables: Tables, to_tag: bool) -> Tables:
            mentions = tables["mentions"]
            papers = _linking(tables["papers"], self._keep_retracted).with_columns(to_tag=to_tag)
            if len(tagged := mentions.filter(_IS_TAG)["paper"]):  # whose tags are irreplaceable
                papers, mentions = papers.filter(~is_among("id", tagged)), mentions.filter(~_IS_TAG)
            return tables | {"papers": papers, "mentions": mentions}

        def source() -> Iterator[Tables]:
            for part in range(len(self._parts)):
                yield as_they_came({n: self._parts.read(n, part) for n in _READ_TO_TAG}, True)
            for partition in untouched.partitions:
                tables = {name: partition.scan(name).collect() for name in _READ_TO_TAG}
                yield as_they_came(self._without_tags(tables), False)

        texts = Texts(source, scratch)
        vocabulary, concepts = self.naming.vocabulary, self.naming.concepts.filter(~_IS_TAG)
        for tags in texts.mentions(vocabulary, concepts, may_find_terms=may_find_terms):
            self._parts.deal("mentions", tags.with_columns(origin=pl.lit(TAGGED)))
        self._terms = pl.concat([untouched.terms, texts.terms]).unique("id", keep="first")

    def parts(self) -> Iterator[Tables]:
        """The tables of some papers at a time, in order of id, once."""
        for part in range(len(self._parts)):
            tables = {name: self._parts.take(name, part) for name in PAPER_COLUMN}
            self.counts.update(tally(tables, self._keep_retracted))
            for name, rows in tables.items():
                for column in CONCEPT_COLUMNS.get(name, ()):
                    self._used.update(rows[column].unique().to_list())
            yield tables

    def concepts(self) -> pl.DataFrame:
        """The table of concepts, once all the parts have been given out."""
        concepts, used = self.naming.concepts, pl.Series("id", list(self._used), pl.String)
        if self._terms is not None:  # which take the place of any earlier build's
            terms = self._terms.filter(pl.col("id").is_in(used.implode()))
            self.counts["terms found in text"] = len(terms)
            later = concepts.filter(~_IS_TAG).with_columns(
                name=pl.when(~pl.col("id").is_in(terms["id"].implode())).then("name")
            )
            terms = terms.with_columns(origin=pl.lit(TAGGED), generic=generic_mark())
            concepts = merge_concepts([later, terms])
        concepts = concepts_table(concepts, used, self.naming.vocabulary)
        is_unresolved = (pl.col("origin") == MEDLINE) & (pl.col("id") == pl.col("name"))
        is_nameless = pl.col("name").is_null() & pl.col("id").str.contains(CODE)
        self.counts.update(
            {
                "concepts": len(concepts),
                "keyword spellings merged": self.naming.keywords.merged,
                "headings without an id": len(concepts.filter(is_unresolved)),
                "concepts without a name": len(concepts.filter(is_nameless)),
            }
        )
        return concepts
