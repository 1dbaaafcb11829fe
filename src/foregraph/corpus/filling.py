"""`corpus fill`: abstracts, dates and names for a corpus that has only ids."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import polars as pl

from foregraph.corpus.corpus import CONCEPT_COLUMNS, Corpus, concepts_in
from foregraph.corpus.formats.batch import (
    CUI,
    FILLED,
    PUBMED,
    UMLS,
    Batch,
    is_pmid,
    keep,
    optional,
    text_frame,
)
from foregraph.corpus.services.downloads import Downloads, downloading
from foregraph.corpus.services.pubmed import PubMed
from foregraph.corpus.services.umls import Umls
from foregraph.corpus.store.building import Built, Recipe, build
from foregraph.corpus.store.folder import check_corpus_output, folder_batches, read_corpus
from foregraph.corpus.store.manifest import Manifest, read_manifest
from foregraph.corpus.store.precedence import is_same_paper
from foregraph.corpus.store.sources import Paths, gather, read_files
from foregraph.corpus.vocabulary.vocabulary import Vocabulary
from foregraph.errors import InputError
from foregraph.files import PathLike, atomic_file
from foregraph.run import RunRecord, log
from foregraph.tables.options import TableOptions

_NAMES_A_PAGE = 100


def fill(
    corpus: PathLike,
    files: Paths = (),
    *,
    out: PathLike | None = None,
    offline: bool = False,
    options: TableOptions | None = None,
    seed: int = 0,
) -> Built:
    """Fill in a corpus's titles, abstracts, dates and names. No paper or mention is added.

    Args:
        files: where to look first: CORD-19's metadata.csv, MRCONSO.RRF, or any literature file.
        out: a folder for the filled corpus, instead of the corpus's own.
        offline: whether to do without PubMed and the UMLS API.
    """
    folder, target = Path(corpus), Path(out or corpus)
    if not folder.is_dir():
        raise InputError(
            f"{folder} is not a corpus folder. Make one with `foregraph corpus import`."
        )
    check_corpus_output(target)
    run = RunRecord("corpus fill", seed, {"corpus": str(folder), "offline": offline})
    records, vocabulary = gather(files, (), run, options)
    tables = read_corpus(folder, options)
    run.inputs |= tables.checksums
    gaps = _Gaps(tables, vocabulary)
    stored = read_manifest(folder) or Manifest(tables.links_from)
    recipe = Recipe(
        vocabulary=vocabulary,
        tag=stored.tag,
        adds_mentions=False,
        keep_retracted=stored.keep_retracted,
    ).with_memory_of(folder)
    with PubMed() as pubmed, Umls() as umls, downloading(target) as downloads:

        def online() -> Iterator[Batch]:
            yield from gaps.filled_by(downloads.records(pubmed, gaps.pmids(), required=False))
            yield from _umls_names(umls, gaps.cuis(), downloads)

        is_in_place = target.exists() and target.samefile(folder)
        batches = chain(
            () if is_in_place else folder_batches(folder, options),
            gaps.filled_by(read_files(records, options)),
            () if offline else online(),
        )
        return build(batches, target, recipe, run)


class _Gaps:
    """What a corpus still lacks."""

    def __init__(self, corpus: Corpus, vocabulary: Vocabulary) -> None:
        stamp = optional("origin").fill_null("")
        length = pl.col("abstract").str.len_bytes()  # which only has to say whether there is one
        papers = corpus.scan("papers").select("id", "date", "title", length, stamp)
        self._papers = papers.collect(engine="streaming").unique("id")
        # A record that came from PubMed without an abstract has none there.
        asked = self._papers.filter(is_pmid("id"), pl.col("origin") != PUBMED)
        self._lacking = {
            column: set(asked.filter(pl.col(column).is_null())["id"])
            for column in ("date", "abstract")
        }
        ids = concepts_in({name: corpus.scan(name) for name in CONCEPT_COLUMNS})
        self._nameless = set(ids) - set(corpus.concepts.drop_nulls("name")["id"])
        self._nameless -= set(ids.filter(vocabulary.identify(ids).is_not_null()))

    def pmids(self) -> list[str]:
        return sorted(self._lacking["date"] | self._lacking["abstract"], key=int)

    def cuis(self) -> list[str]:
        ids = pl.Series(sorted(self._nameless), dtype=pl.String)
        return ids.filter(ids.str.contains(CUI)).to_list()

    def filled_by(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Of each batch, only what it says about the corpus's own papers and concepts."""
        for batch in batches:
            absent = {why: n for why, n in batch.dropped.items() if why.endswith("does not have")}
            dropped = Counter(absent)
            tables = {}
            if "papers" in batch.tables:
                tables["papers"] = self._own_papers(batch.tables["papers"], dropped)
            if "concepts" in batch.tables:
                named = batch.tables["concepts"].drop_nulls("name")
                tables["concepts"] = named.filter(pl.col("id").is_in(list(self._nameless)))
                self._nameless -= set(tables["concepts"]["id"])
            yield Batch.of(FILLED, dropped, **tables)

    def _own_papers(self, papers: pl.DataFrame, dropped: Counter[str]) -> pl.DataFrame:
        facts = pl.col("^(date|title|abstract|retracted)$")
        ids = [column for column in ("id", "cord_uid") if column in papers.columns]
        papers = pl.concat(papers.select(facts, id=column) for column in ids).unique(
            maintain_order=True
        )
        both = papers.join(self._papers, on="id", suffix="_own", maintain_order="left")
        # A table's own numbering may look like PMIDs, and must not bring strangers' abstracts.
        is_same = is_same_paper("_own").fill_null(True)
        both = keep(both, is_same, dropped, "records whose title or year is another paper's")
        for column, lacking in self._lacking.items():
            lacking.difference_update(both.drop_nulls(column)["id"])
        return both.select("id", facts)


def _umls_names(client: Umls, cuis: list[str], downloads: Downloads) -> Iterator[Batch]:
    if cuis and not client.has_key:
        log.warning(
            f"{len(cuis):,} UMLS concepts have no name. Set {client.key_variable}, or give "
            "MRCONSO.RRF."
        )
        return
    saved = sorted(downloads.folder.glob("UMLS-*.json"))
    known = {cui: facts for path in saved for cui, facts in json.loads(path.read_bytes()).items()}
    rest = [cui for cui in cuis if cui not in known]
    for number, start in enumerate(range(0, len(rest), _NAMES_A_PAGE), len(saved)):
        log.info(f"Asking the UMLS: {len(cuis) - len(rest) + start:,} of {len(cuis):,} names")
        page = {cui: client.concept(cui) for cui in rest[start : start + _NAMES_A_PAGE]}
        with atomic_file(downloads.folder / f"UMLS-{number:06}.json") as path:
            path.write_text(json.dumps(page), encoding="utf-8")
        known |= page
    dropped: Counter[str] = Counter()
    concepts = text_frame(((cui, *known[cui]) for cui in cuis), "id", "name", "type")
    named = keep(concepts, pl.col("name").is_not_null(), dropped, "concepts that the UMLS lacks")
    yield Batch.of(UMLS, dropped, concepts=named)
