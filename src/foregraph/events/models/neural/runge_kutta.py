"""The classical Runge-Kutta method, with a polynomial that gives the state inside each step."""

from collections.abc import Callable

import jax
import jax.numpy as jnp


def rk4_step(
    field: Callable[[jax.Array], jax.Array], state: jax.Array, width: jax.Array | float
) -> jax.Array:
    """[..., 4, size]: the coefficients of a cubic in the fraction of the step that has passed.

    It is of the fourth order at the step's end and of the third inside it.
    """
    k1 = width * field(state)
    k2 = width * field(state + k1 / 2)
    k3 = width * field(state + k2 / 2)
    k4 = width * field(state + k3)
    middle = k2 + k3
    return jnp.stack([state, k1, middle - 1.5 * k1 - k4 / 2, (k1 - middle + k4) * (2 / 3)], -2)


def dense_output(cubic: jax.Array, fraction: jax.Array) -> jax.Array:
    """The state at a fraction of a step; the fractions broadcast with the cubic's leading axes."""
    x = fraction[..., None]
    return cubic[..., 0, :] + x * (cubic[..., 1, :] + x * (cubic[..., 2, :] + x * cubic[..., 3, :]))
