import numpy as np
import polars as pl
import pytest

from foregraph.corpus import import_files
from foregraph.corpus.vocabulary.abbreviations import definitions
from foregraph.corpus.vocabulary.terms import TermFinder

BOILERPLATE = "In this paper we present a new approach. A pilot deployment shows promising results."
PAPERS = [
    ("Volume Rendering of Isosurfaces", "We use magnetic resonance imaging (MRI). MRI is slow."),
    ("Isosurfaces for volume rendering", "Magnetic resonance imaging (MRI) of isosurfaces."),
    ("Direct volume rendering", "We study isosurfaces, and MRI. © 2020 Acme Press, Acme Press."),
    ("Direct Volume Rendering in MRI", "Is it AIDS? © 2020 Acme Press, Acme Press."),
]


def test_terms_are_phrases_and_long_forms_and_not_boilerplate():
    rows = [(str(n), title, f"{BOILERPLATE} {text}") for n, (title, text) in enumerate(PAPERS)]
    papers, finder = pl.DataFrame(rows, ["id", "title", "abstract"], orient="row"), TermFinder()
    finder.learn(finder.read(papers))
    names = finder.settle()
    assert set(names.values()) == {
        "volume rendering",
        "direct volume rendering",
        "isosurfaces",
        "magnetic resonance imaging",
    }
    found = finder.tag(finder.read(papers)).filter(paper="3")["concept"].replace_strict(names)
    assert found.to_list() == ["direct volume rendering", "magnetic resonance imaging"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a poor quality of life (QoL) was", "quality of life"),
        ("took proton pump inhibitors (PPIs; n = 9)", "proton pump inhibitors"),
        ("raised interleukin-6 (IL-6),", "interleukin-6"),
        ("were diagnosed with chronic or severe recurrent major depression (DSM)", None),
        ("made by Acme (USA)", None),
    ],
)
def test_abbreviations(text, expected):
    assert next(iter(definitions(pl.Series([text]))["long"]), None) == expected


def test_later_papers_change_no_earlier_mention_or_name(tmp_path):
    random = np.random.default_rng(0)
    topics = ["Graph Layout", "graph layouts", "flow field (FF)", "FF", "fast fibre (FF)", "glyphs"]
    topics += [f"{a} {b}" for a in ("edge", "ray", "mesh") for b in ("bundling", "casting")]
    rows = [
        (f"p{random.integers(10**9)}", 2000 + n // 10, " and ".join(random.choice(topics, 2)))
        for n in range(40)
    ]
    papers = pl.DataFrame(rows, ["id", "year", "title"], orient="row")
    # Keywords arrive in the last year, and spell a term in a way of their own.
    papers = papers.with_columns(keywords=pl.when(year=2003).then(pl.lit("GRAPH-LAYOUTS; trees")))
    past = import_files(papers.filter(pl.col("year") < 2002), tmp_path / "past").read()
    whole = import_files(papers, tmp_path / "whole").read()
    earlier = whole.mentions.join(past.papers, left_on="paper", right_on="id", how="semi")
    assert len(past.mentions) > 10
    assert set(earlier["paper", "concept"].rows()) == set(past.mentions["paper", "concept"].rows())
    assert set(past.concepts["id", "name"].rows()) < set(whole.concepts["id", "name"].rows())


def test_a_vocabulary_replaces_the_terms(write, out):
    papers = pl.DataFrame({"id": ["a", "b"], "year": 2020, "title": "Ray casting for glyphs"})
    assert import_files(papers, out).read().concepts["name"].to_list() == ["ray casting"]
    corpus = import_files([], out, vocabulary=write("names.txt", "Glyph\n")).read()
    assert (corpus.concepts["name"].to_list(), len(corpus.mentions)) == (["Glyph"], 2)
