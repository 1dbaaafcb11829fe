from collections import Counter
from dataclasses import replace

import polars as pl
import pytest

from foregraph.links import explain

KINASES = [f"D2{n:02}" for n in range(1, 9)]


@pytest.fixture(scope="module")
def corpus(indexed):
    """Eight kinases bridge Aspirin and Headache through one paper, and Glaucoma through another."""
    return indexed(
        ("2019", "A screen", ["D5", *KINASES]),
        ("2016", "Aspirin and the eye", ["D5", "D1", "D8"]),
        *(("2019", "On headache", ["D11", other, "D8"]) for other in [*KINASES, "D1"]),
        *[("2010", None, ["D9"])] * 40,
    )


def test_bridges_are_specific_and_come_from_several_papers(corpus):
    pair = explain(corpus, "Aspirin", "Headache").evidence
    assert pair.shared == 11
    assert Counter(bridge.name.split()[0] for bridge in pair.bridges) == {
        "Kinase": 2,
        "Glaucoma": 1,
    }


def test_bridges_can_be_chosen_by_type(corpus):
    found = explain(corpus, "Aspirin", "Headache", types="disease").evidence.bridges
    assert [bridge.name for bridge in found] == ["Glaucoma"]
    assert "No bridge has the type" in explain(corpus, "Aspirin", "D11", types="Place").summary()


@pytest.mark.parametrize(
    ("prefix", "url"),
    [
        ("", None),
        ("312345", "https://pubmed.ncbi.nlm.nih.gov/31234513/"),
        ("doi:10.1000/<a>#", "https://doi.org/10.1000/%3Ca%3E%2313"),
    ],
)
def test_papers_link_to_pubmed_or_their_doi_but_row_numbers_do_not(corpus, prefix, url):
    renamed = replace(
        corpus,
        papers=corpus.papers.with_columns(id=prefix + pl.col("id")),
        mentions=corpus.mentions.with_columns(paper=prefix + pl.col("paper")),
    )
    assert explain(renamed, "Aspirin", "Glaucoma").evidence.direct.papers[0].url == url


def test_a_two_sided_graph_is_bridged_in_three_steps(tmp_path, open_report):
    rows = [("flu", "fever", 2020), ("malaria", "fever", 2020), ("malaria", "chills", 2021)]
    edges = pl.DataFrame(rows, ["source", "target", "time"], orient="row")
    result = explain(edges, "flu", "chills")
    assert {frozenset(edge) for edge in result.to_networkx().edges} == {
        frozenset(row[:2]) for row in [*rows, ("flu", "chills")]
    }
    assert "fever → malaria" in open_report(result.save(tmp_path) / "report.html").inner_text(
        "#pair"
    )
