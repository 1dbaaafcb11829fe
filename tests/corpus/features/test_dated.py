from datetime import date

import polars as pl
import pytest

from foregraph.corpus import Corpus, read_corpus
from foregraph.corpus.features.cleaning import date_corpus
from foregraph.tables.dates import day_date


def table(columns, *rows):
    return pl.DataFrame(rows, dict.fromkeys(columns.split(), pl.String), orient="row")


CORPUS = Corpus.from_tables(
    papers=table(
        "id date title",
        ("p1", "2019", "One"),
        ("p2", "2019-03", None),
        ("p3", "2020-05-02", "Three"),
        ("p3", "2021", "Three again"),
        ("p4", None, "Undated"),
    ),
    mentions=table(
        "paper concept",
        ("p1", "a"),
        ("p1", "b"),
        ("p1", "b"),
        ("p2", "a"),
        ("p2", "b"),
        ("p2", "x"),
        ("p3", "b"),
        ("p3", "c"),
        ("p4", "d"),
        ("p9", "a"),
    ),
    concepts=table("id name", ("a", "Aspirin"), ("d", "Dust")),
    citations=table("source target", ("p3", "p1"), ("p1", "p3"), ("p3", "p3"), ("p3", "p8")),
    relations=table(
        "source target paper time",
        ("a", "b", None, None),
        ("b", "c", "p3", None),
        ("a", "c", None, None),
        ("a", "z", None, "2021-01"),
    ),
)


def links(dated):
    ids, made = dated.concepts["id"], dated.links
    ends = zip(ids.gather(made.source), ids.gather(made.target), made.day, strict=True)
    return {"".join(sorted(u + v)): str(day_date(day)) for u, v, day in ends}


def test_a_link_is_dated_by_its_first_shared_paper_and_every_rule_is_counted():
    dated = date_corpus(CORPUS)
    assert links(dated) == {
        "ab": "2019-03-31",
        "ax": "2019-03-31",
        "bx": "2019-03-31",
        "bc": "2020-05-02",
    }
    assert dated.dropped == dict.fromkeys(
        [
            "repeated papers",
            "papers without a date",
            "mentions of unknown papers",
            "mentions of dropped papers",
            "repeated mentions",
            "concepts without a paper or relation",
            "citations of papers outside the corpus",
            "self-citations",
            "repeated citations",
        ],
        1,
    )


def test_papers_without_text_go_only_when_asked_and_a_title_is_text():
    dated = date_corpus(CORPUS, require_text=True)
    assert links(dated) == {"ab": "2019-12-31", "bc": "2020-05-02"}
    assert dated.dropped["papers without text"] == 1


def test_a_year_is_not_known_before_its_end():
    assert date_corpus(CORPUS, until=date(2019, 12, 30)).papers["id"].to_list() == ["p2"]


def test_a_relation_is_dated_by_its_time_its_paper_or_the_first_shared_paper():
    dated = date_corpus(CORPUS, links_from="relations")
    assert links(dated) == {"ab": "2019-03-31", "bc": "2020-05-02", "az": "2021-01-31"}
    assert dated.dropped["relations without a dated paper"] == 1


def test_an_edge_table_loses_loops_and_repeats_in_either_direction():
    rows = [
        ("a", "b", "2020"),
        ("a", "b", "2020"),
        ("b", "a", "2020"),
        ("b", "a", "2021"),
        ("c", "c", "2020"),
    ]
    dated = date_corpus(read_corpus(table("source target time", *rows)))
    assert links(dated) == {"ab": "2020-12-31"}
    assert len(dated.records.day) == 2
    assert dated.dropped == {
        "self-loops": 1,
        "repeated edges": 1,
        "edges repeated in the other direction": 1,
    }


def test_the_whole_graph_grows_by_its_edges_days():
    dated = date_corpus(CORPUS)
    graph, days = dated.dated_whole_graph(dated.paper_day[-1])
    assert (graph != dated.whole_graph()).nnz == 0
    # Each paper in turn adds its mentions, links and citations.
    for day, edges in zip(dated.paper_day, (6, 8, 12), strict=True):
        assert (days <= day).sum() == dated.whole_graph(day).nnz == 2 * edges


def test_a_crowded_paper_makes_no_links_and_is_reported(caplog):
    mentions = pl.DataFrame(
        {"paper": ["p"] * 20_000 + ["q"] * 2, "concept": [*range(20_000), 0, 1]}
    )
    papers = pl.DataFrame({"id": ["p", "q"], "date": 2020})
    dated = date_corpus(Corpus.from_tables(papers=papers, mentions=mentions))
    assert (len(dated.links), dated.dropped["crowded papers"]) == (1, 1)
    assert "such as p, which has 20,000" in caplog.text


@pytest.mark.parametrize("links_from", ["mentions", "relations"])
def test_retracted_papers_make_no_links_in_a_folder_made_by_hand(write, links_from):
    write(
        "c/papers.csv", "id,date,title,Retracted\n1,2020,A,yes\n2,2020,RETRACTED: B,\n3,2020,C,no\n"
    )
    write("c/mentions.csv", "paper,concept\n1,a\n1,b\n2,a\n2,c\n3,a\n3,d\n")
    path = write("c/relations.csv", "source,target,paper,time\na,b,1,2020\na,c,2,\na,d,3,\n")
    dated = date_corpus(read_corpus(path.parent), links_from=links_from)
    assert (dated.concepts["id"].to_list(), dated.papers["id"].to_list()) == (["a", "d"], ["3"])
    assert (len(dated.links), dated.dropped["retracted papers"]) == (1, 2)


def test_spellings_that_look_the_same_are_one_concept(write):
    rows = ["Café 1,a\u00a0b,2020", "c,Café\u00a01,2021", "Cafe\u0301 1,d,2021"]
    edges = write("edges.csv", "\n".join(["```csv", "source,target,time", *rows, "```"]))
    assert set(date_corpus(read_corpus(edges)).concepts["id"]) == {"Café 1", "a\u00a0b", "c", "d"}
