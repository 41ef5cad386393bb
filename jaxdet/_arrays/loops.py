"""Data-dependent loops that also type-check inside a caller's `shard_map`."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array

from jaxdet._arrays.platform import by_platform

T = TypeVar("T")


def tied(tree: T, data: Any) -> T:
    """`tree` unchanged, but varying from device to device wherever any of `data` does."""
    manual = jax.sharding.get_abstract_mesh().manual_axes
    if not manual:
        return tree
    varying = frozenset().union(*(_varying(leaf) for leaf in jax.tree.leaves(data)))
    return jax.tree.map(lambda leaf: jax.lax.pcast(leaf, tuple(varying - _varying(leaf)), to="varying"), tree)


def _varying(array: Array) -> frozenset[str]:
    return jax.typeof(array).manual_axis_type.varying


def while_loop(condition: Callable[[T], Array], body: Callable[[T], T], start: T, *, data: Any) -> T:
    """`lax.while_loop` from a `start` that may hold constants. `data` is what the body reads."""
    return jax.lax.while_loop(condition, lambda state: tied(body(state), data), tied(start, data))


def for_blocks(count: Array, size: int, body: Callable[[Array, T], T], start: T, *, data: Any) -> T:
    """Fold `body(offset, state)` over the offsets 0, `size`, 2·`size`... that lie under `count`."""
    return while_loop(
        lambda state: state[0] < count,
        lambda state: (state[0] + size, body(*state)),
        (jnp.int32(0), start),
        data=data,
    )[1]


def one_kernel(function: Callable[..., T]) -> Callable[..., T]:
    """Ask XLA to compile a loop of many tiny steps into one CPU kernel, and not to dispatch each step by itself.

    This is the mark that XLA gives its own smallest loops. Such a kernel cannot call a library, so the function must
    not sort, scatter, call `top_k` or reduce floats.
    """

    def hinted(*arguments: Any) -> T:
        return set_xla_metadata(jax.jit(function)(*arguments), xla_cpu_small_call="true", inlineable="false")

    # With several devices, XLA's partitioner may put traffic between them inside, unless each runs by itself.
    mesh = jax.sharding.get_abstract_mesh()
    alone = jax.device_count() == 1 or (not mesh.empty and mesh.are_all_axes_manual)
    return by_platform(cpu=hinted if alone else function, accelerator=function)
