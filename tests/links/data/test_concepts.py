from dataclasses import replace

import polars as pl
import pytest

from foregraph import InputError
from foregraph.corpus import read_corpus
from foregraph.links import forecast
from foregraph.links.data.concept_lists import read_concepts
from foregraph.links.data.concepts import Concepts


def test_a_concept_is_found_by_any_synonym_and_word_order(indexed, snapshot_of):
    concepts = Concepts(snapshot_of(indexed()))
    texts = ["chronic fatigue syndrome", "me/cfs", "Syndrome, Chronic Fatigue", "d3", "MESH:D3"]
    found = concepts.find([*texts, "chronic fatigue syndromes"])
    assert set(concepts.frame["name"][found]) == {"Fatigue Syndrome, Chronic"}
    with pytest.raises(InputError, match="The vocabulary has it, as MESH:D207"):
        concepts.find(["Kinase 7"])


def test_the_summary_says_which_concept_was_taken_and_which_look_alike():
    genes = ["BRCA1", "Stroke", "stroke", *(f"g{n}" for n in range(27))]
    rows = [(genes[n % 30], genes[(n * n + n // 30 + 3) % 30], 2015 + n // 20) for n in range(100)]
    edges = pl.DataFrame(rows, ["source", "target", "time"], orient="row")
    ask = {"model": "jaccard", "backtest": False}
    summary = forecast(edges, about="Brca1", **ask).summary()
    assert "Took 'Brca1' as BRCA1" in summary
    assert "'Stroke' and 'stroke'. If they mean the same, spell them alike." in summary
    keywords = pl.DataFrame({"id": ["stroke"], "origin": ["keyword"]})
    corpus = read_corpus(edges)
    corpus = replace(corpus, concepts=pl.concat([corpus.concepts, keywords], how="diagonal"))
    assert "keywords.csv" in forecast(corpus, top=1, **ask).summary()
    with pytest.raises(InputError, match="may mean several concepts"):
        forecast(edges, about="STROKE", **ask)


@pytest.mark.parametrize(
    "content",
    [
        "Aspirin\nFatigue Syndrome, Chronic\n",
        '\ufeffAspirin\r\n\r\n"Fatigue Syndrome, Chronic"\r\n',
        'Concept\nAspirin\n"Fatigue Syndrome, Chronic"\n',
        "name;dose\nAspirin;1\nFatigue Syndrome, Chronic;2\n",
    ],
)
def test_a_list_of_concepts_may_have_a_header_or_none(tmp_path, content):
    (tmp_path / "list.csv").write_text(content, "utf-8", newline="")
    found = read_concepts(["Zinc", tmp_path / "list.csv"], None, {})
    assert found == ["Zinc", "Aspirin", "Fatigue Syndrome, Chronic"]
