"""Options that mean the same in every command."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from foregraph.cli.groups import Group
from foregraph.errors import InputError
from foregraph.tables.options import TableOptions

_READING = "Reading tables"

Out = Annotated[Path, typer.Option(metavar="DIR", help="Folder for the results.")]
Seed = Annotated[
    int, typer.Option(min=0, max=2**31 - 1, help="The same seed gives the same result.")
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Spread the work over this Dask scheduler's workers."),
]
LinksFrom = Annotated[
    str | None,
    typer.Option(
        metavar="mentions|relations",
        help="What links two concepts.",
        show_default="the corpus's own",
    ),
]
Reference = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN=LEVEL",
        help="The level that a category's others are compared with. May be repeated.",
        show_default="the first in sorted order",
    ),
]


def assignments(option: str, texts: list[str] | None) -> dict[str, str]:
    for text in texts or []:
        if "=" not in text:
            raise InputError(f"{option} takes NAME=VALUE; got {text!r}.")
    return {name.strip(): value.strip() for name, value in (t.split("=", 1) for t in texts or [])}


def _table_options(
    columns: Annotated[
        list[str] | None,
        typer.Option(
            "--column",
            metavar="OURS=YOURS",
            help="Your name for a column, such as time=year. May be repeated.",
            rich_help_panel=_READING,
        ),
    ] = None,
    date_order: Annotated[
        str | None,
        typer.Option(metavar="dmy|mdy", help="How to read 03/04/2020.", rich_help_panel=_READING),
    ] = None,
    decimal: Annotated[
        str | None,
        typer.Option(
            metavar=".|,", help="The decimal mark, if 1,234 is ambiguous.", rich_help_panel=_READING
        ),
    ] = None,
    encoding: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The encoding of text files, such as utf-8 or windows-1250.",
            rich_help_panel=_READING,
        ),
    ] = None,
) -> TableOptions:
    return TableOptions(assignments("--column", columns), date_order, decimal, encoding)


def _model_settings(
    texts: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A model's setting. May be repeated."),
    ] = None,
) -> dict[str, Any]:
    """`--set` values as numbers, true or false, lists (1,2,3) or text."""

    def value(text: str) -> Any:
        if "," in text:
            return [value(part.strip()) for part in text.split(",") if part.strip()]
        try:
            return json.loads(text)
        except ValueError:
            return text

    return {
        name.replace("-", "_"): value(text) for name, text in assignments("--set", texts).items()
    }


Tables = Annotated[TableOptions, Group(_table_options)]
Settings = Annotated[dict[str, Any], Group(_model_settings)]


def listed(texts: list[str] | None) -> list[str]:
    """The names in an option that may be repeated, or hold several with commas between."""
    return [name.strip() for text in texts or [] for name in text.split(",") if name.strip()]
