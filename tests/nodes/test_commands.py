import json
import re

import numpy as np
import polars as pl
import pytest

from foregraph import nodes
from foregraph.files import output_folder
from foregraph.nodes.models.registry import MODELS
from foregraph.report.result import run_file
from foregraph.run import RunRecord

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def files(region, tmp_path):
    region.write(tmp_path)
    return tmp_path / "nodes.csv", tmp_path / "edges.csv"


def read(path):
    return pl.read_csv(path, schema_overrides={"id": pl.String})


def test_demo(command, tmp_path, open_report):
    assert command("demo", "nodes", "--out", tmp_path).status == 0
    filled = read(tmp_path / "predictions.csv").filter("filled")
    filled = filled.join(read(tmp_path / "data" / "truth.csv"), "id")
    assert filled["rate"].is_between(filled["lower"], filled["upper"]).mean() > 0.82
    scores = pl.read_csv(tmp_path / "scores.csv")
    assert scores.sort("r2")["model"].to_list()[-2:] == ["lgc-rp", "auto"]
    page = open_report(tmp_path / "report.html")
    assert "simulated" in page.inner_text("main")
    assert page.locator(".map use[fill]").count() == 2 * len(read(tmp_path / "data" / "nodes.csv"))
    assert page.get_attribute(".marks", "d").count("M") == len(filled)


def test_predict_from_polygons_then_apply_the_saved_model(command, files, tmp_path):
    first, second, shapes = tmp_path / "a", tmp_path / "b", tmp_path / "districts.geojson"
    common = "--target", "rate", "--level", 0.8, "--exceeds", 45
    done = command(
        "nodes", "predict", files[0], shapes, *common, "--model", "lgc-rp", "--out", first
    )
    assert "The 80% intervals held" in done.out
    table = read(first / "predictions.csv")
    assert table.columns == ["id", "prediction", "lower", "upper", "filled", "p_above_45", "name"]
    assert pl.read_csv(first / "coefficients.csv")["term"][-1] == "setting=urban"
    assert len(json.loads((first / "run.json").read_text())["inputs"]) == 2
    command("nodes", "predict", *files, *common, "--model", first, "--out", second)
    assert read(second / "predictions.csv").equals(table)


def test_a_saved_model_names_what_it_lacks_or_has_not_seen(region):
    model = nodes.predict(region.nodes, region.edges, target="rate", model="lr").model
    with pytest.raises(ValueError, match="no column named poverty"):
        nodes.predict(region.nodes.drop("poverty"), region.edges, target="rate", model=model)
    coastal = region.nodes.with_columns(setting=pl.lit("coastal"))
    result = nodes.predict(coastal, region.edges, target="rate", model=model)
    assert any("count as the average: 'coastal'" in note for note in result.notes)
    unlabelled = nodes.predict(region.nodes.drop("rate"), region.edges, target="rate", model=model)
    assert unlabelled.table["filled"].all()
    assert "not checked" in unlabelled.report()


def test_users_text_stays_text_in_a_report_of_classes(region, tmp_path, open_report):
    kind = pl.when(pl.col("rate") > 42).then(pl.lit(HOSTILE)).when(pl.col("rate") <= 42)
    table = region.nodes.select(
        "id", kind.then(pl.lit("=1+1")).alias(HOSTILE), name=pl.lit(HOSTILE)
    )
    nodes.predict(table, region.edges, target=HOSTILE, classes=True).save(tmp_path)
    page = open_report(tmp_path / "report.html")
    assert HOSTILE in page.inner_text("h1")
    assert page.locator("img").count() == 0
    assert "layout of the graph" in page.inner_text("main")
    assert set(read(tmp_path / "predictions.csv")["prediction"]) == {HOSTILE, "'=1+1"}


def test_compare(command, files, tmp_path, open_report):
    out, targets = tmp_path / "out", ("--target", "rate", "--target", "poverty")
    models = "--model", "lr", "--model", "lgc-rp"
    command(
        "nodes",
        "compare",
        *files,
        *targets,
        *models,
        "--splits",
        3,
        "--labelled",
        0.6,
        "--out",
        out,
    )
    table, splits = pl.read_csv(out / "comparison.csv"), pl.read_csv(out / "splits.csv")
    assert table.columns == ["outcome", "lr", "lgc-rp"]
    assert (table["lgc-rp"] > table["lr"]).all()
    assert table["lr"][1] == pytest.approx(
        splits.filter(outcome="poverty", model="lr")["r2"].mean()
    )
    differences = pl.read_csv(out / "differences.csv")
    assert differences["difference"].to_numpy() == pytest.approx(
        table["lgc-rp"] - table["lr"], abs=1e-5
    )
    assert differences["lower"][0] > 0
    assert open_report(out / "report.html").locator("tbody tr").count() == 4


@pytest.mark.parametrize("name", ["predict", "compare", "simulate"])
def test_another_commands_folder_is_refused_before_any_reading(command, tmp_path, name):
    with output_folder(tmp_path, run_file(RunRecord("links forecast", 0))) as folder:
        (folder / "report.html").write_text("a forecast")
    done = command("nodes", name, "absent.csv", "absent.csv", "--target", "y", "--out", tmp_path)
    assert "is a result of `foregraph links forecast`" in " ".join(done.err.split())


def test_compare_finds_no_skill_in_noise(region):
    noise = np.random.default_rng(0).normal(size=len(region.nodes))
    table = region.nodes.with_columns(rate=noise)
    result = nodes.compare(table, region.edges, target="rate", models=["auto", "lp"], splits=2)
    assert result.splits["r2"].max() < 0.05


def test_simulate(command, files, region, tmp_path, open_report):
    common, size = (
        ("nodes", "simulate", *files, "--target", "rate", "--draws", 30),
        len(region.nodes),
    )
    command(*common, "--conditional", "--out", tmp_path / "gaps")
    draws = read(tmp_path / "gaps" / "draws.csv")
    assert draws.columns == ["draw", "id", "rate"]
    values, known = draws["rate"].to_numpy().reshape(30, size), region.nodes["rate"].to_numpy()
    assert np.array_equal((values == known).all(axis=0), ~np.isnan(known))
    assert values.std(axis=0)[np.isnan(known)].min() > 1
    command(*common, "--model", tmp_path / "gaps", "--out", tmp_path / "all")
    draws = read(tmp_path / "all" / "draws.csv")
    assert draws["poverty"].mean() == pytest.approx(15, abs=1)
    assert draws["poverty"].std() == pytest.approx(4, rel=0.25)
    assert "median_age" in open_report(tmp_path / "all" / "report.html").inner_text("table")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--level", 90], "such as 0.9 for 90%"),
        (["--model", "kriging"], "must be one of auto, lp"),
        (["--model", "lp", "--set", "alpha=1"], "alpha must be"),
        (["--model", "lp", "--set", "alpha=high"], "alpha must be"),
        (["--model", "gcn", "--set", "layers=deep"], "layers must be a number"),
        (["--model", "gcn", "--set", "layers=1.5"], "layers must be a whole number"),
        (["--model", "gcn", "--set", "dropout=some"], "dropout must be a number"),
        (["--model", "correct-smooth", "--set", "scale=-1"], "scale must be"),
        (["--covariates", "wealth"], "no column named wealth"),
        (["--classes", "--exceeds", 3], "needs a numeric target"),
    ],
)
def test_a_bad_option_writes_nothing(command, files, tmp_path, options, message):
    done = command(
        "nodes", "predict", *files, "--target", "rate", *options, "--out", tmp_path / "o"
    )
    assert (done.status, message in done.err) == (1, True)
    assert not (tmp_path / "o").exists()


@pytest.mark.parametrize(
    ("file", "options", "nodes_expected"),
    [
        (
            "cdc_wonder_pm25.txt",
            "--target|Avg Fine Particulate Matter (µg/m³)"
            "|--column|id=County Code|--where|Year=2008",
            3111,
        ),
        ("usda_unemployment.csv", "--target|Median_Household_Income_2017|--column|id=FIPS", 3274),
    ],
)
def test_real_exports(command, public_data, tmp_path, file, options, nodes_expected):
    inputs = public_data.parent / "formats" / file, public_data / "nodes" / "us-counties.topo.json"
    done = command(
        "nodes", "predict", *inputs, *options.split("|"), "--model", "lgc-rp", "--out", tmp_path
    )
    assert done.status == 0, done.err
    assert len(read(tmp_path / "predictions.csv")) == nodes_expected
    assert pl.read_csv(tmp_path / "scores.csv")["r2"][0] > 0.45


@pytest.mark.parametrize(("file", "size", "entries"), [("sids2.gal", 100, 462)])
def test_a_real_gal_file(public_data, file, size, entries):
    path = public_data.parent / "formats" / file
    ids = sorted(set(re.findall(r"37\d{3}", path.read_text())))
    adjacency = nodes.read_nodes(pl.DataFrame({"id": ids, "y": 1}), path, "y").data.adjacency
    assert (adjacency.shape[0], adjacency.nnz) == (size, entries)


@pytest.mark.parametrize(
    ("values", "links", "options"),
    [
        ([1, None, 3], [("a", "b"), ("b", "c")], {}),
        ([2, 3, None], [("a", "b")], {"model": "lgc-rp"}),
        ([1, 2, None], [("a", "a")], {"model": "gmrf"}),
        (["x", "y", None], [("a", "c")], {"classes": True}),
    ],
)
def test_the_smallest_inputs_get_a_report_and_a_warning(values, links, options, tmp_path):
    table = pl.DataFrame({"id": ["a", "b", "c"], "y": values})
    edges = pl.DataFrame(links, ["source", "target"], orient="row")
    nodes.predict(table, edges, target="y", **options).save(tmp_path)
    assert "too few to check" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert read(tmp_path / "predictions.csv")["prediction"].null_count() == 0


def test_compare_gives_its_seed_to_a_model_that_has_none(region):
    def figures(model):
        compared = nodes.compare(
            region.nodes, region.edges, target="rate", models=model, splits=2, seed=3
        )
        return compared.splits["r2"].to_list()

    assert figures(MODELS["lgc-rp"]()) == figures("lgc-rp")


def test_counts_over_time_get_a_report_that_could_be_published(
    command, region, files, tmp_path, open_report
):
    region.years.with_columns(name=HOSTILE + pl.col("id")).write_csv(tmp_path / "years.csv")
    inputs, out = (tmp_path / "years.csv", tmp_path / "districts.geojson"), tmp_path / "out"
    counts = "--target", "deaths", "--exposure", "population", "--suppressed", "0-9"
    asked = "--time", "year", "--per", 1000, "--exceeds", 0.5
    assert command("nodes", "predict", *inputs, *counts, *asked, "--out", out).status == 0
    table, forecast = read(out / "predictions.csv"), read(out / "forecast.csv")
    first = table.filter(year=2020)
    assert first["rate"].to_numpy() == pytest.approx(region.truth["rate"] / 100, rel=0.6)
    assert ((first["rate"] > 0.5) == (first["p_above_0.5"] > 0.5)).mean() > 0.95
    assert forecast["id"].equals(region.nodes["id"])
    page, hidden = open_report(out / "report.html"), table.filter(year=2024)["suppressed"].sum()
    assert page.inner_text("h1") == "Deaths per 1,000 population, by area"
    assert page.locator("img").count() == 0
    assert page.locator(".marks").first.get_attribute("d").count("M") == hidden
    assert page.inner_text(".areas").count("suppressed (0 to 9)") == hidden
    assert not re.search(
        "posterior|BYM|conformal|node", page.inner_text("main").replace("nodes predict", "")
    )


@pytest.mark.parametrize("classes", [True, False])
def test_a_target_with_one_class_points_to_ranking(region, classes):
    table = region.nodes.select("id", gene=pl.when(pl.col("rate") > 50).then(1))
    with pytest.raises(ValueError, match="foregraph nodes rank"):
        nodes.predict(table, region.edges, target="gene", classes=classes)
