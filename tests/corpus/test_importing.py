import errno
import json
import signal
import sys
from datetime import date
from functools import partial
from threading import Thread
from unittest.mock import Mock

import joblib
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from foregraph import ForegraphError, InputError
from foregraph.corpus import Corpus, import_files, read_corpus, write_corpus
from foregraph.corpus.features.cleaning import date_corpus
from foregraph.corpus.formats import pubmed_xml
from foregraph.corpus.store import external_sort as store
from foregraph.corpus.store import sources
from foregraph.parallel import process_flat_map
from foregraph.tables import content

FATIGUE, METFORMIN, OBESITY = "MESH:D005221", "MESH:D008687", "MESH:D009765"
PUBTATOR = "1|t|Their title.\n1|a|Their abstract.\n1\t0\t3\tIL6\tGene\t3569\n"
NBIB = "PMID- 7\nDP  - 2020\nMH  - *Fatigue/therapy\nMH  - Obesity\n"
LATER = date(2022, 1, 1)


def concepts_of(corpus, paper):
    return set(corpus.mentions.filter(paper=paper)["concept"])


def rows(corpus):
    return {name: sorted(table.rows(), key=str) for name, table in corpus.tables.items()}


@pytest.mark.parametrize("at_once", [True, False])
def test_update_files_replace_and_delete(write_xml, record, out, at_once):
    baseline = [record(1, abstract="Kept.", references=(8,)), record(2, references=(1,)), record(3)]
    newer = record(1, ("Obesity",), "Corrected.", issue="2021-04", references=(9,), revised=LATER)
    files = [write_xml("a.xml", baseline), write_xml("b.xml", [newer, record(4)], deleted=[2, 4])]
    for step in [files] if at_once else files:
        built = import_files(step, out)
    corpus = built.read()
    assert corpus.papers.select("id", "date", "title").rows() == [
        ("1", "2021-04-02", "Corrected."),
        ("3", "2021-03", "A made-up study."),
    ]
    assert concepts_of(corpus, "1") == {OBESITY}
    assert set(corpus.mentions["paper"]) == {"1", "3"}
    assert corpus.citations.select("source", "target").rows() == [("1", "9")]
    assert built.dropped == {
        "records deleted by an update file": 2,
        "records merged with or replaced by another of the same paper": 1,
    }
    assert json.loads((out / "run.json").read_text())["summary"]["dropped"] == built.dropped


def test_an_old_export_does_not_undo_a_correction(write_xml, record, out):
    import_files(write_xml("new.xml", [record(1, ("Obesity",), "New.", revised=LATER)]), out)
    corpus = import_files(write_xml("old.xml", [record(1)]), out).read()
    assert (corpus.papers["title"][0], concepts_of(corpus, "1")) == ("New.", {OBESITY})


def test_an_undated_paper_waits_for_its_date(write, write_xml, record, out):
    import_files([write("p.txt", PUBTATOR), write_xml("a.xml", [record(2)])], out)
    dated = date_corpus(read_corpus(out))
    assert (dated.papers["id"].to_list(), dated.dropped["papers without a date"]) == (["2"], 1)
    import_files(write_xml("b.xml", [record(1)]), out)
    corpus = import_files(write_xml("c.xml", [record(1, ("Obesity",), revised=LATER)]), out).read()
    assert corpus.papers.row(0)[:4] == ("1", "2021-03", "A made-up study.", "Their abstract.")
    assert concepts_of(corpus, "1") == {OBESITY, "Gene:3569"}


def test_headings_take_their_ids_when_those_become_known(write, write_xml, record, out):
    assert import_files(write("a.nbib", NBIB), out).counts["headings without an id"] == 2
    corpus = import_files(write_xml("a.xml", [record(1)]), out).read()
    assert concepts_of(corpus, "7") == {FATIGUE, "Obesity"}
    atoms = write(
        "MRCONSO.RRF", "C0028754|ENG|P|L1|PF|S1|Y|A1||M1|D009765|MSH|MH|D009765|Obesity|0|N||\n"
    )
    corpus = import_files(atoms, out).read()
    assert concepts_of(corpus, "7") == {FATIGUE, OBESITY}
    assert corpus.concepts["name"].to_list() == ["Fatigue", "Metformin", "Obesity"]


def test_medline_text_does_not_take_references_away(write, write_xml, record, out):
    import_files(write_xml("a.xml", [record(7, references=(1,))]), out)
    corpus = import_files(write("a.nbib", NBIB + "LR  - 20240101\n"), out).read()
    assert (len(corpus.citations), concepts_of(corpus, "7")) == (1, {FATIGUE, "Obesity"})


def test_a_paper_is_one_paper_under_its_pmid_and_its_cord19_id(write, write_xml, record, out):
    import_files(write("edges_pc.csv", "src,dst\nab12cd34,C0000001\n"), out)
    cord = write("m.csv", "cord_uid,pubmed_id,publish_time,title\nab12cd34,1,2020-11-03,Theirs\n")
    corpus = import_files([cord, write_xml("a.xml", [record(1)])], out).read()
    assert corpus.papers.select("id", "date", "title").rows() == [
        ("1", "2020-11-03", "A made-up study.")
    ]
    assert concepts_of(corpus, "1") == {"C0000001", FATIGUE, METFORMIN}


def test_another_sources_date_and_retraction_outlast_a_newer_record(write, write_xml, record, out):
    own = write("own.csv", "pmid,date,retracted\n1,2020-11-03,yes\n2,2021-04-01,\n")
    import_files([own, write_xml("a.xml", [record(1), record(2)])], out)
    newer = [record(n, issue="2021-06", revised=LATER) for n in (1, 2)]
    papers = import_files(write_xml("b.xml", newer), out).read().papers
    assert papers.select("date", "retracted").rows() == [
        ("2020-11-03", "true"),
        ("2021-04-01", None),
    ]


def test_a_heading_takes_no_id_from_the_words_that_pubtator_marked(write, out):
    marked = write("p.txt", "1|t|Obesity.\n1\t0\t7\tObesity\tDisease\tD009767\n")
    assert "Obesity" in concepts_of(import_files([marked, write("a.nbib", NBIB)], out).read(), "7")


def test_tables_with_row_numbers_for_ids_are_not_merged(write, out, contents):
    def numbered(*titles):
        return write("t.csv", "id,title\n" + "".join(f"{n},{t}\n" for n, t in enumerate(titles)))

    import_files(numbered("Sleep", "Nurses", "Fatigue"), out)
    import_files(numbered("Sleep", "Nurses", "Tiredness"), out)
    before = contents(out)
    with pytest.raises(InputError, match="0 is both 'Sleep' and 'Cats'"):
        import_files(numbered("Cats", "Dogs", "Mice"), out)
    assert contents(out) == before


def test_a_corpus_remembers_the_users_names_and_whether_to_tag(write, out, tmp_path):
    names = write("names.csv", "id,name\nf,Fatigue\nf,Tiredness\ng,Gout\n")
    import_files(write("a.csv", "id,title\na,Fatigue\n"), out, vocabulary=names)
    later = write("b.csv", "id,title\nb,Tiredness in gout\n")
    assert concepts_of(import_files(later, out).read(), "b") == {"f", "g"}

    import_files([write("a.nbib", NBIB), tmp_path / "a.csv"], tmp_path / "plain", tag=False)
    assert import_files(later, tmp_path / "plain").counts["papers tagged"] == 0
    assert import_files(later, tmp_path / "plain", vocabulary=names).counts["papers tagged"] == 2


def test_two_imports_at_once_both_land(write_xml, record, out, monkeypatch, caplog):
    def read_while_another_import_starts(path, *_, **__):
        monkeypatch.setattr(sources, "read_file", read_file)
        second.start()
        while "Waiting for another" not in caplog.text and second.is_alive():
            second.join(0.01)
        return read_file(path)

    second = Thread(target=import_files, args=(write_xml("b.xml", [record(2)]), out))
    read_file = sources.read_file
    monkeypatch.setattr(sources, "read_file", read_while_another_import_starts)
    import_files(write_xml("a.xml", [record(1)]), out)
    second.join()
    assert read_corpus(out).papers["id"].to_list() == ["1", "2"]


def test_writing_a_corpus_never_replaces_an_imported_one(write, out):
    import_files(write("a.nbib", NBIB), out)
    with pytest.raises(InputError, match="would replace"):
        write_corpus(Corpus(), out)


def test_a_folder_of_format_1_opens_and_can_be_added_to(write, write_xml, record, out):
    files = {
        "papers.csv": "id,date,title,abstract,retracted,revised,origin,date_elsewhere\n"
        "1,2020,Old.,,,2021-05-01,pubmed,2020\n",
        "mentions.csv": f"paper,concept,origin\n1,{OBESITY},pubmed\n1,Gene:7,pubtator\n",
        "corpus.json": '{"format": 1, "links_from": "mentions", "keep_retracted": false, "tag": '
        'true, "queries": {"q": {"day": "2024-01-31", "concepts": "mesh"}}}',
    }
    for name, text in files.items():
        write(f"{out.name}/{name}", text)
    owners = dict.fromkeys(files, "corpus fetch")
    run = {"foregraph": "0.2.0", "command": "corpus fetch", "files": owners}
    (out / "run.json").write_text(json.dumps(run))
    corpus = import_files(write_xml("a.xml", [record(1, ("Fatigue",))]), out).read()
    assert (corpus.papers["date"].item(), concepts_of(corpus, "1")) == ("2020", {FATIGUE, "Gene:7"})
    stored = json.loads((out / "corpus.json").read_text())
    assert stored["queries"] == {"q": {"day": "2024-01-31", "concepts": "mesh", "translation": ""}}
    assert (stored["format"], stored["tag"], stored["keep_retracted"]) == (1, True, False)


@pytest.mark.parametrize("keep", [False, True])
def test_retracted_papers_make_no_links_unless_kept(write, write_xml, record, out, keep):
    records = [
        record(1, kind="Retracted Publication"),
        record(2, (), "Retraction: metformin cures fatigue."),
        record(3),
    ]
    import_files(write_xml("a.xml", records), out, keep_retracted=keep)
    built = import_files(write("p.txt", PUBTATOR + "1\tbind\t3569\tD008687\n"), out)
    assert set(built.read().mentions["paper"]) == ({"1", "2", "3"} if keep else {"3"})
    assert (built.counts["relations"], built.counts["retracted papers"]) == (keep, 2)


def test_adding_data_never_changes_what_links_come_from(write, write_xml, record, tmp_path):
    xml = write_xml("a.xml", [record(1)])
    predications = write("p.csv", "1,5,1,TREATS,C0000001,A,phsu,1,C0000002,B,sosy,1\n")
    for first, second, expected in (
        (xml, predications, "mentions"),
        (predications, xml, "relations"),
    ):
        import_files(first, tmp_path / expected)
        assert import_files(second, tmp_path / expected).read().links_from == expected


def test_corpus_folders_and_their_tables_merge(write, out, tmp_path):
    write("mine/papers.csv", "id,date,title,journal\nNA,2020,=1+1,J\n")
    folder = write("mine/mentions.csv", "paper,concept,major\nNA,007,1\n").parent
    import_files([folder, write("m.csv", "paper,concept\nNA,007\nNA,008\n")], out)
    corpus = import_files(out, tmp_path / "copy").read()
    assert corpus.papers.select("id", "title", "journal").rows() == [("NA", "=1+1", "J")]
    assert corpus.mentions.select("concept", "major").rows() == [("007", "1"), ("008", None)]


@pytest.mark.parametrize("name", ["papers.csv", "papers.tsv"])
def test_the_users_own_tables_are_never_written_over(write, name, contents):
    own = write(f"mine/{name}", "id,date\n1,2020\n")
    with pytest.raises(InputError, match="not written by foregraph"):
        import_files(write("a.nbib", NBIB), own.parent)
    assert list(contents(own.parent)) == [own]


def test_a_newer_format_is_refused(write, out):
    import_files(write("a.nbib", NBIB), out)
    (out / "corpus.json").write_text('{"format": 3}')
    with pytest.raises(InputError, match="Upgrade foregraph"):
        import_files(write("a.nbib", NBIB), out)


def test_the_command_reports_a_missing_file(command, out):
    finished = command("corpus", "import", "absent.xml", "--out", out)
    assert (finished.status, "Cannot read absent.xml" in finished.err) == (1, True)


def test_small_parts_and_blocks_give_the_same_corpus(write_xml, record, tmp_path, monkeypatch):
    records = [record(n * 7919 % 1000 + 1, abstract='A "quoted"\ntext.') for n in range(400)]
    files = [write_xml("a.xml", records), write_xml("b.xml", records[::3], deleted=[1, 920])]
    whole = import_files(files, tmp_path / "whole")
    monkeypatch.setattr(store, "MARKS_A_PART", 1)
    monkeypatch.setattr(pubmed_xml, "BATCH_RECORDS", 120)
    monkeypatch.setattr(content, "BLOCK_BYTES", 9_000)
    for file in files:
        parts = import_files(file, tmp_path / "parts")
    assert parts.counts["papers"] == 398
    assert rows(parts.read()) == rows(whole.read())
    assert parts.read().papers["id"].cast(int).is_sorted()


HEADINGS = st.sets(st.sampled_from(["Fatigue", "Metformin", "Obesity"]), min_size=1)
FILES = st.tuples(
    st.dictionaries(st.integers(1, 4), HEADINGS), st.sets(st.integers(1, 4), max_size=1)
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=12)
@given(st.lists(FILES, min_size=1, max_size=4))
def test_any_series_of_updates_ends_as_a_dictionary_would(
    write_xml, record, tmp_path_factory, series
):
    expected, files = {9: {"Fatigue"}}, [write_xml("first.xml", [record(9, ("Fatigue",))])]
    for number, (changed, deleted) in enumerate(series):
        records = [record(pmid, tuple(headings)) for pmid, headings in changed.items()]
        files.append(write_xml(f"{number}.xml", records, deleted))
        expected = {p: h for p, h in (expected | changed).items() if p not in deleted}
    corpus = import_files(files, tmp_path_factory.mktemp("corpus")).read()
    named = corpus.mentions.join(corpus.concepts, left_on="concept", right_on="id")
    assert sorted(named.select(pl.col("paper").cast(int), "name").rows()) == sorted(
        (pmid, name) for pmid, names in expected.items() for name in names
    )
    assert corpus.papers["id"].cast(int).to_list() == sorted(expected)


def test_an_imported_corpus_brings_its_names_and_whether_to_tag(write, out, tmp_path):
    first, later = (write(f"{n}.csv", f"id,date,title\n{n},2020,Gout and rest\n") for n in "ab")
    import_files(first, out, vocabulary=write("names.txt", "Gout\nRest\nSleep\n"))
    import_files(out, tmp_path / "copy")
    assert "Sleep" in (tmp_path / "copy" / "tagged-with.csv").read_text()
    import_files(later, out, tag=False)
    assert import_files(out, tmp_path / "untagged").counts["papers without concepts"] == 1


def test_nlms_files_are_read_by_number_in_whatever_order_given(write_xml, record, out):
    update = write_xml("pubmed25n1300.xml", [], deleted=[1])
    baseline = write_xml("pubmed25n0001.xml", [record(1), record(2)])
    assert import_files([update, baseline], out).read().papers["id"].to_list() == ["2"]


def test_other_processes_read_the_same_corpus(write_xml, record, tmp_path, monkeypatch):
    files = [write_xml(f"{n}.xml", [record(n), record(9, title=f"{n}")]) for n in range(1, 4)]
    alone = import_files(files, tmp_path / "alone")
    monkeypatch.setattr(sources, "MIN_SHARED_BYTES", 0)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    assert rows(import_files(files, tmp_path / "shared").read()) == rows(alone.read())
    files[1].write_text("<PubmedArticleSet>")
    with pytest.raises(InputError, match=r"2\.xml, line 1"):
        import_files(files, tmp_path / "shared")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no signal masks")
def test_only_the_parent_hears_ctrl_c(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    blocked = partial(signal.pthread_sigmask, signal.SIG_BLOCK)
    assert list(process_flat_map(blocked, [[], []])) == [signal.SIGINT] * 2
    assert not blocked([])


@pytest.mark.parametrize("writer", ["external_sort._Spool.add", "building.write_csv"])
@pytest.mark.parametrize(
    ("fault", "seen"),
    [(OSError(errno.ENOSPC, "No space"), ForegraphError), (KeyboardInterrupt, KeyboardInterrupt)],
)
def test_a_full_disk_or_ctrl_c_changes_nothing(
    write_xml, record, out, contents, monkeypatch, writer, fault, seen
):
    import_files(write_xml("a.xml", [record(1)]), out)
    before = contents(out)
    monkeypatch.setattr(f"foregraph.corpus.store.{writer}", Mock(side_effect=fault))
    with pytest.raises(seen):
        import_files(write_xml("b.xml", [record(2)]), out)
    assert contents(out) == before


def test_ids_with_commas_leave_counts_as_they_are(write, out):
    edges = write("edges.csv", 'source,target,time,count\n"1,2",a,2020,1.234\n')
    assert import_files(edges, out).read().relations["count"].to_list() == ["1.234"]


def test_an_edit_made_while_an_import_runs_is_kept(write_xml, record, out, monkeypatch):
    import_files(write_xml("a.xml", [record(1)]), out)

    def edit(file):
        (out / "papers.csv").write_text("id,date\n1,2020\n3,2021\n")

    monkeypatch.setattr("os.fsync", edit)
    with pytest.raises(InputError, match="meanwhile"):
        import_files(write_xml("b.xml", [record(2)]), out)
    assert read_corpus(out).papers["id"].to_list() == ["1", "3"]
