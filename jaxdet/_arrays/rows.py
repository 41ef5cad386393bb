"""A function of one row, over all the rows of a batch. It is traced once, and may then be run on any schedule."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdet._arrays.batching import mapped, per_device, pooled, take
from jaxdet._arrays.derivatives import standing_in_for
from jaxdet._arrays.loops import varying_as
from jaxdet._arrays.numerics import masked

Arrays = list[Array]


class Rows(NamedTuple):
    """All that a row function reads. There is one batch axis, which has size 1 on what the images share.

    Where each image is cut into parts, that axis counts parts, but whole images on what an image's parts share.
    """

    constants: Arrays  # What it closed over.
    per_image: Arrays
    per_row: Arrays
    chosen: Any  # `[batch, N]`, the rows that count.


class RowFunction(NamedTuple):
    """From constants, one image's values and one row's to results. `width` is the size of its largest array."""

    call: Callable[[Arrays, Arrays, Arrays], Arrays]
    width: int

    def on_rows(self, constants: Arrays, per_image: Arrays, per_row: Arrays) -> Arrays:
        return jax.vmap(self.call, (None, None, 0))(constants, per_image, per_row)


def run_rows(
    schedule: Callable[[RowFunction, Rows], Arrays],
    function: Callable[..., Any],
    chosen: Array,
    per_row: Any,
    per_image: Any = (),
    *,
    large: Array | None = None,
    in_parts: bool = False,
) -> Any:
    """Run `function(one row of per_row, one image of per_image)` by a `schedule`, which keeps the batch axis.

    All arrays have the batch axes of `chosen`, of which any may have size 1. With `in_parts` the last of them counts
    the parts of an image, and what those share is not copied. Given a `large` array, the function has a third argument:
    what `pooled` makes of that.
    """
    rank = chosen.ndim - 1

    def on_device(chosen: Array, per_row: Any, per_image: Any, large: Array | None) -> Any:
        table, starts = (None, None) if large is None else pooled(large, rank)
        per_image = per_image, starts

        def of_row(row: Any, image: Any) -> Any:
            return function(row, image[0], *[] if table is None else [(table, image[1])])

        batch = jnp.broadcast_shapes(*(leaf.shape[:rank] for leaf in jax.tree.leaves((chosen, per_row, per_image))))

        def one_batch_axis(leaf: Array) -> Array:
            is_shared = all(size == 1 for size in leaf.shape[:rank])
            own = (*batch[:-1], leaf.shape[rank - 1]) if in_parts else batch
            leaf = leaf if is_shared else jnp.broadcast_to(leaf, own + leaf.shape[rank:])
            return leaf.reshape(1 if is_shared else math.prod(own), *leaf.shape[rank:])

        chosen = jnp.broadcast_to(chosen, (*batch, chosen.shape[-1]))
        chosen, per_row, per_image = jax.tree.map(one_batch_axis, (chosen, per_row, per_image))
        row_function, constants, structure = _traced(of_row, per_row, per_image)
        results = schedule(row_function, Rows(constants, jax.tree.leaves(per_image), jax.tree.leaves(per_row), chosen))
        return structure.unflatten(result.reshape(batch + result.shape[1:]) for result in results)

    return per_device(on_device, rank, chosen, per_row, per_image, large)


def all_rows(function: RowFunction, rows: Rows) -> Arrays:
    """Each row's results, chosen or not."""
    return mapped(lambda own, per_row, _: function.on_rows(rows.constants, own, per_row), 1, *rows[1:])


def chosen_rows(function: RowFunction, rows: Rows) -> Arrays:
    """Each chosen row's results, and zeros for the others, which can reach no gradient whatever they hold."""

    def one_image(per_image: Arrays, per_row: Arrays, chosen: Array) -> Arrays:
        # The others compute a copy of the first chosen row. With none chosen, nothing here has a gradient.
        first = jax.lax.argmax(chosen, 0, jnp.int32) if len(chosen) else jnp.int32(0)
        found, stand_ins = take((chosen, jax.lax.stop_gradient(per_row)), first)
        per_row = [
            jnp.where(jnp.expand_dims(chosen, range(1, own.ndim)), own, stand_in[None])
            for own, stand_in in zip(per_row, stand_ins, strict=True)
        ]
        constants, per_image = jax.tree.map(lambda leaf: _held_unless(found, leaf), (rows.constants, per_image))
        return [masked(result, chosen) for result in function.on_rows(constants, per_image, per_row)]

    return mapped(one_image, 1, *rows[1:])


def at_once(of_rows: Callable[..., Arrays], rows: Rows, more: Arrays) -> Arrays:
    """`of_rows(constants, per_image, per_row, chosen, more)` for each image."""
    return mapped(partial(of_rows, rows.constants), 1, *rows[1:], more)


def every_row(function: RowFunction, rows: Rows, run: Callable[..., Arrays]) -> Arrays:
    """`chosen_rows`, with the results and the gradient masked afterwards, each in one `run` such as `at_once`."""

    def values(constants: Arrays, per_image: Arrays, per_row: Arrays, chosen: Array, _: Any) -> Arrays:
        return [masked(result, chosen) for result in function.on_rows(constants, per_image, per_row)]

    def pull_back(rows: Rows, moving: Rows, cotangents: Arrays) -> Arrays | None:
        moved = [place for place, moves in enumerate(moving.per_row) if moves]
        if any(moving.constants + moving.per_image) or any(rows.per_row[i].shape[0] != images for i in moved):
            return None  # Such a gradient is a sum over rows, and so cannot be masked afterwards.

        def slopes(constants: Arrays, per_image: Arrays, per_row: Arrays, chosen: Array, cotangents: Arrays) -> Arrays:
            def results(own: dict[int, Array]) -> Arrays:
                return function.on_rows(constants, per_image, [own.get(i, array) for i, array in enumerate(per_row)])

            (found,) = jax.vjp(results, {place: per_row[place] for place in moved})[1](cotangents)
            return [masked(found[place], chosen) for place in moved]

        return run(slopes, rows, cotangents)

    images = rows.chosen.shape[0]
    return standing_in_for(partial(chosen_rows, function), lambda rows: run(values, rows, []), pull_back)(rows)


def _held_unless(free: Array, values: Any) -> Any:
    may_move = isinstance(values, jax.core.Tracer) and jnp.issubdtype(values.dtype, jnp.floating)
    return jnp.where(free, values, jax.lax.stop_gradient(values)) if may_move else values


def _traced(function: Callable[[Any, Any], Any], per_row: Any, per_image: Any) -> tuple[RowFunction, Arrays, Any]:
    """The function with no closure, what it closed over, and the structure of its results."""

    def example(tree: Any, axes: int) -> Any:
        return varying_as(jax.tree.map(lambda leaf: jnp.zeros(leaf.shape[axes:], leaf.dtype), tree), tree)

    def checked(row: Any, image: Any) -> Any:
        return varying_as(function(row, image), row)

    closed, shapes = jax.make_jaxpr(checked, return_shape=True)(example(per_row, 2), example(per_image, 1))
    jaxpr = closed.jaxpr

    def call(constants: Arrays, per_image: Arrays, per_row: Arrays) -> Arrays:
        return jax.core.eval_jaxpr(jaxpr, constants, *per_row, *per_image)

    width = max(1, sum(math.prod(leaf.shape[2:]) for leaf in jax.tree.leaves(per_row)), *_sizes(jaxpr))
    return RowFunction(call, width), list(closed.consts), jax.tree.structure(shapes)


def _sizes(jaxpr: Any) -> Iterator[int]:
    for equation in jaxpr.eqns:
        yield from (math.prod(getattr(variable.aval, "shape", ())) for variable in equation.outvars)
        for inner in jax.tree.leaves(equation.params):
            yield from _sizes(inner) if hasattr(inner, "eqns") else ()
