"""The talk's baseline: a recurrent network with no dynamics between its steps."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from foregraph.events.data.encoding import Encoding
from foregraph.events.data.steps import Step, Steps
from foregraph.events.models.neural.base import Constants
from foregraph.events.models.neural.latent import (
    WEIGHT_PRECISION,
    LatentModel,
    Net,
    cell_scale,
    fraction,
    jump_inputs,
    latent_network,
)
from foregraph.events.models.neural.network import Network, State
from foregraph.events.models.neural.weights import Blocks, blocks
from foregraph.learn.layers import dense, init_dense


def _begin(net: Net) -> State:
    state = jnp.zeros_like(net["network"]["cell"]["bias"])
    return {"state": state, "scale": jnp.ones(()), "covariates": net["no_covariates"]}


def _jump(net: Net, memory: State, step: Step) -> State:
    passed = fraction(net, memory, step.elapsed)[:, None]
    inputs = jnp.hstack([memory["state"], passed, jump_inputs(step)])
    state = jnp.tanh(dense(net["network"]["cell"], inputs))
    return {"state": state, "scale": cell_scale(net, step), "covariates": step.covariates}


def _state_at(net: Net, memory: State, fractions: jax.Array) -> jax.Array:
    return jnp.repeat(memory["state"][:, None], fractions.shape[1], axis=1)


@dataclass(kw_only=True)
class RNN(LatentModel):
    """An Elman network (Elman 1990, Cognitive Science 14:179) as a point process.

    z ← tanh(W·[z, time passed, inputs]) at each event and mesh point, and λ = softplus(L(z)).

    >>> model = RNN(latent_size=8)  # for `events.fit(..., model=model)`
    >>> model.name, model.settings["latent_size"]
    ('rnn', 8)
    """

    name: ClassVar[str] = "rnn"
    network: ClassVar[Network] = latent_network(_begin, _jump, _state_at)
    mesh_steps: int = 12

    def _initial(
        self, steps: Steps, encoding: Encoding, rng: np.random.Generator
    ) -> tuple[Blocks, Constants]:
        weights, constants = self._read_outs(steps, encoding, rng)
        width = 1 + encoding.slots + len(encoding.marks) + len(encoding.terms)
        size = self._sizes(encoding)[0]
        weights["cell"] = init_dense(rng, size + width, size)
        return {"network": blocks(weights, precision=WEIGHT_PRECISION)}, constants
