"""Writes commands.md and python.md from the commands' help and the docstrings: `make docs`."""

import inspect
import re
import typing
from collections.abc import Iterator
from pathlib import Path

import typer

import foregraph
from foregraph.cli.app import app
from foregraph.learn.model import Model

SHARED = [
    "--out",
    "--seed",
    "--set",
    "--scheduler",
    "--column",
    "--date-order",
    "--decimal",
    "--encoding",
]
COMMANDS = """# Commands

`make docs` writes this page from the code; `foregraph COMMAND --help` gives the same text.

A command exits with status 0 when it has done its work, 1 after a message that says what went
wrong, and 2 for options that it cannot parse. These options mean the same wherever they appear:
"""
PYTHON = """# Python

`make docs` writes this page from the code; Python's `help` gives more on each class.

Each command is a function that takes paths or data frames (Polars or pandas). A result has
`.table`, `.run` (what `run.json` holds), `summary()`, `plot()` and `save(folder)`. A model's
constructor only stores settings, `fit` returns the model, and `save(path)` writes a file that
`foregraph.load` opens.
"""


def commands(command, name: str) -> Iterator[tuple[str, object]]:
    if not hasattr(command, "commands"):
        yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


def is_argument(parameter) -> bool:
    return parameter.param_type_name == "argument"


def spelling(parameter) -> str:
    if is_argument(parameter):
        return parameter.metavar or parameter.name.upper()
    flags = " / ".join([*parameter.opts, *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {parameter.metavar or 'N'}"


def table(rows: list[tuple[str, ...]]) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in rows]
    lines.insert(1, " | ".join(["---"] * len(rows[0])))
    return "\n".join(f"| {line} |" for line in lines)


def options(parameters) -> str:
    rows = [("", "Meaning", "Default")]
    for parameter in parameters:
        default = parameter.default
        if isinstance(parameter.show_default, str):
            default = parameter.show_default
        shown = "" if default is None or default is False else "on" if default is True else default
        rows.append((f"`{spelling(parameter)}`", parameter.help or "", str(shown)))
    return table(rows)


def command_sections() -> Iterator[str]:
    found = dict(commands(typer.main.get_command(app), "foregraph"))
    yield options(p for p in found["foregraph links forecast"].params if p.opts[0] in SHARED)
    for name, command in found.items():
        usage = [spelling(p) for p in command.params if is_argument(p) or p.required]
        own = [p for p in command.params if p.opts[0] not in SHARED]
        shared = [f"`{p.opts[0]}`" for p in command.params if p not in own and not p.required]
        yield f"## `{' '.join([name, *usage])}`"
        yield f"{inspect.cleandoc(command.help)}\nAlso takes {', '.join(shared)}."
        yield options(own)


def call(name: str, thing) -> str:
    bare = [p.replace(annotation=p.empty) for p in inspect.signature(thing).parameters.values()]
    return f"`{name}{inspect.Signature(bare)}`"


def as_markdown(docstring: str) -> str:
    text = re.sub(r"^(Args|Attributes):\n", "", docstring, flags=re.MULTILINE)
    text = re.sub(r"^    (\w[\w, ]*): ", r"- `\1`: ", text, flags=re.MULTILINE)
    return re.sub(r"^ +", "  ", text, flags=re.MULTILINE)


def python_sections() -> Iterator[str]:
    packages = foregraph, foregraph.corpus, foregraph.links, foregraph.events, foregraph.nodes
    for package in packages:
        yield f"## `{package.__name__}`"
        models, classes = [("Model", "Class and settings")], [("Class", "What it is")]
        for name in sorted(package.__all__, key=lambda name: (name[0].isupper(), name)):
            text = inspect.getdoc(thing := getattr(package, name))
            if inspect.isfunction(thing) or thing is foregraph.TableOptions:
                yield from (f"### `{name}`", call(name, thing), as_markdown(text))
            elif typing.is_typeddict(thing):
                yield from (f"### `{name}`", as_markdown(text))
            elif inspect.isclass(thing) and issubclass(thing, Model) and hasattr(thing, "name"):
                models.append((f"`{thing.name}`", call(name, thing)))
            elif inspect.isclass(thing):
                classes.append((f"`{name}`", " ".join(text.split("\n\n")[0].split())))
        yield "### Classes"
        yield from (table(rows) for rows in (models, classes) if rows[1:])


def pages() -> dict[str, str]:
    parts = {
        "commands.md": [COMMANDS, *command_sections()],
        "python.md": [PYTHON, *python_sections()],
    }
    return {name: "\n\n".join(map(str.strip, texts)) + "\n" for name, texts in parts.items()}


if __name__ == "__main__":
    for name, page in pages().items():
        Path(__file__).with_name(name).write_text(page, encoding="utf-8")
