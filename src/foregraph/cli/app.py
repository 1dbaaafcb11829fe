"""The `foregraph` command. Numerical libraries are imported only inside the commands."""

import _thread
import atexit
import gc
import io
import os
import sys
import threading
from typing import Annotated

import platformdirs
import typer

import foregraph
from foregraph.cli import corpus, demo, events, links, nodes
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
    # The command owns its process, so it may cache JAX's compilations; the library may not.
    os.environ.setdefault(
        "JAX_COMPILATION_CACHE_DIR", str(platformdirs.user_cache_path("foregraph") / "jax")
    )
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # NumPy's and SciPy's idle BLAS threads would otherwise spin, each taking the other's cores.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")


def _interrupt_again(lost: "sys.UnraisableHookArgs") -> None:
    """Ctrl-C is lost if it lands in JAX's callback for garbage collection."""
    if lost.exc_type is KeyboardInterrupt:
        threading.Timer(0.05, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(lost)


def main() -> None:
    """Run the command, turning expected failures into a message and exit status 1."""
    # The numerical libraries create a million long-lived objects. Searching them for cycles, again
    # and again and once more on exit, takes longer than a small job.
    gc.set_threshold(200_000, 50, 100)
    atexit.register(gc.freeze)
    sys.unraisablehook = _interrupt_again
    # A name that the terminal's encoding lacks must not cost the summary.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="foregraph")
    except (ForegraphError, OSError) as error:
        show_error(str(error))
        sys.exit(1)
    except MemoryError:
        show_error("There is not enough memory for this input. Try a sample of it.")
        sys.exit(1)
