"""Run a function written for one image over any batch axes, sharded or not."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec as P
from jaxtyping import Array

from jaxdet._arrays.closures import opened
from jaxdet._arrays.loops import one_kernel, tied
from jaxdet._arrays.platform import by_platform

T = TypeVar("T")


def per_image(function: Callable[..., T], rank: int, *trees: Any, loops: bool = False, tiny: bool = False) -> T:
    """Map `function` over the first `rank` axes of every array in `trees`.

    Axes of size 1, and scalars, are shared between images without being copied. Where a batch axis is split over
    explicit mesh axes, each device runs its own images and nothing crosses devices.

    Args:
        function: takes `trees` as they are for one image. It may close over scalars, but not over batched arrays.
        rank: the number of batch axes, which `compiled` has made the same for all arguments.
        trees: pytrees of arrays.
        loops: whether the function's work depends on its data. A CPU then takes the images in turn, so that none
            waits for the busiest and each fits the cache.
        tiny: whether those loops have many tiny steps, and suit `one_kernel`.
    """
    leaves, structure = jax.tree.flatten(trees)
    leaves = [jnp.asarray(leaf) for leaf in leaves]
    in_turn = loops and by_platform(cpu=True, accelerator=False)

    def run(function: Callable[..., T], leaves: list[Array]) -> T:
        def over_batch(leaves: list[Array]) -> T:
            return _mapped(lambda *one: function(*jax.tree.unflatten(structure, one)), rank, leaves, in_turn)

        return (one_kernel(over_batch) if tiny else over_batch)(tied(leaves, leaves))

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
        mapped = jax.shard_map(
            on_device, in_specs=specs, out_specs=P(*split), axis_names=set(mesh.explicit_axes), check_vma=False
        )
        return mapped(*jax.reshard((captured, leaves), specs))


def per_image_held(function: Callable[..., T], rank: int, *trees: Any, loops: bool) -> T:
    """`per_image` with no gradient. bfloat16 travels as bits, or a CPU would widen it all to cut out one image."""
    leaves, structure = jax.tree.flatten(jax.lax.stop_gradient(trees))
    narrow = [jnp.result_type(leaf) == jnp.bfloat16 for leaf in leaves]

    def viewed(leaves: list[Array], dtype: Any) -> list[Array]:
        return [leaf.view(dtype) if is_narrow else leaf for leaf, is_narrow in zip(leaves, narrow, strict=True)]

    def one_image(leaves: list[Array]) -> T:
        return function(*jax.tree.unflatten(structure, viewed(leaves, jnp.bfloat16)))

    return per_image(one_image, rank, viewed(leaves, jnp.uint16), loops=loops)


def _mesh_axis(leaves: list[Array], axis: int) -> Any:
    """The explicit mesh axis over which a batch axis is split, if any."""
    names = (jax.typeof(leaf).sharding.spec[axis] for leaf in leaves if leaf.ndim)
    return next(filter(None, names), None)


def _mapped(function: Callable[..., T], rank: int, leaves: list[Array], in_turn: bool) -> T:
    if rank == 0:
        return function(*leaves)
    own = {place: leaf for place, leaf in enumerate(leaves) if leaf.ndim and leaf.shape[0] != 1}
    shared = {place: leaf[0] if leaf.ndim else leaf for place, leaf in enumerate(leaves) if place not in own}

    def one(own: dict[int, Array]) -> T:
        return _mapped(function, rank - 1, [(shared | own)[place] for place in range(len(leaves))], in_turn)

    if not own:
        return jax.tree.map(lambda leaf: leaf[None], one({}))
    return jax.lax.map(one, own) if in_turn else jax.vmap(one)(own)


def regrouped(array: Array, axes: int, *shape: int) -> Array:
    """Reshape the last `axes` axes. Unlike `reshape`, this never has to guess where an explicit mesh axis goes."""
    return per_image(lambda one: one.reshape(shape), array.ndim - axes, array)


def take(tree: T, index: Array) -> T:
    """Rows `index` of every array in one image's `tree`. The index is clipped, and no rows at all give zeros."""

    def rows(leaf: Array) -> Array:
        if leaf.shape[0] == 0:
            return jnp.zeros(index.shape + leaf.shape[1:], leaf.dtype)
        return leaf.at[index].get(mode="clip", wrap_negative_indices=False)

    return jax.tree.map(rows, tree)
