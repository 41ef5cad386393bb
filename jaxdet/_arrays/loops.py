"""Data-dependent loops that also type-check inside a caller's `shard_map`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdet._arrays.platform import by_platform


def varying_as[T](tree: T, data: Any) -> T:
    """`tree` unchanged, but varying from device to device wherever any of `data` does."""
    manual = jax.sharding.get_abstract_mesh().manual_axes
    if not manual:
        return tree
    varying = frozenset().union(*(varying_over(leaf) for leaf in jax.tree.leaves(data)))
    return jax.tree.map(lambda leaf: jax.lax.pcast(leaf, tuple(varying - varying_over(leaf)), to="varying"), tree)


def varying_over(array: Array) -> frozenset[str]:
    """The axes of a caller's `shard_map` along which it differs from device to device."""
    return jax.typeof(array).manual_axis_type.varying


def while_loop[T](condition: Callable[[T], Array], body: Callable[[T], T], start: T, *, data: Any, steps: int = 1) -> T:
    """`lax.while_loop` from a `start` that may hold constants. `data` is what the body reads.

    Each test of the condition makes the host wait for an accelerator, so that takes so many `steps` between tests.
    The body must then leave a finished state as it is.
    """
    steps = by_platform(cpu=1, accelerator=steps)

    def step(state: T) -> T:
        return varying_as(body(state), data)

    def trip(state: T) -> T:
        return step(state) if steps == 1 else jax.lax.fori_loop(0, steps, lambda _, state: step(state), state)

    return jax.lax.while_loop(condition, trip, varying_as(start, data))


def for_blocks[T](count: Array | int, size: int, body: Callable[[Array, T], T], start: T, *, data: Any) -> T:
    """Fold `body(offset, state)` over the offsets 0, `size`, 2·`size`... that lie under `count`."""
    return while_loop(
        lambda state: state[0] < count,
        lambda state: (state[0] + size, body(*state)),
        (jnp.int32(0), start),
        data=data,
    )[1]
