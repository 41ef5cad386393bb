"""From the arrays that a network gives to those that a loss takes."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Num

from jaxdet._arrays.batching import regrouped
from jaxdet.structures.candidates import Anchors


def flatten_levels(
    maps: Sequence[Num[Array, "*batch rows columns channels"]], anchors: Anchors
) -> Num[Array, "*batch N K"]:
    """A head's maps as one row for each anchor, in the anchors' order.

    Args:
        maps: `[..., rows, columns, A·K]` for each level, where a cell has A anchors with K numbers each.
        anchors: from a generator, whose grids the maps must have.

    >>> anchors = jaxdet.pyramid_anchors((16, 32), strides=(8, 16), sizes=(16, 32))
    >>> jaxdet.flatten_levels([jnp.zeros((5, 2, 4, 12)), jnp.zeros((5, 1, 2, 12))], anchors).shape
    (5, 30, 4)
    """
    if not isinstance(anchors, Anchors) or anchors.grid_sizes is None:
        raise ValueError("anchors: expected Anchors from a generator, got ones with no grid_sizes")
    if not isinstance(maps, Sequence) or len(maps) != len(anchors.grid_sizes):
        got = len(maps) if isinstance(maps, Sequence) else type(maps).__name__
        raise ValueError(f"maps: expected a list with one for each of the {len(anchors.grid_sizes)} levels, got {got}")
    rows, k = [], jnp.shape(maps[0])[-1] // max(anchors.per_cell()[0], 1)
    for level, (own, grid, per_cell) in enumerate(zip(maps, anchors.grid_sizes, anchors.per_cell(), strict=True)):
        if (shape := jnp.shape(own))[-3:] != (*grid, max(per_cell, 1) * k):
            channels = f"{per_cell}·K" if level == 0 else per_cell * k
            hint = "; are height and width swapped?" if shape[-3:-1] == grid[::-1] != grid else ""
            raise ValueError(
                f"maps[{level}]: expected shape [..., {grid[0]}, {grid[1]}, {channels}], got {shape}{hint}"
            )
        rows.append(regrouped(own, 3, grid[0] * grid[1] * per_cell, k))
    return jnp.concatenate(rows, axis=-2)


def stack_layers[T](last: T, earlier: Any, *, rank: int = 2) -> T:
    """A decoder's layers along a new first batch axis, so that one call matches them all. `Loss.by_layer` undoes it.

    Args:
        last: an array `[..., N, K]`, or a tuple of them.
        earlier: the same with the layers before the candidates: `[..., L, N, K]`. `None` stands for no layers.
        rank: how many axes follow the layers, such as 3 for `[..., L, N, 4, bins]`.

    >>> jaxdet.stack_layers(jnp.zeros((2, 100, 4)), jnp.zeros((2, 5, 100, 4))).shape
    (6, 2, 100, 4)
    """
    if not jax.tree.leaves(earlier):
        return jax.tree.map(lambda own: own[None], last)

    def stacked(last: Array, earlier: Array | None) -> Array:
        if earlier is None or earlier.ndim != last.ndim + 1 or earlier.shape[-rank:] != last.shape[-rank:]:
            expected, got = ", ".join(map(str, last.shape[-rank:])), earlier if earlier is None else earlier.shape
            raise ValueError(f"earlier layers: expected shape [..., L, {expected}], got {got}")
        batch = jnp.broadcast_shapes(last.shape[:-rank], earlier.shape[: -rank - 1])
        layers = jnp.moveaxis(earlier, -rank - 1, 0), last[None]
        return jnp.concatenate([jnp.broadcast_to(own, (len(own), *batch, *own.shape[-rank:])) for own in layers])

    return jax.tree.map(stacked, last, earlier)
