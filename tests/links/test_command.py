import json
from dataclasses import replace

import polars as pl
import pytest

from foregraph.links import forecast


def test_the_demo_says_that_it_is_simulated(command, tmp_path):
    done = command("demo", "--out", tmp_path)
    assert done.status == 0
    assert "Backtest from" in done.out
    assert "simulated" in done.out
    assert "literature is simulated" in (tmp_path / "report.html").read_text("utf-8")


def test_the_command_writes_what_python_returns_and_reuses_its_model(
    command, folder, result, tmp_path
):
    options = "links", "forecast", folder, "--as-of", "2022", "--top", 20
    assert command(*options, "--out", tmp_path / "a").status == 0
    table = pl.read_csv(tmp_path / "a" / "links.csv")
    assert table.columns[:7] == [
        "source",
        "target",
        "source_name",
        "target_name",
        "p_1y",
        "p_2y",
        "p_3y",
    ]
    assert table.equals(result.table.head(20))
    assert command(*options, "--model", tmp_path / "a", "--out", tmp_path / "b").status == 0
    assert (tmp_path / "b" / "links.csv").read_bytes() == (
        tmp_path / "a" / "links.csv"
    ).read_bytes()
    first, second = (json.loads((tmp_path / name / "run.json").read_bytes()) for name in "ab")
    assert ("Fitting hazard" in first["timings"], "Fitting hazard" in second["timings"]) == (
        True,
        False,
    )
    assert first["summary"]["backtest"] == second["summary"]["backtest"]
    assert str(folder / "papers.csv") in first["inputs"]


def test_explain_prints_bridges_and_papers(command, folder, result):
    pair = result.evidence[0]
    done = command("links", "explain", folder, pair.source_name, pair.target_name, "--as-of", 2022)
    assert "are not linked" in done.out
    assert pair.bridges[0].name in done.out
    assert pair.bridges[0].to_target.papers[0].title in done.out


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", [], "is empty"),
        ("source,target\na,b\n", [], "no column named time"),
        ("source,target,time\na,b,2020\na,c,last year\n", [], "row 3, column time"),
        ("source,target,time\na,b,2020\na,c,2021\n", [], "too little history"),
        (None, ["--horizon", "20y"], "too little history for a horizon of 20y"),
        (None, ["--horizon", "soon"], "A duration is"),
        (None, ["--about", "Humanz"], "Did you mean 'Humans'"),
        (None, ["--type", "Planet"], "The types are: Disease, Drug"),
        (None, ["--as-of", "1990"], "No two concepts are linked on or before 1990-12-31"),
        (None, ["--model", "oracle"], "model must be one of hazard"),
        (None, ["--top", "0"], "top must be from 1 to 5,000,000"),
        (None, ["--set", "seed=1", "--set", "updates=1000000000"], "updates must be from 1 to"),
        (None, ["--set", "updates=null"], "updates must be a value like its default"),
        (None, ["--set", "hidden=wide"], "must be a number; got 'wide'"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(
    command, folder, tmp_path, content, options, message
):
    (tmp_path / "edges.csv").write_text(content or "")
    data = folder if content is None else tmp_path / "edges.csv"
    done = command("links", "forecast", data, *options, "--out", tmp_path / "out")
    assert done.status == 1
    assert message in done.err
    assert not (tmp_path / "out").exists()


def test_the_report_can_be_searched_and_its_evidence_opens(result, tmp_path, open_report):
    page = open_report(result.save(tmp_path) / "report.html")
    pair = result.evidence[0]
    assert not page.locator(".bridges").first.is_visible()
    page.locator("#links summary").first.click()
    assert pair.bridges[0].name in page.locator(".bridges:visible").text_content()
    assert pair.bridges[0].to_source.papers[0].title in page.inner_text("details[open]")
    page.fill("#search", f"{pair.source_name} {pair.target_name}".upper())
    assert 1 <= page.locator("[data-words]:visible").count() < 20
    assert "Humans" in page.inner_text("#generic")
    assert page.locator("figure svg").count() == 3
    assert "resource-allocation" in page.inner_text("main")


def test_users_text_stays_text(literature, result, tmp_path, open_report):
    markup = '=1+1"><img src=x onerror=alert(1)></script>'
    concepts = literature.concepts.with_columns(name=markup + pl.col("name"))
    corpus = replace(
        literature, concepts=concepts, papers=literature.papers.with_columns(title=pl.lit(markup))
    )
    page = open_report(forecast(corpus, model=result.model, top=5).save(tmp_path) / "report.html")
    assert markup in page.inner_text("#links")
    assert page.locator("img").count() == 0
    assert pl.read_csv(tmp_path / "links.csv")["source_name"].str.starts_with("'=").all()


def test_one_command_does_not_replace_anothers_results(command, folder, result, tmp_path):
    report = (result.save(tmp_path) / "report.html").read_bytes()
    done = command("links", "explain", folder, "Humans", "Male", "--out", tmp_path)
    assert "is a result of `foregraph links forecast`" in done.err
    assert (tmp_path / "report.html").read_bytes() == report
