"""Which papers of a large corpus some new records touch, so that only those are merged again."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import polars as pl

from foregraph.corpus.corpus import PAPER_COLUMN, Tables, concepts_in, partitions_of
from foregraph.corpus.formats.batch import (
    TABLE,
    TAGGED,
    Batch,
    blank_table,
    is_among,
    optional,
    text_frame,
)
from foregraph.corpus.store.duplicates import aliases_after, renamed
from foregraph.corpus.store.external_sort import Store, merge_concepts
from foregraph.corpus.store.folder import concept_batches, read_additions
from foregraph.corpus.store.large import Additions, LargeTable, open_tables
from foregraph.corpus.store.manifest import Manifest
from foregraph.corpus.store.merging import Naming, Untouched, tally
from foregraph.corpus.store.text_mentions import last_day
from foregraph.corpus.vocabulary.finding import has_text
from foregraph.corpus.vocabulary.tagging import ALWAYS
from foregraph.corpus.vocabulary.vocabulary import Vocabulary

# Additions are folded in once they pass this share of the papers, or of all the tables' rows.
MAX_SHARE = 0.05
KEPT_TAGS = "papers that keep their earlier tags"


def first_few(batches: Iterator[Batch], manifest: Manifest) -> tuple[list[Batch], bool]:
    """As many batches as could be an addition, and whether that was all of them."""
    few, room = [], MAX_SHARE * sum(manifest.rows[name] for name in PAPER_COLUMN)
    for batch in batches:
        few.append(batch)
        room -= sum(len(rows) for name, rows in batch.tables.items() if name in PAPER_COLUMN)
        if room < 0:
            return few, False
    return few, True


@dataclass(frozen=True)
class Addition:
    """New records, in a store with the rows of every paper that they can change.

    Attributes:
        earlier: the additions that the corpus had, now without the papers in the store.
    """

    store: Store
    naming: Naming
    untouched: Untouched
    earlier: Additions

    @classmethod
    def plan(
        cls,
        batches: list[Batch],
        folder: Path,
        manifest: Manifest,
        vocabulary: Vocabulary,
        scratch: Path,
    ) -> Self | None:
        """None where the records reach too many papers, and the corpus must be written anew."""
        assert manifest.inventory is not None
        manifest.inventory.verify(folder)
        counts, earlier = manifest.inventory.counts, read_additions(folder, manifest) or Additions()
        new = {name: _rows(batches, name) for name in PAPER_COLUMN}
        if any(batch.choices for batch in batches) or new["relations"]["paper"].has_nulls():
            return None
        held = open_tables(folder, earlier, counts)
        deleted = pl.Series(
            [paper for batch in batches for paper in batch.deleted], dtype=pl.String
        )
        named = pl.concat([deleted, *(new[name][own] for name, own in PAPER_COLUMN.items())])
        aliases, touched = _touched(held, new, named.unique())
        room = MAX_SHARE * manifest.rows["papers"]
        if len(earlier.without(touched).replaced) > room:
            return None

        store = Store(scratch, aliases)
        for batch in concept_batches(folder):
            store.add(batch)
        given, rows, kept_tags = store.concepts, _of_papers(held, touched), counts.get(KEPT_TAGS, 0)
        if manifest.tag and counts["papers tagged"] + counts["papers without concepts"]:
            since = _first_change([rows, new], given, _rows(batches, "concepts"))
            later = _to_tag_since(held, since).filter(~is_among("id", touched))
            # PubMed revises old records every day, which must not cost the tagging of millions.
            if len(later) > room / 2:
                kept_tags = max(kept_tags, len(later))
            elif len(later):
                rows = _of_papers(held, touched := pl.concat([touched, later["id"]]))
        earlier = earlier.without(touched)
        rest = open_tables(folder, earlier, counts)
        for batch in Batch(rows, continues=True), *batches:
            store.add(batch)
        listed = rest["papers"].lazy().select("date", optional("source_keywords"))
        keywords = listed.drop_nulls("source_keywords").collect()
        every = pl.concat([keywords, store.papers_with_keywords()], how="diagonal")
        naming = Naming(store.concepts, every, store.choices, vocabulary, vocabulary)
        before = Naming(given, keywords, store.choices, vocabulary, vocabulary)
        if _renames(before, naming):
            return None

        used = concepts_in(rest)
        terms = given.filter(pl.col("id").is_in(used.implode()), origin=TAGGED)
        gone = tally(rows, manifest.keep_retracted)
        untouched = Untouched(
            partitions_of(rest),
            frozenset(used),
            terms.select("id", "name"),
            {what: counts[what] - count for what, count in gone.items()} | {KEPT_TAGS: kept_tags},
        )
        return cls(store, naming, untouched, earlier)


def _rows(batches: list[Batch], name: str) -> pl.DataFrame:
    frames = (batch.tables[name] for batch in batches if name in batch.tables)
    return pl.concat([blank_table(name), *frames], how="diagonal")


def _of_papers(held: dict[str, LargeTable], ids: pl.Series) -> Tables:
    return {name: table.of_papers(ids).collect() for name, table in held.items()}


def _first_change(versions: list[Tables], concepts: pl.DataFrame, new: pl.DataFrame) -> int | None:
    """The first day on which tagging knows something else, given old and new rows and concepts."""
    merged = merge_concepts([concepts, new]).join(concepts, on="id")
    if not merged["name"].equals(merged["name_right"]):
        return ALWAYS
    dated = ("papers", "date"), ("relations", "time")
    days = pl.concat(
        rows[name].select(day=last_day(end)) for rows in versions for name, end in dated
    )
    first: int | None = days.select(pl.min("day")).item()
    return first


def _to_tag_since(held: dict[str, LargeTable], day: int | None) -> pl.DataFrame:
    """The `id` of each paper from a day on that came with text and without concepts."""
    found = [text_frame([], "id")]
    for part in () if day is None else partitions_of(held):
        papers = part.scan("papers").filter(last_day("date") >= day)
        if papers.select(pl.len()).collect().item():
            indexed = part.scan("mentions").filter(pl.col("origin") != TAGGED).select(id="paper")
            bare = papers.filter(has_text()).select("id").join(indexed, on="id", how="anti")
            found.append(bare.collect())
    return pl.concat(found)


def _touched(
    held: dict[str, LargeTable], new: dict[str, pl.DataFrame], named: pl.Series
) -> tuple[pl.DataFrame, pl.Series]:
    """Each paper's other ids, and the ids of all the papers whose rows may change."""
    cited = new["citations"]["target"].unique()
    aliases, related = aliases_after(new["papers"], held["papers"], named, cited)
    moved = aliases.filter(pl.col("id").is_in(related.implode()))
    as_known = named.to_frame("id").select(renamed(pl.col("id"), aliases)).to_series()
    touched = [named, as_known, moved["id"], moved["paper"]]
    # A citation may name a paper by an id that is only now known to be another's.
    if len(aliases):
        is_outdated = pl.col("target").is_in(aliases["id"].implode())
        touched.append(
            held["citations"].lazy().filter(is_outdated).select("source").collect()[:, 0]
        )
    return aliases, pl.concat(touched).unique()


def _renames(before: Naming, after: Naming) -> bool:
    """Whether any id, heading or keyword that was there before now stands for another concept."""
    concepts = before.given.with_columns(origin=pl.lit(TABLE))

    def meanings(naming: Naming) -> list[pl.Series]:
        by_name = concepts.select(heading=pl.col("id").str.to_lowercase()).join(
            naming.headings, on="heading", how="left", maintain_order="left"
        )
        standard = naming.standard({"concepts": concepts})["concepts"]
        return [by_name["id"], standard["id"], naming.keywords.ids_of(before.keywords.spellings)]

    return not all(map(pl.Series.equals, meanings(before), meanings(after)))
