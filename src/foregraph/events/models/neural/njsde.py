"""The talk's model: a neural ODE whose state jumps at each event."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from foregraph.events.data.encoding import Encoding
from foregraph.events.data.steps import Step, Steps
from foregraph.events.models.neural.base import Constants
from foregraph.events.models.neural.latent import (
    CLOCK,
    WEIGHT_PRECISION,
    LatentModel,
    Net,
    cell_scale,
    fraction,
    jump_inputs,
    latent_network,
)
from foregraph.events.models.neural.network import Network, Outcome, State
from foregraph.events.models.neural.runge_kutta import dense_output, rk4_step
from foregraph.events.models.neural.weights import Blocks, blocks
from foregraph.learn.layers import mlp

# Fixed steps are accurate only while the flow is slow beside them, so its speed is bounded.
_FASTEST = 2.0
_SMOOTHING = 0.03  # ten times as much keeps the flow from learning a sharp delay
_FIRST_DECAYS = 0.02, 2.0  # in a median gap


def _network(net: Net, name: str, *inputs: jax.Array) -> jax.Array:
    return mlp(net["network"][name], jnp.hstack(inputs), jax.nn.celu)


def _parts(net: Net, state: jax.Array) -> list[jax.Array]:
    return jnp.split(state, [len(net["network"]["start"])], axis=-1)


def _turning(net: Net, c: jax.Array, h: jax.Array) -> jax.Array:
    """dc/du in a median gap. It is at right angles to c, which so keeps its length."""
    v = _FASTEST * jnp.tanh(_network(net, "flow", c, h) / _FASTEST)
    return v - (v * c).sum(1, keepdims=True) / (c * c).sum(1, keepdims=True) * c


def _solve(net: Net, c: jax.Array, h: jax.Array) -> State:
    """One cell. The solver follows the exponent of h's decay, so no rate is too fast for it."""

    def field(state: jax.Array) -> jax.Array:
        now, exponent = _parts(net, state)
        decay = jax.nn.softplus(_network(net, "decay", now) + net["decay_offset"])
        return jnp.hstack([_turning(net, now, h * jnp.exp(-exponent)), decay])

    return {"cubic": rk4_step(field, jnp.hstack([c, 0 * h]), CLOCK * net["width"]), "jumped": h}


def _solve_as_in_0_2(net: Net, c: jax.Array, h: jax.Array) -> State:
    """Models of version 0.2.0 have a bounded decay, and no `decay_offset`."""

    def field(state: jax.Array) -> jax.Array:
        now, memory = _parts(net, state)
        decay = _FASTEST * jax.nn.sigmoid(_network(net, "decay", now) - 1)
        return jnp.hstack([_turning(net, now, memory), -decay * memory])

    return {"cubic": rk4_step(field, jnp.hstack([c, h]), CLOCK * net["width"]), "jumped": h}


def _begin(net: Net) -> State:
    weights = net["network"]
    h = jnp.zeros_like(weights["jump"][-1]["bias"])
    state = jnp.concatenate([weights["start"], h])
    cubic = jnp.zeros((4, len(state))).at[0].set(state)
    return {"cubic": cubic, "jumped": h, "scale": jnp.ones(()), "covariates": net["no_covariates"]}


def _jump(net: Net, memory: State, step: Step) -> State:
    passed = fraction(net, memory, step.elapsed)[:, None]
    c, h = _parts(net, _state_at(net, memory, passed)[:, 0])
    h += _network(net, "jump", c, jump_inputs(step)) * step.counts.any(1, keepdims=True)
    # Put c back on its sphere, or the solver's drift would build up over a long sequence.
    c *= jnp.linalg.norm(net["network"]["start"]) * jax.lax.rsqrt((c * c).sum(1, keepdims=True))
    solved = (_solve if "decay_offset" in net else _solve_as_in_0_2)(net, c, h)
    return solved | {"scale": cell_scale(net, step), "covariates": step.covariates}


def _state_at(net: Net, memory: State, fractions: jax.Array) -> jax.Array:
    state = dense_output(memory["cubic"][:, None], fractions)
    if "decay_offset" not in net:
        return state
    c, exponent = _parts(net, state)
    return jnp.concatenate([c, memory["jumped"][:, None] * jnp.exp(-jnp.maximum(exponent, 0))], -1)


_PLAIN = latent_network(_begin, _jump, _state_at)


def _loss(net: Net, memory: State, outcome: Outcome, key: jax.Array) -> jax.Array:
    # Unchecked, training puts the solver's error to use, and a finer solver finds another model.
    roughness = jnp.square(memory["cubic"][:, 3]).sum(1).mean()
    return _PLAIN.loss(net, memory, outcome, key) + _SMOOTHING * roughness


@dataclass(kw_only=True)
class NeuralJumpSDE(LatentModel):
    """The Neural Jump SDE (Jia and Benson, NeurIPS 2019).

    A latent state z = (c, h) flows between events and jumps at each.
    With v = F(c, h), dc/du = v - (v·c / |c|²) c and dh/du = -softplus(G(c)) ⊙ h. An event
    with mark k adds W(c, k) to h, and λ = softplus(L(z)). Real-valued marks follow a mixture of
    Gaussians read from z. F, G, W and L are CELU networks. Each cell of the mesh is one Runge-Kutta
    step.

    >>> model = NeuralJumpSDE(mesh_steps=12)  # for `events.fit(..., model=model)`
    >>> model.name, model.settings["mesh_steps"]
    ('njsde', 12)
    """

    name: ClassVar[str] = "njsde"
    network: ClassVar[Network] = replace(_PLAIN, loss=_loss, solves_ode=True)
    learning_rate: float = 0.02

    def refined(self) -> Self:
        finer = replace(self, mesh_steps=4 * self.mesh_steps)
        finer.state = self.state
        return finer

    def _initial(
        self, steps: Steps, encoding: Encoding, rng: np.random.Generator
    ) -> tuple[Blocks, Constants]:
        weights, constants = self._read_outs(steps, encoding, rng)
        size, hidden = self._sizes(encoding)
        internal, remembered = size // 2, size - size // 2
        width = encoding.slots + len(encoding.marks) + len(encoding.terms)
        weights |= {
            "start": rng.normal(0, 0.5, internal).astype(np.float32),
            "flow": self._layers(rng, size, hidden, internal),
            "decay": self._layers(rng, internal, hidden, remembered),
            "jump": self._layers(rng, internal + width, hidden, remembered),
        }
        # Each part of the memory starts with its own time scale.
        constants["decay_offset"] = np.log(np.expm1(np.geomspace(*_FIRST_DECAYS, remembered)))
        return {"network": blocks(weights, precision=WEIGHT_PRECISION)}, constants
