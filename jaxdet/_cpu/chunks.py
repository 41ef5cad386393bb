"""A function of every row of a large array, a cacheful of rows at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdet._arrays.batching import take
from jaxdet._arrays.derivatives import standing_in_for
from jaxdet._arrays.loops import varying_as
from jaxdet._arrays.numerics import masked
from jaxdet._arrays.platform import by_platform, scheduled, tuned_for
from jaxdet._arrays.rows import Arrays, RowFunction, Rows
from jaxdet._cpu.narrow import as_bits

_CHUNK = 1 << 18  # Numbers.
_WORTH_A_LOOP = 1 << 16  # Numbers in an image.


def in_chunks(plain: Callable[[RowFunction, Rows], Arrays], function: RowFunction, rows: Rows) -> Arrays:
    """`plain(function, rows)`: each chosen row's results.

    A CPU would write out every intermediate array at the size of the logits. In chunks they stay in its cache, which
    makes RetinaNet's loss TODO times as fast.
    """
    n = rows.chosen.shape[1]
    if n * function.width <= _WORTH_A_LOOP:
        return plain(function, rows)
    chunks = -(-n * function.width // _CHUNK)
    size = min(-(-n // (16 * chunks)) * 16, n - n % 16 or n)  # Threads vectorise only what they share evenly.
    whole = partial(plain, function)
    chunked = standing_in_for(whole, partial(_values, function, size), partial(_pull_back, function, size))
    # An accelerator computes the intermediates again for the gradient, and so stores none.
    return scheduled(lambda rows: by_platform(cpu=chunked, accelerator=jax.checkpoint(whole))(rows))(rows)


def _values(function: RowFunction, size: int, rows: Rows) -> Arrays:
    def of_chunk(constants: Arrays, per_image: Arrays, per_row: Arrays, chosen: Array, _: Any) -> Arrays:
        return [masked(result, chosen) for result in function.on_rows(constants, per_image, per_row)]

    return _chunk_by_chunk(of_chunk, size, rows, [])


def _pull_back(function: RowFunction, size: int, rows: Rows, moving: Rows, cotangents: Arrays) -> Arrays | None:
    moved = [place for place, moves in enumerate(moving.per_row) if moves]
    if any(moving.constants + moving.per_image) or any(len(rows.per_row[i]) != len(rows.chosen) for i in moved):
        return None

    def of_chunk(constants: Arrays, per_image: Arrays, per_row: Arrays, chosen: Array, cotangents: Arrays) -> Arrays:
        def results(own: dict[int, Array]) -> Arrays:
            return function.on_rows(constants, per_image, [own.get(i, array) for i, array in enumerate(per_row)])

        (slopes,) = jax.vjp(results, {place: per_row[place] for place in moved})[1](cotangents)
        return [masked(slopes[place], chosen) for place in moved]

    return _chunk_by_chunk(of_chunk, size, rows, cotangents)


def _chunk_by_chunk(of_chunk: Callable[..., Arrays], size: int, rows: Rows, more: Arrays) -> Arrays:
    """Put the chunks' results together. The last chunk of an image overlaps the one before."""
    (images, n), chunks = rows.chosen.shape, -(-rows.chosen.shape[1] // size)
    with tuned_for("cpu"):
        bits, restored = as_bits((rows.per_row, rows.chosen, more))

    def corner(array: Array, step: Array) -> tuple[Array, ...]:
        image, chunk = jax.lax.div(step, jnp.int32(chunks)), jax.lax.rem(step, jnp.int32(chunks))
        return image, chunk * size, *[jnp.int32(0)] * (array.ndim - 2)

    def results(step: Array) -> Arrays:
        def cut(array: Array) -> Array:
            shape = 1, size, *array.shape[2:]
            return jax.lax.dynamic_slice(array, corner(array, step), shape, allow_negative_indices=False)[0]

        per_image = take(rows.per_image, corner(rows.chosen, step)[0])
        return of_chunk(rows.constants, per_image, *restored(jax.tree.map(cut, bits)))

    def write(step: Array, done: Arrays) -> Arrays:
        news = jax.lax.optimization_barrier(results(step))
        return [
            jax.lax.dynamic_update_slice(
                old, new.view(old.dtype)[None], corner(old, step), allow_negative_indices=False
            )
            for old, new in zip(done, news, strict=True)
        ]

    shapes = jax.eval_shape(results, jnp.int32(0))
    with tuned_for("cpu"):
        start, restored_results = as_bits([jnp.zeros((images, n, *own.shape[1:]), own.dtype) for own in shapes])
    return restored_results(jax.lax.fori_loop(jnp.int32(0), jnp.int32(images * chunks), write, varying_as(start, rows)))
