"""Sums as a CPU likes them."""

import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxdet._arrays.platform import by_platform, scheduled


@scheduled
def summed(values: Array, *, true: Bool[Array, ""]) -> Array:
    """`values.sum()`, given a flag that is always `true` though the compiler cannot tell.

    A CPU hands a sum to a library along with the arithmetic before it, which then runs in many pieces. A selection
    keeps that arithmetic in one kernel, and makes RetinaNet's loss and gradient 1.6 times as fast.
    """
    return by_platform(cpu=jnp.where(true, values, 0), accelerator=values).sum()
