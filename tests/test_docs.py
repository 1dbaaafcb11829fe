"""The manual's examples run. Lines that need a network or large data must still parse."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import polars as pl
import pytest
import typer

from foregraph import events
from foregraph.cli.app import app
from foregraph.events.models.landmark import forest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = typer.main.get_command(app)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def each_page(language=None):
    pages = [page for page in PAGES if not language or blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def commands(text, prompt):
    lines = re.findall(rf"^{prompt}foregraph (.*)", text.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def write_a_users_files(folder):
    stored = ROOT / "tests" / "stored" / "0.2.0"
    names = {"counties": "nodes", "neighbours": "edges", "visits": "visits", "patients": "patients"}
    for name, source in names.items():
        shutil.copy(stored / f"{source}.csv", folder / f"{name}.csv")
    edges = pl.read_csv(stored / "edges.csv")
    edges.with_columns(time=2015 + pl.row_index() % 5).write_csv(folder / "edges.csv")


@each_page("python")
def test_a_pages_python_runs_in_order(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})
    assert capsys.readouterr().out


@each_page("console")
def test_a_pages_commands_run_in_order(page, tmp_path, monkeypatch, command):
    if page.name == "README.md":
        write_a_users_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    # That the commands run does not depend on how long the default event model trains.
    monkeypatch.setattr(events.JumpHawkes, "_default_updates", lambda *_: 50)
    monkeypatch.setattr(forest, "_MOST_TREES", 10)
    for words in commands("".join(blocks(page, "console")), r"\$ "):
        done = command(*words)
        assert done.status == 0, (words, done.err)


@each_page()
def test_a_pages_other_commands_parse(page):
    for words in commands(page.read_text("utf-8"), "    "):
        found = COMMAND
        while hasattr(found, "commands"):
            found = found.commands[words.pop(0)]
        assert found.make_context("foregraph", words).params


def options_of(command):
    yield from (name for param in command.params for name in [*param.opts, *param.secondary_opts])
    for inner in getattr(command, "commands", {}).values():
        yield from options_of(inner)


@each_page()
def test_the_options_that_a_page_names_exist(page):
    spans = re.findall(r"`((?:foregraph |--)[^`]*)`", page.read_text("utf-8"))
    named = set(re.findall(r"(?<!\S)--[a-z][\w-]*", " ".join(spans)))
    of_benchmarks = " ".join(path.read_text("utf-8") for path in ROOT.glob("benchmarks/*.py"))
    unknown = named - {"--help", *options_of(COMMAND)}
    assert [name for name in unknown if f'"{name}"' not in of_benchmarks] == []


@each_page()
def test_links_lead_to_a_page_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@each_page()
def test_the_modules_that_a_page_names_exist(page):
    names = re.findall(r"`(\w+/[\w/]+\.py)`", page.read_text("utf-8"))
    folders = ROOT, ROOT / "src" / "foregraph"
    assert [name for name in names if not any((f / name).exists() for f in folders)] == []


def test_the_reference_is_up_to_date():
    for name, text in runpy.run_path(ROOT / "docs" / "write_reference.py")["pages"]().items():
        assert (ROOT / "docs" / name).read_text("utf-8") == text, "Run `make docs`."
