"""Fixtures for the whole suite: the command, the public data sets and a browser."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from foregraph.cli.app import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


# No test may reach a real service. Those of the clients point these at a server of their own.
for service in ("PUBMED", "PUBTATOR", "UMLS", "MESH"):
    os.environ[f"FOREGRAPH_{service}_URL"] = "unset:"
# Nor may it see the user's copy of MeSH.
os.environ["FOREGRAPH_CACHE"] = str(Path(__file__).parent.parent / ".pytest_cache" / "foregraph")

# The suite runs a process on each core, whose own threads would only spin against the others'.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

# Many tests fit the same small networks, so they share compiled code, away from the user's cache.
os.environ["JAX_COMPILATION_CACHE_DIR"] = str(
    Path(__file__).parent.parent / ".pytest_cache" / "jax"
)
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"


@pytest.fixture(autouse=True)
def _less_evidence(monkeypatch):
    """Evidence for a thousand rows would be half the cost of each small link forecast."""
    monkeypatch.setattr("foregraph.links.forecasting.EVIDENCE_ROWS", 50)


@dataclass
class Finished:
    status: int
    out: str
    err: str


@pytest.fixture
def command(monkeypatch, capsys):
    """Run `foregraph ARGS...` in this process."""

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["foregraph", *map(str, args)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Finished(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, named by FOREGRAPH_DATA."""
    if not os.environ.get("FOREGRAPH_DATA"):
        pytest.skip("FOREGRAPH_DATA is not set")
    return Path(os.environ["FOREGRAPH_DATA"])


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def open_report(browser):
    """Open a report offline. The test fails if the page errs or asks for anything."""
    context = browser.new_context(offline=True)
    faults = []

    def open_page(path):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda r: r.is_navigation_request() or faults.append(r.url))
        page.goto(Path(path).resolve().as_uri())
        return page

    yield open_page
    context.close()
    assert not faults
