import polars as pl
import pytest

from foregraph.corpus import import_files, read_corpus
from foregraph.corpus.features.cleaning import date_corpus
from foregraph.corpus.vocabulary.finding import NameFinder
from foregraph.corpus.vocabulary.tagging import Tagger

NAMES = ["Lung", "Lung Neoplasms", "Diabetes Mellitus, Type 2", "AIDS", "IL-6", "Antibodies",
         "Alzheimer Disease", "Rat", "With", "Sjögren's Syndrome", "E. coli"]  # fmt: skip
MRCONSO = """C0015672|ENG|P|L1|PF|S1|Y|A1||M1|D005221|MSH|MH|D005221|Fatigue|0|N||
C0015672|ENG|S|L2|PF|S2|Y|A2||||NCI|SY|X1|Tiredness|0|N||
C0015672|ENG|S|L3|PF|S3|Y|A3||||NCI|SY|X1|Nurses|0|O||
C0000009|ENG|P|L4|PF|S4|Y|A4||||NCI|PT|X2|Night work|0|N||
"""
TITLES = "id,date,title\na,2020,Tiredness of nurses after night work\n"


def tags(text, names=NAMES, ids=None):
    listed = pl.DataFrame({"id": ids or names, "name": names, "type": "", "is_trusted": True})
    tagger = Tagger(listed.with_columns(since=0, rank=0), listed["id"])
    papers = pl.DataFrame({"id": ["p"], "day": 0, "title": [text], "abstract": [""]})
    return tagger.tag(papers)["concept"].to_list()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A lung neoplasm in rats", ["Lung Neoplasms", "Rat"]),
        ("In the lung. Neoplasms grew", ["Lung"]),
        ("Lunges at a moderate rate with care", []),
        ("Type 2 diabetes mellitus (IL 6)", ["Diabetes Mellitus, Type 2", "IL-6"]),
        ("Hearing aids", []),
        ("AIDS antibody, AIDS", ["AIDS", "Antibodies"]),
        ("ALZHEIMER DISEASE or Alzheimer’s disease", ["Alzheimer Disease"]),
        ("Über Sjögren syndrome, E. coli and AIDS", ["Sjögren's Syndrome", "E. coli", "AIDS"]),
    ],
)
def test_matching(text, expected):
    assert tags(text) == expected


def test_a_name_of_two_concepts_tags_neither():
    assert tags("A cold cough", ["Cold", "Cold", "Cough"], ["1", "2", "3"]) == ["3"]


def test_own_names_tag_only_papers_without_concepts(write_xml, record, out):
    text = "Metformin and fatigue."
    records = [record(1), record(2, ("Obesity",), text), record(3, (), text)]
    mentions = import_files(write_xml("a.xml", records), out).read().mentions
    assert mentions.filter(origin="tagged").select("paper", "concept").rows() == [
        ("3", "MESH:D008687"),
        ("3", "MESH:D005221"),
    ]


def test_a_name_counts_within_a_longer_one_where_all_names_are_sought():
    papers = pl.DataFrame({"title": ["İ: lung neoplasms", "Aids"], "abstract": [None, "or AIDS"]})
    names = pl.Series([["Lung"], ["Neoplasms, Lung"], ["HIV", "AIDS"], []])
    assert NameFinder(names)(papers).toarray().tolist() == [[1, 1, 0, 0], [0, 0, 1, 0]]


def test_tags_follow_the_indexers_of_papers_no_later(write_xml, record, mesh, out):
    text = "Glucophage and fatigue. Glucophage has a role."
    records = [record(n, ("Metformin", "Humans"), "A.", text) for n in range(1, 9)]
    records += [record(10, (), "A.", text, "2020"), record(11, (), "A.", f"{text} Imeglimin.")]
    dated = date_corpus(import_files(write_xml("a.xml", records), out, vocabulary=mesh).read())
    rows = dated.papers["tagged"].arg_true()
    before, after = (set(dated.concepts["name"][dated.mentions[[row]].indices]) for row in rows)
    assert before == {"Metformin", "Fatigue"}
    assert after == {"Metformin", "Humans", "imeglimin"}
    assert dated.text_share() == pytest.approx(5 / 21)


def test_a_name_that_only_a_later_paper_brings_is_not_used(write_xml, record, out):
    records = [record(1, ("Fatigue",), issue="2019"), record(3, ("Metformin",))]
    records.append(record(2, (), "Metformin and fatigue.", issue="2020"))
    mentions = import_files(write_xml("a.xml", records), out).read().mentions
    assert mentions.filter(paper="2")["concept"].to_list() == ["MESH:D005221"]


def test_tags_from_a_mrconso_that_0_2_0_did_not_keep_stay(write, out):
    write("old/papers.csv", TITLES)
    write("old/mentions.csv", "paper,concept,origin\na,C0015672,tagged\n")
    old = write("old/concepts.csv", "id,name,origin\nC0015672,Fatigue,umls\n").parent
    assert import_files(old, out).read().mentions["concept"].to_list() == ["C0015672"]


def test_a_vocabulary_of_which_no_paper_has_a_word(write, mesh, out):
    built = import_files(write("t.csv", "id,date,title\na,2020,?\n"), out, vocabulary=mesh)
    assert (built.counts["mentions"], built.counts["papers without concepts"]) == (0, 1)


def test_mrconso_tags_with_the_corpus_own_kind_of_id(write, write_xml, record, tmp_path):
    titles, atoms = write("t.csv", TITLES), write("MRCONSO.RRF", MRCONSO)
    alone = import_files(titles, tmp_path / "alone", vocabulary=atoms).read()
    assert alone.concepts.select("id", "name").rows() == [
        ("C0000009", "Night work"),
        ("C0015672", "Fatigue"),
    ]
    mixed = import_files(
        [titles, atoms, write_xml("a.xml", [record(1)])], tmp_path / "mixed"
    ).read()
    assert mixed.mentions.filter(paper="a")["concept"].to_list() == ["MESH:D005221", "C0000009"]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("list.txt", "Nurse\n\nSleep\n", [("Nurse", "Nurse")]),
        ("list.csv", "ID,Name\nX1,Fatigue\nX1,tiredness\n", [("X1", "Fatigue")]),
    ],
)
def test_the_users_list_and_tags_that_outlast_it(write, out, name, text, expected):
    titles = write("t.csv", TITLES)
    import_files(titles, out, vocabulary=write(name, text))
    corpus = import_files(titles, out).read()
    assert corpus.concepts.select("id", "name").rows() == expected
    assert len(corpus.mentions) == 1


def test_tags_agree_with_indexers_on_later_papers(public_data, tmp_path):
    corpus = read_corpus(public_data / "links" / "drug-reviews")
    papers = corpus.papers.filter(pl.col("date").is_in(["2002", "2003"]))
    mentions = corpus.mentions.join(papers["id", "date"], left_on="paper", right_on="id")
    truth, known = (mentions.filter(date=year).drop("date") for year in ("2003", "2002"))
    built = import_files([papers, known, corpus.concepts["id", "name"]], tmp_path)
    found = built.read().mentions.filter(origin="tagged").join(truth, on="paper", how="semi")
    right = len(found.join(truth, on=["paper", "concept"]))
    assert right / len(found) > 0.47
    assert right / len(truth) > 0.36
