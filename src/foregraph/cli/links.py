"""`foregraph links`."""

from pathlib import Path
from typing import Annotated

import typer

from foregraph import links
from foregraph.cli.groups import with_groups
from foregraph.cli.options import (
    LinksFrom,
    Out,
    Scheduler,
    Seed,
    Settings,
    Tables,
    listed,
)
from foregraph.cli.results import show_result, writing
from foregraph.cli.terminal import progress, show
from foregraph.files import check_output
from foregraph.links.models.registry import MODELS
from foregraph.parallel import cluster

app = typer.Typer(help="Which concepts will be linked next, and when?", no_args_is_help=True)

Input = Annotated[
    Path,
    typer.Argument(
        metavar="INPUT", help="A corpus folder, or an edge table: source,target,time[,count]."
    ),
]
AsOf = Annotated[str | None, typer.Option(metavar="DATE", help="Use nothing dated after this.")]


@app.command()
@with_groups
def forecast(
    *,
    data: Input,
    out: Out,
    horizon: Annotated[
        list[str] | None,
        typer.Option(
            metavar="1y",
            help="May be repeated; the first sorts the list.",
            show_default="1y, 2y, 3y",
        ),
    ] = None,
    top: Annotated[int, typer.Option(metavar="N", help="How many pairs to list.")] = 1000,
    about: Annotated[
        str | None,
        typer.Option(metavar="CONCEPT", help="Only this concept's pairs, by name or id."),
    ] = None,
    types: Annotated[
        list[str] | None,
        typer.Option(
            "--type",
            metavar="TYPE",
            help="Once for either end, twice for both; with --about, its partners.",
        ),
    ] = None,
    pairs: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Score these pairs: source,target.")
    ] = None,
    as_of: AsOf = None,
    keep_generic: Annotated[
        bool, typer.Option("--keep-generic", help='List concepts such as "Humans" too.')
    ] = False,
    model: Annotated[
        str,
        typer.Option(metavar="NAME", help=f"{', '.join(MODELS)}; or an earlier forecast's folder."),
    ] = "hazard",
    settings: Settings,
    links_from: LinksFrom = None,
    backtest: Annotated[bool, typer.Option(help="Test the method on the data's own past.")] = True,
    check_novelty: Annotated[
        bool,
        typer.Option("--check-novelty", help="Ask PubMed whether the leading pairs are known."),
    ] = False,
    scheduler: Scheduler = None,
    seed: Seed = 0,
    options: Tables,
) -> None:
    """Rank the pairs not yet linked by their probability of linking."""
    with progress(), writing(out, "links forecast", links.Forecast), cluster(scheduler):
        result = links.forecast(
            data,
            horizons=horizon or (),
            top=top,
            about=about,
            types=types or (),
            pairs=pairs,
            as_of=as_of,
            keep_generic=keep_generic,
            model=MODELS.resolve(model, **{"seed": seed} | settings),
            links_from=links_from,
            backtest=backtest,
            options=options,
        )
        result.save(out)
        # After the save, so that a failing service does not cost the forecast.
        if check_novelty:
            result.check_novelty()
            result.save(out)
    _show_forecast(result, out)


def _show_forecast(result: "links.Forecast", out: Path) -> None:
    extras = [name for name in result.table.columns if name.startswith(("p_", "pubmed"))]
    show_result(result, out, result.table.head(10).select("source_name", "target_name", *extras))


@app.command()
@with_groups
def explain(
    *,
    data: Input,
    source: Annotated[str, typer.Argument(metavar="CONCEPT", help="A name or an id.")],
    target: Annotated[str, typer.Argument(metavar="CONCEPT", help="A name or an id.")],
    as_of: AsOf = None,
    bridges: Annotated[int, typer.Option(metavar="N", help="How many bridges to show.")] = 5,
    papers: Annotated[int, typer.Option(metavar="N", help="How many papers on each side.")] = 3,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write a table and a report here.")
    ] = None,
    links_from: LinksFrom = None,
    seed: Seed = 0,
    options: Tables,
) -> None:
    """Show the concepts that bridge two others, and the papers behind each side."""
    with progress():
        if out:
            check_output(out, links.Explanation.files, "links explain")
        result = links.explain(
            data,
            source,
            target,
            as_of=as_of,
            bridges=bridges,
            papers=papers,
            links_from=links_from,
            options=options,
        )
        if out:
            result.save(out)
    if out:
        show_result(result, out)
    else:
        show(result.summary())


@app.command()
@with_groups
def compare(
    *,
    data: Input,
    out: Out,
    protocol: Annotated[
        str,
        typer.Option(
            metavar="backtest|paper", help="The paper's protocol leaks; it is for reproduction."
        ),
    ] = "backtest",
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help=f"{', '.join(MODELS)}. May be repeated.", show_default="all"
        ),
    ] = None,
    settings: Settings,
    as_of: AsOf = None,
    links_from: LinksFrom = None,
    scheduler: Scheduler = None,
    seed: Seed = 0,
    options: Tables,
) -> None:
    """Train and test the models side by side: Kim and Ning's Table 1 on your data."""
    with progress(), writing(out, "links compare", links.Comparison), cluster(scheduler):
        result = links.compare(
            data,
            models=listed(model),
            protocol=protocol,
            settings=settings,
            as_of=as_of,
            links_from=links_from,
            seed=seed,
            options=options,
        )
        result.save(out)
    shown = ["model", "accuracy", "auc", "f1", "lead_auc", "average_precision"]
    show_result(result, out, result.table.select(n for n in shown if n in result.table.columns))


def run_demo(out: Path, seed: int) -> None:
    from foregraph.corpus import write_corpus

    with progress(), writing(out, "links forecast", links.Forecast):
        corpus = links.simulate_literature(seed=seed)
        result = links.forecast(corpus, seed=seed)
        result.caption = (
            "This literature is simulated: the names are real, and every paper and link is made up."
        )
        result.save(out)
        write_corpus(corpus, out / "corpus")
    _show_forecast(result, out)
    show(f"The simulated corpus, to try other options on: {out / 'corpus'}")
