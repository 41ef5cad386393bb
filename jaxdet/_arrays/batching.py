"""Run a function written for one image over any batch axes, sharded or not."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, Int

from jaxdet._arrays.closures import opened
from jaxdet._arrays.loops import varying_as
from jaxdet._arrays.platform import by_platform, scheduled


def per_image[T](function: Callable[..., T], rank: int, *trees: Any, loops: bool = False) -> T:
    """Map `function` over the first `rank` axes of every array in `trees`.

    Axes of size 1, and scalars, are shared between images without being copied.

    Args:
        function: takes `trees` as they are for one image. It may close over scalars, but not over batched arrays.
        rank: the number of batch axes, which `compiled` has made the same for all arguments.
        trees: pytrees of arrays.
        loops: whether the function's work depends on its data. It is then `scheduled`, and a CPU takes the images in
            turn, so that none waits for the busiest and each fits the cache.
    """
    over_batch = partial(mapped, function, rank, loops=loops)
    return per_device(partial(_scheduled_call, over_batch) if loops else over_batch, rank, *trees)


def per_device[T](function: Callable[..., T], rank: int, *trees: Any) -> T:
    """`function(*trees)`, whose results have the same `rank` batch axes.

    Where a batch axis is split over explicit mesh axes, each device runs its own images and nothing crosses devices.
    """
    leaves, structure = jax.tree.flatten(trees)
    leaves = [jnp.asarray(leaf) for leaf in leaves]

    def run(function: Callable[..., T], leaves: list[Array]) -> T:
        return function(*jax.tree.unflatten(structure, varying_as(leaves, leaves)))

    mesh = next((mesh for leaf in leaves if (mesh := jax.typeof(leaf).sharding.mesh).explicit_axes), None)
    if mesh is None:
        return run(function, leaves)

    captured, closed_over = opened(function)

    def on_device(captured: list[Array], leaves: list[Array]) -> T:
        return run(closed_over(captured), leaves)

    with jax.sharding.use_abstract_mesh(mesh):
        split = [_mesh_axis(leaves, axis) for axis in range(rank)]
        if not any(split):
            # A caller's vmap may be hiding a sharded axis, for which loops and gathers have no typing rule.
            return jax.sharding.auto_axes(on_device, axes=mesh.explicit_axes, out_sharding=P())(captured, leaves)
        own = [P(*(None if n == 1 else name for name, n in zip(split, leaf.shape, strict=False))) for leaf in leaves]
        specs = [P()] * len(captured), own
        on_each = jax.shard_map(
            on_device, in_specs=specs, out_specs=P(*split), axis_names=set(mesh.explicit_axes), check_vma=False
        )
        return on_each(*jax.reshard((captured, leaves), specs))


def mapped[T](function: Callable[..., T], rank: int, *trees: Any, loops: bool = False) -> T:
    """`per_image`, for a caller that is on one device already and, if it `loops`, is `scheduled`."""
    if rank == 0:
        return function(*trees)
    leaves, structure = jax.tree.flatten(trees)
    own = {place: leaf for place, leaf in enumerate(leaves) if leaf.ndim and leaf.shape[0] != 1}
    shared = {place: leaf[0] if leaf.ndim else leaf for place, leaf in enumerate(leaves) if place not in own}

    def one(own: dict[int, Array]) -> T:
        inner = jax.tree.unflatten(structure, [(shared | own)[place] for place in range(len(leaves))])
        return mapped(function, rank - 1, *inner, loops=loops)

    if not own:
        return jax.tree.map(lambda leaf: leaf[None], one({}))
    return jax.lax.map(one, own) if loops and by_platform(cpu=True, accelerator=False) else jax.vmap(one)(own)


def pooled(array: Array, rank: int) -> tuple[Array, Int[Array, " *batch"]]:
    """One device's `[*batch, M, ...]` as one table of all its images' rows, and where each image's start.

    Reading a row of it touches no other. A loop over the images would instead copy all the rows of each.
    """
    images, rows = math.prod(array.shape[:rank]), array.shape[rank]
    starts = rows * jnp.arange(images, dtype=jnp.int32).reshape(array.shape[:rank])
    return array.reshape(images * rows, *array.shape[rank + 1 :]), varying_as(starts, array)


def per_image_pooled[T](function: Callable[..., T], rank: int, large: Array, *trees: Any) -> T:
    """`per_image` with `loops`, where `function` first takes what `pooled` makes of a `large` array."""

    @scheduled
    def on_device(large: Array, *trees: Any) -> T:
        table, starts = pooled(large, rank)
        return varying_as(mapped(partial(function, table), rank, starts, *trees, loops=True), trees)

    return per_device(on_device, rank, large, *trees)


def regrouped(array: Array, axes: int, *shape: int) -> Array:
    """Reshape the last `axes` axes. Unlike `reshape`, this never has to guess where an explicit mesh axis goes."""
    return per_image(lambda one: one.reshape(shape), array.ndim - axes, array)


def take[T](tree: T, index: Array) -> T:
    """Rows `index` of every array in one image's `tree`. The index is clipped, and no rows at all give zeros."""

    def rows(leaf: Array) -> Array:
        if leaf.shape[0] == 0:
            return jnp.zeros(index.shape + leaf.shape[1:], leaf.dtype)
        return leaf.at[index].get(mode="clip", wrap_negative_indices=False)

    return jax.tree.map(rows, tree)


@scheduled
def _scheduled_call[T](function: Callable[..., T], *trees: Any) -> T:
    return varying_as(function(*trees), trees)


def _mesh_axis(leaves: list[Array], axis: int) -> Any:
    """The explicit mesh axis over which a batch axis is split, if any."""
    names = (jax.typeof(leaf).sharding.spec[axis] for leaf in leaves if leaf.ndim)
    return next(filter(None, names), None)
