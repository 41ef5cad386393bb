"""RoI max pooling (Girshick 2015)."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.batching import mapped, per_image, take
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.loops import for_blocks, varying_as
from jaxdet._arrays.numerics import corrected_divide, indices, masked
from jaxdet._arrays.platform import by_platform, scheduled
from jaxdet._cpu.loops import one_kernel
from jaxdet.boxes.geometry import corners, has_nan
from jaxdet.roi.align import Crops, FeatureMap, RoiMask, Rois, bins_of

Edges = tuple[Int[Array, "R bins"], Int[Array, "R bins"]]
_TAPS_AT_ONCE = 64


@compiled
def roi_pool(
    features: FeatureMap,
    boxes: Rois,
    *,
    output_size: int | tuple[int, int],
    spatial_scale: Scalar = 1.0,
    mask: RoiMask = None,
) -> Crops:
    """The largest value in each bin of each box, with torchvision's values.

    Alone in jaxdet, it takes boxes as inclusive of their last pixel, after rounding halves away from zero. A bin that
    lies off the map is 0. The gradient goes to the first largest pixel, and none goes to the boxes.

    Args:
        features: `[..., H, W, D]`.
        boxes: `[..., R, 4]`.
        output_size: `(h, w)`, or one side.
        spatial_scale: from the boxes' unit to the map's: 1 / stride.
        mask: `[..., R]`, false for padding, which gives zeros.

    >>> features = jnp.arange(16.0).reshape(4, 4, 1)
    >>> jaxdet.roi_pool(features, jnp.array([[0, 0, 20, 20]]), output_size=2, spatial_scale=0.1)[0, :, :, 0].tolist()
    [[5.0, 6.0], [9.0, 10.0]]
    """
    rows, columns = bins_of(output_size)

    def one_image(features: Array, boxes: Array, mask: RoiMask) -> Array:
        x1, y1, x2, y2 = corners(masked(jax.lax.round(boxes * spatial_scale), masked(~has_nan(boxes), mask), -2))
        return _pooled(features, _edges(y1, y2, rows, features.shape[0]), _edges(x1, x2, columns, features.shape[1]))

    return per_image(one_image, boxes.ndim - 2, features, jax.lax.stop_gradient(boxes), mask, loops=True)


def _edges(low: Array, high: Array, bins: int, size: int) -> Edges:
    """Each bin's first pixel and the one after its last."""
    # A bin's pixels turn on how this rounds. A GPU's quotient would move them, and so would a product with 1 / bins.
    step = corrected_divide(jnp.maximum(high - low + 1, 1), jnp.full_like(low, bins))
    borders = step[:, None] * jnp.arange(bins + 1, dtype=low.dtype)[None]
    first, end = jnp.floor(borders[:, :-1]) + low[:, None], jnp.ceil(borders[:, 1:]) + low[:, None]
    return jnp.clip(first, 0, size).astype(jnp.int32), jnp.clip(end, 0, size).astype(jnp.int32)


@scheduled
def _search(features: Array, ys: Edges, xs: Edges) -> tuple[Array, Array]:
    """The largest value of each bin and channel, and the first pixel that holds it. Time follows the boxes' sizes."""
    width, table = features.shape[1], jax.lax.collapse(features, 0, 2)
    size = by_platform(cpu=1, accelerator=_TAPS_AT_ONCE)

    def one_box(table: Array, ys: Edges, xs: Edges) -> tuple[Array, Array]:
        (top, bottom), (left, right) = ys, xs
        down, across = (bottom - top).max(initial=1), (right - left).max(initial=1)

        def pixels(tap: Array) -> Array:
            y = jnp.minimum(top + jax.lax.div(tap, across), bottom - 1)
            x = jnp.minimum(left + jax.lax.rem(tap, across), right - 1)
            return y[:, None] * width + x[None]

        def visit(tap: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            here = pixels(jnp.maximum(down * across - 2 - tap, 0))  # Last first, so that a tie goes to the first pixel.
            best = jnp.maximum(values := take(table, here), state[0])
            return best, jnp.where(values == best, here[..., None], state[1])

        def visit_block(offset: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            return jax.lax.fori_loop(0, size, lambda tap, own: visit(offset + jnp.int32(tap), own), state, unroll=True)

        last = pixels(down * across - 1)
        start = take(table, last), last[..., None].repeat(table.shape[1], -1)
        return for_blocks(down * across - 1, size, visit if size == 1 else visit_block, start, data=(table, ys, xs))

    return one_kernel(partial(mapped, one_box, 1, loops=True))(*varying_as((table[None], ys, xs), (table, ys, xs)))


def _filled(values: Array, ys: Edges, xs: Edges) -> Array:
    return masked(values, (ys[1] > ys[0])[..., None] & (xs[1] > xs[0])[..., None, :])


@jax.custom_jvp
def _pooled(features: Array, ys: Edges, xs: Edges) -> Array:
    return _filled(_search(features, ys, xs)[0], ys, xs)


@_pooled.defjvp
def _pooled_jvp(primals: tuple[Array, Edges, Edges], tangents: tuple[Array, Any, Any]) -> tuple[Array, Array]:
    features, ys, xs = primals
    values, pixels = _search(jax.lax.stop_gradient(features), ys, xs)

    @jax.checkpoint
    def one_box(tangent: Array, pixels: Array, ys: Edges, xs: Edges) -> Array:
        channels = features.shape[-1]
        return _filled(take(tangent, pixels * channels + indices(channels)[None, None]), ys, xs)

    return _filled(values, ys, xs), per_image(one_box, 1, tangents[0].reshape(1, -1), pixels, ys, xs, loops=True)
