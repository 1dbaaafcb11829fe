"""Unordered pairs of concepts."""

from dataclasses import dataclass

import numpy as np

from foregraph.arrays import Bools, Ints
from foregraph.corpus.features.dated import Edges


@dataclass(frozen=True)
class Pairs:
    """Pairs of concept numbers, with u > v."""

    u: Ints
    v: Ints

    @classmethod
    def of(cls, first: Ints, second: Ints) -> "Pairs":
        ends = np.maximum(first, second), np.minimum(first, second)
        return cls(*(end.astype(np.int32) for end in ends))

    @classmethod
    def of_edges(cls, links: Edges) -> "Pairs":
        return cls(links.source, links.target)

    @classmethod
    def from_keys(cls, keys: Ints) -> "Pairs":
        return cls((keys >> 32).astype(np.int32), (keys & 0xFFFFFFFF).astype(np.int32))

    @property
    def keys(self) -> Ints:
        """One number a pair."""
        return self.u.astype(np.int64) << 32 | self.v

    def __len__(self) -> int:
        return len(self.u)

    def __getitem__(self, rows: Ints | Bools | slice) -> "Pairs":
        return Pairs(self.u[rows], self.v[rows])

    def isin(self, other: "Pairs") -> Bools:
        if not len(other):
            return np.zeros(len(self), bool)
        keys, sought = np.sort(other.keys), self.keys
        found: Bools = keys[np.searchsorted(keys[:-1], sought)] == sought
        return found

    def join(self, first: Bools, second: Bools) -> Bools:
        """Which pairs have one end in each of two sets of concepts, either way round."""
        return (first[self.u] & second[self.v]) | (first[self.v] & second[self.u])

    def __add__(self, other: "Pairs") -> "Pairs":
        return Pairs(np.concatenate([self.u, other.u]), np.concatenate([self.v, other.v]))
