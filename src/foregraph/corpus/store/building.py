"""From batches of records to a corpus folder: sort, merge, tag and write, a part at a time."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import polars as pl

from foregraph.corpus.corpus import COLUMNS, MAX_CONCEPTS, Corpus, sought
from foregraph.corpus.formats.batch import CODE, MEDLINE, TAGGED, Batch
from foregraph.corpus.formats.tabular import corpus_table
from foregraph.corpus.services.mesh import cached_mesh
from foregraph.corpus.services.service import ServiceError
from foregraph.corpus.store.concepts import (
    concepts_table,
    headings,
    standard_concepts,
    with_standard_ids,
)
from foregraph.corpus.store.external_sort import Store, merge_concepts
from foregraph.corpus.store.folder import (
    Fetched,
    Manifest,
    check_corpus_output,
    losses,
    read_corpus,
    read_manifest,
    table_files,
    write_manifest,
)
from foregraph.corpus.store.keywords import KEYWORDS_FILE, Keywords, stored_choices
from foregraph.corpus.store.lock import locked
from foregraph.corpus.store.merge import Tables, merge
from foregraph.corpus.vocabulary.matching import NEEDS_MESH, lacks_mesh
from foregraph.corpus.vocabulary.storage import load_vocabulary, save_vocabulary
from foregraph.corpus.vocabulary.tagging import Tagger, has_text, terms
from foregraph.corpus.vocabulary.vocabulary import Vocabulary
from foregraph.errors import InputError
from foregraph.files import output_folder
from foregraph.report.result import run_file
from foregraph.run import RunRecord, log
from foregraph.tables.options import TableOptions
from foregraph.tables.read import read_batches
from foregraph.tables.write import write_csv

_NOTES = {
    "keyword spellings merged": (
        f"{{folder}}/{KEYWORDS_FILE} lists them. To overrule one, edit its concept there and run: "
        "foregraph corpus import {folder} --out {folder}"
    ),
    "papers tagged": "They had no concepts, so names were sought in their text.",
    "papers without concepts": "To tag them from a list of names, add --vocabulary FILE.",
    "papers without a date": (
        "They stay out of forecasts until they get one: import another file with their PMIDs, or "
        "run `foregraph corpus fill`. If a table has dates under another name: --column date=NAME"
    ),
    "retracted papers": "This includes notices of retraction.",
    "headings without an id": "They take their MeSH ids when PubMed XML or MeSH itself is added.",
    "concepts without a name": "`foregraph corpus fill` looks names up.",
}


@dataclass(frozen=True, repr=False)
class Built:
    """A corpus folder that has just been written, and what happened to the records on the way.

    Attributes:
        counts: the rows of each table, and how many papers or concepts lack something.
        dropped: how many records were left out, by reason.
        vocabulary: its sources, each with how many concepts it has.
        advice: what the corpus lacks for a forecast by type, and the command that adds it.
    """

    folder: Path
    counts: dict[str, int]
    dropped: dict[str, int]
    run: RunRecord
    vocabulary: str = ""
    advice: str = ""

    @property
    def table(self) -> pl.DataFrame:
        """The dropped records: `reason`, `count`."""
        schema = {"reason": pl.String, "count": pl.Int64}
        return pl.DataFrame(list(self.dropped.items()), schema=schema, orient="row")

    def read(self) -> Corpus:
        return read_corpus(self.folder)

    def summary(self) -> str:
        sizes = ", ".join(f"{self.counts[name]:,} {name}" for name in COLUMNS)
        lines = [f"{self.folder}: {sizes}."]
        if self.vocabulary:
            lines.append(f"Vocabulary: {self.vocabulary}.")
        for what, note in _NOTES.items():
            if self.counts[what]:
                advice = note.format(folder=self.folder)
                lines.append(f"{what.capitalize()}: {self.counts[what]:,}. {advice}")
        if self.dropped:
            lines += ["Left out:", *(f"{n:>10,}  {why}" for why, n in self.dropped.items())]
        return "\n".join([*lines, self.advice]).strip()

    def __repr__(self) -> str:
        return self.summary()


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to build. What a corpus already stores holds unless it is set here.

    Attributes:
        adds_mentions: False to leave tagging to a later build, whatever `tag` says.
        mesh: whether to add NLM's MeSH if the vocabulary lacks it.
        accept_edits: whether to go on from tables that have lost rows since they were written.
    """

    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    mesh: bool = False
    tag: bool | None = None
    adds_mentions: bool = True
    keep_retracted: bool = False
    accept_edits: bool = False
    max_concepts: int | None = None
    links_from: str | None = None
    queries: dict[str, Fetched] = field(default_factory=dict)

    def with_memory_of(self, source: Path) -> Self:
        """Take on the queries and the vocabulary of a corpus whose records are coming in."""
        stored = read_manifest(source) or Manifest("mentions")
        # Of two fetches of a query the earlier stands, so that the next update misses nothing.
        fetches = sorted(
            [*self.queries.items(), *stored.queries.items()], key=lambda fetch: fetch[1].day
        )
        vocabulary = self.vocabulary.added_to(load_vocabulary(source))
        return replace(self, vocabulary=vocabulary, queries=dict(reversed(fetches)))


def folder_batches(folder: Path, options: TableOptions | None = None) -> Iterator[Batch]:
    """A corpus folder's tables. Together they are one record of each paper."""
    manifest = read_manifest(folder)
    yield Batch(links_from=manifest.links_from if manifest else None)
    yield from stored_choices(folder)
    for name, path in table_files(folder).items():
        for table in read_batches(path, *sought(name), options):
            batch = corpus_table(name, table)
            batch.continues = True
            yield batch


def build(batches: Iterable[Batch], out: Path, recipe: Recipe, run: RunRecord) -> Built:
    """Add records to the corpus in `out`, or start one there. On any error it stays as it was."""
    with locked(out):
        check_corpus_output(out)
        return _build(batches, out, recipe, run)


def _build(batches: Iterable[Batch], out: Path, recipe: Recipe, run: RunRecord) -> Built:
    stored, version, earlier = read_manifest(out), _version(out), load_vocabulary(out)
    record = run_file(run)

    def check_unchanged() -> None:
        """Against what takes no lock, such as an editor."""
        if _version(out) != version:
            raise InputError(
                f"Something else changed {out} meanwhile, so nothing was added. Run this again."
            )

    with (
        output_folder(out, record, check=check_unchanged) as folder,
        tempfile.TemporaryDirectory(dir=folder) as scratch,
    ):
        store = Store(Path(scratch))
        with run.stage("Reading"):
            found = Counter(vocabulary=len(earlier))
            for batch in folder_batches(out):
                found.update({name: len(frame) for name, frame in batch.tables.items()})
                store.add(batch)
            if stored and not recipe.accept_edits:
                _check_whole(out, losses(out, stored, found))
            for batch in batches:
                store.add(batch)
            recipe = _completed(recipe, stored, earlier)
        with run.stage("Merging"):
            vocabulary = recipe.vocabulary
            concepts = standard_concepts(store.concepts, vocabulary, earlier)
            counts, concepts = _write_tables(store, concepts, folder, recipe)
        if not counts["papers"] and not counts["relations"] and stored is None:
            raise InputError("There are no papers or relations here to make a corpus from.")
        implied = "relations" if counts["relations"] and not counts["mentions"] else "mentions"
        manifest = Manifest(
            links_from=recipe.links_from or store.links_from or implied,
            keep_retracted=recipe.keep_retracted,
            tag=bool(recipe.tag),
            queries=recipe.queries,
            max_concepts=recipe.max_concepts or MAX_CONCEPTS,
            rows={name: counts[name] for name in COLUMNS} | {"vocabulary": len(vocabulary)},
        )
        write_manifest(manifest, folder)
        save_vocabulary(vocabulary.table, folder)
        dropped = dict((+store.dropped).most_common())
        run.summary |= counts | {"dropped": dropped}
        record |= run_file(run)
    advice = NEEDS_MESH.replace("CORPUS", str(out)) if lacks_mesh(concepts, vocabulary) else ""
    return Built(out, counts, dropped, run, repr(vocabulary), advice)


def _check_whole(folder: Path, lost: list[str]) -> None:
    if lost:
        raise InputError(
            f"{folder} is not as foregraph wrote it, so nothing was added: {'; '.join(lost)}. "
            "Restore it from a copy, or build it anew in another folder. If you made the change on "
            f"purpose, run: foregraph corpus import {folder} --accept-edits --out {folder}"
        )


def _version(folder: Path) -> list[tuple[int, int]]:
    """What differs after any of a corpus's tables has been written."""
    found = (path.stat() for path in table_files(folder).values())
    return [(status.st_ino, status.st_mtime_ns) for status in found]


def _completed(recipe: Recipe, stored: Manifest | None, earlier: Vocabulary) -> Recipe:
    """The recipe, completed by what the corpus remembers."""
    stored = stored or Manifest("mentions")
    vocabulary = recipe.vocabulary.added_to(earlier)
    if recipe.mesh and not vocabulary.has_mesh:
        try:
            vocabulary = Vocabulary.of([vocabulary.table, cached_mesh()])
        except ServiceError as error:  # the papers are worth having without it
            log.warning(f"MeSH was not added. {error}")
    return replace(
        recipe,
        vocabulary=vocabulary,
        tag=stored.tag if recipe.tag is None else recipe.tag,
        keep_retracted=recipe.keep_retracted or stored.keep_retracted,
        max_concepts=recipe.max_concepts or stored.max_concepts,
        queries=stored.queries | recipe.queries,
    )


def _write_tables(
    store: Store, concepts: pl.DataFrame, folder: Path, recipe: Recipe
) -> tuple[dict[str, int], pl.DataFrame]:
    vocabulary, keep_retracted = recipe.vocabulary, recipe.keep_retracted
    keywords = Keywords(store.papers_with_keywords(), store.choices, concepts, vocabulary)
    keywords.write(folder)
    concepts = merge_concepts([concepts, keywords.concepts])
    by_name, as_given = headings(concepts, vocabulary), store.concepts
    # A heading whose id is known must not also tag under its name.
    is_resolved = pl.col("id").str.to_lowercase().is_in(by_name["heading"].implode())
    is_tagging = recipe.tag and recipe.adds_mentions
    tagger = Tagger(terms(vocabulary, concepts.filter(~is_resolved))) if is_tagging else None
    counts = Counter(dict.fromkeys([*COLUMNS, *_NOTES], 0))
    used: set[str] = set()
    for part in store.parts():
        tables = merge(
            with_standard_ids(part, as_given, vocabulary),
            by_name,
            keywords,
            store.dropped,
            keep_retracted=keep_retracted,
        )
        papers = tables["papers"]
        linking = papers if keep_retracted else papers.filter(pl.col("retracted").is_null())
        if tagger is not None:
            tables["mentions"] = _with_tags(linking, tables["mentions"], tagger)
        counts.update(_tally(tables, linking))
        ends = [tables["mentions"]["concept"], *tables["relations"].select("source", "target")]
        used.update(pl.concat(ends).unique().to_list())
        for name, frame in tables.items():
            write_csv(frame, folder / f"{name}.csv", append=True)
        log.info(f"Merging: {counts['papers']:,} papers")
    concepts = concepts_table(concepts, pl.Series("id", list(used), pl.String), vocabulary)
    write_csv(concepts, folder / "concepts.csv")
    is_unresolved = (pl.col("origin") == MEDLINE) & (pl.col("id") == pl.col("name"))
    is_code = pl.col("id").str.contains(CODE)
    return dict(counts) | {
        "concepts": len(concepts),
        "keyword spellings merged": keywords.merged,
        "headings without an id": len(concepts.filter(is_unresolved)),
        "concepts without a name": len(concepts.filter(pl.col("name").is_null(), is_code)),
    }, concepts


def _with_tags(papers: pl.DataFrame, mentions: pl.DataFrame, tagger: Tagger) -> pl.DataFrame:
    known = mentions.filter(pl.col("origin") != TAGGED)
    tagger.learn(papers, known)
    bare = papers.filter(has_text(), ~pl.col("id").is_in(known["paper"].unique().implode()))
    tags = tagger.tag(bare)
    if not len(tags):
        return mentions
    new = tags.join(mentions, on=["paper", "concept"], how="anti", maintain_order="left")
    return pl.concat([mentions, new], how="diagonal")


def _tally(tables: Tables, linking: pl.DataFrame) -> dict[str, int]:
    papers, mentions = tables["papers"], tables["mentions"]
    with_concepts = linking["id"].is_in(mentions["paper"].unique().implode()).sum()
    return {name: len(frame) for name, frame in tables.items()} | {
        "papers tagged": mentions.filter(origin=TAGGED)["paper"].n_unique(),
        "papers without concepts": len(linking) - int(with_concepts),
        "papers without a date": papers["date"].null_count(),
        "retracted papers": papers["retracted"].count(),
    }
