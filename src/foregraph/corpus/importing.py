"""`corpus import`: downloaded files to a corpus."""

from pathlib import Path

from foregraph.corpus.corpus import LINK_SOURCES
from foregraph.corpus.store.building import Built, Recipe, build
from foregraph.corpus.store.folder import check_corpus_output, read_manifest
from foregraph.corpus.store.sources import Paths, gather, read_files
from foregraph.errors import check_choice
from foregraph.files import PathLike
from foregraph.run import RunRecord
from foregraph.tables.options import TableOptions


def import_files(
    files: Paths,
    out: PathLike,
    *,
    vocabulary: Paths = (),
    tag: bool | None = None,
    keep_retracted: bool = False,
    keep_negated: bool = False,
    links_from: str | None = None,
    options: TableOptions | None = None,
    seed: int = 0,
) -> Built:
    """Merge literature files, or other corpus folders, into the corpus folder `out`.

    Args:
        vocabulary: MRCONSO.RRF or lists of names, with which to tag papers that have no concepts.
            Without one, they are tagged with the names of the corpus's own concepts.
        tag: whether to tag them. By default, yes, unless the corpus was last built without.
        links_from: "mentions" or "relations", to override the corpus's default.
    """
    if links_from is not None:
        check_choice("links_from", links_from, LINK_SOURCES)
    check_corpus_output(out)
    tag = True if tag is None and vocabulary else tag
    settings = {"tag": tag, "keep_retracted": keep_retracted, "keep_negated": keep_negated}
    run = RunRecord("corpus import", seed, settings | {"links_from": links_from})
    records, names = gather(files, vocabulary, run, options)
    if tag is None and records and not read_manifest(Path(out)):
        first = read_manifest(records[0])
        tag = first.tag if first else None
    recipe = Recipe(vocabulary=names, tag=tag, keep_retracted=keep_retracted, links_from=links_from)
    for folder in filter(Path.is_dir, records):
        recipe = recipe.with_memory_of(folder)
    return build(read_files(records, options, keep_negated=keep_negated), Path(out), recipe, run)
