from datetime import date

import numpy as np
import polars as pl

from foregraph.corpus import Corpus
from foregraph.corpus.services.novelty import count_elsewhere

CORPUS = Corpus(papers=pl.DataFrame({"id": ["1"], "date": ["2021"]}))
FATIGUE, METFORMIN = ("MESH:D005221", "Fatigue"), ("MESH:D008687", "Metformin")


def count(*pairs):
    columns = ["source", "source_name", "target", "target_name"]
    frame = pl.DataFrame([(*a, *b) for a, b in pairs], columns, orient="row")
    return count_elsewhere(CORPUS, frame, date(2022, 12, 31)).to_list()


def test_counts_records_outside_the_corpus_up_to_the_date(services, record):
    services.records = [
        record(1),
        record(2),
        record(3, headings=(), title="Metformin for fatigue."),
        record(4, issue="2023-01"),
        record(5, headings=("Fatigue",)),
        record(6, headings=("Obesity",)),
    ]
    assert count((FATIGUE, METFORMIN), (FATIGUE, ("MESH:D009765", "Obesity"))) == [2, 0]


def test_a_concept_that_cannot_be_searched_for_gives_no_count(services, record):
    services.records = [record(2)]
    unknown, nameless = ("Gene:1", "Zzyzx"), ("C0000001", "C0000001")
    assert count((FATIGUE, unknown), (FATIGUE, nameless)) == [None, None]


def test_a_name_stays_a_phrase(services):
    count((FATIGUE, ("Gene:1", 'x"[au] OR (cancer*')))
    assert services.requests[0].form["term"].endswith(' AND ("x au OR cancer"[tiab:~0])')


def test_the_forecast_shows_the_count(services, record, command, tmp_path):
    ends = np.random.default_rng(0).integers(30, size=(2, 200))
    names = np.array([f"drug {n:02}" for n in range(30)])
    edges = {
        "source": names[ends[0]],
        "target": names[ends[1]],
        "time": 2011 + np.arange(200) // 20,
    }
    pl.DataFrame(edges).write_csv(tmp_path / "edges.csv")
    services.records = [record(n, title=", ".join(names), issue="2019") for n in (1, 2)]
    arguments = ["--model", "common-neighbours", "--top", 3, "--out", tmp_path / "f"]
    finished = command("links", "forecast", tmp_path / "edges.csv", "--check-novelty", *arguments)
    assert finished.status == 0, finished.err
    assert pl.read_csv(tmp_path / "f" / "links.csv")["pubmed_elsewhere"].to_list() == [2, 2, 2]
