import json
from dataclasses import replace
from functools import partial

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foregraph import links
from foregraph.links import Hazard, forecast, review


def test_the_demo_says_that_it_is_simulated(command, tmp_path, monkeypatch):
    monkeypatch.setattr(links, "forecast", partial(forecast, model="jaccard", top=20))
    done = command("demo", "--out", tmp_path)
    assert done.status == 0
    assert "Backtest from" in done.out
    assert "simulated" in done.out
    assert "literature is simulated" in (tmp_path / "report.html").read_text("utf-8")


def test_the_command_writes_what_python_returns_and_reuses_its_model(
    command, folder, literature, tmp_path
):
    options = "links", "forecast", folder, "--as-of", "2022", "--top", 20
    assert command(*options, "--model", "jaccard", "--out", tmp_path / "a").status == 0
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
    assert table.equals(
        forecast(literature, as_of=2022, top=20, model="jaccard", backtest=False).table
    )
    assert command(*options, "--model", tmp_path / "a", "--out", tmp_path / "b").status == 0
    assert (tmp_path / "b" / "links.csv").read_bytes() == (
        tmp_path / "a" / "links.csv"
    ).read_bytes()
    first, second = (json.loads((tmp_path / name / "run.json").read_bytes()) for name in "ab")
    assert ("Fitting jaccard" in first["timings"], "Fitting jaccard" in second["timings"]) == (
        True,
        False,
    )
    assert len(pl.read_csv(tmp_path / "b" / "backtest.csv")["linked"]) == 20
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
        (None, ["--set", "hidden=1.5"], "width must be a whole number"),
        (None, ["--model", "mtl-gcn", "--set", "beta=half"], "beta must be a number"),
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


def test_the_reports_rows_open_sort_filter_hide_and_download(result, tmp_path, open_report):
    page = open_report(result.save(tmp_path) / "report.html")
    table, last = result.table.head(1000), result.evidence[-1]
    assert page.inner_text("h1") == result.question
    assert page.locator(".kinds h3").all_inner_texts()[:2] == [
        "Drug and disease",
        "Gene and disease",
    ]
    assert page.locator("figure svg").count() == 3
    assert "Humans" in page.text_content("#left-out")
    page.click("#row-1000")
    assert last.bridges[0].to_source.papers[0].title in page.inner_text(".evidence")
    page.select_option("#type-1", "Disease")
    page.select_option("#type-2", "Drug")
    page.click("#sort-lift")
    page.locator(".hide").first.click()
    with page.expect_download() as download:
        page.click("#download")
    kinds = pl.concat_list("source_type", "target_type").list.sort() == ["Disease", "Drug"]
    expected = table.filter(kinds).sort("lift", descending=True, maintain_order=True)[1:]
    assert_frame_equal(pl.read_csv(download.value.path()), expected)
    page.fill("#search", f"{expected['source_name'][0]} {expected['target_name'][0]}".upper())
    assert 1 <= page.locator(".row").count() < 10
    page.locator(".kinds section").nth(1).locator("a").first.click()
    page.wait_for_function("document.getElementById('shown').textContent.startsWith('1,000')")


def test_users_text_stays_text(literature, result, tmp_path, open_report):
    markup = '=1+1"><img src=x onerror=alert(1)></script>\x07'
    concepts = literature.concepts.with_columns(name=markup + pl.col("name"))
    corpus = replace(
        literature, concepts=concepts, papers=literature.papers.with_columns(title=pl.lit(markup))
    )
    saved = forecast(corpus, model=result.model, top=5, backtest=False).save(tmp_path)
    page = open_report(saved / "report.html")
    page.click("#row-1")
    assert markup in page.text_content(".evidence li")
    assert page.locator("img").count() == 0
    with page.expect_download() as download:
        page.click("#download")
    for file in (saved / "links.csv", download.value.path()):
        assert pl.read_csv(file)["source_name"].str.starts_with("'=").all()


def test_lists_come_from_files_and_a_review_asks_the_same_query(
    command, folder, result, first_links, tmp_path, open_report, monkeypatch
):
    rows = result.table.filter(source_type="Drug", target_type="Gene").head(12)
    rows = rows.unique("target", keep="first", maintain_order=True)
    drugs = rows["source_name"].unique(maintain_order=True)
    (tmp_path / "drugs.txt").write_text("\n".join(drugs[1:].str.to_uppercase()))
    (tmp_path / "no.txt").write_text(f"{rows['target_name'][1]}\nUnobtainium\n")
    rows.head(1).write_csv(tmp_path / "known.csv")
    result.model.save(tmp_path / "model")
    monkeypatch.setattr(Hazard, "fit", None)
    done = command(
        *("links", "forecast", folder, "--as-of", 2022, "--model", tmp_path / "model"),
        *("--about", drugs[0], "--about-file", tmp_path / "drugs.txt", "--top", 60),
        *("--exclude", tmp_path / "no.txt", "--known", tmp_path / "known.csv"),
        *("--out", tmp_path / "then"),
    )
    assert "Backtest from 2021-12-31" in done.out
    assert "lacks 1: Unobtainium" in done.out
    assert "listed as known (1)" in done.out
    ends = pl.concat_list("source_name", "target_name")
    expected = result.table.filter(
        ends.list.eval(pl.element().is_in(drugs.to_list())).list.any(),
        ~ends.list.contains(rows["target_name"][1]),
        (pl.col("source") != rows["source"][0]) | (pl.col("target") != rows["target"][0]),
    ).head(60)
    assert pl.read_csv(tmp_path / "then" / "links.csv")["p_1y"].equals(expected["p_1y"])

    done = command("links", "review", tmp_path / "then", folder, "--out", tmp_path / "now")
    table, new = (pl.read_csv(tmp_path / "now" / name) for name in ("review.csv", "new.csv"))
    pairs = [frozenset(pair) for pair in expected.select("source", "target").rows()]
    assert table["linked_on"].to_list() == [first_links.get(pair) for pair in pairs]
    hits = table["linked_on"].count()
    assert f"{expected['p_1y'].sum():.1f} links were predicted and {hits} made" in done.out
    assert hits <= len(new) < 60
    assert set(new["source_name"]) <= set(drugs)
    assert rows["target_name"][1] not in new["target_name"]
    assert not {frozenset(pair) for pair in new.select("source", "target").rows()} & set(pairs)
    assert open_report(tmp_path / "now" / "report.html").locator("#linked li").count() >= hits > 0

    half = review(tmp_path / "then", folder, as_of="2023-06").calibration
    assert half["predicted"][0] == pytest.approx((1 - (1 - expected["p_1y"]) ** (181 / 365)).sum())
    assert half["observed"][0] == (table["linked_on"] <= "2023-06").sum()
    assert "has no run.json of" in command("links", "review", folder, folder, "--out", tmp_path).err


def test_one_command_does_not_replace_anothers_results(command, folder, result, tmp_path):
    report = (result.save(tmp_path) / "report.html").read_bytes()
    done = command("links", "explain", folder, "Humans", "Male", "--out", tmp_path)
    assert "is a result of `foregraph links forecast`" in done.err
    assert (tmp_path / "report.html").read_bytes() == report
