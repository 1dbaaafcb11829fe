"""What `njsde` and `rnn` share: a mesh, and intensities and marks read from a latent state."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from foregraph.arrays import Floats
from foregraph.errors import check_range, check_whole
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.steps import Mesh, Step, Steps
from foregraph.events.models.neural import network
from foregraph.events.models.neural.base import Constants, NeuralModel
from foregraph.events.models.neural.network import Network, Outcome, Pair, State
from foregraph.events.process.likelihood import mixture_log_density
from foregraph.events.process.protocol import Memory
from foregraph.learn.layers import Array, Dense, Mlp, init_mlp, mlp

_TRAINING_NODES, _SCORING_NODES = 2, 12
# Median gaps in a unit of time. The clock u runs nearly as time does for that long, then slows.
CLOCK = 4.0
WEIGHT_PRECISION = 1.0
_LEAST_DEVIATION = 0.01


class Net(network.Net, total=False):
    network: dict[str, Any]  # an `Mlp` for each function, by name; a `Dense` cell; a start
    width: jax.Array  # of a cell of the mesh
    offset: jax.Array  # of each intensity, before its softplus
    decay_offset: jax.Array  # of each of the flow's decays, before its softplus
    no_covariates: jax.Array
    centres: jax.Array  # of the marks' Gaussians
    least_deviation: jax.Array


# (net, memory, fractions of the cell [rows, nodes]) to states [rows, nodes, size]
StateAt = Callable[[Net, State, jax.Array], jax.Array]


def cell_scale(net: Net, step: Step) -> jax.Array:
    """dt/du where each step's cell begins."""
    return jnp.exp(step.cell * net["width"])


def fraction(net: Net, memory: State, elapsed: jax.Array) -> jax.Array:
    """How much of each row's cell has passed."""
    return jnp.asarray(jnp.log1p(elapsed / memory["scale"]) / net["width"])


def jump_inputs(step: Step) -> jax.Array:
    return jnp.hstack([step.counts, step.marks, step.covariates])


def _read(net: Net, memory: State, states: jax.Array, head: str) -> jax.Array:
    covariates = jnp.repeat(memory["covariates"][:, None], states.shape[1], axis=1)
    return mlp(net["network"][head], jnp.concatenate([states, covariates], -1), jax.nn.celu)


def _rates(net: Net, memory: State, states: jax.Array) -> jax.Array:
    rates = jax.nn.softplus(_read(net, memory, states, "intensity") + net["offset"])
    return CLOCK * rates * memory["eligible"][:, None] + 1e-20


def _mixture(net: Net, memory: State, state: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    centres = net["centres"]
    parts, marks = centres.shape
    output = _read(net, memory, state, "marks").reshape(len(state), parts, 1 + 2 * marks)
    weight, shift, spread = jnp.split(output, [1, 1 + marks], axis=-1)
    deviation = jax.nn.softplus(spread - 0.5) + net["least_deviation"]
    return jax.nn.log_softmax(weight[..., 0]), centres + shift, deviation


def _integrate(
    state_at: StateAt, net: Net, memory: State, span: Pair, nodes: Any, weights: Any
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """By quadrature on the mesh's clock: the integral, and the last rates and state."""
    low, high = (fraction(net, memory, elapsed)[:, None] for elapsed in span)
    places = low + (high - low) * nodes
    states = state_at(net, memory, jnp.hstack([places, high]))
    rates = _rates(net, memory, states)
    stretch = memory["scale"][:, None] * jnp.exp(places * net["width"]) * net["width"]
    integral = (rates[:, :-1].sum(-1) * stretch * (high - low) * weights).sum(1)
    return integral, rates[:, -1], states[:, -1:]


def _total(state_at: StateAt, net: Net, memory: State, start: jax.Array, stop: jax.Array) -> Pair:
    nodes, weights = np.polynomial.legendre.leggauss(_SCORING_NODES)
    integral, rates, _ = _integrate(
        state_at, net, memory, (start, stop), (nodes + 1) / 2, weights / 2
    )
    return integral, rates.sum(1)


def _latent(state_at: StateAt, net: Net, memory: State, elapsed: jax.Array) -> jax.Array:
    return state_at(net, memory, fraction(net, memory, elapsed)[:, None])[:, 0]


def _loss(
    state_at: StateAt, net: Net, memory: State, outcome: Outcome, key: jax.Array
) -> jax.Array:
    # Random nodes keep the integral unbiased, so that the network has no fixed ones to dodge.
    jitter = jax.random.uniform(key, (len(outcome.counts), 1))
    nodes = (jnp.arange(_TRAINING_NODES) + jitter) / _TRAINING_NODES
    span = outcome.risk_from, outcome.risk_to
    integral, rates, state = _integrate(state_at, net, memory, span, nodes, 1 / _TRAINING_NODES)
    terms = integral - (outcome.counts * jnp.log(rates)).sum(1)
    if outcome.marks.size:
        weight, mean, deviation = (part[:, None] for part in _mixture(net, memory, state))
        is_real = jnp.arange(outcome.marks.shape[1]) < outcome.ties[:, None]
        terms -= (mixture_log_density(weight, mean, deviation, outcome.marks) * is_real).sum(1)
    return jnp.mean(terms * outcome.is_training)


def latent_network(
    begin: Callable[..., State], jump: Callable[..., State], state_at: StateAt
) -> Network:
    """The network whose intensities are softplus(L(state))."""
    latent = partial(_latent, state_at)

    def log_shares(net: Net, memory: State, elapsed: jax.Array, calendar: jax.Array) -> jax.Array:
        rates = _rates(net, memory, latent(net, memory, elapsed)[:, None])[:, 0]
        return jnp.log(rates / rates.sum(1, keepdims=True))

    return Network(
        begin, jump, partial(_total, state_at), log_shares, latent, partial(_loss, state_at)
    )


def _mark_mixture(net: Net, memory: State, state: jax.Array) -> tuple[jax.Array, ...]:
    return _mixture(net, memory, state[:, None])


@dataclass(kw_only=True)
class LatentModel(NeuralModel):
    """The unit of time is four median gaps, and the mesh's clock is u = log(1 + t).

    Attributes:
        latent_size: the size of the state. By default it is the number of types, within 20 to 64,
            because the state must be able to hold which of them came.
        hidden_size: the width of each network's hidden layers. By default the same, from 32.
        hidden_layers: how many each network has.
        components: the Gaussians in the mixture for real-valued marks.
        mesh_steps: the mesh's cells in one unit of u.
    """

    takes_marks: ClassVar[bool] = True
    latent_size: int | None = None
    hidden_size: int | None = None
    hidden_layers: int = 1
    components: int = 16
    mesh_steps: int = 6

    @property
    def mesh(self) -> Mesh:
        return Mesh(self.unit, 1 / self.mesh_steps)

    def mark_mixture(self, memory: Memory, elapsed: Floats) -> tuple[Floats, Floats, Floats]:
        weight, mean, deviation = self._call(_mark_mixture, memory, self.latent(memory, elapsed))
        return weight, mean, deviation

    def _constants(self) -> Constants:
        return super()._constants() | {"width": np.float32(1 / self.mesh_steps)}

    def _default_updates(self, steps: int) -> float:
        return float(np.clip(12.5 * np.sqrt(steps), 400, 6000))

    def _sizes(self, encoding: Encoding) -> tuple[int, int]:
        """Of the state, and of a hidden layer."""
        if self.latent_size is not None:
            check_whole("latent_size", self.latent_size, 4, 1024)
        if self.hidden_size is not None:
            check_whole("hidden_size", self.hidden_size, 1, 4096)
        usual = int(np.clip(len(encoding.types), 20, 64))
        return self.latent_size or usual, self.hidden_size or max(usual, 32)

    def _layers(self, rng: np.random.Generator, inputs: int, hidden: int, outputs: int) -> Mlp:
        layers = init_mlp(rng, [inputs, *[hidden] * self.hidden_layers, outputs])
        layers[-1]["weight"] *= 0.3
        return layers

    def _read_outs(
        self, steps: Steps, encoding: Encoding, rng: np.random.Generator
    ) -> tuple[dict[str, Array | Dense | Mlp], Constants]:
        """The weights and constants that turn a state into intensities and marks."""
        size, hidden = self._sizes(encoding)
        check_range("hidden_layers", self.hidden_layers, 0, 8)
        check_range("components", self.components, 1, 256)
        check_range("mesh_steps", self.mesh_steps, 1, 256)
        unit = CLOCK * float(np.median(steps.gaps()))
        counts = np.bincount(steps.outcomes()[1], steps.outcome_weights, encoding.slots) + 0.1
        rates = counts / steps.exposure.sum() * unit / CLOCK
        inputs = size + len(encoding.terms)
        weights: dict[str, Array | Dense | Mlp] = {}
        weights["intensity"] = self._layers(rng, inputs, hidden, encoding.slots)
        constants = {
            "unit": unit,
            "offset": rates + np.log(-np.expm1(-rates)),  # softplus gives the average rates
            "no_covariates": np.zeros(len(encoding.terms)),
        }
        if encoding.marks:
            marks = steps.event_marks
            weights["marks"] = self._layers(
                rng, inputs, hidden, self.components * (1 + 2 * marks.shape[1])
            )
            constants["centres"] = marks[rng.integers(len(marks), size=self.components)]
            # A Gaussian much narrower than a mark's rounding would have an unbounded density.
            rounding = [np.median(np.diff(np.unique(m))) if np.ptp(m) else 1 for m in marks.T]
            constants["least_deviation"] = np.maximum(_LEAST_DEVIATION, np.divide(rounding, 2))
        return weights, constants
