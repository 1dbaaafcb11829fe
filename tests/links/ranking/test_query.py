from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from foregraph import InputError
from foregraph.corpus import Corpus, read_corpus
from foregraph.corpus.vocabulary.vocabulary import entries
from foregraph.links.data import generic
from foregraph.links.data.concepts import Concepts
from foregraph.links.ranking import filters
from foregraph.links.ranking.query import Query, resolve

TOPICS = {
    *("Glaucoma", "Glaucoma, Open-Angle", "Exfoliation Syndrome", "Fatigue Syndrome, Chronic"),
    *("Aspirin", "Timolol", "Headache", "Kinase 0"),
}


def listed(snapshot, **query):
    """The selection, and its pairs of names in alphabetical order."""
    scope = resolve(Query(**query), Concepts(snapshot), None)
    selection = scope.select(snapshot)
    found, names = selection.candidates, snapshot.corpus.concepts["name"].to_numpy()
    cells = np.argwhere(np.outer(found.first, found.second) & (found.linked.toarray() == 0))
    return selection, {tuple(sorted(names[pair])) for pair in cells if pair[0] != pair[1]}


def names(pairs):
    return {name for pair in pairs for name in pair}


def test_the_vocabulary_says_which_concepts_are_topics(indexed, snapshot_of):
    snapshot = snapshot_of(indexed(("2016", None, ["D13", "D14"])))
    selection, pairs = listed(snapshot)
    assert names(pairs) == TOPICS
    assert {reason: set(found) for reason, found in selection.generic.items()} == {
        generic.LISTED: {"Humans"},
        generic.CONTEXT: {"Chronic Disease", "Peru"},
        generic.FAMILIES: {"Salicylates"},
        generic.BROAD: {"Enzymes", "Eye Diseases"},
    }
    assert selection.left_out == {filters.ANCESTORS: 2}
    assert ("Exfoliation Syndrome", "Glaucoma") not in pairs
    assert len(listed(snapshot, unfiltered=True)[1]) == snapshot.unlinked_pairs


def test_the_subject_and_what_is_asked_for_are_never_generic(indexed, snapshot_of):
    snapshot = snapshot_of(indexed(("2016", None, ["D201", "D200"])))
    assert ("Kinase 1", "Telemedicine") in listed(snapshot, about=["Kinase 1"])[1]
    assert ("Aspirin", "Humans") in listed(snapshot, about=["Humans"])[1]
    assert listed(snapshot, about=["Aspirin"], types=["Place"])[1] == {("Aspirin", "Peru")}


@pytest.mark.parametrize(("title", "is_listed"), [("On pregnancy", True), ("On births", False)])
def test_a_check_tag_is_the_subject_if_the_titles_say_so(indexed, snapshot_of, title, is_listed):
    snapshot = snapshot_of(indexed(*[("2016", title, ["Pregnancy", "D5"])] * 9))
    assert ("Pregnancy" in names(listed(snapshot)[1])) == is_listed


@pytest.mark.parametrize(("title", "is_listed"), [("On flows", True), ("On things", False)])
def test_a_hub_is_generic_unless_titles_name_it(indexed, snapshot_of, title, is_listed):
    crowd = [("2016", title, ["flow", *(f"c{n}.{k}" for k in range(3))]) for n in range(12)]
    snapshot = snapshot_of(indexed(*crowd, *[("2016", None, ["D9"])] * 60))
    assert ("flow" in names(listed(snapshot)[1])) == is_listed


def test_text_up_to_the_origin_and_no_later_names_pairs_together(indexed, snapshot_of):
    corpus = indexed(
        ("2016", "Acetylsalicylic acid for cephalgia", ["D9"]),
        ("2017", "Timolol in chronic fatigue syndrome", ["D9"]),
    )
    selection, before = listed(snapshot_of(corpus, 2016))
    assert selection.left_out[filters.NAMED] == 1
    assert ("Aspirin", "Headache") not in before
    assert before - listed(snapshot_of(corpus))[1] == {("Fatigue Syndrome, Chronic", "Timolol")}


def test_a_text_that_lists_hundreds_of_concepts_names_no_pair(indexed, snapshot_of):
    genes = [f"gene{n}" for n in range(400)]
    papers = [("2016", None, ["D9", gene]) for gene in genes]
    lists = [("2016", ", ".join(named), ["D9"]) for named in (genes, genes[:3])]
    assert listed(snapshot_of(indexed(*lists, *papers)))[0].left_out[filters.NAMED] == 3


def test_an_ontology_rules_out_modifiers_and_what_a_narrower_term_implies(snapshot_of):
    terms = pl.DataFrame(
        [
            ("HP:1", "Hypotonia", []),
            ("HP:2", "Floppiness", ["HP:1"]),
            ("HP:3", "Recessive", ["HP:0000005"]),
            ("HP:4", "Seizure", []),
        ],
        ["id", "name", "parents"],
        orient="row",
    )
    edges = pl.DataFrame(
        {"source": list("abcdef"), "target": ["HP:2", "HP:1", "HP:3", *["HP:4"] * 3]}
    )
    corpus = read_corpus(edges.with_columns(time=2020))
    snapshot = snapshot_of(replace(corpus, vocabulary=entries("HP", terms)))
    selection, pairs = listed(snapshot, about=["a"])
    assert names(pairs) == {*"abcdef", "Seizure"}
    assert selection.left_out == {filters.IMPLIED: 1}


def test_without_a_vocabulary_names_show_spellings_and_ancestors(snapshot_of):
    alike = [
        ("Stroke", "stroke"),
        ("IL 6", "IL-6"),
        ("data set", "datasets"),
        ("Arthritis, Rheumatoid", "rheumatoid arthritis"),
        ("Glaucoma", "Open-angle glaucoma"),
    ]
    concepts = [*names(alike), "1-11", "11-1", "CD4+", "CD4-", "Role", "CAT"]
    edges = pl.DataFrame({"source": concepts, "target": concepts[1:] + concepts[:1], "time": 2020})
    snapshot = snapshot_of(edges.with_columns(target=pl.lit("x")))
    selection, pairs = listed(snapshot)
    assert (
        listed(snapshot, keep_generic=True)[1] | set(alike) == listed(snapshot, unfiltered=True)[1]
    )
    assert selection.left_out == {filters.SPELLINGS: 4, filters.ANCESTORS: 1}
    assert set(concepts) - names(pairs) == {"Role"}


def test_a_pair_of_a_retracted_paper_is_not_offered_as_new(indexed, snapshot_of):
    corpus = indexed(("2017", "RETRACTED: a claim", ["D1", "D6"]))
    before, after = (listed(snapshot_of(corpus, year), unfiltered=True) for year in (2016, 2017))
    assert before[1] - after[1] == {("Glaucoma", "Timolol")}
    assert after[0].left_out == {filters.RETRACTED: 1}


def test_sets_one_list_against_another_and_headings(indexed, snapshot_of):
    snapshot = snapshot_of(indexed())
    eyes = {"Glaucoma", "Glaucoma, Open-Angle", "Exfoliation Syndrome"}
    drugs = ["Timolol", "Aspirin"]
    _, pairs = listed(snapshot, about=drugs, partners_under=["eye diseases"], exclude=["D1"])
    assert pairs == {tuple(sorted((d, e))) for d in drugs for e in eyes - {"Glaucoma"}}
    _, pairs = listed(
        snapshot, about=["Timolol"], partners=["Aspirin", "Headache"], types=["Disease"]
    )
    assert pairs == {("Headache", "Timolol")}
    with pytest.raises(InputError, match=r"(?s)2 names.*'Timolo'.*'Timolol'.*'Zinc'"):
        listed(snapshot, about=["Timolo", "Aspirin"], partners=["Zinc"])
    _, pairs = listed(snapshot, about=["Zinc", "Aspirin"], partners=["D6"], skip_unknown=True)
    assert pairs == {("Aspirin", "Timolol")}


def test_a_type_is_never_answered_from_partial_types(indexed, snapshot_of):
    corpus = indexed(("2016", None, ["D9", "MESH:C093844"]))
    (note,) = resolve(Query(types=["Chemical"]), Concepts(snapshot_of(corpus)), None).notes
    assert "that have no type: MESH:C093844. For MeSH's supplementary" in note
    typed = pl.DataFrame({"id": ["MESH:D1"], "type": ["Disease"]})
    bare = Corpus.from_tables(papers=corpus.papers, mentions=corpus.mentions, concepts=typed)
    with pytest.raises(InputError, match="foregraph corpus vocabulary"):
        listed(snapshot_of(bare), types=["Disease"])
