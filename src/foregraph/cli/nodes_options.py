"""Options that the commands of `foregraph nodes` share."""

from pathlib import Path
from typing import Annotated

import typer

from foregraph import nodes
from foregraph.cli.groups import Group
from foregraph.cli.options import Reference, Tables, assignments, listed
from foregraph.errors import InputError

_TABLE, GRAPH, _COUNTS = "The node table", "The graph", "Counts and periods"

Nodes = Annotated[
    Path,
    typer.Argument(
        metavar="NODES",
        help="A table with id, the target (blank where unknown) and features; or a map layer.",
    ),
]
Edges = Annotated[
    Path | None,
    typer.Argument(
        help="A table with source, target and perhaps weight; a GAL or GWT file; or a map layer.",
        show_default="from the nodes' shapes or coordinates",
    ),
]
Target = Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")]
Classes = Annotated[bool, typer.Option("--classes", help="The target is a class, not a number.")]
Features = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="More features, as a table id,feature,value.", rich_help_panel=_TABLE
    ),
]
Covariates = Annotated[
    list[str] | None,
    typer.Option(metavar="A,B", help="Use only these columns as features.", rich_help_panel=_TABLE),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(metavar="A,B", help="Do not use these columns.", rich_help_panel=_TABLE),
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN=VALUE",
        help="Keep only these rows, as in Year=2008.",
        rich_help_panel=_TABLE,
    ),
]
Missing = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TEXT",
        help="Text that marks an unknown value, such as Unknown. May be repeated.",
        rich_help_panel=_TABLE,
    ),
]
Weights = Annotated[
    str | None,
    typer.Option(
        metavar="strength|distance|none",
        help="What the edges' values are.",
        show_default="strength, but none for GWT",
        rich_help_panel=GRAPH,
    ),
]
Contiguity = Annotated[
    str,
    typer.Option(
        metavar="queen|rook",
        help="Whether polygons that meet only at a corner are neighbours (queen) or not.",
        rich_help_panel=GRAPH,
    ),
]


def _reading(
    *,
    features: Features = None,
    covariates: Covariates = None,
    reference: Reference = None,
    ignore: Ignore = None,
    where: Where = None,
    missing: Missing = None,
    weights: Weights = None,
    contiguity: Contiguity = "queen",
    coordinates: Annotated[
        str | None,
        typer.Option(
            metavar="X,Y",
            help="The columns that place each node.",
            show_default="those named longitude and latitude",
            rich_help_panel=GRAPH,
        ),
    ] = None,
    options: Tables,
) -> "nodes.Reading":
    return {
        "features": features,
        "covariates": listed(covariates) if covariates else None,
        "reference": assignments("--reference", reference),
        "ignore": listed(ignore),
        "where": assignments("--where", where),
        "missing": missing or [],
        "weights": weights,
        "contiguity": contiguity,
        "coordinates": listed([coordinates]) if coordinates else None,
        "options": options,
    }


def _kind(
    *,
    exposure: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="Each area's population or expected number. The target is then a count.",
            rich_help_panel=_COUNTS,
        ),
    ] = None,
    suppressed: Annotated[
        str | None,
        typer.Option(
            metavar="0-9",
            help="The counts that Suppressed or * stands for. For another mark, write X=1-4.",
            rich_help_panel=_COUNTS,
        ),
    ] = None,
    time: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="The period, if the table has a row for each node and period.",
            rich_help_panel=_COUNTS,
        ),
    ] = None,
    bounds: Annotated[
        str | None,
        typer.Option(
            metavar="LOW[,HIGH]",
            help="The values that the target can take, such as 0 or 0,100; or none.",
            show_default="by its kind",
            rich_help_panel=_TABLE,
        ),
    ] = None,
) -> "nodes.Reading":
    return {"exposure": exposure, "suppressed": suppressed, "time": time, "bounds": _bounds(bounds)}


def _bounds(text: str | None) -> list[float | None] | None:
    if text is None:
        return None
    try:
        return [
            None if end.strip().lower() in ("", "none") else float(end)
            for end in text.partition(",")[::2]
        ]
    except ValueError:
        raise InputError(f"--bounds takes LOW or LOW,HIGH, such as 0,100; got {text!r}.") from None


Reading = Annotated["nodes.Reading", Group(_reading)]
Kind = Annotated["nodes.Reading", Group(_kind)]
Per = Annotated[
    float | None,
    typer.Option(
        metavar="N",
        help="Rates are for so much exposure.",
        show_default="100000, or 1 for expected counts",
        rich_help_panel=_COUNTS,
    ),
]
