import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp

from foregraph.corpus import write_corpus
from foregraph.corpus.vocabulary.vocabulary import entries
from foregraph.errors import InputError
from foregraph.links import Hazard, explain, forecast, inputs
from foregraph.links.data.cache_file import read_cache_file, write_cache_file
from foregraph.links.data.pairs import Pairs

AS_OF = "2021-06"


@pytest.fixture(scope="module")
def first(literature, tmp_path_factory):
    """A corpus with a vocabulary, a narrow first forecast of it, and that forecast's folder."""
    folder = tmp_path_factory.mktemp("first")
    terms = literature.concepts.select(
        "id", "name", tree_numbers=pl.concat_list(pl.format("C{}.1", pl.int_range(pl.len()) % 9))
    )
    write_corpus(replace(literature, vocabulary=entries("ours", terms)), folder / "corpus")
    asked = {"model": Hazard(updates=40), "as_of": AS_OF, "unfiltered": True, "top": 5}
    result = forecast(folder / "corpus", **asked)
    return folder / "corpus", result, result.save(folder / "out")


@pytest.fixture
def copied(first, tmp_path):
    """The forecast's folder, and its own copy of the corpus."""
    corpus, result, _ = first
    shutil.copytree(corpus, tmp_path / "corpus")
    source = inputs.Source.of(tmp_path / "corpus", AS_OF, None)
    result = replace(result, inputs=replace(result.inputs, source=source), run=replace(result.run))
    result.run.summary = result.facts()
    return tmp_path / "corpus", result.save(tmp_path / "out")


@pytest.mark.parametrize("kind", ["about", "types", "pairs", "longer"])
def test_a_saved_forecast_answers_as_its_data_do_without_reading_them(first, kind, monkeypatch):
    corpus, result, out = first
    question = {
        "about": {"about": result.table["source"][0]},
        "types": {"types": result.table["source_type"][0], "per_concept": 3},
        "pairs": {"pairs": result.table.select("source", "target")},
        "longer": {"horizons": ["6m", "4y"], "sort": "lift"},
    }[kind] | {"top": 20}
    expected = forecast(corpus, model=result.model, as_of=AS_OF, **question)
    monkeypatch.setattr(inputs, "read_history", None)
    found = forecast(out, **question)
    assert len(found.table)
    assert found.table.equals(expected.table)
    assert found.evidence == expected.evidence
    assert found.backtest.table.equals(expected.backtest.table)
    assert found.run.inputs == expected.run.inputs
    assert found.facts() | {"notes": None} == expected.facts() | {"notes": None}
    assert f"{corpus}, have not changed" in found.summary()
    assert forecast(corpus, model=out, as_of=AS_OF, **question).table.equals(expected.table)


def test_an_explanation_from_a_saved_forecast_is_that_from_its_data(first):
    corpus, result, out = first
    pair = result.table.row(0)[:2]
    found = explain(out, *pair)
    assert found.evidence == explain(corpus, *pair, as_of=AS_OF).evidence
    assert "knows nothing after 2021-06-30" in found.summary()


def test_a_second_question_loads_no_heavy_library(first, tmp_path):
    _, result, out = first
    script = (
        "import sys; from foregraph import links;"
        "links.forecast(sys.argv[1], about=sys.argv[2]).save(sys.argv[3]); print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, out, result.table["source"][0], tmp_path]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"jax", "matplotlib", "networkx", "scipy.optimize", "sklearn"} & set(loaded)
    assert (tmp_path / "report.html").exists()
    assert not (tmp_path / "cache.bin").exists()


def test_changed_data_are_refused_and_lost_ones_are_mentioned(copied, first):
    (corpus, out), pair = copied, first[1].table.row(0)[:2]
    with (corpus / "papers.csv").open("a") as file:
        file.write("new,2020\n")
    for ask in (lambda: forecast(out), lambda: explain(out, *pair)):
        with pytest.raises(InputError, match="has changed since the forecast"):
            ask()
    assert forecast(corpus, model=out, as_of=AS_OF, backtest=False, top=1).inputs.corpus
    shutil.rmtree(corpus)
    assert "cannot be told whether they have changed" in explain(out, *pair).summary()
    (out / "cache.bin").unlink()
    with pytest.raises(InputError, match="no longer at"):
        forecast(out)


def test_the_data_are_read_again_where_the_cache_cannot_serve(copied):
    _, out = copied
    asked = {"top": 5, "backtest": False}
    forecast(out, **asked).save(out)
    whole = forecast(out, **asked)
    assert whole.inputs.cached
    (out / "cache.bin").write_bytes((out / "cache.bin").read_bytes()[:-100])
    again = forecast(out, **asked)
    assert "was read again" in again.summary()
    assert again.table.equals(whole.table)


def test_another_backtest_is_fitted_on_the_data(first):
    found = forecast(first[2], horizons="2y", top=5)
    assert "was read again" in found.summary()
    assert found.backtest.horizon == "2y"


def test_a_large_forecast_keeps_no_backtest(first, monkeypatch):
    monkeypatch.setattr(inputs, "LINKS_IN_MEMORY", 10)
    assert "does not keep what one needs" in forecast(first[2], top=5).summary()


@pytest.mark.parametrize("setting", [{"as_of": 2019}, {"model": "jaccard"}, {"min_papers": 2}])
def test_a_saved_forecast_keeps_its_settings(first, setting):
    with pytest.raises(InputError, match=f"keeps its --{next(iter(setting)).replace('_', '-')}"):
        forecast(first[2], **setting)


def test_a_cache_file_holds_shared_arrays_once_and_only_our_classes(tmp_path):
    numbers, path = np.arange(100_000), tmp_path / "cache"
    frame = pl.DataFrame({"a": [["é"], None]})
    values = [Pairs(numbers, numbers[:5]), sp.eye_array(3, format="csr"), frame, {1: (None, 0.5)}]
    write_cache_file(path, {"values": values})
    pairs, matrix, table, plain = read_cache_file(path)["values"]()
    assert path.stat().st_size < 1.1 * numbers.nbytes
    assert pairs.u.tolist() == numbers.tolist()
    assert pairs.v.tolist() == [0, 1, 2, 3, 4]
    assert (matrix @ np.arange(3)).tolist() == [0, 1, 2]
    assert table.equals(frame)
    assert plain == values[3]
    with pytest.raises(TypeError, match="cannot hold a class of json"):
        write_cache_file(path, {"other": json.JSONDecoder()})
