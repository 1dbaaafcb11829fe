"""`foregraph links`."""

from pathlib import Path
from typing import Annotated, Any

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
InputOrForecast = Annotated[
    Path,
    typer.Argument(
        metavar="INPUT",
        help="A corpus folder, or an edge table: source,target,time[,count]. Or an earlier "
        "forecast's folder, which answers in about a second.",
    ),
]
AsOf = Annotated[str | None, typer.Option(metavar="DATE", help="Use nothing dated after this.")]


def _question(metavar: str, text: str, *flag: str) -> Any:
    panel = "The question (each may be repeated)"
    return typer.Option(*flag, metavar=metavar, help=text, rich_help_panel=panel)


def _filter(flag: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel="What is left out")


@app.command()
@with_groups
def forecast(
    *,
    data: InputOrForecast,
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
        list[str] | None, _question("CONCEPT", "Only its pairs: an id, a name or a synonym.")
    ] = None,
    about_file: Annotated[
        list[Path] | None, _question("FILE", "Only the pairs of these concepts, one a line.")
    ] = None,
    about_under: Annotated[
        list[str] | None, _question("HEADING", "Only the pairs of the concepts under it.")
    ] = None,
    partner: Annotated[
        list[str] | None, _question("CONCEPT", "With --about, a concept for the other end.")
    ] = None,
    partner_file: Annotated[
        list[Path] | None, _question("FILE", "With --about, a list for the other end.")
    ] = None,
    partner_under: Annotated[
        list[str] | None, _question("HEADING", "With --about, a heading for the other end.")
    ] = None,
    types: Annotated[
        list[str] | None,
        _question(
            "TYPE", "Once for either end, twice for both; with --about, its partners.", "--type"
        ),
    ] = None,
    skip_unknown: Annotated[
        bool, _filter("--skip-unknown", "Pass over asked-for concepts that the corpus lacks.")
    ] = False,
    exclude: Annotated[
        list[Path] | None, _filter("--exclude", "Leave out these concepts, one a line.", "FILE")
    ] = None,
    known: Annotated[
        Path | None, _filter("--known", "Leave out these pairs: source,target.", "FILE")
    ] = None,
    per_concept: Annotated[
        int | None, _filter("--per-concept", "The most rows that one concept may have.", "N")
    ] = None,
    keep_generic: Annotated[
        bool, _filter("--keep-generic", 'List vague concepts, such as "Humans", too.')
    ] = False,
    unfiltered: Annotated[
        bool, _filter("--unfiltered", "List every unlinked pair of the query.")
    ] = False,
    pairs: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Score these pairs: source,target.")
    ] = None,
    sort: Annotated[
        str,
        typer.Option(metavar="probability|lift", help="Lift is over what activity alone predicts."),
    ] = "probability",
    min_papers: Annotated[
        int | None,
        typer.Option(metavar="N", help="Forecast links that N papers will make.", show_default="1"),
    ] = None,
    as_of: AsOf = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"{', '.join(MODELS)}; or an earlier forecast's folder.",
            show_default="hazard",
        ),
    ] = None,
    settings: Settings,
    links_from: LinksFrom = None,
    backtest: Annotated[
        bool | None,
        typer.Option(help="Test the method on the data's own past.", show_default="backtest"),
    ] = None,
    cache: Annotated[
        bool, typer.Option(help="Write cache.bin, which makes a second question quick.")
    ] = True,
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
            about=[about, about_file],
            about_under=about_under or (),
            partners=[partner, partner_file],
            partners_under=partner_under or (),
            types=types or (),
            skip_unknown=skip_unknown,
            exclude=exclude,
            known=known,
            pairs=pairs,
            unfiltered=unfiltered,
            per_concept=per_concept,
            sort=sort,
            min_papers=min_papers,
            as_of=as_of,
            keep_generic=keep_generic,
            model=MODELS.resolve(model or "hazard", **{"seed": seed} | settings)
            if settings
            else model,
            links_from=links_from,
            backtest=backtest,
            cache=cache,
            seed=seed,
            options=options,
        )
        result.save(out)
        # After the save, so that a failing service does not cost the forecast.
        if check_novelty:
            result.check_novelty()
            result.save(out)
    _show_forecast(result, out)


def _show_forecast(result: "links.Forecast", out: Path) -> None:
    shown = "^(source_name|target_name|p_.*|lift|pubmed_elsewhere)$"
    show_result(result, out, result.table.head(10).select(shown))


@app.command()
@with_groups
def explain(
    *,
    data: InputOrForecast,
    source: Annotated[str, typer.Argument(metavar="CONCEPT", help="A name or an id.")],
    target: Annotated[str, typer.Argument(metavar="CONCEPT", help="A name or an id.")],
    types: Annotated[
        list[str] | None,
        typer.Option("--type", metavar="TYPE", help="Only bridges of this type. May be repeated."),
    ] = None,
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
            types=types or (),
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
def review(
    *,
    folder: Annotated[
        Path, typer.Argument(metavar="FORECAST_DIR", help="An earlier forecast's --out folder.")
    ],
    data: Input,
    out: Out,
    as_of: AsOf = None,
    seed: Seed = 0,
    options: Tables,
) -> None:
    """Check an earlier forecast against newer data, and show what is new on its list."""
    with progress():
        check_output(out, links.Review.files, "links review")
        result = links.review(folder, data, as_of=as_of, options=options)
        result.save(out)
    linked = result.table.drop_nulls("linked_on").head(10)
    shown = "source_name", "target_name", f"p_{result.run.settings['horizon']}", "linked_on"
    show_result(result, out, linked.select(*shown, "papers"))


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
