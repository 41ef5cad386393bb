"""Finding the largest value. The plain forms carry an index, since a GPU may compute one value twice, differently."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.numerics import indices
from jaxdet._arrays.platform import by_platform, scheduled
from jaxdet._arrays.ranking import max_with_index


@scheduled
def argmax(values: Float[Array, "..."], axis: int = -1) -> Int[Array, "..."]:
    """The first index of the largest of values that are not NaN.

    On a CPU, two passes make `BipartiteMatcher` 4 times as fast, and `soft_nms` twice.
    """
    axis %= values.ndim
    if by_platform(cpu=0 < values.shape[axis] <= 4, accelerator=True):
        return jax.lax.argmax(values, axis, jnp.int32)
    place = jax.lax.broadcasted_iota(jnp.int32, values.shape, axis)
    return jnp.where(values == values.max(axis, keepdims=True), place, values.shape[axis] - 1).min(axis)


def is_largest(values: Float[Array, " n"], again: Float[Array, " n"]) -> Bool[Array, " n"]:
    """Which values tie as the largest. `again` is the same values, from a computation of their own.

    An accelerator reduces those, and so need store neither. A CPU keeps `values` in its cache and seeks no index, which
    makes `MaxIoUMatcher` 2.5 times as fast.
    """
    if by_platform(cpu=True, accelerator=False):
        return values == values.max()
    best, place = max_with_index(again, indices(len(again)))
    return (values >= best) | (indices(len(values)) == place)
