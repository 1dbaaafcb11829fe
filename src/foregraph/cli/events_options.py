"""The arguments and options that the `events` commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from foregraph.cli.groups import Group
from foregraph.cli.options import Reference, Tables, assignments, listed

_TRIALS = "For --model andersen-gill"

EventsFile = Annotated[
    Path,
    typer.Argument(
        metavar="EVENTS",
        help="sequence,time and perhaps type; or sequence,start,stop,event; or a row a patient, "
        "with time,status; or MEDS, or EasyTPP's JSON.",
    ),
]
ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL_DIR", help="The results of a fit.")]
Subjects = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Follow-up: sequence,end, and perhaps start and covariates."),
]
CheckWindow = Annotated[
    str | None, typer.Option(metavar="90d", help="The window whose risk is checked.")
]
Windows = Annotated[list[str], typer.Option(metavar="90d", help="A window. May be repeated.")]
Outcomes = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TYPE",
        help="A type whose risk matters, or 'any event'. May be repeated.",
        show_default="those named in the fit",
    ),
]
By = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A,B", help="Columns, such as a trial's arm, whose groups are shown apart."
    ),
]
SimulatedPaths = Annotated[int, typer.Option(help="Futures simulated for each sequence.")]


def _timing(
    *,
    end: Annotated[
        str | None, typer.Option(metavar="TIME", help="One end of follow-up for all.")
    ] = None,
    time_unit: Annotated[
        str | None, typer.Option(metavar="UNIT", help="What numeric times count: s, h, d, w, m, y.")
    ] = None,
    options: Tables,
) -> dict[str, Any]:
    return {"end": end, "time_unit": time_unit, "options": options}


def _roles(
    covariates: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Columns of either table to use.")
    ] = None,
    reference: Reference = None,
    terminal: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A type that ends a history, or a column that marks it."),
    ] = None,
    marks: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Numbers that describe each event (njsde)."),
    ] = None,
    outcome: Annotated[
        list[str] | None, typer.Option(metavar="TYPE", help="A type whose risk matters most.")
    ] = None,
    once: Annotated[
        list[str] | None, typer.Option(metavar="TYPE", help="A type that can happen only once.")
    ] = None,
    recurrent: Annotated[
        list[str] | None,
        typer.Option(metavar="TYPE", help="A type that can recur, though no sequence shows it."),
    ] = None,
    roll_up: Annotated[
        list[str] | None,
        typer.Option(metavar="PREFIX", help="Make one type of all codes that begin so."),
    ] = None,
    max_types: Annotated[int, typer.Option(help="Past so many, rare codes are pooled.")] = 100,
) -> dict[str, Any]:
    return {
        "covariates": listed(covariates),
        "reference": assignments("--reference", reference),
        "terminal": listed(terminal),
        "marks": listed(marks),
        "outcomes": outcome or [],
        "once": once or [],
        "recurrent": recurrent or [],
        "roll_up": roll_up or [],
        "max_types": max_types,
    }


def _trial(
    strata: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B",
            help="Columns whose values have baselines of their own, or event-number.",
            rich_help_panel=_TRIALS,
        ),
    ] = None,
    interaction: Annotated[
        list[str] | None,
        typer.Option(metavar="A:B", help="Two covariates that interact.", rich_help_panel=_TRIALS),
    ] = None,
    frailty: Annotated[
        bool,
        typer.Option(
            "--frailty", help="Give each patient a gamma frailty.", rich_help_panel=_TRIALS
        ),
    ] = False,
) -> dict[str, Any]:
    settings = {"strata": listed(strata), "interactions": listed(interaction), "frailty": frailty}
    return {name: value for name, value in settings.items() if value}


Trial = Annotated[dict[str, Any], Group(_trial)]
Timing = Annotated[dict[str, Any], Group(_timing)]
Roles = Annotated[dict[str, Any], Group(_roles)]
