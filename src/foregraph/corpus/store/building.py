"""From batches of records to a corpus folder: sort, merge, tag and write, a part at a time."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Self

import polars as pl

from foregraph.corpus.corpus import COLUMNS, MAX_CONCEPTS, PAPER_COLUMN, Corpus
from foregraph.corpus.formats.batch import Batch
from foregraph.corpus.services.mesh import cached_mesh
from foregraph.corpus.services.service import ServiceError
from foregraph.corpus.store import large
from foregraph.corpus.store.adding import KEPT_TAGS, Addition, first_few
from foregraph.corpus.store.external_sort import Store
from foregraph.corpus.store.folder import (
    CORPUS_FILES,
    check_complete,
    check_corpus_output,
    fingerprint,
    folder_batches,
    intact_inventory,
    read_corpus,
)
from foregraph.corpus.store.keywords import KEYWORDS_FILE
from foregraph.corpus.store.lock import locked
from foregraph.corpus.store.manifest import (
    Fetched,
    Inventory,
    Manifest,
    read_manifest,
    write_manifest,
)
from foregraph.corpus.store.merging import Merged, Naming, Untouched
from foregraph.corpus.vocabulary.matching import NEEDS_MESH, lacks_mesh
from foregraph.corpus.vocabulary.storage import VOCABULARY_FILES, load_vocabulary, save_vocabulary
from foregraph.corpus.vocabulary.vocabulary import Vocabulary
from foregraph.errors import InputError
from foregraph.files import checksum, output_folder
from foregraph.report.result import run_file
from foregraph.run import RunRecord, log
from foregraph.tables.write import write_csv

_NOTES = {
    "keyword spellings merged": (
        f"{{folder}}/{KEYWORDS_FILE} lists them. To overrule one, edit its concept there and run: "
        "foregraph corpus import {folder} --out {folder}"
    ),
    KEPT_TAGS: "What was added is dated before them. Folding it in, as below, tags them anew.",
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
        is_large: whether the tables are Parquet, and not CSV.
        has_additions: whether the latest papers lie beside the tables, and not in them.
    """

    folder: Path
    counts: dict[str, int]
    dropped: dict[str, int]
    run: RunRecord
    vocabulary: str = ""
    advice: str = ""
    is_large: bool = False
    has_additions: bool = False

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
        if self.has_additions:
            lines.append(
                "The latest changes lie beside the tables, where only foregraph reads them. To "
                f"fold them in: foregraph corpus import {self.folder} --out {self.folder}"
            )
        elif self.is_large:
            lines.append(f"From {large.LARGE_PAPERS:,} papers on, the tables are Parquet, not CSV.")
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
        rewrite: whether to write even a large corpus anew, with its additions folded in.
    """

    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    mesh: bool = False
    tag: bool | None = None
    adds_mentions: bool = True
    keep_retracted: bool = False
    accept_edits: bool = False
    rewrite: bool = False
    max_concepts: int | None = None
    links_from: str | None = None
    queries: dict[str, Fetched] = field(default_factory=dict)

    def with_memory_of(self, source: Path) -> Self:
        """Take on the queries and the vocabulary of a corpus whose records are coming in."""
        if not self.accept_edits:
            check_complete(source)
        stored = read_manifest(source) or Manifest("mentions")
        # Of two fetches of a query the earlier stands, so that the next update misses nothing.
        fetches = sorted(
            [*self.queries.items(), *stored.queries.items()], key=lambda fetch: fetch[1].day
        )
        vocabulary = self.vocabulary.added_to(load_vocabulary(source))
        return replace(self, vocabulary=vocabulary, queries=dict(reversed(fetches)))


def build(batches: Iterable[Batch], out: Path, recipe: Recipe, run: RunRecord) -> Built:
    """Add records to the corpus in `out`, or start one there. On any error it stays as it was."""
    with locked(out):
        check_corpus_output(out)
        if not recipe.accept_edits:
            check_complete(out, has_vocabulary=bool(recipe.vocabulary))
        return _build(iter(batches), out, recipe, run)


def _build(batches: Iterator[Batch], out: Path, recipe: Recipe, run: RunRecord) -> Built:
    stored, version, earlier = read_manifest(out), fingerprint(out), load_vocabulary(out)
    recipe, record = _completed(recipe, stored, earlier), run_file(run)
    outdated = {*CORPUS_FILES, KEYWORDS_FILE, *large.LARGE_FILES}

    def check_unchanged() -> None:
        """Against what takes no lock, such as an editor."""
        if fingerprint(out) != version:
            raise InputError(
                f"Something else changed {out} meanwhile, so nothing was added. Run this again."
            )

    with (
        output_folder(out, record, check=check_unchanged, replaces=outdated) as folder,
        tempfile.TemporaryDirectory(dir=folder) as temporary,
    ):
        scratch, addition = Path(temporary), None
        with run.stage("Reading"):
            if stored and _may_stand(out, stored, recipe, earlier):
                few, is_all = first_few(batches, stored)
                batches = chain(few, batches)
                if is_all:
                    addition = Addition.plan(few, out, stored, earlier, scratch / "few")
            store = addition.store if addition else Store(scratch / "all")
            for batch in () if addition else chain(folder_batches(out), batches):
                store.add(batch)
        with run.stage("Merging"):
            merged = _merged(store, addition, recipe, earlier, scratch)
            concepts = _write_tables(merged, addition, folder)
        counts = dict.fromkeys([*COLUMNS, *_NOTES], 0) | merged.counts
        if not counts["papers"] and not counts["relations"] and stored is None:
            raise InputError("There are no papers or relations here to make a corpus from.")
        if addition:
            outdated -= {*large.BASE_FILES, *VOCABULARY_FILES}
        else:
            save_vocabulary(recipe.vocabulary.table, folder)
        manifest = _manifest(folder, recipe, counts, store, stored if addition else None)
        write_manifest(manifest, folder)
        dropped = dict((+store.dropped).most_common())
        run.summary |= counts | {"dropped": dropped}
        record |= run_file(run)
    vocabulary = recipe.vocabulary
    advice = NEEDS_MESH.replace("CORPUS", str(out)) if lacks_mesh(concepts, vocabulary) else ""
    layout = manifest.inventory is not None, manifest.has_additions
    return Built(out, counts, dropped, run, repr(vocabulary), advice, *layout)


def _may_stand(folder: Path, stored: Manifest, recipe: Recipe, earlier: Vocabulary) -> bool:
    """Whether a corpus is large, and only new records could change its papers' rows."""
    inventory = intact_inventory(folder, stored)
    if not inventory or inventory.awaits_tags or recipe.rewrite or not recipe.adds_mentions:
        return False
    paths = (folder / name for name in ("concepts.csv", KEYWORDS_FILE, *VOCABULARY_FILES))
    return (
        (recipe.tag, recipe.keep_retracted) == (stored.tag, stored.keep_retracted)
        and recipe.vocabulary.table.equals(earlier.table)
        and all(
            inventory.checksums.get(path.name) == (checksum(path) if path.exists() else None)
            for path in paths
        )
    )


def _merged(
    store: Store, addition: Addition | None, recipe: Recipe, earlier: Vocabulary, scratch: Path
) -> Merged:
    if addition:
        naming, untouched = addition.naming, addition.untouched
    else:
        keywords, untouched = store.papers_with_keywords(), Untouched()
        naming = Naming(store.concepts, keywords, store.choices, recipe.vocabulary, earlier)
    tag = bool(recipe.tag) and recipe.adds_mentions
    return Merged(store, naming, untouched, scratch, tag=tag, keep_retracted=recipe.keep_retracted)


def _write_tables(merged: Merged, addition: Addition | None, folder: Path) -> pl.DataFrame:
    """Returns the table of concepts."""
    if addition:
        addition.earlier.with_rows(merged.parts()).write(folder)
    elif merged.papers >= large.LARGE_PAPERS:
        large.write_large(merged.parts(), merged.cuts, folder)
    else:
        for part in merged.parts():
            for name, rows in part.items():
                write_csv(rows, folder / f"{name}.csv", append=True)
    merged.naming.keywords.write(folder)
    write_csv(concepts := merged.concepts(), folder / "concepts.csv")
    return concepts


def _manifest(
    folder: Path, recipe: Recipe, counts: dict[str, int], store: Store, standing: Manifest | None
) -> Manifest:
    """For the files in a folder, and any tables of the `standing` corpus that they go beside."""
    rows = {name: counts[name] for name in COLUMNS} | {"vocabulary": len(recipe.vocabulary)}
    sizes, sums, inventory = {}, {}, None
    if standing and standing.inventory:
        rows |= {name: standing.rows[name] for name in PAPER_COLUMN}
        for name in {*large.BASE_FILES, *VOCABULARY_FILES} & standing.inventory.sizes.keys():
            sizes[name] = standing.inventory.sizes[name]
            sums[name] = standing.inventory.checksums[name]
    if standing or (folder / large.PARTITIONS).exists():
        for path in filter(Path.is_file, folder.iterdir()):
            sizes[path.name], sums[path.name] = path.stat().st_size, checksum(path)
        awaits_tags = not recipe.adds_mentions
        inventory = Inventory(
            dict(sorted(sizes.items())), dict(sorted(sums.items())), counts, awaits_tags
        )
    implied = "relations" if counts["relations"] and not counts["mentions"] else "mentions"
    return Manifest(
        links_from=recipe.links_from or store.links_from or implied,
        keep_retracted=recipe.keep_retracted,
        tag=bool(recipe.tag),
        queries=recipe.queries,
        max_concepts=recipe.max_concepts or MAX_CONCEPTS,
        rows=rows,
        inventory=inventory,
    )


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
