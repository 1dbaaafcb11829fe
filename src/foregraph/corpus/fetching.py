"""`corpus fetch`: a PubMed query to a corpus."""

from datetime import timedelta
from itertools import chain
from pathlib import Path

import polars as pl

from foregraph.corpus.formats.batch import PUBMED, PUBTATOR
from foregraph.corpus.services.downloads import downloading
from foregraph.corpus.services.pubmed import Found, PubMed
from foregraph.corpus.services.pubtator import PubTator
from foregraph.corpus.store.building import Built, Recipe, build
from foregraph.corpus.store.folder import check_corpus_output, folder_batches
from foregraph.corpus.store.manifest import Fetched, read_manifest
from foregraph.corpus.store.sources import Paths, gather
from foregraph.errors import InputError, check_choice
from foregraph.files import PathLike
from foregraph.run import RunRecord, log
from foregraph.tables.options import TableOptions

CONCEPTS = ("mesh", "pubtator")


def fetch(
    query: str,
    out: PathLike,
    *,
    concepts: str | None = None,
    vocabulary: Paths = (),
    mesh: bool = True,
    tag: bool | None = None,
    keep_retracted: bool = False,
    options: TableOptions | None = None,
    seed: int = 0,
) -> Built:
    """Download the papers that match a PubMed query into the corpus folder `out`.

    Run again, it resumes an interrupted download, or adds the records that are new or changed.

    Args:
        concepts: "mesh" for headings and substances, or "pubtator" to add PubTator3's genes,
            diseases, chemicals and relations. By default, as the query was last fetched.
        vocabulary, tag: as for `import_files`.
        mesh: whether to add NLM's MeSH to the vocabulary of a corpus that lacks it.
    """
    out, query = Path(out), query.strip()
    if not query:
        raise InputError('The query is empty. Give one as you would to PubMed: "long covid".')
    check_corpus_output(out)
    manifest = read_manifest(out)
    last = manifest.queries.get(query) if manifest else None
    concepts = concepts or (last.concepts if last else "mesh")
    check_choice("concepts", concepts, CONCEPTS)
    tag = True if tag is None and vocabulary else tag
    settings = {"query": query, "concepts": concepts, "tag": tag, "keep_retracted": keep_retracted}
    run = RunRecord("corpus fetch", seed, settings)
    _, names = gather((), vocabulary, run, options)
    fetched, annotated = _already_there(out)
    with PubMed() as pubmed, PubTator() as pubtator, downloading(out) as downloads:
        day = downloads.first_day
        with run.stage("Searching PubMed"):
            found = pubmed.search_all(query)
            _check_reading(query, found)
            matching = found.ids
            if last is None:
                fetched = set()  # nothing says how old the copies already here are
            else:
                # Headings and retractions come after a paper. The day allows for time zones.
                fetched -= set(pubmed.search_all(query, last.day - timedelta(1)).ids)
        wanted = [pmid for pmid in matching if pmid not in fetched]
        run.summary |= {
            "translation": found.translation,
            "matching": len(matching),
            "new or changed": len(wanted),
        }
        queries = {query: Fetched(day, concepts, found.translation)}
        batches = downloads.records(pubmed, wanted)
        if concepts == "pubtator":
            bare = [pmid for pmid in matching if pmid not in annotated]
            batches = chain(batches, downloads.annotations(pubtator, bare))
        recipe = Recipe(
            vocabulary=names, mesh=mesh, tag=tag, keep_retracted=keep_retracted, queries=queries
        )
        return build(batches, out, recipe, run)


def _check_reading(query: str, found: Found) -> None:
    """Say, before any download, where PubMed did not take the query as it was written."""
    if found.ignored:
        log.warning(f"PubMed did not find, and left out of the query: {', '.join(found.ignored)}")
    if found.unquoted:
        log.warning(
            f"PubMed does not know the phrase {', '.join(found.unquoted)}, and searched for its "
            'words separately. To keep them together, write "the phrase"[tiab:~0].'
        )
    if not found.ids:
        reading = f", which it read as {found.translation}" if found.translation else ""
        raise InputError(f"PubMed has no records for {query}{reading}. Try the query on its site.")


def _already_there(out: Path) -> tuple[set[str], set[str]]:
    """The corpus's papers that came as PubMed XML, and those with PubTator's annotations."""
    found: dict[str, set[str]] = {"papers": set(), "mentions": set()}
    for batch in folder_batches(out):
        for table, column, origin in ("papers", "id", PUBMED), ("mentions", "paper", PUBTATOR):
            if table in batch.tables:
                found[table].update(batch.tables[table].filter(pl.col("origin") == origin)[column])
    return found["papers"], found["mentions"]
