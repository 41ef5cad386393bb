"""RoI align (He et al. 2017), on one map or on a pyramid."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Num

from jaxdet._arrays.annotations import Scalar, Secondary, Uncast
from jaxdet._arrays.batching import per_image, take
from jaxdet._arrays.checks import check_at_least, conform
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import count, masked
from jaxdet.boxes.geometry import box_area, corners
from jaxdet.boxes.rotated import RotatedBoxes
from jaxdet.roi.rows import weighted_rows

FeatureMap = Secondary[Uncast[Num[Array, "*#batch H W D"]]]
Rois = Float[Array, "*#batch R 4"]
RoiMask = Bool[Array, "*#batch R"] | None
Crops = Num[Array, "*batch R h w D"]


@compiled
def roi_align(
    features: FeatureMap,
    boxes: Rois | RotatedBoxes,
    *,
    output_size: int | tuple[int, int],
    spatial_scale: Scalar = 1.0,
    sampling_ratio: int = 2,
    aligned: bool = True,
    mask: RoiMask = None,
) -> Crops:
    """Average bilinear samples in each bin of each box, with torchvision's values. Differentiable in the boxes too.

    A sample more than one pixel outside the map is 0. Float features keep their type, and are summed in float32 or
    wider.

    Args:
        features: `[..., H, W, D]`.
        boxes: `[..., R, 4]`, or rotated. The rows of a rotated box's crop run along its width.
        output_size: `(h, w)`, or one side.
        spatial_scale: from the boxes' unit to the map's: 1 / stride.
        sampling_ratio: samples along each side of a bin, from 1 up.
        aligned: pixel i covers i..i+1. False gives the first implementation's half-pixel shift and least side of 1.
        mask: `[..., R]`, false for padding, which gives zeros.

    >>> features = (10 * jnp.arange(4)[:, None] + jnp.arange(4))[..., None]
    >>> jaxdet.roi_align(features, jnp.array([[1, 1, 3, 3]]), output_size=4)[0, 0, :, 0].tolist()
    [8.25, 8.75, 9.25, 9.75]
    """

    def one_image(features: Array, boxes: Array, mask: RoiMask) -> Array:
        level = jnp.zeros(len(boxes), jnp.int32)
        boxes = _scaled(masked(boxes, mask), lambda lengths: lengths * spatial_scale)
        return _align([features], boxes, level, mask, output_size, sampling_ratio, aligned)

    return per_image(one_image, boxes.ndim - 2, features, boxes, mask)


@compiled
def pyramid_roi_align(
    features: Sequence[Array],
    boxes: Any,
    *,
    strides: tuple[int, ...],
    output_size: int | tuple[int, int],
    canonical_size: Scalar = 224.0,
    canonical_stride: Scalar = 16.0,
    sampling_ratio: int = 2,
    aligned: bool = True,
    mask: Array | None = None,
) -> Crops:
    """`roi_align` that reads each box from its own level only (Lin et al. 2017).

    A box reads the coarsest level whose stride is at most `canonical_stride · √area / canonical_size`, or else the
    finest.

    Args:
        features: `[..., H, W, D]` for each level, finest first.
        boxes: `[..., R, 4]` or rotated, in the image's pixels.
        strides: one for each level.
        output_size: `(h, w)`, or one side.
        canonical_size: the side of the smallest box that reads from `canonical_stride`.
        canonical_stride: the stride of the level that a box of that size reads.
        sampling_ratio: samples along each side of a bin, from 1 up.
        aligned: as for `roi_align`.
        mask: `[..., R]`, false for padding, which gives zeros.
    """
    if not strides or len(features) != len(strides) or sorted(strides) != list(strides):
        raise ValueError(f"strides: expected one for each of the {len(features)} levels, rising, got {strides}")
    maps = {f"features[{i}]": Secondary[Uncast[Num[Array, f"*#batch H{i} W{i} D"]]] for i in range(len(features))}
    values = {**dict(zip(maps, features, strict=True)), "boxes": boxes, "mask": mask}
    *features, boxes, mask = conform(values, {**maps, "boxes": Rois | RotatedBoxes, "mask": RoiMask}).values()

    def one_image(features: list[Array], boxes: Array, mask: RoiMask) -> Array:
        boxes, steps = masked(boxes, mask), jnp.array(strides, boxes.dtype)
        least_sides = steps[1:] * jnp.asarray(canonical_size / canonical_stride, boxes.dtype)
        level = count(box_area(boxes)[:, None] >= least_sides[None] ** 2)
        boxes = _scaled(boxes, lambda lengths: lengths / take(steps, level)[:, None])
        return _align(features, boxes, level, mask, output_size, sampling_ratio, aligned)

    return per_image(one_image, boxes.ndim - 2, features, boxes, mask)


def bins_of(output_size: int | tuple[int, int]) -> tuple[int, int]:
    """`(h, w)` from either form."""
    check_at_least(1, output_size=output_size)
    return output_size if isinstance(output_size, tuple) else (output_size, output_size)


def _scaled(boxes: Any, scale: Callable[[Array], Array]) -> Any:
    """With all but any angle in the map's unit."""
    if isinstance(boxes, RotatedBoxes):
        return RotatedBoxes(jnp.concatenate([scale(boxes.array[:, :4]), boxes.array[:, 4:]], 1))
    return scale(boxes)


def _align(
    maps: list[Array],
    boxes: Float[Array, "R 4"] | RotatedBoxes,
    level: Int[Array, " R"],
    mask: RoiMask,
    output_size: int | tuple[int, int],
    samples: int,
    aligned: bool,
) -> Array:
    """One image's crops, each from its level. All levels lie in one table of pixels, so a crop is a sum of its rows."""
    check_at_least(1, sampling_ratio=samples)
    (rows, columns), table = bins_of(output_size), jnp.concatenate([jax.lax.collapse(one, 0, 2) for one in maps])
    table = table if jnp.issubdtype(table.dtype, jnp.floating) else table.astype(boxes.dtype)
    if len(boxes) == 0:
        return jnp.zeros((0, rows, columns, table.shape[1]), table.dtype)
    starts = itertools.accumulate((one.shape[0] * one.shape[1] for one in maps), initial=0)
    layout = jnp.array([(start, *one.shape[:2]) for one, start in zip(maps, starts, strict=False)], jnp.int32)
    (start, height, width), (x, y) = take(layout, level).T, _samples(boxes, rows, columns, samples, aligned)
    (y, y_weight), (x, x_weight) = _taps(y, height, 1), _taps(x, width, 2)
    index = _each(start) + y * _each(width) + x
    weight = (y_weight / samples) * (x_weight / samples)
    crops = weighted_rows(table, *(jax.lax.collapse(taps, 1, 3) for taps in (index, weight)))
    return masked(crops.astype(table.dtype), mask)


def _samples(boxes: Any, rows: int, columns: int, samples: int, aligned: bool) -> tuple[Array, Array]:
    """x and y, in pixels, of `[R, down, across, rows, columns]` samples. Axes that one does not vary along are 1."""

    def fractions(bins: int) -> Array:
        return ((jnp.arange(bins * samples, dtype=boxes.dtype) + 0.5) / (bins * samples)).reshape(bins, samples).T

    def length(side: Array) -> Array:
        return side if aligned else jnp.maximum(side, 1)

    across, down, shift = (
        fractions(columns)[None, None, :, None, :],
        fractions(rows)[None, :, None, :, None],
        0.5 * aligned,
    )
    if isinstance(boxes, RotatedBoxes):
        own = jax.tree.map(_each, boxes.frame)
        x, y = own.placed(length(own.width) * (across - 0.5), length(own.height) * (down - 0.5))
        return x - shift, y - shift
    x1, y1, x2, y2 = map(_each, corners(boxes))
    return x1 - shift + length(x2 - x1) * across, y1 - shift + length(y2 - y1) * down


def _taps(at: Array, size: Int[Array, " R"], axis: int) -> tuple[Array, Array]:
    """The two pixels that each sample reads along x or along y, and their weights, one after the other on `axis`."""
    last = _each(size - 1).astype(at.dtype)
    outside, at = (at < -1) | (at > last + 1), jnp.clip(at, 0, last)
    before = jnp.floor(at)
    pixels = jnp.concatenate([before, jnp.minimum(before + 1, last)], axis).astype(jnp.int32)
    weights = jnp.concatenate([jnp.where(outside, 0, share) for share in (1 - (at - before), at - before)], axis)
    # A rotated box's samples vary along the other axis too, where each meets both of the other coordinate's pixels.
    if at.shape[other := 3 - axis] > 1:
        pixels, weights = (jnp.concatenate([own, own], other) for own in (pixels, weights))
    return pixels, weights


def _each(values: Array) -> Array:
    """A value for each box, ready to meet its samples."""
    return values[:, None, None, None, None]
