"""The default model: a discrete-time hazard, as a linear term plus a small network."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from foregraph.arrays import Floats, Ints, Tree
from foregraph.errors import check_range
from foregraph.learn.layers import init_mlp, mlp
from foregraph.learn.training import Step, in_fixed_chunks, make_step, train
from foregraph.links.data.examples import Study
from foregraph.links.data.history import TRAINING_STEPS, History, Snapshot
from foregraph.links.data.pairs import Pairs
from foregraph.links.models.base import LinkModel
from foregraph.links.models.hazard.features import PairFeatures
from foregraph.links.ranking.candidates import Candidates, Sample, sample_pairs
from foregraph.links.ranking.sampling import Screen, outcomes, unlinked_sample
from foregraph.parallel import thread_map
from foregraph.run import log

_BATCH, _ROWS_A_CALL, _PAIRS_AT_ONCE = 1024, 8192, 250_000
_OUTCOMES = TRAINING_STEPS * (TRAINING_STEPS + 1) // 2
# Likely pairs count for more in the fit, because the top of the list is what is read.
_FOCUS = 0.6
_NOISE = 0.2
_LIMIT = 8  # standard deviations, past which the network would only be extrapolating


class _Inputs:
    """A snapshot's features on a common scale, so that snapshots of any size look alike.

    Each becomes asinh(value / its usual size), standardised over the snapshot's likely pairs.
    """

    def __init__(self, describe: Callable[[Pairs], dict[str, Floats]], sample: Sample) -> None:
        self._describe, features = describe, describe(sample.pairs)
        self.names = list(features)
        # Weighted like this, the reference does not depend on what share of the pairs was drawn.
        weight = features["screen"] / sample.chance
        weight = (weight / weight.sum()).astype(np.float32)

        def scale(values: Floats) -> tuple[float, float, float]:
            # A feature that is zero throughout the sample stays zero for every pair.
            unit = 0.3 * float((np.abs(values) * weight).sum()) or np.inf
            squashed = np.arcsinh(values / unit)
            mean = float((squashed * weight).sum())
            return unit, mean, float(np.sqrt(((squashed - mean) ** 2 * weight).sum())) + 0.01

        self._scales = np.array(list(thread_map(scale, features.values())), np.float32).T[
            :, :, None
        ]
        self.sample = self._scaled(features)

    def _scaled(self, features: dict[str, Floats]) -> Floats:
        unit, mean, spread = self._scales
        x = np.empty((len(features["screen"]), len(features)), np.float32)

        def fill(start: int) -> None:
            rows = slice(start, start + _ROWS_A_CALL)
            block = np.stack([values[rows] for values in features.values()], dtype=np.float32)
            x[rows] = ((np.arcsinh(block / unit) - mean) / spread).clip(-_LIMIT, _LIMIT).T

        list(thread_map(fill, range(0, len(x), _ROWS_A_CALL)))
        return x

    def __call__(self, pairs: Pairs) -> tuple[Floats, Floats]:
        """The scaled features, (pairs, features), and the pairs' screening scores."""
        features = self._describe(pairs)
        return self._scaled(features), features["screen"]

    def select(self, x: Floats, names: list[str]) -> Floats:
        """The named features. One that this snapshot lacks, such as text, counts as average."""
        if names == self.names:
            return x
        columns = dict(zip(self.names, x.T, strict=True))
        return np.column_stack([columns.get(name, np.zeros_like(x[:, 0])) for name in names])


class _Rows(NamedTuple):
    """The training examples: a pair of a past snapshot, in one of the steps after it.

    Attributes:
        rows: each example's row of `features`.
        labels: whether it linked; the offset that undoes the sampling, so that the odds are those
            among all unlinked pairs; its step; and its outcome's number.
        levels: a starting intercept for each outcome. With these, swings in the overall rate do
            not bend the features' effects.
    """

    names: list[str]
    features: Floats
    rows: Ints
    labels: Floats
    weight: Floats
    levels: Floats


def _network(params: Tree, x: jax.Array) -> jax.Array:
    """Later steps are the first step's odds plus a correction, which weight decay keeps small."""
    outputs = mlp(params["network"], x)
    first = outputs[:, :1] + x @ params["linear"]
    return jnp.concatenate([first, first * params["fading"] + outputs[:, 1:]], axis=1)


_predict = jax.jit(_network)


def _loss(params: Tree, batch: Tree, key: jax.Array) -> jax.Array:
    x, (linked, offset, period, outcome) = batch[0], batch[1].T
    odds = (_network(params, x) * (period[:, None] == np.arange(TRAINING_STEPS))).sum(axis=1)
    level = (outcome[:, None] == np.arange(_OUTCOMES)) @ params["levels"]
    return jnp.mean(optax.sigmoid_binary_cross_entropy(odds + level + offset, linked))


@lru_cache(4)
def _updater(rate: float, updates: int, decay: float) -> tuple[optax.GradientTransformation, Step]:
    """Kept, so that the fit and its backtest compile once."""
    optimiser = optax.adamw(
        optax.warmup_cosine_decay_schedule(0, rate, updates // 8, updates),
        weight_decay=decay,
        mask=lambda params: {name: name == "network" for name in params},
    )
    return optimiser, make_step(_loss, optimiser)


@dataclass(kw_only=True)
class Hazard(LinkModel):
    """Time to first link as a survival problem, learnt from the last three snapshots.

    Attributes:
        hidden: the widths of the network's hidden layers.
        updates: how many batches of 1,024 pairs it learns from.
        shortlisted: the least number of pairs that are scored in full when all are ranked.
    """

    name = "hazard"
    hidden: tuple[int, ...] = (96,)
    updates: int = 800
    learning_rate: float = 0.012
    weight_decay: float = 0.6
    shortlisted: int = 100_000

    def _learn(self, history: History) -> dict[str, Any]:
        check_range("updates", self.updates, 1, 100_000)
        check_range("learning_rate", self.learning_rate, 0)
        check_range("shortlisted", self.shortlisted, 1, 100_000_000)
        for width in self.hidden:
            check_range("A hidden layer's width", width, 1, 4096)
        names, features, rows, labels, weight, levels = self._training_rows(history)
        rng = np.random.default_rng(self.seed)
        params = {
            "network": init_mlp(rng, [len(names), *self.hidden, TRAINING_STEPS]),
            "linear": np.zeros((len(names), 1), np.float32),
            "fading": np.ones(TRAINING_STEPS - 1, np.float32),
            "levels": levels,
        }
        params["network"][-1]["weight"] *= 0.1
        # Noise keeps the network from recognising single concepts by their exact counts.
        noise = _NOISE * rng.standard_normal((16 * _BATCH, len(names)), np.float32)

        def batches(rng: np.random.Generator) -> Iterator[Tree]:
            draws = np.repeat(
                np.arange(len(weight)), rng.multinomial(self.updates * _BATCH, weight)
            )
            for batch in rng.permutation(draws).reshape(self.updates, _BATCH):
                x, start = features.take(rows[batch], axis=0), rng.integers(len(noise) - _BATCH)
                x += noise[start : start + _BATCH]
                yield x, labels.take(batch, axis=0)

        optimiser, step = _updater(self.learning_rate, self.updates, self.weight_decay)
        trained = train(
            _loss,
            params,
            batches,
            optimiser,
            epochs=1,
            seed=self.seed,
            label="Fitting the hazard",
            step=step,
        )
        periods = int(labels[:, 2].max()) + 1
        return {"features": names, "params": trained.params, "periods": periods}

    def _training_rows(self, history: History) -> _Rows:
        names: list[str] = []
        levels, parts = np.zeros(_OUTCOMES, np.float32), []
        blocks: list[Floats] = []
        starts: dict[int, int] = {}
        for number, outcome in enumerate(outcomes(history, self.seed)):
            snapshot, linked, unlinked = outcome.snapshot, outcome.linked, outcome.unlinked
            log.info(f"Describing past pairs: {number + 1} of up to {_OUTCOMES} sets")
            inputs = self._inputs(snapshot)
            names = names or inputs.names
            key = inputs, outcome.period, len(linked.pairs)
            positives, sizes = snapshot.memo.get(key, partial(inputs, linked.pairs))
            # A snapshot's unlinked sample serves all of its outcomes, and is stored once.
            if snapshot.day not in starts:
                starts[snapshot.day] = sum(map(len, blocks))
                blocks.append(inputs.select(inputs.sample, names))
            rows = np.r_[
                sum(map(len, blocks)) + np.arange(len(sizes)),
                starts[snapshot.day] + np.flatnonzero(outcome.survived),
            ]
            blocks.append(inputs.select(positives, names))
            chance = np.r_[unlinked.chance_of(sizes), unlinked.chance[outcome.survived]]
            offset = np.log(linked.chance[0] / chance)
            is_link = np.arange(len(rows)) < len(sizes)
            levels[number] = np.log(is_link.mean() / (1 - is_link.mean())) - offset.mean()
            labels = np.column_stack(np.broadcast_arrays(is_link, offset, outcome.period, number))
            parts.append(
                (rows, labels.astype(np.float32), outcome.weight * chance.astype(float) ** _FOCUS)
            )
        rows, labels, weight = (np.concatenate(column) for column in zip(*parts, strict=True))
        return _Rows(names, np.concatenate(blocks), rows, labels, weight / weight.sum(), levels)

    def log_odds(self, snapshot: Snapshot, pairs: Pairs) -> Floats:
        state, inputs = self.state, self._inputs(snapshot)
        network = partial(_predict, jax.device_put(state["params"]))

        def score(x: Floats) -> Floats:
            return in_fixed_chunks(network, inputs.select(x, state["features"]))[
                :, : state["periods"]
            ]

        if pairs is unlinked_sample(snapshot, self.seed).pairs:
            return score(inputs.sample)
        starts = range(0, max(len(pairs), 1), _PAIRS_AT_ONCE)
        return np.concatenate(
            [score(inputs(pairs[start : start + _PAIRS_AT_ONCE])[0]) for start in starts]
        )

    def _describe(self, snapshot: Snapshot, pairs: Pairs) -> dict[str, Floats]:
        return PairFeatures.of(snapshot, self.seed)(pairs)

    def _inputs(self, snapshot: Snapshot) -> _Inputs:
        def build() -> _Inputs:
            return _Inputs(partial(self._describe, snapshot), unlinked_sample(snapshot, self.seed))

        return snapshot.memo.get((type(self), snapshot.day, snapshot.step, self.seed), build)

    def _example_features(self, study: Study, snapshot: Snapshot, pairs: Pairs) -> Floats:
        if not self.is_fitted:
            self.fit(study.history.until(study.cutoff))
        return np.column_stack([self.log_odds(snapshot, pairs), np.ones(len(pairs))])

    def shortlist(self, snapshot: Snapshot, candidates: Candidates, count: int) -> Sample:
        """Every pair that screens well, and a weighted sample of the rest to measure the loss."""
        size = max(self.shortlisted, 4 * count, 16 * snapshot.size)
        return sample_pairs(partial(Screen.of(snapshot), cubed=True), candidates, size, self.seed)
