"""The `foregraph` command. Numerical libraries are imported only inside the commands."""

import sys
from typing import Annotated

import typer

import foregraph
from foregraph.cli import corpus, demo, events, links, nodes, process
from foregraph.cli.terminal import show_error
from foregraph.errors import ForegraphError

app = typer.Typer(
    help="Forecast links between concepts, events in histories, and values on graphs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.add_typer(corpus.app, name="corpus")
app.add_typer(links.app, name="links")
app.add_typer(events.app, name="events")
app.add_typer(nodes.app, name="nodes")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"foregraph {foregraph.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command, turning expected failures into a message and exit status 1."""
    process.prepare()
    try:
        app(prog_name="foregraph")
    except SystemExit as stop:
        if stop.code == process.INTERRUPTED:
            process.exit_interrupted()
        raise
    except (ForegraphError, OSError) as error:
        show_error(str(error))
        sys.exit(1)
    except MemoryError:
        show_error("There is not enough memory for this input. Try a sample of it.")
        sys.exit(1)
