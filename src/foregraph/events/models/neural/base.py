"""What the neural models share: training with validation, and an `EventModel`'s calls."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, TypedDict, cast

import jax
import numpy as np

from foregraph.arrays import Floats, Ints
from foregraph.errors import check_range, check_whole
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import Histories
from foregraph.events.data.steps import Step, Steps
from foregraph.events.models.base import EventModel
from foregraph.events.models.neural.network import (
    Net,
    Network,
    by_rows,
    compiled,
    compiled_scan,
    in_units,
    packed_sequences,
    single,
)
from foregraph.events.models.neural.truncated_bptt import Batch, Batches, trainer
from foregraph.events.models.neural.weights import (
    Blocks,
    Layout,
    Weights,
    optimiser,
    pack,
    pack_prior,
)
from foregraph.events.process.likelihood import score_histories
from foregraph.events.process.protocol import Memory
from foregraph.learn.layers import Array
from foregraph.learn.training import train
from foregraph.parallel import stop_if_cancelled

_FEW_STEPS = 10_000
_MOST_LANE_CELLS = 2**20  # lanes × the widest layer, which sets the memory of a batch
_VALIDATION_SHARE, _MOST_VALIDATION_EVENTS = 0.12, 10_000
# Added to the log-likelihood at each check, so that luck does not pick weights still in motion.
_LATER_EPOCH_BONUS = 0.5
_CHECKS = 10  # times that a fit is scored on its validation data

# Scales and knots drawn from the training data. Each network's `Net` lists its own.
Constants = dict[str, Any]


class NeuralState(TypedDict):
    weights: Weights
    constants: Constants


@dataclass(kw_only=True)
class NeuralModel(EventModel):
    """Trained by Adam with a cosine decay; the best weights on validation data are kept.

    Attributes:
        updates: the number of gradient steps. By default it grows with the data.
        lanes: a batch is 32 consecutive steps in each of so many places: by default 32, or 8
            for small data.
    """

    network: ClassVar[Network]
    least_events: ClassVar[int] = 20
    updates: int | None = None
    lanes: int | None = None
    learning_rate: float = 0.01

    @abstractmethod
    def _initial(
        self, steps: Steps, encoding: Encoding, rng: np.random.Generator
    ) -> tuple[Blocks, Constants]:
        """A tree of `Block`s of weights, and constants, for steps without a mesh."""

    @abstractmethod
    def _default_updates(self, steps: int) -> float:
        """How long to train on so many steps."""

    def _validate(self, histories: Histories) -> tuple[float, Constants]:
        """The present weights' score, and any constants that were chosen to reach it."""
        return score_histories(self, histories).log_likelihood, {}

    def calendar(self, time: Floats) -> Ints:
        """[times, any]: the network's features of the date."""
        return np.zeros((len(time), 0), np.int32)

    def _learn(self, histories: Histories, encoding: Encoding) -> NeuralState:
        check_range("learning_rate", self.learning_rate, 0)
        for name, value in ("lanes", self.lanes), ("updates", self.updates):
            if value is not None:
                check_whole(name, value, 1)
        rng = np.random.default_rng(self.seed)
        tree, constants = self._initial(Steps.of(histories, encoding), encoding, rng)
        widest = max(size for shape in Layout.of(tree).shapes for size in shape)
        check_range("lanes", self.lanes or 1, 1, max(_MOST_LANE_CELLS // widest, 32))
        trial = copy(self)  # so that a fit that fails leaves this model as it was
        start = {"weights": Layout.of(tree).unpack(pack(tree, "start")), "constants": constants}
        trial.state = {"encoding": encoding.to_state(), **start}
        return trial._train(histories, tree)

    def _train(self, histories: Histories, tree: Blocks) -> NeuralState:
        start, layout, held = self.state, Layout.of(tree), self.validation_part(histories)
        data = self._batches(histories, held)
        updates = self.updates or self._default_updates(len(data.steps))
        checks = min(_CHECKS, math.ceil(updates / 50))
        each = math.ceil(updates / checks)
        # On a device from the start, as their successors will be, or the update compiles twice.
        on_device = partial(jax.device_put, device=jax.devices()[0])
        given = on_device((self._constants(), pack_prior(tree), np.float32(1 / len(data.steps))))
        kept: dict[str, Any] = {"memory": self._first_memory(data), "choices": []}

        def batches(_: np.random.Generator) -> Iterator[Batch]:
            carried = jax.tree.map(jax.new_ref, on_device(kept["memory"]))
            done = each * (len(kept["choices"]) - 1)
            for batch in range(done, done + each):
                stop_if_cancelled()
                yield given, carried, *data[batch]
            kept["memory"] = {name: np.array(jax.freeze(ref)) for name, ref in carried.items()}

        def score(vector: Array) -> float:
            if not kept["choices"]:  # untrained weights are no candidate
                kept["choices"].append({})
                return -math.inf
            self.state = start | {"weights": layout.unpack(np.asarray(vector))}
            value, chosen = self._validate(held)
            kept["choices"].append(chosen)
            return value + _LATER_EPOCH_BONUS * len(kept["choices"])

        loss, step = trainer(self.network, layout)
        trained = train(
            loss,
            pack(tree, "start"),
            batches,
            optimiser(
                self.learning_rate * pack(tree, "multiplier"), np.array(each * checks, np.float32)
            ),
            epochs=checks,
            seed=self.seed,
            score=score,
            label=f"Training {self.name}",
            identity=(self.settings, start["constants"], vars(data.steps), data.outcomes),
            kept=kept,
            step=step,
        )
        constants = start["constants"] | kept["choices"][trained.best_epoch]
        return {"weights": layout.unpack(trained.params), "constants": constants}

    def validation_part(self, histories: Histories) -> Histories:
        """What the network is evaluated on and not trained on."""
        split = histories.hold_out(_VALIDATION_SHARE, _MOST_VALIDATION_EVENTS, self.seed)
        return histories.held_part(split)

    def _batches(self, histories: Histories, held: Histories) -> Batches:
        steps, held_from = self.steps(histories), np.full(len(histories), np.inf)
        held_from[np.searchsorted(histories.ids, held.ids)] = held.scored_from
        is_training = steps.time + steps.length <= held_from[steps.sequence]
        count = self.lanes or (32 if len(steps) > _FEW_STEPS else 8)
        return Batches(steps, count, is_training, self.calendar, self.unit)

    def _first_memory(self, data: Batches) -> Memory:
        """A lane forgets its false start when its sequence ends, which a long one never does."""
        steps, count = data.steps, len(data.starts)
        if np.diff(steps.bounds).max() * count < len(steps):
            return self.begin(count)
        return self.memory_after(steps, np.maximum(data.starts - 1, 0))

    @property
    def unit(self) -> float:
        return float(self.state["constants"]["unit"])

    def _constants(self) -> Constants:
        stored = {name: np.asarray(value) for name, value in self.state["constants"].items()}
        return single(stored | {"all_eligible": np.ones(self.encoding.slots, bool)})

    @property
    def net(self) -> Net:
        """The weights and constants, put on the device once for each state."""
        if getattr(self, "_net_of", None) is not self.state:
            self._net = jax.device_put(self._constants() | self.state["weights"])
            self._net_of = self.state
        return cast(Net, self._net)

    def _call(self, function: Callable[..., object], *arguments: object) -> Any:
        return by_rows(function, self.net, *arguments)

    def begin(self, count: int) -> Memory:
        empty = jax.device_get(compiled(self.network.empty)(self.net))
        return {name: np.repeat(part[None], count, axis=0) for name, part in empty.items()}

    def advance(self, memory: Memory, step: Step) -> Memory:
        after: Memory = self._call(self.network.advance, memory, in_units(step, self.unit))
        return after

    def track(self, steps: Steps) -> Iterator[tuple[Ints, Memory]]:
        lanes = packed_sequences(steps)
        memory = jax.device_put(self.begin(lanes.shape[2]))
        for rows in lanes:
            inputs = in_units(steps[np.maximum(rows, 0)], self.unit)
            memory, every = compiled_scan(self.network, self.net, memory, inputs)
            real = rows.ravel() >= 0
            yield rows.ravel()[real], {k: np.asarray(part)[real] for k, part in every.items()}

    def total(self, curve: Memory, start: Floats, stop: Floats) -> tuple[Floats, Floats]:
        integral, rate = self._call(self.network.total, curve, start / self.unit, stop / self.unit)
        return integral.astype(float), rate.astype(float) / self.unit

    def shares(self, memory: Memory, elapsed: Floats, time: Floats) -> Floats:
        arguments = memory, elapsed / self.unit, self.calendar(time)
        shares: Floats = np.exp(self._call(self.network.log_shares, *arguments), dtype=float)
        return shares

    def latent(self, memory: Memory, elapsed: Floats) -> Floats:
        state: Floats = self._call(self.network.latent, memory, elapsed / self.unit)
        return state
