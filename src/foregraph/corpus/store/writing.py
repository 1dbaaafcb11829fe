"""From sorted records to a corpus's tables, a part at a time."""

from collections import Counter
from pathlib import Path

import polars as pl

from foregraph.corpus.corpus import COLUMNS, CONCEPT_COLUMNS
from foregraph.corpus.formats.batch import CODE, MEDLINE, TAGGED, UMLS
from foregraph.corpus.store.concepts import concepts_table, headings, with_standard_ids
from foregraph.corpus.store.external_sort import Store, merge_concepts
from foregraph.corpus.store.keywords import Keywords, generic_mark
from foregraph.corpus.store.merge import Tables, merge
from foregraph.corpus.store.text_mentions import Texts
from foregraph.corpus.vocabulary.vocabulary import Vocabulary
from foregraph.run import log
from foregraph.tables.write import write_csv

_IS_TAG = pl.col("origin") == TAGGED


class TableWriter:
    """Writes a store's records into a folder.

    Attributes:
        counts: the rows of each table, and how many papers or concepts lack something.
    """

    def __init__(self, folder: Path, vocabulary: Vocabulary, *, keep_retracted: bool) -> None:
        self.counts = Counter(dict.fromkeys(COLUMNS, 0))
        self._folder, self._vocabulary, self._keep_retracted = folder, vocabulary, keep_retracted
        self._used: set[str] = set()
        self._blank: Tables = {}

    def write(self, store: Store, concepts: pl.DataFrame, texts: Texts | None) -> pl.DataFrame:
        """Write every table, and return that of concepts. With `texts`, papers are tagged anew."""
        vocabulary = self._vocabulary
        keywords = Keywords(store.papers_with_keywords(), store.choices, concepts, vocabulary)
        keywords.write(self._folder)
        self.counts["keyword spellings merged"] = keywords.merged
        concepts = merge_concepts([concepts, keywords.concepts])
        by_name, as_given = headings(concepts, vocabulary), store.concepts
        # Version 0.2.0 did not keep MRCONSO.RRF, so its tags could not be found again.
        irreplaceable = concepts.filter(origin=UMLS).join(vocabulary.table, on="id", how="anti")[
            "id"
        ]
        for part in store.parts():
            part = with_standard_ids(part, as_given, vocabulary)
            tables = merge(
                part, by_name, keywords, store.dropped, keep_retracted=self._keep_retracted
            )
            self._write_part(tables, texts, irreplaceable)
            log.info(f"Merging: {self.counts['papers']:,} papers")
        if texts is not None:
            concepts = self._write_tags(texts, concepts, irreplaceable)
        return self._write_concepts(concepts)

    def _write_part(self, tables: Tables, texts: Texts | None, irreplaceable: pl.Series) -> None:
        papers, mentions = tables["papers"], tables["mentions"]
        linking = papers if self._keep_retracted else papers.filter(pl.col("retracted").is_null())
        if texts is not None:
            kept = mentions.filter(_IS_TAG, pl.col("concept").is_in(irreplaceable.implode()))[
                "paper"
            ]
            mentions = mentions.filter(~_IS_TAG | pl.col("paper").is_in(kept.implode()))
            others = linking.filter(~pl.col("id").is_in(kept.implode()))
            texts.add(others, mentions.filter(~_IS_TAG), tables["relations"])
        with_concepts = linking["id"].is_in(mentions["paper"].unique().implode()).sum()
        self.counts.update(
            {
                "papers without concepts": len(linking) - int(with_concepts),
                "papers without a date": papers["date"].null_count(),
                "retracted papers": papers["retracted"].count(),
            }
        )
        for name, frame in (tables | {"mentions": mentions}).items():
            self._append(name, frame)

    def _write_tags(
        self, texts: Texts, concepts: pl.DataFrame, irreplaceable: pl.Series
    ) -> pl.DataFrame:
        """Returns the concepts, with this build's terms in place of any earlier one's."""
        concepts = concepts.filter(~_IS_TAG)
        may_find_terms = not self.counts["relations"] and not len(irreplaceable)
        for tags in texts.mentions(self._vocabulary, concepts, may_find_terms=may_find_terms):
            tags = tags.with_columns(origin=pl.lit(TAGGED))
            self._append("mentions", pl.concat([self._blank["mentions"], tags], how="diagonal"))
            self.counts["papers without concepts"] -= tags["paper"].n_unique()
        terms = texts.terms.filter(pl.col("id").is_in(list(self._used)))
        self.counts["terms found in text"] = len(terms)
        later = concepts.with_columns(
            name=pl.when(~pl.col("id").is_in(terms["id"].implode())).then("name")
        )
        return merge_concepts([later, terms.with_columns(generic=generic_mark())])

    def _append(self, name: str, frame: pl.DataFrame) -> None:
        self._blank[name] = frame.clear()
        self.counts[name] += len(frame)
        if name == "mentions":
            self.counts["papers tagged"] += frame.filter(_IS_TAG)["paper"].n_unique()
        for column in CONCEPT_COLUMNS.get(name, ()):
            self._used.update(frame[column].unique().to_list())
        write_csv(frame, self._folder / f"{name}.csv", append=True)

    def _write_concepts(self, concepts: pl.DataFrame) -> pl.DataFrame:
        used = pl.Series("id", list(self._used), pl.String)
        concepts = concepts_table(concepts, used, self._vocabulary)
        write_csv(concepts, self._folder / "concepts.csv")
        is_unresolved = (pl.col("origin") == MEDLINE) & (pl.col("id") == pl.col("name"))
        is_nameless = pl.col("name").is_null() & pl.col("id").str.contains(CODE)
        self.counts.update(
            {
                "concepts": len(concepts),
                "headings without an id": len(concepts.filter(is_unresolved)),
                "concepts without a name": len(concepts.filter(is_nameless)),
            }
        )
        return concepts
