"""A function of every row of a large array, a cacheful of rows at a time. Its plain twin is `rows.at_once`."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdet._arrays.batching import take
from jaxdet._arrays.loops import varying_as
from jaxdet._arrays.platform import by_platform, scheduled, tuned_for
from jaxdet._arrays.rows import Arrays, RowFunction, Rows, at_once, every_row, run_rows
from jaxdet._cpu.narrow import as_bits

_CHUNK = 1 << 18  # Numbers.


def in_chunks(width: int, of_rows: Callable[..., Arrays], rows: Rows, more: Arrays) -> Arrays:
    """`at_once(of_rows, rows, more)`, for rows of `width` numbers. An image's last chunk overlaps the one before.

    A CPU would write out every intermediate array at the size of the logits. In chunks they stay in its cache, which
    makes RetinaNet's loss and gradient 1.5 times as fast, in a thirtieth of the memory.
    """
    images, n = rows.chosen.shape
    size = -(-n // -(-n * width // _CHUNK))
    size = n if size == n else min(size + -size % 16, n)  # Threads vectorise only what they share evenly.
    chunks = -(-n // size)

    def corner(array: Array, step: Array) -> tuple[Array, ...]:
        image, chunk = jax.lax.div(step, jnp.int32(chunks)), jax.lax.rem(step, jnp.int32(chunks))
        return image, chunk * size, *[jnp.int32(0)] * (array.ndim - 2)

    def results(step: Array) -> Arrays:
        def cut(array: Array) -> Array:
            shape = 1, size, *array.shape[2:]
            return jax.lax.dynamic_slice(array, corner(array, step), shape, allow_negative_indices=False)[0]

        per_image = take(rows.per_image, corner(rows.chosen, step)[0])
        return of_rows(rows.constants, per_image, *restored(jax.tree.map(cut, bits)))

    def written(state: tuple[Arrays, Arrays], step: Array) -> Arrays:
        return [
            jax.lax.dynamic_update_slice(old, new[None], corner(old, step), allow_negative_indices=False)
            for old, new in zip(*state, strict=True)
        ]

    def advance(step: Array, state: tuple[Arrays, Arrays]) -> tuple[Arrays, Arrays]:
        """A chunk is written a step late, since work that is fused with the writing runs on one thread."""
        return written(state, jnp.maximum(step - 1, 0)), as_bits(results(step))[0]

    with tuned_for("cpu"):
        bits, restored = as_bits((rows.per_row, rows.chosen, more))
        shapes, steps = jax.eval_shape(results, jnp.int32(0)), jnp.int32(images * chunks)
        blank, restored_results = as_bits([jnp.zeros(own.shape, own.dtype) for own in shapes])
        # All is overwritten. Two loops that began with zeros would share them, and each would then need a copy.
        start = [jnp.full((images, n, *own.shape[1:]), rows.chosen[0, 0], own.dtype) for own in blank], blank
        end = jax.lax.fori_loop(jnp.int32(0), steps, advance, varying_as(start, rows))
    return restored_results(written(end, steps - 1))


def each_row(function: Callable[..., Array], table: Array, *numbers: Array) -> Array:
    """`function(row, *numbers)` for each row of a `[..., N, K]` table, with numbers that broadcast to `[..., N]`."""

    @scheduled
    def schedule(function: RowFunction, rows: Rows) -> Arrays:
        is_large = rows.chosen.shape[1] * function.width > _CHUNK
        chunked: Callable[..., Arrays] = partial(in_chunks, function.width)
        return every_row(function, rows, by_platform(cpu=chunked if is_large else at_once, accelerator=at_once))

    shape = jnp.broadcast_shapes(table.shape[:-1], *map(jnp.shape, numbers))
    per_row = jnp.broadcast_to(table, (*shape, table.shape[-1])), *(jnp.broadcast_to(own, shape) for own in numbers)
    return run_rows(schedule, lambda row, _: function(*row), jnp.ones(shape, bool), per_row)
