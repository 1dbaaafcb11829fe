"""What a model sees: standardised features, and only the labels that it may use."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from foregraph.arrays import Bools, Floats
from foregraph.nodes.data.graph import Graph

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Problem:
    """Numbers and classes take one form: a target with a row a node, here called `labels`.

    Attributes:
        features: (nodes, terms).
        values: as in `NodeData.target`, with NaN wherever the model may not look.
        classes: how many there are; 0 if the target is a number.
        centre, scale: a number is standardised with these.
        coordinates: as in `NodeData`.
    """

    graph: Graph
    features: Floats
    values: Floats
    classes: int = 0
    centre: float = 0.0
    scale: float = 1.0
    coordinates: Floats | None = None
    _derived: dict[str, tuple[Hashable, Any]] = field(default_factory=dict)

    @cached_property
    def known(self) -> Bools:
        return ~np.isnan(self.values)

    @property
    def labels(self) -> Floats:
        """(known nodes, 1) standardised numbers, or (known nodes, classes) indicators."""
        return self.as_labels(self.values[self.known])

    def as_labels(self, values: Floats) -> Floats:
        if self.classes:
            return np.asarray(values[:, None] == np.arange(self.classes), self.features.dtype)
        return ((values[:, None] - self.centre) / self.scale).astype(self.features.dtype)

    def as_values(self, prediction: Floats) -> Floats:
        """Numbers in the target's units, or the likeliest classes."""
        if self.classes:
            return np.asarray(prediction.argmax(axis=1), float)
        return np.asarray(self.centre + self.scale * prediction[:, 0].astype(float))

    def in_units(self, standard: Floats) -> Floats:
        """A standardised number for each node, in the target's units. Known ones are exact."""
        return np.where(self.known, self.values, self.centre + self.scale * standard)

    def on_known(self, rows: Floats) -> Floats:
        """A row for every node: these for the known nodes, and zeros for the rest."""
        full = np.zeros((self.graph.size, rows.shape[1]), rows.dtype)
        full[self.known] = rows
        return full

    def errors(self, prediction: Floats) -> Floats:
        """Label minus prediction on the known nodes, and zero on the rest."""
        return self.on_known(self.labels - prediction[self.known])

    def hiding(self, hidden: Bools) -> Self:
        return replace(self, values=np.where(hidden, np.nan, self.values))

    def derived(self, name: str, version: Hashable, compute: Callable[[], T]) -> T:
        """Something computed without labels, which all folds share. The last version is kept."""
        if name not in self._derived or self._derived[name][0] != version:
            self._derived.pop(name, None)
            self._derived[name] = version, compute()
        found: T = self._derived[name][1]
        return found

    def forget(self, name: str) -> None:
        del self._derived[name]

    @cached_property
    def cut_off(self) -> Bools:
        """Islands and unlabelled components."""
        return self.graph.cut_off_from(self.known)

    @cached_property
    def remoteness(self) -> Floats:
        """The log of the steps that a random walk expects to take before it meets a label.

        Unlike a count of hops, it tells a node ringed by labels from one with a single labelled
        neighbour. Steps are discounted, so it never exceeds log 1000.
        """
        discount = 0.999
        reach = self.graph.extend(np.ones(self.graph.size), self.known, discount, "row")
        remoteness: Floats = np.log(np.maximum((1 - reach) / (1 - discount), 1))
        return remoteness
