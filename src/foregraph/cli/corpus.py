"""`foregraph corpus`."""

from pathlib import Path
from typing import Annotated

import typer

from foregraph import corpus
from foregraph.cli.groups import with_groups
from foregraph.cli.options import (
    LinksFrom,
    Out,
    Scheduler,
    Seed,
    Tables,
)
from foregraph.cli.results import show_result, writing
from foregraph.cli.terminal import progress, show
from foregraph.parallel import cluster

app = typer.Typer(help="Build, describe and sample a corpus of papers.", no_args_is_help=True)

Input = Annotated[Path, typer.Argument(metavar="CORPUS", help="A corpus folder, or an edge table.")]
CorpusOut = Annotated[
    Path, typer.Option(metavar="DIR", help="The corpus folder. One that exists is added to.")
]
OtherOut = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Write here, and leave CORPUS as it is.")
]
Vocabularies = Annotated[
    list[Path] | None,
    typer.Option(
        "--vocabulary",
        metavar="mesh|FILE",
        help="Types, hierarchy and synonyms for the concepts, which the corpus keeps: mesh to "
        "download NLM's, or MeSH's XML, an OBO ontology, MRCONSO.RRF or your own table.",
    ),
]
Tag = Annotated[
    bool | None,
    typer.Option(
        "--tag/--no-tag",
        help="Find concepts in the text of papers that have none. On at first; the corpus keeps "
        "the choice.",
    ),
]
KeepRetracted = Annotated[
    bool, typer.Option("--keep-retracted", help="Let retracted papers make links.")
]


@app.command()
@with_groups
def fetch(
    *,
    query: Annotated[str, typer.Argument(help="A query, as you would type it into PubMed.")],
    out: CorpusOut,
    concepts: Annotated[
        str | None,
        typer.Option(
            metavar="mesh|pubtator",
            help="pubtator adds PubTator3's genes, diseases, chemicals and relations to MeSH.",
        ),
    ] = None,
    vocabulary: Vocabularies = None,
    mesh: Annotated[
        bool, typer.Option(help="Add MeSH's types, hierarchy and synonyms, downloaded once.")
    ] = True,
    tag: Tag = None,
    keep_retracted: KeepRetracted = False,
    seed: Seed = 0,
    options: Tables,
) -> None:
    """Download the papers that match a PubMed query. Run it again to resume or update.

    No key is needed. With one in NCBI_API_KEY, it makes 10 requests a second and not 3.
    """
    with progress():
        built = corpus.fetch(
            query,
            out,
            concepts=concepts,
            vocabulary=vocabulary or (),
            mesh=mesh,
            tag=tag,
            keep_retracted=keep_retracted,
            options=options,
            seed=seed,
        )
    found = built.run.summary
    show(f"PubMed read the query as: {found['translation']}")
    show(f"{found['matching']:,} records match; {found['new or changed']:,} are new or changed.")
    show(built.summary())


@app.command("import")
@with_groups
def import_files(
    *,
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Files, gzipped or not, or folders of them."),
    ],
    out: CorpusOut,
    vocabulary: Vocabularies = None,
    tag: Tag = None,
    keep_retracted: KeepRetracted = False,
    keep_negated: Annotated[
        bool, typer.Option("--keep-negated", help="Keep SemMedDB's negated relations.")
    ] = False,
    links_from: LinksFrom = None,
    max_concepts: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="A paper with more concepts makes no links. 300 at first; the corpus keeps it.",
        ),
    ] = None,
    accept_edits: Annotated[
        bool,
        typer.Option("--accept-edits", help="Go on though rows or tables have left a corpus."),
    ] = False,
    scheduler: Scheduler = None,
    seed: Seed = 0,
    options: Tables,
) -> None:
    """Merge downloaded files into a corpus.

    Reads RIS, BibTeX, EndNote XML, the exports of PubMed, Web of Science, Scopus, IEEE Xplore and
    OpenAlex, PubTator, CORD-19, SemMedDB, the ORNL challenge's files, and any table of titles,
    abstracts or keywords. Keywords become concepts, and duplicate papers are merged.
    """
    with progress(), cluster(scheduler):
        built = corpus.import_files(
            files,
            out,
            vocabulary=vocabulary or (),
            tag=tag,
            keep_retracted=keep_retracted,
            keep_negated=keep_negated,
            links_from=links_from,
            max_concepts=max_concepts,
            accept_edits=accept_edits,
            options=options,
            seed=seed,
        )
    show(built.summary())


@app.command("vocabulary")
@with_groups
def add_vocabulary(
    *,
    folder: Input,
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[mesh|FILE]...",
            help="mesh, the default, downloads NLM's once. A file is MeSH's XML, an OBO ontology, "
            "MRCONSO.RRF or your own table.",
        ),
    ] = None,
    out: OtherOut = None,
    tag: Tag = None,
    seed: Seed = 0,
    options: Tables,
) -> None:
    """Give a corpus's concepts their types, hierarchy and synonyms."""
    with progress():
        built = corpus.add_vocabulary(
            folder, files or "mesh", out=out, tag=tag, options=options, seed=seed
        )
    show(built.summary())


@app.command()
@with_groups
def fill(
    *,
    folder: Annotated[Path, typer.Argument(metavar="CORPUS", help="A corpus folder.")],
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE]...", help="Where to look first, such as metadata.csv or MRCONSO.RRF."
        ),
    ] = None,
    out: OtherOut = None,
    offline: Annotated[bool, typer.Option("--offline", help="Use only the files.")] = False,
    seed: Seed = 0,
    options: Tables,
) -> None:
    """Fill in missing abstracts, dates and concept names.

    What the files do not have is asked of PubMed and, with a key in UMLS_API_KEY, of the UMLS.
    """
    with progress():
        built = corpus.fill(
            folder, files or (), out=out, offline=offline, options=options, seed=seed
        )
    show(built.summary())


@app.command()
@with_groups
def describe(
    *,
    data: Input,
    out: Out,
    links_from: LinksFrom = None,
    seed: Seed = 0,
    options: Tables,
) -> None:
    """Report a corpus's size, degrees, growth, components, paths and central concepts."""
    with progress(), writing(out, "corpus describe", corpus.Description):
        result = corpus.describe(data, links_from=links_from, seed=seed, options=options)
        result.save(out)
    show_result(result, out)


@app.command()
@with_groups
def sample(
    *,
    data: Input,
    out: Out,
    keep: Annotated[float, typer.Option(help="The share of papers and concepts to keep.")] = 0.15,
    burn: Annotated[float, typer.Option(help="The fire's burning probability.")] = 0.4,
    seed: Seed = 0,
    options: Tables,
) -> None:
    """Make a smaller corpus by Forest Fire sampling."""
    corpus.Sample.check_output(out)
    with progress():
        result = corpus.sample(data, keep=keep, burn=burn, seed=seed, options=options)
        result.save(out)
    show(result.summary())
