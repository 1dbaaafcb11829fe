import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foregraph import InputError
from foregraph.corpus import import_files
from foregraph.corpus.formats.batch import TABLE, Batch
from foregraph.corpus.formats.exports import RIS
from foregraph.corpus.formats.records import batches
from foregraph.corpus.store.duplicates import find_aliases

TITLE = "Zinc lozenges shorten common colds"
ABSTRACT = "We gave zinc lozenges to forty adults with colds, and they recovered two days sooner."
OTHER = "Our reply concerns dosage errors which earlier letters raised about this pediatric cohort."


def ris(**fields):
    return {"ti": TITLE, "py": "2020"} | fields


def ids(records):
    """The paper that each record ends up in."""
    (batch,) = batches(RIS, records)
    papers = batch.tables["papers"]
    aliases = find_aliases(lambda _: iter([papers]))
    return papers["id"].replace(aliases["id"], aliases["paper"]).to_list()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (ris(pm="7"), ris(pm="7", ti="Zink gegen Schnupfen")),
        (ris(pm="7", an="WOS:1"), ris(an="WOS:1", ti="Zink", py="2021")),
        (ris(do="10.1/A"), ris(do="doi:10.1/a.", py="2021", ti=f"{TITLE}: a trial")),
        (ris(do="10.1/a", au="Berg, A"), ris(do="10.1/a", au="A. Berg", ti="Zink gegen Schnupfen")),
        (ris(do="10.1/a"), ris(ti="ZINC-LOZENGES shorten <i>cómmon</i> colds.")),
        (ris(sp="1-9", ab=ABSTRACT), ris(sp="412-20", ab=f"Aim: {ABSTRACT}")),
        (ris(py="2019", da="Nov", sp="412"), ris(sp="412-20")),
        (ris(ti="Zinc", au="Berg, A", do="10.1/a"), ris(ti="Zinc", au="Berg A.")),
    ],
)
def test_one_paper_is_one_paper(one, other):
    assert len(set(ids([one, other]))) == 1


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (ris(do="10.1/a"), ris(do="10.1/b")),
        (ris(pm="7", do="10.1/a"), ris(pm="8", do="10.1/a")),
        (ris(an="WOS:1"), ris(an="WOS:2")),
        (ris(ab=ABSTRACT), ris(ab=ABSTRACT, py="2021", vl="2")),
        (ris(au="Berg, A"), ris(au="Lund, A")),
        (ris(sp="10"), ris(sp="412")),
        (ris(ab=ABSTRACT), ris(ab=OTHER)),
        (ris(), ris(m3="Erratum")),
        (ris(ti="CD4+ cells in chronic gout"), ris(ti="CD4- cells in chronic gout")),
        (ris(), ris(ti=f"Correction to: {TITLE}")),
        (
            ris(ti="Editorial", au="Berg", sp="1", vl="1"),
            ris(ti="Editorial", au="Berg", sp="1", vl="2"),
        ),
        (ris(ti="Letter to the Editor", do="10.1/a"), ris(ti="Letter to the Editor")),
        (ris(ti="Zinc", do="10.1/a"), ris(ti="Zinc")),
        (ris(do="10.1/supplement"), ris(do="10.1/supplement", ti="Sleep among nurses")),
        (
            ris(do="10.1/supplement", au="Berg", ab=ABSTRACT),
            ris(do="10.1/supplement", au="Berg", ab=OTHER, ti="Sleep among nurses"),
        ),
        (ris(do="10.1/book", ab=ABSTRACT), ris(do="10.1/book", ab=OTHER, ti=f"{TITLE}, part II")),
        (ris(do="10.1/book", au="Berg", sp="1"), ris(do="10.1/book", au="Lund", sp="30")),
        (ris(do="10.1/book", sp="1"), ris(do="10.1/book", sp="30", ti=f"{TITLE}, part II")),
    ],
)
def test_distinct_papers_stay_apart(one, other):
    assert len(set(ids([one, other]))) == 2


def test_a_record_that_fits_two_papers_joins_neither():
    found = ids([ris(do="10.1/a"), ris(do="10.1/b"), ris(vl="1"), ris(vl="01")])
    assert found[:2] == ["10.1/a", "10.1/b"]
    assert found[2] == found[3] not in found[:2]


def test_a_doi_does_not_join_what_the_user_has_numbered_and_titled_apart():
    rows = {"id": ["a", "b"], "title": [TITLE, "Sleep"], "doi": "10.1/a", "first_author": "Berg"}
    papers = Batch.of(TABLE, papers=pl.DataFrame(rows)).tables["papers"]
    assert not len(find_aliases(lambda _: iter([papers])))


def test_ids_join_through_a_third_record():
    links = ["WOS:1", "WOS:1\n2-s2.0-5", "2-s2.0-5\nPMID: 9", "2-s2.0-5"]
    assert ids([ris(ti=f"Title {n}", an=link) for n, link in enumerate(links)]) == ["9"] * 4


RECORDS = st.fixed_dictionaries(
    {"ti": st.sampled_from([TITLE, "Editorial"]), "py": st.sampled_from(["2020", "2021"])},
    optional={
        "do": st.sampled_from(["10.1/a", "10.1/b"]),
        "an": st.sampled_from(["WOS:1", "2-s2.0-1"]),
    },
)


@settings(max_examples=12)
@given(st.lists(RECORDS, min_size=2, max_size=6))
def test_the_order_of_records_does_not_matter(records):
    assert ids(records) == ids(records[::-1])[::-1]


@pytest.mark.parametrize("order", [[[0, 1, 2]], [[0], [1], [2]], [[2], [1], [0], [1]]])
def test_a_paper_keeps_all_that_its_sources_say(write, write_xml, record, out, order):
    files = [
        write("a.ris", f"TY  - JOUR\nTI  - {TITLE}\nPY  - 2021\nKW  - zinc\nER  - \n"),
        write(
            "b.csv",
            f"Title,Year,DOI,Author Keywords,EID\n{TITLE},2021,10.1/A,colds; fatigue,2-s2.0-1\n",
        ),
        write_xml("c.xml", [record(7, title=TITLE, doi="10.1/a")]),
    ]
    for step in order:
        built = import_files([files[n] for n in step], out)
    corpus = built.read()
    assert corpus.papers.select("id", "date", "doi").rows() == [("7", "2021-03", "10.1/a")]
    assert set(corpus.mentions["paper"]) == {"7"}
    assert sorted(corpus.concepts["name"]) == ["Fatigue", "Metformin", "colds", "zinc"]


@pytest.mark.parametrize("step", [1, -1])
def test_of_two_exports_the_fuller_text_is_kept(write, out, step):
    start = "TY  - JOUR\nDO  - 10.1/a\n"
    texts = [
        f"{start}TI  - ZINC\nAB  - {ABSTRACT}\nER  - \n",
        f"{start}TI  - Zinc\nAB  - We\nER  - \n",
    ]
    files = [write(f"{n}.ris", text) for n, text in enumerate(texts)]
    papers = import_files(files[::step], out, tag=False).read().papers
    assert papers.select("title", "abstract").rows() == [("Zinc", ABSTRACT)]


def test_a_users_ids_still_join_after_their_paper_takes_a_pmid(write_xml, record, out):
    own = pl.DataFrame(
        {"id": ["a", "b", "c"], "pmid": ["7", None, None], "title": TITLE, "year": 2021}
    )
    assert import_files(own, out).read().papers["id"].to_list() == ["a", "b", "c"]
    import_files(write_xml("c.xml", [record(7, (), TITLE)]), out)
    corpus = import_files(pl.DataFrame({"paper": ["a"], "concept": ["zinc"]}), out).read()
    assert corpus.papers["id"].to_list() == ["7", "b", "c"]
    assert corpus.mentions.filter(origin="table").select("paper", "concept").rows() == [
        ("7", "zinc")
    ]


def test_one_id_for_papers_that_differ_in_more_than_title_is_refused(out):
    paper = {"doi": "10.1/a", "title": TITLE, "abstract": ABSTRACT, "year": 2020, "pages": "1"}
    import_files(pl.DataFrame(paper), out, tag=False)
    changes = {"id": "10.1/a", "doi": "10.1/b"}, {"abstract": OTHER}, {"year": 2021}, {"pages": "9"}
    for change in changes:
        with pytest.raises(InputError, match="Different papers share ids"):
            import_files(pl.DataFrame(paper | change | {"title": "Sleep"}), out)
    retitled = import_files(pl.DataFrame(paper | {"title": "Sleep"}), out)
    assert retitled.read().papers["title"].to_list() == ["Sleep"]
