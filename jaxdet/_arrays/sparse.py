"""Work on the few rows that matter, at a cost that follows their number. None of it has a gradient."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxdet._arrays.batching import mapped, take
from jaxdet._arrays.loops import for_blocks
from jaxdet._arrays.numerics import count, indices, masked, true_first
from jaxdet._arrays.platform import by_platform


def for_rows[T](
    wanted: Bool[Array, " n"], size: int, body: Callable[[Array, Array, T], T], start: T, *, data: Any
) -> T:
    """Fold `body(rows, real, state)` over the wanted rows' numbers, `size` at a time and from the last block on.

    `real` is false for the rows that only fill up a block. Where one block holds every row, there is no loop. `data`
    is what the body reads.
    """
    if not (size and len(wanted)):
        return start
    if size >= len(wanted):
        return body(indices(len(wanted)), wanted, start)
    order, found = true_first(wanted), count(wanted)

    def next_block(offset: Array, state: T) -> T:
        places = found - offset - size + indices(size)
        return body(take(order, places), places >= 0 if size > 1 else jnp.ones(1, bool), state)

    return for_blocks(found, size, next_block, start, data=(wanted, data))


def map_wanted[T](function: Callable[..., T], wanted: Bool[Array, " n"], size: int, *trees: Any, data: Any) -> T:
    """`function` of each wanted row of `trees`, `size` at a time, and zeros for the others."""

    def on_block(rows: Array) -> T:
        return mapped(function, 1, *take(trees, rows))

    if size >= len(wanted) > 0:
        return jax.tree.map(lambda leaf: masked(leaf, wanted), mapped(function, 1, *trees))

    def write(rows: Array, _: Array, done: T) -> T:  # A filler is a second copy of the first wanted row.
        return jax.tree.map(lambda old, new: old.at[rows].set(new, wrap_negative_indices=False), done, on_block(rows))

    shapes = jax.eval_shape(on_block, indices(1))
    start = jax.tree.map(lambda leaf: jnp.zeros((len(wanted), *leaf.shape[1:]), leaf.dtype), shapes)
    return for_rows(wanted, size, write, start, data=(trees, data))


def on_fewer_rows[T](function: Callable[[Array], T], wanted: Bool[Array, " n"]) -> T:
    """`function(rows)` for work that needs all the wanted rows at once. They come first, and others may follow.

    It is compiled for a few numbers of rows, and runs the smallest that holds them. An accelerator takes all the images
    at once, and so goes by the fullest.
    """
    n, order, most = len(wanted), true_first(wanted), most_of_any_lane(count(wanted))
    sizes = [size for size in by_platform(cpu=(16, 128, 1024), accelerator=(32, 64, 256, 1024)) if size < n]
    branches = [lambda size=size: function(order[:size]) for size in (*sizes, n)]
    return jax.lax.switch(sum((most > size).astype(order.dtype) for size in sizes), branches)


@jax.custom_batching.custom_vmap
def most_of_any_lane(number: Array) -> Array:
    """Under `vmap`, one number for all lanes. A branch that differed between them would run every arm."""
    return number


most_of_any_lane.def_vmap(lambda _, __, numbers: (most_of_any_lane(numbers.max(0, initial=0)), False))
