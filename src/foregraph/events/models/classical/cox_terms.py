"""A Cox model's formula: which covariates are strata, and which interact."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from foregraph.arrays import Floats, Ints
from foregraph.errors import InputError
from foregraph.events.data.encoding import Encoding
from foregraph.wording import abridged

EVENT_NUMBER = "event-number"


def interacting(interaction: object) -> list[str]:
    names = [name.strip() for name in str(interaction).split(":")]
    if len(names) != 2 or not all(names) or names[0] == names[1] or EVENT_NUMBER in names:
        raise InputError(f"An interaction names two covariates, as arm:sex; got {interaction!r}.")
    return names


@dataclass(frozen=True)
class CoxTerms:
    """Positions among an encoding's terms.

    Attributes:
        products: for each column of the design, one term or the two that it multiplies.
    """

    encoding: Encoding
    stratifying: list[int]
    products: list[tuple[int, ...]]

    @classmethod
    def of(cls, encoding: Encoding, strata: Sequence[str], interactions: Sequence[str]) -> Self:
        pairs = [interacting(interaction) for interaction in interactions]
        for name in {*strata, *(n for pair in pairs for n in pair)} - {EVENT_NUMBER}:
            if name not in encoding.levels:
                known = abridged(list(encoding.levels)) or "there are none"
                raise InputError(f"{name} is not among the covariates ({known}). Add it to them.")
        terms = list(enumerate(encoding.terms))
        stratifying = [i for i, t in terms if t.covariate in strata and not t.no_event_yet]
        products: list[tuple[int, ...]] = [(i,) for i, _ in terms if i not in stratifying]
        measured = [(i, t.covariate) for i, t in terms if not (t.missing or t.no_event_yet)]
        for pair in pairs:
            sides = ([i for i, name in measured if name == own] for own in pair)
            products += [both for both in product(*sides) if not {both, both[::-1]} & {*products}]
        return cls(encoding, stratifying, products)

    def design(self, covariates: Floats) -> Floats:
        design = covariates[:, [own[0] for own in self.products]]
        for column, own in enumerate(self.products):
            if len(own) == 2:
                design[:, column] *= covariates[:, own[1]]
        return design

    def _joined(self, attribute: str) -> list[str]:
        terms = self.encoding.terms
        return [":".join(getattr(terms[i], attribute) for i in own) for own in self.products]

    @property
    def labels(self) -> list[str]:
        return self._joined("label")

    @property
    def columns_by_name(self) -> dict[str, Ints]:
        """The design's columns that belong to each covariate or interaction."""
        names = np.array(self._joined("covariate"))
        return {name: np.flatnonzero(names == name) for name in dict.fromkeys(names.tolist())}

    @property
    def to_units(self) -> Floats:
        """The matrix that turns effects into those of the table's own values, as R gives them.

        The effect of one of two interacting covariates is then that where the other is 0, or at
        its reference level.
        """
        terms, place = self.encoding.terms, {own: i for i, own in enumerate(self.products)}
        scales = np.array([np.prod([terms[i].scale for i in own]) for own in self.products])
        matrix = np.diag(1 / scales)
        for column, own in enumerate(self.products):
            for one, other in [own, own[::-1]] if len(own) == 2 else []:
                if (one,) in place:
                    matrix[place[one,], column] = -terms[other].centre / scales[column]
        return matrix
