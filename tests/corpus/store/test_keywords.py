import polars as pl
import pytest

from foregraph.corpus import import_files

PAPERS = pl.DataFrame(
    [
        ("a", 2018, "Neural networks; BRCA1; article"),
        ("b", 2019, "neural network; Brca1; neural-network"),
        ("c", 2020, "neural network; deep learning (DL); heart attacks"),
        ("d", 2020, "neural network; Deep learning; Heart-attack"),
    ],
    ["id", "year", "keywords"],
    orient="row",
)


def named(corpus):
    rows = corpus.mentions.join(corpus.concepts, left_on="concept", right_on="id")
    return {paper: sorted(names) for paper, names in rows.group_by("paper").agg("name").iter_rows()}


def edit(out, **concepts):
    listed = pl.read_csv(out / "keywords.csv")
    chosen = pl.col("keyword").replace_strict(concepts, default=pl.col("concept"))
    listed.with_columns(concept=chosen).write_csv(out / "keywords.csv", separator=";")


def test_spellings_become_one_concept_and_are_listed(out):
    built = import_files(PAPERS, out)
    corpus = built.read()
    assert named(corpus)["b"] == ["Brca1", "Neural networks"]
    assert named(corpus)["c"] == named(corpus)["d"]
    assert corpus.concepts.filter(generic="true")["name"].to_list() == ["article"]
    assert pl.read_csv(out / "keywords.csv").select("keyword", "concept", "papers")[:3].rows() == [
        ("neural network", "Neural networks", 3),
        ("Neural networks", "Neural networks", 1),
        ("neural-network", "Neural networks", 1),
    ]
    assert "spellings merged: 7" in built.summary()


def test_neither_the_order_of_imports_nor_later_papers_change_anything(tmp_path):
    whole = import_files(PAPERS, tmp_path / "whole").read()
    for part in (PAPERS[3:], PAPERS[1:3], PAPERS[:1]):
        steps = import_files(part, tmp_path / "steps").read()
    for name in ("mentions.csv", "concepts.csv", "keywords.csv"):
        assert (tmp_path / "steps" / name).read_text() == (tmp_path / "whole" / name).read_text()
    past = import_files(PAPERS[:2], tmp_path / "past").read()
    assert past.mentions.equals(steps.mentions.filter(pl.col("paper") < "c"))
    assert set(past.concepts.rows()) < set(whole.concepts.rows())


def test_the_user_overrules_a_merge_and_the_choice_lasts(out, tmp_path):
    import_files(PAPERS[:3], out)
    edit(out, **{"neural-network": "neural-network", "Brca1": "BRCA1", "article": None})
    import_files(PAPERS[3:], out)
    found = named(import_files(out, tmp_path / "copy").read())
    assert found["a"] == ["BRCA1", "Neural networks"]
    assert found["b"] == ["BRCA1", "Neural networks", "neural-network"]
    edit(out, Brca1="Brca1")
    assert "Brca1" in named(import_files(out, out).read())["b"]


def test_a_table_of_choices_may_come_before_its_papers(out):
    choices = pl.DataFrame({"keyword": ["heart attacks", "MI"], "concept": "Infarction"})
    import_files([choices, PAPERS[:1]], out)
    assert "Infarction" in named(import_files(PAPERS, out).read())["c"]


@pytest.mark.parametrize("at_once", [True, False])
def test_keywords_resolve_to_a_vocabulary_whenever_it_comes(write, out, at_once):
    names = write("names.csv", "id,name\nmi,Myocardial infarction\nmi,Heart attack\ng,BRCA1\n")
    if not at_once:
        import_files(PAPERS, out)
    corpus = import_files(PAPERS if at_once else out, out, vocabulary=names).read()
    assert corpus.mentions.filter(concept="mi")["paper"].to_list() == ["c", "d"]
    assert corpus.mentions.filter(concept="g")["paper"].to_list() == ["a"]
    assert "Myocardial infarction" in named(corpus)["c"]


def test_a_term_is_generic_before_a_later_keyword_would_make_it_so(out):
    titles = ["Gout in young adults", "Sleep in young adults", "Young adults and zinc"]
    concepts = import_files(pl.DataFrame({"title": titles, "year": 2020}), out).read().concepts
    assert concepts.select("id", "generic").rows() == [("keyword:youngadult", "true")]
