"""The node table's target as arrays, and the features that may be used to predict it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from foregraph.arrays import Bools, Floats
from foregraph.errors import InputError
from foregraph.nodes.data import derived
from foregraph.nodes.data.bounds import UNBOUNDED, Bounds
from foregraph.nodes.data.counts import Counts, count_options
from foregraph.tables.covariates import Values
from foregraph.tables.table import Table
from foregraph.wording import abridged


@dataclass(frozen=True)
class Target:
    """In the order of the table's rows. `values` is NaN unless the value is known exactly."""

    name: str
    values: Floats
    classes: list[str] = field(default_factory=list)
    bounds: Bounds = UNBOUNDED
    counts: Counts | None = None

    @property
    def has_value(self) -> Bools:
        """Exactly, or within a range."""
        known = ~np.isnan(self.values)
        return known | ~np.isnan(self.counts.censored[:, 0]) if self.counts else known

    def check_labels(self, table: Table) -> None:
        """Refuse a target from which nothing can be learnt."""
        if not self.has_value.any():
            raise InputError(
                f"{table.name} has no labels: {self.name} is blank in every row. Fill it in for "
                "the nodes where it is known, or apply a saved model with --model."
            )

    def beside_counts(self, table: Table, candidates: Sequence[str]) -> list[str]:
        """The columns whose names or marks show that they are statistics of the same counts."""
        return [
            name
            for name in (candidates if self.counts else ())
            if derived.is_statistic_of_count(name)
            or table.frame[name].str.contains("(?i)^suppressed$").any()
        ]

    def leaks(self, table: Table, features: dict[str, Values]) -> list[str]:
        """The features whose values show that they are the target in another form."""
        if self.counts:
            return derived.made_from_counts(features, self.values, self.counts.exposure)
        return [] if self.classes else [*derived.numerators(features, self.values)]

    def leak_note(self, table: Table, leaks: Sequence[str], chosen: Collection[str]) -> str:
        """Say that these are left out, unless the user asked for one."""
        what = "is computed from" if self.counts else "is the numerator of"
        if asked := [name for name in leaks if name in chosen]:
            raise InputError(f"{asked[0]} {what} {self.name}, so it cannot be a covariate.")
        if self.counts:
            return f"Statistics of the counts are not used as covariates: {abridged(leaks)}."
        return (
            f"{leaks[0]} {what} {self.name}, so it is not used. To allow for small counts being "
            f"noisy, give {count_options(table, leaks[0], is_count=True)}."
        )
