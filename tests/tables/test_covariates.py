"""Events and nodes make the same terms of the same column."""

import numpy as np
import polars as pl
import pytest

from foregraph import InputError, events, nodes
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.reading import read_for_model
from foregraph.nodes.data.encoding import covariate_encoder, encode, learn_encoding

IDS = list("abcdef")
EDGES = pl.DataFrame({"source": IDS[:-1], "target": IDS[1:]})
VISITS = pl.DataFrame({"sequence": IDS, "time": 1})


def table(values):
    return pl.DataFrame({"id": IDS, "y": range(6), "x": values})


def subjects(values):
    return table(values).select("x", sequence="id", end=5)


def through_events(values, later, **reading):
    encoding = Encoding.learn(
        events.read_histories(VISITS, subjects(values), covariates="x", **reading)
    )
    histories = read_for_model(encoding, VISITS, subjects(later)).histories
    return encoding, encoding.design(histories, np.arange(6), np.zeros(6))


def through_nodes(values, later, **reading):
    data = nodes.read_nodes(table(values), EDGES, "y", covariates="x", **reading).data
    model = nodes.LinearRegression()
    model.state = {"encoding": (encoding := learn_encoding(data, 0)), "classes": []}
    data = nodes.read_nodes(table(later), EDGES, "y", fitted=model).data
    return covariate_encoder(encoding), encode(encoding, data, float)


TASKS = through_events, through_nodes


@pytest.mark.parametrize(
    ("values", "labels", "reference", "said"),
    [
        (["urban", "rural", "Urban"], ["x=rural", "x=urban"], "Urban", "'Urban' and 'urban'"),
        (["aa", "Aa", "AA"], ["x=Aa", "x=aa"], "AA", "kept apart"),
        (["b", "NA", "a"], ["x=b", "x missing"], "a", "'NA' is a gap"),
        (["EU", "NA", None], ["x=NA", "x missing"], "EU", "'NA' is a category"),
        (["None", "Heavy", "None"], ["x=None"], "Heavy", ""),
        (["02", "01", "06"], ["x=02", "x=06"], "01", ""),
        (["10", "2", "3"], ["x=2", "x=3"], "10", ""),
        ([1.5, 2.0, 4.0], ["x"], None, ""),
    ],
)
def test_both_tasks_make_the_same_terms(values, labels, reference, said, caplog):
    designs = []
    for task in TASKS:
        caplog.clear()
        encoder, design = task(values * 2, values * 2)
        assert [term.label for term in encoder.terms] == labels
        assert encoder.references.get(labels[0]) == reference
        assert said in caplog.text
        designs.append(design)
    np.testing.assert_allclose(*designs)
    np.testing.assert_allclose(design.mean(axis=0), 0, atol=1e-12)


@pytest.mark.parametrize("task", TASKS)
def test_a_chosen_reference_and_an_unseen_level(task, caplog):
    encoder, design = task(list("aabbcc"), list("abcddd"), reference={"X": "b"})
    assert encoder.reference_notes() == ["Reference levels: x=b."]
    indicators = design * np.sqrt(2) / 3 + 1 / 3
    np.testing.assert_allclose(indicators[:4], [[1, 0], [0, 0], [0, 1], [1 / 3] * 2], atol=1e-12)
    assert "count as the average: 'd'" in caplog.text


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    ("later", "reference", "message"),
    [
        ("aabbcc", {"x": "z"}, "no such level. It has 'a', 'b', 'c'"),
        ("aabbcc", {"w": "a"}, "w is not among the covariates"),
        ("Aabbcc", {}, "'A' was spelt 'a'"),
    ],
)
def test_both_tasks_refuse_alike(task, later, reference, message):
    with pytest.raises(InputError, match=message):
        task(list("aabbcc"), list(later), reference=reference)


def both_files(folder, cells):
    ids = [f"n{i}" for i in range(len(cells))]
    rows = (f"{name},{name},{i},5,{cells[i]}\n" for i, name in enumerate(ids))
    (path := folder / "t.csv").write_text("id,sequence,y,end,x\n" + "".join(rows))
    edges = pl.DataFrame({"source": ids[:-1], "target": ids[1:]})
    return path, edges, pl.DataFrame({"sequence": ids, "time": 1})


def test_one_slip_does_not_make_a_count_a_category(tmp_path, caplog):
    path, edges, visits = both_files(tmp_path, [*"0123" * 5, "O"])
    with pytest.raises(InputError, match=r"row 22, column x \('O'\): a number is needed"):
        events.read_histories(visits, path, covariates="x")
    found = nodes.read_nodes(path, edges, "y", covariates="x").data.columns["x"]
    assert np.nansum(found) == 30
    assert "'O' is a gap (1 rows)" in caplog.text


@pytest.mark.parametrize("cell", ["<0.5", "250+"])
def test_a_value_beyond_a_limit_is_not_given_the_mean(tmp_path, cell):
    path, edges, _ = both_files(tmp_path, [*(row / 2 + 1 for row in range(20)), cell])
    with pytest.raises(InputError, match=r"row 22, column x .*--missing.*--ignore"):
        nodes.read_nodes(path, edges, "y")
    assert np.isnan(nodes.read_nodes(path, edges, "y", missing=[cell]).data.columns["x"]).sum() == 1
    assert "x" not in nodes.read_nodes(path, edges, "y", ignore=["x"]).data.columns


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        (["0", "1", "2", "3+"] * 5, "a category, because of text such as '3+'"),
        ([f"0{code}" for code in range(10, 25)] + ["V10"], "has leading zeros"),
    ],
)
def test_codes_with_words_among_them_are_a_category(tmp_path, caplog, cells, said):
    path, edges, visits = both_files(tmp_path, cells)
    found = events.read_histories(visits, path, covariates="x").covariates["x"].value
    assert set(found) == set(cells)
    assert said in caplog.text
    assert set(nodes.read_nodes(path, edges, "y", covariates="x").data.columns["x"]) == set(cells)


def test_a_named_gap_leaves_a_class_of_another_case():
    ions = table(["Na", "K", "NA", "Na", "K", None])
    data = nodes.read_nodes(ions, EDGES, "x", classes=True, missing=["NA"]).data
    assert data.classes == ["K", "Na"]
    assert data.known.sum() == 4


def test_an_event_of_a_listed_subject_is_never_a_note(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "sequence,time,c,d,e,f\na,1,1,1,1,1\n#7,2,,,,\n* ours\n"
    )
    listed = pl.DataFrame({"sequence": ["a", "#7"], "end": 5})
    assert sorted(events.read_histories(path, listed).events.time) == [1, 2]
