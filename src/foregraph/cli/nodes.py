"""`foregraph nodes`."""

from pathlib import Path
from typing import Annotated

import typer

from foregraph import nodes
from foregraph.cli.groups import with_groups
from foregraph.cli.nodes_options import (
    GRAPH,
    Classes,
    Edges,
    Kind,
    Nodes,
    Per,
    Reading,
    Target,
    Weights,
)
from foregraph.cli.options import Out, Scheduler, Seed, Settings, Tables, assignments, listed
from foregraph.cli.results import show_result, writing
from foregraph.cli.terminal import progress, show
from foregraph.files import output_folder
from foregraph.nodes.models.registry import MODELS
from foregraph.parallel import cluster

app = typer.Typer(
    help="What is the missing value at this node, and how sure are we?", no_args_is_help=True
)


@app.command()
@with_groups
def predict(
    *,
    table: Nodes,
    edges: Edges = None,
    target: Target,
    out: Out,
    classes: Classes = False,
    shapes: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Polygons or points, for the maps and their centres."),
    ] = None,
    model: Annotated[
        str, typer.Option(metavar="NAME", help=f"{', '.join(MODELS)}, or a saved model's path.")
    ] = "auto",
    level: Annotated[
        float, typer.Option(help="The chance that an interval holds the value.")
    ] = 0.9,
    exceeds: Annotated[
        list[float] | None,
        typer.Option(
            metavar="VALUE", help="Add the chance of a value or rate above this. Repeatable."
        ),
    ] = None,
    settings: Settings,
    seed: Seed = 0,
    reading: Reading,
    kind: Kind,
    per: Per = None,
) -> None:
    """Fill the gaps in a column or smooth rates, say how sure each value is, and map it."""
    from foregraph.nodes.inputs import resolve_model
    from foregraph.nodes.results import NodePrediction

    with progress(), writing(out, "nodes predict", NodePrediction):
        result = nodes.predict(
            table,
            edges,
            target=target,
            model=resolve_model(model, kind, **{"seed": seed} | settings),
            level=level,
            exceeds=exceeds or [],
            per=per,
            seed=seed,
            **reading | kind | {"classes": classes, "shapes": shapes},
        )
        result.save(out)
    show_result(result, out)
    if places := result.inputs.geography:
        show(f"The same table as a map layer: {out / 'predictions'}{places.suffix}")


@app.command()
@with_groups
def rank(
    *,
    edges: Annotated[
        Path,
        typer.Argument(
            help="A table with source, target and perhaps weight; or a STRING or BioGRID download."
        ),
    ],
    seeds: Annotated[
        Path,
        typer.Option(
            metavar="FILE", help="A table with id and perhaps set; an id on each line; or GMT."
        ),
    ],
    out: Out,
    names: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A table id,name, or STRING's protein.info. Seeds may then be names.",
            show_default="STRING's, if it is beside EDGES",
            rich_help_panel=GRAPH,
        ),
    ] = None,
    weights: Weights = None,
    min_weight: Annotated[
        float,
        typer.Option(
            metavar="VALUE",
            help="Leave out weaker edges. STRING's high confidence is 0.7.",
            rich_help_panel=GRAPH,
        ),
    ] = 0,
    where: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN=VALUE",
            help="Keep only these edges, as in 'Experimental System Type=physical'.",
            rich_help_panel=GRAPH,
        ),
    ] = None,
    alpha: Annotated[
        float | None,
        typer.Option(
            help="The chance that the walk goes on at each step.",
            show_default="chosen on held-out seeds",
        ),
    ] = None,
    seed: Seed = 0,
    options: Tables,
) -> None:
    """Rank candidates from known members alone, such as a disease's genes."""
    with progress(), writing(out, "nodes rank", nodes.Ranking):
        result = nodes.rank(
            edges,
            seeds=seeds,
            names=names,
            weights=weights,
            min_weight=min_weight,
            where=assignments("--where", where),
            alpha=alpha,
            seed=seed,
            options=options,
        )
        result.save(out)
    show_result(result, out)


@app.command()
@with_groups
def compare(
    *,
    table: Nodes,
    edges: Edges = None,
    target: Annotated[
        list[str], typer.Option(metavar="COLUMN", help="A column to predict. May be repeated.")
    ],
    out: Out,
    classes: Classes = False,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help=f"One of {', '.join(MODELS)}. May be repeated.",
            show_default="lp, lr, lgc, gcn, lgc-rp, auto",
        ),
    ] = None,
    splits: Annotated[int, typer.Option(help="How many random splits to average.")] = 10,
    labelled: Annotated[float, typer.Option(help="The share of known values to fit on.")] = 0.3,
    settings: Settings,
    scheduler: Scheduler = None,
    seed: Seed = 0,
    reading: Reading,
) -> None:
    """Score the models side by side, on known values that are hidden from them."""
    with progress(), writing(out, "nodes compare", nodes.Comparison), cluster(scheduler):
        result = nodes.compare(
            table,
            edges,
            target=target,
            models=listed(model),
            splits=splits,
            labelled=labelled,
            settings=settings,
            seed=seed,
            **reading | {"classes": classes},
        )
        result.save(out)
    show_result(result, out, result.table)


@app.command()
@with_groups
def simulate(
    *,
    table: Nodes,
    edges: Edges = None,
    target: Target,
    out: Out,
    draws: Annotated[int, typer.Option(help="How many copies to draw.")] = 20,
    conditional: Annotated[
        bool,
        typer.Option("--conditional", help="Draw only the gaps, for multiple imputation."),
    ] = False,
    model: Annotated[
        str | None, typer.Option(metavar="PATH", help="A saved gmrf or bym2 to draw from.")
    ] = None,
    seed: Seed = 0,
    reading: Reading,
    kind: Kind,
    per: Per = None,
) -> None:
    """Fit the Gaussian MRF, or BYM2 for counts, and draw whole data sets or the gaps alone."""
    with progress(), writing(out, "nodes simulate", nodes.Simulation):
        result = nodes.simulate(
            table,
            edges,
            target=target,
            model=model,
            draws=draws,
            conditional=conditional,
            per=per,
            seed=seed,
            **reading | kind,
        )
        result.save(out)
    show_result(result, out)


def run_demo(out: Path, seed: int) -> None:
    """Fill the gaps on a simulated island, and check the answers against the truth."""
    from foregraph.nodes.results import NodePrediction
    from foregraph.report.result import run_file
    from foregraph.run import RunRecord

    show("A simulated island: a disease rate is missing here and there, and in one whole province.")
    with progress(), writing(out, "nodes predict", NodePrediction):
        region, data = nodes.simulated_region(seed=seed), out / "data"
        with output_folder(data, run_file(RunRecord("demo nodes", seed))) as folder:
            region.write(folder)
        result = nodes.predict(
            data / "nodes.csv",
            data / "edges.csv",
            target="rate",
            shapes=data / "districts.geojson",
            exceeds=[50],
            seed=seed,
        )
        result.caption = "This region is simulated: every district and rate is made up."
        result.save(out)
    show_result(result, out)
    filled = result.table.join(region.truth, "id").filter("filled")
    inside = filled["rate"].is_between(filled["lower"], filled["upper"]).sum()
    show(f"The simulation knows the truth: {inside} of the {len(filled)} intervals hold it.")
    show(f"The simulated files, to try other options on: {data}")
