"""Whatever is written in a format reads back, and whatever is damaged is read or refused."""

import json
import zipfile

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foregraph import InputError
from foregraph.nodes import read_nodes
from foregraph.nodes.data import contiguity, layers

IDS = ["01", "NA", "é", "x-1", "7"]
NODES = pl.DataFrame({"id": IDS, "y": [1.0, None, 3.0, 4.0, None]})
EDGES = pl.DataFrame({"source": IDS[:-1], "target": IDS[1:]})
LINKS = st.sets(st.tuples(*[st.sampled_from(IDS)] * 2).filter(lambda pair: pair[0] < pair[1]))
CELLS = st.lists(st.tuples(*[st.integers(0, 2)] * 2), min_size=5, max_size=5, unique=True)
SAVING = st.tuples(st.sampled_from(["\n", "\r\n"]), st.sampled_from(["utf-8-sig", "utf-16"]))
JUNK = st.sampled_from([None, "", "x", "\ud800", -9, 1e308, 10**400, [], [[]], [1, 2], {}, True])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers")


def links_in(path, **reading):
    data = read_nodes(NODES, path, "y", **reading).data
    entries = data.adjacency.tocoo()
    rows = zip(entries.row, entries.col, entries.data, strict=True)
    return {(data.ids[a], data.ids[b]): w for a, b, w in rows if data.ids[a] < data.ids[b]}


@given(LINKS, st.permutations(IDS), SAVING)
def test_gal_reads_back(folder, links, order, saving):
    lines = ["0 5 map ID"]
    for node in order:
        around = [other for other in IDS if {(node, other), (other, node)} & links]
        lines += [f"{node} {len(around)}", "\t".join(around)]
    (folder / "w.gal").write_bytes(saving[0].join(lines).encode(saving[1]))
    assert set(links_in(folder / "w.gal")) == links


@given(LINKS.filter(bool), SAVING)
def test_gwt_reads_back(folder, links, saving):
    weights = {pair: 1 / number for number, pair in enumerate(sorted(links), 1)}
    lines = ["5", *(f" {b}  {a} {weight:e}" for (a, b), weight in weights.items())]
    (folder / "w.gwt").write_bytes(saving[0].join(lines).encode(saving[1]))
    assert links_in(folder / "w.gwt", weights="strength") == pytest.approx(weights)


def square(x, y):
    return [[x, y], [x, y + 1], [x + 1, y + 1], [x + 1, y], [x, y]]


def as_geojson(cells):
    geometries = [{"type": "Polygon", "coordinates": [square(*cell)]} for cell in cells]
    pairs = zip(IDS, geometries, strict=True)
    features = [{"properties": {"code": name}, "geometry": shape} for name, shape in pairs]
    return {"type": "FeatureCollection", "features": features}


def as_topojson(cells):
    """Quantised, with each ring in two arcs, of which the second runs backwards."""
    halves = [half for cell in cells for half in (square(*cell)[:3], square(*cell)[:1:-1])]
    geometries = [
        {"type": "Polygon", "id": name, "arcs": [[2 * i, ~(2 * i + 1)]]}
        for i, name in enumerate(IDS)
    ]
    return {
        "type": "Topology",
        "transform": {"scale": [0.1, 0.3], "translate": [-90, 30]},
        "arcs": [np.diff(half, axis=0, prepend=0).tolist() for half in halves],
        "objects": {"areas": {"type": "GeometryCollection", "geometries": geometries}},
    }


@pytest.mark.parametrize("document", [as_geojson, as_topojson])
@given(CELLS, st.sampled_from(["queen", "rook"]))
def test_squares_touch_as_on_a_chessboard(folder, document, cells, rule):
    (folder / "m.json").write_text(json.dumps(document(cells)))
    place, steps = dict(zip(IDS, np.array(cells), strict=True)), max if rule == "queen" else sum
    expected = {(a, b) for a in IDS for b in IDS if a < b and steps(abs(place[a] - place[b])) == 1}
    assert set(links_in(folder / "m.json", contiguity=rule)) == expected


def places(value):
    """Every (container, key) in a document."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@pytest.mark.parametrize("document", [as_geojson, as_topojson])
@settings(max_examples=60)
@given(st.integers(0, 10_000), JUNK)
def test_a_map_with_any_part_replaced_is_read_or_refused(folder, document, position, junk):
    damaged = document([(x, 0) for x in range(5)])
    everywhere = list(places(damaged))
    container, key = everywhere[position % len(everywhere)]
    container[key] = junk
    (folder / "m.json").write_text(json.dumps(damaged))
    try:
        assert set(links_in(folder / "m.json").values()) <= {1}
    except InputError as error:
        assert "m.json" in str(error)  # noqa: PT017 - either outcome is right


@given(
    st.dictionaries(
        st.tuples(st.sampled_from(IDS), st.sampled_from(["NA", "a,b", "=1", "^x$", "1", "1.0"])),
        st.floats(-1e9, 1e9).filter(bool),
        min_size=1,
    )
)
def test_long_features_read_back(folder, cells):
    rows = [(*key, value) for key, value in cells.items()]
    pl.DataFrame(rows, ["ID", "Feature", "Value"], orient="row").write_csv(folder / "f.csv")
    data = read_nodes(NODES, EDGES, "y", features=folder / "f.csv").data
    entries = data.sparse.tocoo()
    found = zip(entries.row, entries.col, entries.data, strict=True)
    assert {(data.ids[i], data.sparse_names[j]): value for i, j, value in found} == cells


def test_a_feature_is_repeated_even_if_its_id_has_lost_its_zeros():
    long = pl.DataFrame({"id": ["1", "1"], "feature": "a", "value": 1})
    with pytest.raises(InputError, match=r"row 2.*twice"):
        read_nodes(NODES, EDGES, "y", features=long)


def test_maps_past_the_limits_are_refused(folder, monkeypatch):
    (folder / "m.json").write_text(json.dumps(as_topojson([(0, 0)] * 5)))
    monkeypatch.setattr(contiguity, "_AT_ONCE", 1)
    monkeypatch.setattr(contiguity, "MAX_NEIGHBOURS", 4)
    with pytest.raises(InputError, match="polygons overlap"):
        links_in(folder / "m.json")
    monkeypatch.setattr(layers, "MAX_POINTS", 20)
    with pytest.raises(InputError, match="more than 20 points"):
        links_in(folder / "m.json")


def test_an_archive_without_a_shapefile_is_refused(folder):
    with zipfile.ZipFile(folder / "m.zip", "w") as archive:
        archive.writestr("readme.txt", "")
    with pytest.raises(InputError, match="as a shapefile"):
        links_in(folder / "m.zip")
