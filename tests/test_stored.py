"""What a release stored must open in every later one. Never rewrite the files in stored/.

Version 0.2.0 wrote the corpus and a file of every model, and then gave the stored answers.
"""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import foregraph
from foregraph import events, links, nodes
from foregraph.corpus import read_corpus

STORED = Path(__file__).parent / "stored" / "0.2.0"


def link_answers(model):
    asked = {"pairs": STORED / "pairs.csv", "horizons": "1y", "backtest": False}
    table = links.forecast(STORED / "corpus", model=model, **asked).table
    return table.sort("source", "target").select("p_1y")


def event_answers(model):
    table = events.score(model, STORED / "visits.csv", STORED / "patients.csv").table
    return table.select("log_intensity", "compensator")


def node_answers(model, target="rate"):
    table = nodes.predict(
        STORED / "nodes.csv", STORED / "edges.csv", target=target, model=model
    ).table
    return table.filter("filled").select(pl.col("^prediction|lower|upper|probability$"))


def class_answers(model):
    return node_answers(model, "setting")


ANSWERS = {
    "links": link_answers,
    "events": event_answers,
    "nodes": node_answers,
    "classes": class_answers,
}
MODEL_FILES = sorted(STORED.glob("*/*.safetensors"))


@pytest.mark.parametrize("file", MODEL_FILES, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_a_stored_model_gives_the_answers_that_it_did(file):
    now, then = (
        ANSWERS[file.parent.name](foregraph.load(file)),
        pl.read_csv(file.with_suffix(".csv")),
    )
    for column in then:
        if column.dtype == pl.String:
            assert now[column.name].to_list() == column.to_list()
        else:
            # Networks compute in single precision, and each processor rounds its own way.
            np.testing.assert_allclose(now[column.name], column, rtol=1e-4, atol=1e-5)


def test_a_stored_corpus_opens_whole():
    tables = read_corpus(STORED / "corpus").tables
    for file in (STORED / "corpus").glob("*.csv"):
        stored = pl.read_csv(file, infer_schema=False)
        assert tables[file.stem].select(stored.columns).equals(stored)
