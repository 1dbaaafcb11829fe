import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from foregraph import InputError
from foregraph.corpus import import_files, read_corpus
from foregraph.corpus.vocabulary.reading import read_vocabulary
from foregraph.corpus.vocabulary.tagging import Tagger
from foregraph.corpus.vocabulary.vocabulary import Vocabulary

NAMES = ["Lung", "Lung Neoplasms", "Diabetes Mellitus, Type 2", "AIDS", "IL-6", "Antibodies",
         "Alzheimer Disease", "Rat", "With", "Sjögren's Syndrome", "E. coli"]  # fmt: skip
MRCONSO = """C0015672|ENG|P|L1|PF|S1|Y|A1||M1|D005221|MSH|MH|D005221|Fatigue|0|N||
C0015672|ENG|S|L2|PF|S2|Y|A2||||NCI|SY|X1|Tiredness|0|N||
C0015672|ENG|S|L3|PF|S3|Y|A3||||NCI|SY|X1|Nurses|0|O||
C0000009|ENG|P|L4|PF|S4|Y|A4||||NCI|PT|X2|Night work|0|N||
"""
TITLES = "id,date,title\na,2020,Tiredness of nurses after night work\n"


def tags(text, names=NAMES, ids=None):
    tagger = Tagger(pl.DataFrame({"id": ids or names, "name": names, "is_trusted": True}))
    papers = pl.DataFrame({"id": ["p"], "title": [text], "abstract": [""]})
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


def test_a_name_that_indexers_seldom_assign_is_not_used(write_xml, record, out):
    text = "Metformin in humans."
    records = [record(n, ("Metformin",), text) for n in range(1, 8)]
    records += [record(8, ("Humans",)), record(9, (), text)]
    mentions = import_files(write_xml("a.xml", records), out).read().mentions
    assert mentions.filter(paper="9")["concept"].to_list() == ["MESH:D008687"]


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


def test_a_cut_mrconso_is_named_with_its_line(write, out):
    with pytest.raises(InputError, match=r"M\.RRF, line 4"):
        import_files(write("t.csv", TITLES), out, vocabulary=write("M.RRF", MRCONSO[:-12]))


def test_tags_agree_with_indexers_on_later_papers(public_data):
    corpus = read_corpus(public_data / "links" / "drug-reviews")
    later = corpus.papers.filter(date="2003")
    truth = corpus.mentions.join(later, left_on="paper", right_on="id", how="semi")
    known = corpus.mentions.join(later, left_on="paper", right_on="id", how="anti")
    names = corpus.concepts.join(known, left_on="id", right_on="concept", how="semi")
    tagger = Tagger(names.with_columns(is_trusted=False))

    def precision():
        found = tagger.tag(later)
        right = len(found.join(truth, on=["paper", "concept"]))
        print(f"precision {right / len(found):.2f}, recall {right / len(truth):.2f}")
        return right / len(found)

    untried = precision()
    tagger.learn(corpus.papers, known)
    assert precision() > 1.5 * untried


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=10)
@given(
    names=st.lists(st.text("aé,;\"'(", min_size=1), min_size=1, max_size=4),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n  \n"]),
)
def test_any_names_come_through_a_list_and_mrconso(write, names, ending):
    names = [f"x{name}" for name in names]
    atoms = [f"C0000001|ENG|P|L|PF|S|Y|A||||MTH|PN|1|{name}|0|N||" for name in names]
    for file, lines in ("names.txt", names), ("MRCONSO.RRF", atoms):
        path = write(file, ending.join(lines) + ending)
        assert Vocabulary(read_vocabulary(path)).names["name"].to_list() == list(
            dict.fromkeys(names)
        )
