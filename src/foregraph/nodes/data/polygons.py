"""A map beside the node table, joined to it by whichever attribute holds the ids."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import shapely

from foregraph.errors import InputError
from foregraph.nodes.data.geography import Geography, from_layer
from foregraph.nodes.data.layers import FEATURE_ID, Layer, MapFile
from foregraph.nodes.data.matching import IdIndex
from foregraph.tables.options import TableOptions
from foregraph.tables.read import read_table


@dataclass(frozen=True)
class _Key:
    """An attribute that may be the id: its text, and the features that it belongs to."""

    layer: Layer
    name: str
    values: pl.Series
    features: np.ndarray


@dataclass(frozen=True)
class Shapes:
    file: MapFile
    options: TableOptions

    @property
    def checksums(self) -> dict[str, str]:
        return self.file.checksums

    @cached_property
    def _keys(self) -> list[_Key]:
        keys = []
        for layer in chosen_layers(self.file, self.options):
            attributes = with_index(layer.attributes)
            if not len(attributes.columns):
                continue
            table = read_table(attributes, [], allow_empty=True, name=self.file.name)
            features = table.rows.to_numpy() - 1
            is_drawn = shapely.get_num_coordinates(layer.geometries[features]) > 0
            for column in table.frame:
                if (usable := column.is_not_null().to_numpy() & is_drawn).any():
                    name = "id" if column.name == FEATURE_ID else column.name
                    keys.append(_Key(layer, name, column.filter(usable), features[usable]))
        return keys

    def property_values(self) -> Iterator[str]:
        return (value for key in self._keys for value in key.values)

    def names(self, ids: IdIndex) -> pl.Series:
        """The shapes' ids: the attribute that matches these best."""
        return self._best(ids).values

    def geography(self, ids: IdIndex, consequence: str) -> Geography:
        key = self._best(ids)
        nodes = np.full(len(key.layer.geometries), -1)
        nodes[key.features] = ids.join(key.values, self.file.name, consequence)
        return from_layer(key.layer, nodes, len(ids.ids), self.file.name)

    def _best(self, ids: IdIndex) -> _Key:
        asked = self.options.columns.get("shape_id", "").casefold()
        likely = {"id", self.options.columns.get("id", "id").casefold()}
        found = []
        for key in (key for key in self._keys if asked in ("", key.name.casefold())):
            rows = ids.rows(key.values)
            dimensions = shapely.get_dimensions(key.layer.geometries).max()
            score = len(np.unique(rows[rows >= 0])), dimensions, key.name.casefold() in likely
            found.append((score, key, rows))
        if not found:
            raise InputError(
                f"{self.file.name} has no polygons or points with "
                f"{f'the property {asked}' if asked else 'ids'}."
            )
        score, best, rows = max(found, key=lambda entry: entry[0])
        for other_score, other, other_rows in found:
            if other_score == score and score[0] and not np.array_equal(rows, other_rows):
                is_one = other.layer is best.layer
                choice = f"shape_id={best.name}" if is_one else f"layer={best.layer.name}"
                raise InputError(
                    f"In {self.file.name}, both {best.name} and {other.name} match the table's "
                    f"ids, and they disagree. Say which is the id: --column {choice}"
                )
        return best


def chosen_layers(file: MapFile, options: TableOptions) -> list[Layer]:
    asked = options.columns.get("layer", "").casefold()
    if len(file.layers) == 1:
        return file.layers
    if layers := [layer for layer in file.layers if asked in ("", layer.name.casefold())]:
        return layers
    names = ", ".join(layer.name for layer in file.layers) or "none"
    raise InputError(f"{file.name} has no layer{f' named {asked}' * bool(asked)}. It has: {names}.")


def with_index(frame: pl.DataFrame) -> pl.DataFrame:
    """A pandas frame's index as a column, unless it only counts the rows."""
    index = getattr(frame, "index", None)
    if index is None or (index.name is None and index.dtype.kind in "iu"):
        return frame
    return frame.reset_index(drop=index.name in frame.columns)  # type: ignore[attr-defined, no-any-return]
