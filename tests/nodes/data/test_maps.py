"""Map layers, points and other libraries' graphs, as the node table and as the graph."""

import json
import zipfile

import geopandas as gpd
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from foregraph import InputError, TableOptions, nodes
from foregraph.nodes import read_nodes
from foregraph.nodes.data.geography import Geography
from foregraph.nodes.data.layers import write_layer
from foregraph.nodes.report.drawing import draw_places

CODES = [f"{number:03}" for number in range(12, 0, -1)]
VALUES = [3.0, None, 4, 5, 5, 7, None, 8, 9, 9, 12, 11]
IN_A_ROW = {frozenset(CODES[i : i + 2]) for i in range(11)}


@pytest.fixture
def strip():
    """Twelve squares in a row."""
    columns = {"town": [f"Doña {code}" for code in CODES], "GEOID": CODES, "y": VALUES}
    squares = [shapely.box(x, 40, x + 1, 41) for x in range(12)]
    return gpd.GeoDataFrame(columns, geometry=squares, crs=4269)


def links(inputs):
    ids, entries = np.array(inputs.data.ids), inputs.data.adjacency.tocoo()
    return set(map(frozenset, zip(ids[entries.row], ids[entries.col], strict=True)))


@pytest.mark.parametrize(
    ("given_as", "written_as"),
    [("gpkg", "gpkg"), ("geojson", "geojson"), ("parquet", "parquet"), ("shp", "gpkg")],
)
def test_one_file_is_table_and_graph_and_comes_back_as_a_layer(
    tmp_path, strip, given_as, written_as
):
    path = tmp_path / f"map.{given_as}"
    strip.to_parquet(path) if given_as == "parquet" else strip.to_file(path)
    result = nodes.predict(path, target="y", model="lp")
    assert links(result.inputs) == links(read_nodes(path, path, "y")) == IN_A_ROW
    result.write_extras(tmp_path)
    read = gpd.read_parquet if written_as == "parquet" else gpd.read_file
    back = read(tmp_path / f"predictions.{written_as}")
    assert (list(back["id"]), list(back["name"]), back.crs) == (CODES, list(strip.town), strip.crs)
    assert list(back["prediction"]) == pytest.approx(result.table["prediction"].to_list())
    assert back.geom_equals(strip).all()


def test_a_layers_bookkeeping_is_no_feature_unless_it_is_named(strip):
    numbers = np.random.default_rng(0).permuted(np.tile(np.arange(12), (4, 1)), axis=1)
    for name, values in zip(["OBJECTID", "Shape_Area", "FIPSNO", "covid"], numbers, strict=True):
        strip.insert(0, name, values)
    assert list(read_nodes(strip, None, "y").data.columns) == ["covid"]
    named = read_nodes(strip, None, "y", covariates=["Shape_Area"])
    assert list(named.data.columns) == ["Shape_Area"]


def test_a_zipped_shapefile_in_latin_1_and_one_without_its_table(tmp_path, strip):
    strip.to_file(tmp_path / "m.shp", encoding="ISO-8859-1")
    (tmp_path / "m.cpg").unlink()
    with zipfile.ZipFile(tmp_path / "m.zip", "w") as archive:
        for suffix in ("shp", "shx", "dbf"):
            archive.write(tmp_path / f"m.{suffix}", f"folder/M.{suffix.upper()}")
    assert read_nodes(tmp_path / "m.zip", None, "y").names[0] == "Doña 001"
    (tmp_path / "m.dbf").unlink()
    with pytest.raises(InputError, match=r"\.dbf"):
        read_nodes(tmp_path / "m.shp", None, "y")


@pytest.mark.parametrize("suffix", ["gpkg", "geojson"])
def test_a_file_that_only_points_to_another_is_refused(tmp_path, strip, suffix):
    strip.to_file(tmp_path / "other.gpkg")
    source = f"<SrcDataSource>{tmp_path / 'other.gpkg'}</SrcDataSource>"
    (path := tmp_path / f"m.{suffix}").write_text(
        f'<OGRVRTDataSource><OGRVRTLayer name="other">{source}</OGRVRTLayer></OGRVRTDataSource>'
    )
    with pytest.raises(InputError, match="is damaged"):
        read_nodes(path, None, "y")


def test_layers_that_both_fit_must_be_told_apart(tmp_path, strip):
    strip.to_file(path := tmp_path / "m.gpkg", layer="all")
    strip[:5].to_file(path, layer="west")
    with pytest.raises(InputError, match="--column layer="):
        read_nodes(path, None, "y")
    assert len(read_nodes(path, None, "y", options=TableOptions({"layer": "west"})).data) == 5


def test_geojson_keeps_words_among_numbers_and_its_features_ids(tmp_path, strip):
    document = json.loads(strip[["y", "geometry"]].set_index(pd.Index(CODES)).to_json())
    document["features"][1]["properties"]["y"] = "Unknown"
    (path := tmp_path / "m.json").write_text(json.dumps(document))
    inputs = read_nodes(path, None, "y", missing=["Unknown"])
    assert links(inputs) == IN_A_ROW
    np.testing.assert_array_equal(inputs.data.target[inputs.file_order], np.array(VALUES, float))


def test_a_region_repeated_for_each_period_is_one_shape(strip):
    years = pd.concat([strip.assign(year=year, id=CODES) for year in (2020, 2021)])
    inputs = read_nodes(years, None, "y", time="year")
    assert links(inputs) == IN_A_ROW
    assert (shapely.area(inputs.geography.geometries) == 1).all()


def test_the_rows_of_a_layer_with_periods_are_not_taken_for_areas(strip):
    years = pd.concat([strip.assign(year=year) for year in (2020, 2021)]).assign(OBJECTID=range(24))
    assert links(read_nodes(years, None, "y", time="year")) == IN_A_ROW
    with pytest.raises(InputError, match="--time"):
        read_nodes(years, None, "y")
    with pytest.raises(InputError, match="--column id="):
        read_nodes(years.drop(columns=["GEOID", "town"]), None, "y", time="year")


def test_classes_that_differ_in_case_both_reach_a_geopackage(tmp_path):
    table = pl.DataFrame({"p_A": [0.9], "p_a": [0.1], "fid": ["x"]})
    write_layer(table, shapely.points([[1, 2]]), None, tmp_path / "m.gpkg")
    assert gpd.read_file(tmp_path / "m.gpkg").iloc[0, :3].tolist() == [0.9, 0.1, "x"]


def test_distances_are_true_across_longitude_180():
    halves = shapely.MultiPolygon([shapely.box(179, 59, 180, 61), shapely.box(-180, 59, -179, 61)])
    frame = gpd.GeoDataFrame(
        {"y": [1, 2]}, geometry=[halves, shapely.box(177, 59, 179, 61)], crs=4326
    )
    first, second = read_nodes(frame, None, "y").data.coordinates
    assert np.linalg.norm(first - second) == pytest.approx(111.2, rel=0.01)  # 2° at 60° north


@settings(max_examples=20)
@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 2, 500, 501])] * 2), min_size=2, max_size=40))
def test_any_points_make_a_connected_graph(points):
    table = pl.DataFrame(points, ["x", "y"], orient="row").with_row_index("id").with_columns(z=1)
    assert connected_components(read_nodes(table, None, "z").data.adjacency)[0] == 1


def test_points_are_joined_to_their_nearest_and_bad_ones_are_named():
    table = pl.DataFrame({"id": range(20), "Lat": 50.0, "Lon": np.arange(20.0), "y": 1})
    found = links(read_nodes(table, None, "y"))
    assert [n for n in range(20) if frozenset(["10", str(n)]) in found] == [7, 8, 9, 11, 12, 13]
    with pytest.raises(InputError, match=r"row 1, column Lat .*-90 to 90"):
        read_nodes(table.with_columns(Lat=120), None, "y")
    with pytest.raises(InputError, match="--coordinates"):
        read_nodes(table.drop("Lat"), None, "y")


class Weights:
    """What is used of libpysal's W."""

    def __init__(self, ids):
        self._ids, self.sparse = ids, sp.eye_array(12, k=1).tocsr()

    @property
    def id_order(self):
        return self._ids


@pytest.mark.parametrize(
    "graph",
    [
        nx.path_graph(range(12, 0, -1)),
        sp.eye_array(12, k=1),
        Weights(list(range(12, 0, -1))),
        Weights(list(range(12))),  # positions, which overlap the ids
        Weights(list(range(100, 112))),  # the index
    ],
)
def test_other_libraries_graphs_give_the_same_links_and_keep_the_ids_type(graph):
    table = pd.DataFrame({"id": np.arange(12, 0, -1, np.int32), "y": VALUES}, range(100, 112))
    result = nodes.predict(table, graph, target="y", model="lp")
    assert links(result.inputs) == {frozenset([str(n), str(n + 1)]) for n in range(1, 12)}
    assert result.table["id"].dtype == pl.Int32
    assert len(table.merge(result.table.to_pandas(), on="id")) == 12


def test_a_matrix_of_another_size_is_refused():
    with pytest.raises(InputError, match="11 rows and the node table 12"):
        read_nodes(pl.DataFrame({"id": CODES, "y": VALUES}), sp.eye_array(11), "y")


def test_a_networkx_graph_is_table_and_graph():
    graph = nx.path_graph(12)
    nx.set_node_attributes(graph, {n: y for n, y in enumerate(VALUES) if y}, "y")
    table = nodes.predict(graph, target="y", model="lp").table
    assert table.filter("filled")["id"].to_list() == [1, 6]


def test_a_geodataframe_comes_back_as_one(strip):
    some = strip[["y", "geometry"]][2:]
    back = nodes.predict(some, target="y", model="lp").to_geopandas().set_index("id")
    assert back.crs == strip.crs
    assert back.geom_equals(some, align=True).all()


def test_a_regions_mark_lies_on_it_even_if_its_centre_does_not():
    ring = shapely.box(0, 0, 900, 900) - shapely.box(100, 100, 800, 800)
    drawing = draw_places(Geography(np.array([None, shapely.MultiPolygon([ring])]), None))
    assert drawing.nodes.tolist() == [1]
    assert abs(drawing.centres[0] / drawing.width - 0.5).max() > 3.5 / 9
