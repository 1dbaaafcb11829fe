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
_SMOOTHING = 0.3


def _network(net: Net, name: str, *inputs: jax.Array) -> jax.Array:
    return mlp(net["network"][name], jnp.hstack(inputs), jax.nn.celu)


def flow(net: Net, state: jax.Array) -> jax.Array:
    """The flow in a median gap. The internal state c keeps its length, and the memory h decays."""
    c, h = jnp.split(state, [len(net["network"]["start"])], axis=1)
    v = _FASTEST * jnp.tanh(_network(net, "flow", state) / _FASTEST)
    along = (v * c).sum(1, keepdims=True) / (c * c).sum(1, keepdims=True)
    decay = _FASTEST * jax.nn.sigmoid(_network(net, "decay", c) - 1)
    return jnp.hstack([v - along * c, -decay * h])


def _begin(net: Net) -> State:
    weights = net["network"]
    state = jnp.concatenate([weights["start"], jnp.zeros_like(weights["jump"][-1]["bias"])])
    cubic = jnp.zeros((4, len(state))).at[0].set(state)
    return {"cubic": cubic, "scale": jnp.ones(()), "covariates": net["no_covariates"]}


def _jump(net: Net, memory: State, step: Step) -> State:
    state = dense_output(memory["cubic"], fraction(net, memory, step.elapsed))
    c, h = jnp.split(state, [len(net["network"]["start"])], axis=1)
    h += _network(net, "jump", c, jump_inputs(step)) * step.counts.any(1, keepdims=True)
    # Put c back on its sphere, or the solver's drift would build up over a long sequence.
    c *= jnp.linalg.norm(net["network"]["start"]) * jax.lax.rsqrt((c * c).sum(1, keepdims=True))
    cubic = rk4_step(lambda z: flow(net, z), jnp.hstack([c, h]), CLOCK * net["width"])
    return {"cubic": cubic, "scale": cell_scale(net, step), "covariates": step.covariates}


def _state_at(net: Net, memory: State, fractions: jax.Array) -> jax.Array:
    return dense_output(memory["cubic"][:, None], fractions)


_PLAIN = latent_network(_begin, _jump, _state_at)


def _loss(net: Net, memory: State, outcome: Outcome, key: jax.Array) -> jax.Array:
    # Unchecked, training puts the solver's error to use, and a finer solver finds another model.
    roughness = jnp.square(memory["cubic"][:, 3]).sum(1).mean()
    return _PLAIN.loss(net, memory, outcome, key) + _SMOOTHING * roughness


@dataclass(kw_only=True)
class NeuralJumpSDE(LatentModel):
    """The Neural Jump SDE (Jia and Benson, NeurIPS 2019).

    A latent state z = (c, h) flows between events and jumps at each.
    With v = F(c, h), dc/du = v - (v·c / |c|²) c and dh/du = -G(c) ⊙ h. An event with mark k adds
    W(c, k) to h, and λ = softplus(L(z)). Real-valued marks follow a mixture of Gaussians read from
    z. F, G, W and L are CELU networks. Each cell of the mesh is one Runge-Kutta step.

    >>> model = NeuralJumpSDE(mesh_steps=12)  # for `events.fit(..., model=model)`
    >>> model.name, model.settings["mesh_steps"]
    ('njsde', 12)
    """

    name: ClassVar[str] = "njsde"
    network: ClassVar[Network] = replace(_PLAIN, loss=_loss, solves_ode=True)

    def refined(self) -> Self:
        finer = replace(self, mesh_steps=4 * self.mesh_steps)
        finer.state = self.state
        return finer

    def _initial(
        self, steps: Steps, encoding: Encoding, rng: np.random.Generator
    ) -> tuple[Blocks, Constants]:
        weights, constants = self._read_outs(steps, encoding, rng)
        internal = self.latent_size // 2
        remembered = self.latent_size - internal
        width = encoding.slots + len(encoding.marks) + len(encoding.terms)
        weights |= {
            "start": rng.normal(0, 0.5, internal).astype(np.float32),
            "flow": self._layers(rng, self.latent_size, internal),
            "decay": self._layers(rng, internal, remembered),
            "jump": self._layers(rng, internal + width, remembered),
        }
        return {"network": blocks(weights, precision=WEIGHT_PRECISION)}, constants
