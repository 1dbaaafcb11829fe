"""`corpus import` and `corpus vocabulary`: downloaded files to a corpus."""

from pathlib import Path

from foregraph.corpus.corpus import LINK_SOURCES
from foregraph.corpus.store.building import Built, Recipe, build
from foregraph.corpus.store.folder import check_corpus_output
from foregraph.corpus.store.manifest import read_manifest
from foregraph.corpus.store.sources import Paths, Sources, gather, paths_among, read_files
from foregraph.corpus.store.vocabularies import NLM_MESH
from foregraph.errors import InputError, check_choice, check_range
from foregraph.files import PathLike
from foregraph.run import RunRecord
from foregraph.tables.options import TableOptions

LARGEST_MAX_CONCEPTS = 5_000  # such a paper makes 12 million links


def import_files(
    files: Sources,
    out: PathLike,
    *,
    vocabulary: Paths = (),
    tag: bool | None = None,
    keep_retracted: bool = False,
    keep_negated: bool = False,
    links_from: str | None = None,
    max_concepts: int | None = None,
    accept_edits: bool = False,
    options: TableOptions | None = None,
    seed: int = 0,
) -> Built:
    """Merge literature files, data frames or other corpus folders into the corpus folder `out`.

    Args:
        vocabulary: "mesh" for NLM's current MeSH, or files: MeSH's XML, an OBO ontology,
            MRCONSO.RRF or your own table. The corpus keeps them, and its concepts take their ids,
            types, hierarchy and synonyms.
        tag: whether to find concepts in the text of papers that have none. By default, yes,
            unless the corpus was last built without.
        links_from: "mentions" or "relations", to override the corpus's default.
        max_concepts: a paper with more makes no links. At first 300; the corpus keeps the choice.
        accept_edits: whether to go on though a corpus has lost rows since it was written.
    """
    if links_from is not None:
        check_choice("links_from", links_from, LINK_SOURCES)
    if max_concepts is not None:
        check_range("max_concepts", max_concepts, 2, LARGEST_MAX_CONCEPTS)
    check_corpus_output(out)
    tag = True if tag is None and vocabulary else tag
    settings = {"tag": tag, "keep_retracted": keep_retracted, "keep_negated": keep_negated}
    run = RunRecord("corpus import", seed, settings | {"links_from": links_from})
    records, names = gather(files, vocabulary, run, options)
    own = Path(out).resolve()
    others = [one for one in records if not (isinstance(one, Path) and one.resolve() == own)]
    paths = paths_among(others)
    if paths and not read_manifest(Path(out)) and (first := read_manifest(paths[0])):
        tag = first.tag if tag is None else tag
        max_concepts = max_concepts or first.max_concepts
    recipe = Recipe(
        vocabulary=names,
        tag=tag,
        keep_retracted=keep_retracted,
        accept_edits=accept_edits,
        rewrite=len(others) < len(records),
        max_concepts=max_concepts,
        links_from=links_from,
    )
    for folder in filter(Path.is_dir, paths):
        recipe = recipe.with_memory_of(folder)
    return build(read_files(others, options, keep_negated=keep_negated), Path(out), recipe, run)


def add_vocabulary(
    corpus: PathLike,
    vocabulary: Paths = NLM_MESH,
    *,
    out: PathLike | None = None,
    tag: bool | None = None,
    options: TableOptions | None = None,
    seed: int = 0,
) -> Built:
    """Give an existing corpus a vocabulary: types, hierarchy and synonyms for its concepts.

    Args:
        vocabulary, tag: as for `import_files`, but a corpus built without tags stays so.
        out: a folder for the result, instead of the corpus's own.
    """
    if not Path(corpus).exists():
        raise InputError(f"{corpus} does not exist. Make a corpus with `foregraph corpus import`.")
    if out is None and Path(corpus).is_file():
        raise InputError(f"{corpus} is a file. Give a folder for the corpus with --out.")
    if tag is None and (manifest := read_manifest(Path(corpus))):
        tag = manifest.tag
    return import_files(
        corpus, out or corpus, vocabulary=vocabulary, tag=tag, options=options, seed=seed
    )
