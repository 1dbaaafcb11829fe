"""What the models of counts and of periods share: covariates, the field, and their checks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from foregraph.arrays import Floats, Ints
from foregraph.errors import InputError
from foregraph.learn.model import Model
from foregraph.nodes.data.encoding import (
    FeatureEncoding,
    covariate_encoder,
    encode,
    learn_encoding,
    term_names,
)
from foregraph.nodes.data.graph import Graph
from foregraph.nodes.data.node_data import NodeData
from foregraph.nodes.models.areal.posterior import Field, Sites
from foregraph.nodes.models.areal.prior import NAMES, natural
from foregraph.nodes.models.regression import independent_columns

MAX_TERMS = 200
MAX_CELLS = 50_000_000  # of the design


class Check(NamedTuple):
    """Predictions for some rows, each made without that row's own value.

    Attributes:
        pit: (rows, 2), the predicted chance of a value below the observed one, and of one no
            greater. The two differ for counts.
        log_score: for counts, the log probability of what was observed.
    """

    rows: Ints
    value: Floats
    pit: Floats
    log_score: Floats | None = None

    def coverage(self, level: float) -> Floats:
        """How much of each row's step of `pit` is in the interval (Czado et al. 2009)."""
        low, high = self.pit[:, 0], np.maximum(self.pit[:, 1], self.pit[:, 0] + 1e-12)
        inside = np.minimum(high, (1 + level) / 2) - np.maximum(low, (1 - level) / 2)
        share: Floats = np.maximum(inside, 0) / (high - low)
        return share


class Effects(NamedTuple):
    """The intercept's and each standardised term's. One that the others determine is NaN.

    With periods the terms come twice: between areas, and then within them (Mundlak 1978).
    `working` is a weighted linear regression on `design` that has about the same estimates.
    """

    estimate: Floats
    covariance: Floats
    design: Floats
    working: Sites


E = TypeVar("E")


@dataclass(kw_only=True)
class ArealModel(Model, ABC, Generic[E]):
    """A saved model keeps its covariates and variances, and learns all else from each table."""

    task: ClassVar[str] = "nodes"

    @abstractmethod
    def _fit(self, data: NodeData, encoding: FeatureEncoding, intervals: bool) -> E:
        """Set `state`, with `encoding` and the hyperparameters' `mode`, and predict."""

    @abstractmethod
    def _apply(self, data: NodeData) -> E: ...

    @abstractmethod
    def leave_one_out(self, data: NodeData) -> Check: ...

    @abstractmethod
    def check(self, data: NodeData, truth: NodeData, rows: Ints) -> Check:
        """The predictions from `data` for some of its gaps, against their values in `truth`."""

    @abstractmethod
    def effects(self, data: NodeData) -> Effects: ...

    def fit(self, data: NodeData, *, intervals: bool = True) -> Self:
        """Without `intervals`, no time is spent on the uncertainty of the variances."""
        if data.classes:
            raise InputError(f"{self.name} is a model of numbers. For classes, choose another.")
        self._last = data, self._fit(data, learn_encoding(data, self.seed), intervals)
        return self

    def predict(self, data: NodeData) -> E:
        if (len(self.state["mode"]) > 2) != (len(data.times) > 1):
            how = "without" if len(data.times) > 1 else "with"
            raise InputError(f"The saved model was fitted {how} --time. Fit a new model.")
        if not hasattr(self, "_last") or self._last[0] is not data:
            self._last = data, self._apply(data)
        return self._last[1]

    @property
    def chosen(self) -> dict[str, float | str]:
        """The hyperparameters' posterior mode, for a reader."""
        return dict(zip(NAMES, natural(self.state["mode"]).tolist(), strict=False))


def build_field(data: NodeData, encoding: FeatureEncoding, rate: float) -> Field:
    """With zeros for any term that the others determine among the rows that have values."""
    terms, periods = len(term_names(encoding)), len(data.times)
    terms = max(terms, len(encoding["terms"]))  # before any principal components
    if terms > MAX_TERMS or len(data) * (periods + 2 * terms) > MAX_CELLS:
        raise InputError(
            f"Counts and periods take up to {MAX_TERMS} features, counting each level of a "
            f"category, and rows × (periods + 2 × features) up to {MAX_CELLS:,}. Here that is "
            f"{len(data):,} × ({periods} + {2 * terms:,}). Use --covariates or --where."
        )
    features, has_value = encode(encoding, data, float), data.known | data.suppressed
    if periods > 1:
        # Areas that differ in a feature need not differ as one area does when it changes.
        panel = features.reshape(len(data) // periods, periods, terms)
        means = panel[:, has_value.reshape(-1, periods).any(axis=0)].mean(axis=1).repeat(periods, 0)
        features = np.hstack([means, features - means])
    seen = features[has_value] - features[has_value].mean(axis=0)
    is_used = np.isin(np.arange(features.shape[1]), independent_columns(seen.T @ seen))
    # A coefficient's prior is for one standard deviation, or for having a level against not.
    own = covariate_encoder(encoding).terms
    units = np.ones(terms)
    units[: len(own)] = [t.scale if t.missing or t.level is not None else 1 for t in own]
    units = np.tile(units, 1 + (periods > 1))
    return Field.of(Graph(data.adjacency), data.times, features * is_used, units, rate)


def covariate_effects(field: Field, mean: Floats, covariance: Floats, working: Sites) -> Effects:
    """From β, leaving out the periods' effects."""
    count = 1 + len(field.units)
    is_used = field.design[..., :count].any(axis=(0, 1))
    return Effects(
        np.where(is_used, mean[:count], np.nan),
        covariance[:count, :count],
        field.design[..., 1:count],
        working,
    )
