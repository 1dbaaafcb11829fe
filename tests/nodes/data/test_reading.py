import json
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foregraph import InputError, TableOptions
from foregraph.nodes import LinearRegression, NodeData, predict, read_nodes
from foregraph.nodes.data.encoding import COMPONENTS, encode, learn_encoding, term_names

IDS = ["01", "02", "03", "04", "05"]
NODES = pl.DataFrame({"id": IDS, "y": [1.0, None, 3.0, 4.0, None]})
# Four squares in a block, and an island.
CORNERS = [(0, 0), (1, 0), (0, 1), (1, 1), (5, 5)]
ROOK = {(0, 1), (0, 2), (1, 3), (2, 3)}
QUEEN = ROOK | {(0, 3), (1, 2)}
EDGES = pl.DataFrame(
    [(IDS[a], IDS[b]) for a, b in sorted(ROOK)], ["source", "target"], orient="row"
)


def pairs(inputs):
    return {(a, b) for a, b in zip(*inputs.data.adjacency.nonzero(), strict=True) if a < b}


def square(x, y):
    return [[x, y], [x, y + 1], [x + 1, y + 1], [x + 1, y], [x, y]]


def write(path, text):
    path.write_text(text)
    return path


def geojson(path, properties):
    features = [
        {"properties": own, "geometry": {"type": "Polygon", "coordinates": [square(*corner)]}}
        for own, corner in zip(properties, CORNERS, strict=True)
    ]
    return write(path, json.dumps({"type": "FeatureCollection", "features": features}))


def test_gal_with_an_island_and_lost_zeros(tmp_path):
    text = "0 5 map FIPS\n5 0\n\n1 2\n2 3\n2 2\n1 4\n3 2\n1 4\n4 2\n2 3\n"
    inputs = read_nodes(NODES, write(tmp_path / "w.gal", text), "y")
    assert pairs(inputs) == ROOK
    assert inputs.notes == ["5 ids in w.gal were matched by ignoring leading zeros."]


def test_gwt_values_are_used_only_when_their_meaning_is_given(tmp_path):
    path = write(tmp_path / "w.gwt", "0 5 map FIPS\n01 02 2\n02 01 2\n03 04 8\n05 01 4\n")

    def weights(**reading):
        adjacency = read_nodes(NODES, path, "y", **reading).data.adjacency
        return [adjacency[0, 1], adjacency[3, 2], adjacency[0, 4]]

    assert weights() == [1, 1, 1]
    assert weights(weights="strength") == [0.25, 1, 0.5]
    assert weights(weights="distance") == [1, 0.25, 0.5]


@given(st.lists(st.tuples(st.sampled_from(IDS), st.sampled_from(IDS)), min_size=1))
def test_weights_of_one_are_no_weights_however_edges_repeat(rows):
    edges = pl.DataFrame(rows, ["source", "target"], orient="row")
    plain, ones = (read_nodes(NODES, e, "y") for e in (edges, edges.with_columns(weight=1)))
    assert (plain.data.adjacency != ones.data.adjacency).nnz == 0
    assert pairs(plain) == {tuple(sorted(map(IDS.index, row))) for row in rows if row[0] != row[1]}


@given(st.sampled_from(["gal", "gwt", "json"]), st.text("0125 \n.-x{}[]", max_size=40))
def test_any_text_as_a_graph_is_read_or_refused_clearly(tmp_path_factory, kind, text):
    path = write(tmp_path_factory.mktemp("graph") / f"w.{kind}", text)
    try:
        assert read_nodes(NODES, path, "y").data.adjacency.shape == (5, 5)
    except InputError as error:
        assert path.name in str(error)  # noqa: PT017 - either outcome is right


@pytest.mark.parametrize(("contiguity", "expected"), [("queen", QUEEN), ("rook", ROOK)])
def test_geojson_finds_its_id_property_and_neighbours(tmp_path, contiguity, expected):
    path = geojson(tmp_path / "m.geojson", [{"area": 1, "GEOID": name} for name in IDS])
    assert pairs(read_nodes(NODES.reverse(), path, "y", contiguity=contiguity)) == expected


def test_two_properties_that_both_match_must_be_told_apart(tmp_path):
    properties = [{"OBJECTID": 5 - row, "code": name} for row, name in enumerate(IDS)]
    path = geojson(tmp_path / "m.geojson", properties)
    with pytest.raises(InputError, match="--column shape_id="):
        read_nodes(NODES, path, "y")
    assert pairs(read_nodes(NODES, path, "y", options=TableOptions({"shape_id": "code"}))) == QUEEN


def test_topojson_with_a_shared_reversed_arc(tmp_path):
    geometries = [
        {"type": "Polygon", "id": 1, "arcs": [[0, 1]]},
        {"type": "MultiPolygon", "id": 2, "arcs": [[[~0, 2]]]},
        {"type": None, "id": 3},
    ]
    topology = {
        "type": "Topology",
        "transform": {"scale": [2, 2], "translate": [10, 0]},
        "objects": {"areas": {"type": "GeometryCollection", "geometries": geometries}},
        "arcs": [
            [[1, 0], [0, 1]],
            [[1, 1], [-1, 0], [0, -1], [1, 0]],
            [[1, 0], [1, 0], [0, 1], [-1, 0]],
        ],
    }
    inputs = read_nodes(NODES, write(tmp_path / "m.json", json.dumps(topology)), "y")
    assert pairs(inputs) == {(0, 1)}
    assert inputs.geography.geometries[1].bounds == (12, 0, 14, 2)


def test_unmatched_ids_are_reported_and_ambiguous_zeros_are_not_guessed():
    table = pl.DataFrame({"id": ["01", "001", "2", "3", "NA"], "y": [1, 2, 3, 4, 5]})
    edges = pl.DataFrame({"source": ["1", "02", "001"], "target": ["02", "3", "NA"]})
    inputs = read_nodes(table, edges, "y")
    assert inputs.unmatched["id"].to_list() == ["1", "01"]
    assert inputs.data.adjacency.nnz == 4


@pytest.mark.parametrize(
    ("table", "edges", "message"),
    [
        (NODES.with_columns(y=None), EDGES, "has no labels"),
        (pl.concat([NODES, NODES[1]]), EDGES, "row 6, column id ('02'): this id is repeated"),
        (
            pl.concat([NODES.with_columns(Year=year) for year in (2007, 2008)]),
            EDGES,
            "--where 'Year=2008'",
        ),
        (NODES, EDGES.with_columns(weight=pl.Series([1, -2, 1, 1])), "row 2, column weight"),
        (
            NODES.with_columns(pl.col("y").cast(pl.String).fill_null("Unknown")),
            EDGES,
            "--missing 'Unknown'",
        ),
        (NODES, EDGES.select(pl.all() + "x"), "Most ids do not match"),
    ],
)
def test_bad_input_names_its_cause(table, edges, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_nodes(table, edges, "y")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("w.gal", "5\n01 2\n02\n", "line 2: 01 should have 2 neighbours"),
        ("w.gal", "5\n01 1\n02\n", "promises 5 nodes and lists 1"),
        ("w.gwt", "01 02 1.5\n02 01 1.5\n", "does not begin like a GWT file"),
        ("w.gwt", "5\n01 02 -1\n", "row 2, column weight"),
        ("m.geojson", '{"type": "FeatureCollection", "feat', "is damaged"),
    ],
)
def test_a_damaged_graph_file_names_its_cause(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read_nodes(NODES, write(tmp_path / name, text), "y")


@pytest.fixture
def wide():
    rows, rng = np.arange(60), np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "id": rows,
            "code": [f"{row:03d}" for row in rows],
            "county": [f"County {row}" for row in rows],
            "state": np.array(["AL", "GA", "GA"])[rows % 3],
            "income": [None if row < 12 else int(row) for row in rng.permutation(60)],
            "smoking": ["Unreliable" if row < 3 else str(row / 2) for row in rows],
            "deaths": [None if row % 2 else row for row in rows.tolist()],
            "y": ["Unknown" if row % 2 else str(row) for row in rows],
        }
    )
    return table, pl.DataFrame({"source": rows, "target": np.roll(rows, 1)})


def test_names_keys_and_columns_that_vanish_with_the_target_are_not_features(wide, tmp_path):
    wide[0].write_csv(path := tmp_path / "nodes.csv")
    inputs = read_nodes(path, wide[1], "y", missing=["unknown"])
    encoding = learn_encoding(inputs.data, 0)
    assert term_names(encoding) == ["state=GA", "income", "income missing", "smoking"]
    assert np.isfinite(encode(encoding, inputs.data, float)).all()
    assert inputs.names[0] == "County 0"
    assert all(word in " ".join(inputs.notes) for word in ["code, county", "deaths", "Unreliable"])


def test_numbers_typed_as_text_are_not_a_quantity(wide):
    inputs = read_nodes(*wide, "y", missing=["Unknown"])
    assert "smoking" not in inputs.data.columns
    assert "smoking is read as codes" in " ".join(inputs.notes)


def test_choosing_rows_and_columns(wide):
    wide = wide[0].with_columns(pl.col("smoking").cast(float, strict=False)), wide[1]
    common = {"missing": ["Unknown"], "where": {"STATE": "GA"}}
    data = read_nodes(*wide, "y", covariates=["Income"], **common).data
    assert (len(data), list(data.columns)) == (40, ["Income"])
    assert list(read_nodes(*wide, "y", ignore=["income"], **common).data.columns) == ["smoking"]
    with pytest.raises(InputError, match="It has: AL, GA"):
        read_nodes(*wide, "y", where={"state": "TX"})


@pytest.mark.parametrize("words", [4, COMPONENTS + 50])
def test_sparse_features_are_joined_by_id_and_by_name(words):
    rng = np.random.default_rng(0)
    counts = rng.integers(0, 3, (5, words))
    counts[0] += 1
    long = pl.DataFrame(
        [(IDS[i], f"w{j:03d}", counts[i, j]) for i, j in zip(*counts.nonzero(), strict=True)],
        ["id", "feature", "value"],
        orient="row",
    ).sample(fraction=1, shuffle=True, seed=0)
    data = read_nodes(NODES, EDGES, "y", features=long).data
    assert np.array_equal(data.sparse.toarray(), counts)
    encoding = learn_encoding(data, 0)
    with_a_new_word = pl.concat([long, long[0].with_columns(feature=pl.lit("a new word"))])
    later = read_nodes(NODES, EDGES, "y", features=with_a_new_word).data
    assert encode(encoding, later, float) == pytest.approx(encode(encoding, data, float))


def test_a_very_wide_table_is_reduced_and_keeps_its_signal(lattice):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=400)
    columns = {f"gene {i}": signal * (i < 60) + rng.normal(size=400) for i in range(3 * COMPONENTS)}
    data = NodeData(adjacency=lattice(20), target=signal, columns=columns)
    data = data.hiding(gaps := np.arange(400) % 2 == 0)
    model = LinearRegression().fit(data)
    assert model.problem(data).features.shape == (400, COMPONENTS)
    assert np.corrcoef(model.predict(data).value[gaps], signal[gaps])[0, 1] > 0.9


def test_rows_of_totals_are_not_nodes():
    table = pl.DataFrame(
        {"Notes": [None] * 6 + ["Total"], "id": [*IDS, "TOTAL", None], "y": [1, 2, 3, 4, 5, 15, 15]}
    )
    assert read_nodes(table, EDGES, "y").data.ids == IDS


@pytest.mark.parametrize(
    ("ids", "kept"),
    [([0, 1000, 1001, 1003, 2000, 2013, 2016, 2021], 5), (range(995, 1005), 10), ([1000, 2000], 2)],
)
def test_a_states_row_among_its_counties_is_a_total(ids, kept):
    table = pl.DataFrame({"id": ids, "y": 1})
    edges = table.tail(2).select(source="id", target="id")
    assert len(read_nodes(table, edges, "y").data) == kept


def test_states_keep_their_rows_and_do_not_move_their_counties():
    ids = [1001, 1000, *range(1003, 1040, 2), 2000, 2013]
    table = pl.DataFrame({"id": ids, "y": [None, 9000, *range(19), None, 4]})
    edges = pl.DataFrame({"source": range(1001, 1038, 2), "target": range(1003, 1040, 2)})
    whole = predict(table, edges, target="y", model="lp").table
    is_state = pl.col("id").cast(int) % 1000 == 0
    assert whole["id"].cast(int).to_list() == ids
    assert whole.filter(is_state).select("upper", "filled").rows() == [(9000, False), (None, False)]
    counties = predict(table.remove(is_state), edges, target="y", model="lp").table
    assert whole.remove(is_state).equals(counties)


@pytest.mark.parametrize(
    "closing",
    ["```", "Source: CDC", "Notes\nRates are rounded.", "These rates are per 1000.", "* early"],
)
def test_a_closing_remark_is_not_a_node_but_an_unlabelled_place_is(tmp_path, closing):
    text = f"id,y,x\nSan Diego,1,1\nSanta Fe,2,5\nWashington D.C.,,\n{closing}\n"
    edges = pl.DataFrame({"source": ["San Diego"], "target": ["Santa Fe"]})
    ids = read_nodes(write(tmp_path / "nodes.csv", text), edges, "y").data.ids
    assert ids == ["San Diego", "Santa Fe", "Washington D.C."]


def test_a_category_that_reads_na_where_the_target_is_unknown_is_not_used(wide):
    band = pl.when(pl.col("y") == "Unknown").then(pl.lit("NA")).otherwise("state")
    table = wide[0].select("id", "y", band=band)
    assert not read_nodes(table, wide[1], "y", missing=["Unknown"]).data.columns


def test_a_category_with_many_levels_must_be_asked_for():
    rows = np.arange(2200)
    table = pl.DataFrame({"id": rows, "y": 1, "zone": np.char.add("z", (rows % 150).astype(str))})
    edges = table.select(source="id", target="id")
    assert "--covariates names it: zone" in read_nodes(table, edges, "y").notes[0]
    assert list(read_nodes(table, edges, "y", covariates=["zone"]).data.columns) == ["zone"]
    with pytest.raises(InputError, match="up to 1,000"):
        read_nodes(table.with_columns(zone=pl.format("z{}", "id")), edges, "y", covariates="zone")
    with pytest.raises(InputError, match="1,000 classes"):
        read_nodes(table.with_columns(y="id"), edges, "y", classes=True)


@pytest.mark.parametrize(
    "ids",
    [
        ["Clinic A", "Clinic B", "Clinic C", "Mercy Health Partners Inc.", "Clinic D"],
        ["2007", "2009", "2011", "2000", "2015"],  # postcodes
    ],
)
def test_a_row_that_the_graph_names_is_no_remark_and_no_state(ids):
    table = pl.DataFrame({"id": ids, "y": [1, 2, 3, None, None]})
    inputs = read_nodes(table, pl.DataFrame({"source": ids[:-1], "target": ids[1:]}), "y")
    assert inputs.data.ids == sorted(ids)
    assert not inputs.notes


def test_an_id_that_the_edges_spell_both_ways_is_two_nodes():
    table = pl.DataFrame({"id": ["042", "1", "8"], "y": [None, 1, 8]})
    inputs = read_nodes(table, pl.DataFrame({"source": ["042", "42"], "target": ["1", "8"]}), "y")
    assert inputs.unmatched["id"].to_list() == ["42"]
    assert [inputs.data.ids[i] for i in pairs(inputs).pop()] == ["1", "042"]
    assert len(pairs(inputs)) == 1


def with_target(*values):
    return NODES.with_columns(y=pl.Series(values))


def test_classes_are_never_merged_or_blanked_by_their_spelling():
    inputs = read_nodes(with_target("A", "a", "NA", None, "a"), EDGES, "y", classes=True)
    assert (inputs.data.classes, inputs.data.known.sum()) == (["A", "NA", "a"], 4)
    assert all(words in " ".join(inputs.notes) for words in ["'A' and 'a'", "'NA' is a class"])


def test_na_among_classes_with_no_empty_cell_must_be_explained():
    table = with_target("EU", "NA", "AS", "NA", "EU")
    with pytest.raises(InputError, match=r"row 2, column y.*--missing 'NA'"):
        read_nodes(table, EDGES, "y", classes=True)
    for mark, classes in ("NA", ["AS", "EU"]), ("", ["AS", "EU", "NA"]):
        assert read_nodes(table, EDGES, "y", classes=True, missing=[mark]).data.classes == classes


def test_a_number_that_marks_gaps_is_found_in_any_spelling():
    table = with_target("-999.0", "-999", "999", "-999.5", "-999.00")
    target = read_nodes(table, EDGES, "y", missing=["-999"]).data.target
    np.testing.assert_array_equal(target, [np.nan, np.nan, 999, -999.5, np.nan])


def test_where_takes_another_spelling_only_if_there_is_one():
    table = NODES.with_columns(y=1, kind=pl.Series(["AA", "Aa", "Aa", "b", "b"]))
    assert read_nodes(table, EDGES, "y", where={"kind": "Aa"}).data.ids == ["02", "03"]
    assert read_nodes(table, EDGES[2:], "y", where={"kind": "B"}).data.ids == ["04", "05"]


def test_a_recipe_of_version_0_2_keeps_gaps_and_new_levels_at_the_reference(lattice):
    shared = {"column": "x", "kind": "level", "reference": "c", "centre": 0.25, "scale": 0.5}
    stored = {
        "terms": [shared | {"level": ""}, shared | {"level": "a"}],
        "axes": None,
        "sparse": None,
    }
    columns = {"x": np.array(["a", "", "c", "new"])}
    data = NodeData(adjacency=lattice(2), target=np.zeros(4), columns=columns)
    assert term_names(stored) == ["x missing", "x=a"]
    assert (encode(stored, data, float) / 2 + 0.25).tolist() == [[0, 1], [1, 0], [0, 0], [0, 0]]


@pytest.mark.parametrize("last", ["New York", "Total", "Source: CDC"])
@pytest.mark.parametrize("named_by", ["edges", "features"])
def test_a_last_row_that_another_input_names_is_a_node(tmp_path, caplog, last, named_by):
    path = write(tmp_path / "nodes.csv", f"id,y\nOhio,1\nUtah,2\n{last},\n")
    edges = pl.DataFrame(
        {"source": "Ohio", "target": ["Utah", last if named_by == "edges" else "Utah"]}
    )
    long = pl.DataFrame({"id": ["Ohio", "Utah", last], "feature": "a", "value": 1})
    inputs = read_nodes(path, edges, "y", features=long if named_by == "features" else None)
    assert last in inputs.data.ids
    assert "notes" not in caplog.text


def test_quoted_codes_are_a_category(tmp_path):
    rows = "".join(f'{name},"{10 + row % 2}",{row}\n' for row, name in enumerate(IDS))
    path = write(tmp_path / "nodes.csv", f'"id","region","y"\n{rows}')
    assert term_names(learn_encoding(read_nodes(path, EDGES, "y").data, 0)) == ["region=11"]
