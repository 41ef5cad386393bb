"""RoI align (He et al. 2017), on one map or on a pyramid."""

import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Num

from jaxdet._arrays.annotations import Scalar, Secondary, Uncast
from jaxdet._arrays.batching import per_image, take
from jaxdet._arrays.checks import check_at_least, conform
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import count, masked
from jaxdet.boxes.geometry import box_area, corners
from jaxdet.roi.rows import weighted_rows

FeatureMap = Secondary[Uncast[Num[Array, "*#batch H W D"]]]
Rois = Float[Array, "*#batch R 4"]
RoiMask = Bool[Array, "*#batch R"] | None
Crops = Num[Array, "*batch R h w D"]


@compiled
def roi_align(
    features: FeatureMap,
    boxes: Rois,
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
        boxes: `[..., R, 4]`.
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
        return _align(
            [features], masked(boxes, mask) * spatial_scale, level, mask, output_size, sampling_ratio, aligned
        )

    return per_image(one_image, boxes.ndim - 2, features, boxes, mask)


@compiled
def pyramid_roi_align(
    features: Sequence[Array],
    boxes: Array,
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
        boxes: `[..., R, 4]`, in the image's pixels.
        strides: one for each level.
        canonical_size: the side of the smallest box that reads from `canonical_stride`.
        output_size: as for `roi_align`, and so `sampling_ratio`, `aligned` and `mask`.
    """
    if not strides or len(features) != len(strides) or sorted(strides) != list(strides):
        raise ValueError(f"strides: expected one for each of the {len(features)} levels, rising, got {strides}")
    maps = {f"features[{i}]": Secondary[Uncast[Num[Array, f"*#batch H{i} W{i} D"]]] for i in range(len(features))}
    values = {**dict(zip(maps, features, strict=True)), "boxes": boxes, "mask": mask}
    *features, boxes, mask = conform(values, {**maps, "boxes": Rois, "mask": RoiMask}).values()

    def one_image(features: list[Array], boxes: Array, mask: RoiMask) -> Array:
        boxes, steps = masked(boxes, mask), jnp.array(strides, boxes.dtype)
        least_sides = steps[1:] * jnp.asarray(canonical_size / canonical_stride, boxes.dtype)
        level = count(box_area(boxes)[:, None] >= least_sides[None] ** 2)
        return _align(features, boxes / take(steps, level)[:, None], level, mask, output_size, sampling_ratio, aligned)

    return per_image(one_image, boxes.ndim - 2, features, boxes, mask)


def bins_of(output_size: int | tuple[int, int]) -> tuple[int, int]:
    """`(h, w)` from either form."""
    check_at_least(1, output_size=output_size)
    return output_size if isinstance(output_size, tuple) else (output_size, output_size)


def _align(
    maps: list[Array],
    boxes: Float[Array, "R 4"],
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
    (start, height, width), (x1, y1, x2, y2) = take(layout, level).T, corners(boxes)
    y, y_weight = _taps(y1, y2, height, rows, samples, aligned)
    x, x_weight = _taps(x1, x2, width, columns, samples, aligned)
    index = (start[:, None, None] + y * width[:, None, None])[:, :, None, :, None] + x[:, None, :, None, :]
    weight = y_weight[:, :, None, :, None] * x_weight[:, None, :, None, :]
    crops = weighted_rows(table, *(jax.lax.collapse(taps, 1, 3) for taps in (index, weight)))
    return masked(crops.astype(table.dtype), mask)


def _taps(
    low: Array, high: Array, size: Array, bins: int, samples: int, aligned: bool
) -> tuple[Int[Array, "R taps bins"], Float[Array, "R taps bins"]]:
    """Along one axis, the two pixels that each sample of each bin reads, and their weights."""
    length = high - low if aligned else jnp.maximum(high - low, 1)
    places = ((jnp.arange(bins * samples, dtype=low.dtype) + 0.5) / (bins * samples)).reshape(bins, samples).T
    at = (low - 0.5 * aligned)[:, None, None] + length[:, None, None] * places[None]
    last = (size - 1).astype(low.dtype)[:, None, None]
    outside, at = (at < -1) | (at > last + 1), jnp.clip(at, 0, last)
    before = jnp.floor(at)
    pixels = jnp.concatenate([before, jnp.minimum(before + 1, last)], 1).astype(jnp.int32)
    weights = jnp.concatenate([jnp.where(outside, 0, share) for share in (1 - (at - before), at - before)], 1)
    return pixels, weights / samples
