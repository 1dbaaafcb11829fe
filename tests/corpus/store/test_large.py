"""Corpora that count as large from a few papers on, set beside those that are written anew."""

import json
import pickle
import shutil
from datetime import date
from functools import partial
from pathlib import Path

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from foregraph import InputError
from foregraph.corpus import describe, import_files, read_corpus, sample
from foregraph.corpus.store import adding, external_sort, large
from foregraph.corpus.store.folder import fingerprint

TOPICS = [
    "gout flares",
    "sleep apnoea",
    "iron overload",
    "lung fibrosis",
    "renal colic",
    "hip pain",
]
HEADINGS = ["Fatigue", "Metformin", "Obesity"]


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr(large, "LARGE_PAPERS", 3)
    monkeypatch.setattr(adding, "MAX_SHARE", 10)
    monkeypatch.setattr(external_sort, "_PAPERS_A_MARK", 2)
    monkeypatch.setattr(external_sort, "MARKS_A_PART", 1)


def title(number):
    return f"Outcomes of {TOPICS[number - 1]} in older adults"


def ris(number, keyword="rest", link=""):
    fields = {"TY": "JOUR", "TI": title(number), "PY": 2021, "KW": keyword, "UR": link, "ER": ""}
    return "".join(f"{tag}  - {value}\n" for tag, value in fields.items())


@pytest.fixture
def first(write_xml, write, record):
    """Three of PubMed's papers, and one that has no PMID yet."""
    records = [record(n, title=title(n), references=(n + 1,)) for n in (1, 2, 3)]
    return [write_xml("first.xml", records), write("first.ris", ris(4))]


def everything(corpus):
    """All that a corpus holds, in the order in which it gives it."""
    return {
        name: [{k: v for k, v in row.items() if v is not None} for row in rows.to_dicts()]
        for name, rows in corpus.tables.items()
    }


def as_csv(files, out):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(large, "LARGE_PAPERS", 1_000)
        return import_files(files, out)


def stamps(folder):
    return [(folder / name).stat().st_mtime_ns for name in large.BASE_FILES]


def format_of(folder):
    return json.loads((folder / "corpus.json").read_text())["format"]


PAPERS = st.integers(1, 6)
DAYS = st.tuples(
    st.dictionaries(
        PAPERS, st.tuples(st.sets(st.sampled_from(HEADINGS), min_size=1), st.booleans())
    ),
    st.sets(PAPERS, max_size=1),
    st.dictionaries(PAPERS, st.sampled_from(["rest", "Rests", "fatigue", "diet"]), max_size=2),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=2)
@given(st.lists(DAYS, min_size=1, max_size=2))
def test_additions_give_the_corpus_of_one_import(
    first, write_xml, write, record, tmp_path_factory, days
):
    """New and revised records, retractions, deletions, and the same papers from elsewhere."""
    out, files = tmp_path_factory.mktemp("added"), list(first)
    import_files(first, out)
    for day, (changed, deleted, exported) in enumerate(days):
        records = [
            record(
                n,
                sorted(headings),
                title(n),
                kind="Retracted Publication" if is_retracted else "Letter",
            )
            for n, (headings, is_retracted) in changed.items()
        ]
        new = [write_xml(f"{day}.xml", records, deleted)]
        new += [write(f"{day}-{n}.ris", ris(n, keyword)) for n, keyword in exported.items()]
        built = import_files(new, out)
        files += new
    whole = as_csv(files, tmp_path_factory.mktemp("whole"))
    assert everything(built.read()) == everything(whole.read())
    assert built.counts == whole.counts


@pytest.fixture
def day(write_xml, record):
    """A revision, a deletion, a PMID for the paper that had none, and a paper to be tagged."""
    revised, known = record(1, ("Obesity",), title(1)), record(7, title=title(4))
    bare = record(8, (), "Metformin for fatigue", issue="2022-01", entered=date(2022, 2, 2))
    return write_xml("day.xml", [revised, known, bare], deleted=[2])


def test_an_addition_lies_beside_the_tables_until_it_is_folded_in(first, day, out, tmp_path):
    import_files(first, out)
    written, whole = stamps(out), as_csv([*first, day], tmp_path / "whole")
    assert format_of(out) == 1
    built = import_files(day, out)
    assert (stamps(out), format_of(out)) == (written, 2)
    assert f"foregraph corpus import {out} --out {out}" in built.summary()
    assert (built.counts, built.counts["papers tagged"]) == (whole.counts, 1)
    corpus, expected = built.read(), everything(whole.read())
    assert corpus.papers_with(["2", "7", "3"], ["id"])["id"].sort().to_list() == ["3", "7"]
    parts = [pickle.loads(pickle.dumps(part)).read() for part in corpus.partitions()]
    assert sum(len(part["mentions"]) for part in parts) == corpus.rows("mentions")
    assert all(set(part["mentions"]["paper"]) == set(part["papers"]["id"]) for part in parts)
    assert everything(corpus) == expected
    assert describe(out).counts == describe(whole.folder).counts
    assert everything(sample(out, keep=0.8).corpus) == everything(
        sample(whole.folder, keep=0.8).corpus
    )

    (tmp_path / "bare").mkdir()
    for path in (*out.glob("*.parquet"), out / "concepts.csv"):  # without corpus.json
        shutil.copy(path, tmp_path / "bare")
    assert everything(read_corpus(tmp_path / "bare")) == expected

    opened = read_corpus(out)
    assert everything(import_files(out, out).read()) == expected
    assert (format_of(out), list(out.glob("added-*"))) == (1, [])
    assert pl.read_parquet(out / "papers.parquet")["id"].to_list() == ["1", "3", "7", "8"]
    with pytest.raises(InputError, match="has changed since"):
        opened.scan("papers")


def test_what_reaches_every_paper_rewrites_the_corpus(
    first, write, write_xml, record, out, monkeypatch
):
    import_files([*first, write("kept.ris", ris(5, "obesity"))], out)
    heading = import_files(write_xml("new.xml", [record(9, ("Obesity",))]), out)
    assert not heading.has_additions
    assert "keyword:obesity" not in heading.read().mentions["concept"]
    (out / "keywords.csv").write_text("keyword,concept\nrest,\n")
    edited = import_files(write_xml("new.xml", [record(10)]), out)
    assert (edited.has_additions, "keyword:rest" in edited.read().concepts["id"]) == (False, False)
    monkeypatch.setattr(adding, "MAX_SHARE", 0.2)
    days = (write_xml("new.xml", [record(n, title=f"Study {n}")]) for n in (11, 12))
    assert [import_files(day, out).has_additions for day in days] == [True, False]


def test_an_earlier_paper_changes_the_tags_of_later_ones(
    write_xml, record, out, tmp_path, monkeypatch
):
    def of_year(year, *fields):
        return record(*fields, issue=f"{year}-03", entered=date(year, 4, 2))

    bare = [of_year(2020, n, (), "Obesity and fatigue") for n in (2, 3, 4)]
    first = write_xml("first.xml", [of_year(2010, 1), *bare])
    earlier = write_xml("earlier.xml", [of_year(2015, 5, ("Obesity",))])
    assert import_files(first, out).counts["mentions"] == 2 + 3
    other, whole = (
        shutil.copytree(out, tmp_path / "other"),
        as_csv([first, earlier], tmp_path / "w"),
    )
    built = import_files(earlier, out)
    assert (built.has_additions, built.counts["mentions"]) == (True, 3 + 6)
    assert everything(built.read()) == everything(whole.read())

    monkeypatch.setattr(adding, "MAX_SHARE", 1)
    assert "Papers that keep their earlier tags: 3." in import_files(earlier, other).summary()
    assert import_files(other, other).counts == whole.counts


def test_a_deleted_paper_does_not_name_a_keyword(write, write_xml, out):
    gone = ris(1, "Rests", "https://pubmed.ncbi.nlm.nih.gov/1").replace("2021", "2001")
    built = import_files([write("a.ris", gone + ris(2)), write_xml("b.xml", [], [1])], out)
    assert built.read().concepts["name"].to_list() == ["rest"]


def test_a_corpus_of_version_0_2_0_is_added_to_whole(write, out, monkeypatch):
    monkeypatch.setattr(external_sort, "MARKS_A_PART", 60)
    stored = Path(__file__).parents[2] / "stored" / "0.2.0" / "corpus"
    shutil.copytree(stored, out, dirs_exist_ok=True)
    built = import_files(write("new.ris", ris(1)), out)
    assert [path.name for path in out.glob("papers.*")] == ["papers.parquet"]
    assert "Parquet" in built.summary()
    old, new = read_corpus(stored), built.read()
    for name, rows in old.tables.items():
        assert len(rows.join(new.tables[name], on=rows.columns, nulls_equal=True)) == len(rows)
    assert format_of(import_files(write("empty.xml", "<PubmedArticleSet/>"), out).folder) == 1


def test_old_additions_under_a_newer_copy_do_not_count(first, day, write_xml, out, tmp_path):
    import_files(first, out)
    backup = shutil.copytree(import_files(day, out).folder, tmp_path / "backup")
    newer = import_files([out, write_xml("later.xml", [], deleted=[8])], out).read()
    shutil.copytree(out, backup, dirs_exist_ok=True)
    assert everything(read_corpus(backup)) == everything(newer)


def test_a_table_with_other_bytes_is_refused(first, day, out):
    path = import_files(first, out).folder / "mentions.parquet"
    path.write_bytes(path.read_bytes().replace(b"D005221", b"D005222"))
    for use in read_corpus, partial(import_files, day), partial(import_files, out):
        with pytest.raises(InputError, match=r"mentions\.parquet is damaged"):
            use(out)


def test_lost_additions_are_noticed(first, day, out):
    import_files(first, out)
    import_files(day, out)
    before = fingerprint(out)
    (out / "added-mentions.parquet").unlink()
    assert fingerprint(out) != before
    with pytest.raises(InputError, match=r"additions to .* are damaged"):
        read_corpus(out)
    for name in large.ADDITION_FILES:
        (out / name).unlink(missing_ok=True)
    with pytest.raises(InputError, match=r"added-papers\.parquet is missing"):
        import_files(day, out)
    assert import_files(day, out, accept_edits=True).counts["papers"] == 4


def test_a_kill_at_any_step_leaves_the_old_corpus_or_the_new(
    first, day, out, tmp_path, monkeypatch
):
    """A copy of the folder is what a process that died at that moment would have left."""
    old, copies = everything(import_files(first, out).read()), []

    def copying_first(step):
        def run(path, *others, **named):
            if out in path.parents and path.suffix in (".json", ".csv"):
                copies.append(shutil.copytree(out, tmp_path / f"killed-{len(copies)}"))
            return step(path, *others, **named)

        return run

    with monkeypatch.context() as patch:
        for name in "replace", "unlink":
            patch.setattr(Path, name, copying_first(getattr(Path, name)))
        new = everything(import_files(day, out).read())
    found = [everything(read_corpus(copy)) for copy in copies]
    assert (found[0], found[1:]) == (old, [new] * (len(found) - 1))
    assert len(found) > 5
