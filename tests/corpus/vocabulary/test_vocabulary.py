import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from foregraph import InputError
from foregraph.corpus import add_vocabulary, import_files, read_corpus, sample
from foregraph.corpus.features.cleaning import date_corpus
from foregraph.corpus.vocabulary.reading import read_vocabulary
from foregraph.corpus.vocabulary.vocabulary import Vocabulary

METFORMIN, FATIGUE, DIABETES = "MESH:D008687", "MESH:D005221", "MESH:D003924"
OBO = """format-version: 1.2
ontology: xo

[Term]
id: XO:1
name: All

[Term]
id: XO:2
name: Phenotype
is_a: XO:1 ! All

[Term]
id: XO:3
name: Seizure\\, focal {source="a"}
alt_id: XO:30
synonym: "Partial \\"fit\\"" EXACT layperson []
synonym: "Epilepsy" RELATED []
is_a: XO:4 {source="b"} ! Nervous sign

[Term]
id: XO:4
name: Nervous sign
is_a: XO:2
is_a: OTHER:1

[Term]
id: XO:5
name: obsolete Fit
is_obsolete: true
replaced_by: XO:3

[Typedef]
id: part_of
"""


def vocabulary_of(*paths):
    return Vocabulary.of(map(read_vocabulary, paths))


def facts(vocabulary, concept):
    return vocabulary.describe(pl.Series([concept])).row(0, named=True)


def mentions_file(write, *concepts):
    rows = "".join(f'p,"{concept}",2020\n' for concept in concepts)
    return write("mentions.csv", f"paper,concept,year\n{rows}")


def test_mesh_gives_types_ancestors_and_synonyms(mesh):
    vocabulary = vocabulary_of(*mesh)
    drug, supplement = facts(vocabulary, METFORMIN), facts(vocabulary, "MESH:C575881")
    assert (drug["types"], drug["synonyms"]) == (["Chemical"], ["Metformin", "Glucophage"])
    assert set(drug["ancestors"]) == {"MESH:D001645", "MESH:D007004", "MESH:D045505"}
    assert supplement["tree_numbers"] == ["D02.078.370.141.C575881"]
    assert (supplement["types"], supplement["ancestors"]) == (["Chemical"], ["MESH:D001645"])
    assert facts(vocabulary, DIABETES)["ancestors"] == ["MESH:D008659"]
    assert dict(vocabulary.narrower.rows())["MESH:D001645"] == 1


def test_a_concept_is_found_by_any_id_or_name(mesh):
    meanings = {
        "D008687": METFORMIN,
        "mesh:D008687": METFORMIN,
        "GLUCOPHAGE": METFORMIN,
        "type-2 diabetes mellitus": DIABETES,
        "chronic fatigue syndrome": "MESH:D015673",
        "syndrome chronic fatigue": "MESH:D015673",
        "emd-387008": "MESH:C575881",
        "biguanide": "MESH:D001645",
        "ache": "MESH:D010146",
        "AChE": None,
        "D999999": None,
    }
    found = vocabulary_of(*mesh).resolve(pl.Series(list(meanings)))
    assert dict(zip(meanings, found, strict=True)) == meanings


def test_an_accent_stored_apart_from_its_letter_still_matches(write):
    vocabulary = vocabulary_of(write("names.txt", "Sjo\u0308gren syndrome\n"))
    assert vocabulary.resolve(pl.Series(["Sjögren syndrome"])).item() is not None


def test_an_ontology(write):
    vocabulary = vocabulary_of(write("x.obo", OBO))
    term = facts(vocabulary, "XO:3")
    assert term["synonyms"] == ["Seizure, focal", 'Partial "fit"']
    assert term["ancestors"] == ["XO:4", "XO:2", "OTHER:1", "XO:1"]
    assert term["types"] == ["Phenotype"]
    sought = pl.Series(["XO:30", "XO:5", "focal seizures", "Epilepsy"])
    assert vocabulary.resolve(sought).to_list() == ["XO:3", "XO:3", "XO:3", None]


def test_the_users_table_is_kept_and_can_be_corrected(write, out):
    table = "ID,Name,Type,Parent,Synonyms\n1,Statin,Drug,,\n2,Lipitor,Drug; Brand,Statin,a b|c d\n"
    import_files(mentions_file(write, "2", "A-B", "other"), out, vocabulary=write("v.csv", table))
    dated = date_corpus(read_corpus(out))
    assert dated.concepts.select("id", "name", "types", "ancestors").rows() == [
        ("2", "Lipitor", ["Drug", "Brand"], ["1"]),
        ("other", "other", [], []),
    ]
    corrected = add_vocabulary(out, write("w.csv", "id,name,type\n2,Lipitor,Pill\n")).read()
    assert corrected.concepts["type"].to_list() == ["Pill", None]


def test_bare_ids_and_names_become_one_concept(write, mesh, out):
    given = "D008687", METFORMIN, "glucophage", "Diabetes Mellitus, Type 2", "Gene:7", "c1", "PAIN"
    names = write("concepts.csv", "id,name,type\nc1,Lassitude,Complaint\nGene:7,Ache,\n")
    built = import_files([mentions_file(write, *given), names], out, vocabulary=mesh)
    dated = date_corpus(built.read())
    assert dated.concepts.select("id", "name", "types").rows() == [
        ("Gene:7", "Ache", ["Gene"]),
        (DIABETES, "Diabetes Mellitus, Type 2", ["Disease"]),
        (METFORMIN, "Metformin", ["Chemical"]),
        ("PAIN", "PAIN", []),  # as likely a gene's symbol
        ("c1", "Lassitude", ["Complaint", "Disease", "Symptom"]),
    ]
    assert dated.of_type("disease").nonzero()[0].tolist() == [1, 4]
    assert dated.under("hypoglycemic agents").nonzero()[0].tolist() == [2]
    with pytest.raises(InputError, match="The types are: Chemical, Complaint, Disease, Gene"):
        dated.of_type("Drug")


def test_types_are_refused_until_the_command_adds_mesh(
    write, write_xml, record, mesh, out, command
):
    some = write("concepts.csv", f"id,name,type\n{FATIGUE},Fatigue,Disease\n")
    import_files([write_xml("a.xml", [record(1, ("Fatigue", "Obesity"))]), some], out)
    with pytest.raises(InputError, match="foregraph corpus vocabulary CORPUS mesh"):
        date_corpus(read_corpus(out)).of_type("Disease")
    assert "MeSH (13 concepts)" in command("corpus", "vocabulary", out, *mesh).out
    for path in mesh:
        path.unlink()
    corpus = import_files(write_xml("b.xml", [record(2)]), out).read()
    assert date_corpus(corpus).of_type("Disease").tolist() == [True, False, True]
    assert len(sample(corpus, keep=1).corpus.vocabulary) == 13


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("desc.xml", "<DescriptorRecordSet>\n<DescriptorRecord><Des", "line 2.*cut short"),
        ("desc.xml", "<DescriptorRecordSet><DescriptorRecord/></DescriptorRecordSet>", "its id"),
        ("x.obo", OBO[: OBO.index("[Term]\nid: XO:4")], "XO:3 is a kind of XO:4, which is not"),
        ("x.obo", OBO[: OBO.index('" RELATED')], "line 18: a synonym needs quotation marks"),
        ("x.owl", "<rdf:RDF/>", "not OWL or JSON"),
        ("M.RRF", "C0000001|ENG|P|L", r"M\.RRF, line 1"),
        ("v.csv", "id,label\n1,a\n", "no column named name"),
    ],
)
def test_a_damaged_vocabulary_leaves_the_corpus_whole(write, out, contents, name, text, message):
    import_files(mentions_file(write, "a"), out)
    before = contents(out)
    with pytest.raises(InputError, match=message):
        add_vocabulary(out, write(name, text))
    assert contents(out) == before


def test_a_stored_vocabulary_that_is_damaged_or_lost_can_be_replaced(write, mesh, out):
    import_files(mentions_file(write, "Metformin"), out, vocabulary=mesh)
    (out / "vocabulary.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match="Delete it, and add the vocabulary again"):
        read_corpus(out)
    (out / "vocabulary.parquet").unlink()
    with pytest.raises(InputError, match=r"its vocabulary .* is missing"):
        import_files(mentions_file(write, "a"), out)
    assert len(add_vocabulary(out, mesh).read().vocabulary) == 13


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=10)
@given(
    names=st.lists(st.text("aé,;\"'(", min_size=1), min_size=1, max_size=4, unique=True),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n  \n"]),
)
def test_any_names_come_through_a_list_and_mrconso(write, names, ending):
    names = [f"x{name}" for name in names]
    atoms = [f"C0000001|ENG|P|L|PF|S|Y|A||||MTH|PN|1|{name}|0|N||" for name in names]
    for file, lines in ("names.txt", names), ("MRCONSO.RRF", atoms):
        path = write(file, ending.join(lines) + ending)
        assert vocabulary_of(path).names["name"].to_list() == names
