import json
from pathlib import Path

import pytest

from foregraph import InputError
from foregraph.corpus import import_files, read_corpus
from foregraph.corpus.features.cleaning import date_corpus
from foregraph.corpus.store.folder import fingerprint


def without_last_line(path):
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))


def without_last_bytes(path):
    path.write_bytes(path.read_bytes()[:-3])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (without_last_line, "mentions.csv has 3 of its 4 rows"),
        (without_last_bytes, "mentions.csv stops within its last line"),
        (Path.unlink, "mentions.csv is missing"),
    ],
)
def test_a_cut_or_lost_table_is_noticed(write_xml, record, out, contents, damage, message):
    import_files(write_xml("a.xml", [record(1), record(2)]), out)
    damage(out / "mentions.csv")
    before = contents(out)
    for source, target in (write_xml("b.xml", [record(3)]), out), (out, out.parent / "copy"):
        with pytest.raises(InputError, match=message):
            import_files(source, target)
    assert contents(out) == before


def test_an_edit_on_purpose_has_a_way_forward(write_xml, record, out, command, caplog):
    import_files(write_xml("a.xml", [record(1), record(2)]), out)
    without_last_line(out / "mentions.csv")
    assert len(read_corpus(out).mentions) == 3
    assert "--accept-edits" in caplog.text
    assert not command("corpus", "import", out, "--accept-edits", "--out", out).status
    with (out / "mentions.csv").open("a") as file:
        file.write("1,mine,table\n")
    assert import_files(write_xml("b.xml", [record(3)]), out).counts["mentions"] == 6


def test_a_cut_is_noticed_in_a_corpus_of_0_2_0(write_xml, record, out):
    import_files(write_xml("a.xml", [record(1), record(2)]), out)
    (out / "corpus.json").write_text(json.dumps({"format": 1, "links_from": "mentions"}))
    without_last_line(out / "papers.csv")
    with pytest.raises(InputError, match=r"papers\.csv has 1 of its 2 rows"):
        import_files(write_xml("b.xml", [record(3)]), out)


def test_the_corpus_keeps_its_limit_on_a_papers_concepts(write_xml, record, out):
    papers = [record(1, ("Fatigue", "Obesity", "Humans")), record(2)]
    import_files(write_xml("a.xml", papers), out, max_concepts=2)
    corpus = import_files(write_xml("b.xml", [record(3)]), out).read()
    assert len(date_corpus(corpus).links) == 1


def test_the_fingerprint_changes_with_the_corpus_alone(write_xml, record, out):
    import_files(write_xml("a.xml", [record(1), record(2)]), out)
    before = fingerprint(out)
    (out / "notes.txt").write_text("mine")
    assert fingerprint(out) == before
    import_files(write_xml("b.xml", [record(3)]), out)
    assert fingerprint(out) != before
