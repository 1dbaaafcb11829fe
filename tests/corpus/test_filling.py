import logging
import traceback

import pytest

from foregraph.corpus import ServiceError, fill, import_files, read_corpus

CORD19 = """cord_uid,title,pubmed_id,abstract,publish_time
ab12cd34,A preprint,,Its abstract.,2020-04-02
ef56gh78,An article,12,From CORD-19.,2020
zz99zz99,Not in the corpus,77,Unwanted.,2020
"""
MRCONSO = """C0000001|FRE|P|L1|PF|S1|Y|A1||||MSHFRE|MH|D1|Toux|3|N||
C0000001|ENG|S|L2|PF|S2|Y|A2||||NCI|SY|X1|Tussis|0|N||
C0000001|ENG|P|L3|PF|S3|Y|A3||||NCI|PT|X1|Cough|0|N||
"""


@pytest.fixture
def bare(write, out):
    """A corpus of ids alone."""
    files = [
        write("in/papers.csv", "id,year,month\n11,,\n12,2020,6\n13,2020,7\nab12cd34,2020,5\n"),
        write("in/edges_pc.csv", "src,dst\n11,C0000001\n11,C0000002\n12,C0000003\n"),
        write("in/edges_cc.csv", "src,dst\nC0000001,C0000002\n"),
    ]
    import_files(files, out)
    return out


def test_files_are_used_first_and_services_for_the_rest(
    bare, write, services, record, monkeypatch, command
):
    monkeypatch.setenv("UMLS_API_KEY", services.key)
    services.records = [record(11, abstract="From PubMed.")]
    services.concepts = {"C0000002": ("Fever", "Sign or Symptom")}
    files = write("metadata.csv", CORD19), write("MRCONSO.RRF", MRCONSO)
    finished = command("corpus", "fill", bare, *files)
    corpus = read_corpus(bare)
    assert corpus.papers.select("id", "date", "abstract").rows() == [
        ("11", "2021-03", "From PubMed."),
        ("12", "2020-06", "From CORD-19."),
        ("13", "2020-07", None),
        ("ab12cd34", "2020-04-02", "Its abstract."),
    ]
    assert corpus.concepts["name"].to_list() == ["Cough", "Fever", None]
    assert corpus.concepts["type"].to_list() == [None, "Sign or Symptom", None]
    assert (len(corpus.mentions), corpus.links_from) == (3, "relations")
    assert set(services.downloaded) == {11, 13}
    assert {r.form["cui"] for r in services.asked("umls")} == {"C0000002", "C0000003"}
    assert "1  papers that PubMed does not have" in finished.out
    assert "1  concepts that the UMLS lacks" in finished.out


def test_offline_asks_nothing_and_out_leaves_the_source(bare, write, services, tmp_path, contents):
    before = contents(bare)
    filled = fill(bare, write("metadata.csv", CORD19), out=tmp_path / "new", offline=True).read()
    assert (filled.papers["abstract"].count(), filled.links_from) == (2, "relations")
    assert not services.requests
    assert contents(bare) == before


def test_row_numbers_that_look_like_pmids_get_no_strangers_abstracts(write, out, services, record):
    import_files(write("t.csv", "id,title,year\n1,Sleep among nurses,2021\n2,,1990\n"), out)
    services.records = [record(1, abstract="Other."), record(2, abstract="Other.")]
    built = fill(out)
    assert built.read().papers["abstract"].count() == 0
    assert built.dropped["records whose title or year is another paper's"] == 2


def test_without_a_key_the_umls_is_not_asked(bare, services, caplog):
    fill(bare)
    assert "Set UMLS_API_KEY" in caplog.text
    assert not services.asked("umls")


def test_names_resume_and_the_key_is_written_nowhere(
    write, out, services, monkeypatch, caplog, contents
):
    cuis = [f"C{n:07}" for n in range(120)]
    import_files(write("edges_pc.csv", "src,dst\n" + "".join(f"p,{c}\n" for c in cuis)), out)
    services.concepts = {cui: (f"Name {cui}", None) for cui in cuis}
    services.faults = {"umls": [None] * 110 + [(503, f"Down: ?apiKey={services.key}")] * 6}
    monkeypatch.setenv("UMLS_API_KEY", services.key)
    caplog.set_level(logging.DEBUG)
    with pytest.raises(ServiceError) as failure:
        fill(out)
    written = contents(out)
    services.requests.clear()
    assert fill(out).read().concepts["name"].count() == 120
    times = [request.time for request in services.asked("umls")]
    assert len(times) == 20
    assert times[-1] - times[0] > 19 / 20
    assert "apiKey=***" in caplog.text
    texts = [caplog.text, *traceback.format_exception(failure.value), str(written | contents(out))]
    assert not any(services.key in text for text in texts)


def test_retired_ids_are_named_from_earlier_releases(bare, services, monkeypatch):
    monkeypatch.setenv("UMLS_API_KEY", services.key)
    services.concepts = {f"C000000{n}": (f"Name {n}", None) for n in (1, 2, 3)}
    services.retired = {"C0000002": "2020AA", "C0000003": "2020AA"}
    assert fill(bare).read().concepts["name"].to_list() == ["Name 1", "Name 2", "Name 3"]
    asked = [r.form["release"] for r in services.asked("umls") if r.form["cui"] == "C0000003"]
    assert asked == ["current", "2020AA"]


def test_a_bad_umls_key_is_an_error(bare, monkeypatch):
    monkeypatch.setenv("UMLS_API_KEY", "mistyped")
    with pytest.raises(ServiceError, match=r"HTTP 401.*Check UMLS_API_KEY"):
        fill(bare)
