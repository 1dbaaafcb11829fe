"""From batches of records to a corpus folder: sort, merge, tag and write, a part at a time."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Self

import polars as pl

from foregraph.corpus.corpus import COLUMNS, MAX_CONCEPTS, Corpus
from foregraph.corpus.formats.batch import Batch
from foregraph.corpus.formats.tabular import corpus_table
from foregraph.corpus.services.mesh import cached_mesh
from foregraph.corpus.services.service import ServiceError
from foregraph.corpus.store.concepts import (
    standard_concepts,
)
from foregraph.corpus.store.external_sort import Store
from foregraph.corpus.store.folder import (
    Fetched,
    Manifest,
    check_corpus_output,
    check_whole,
    read_corpus,
    read_manifest,
    table_batches,
    table_files,
    write_manifest,
)
from foregraph.corpus.store.keywords import KEYWORDS_FILE, stored_choices
from foregraph.corpus.store.lock import locked
from foregraph.corpus.store.text_mentions import Texts
from foregraph.corpus.store.writing import TableWriter
from foregraph.corpus.vocabulary.matching import NEEDS_MESH, lacks_mesh
from foregraph.corpus.vocabulary.storage import load_vocabulary, save_vocabulary
from foregraph.corpus.vocabulary.vocabulary import Vocabulary
from foregraph.errors import InputError
from foregraph.files import output_folder
from foregraph.report.result import run_file
from foregraph.run import RunRecord, log
from foregraph.tables.options import TableOptions

_NOTES = {
    "keyword spellings merged": (
        f"{{folder}}/{KEYWORDS_FILE} lists them. To overrule one, edit its concept there and run: "
        "foregraph corpus import {folder} --out {folder}"
    ),
    "papers tagged": "They had no concepts, so these were sought in their text.",
    "terms found in text": "concepts.csv lists them. For MeSH or your own, add --vocabulary.",
    "papers without concepts": "They make no links. None came with them or was found in text.",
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
        if not self.accept_edits:
            check_whole(source)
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
    for name in table_files(folder):
        for table in table_batches(folder, name, options):
            batch = corpus_table(name, table)
            batch.continues = True
            yield batch


def build(batches: Iterable[Batch], out: Path, recipe: Recipe, run: RunRecord) -> Built:
    """Add records to the corpus in `out`, or start one there. On any error it stays as it was."""
    with locked(out):
        check_corpus_output(out)
        if not recipe.accept_edits:
            check_whole(out, has_vocabulary=bool(recipe.vocabulary))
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
            for batch in chain(folder_batches(out), batches):
                store.add(batch)
            recipe = _completed(recipe, stored, earlier)
        with run.stage("Merging"):
            vocabulary = recipe.vocabulary
            concepts = standard_concepts(store.concepts, vocabulary, earlier)
            writer = TableWriter(folder, vocabulary, keep_retracted=recipe.keep_retracted)
            texts = Texts(Path(scratch)) if recipe.tag and recipe.adds_mentions else None
            concepts = writer.write(store, concepts, texts)
            counts = dict.fromkeys([*COLUMNS, *_NOTES], 0) | writer.counts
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
