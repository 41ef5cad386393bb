"""Instance masks from the image into a box, and back (He et al. 2017)."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.annotations import ImageSize
from jaxdet._arrays.batching import per_image, per_image_pooled, take
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import add_up, exact_divide, indices, masked, safe_divide, tent
from jaxdet._arrays.platform import by_platform
from jaxdet._arrays.sparse import most_of_any_lane
from jaxdet.boxes.geometry import corners
from jaxdet.roi.align import RoiMask, Rois, bins_of

_BANDS = 4, 6, 10, 16, 26  # How many pixels a bin may reach along an axis. The work goes by the least that will do.
_NUMBERS_AT_ONCE = 1 << 19  # In an image.


@compiled
def crop_masks(
    instance_masks: Bool[Array, "*#batch M H W"],
    rois: Rois,
    *,
    index: Int[Array, "*#batch R"],
    image_size: ImageSize,
    output_size: int | tuple[int, int] = 28,
    aligned: bool = True,
    mask: RoiMask = None,
) -> Float[Array, "*batch R h w"]:
    """Mask R-CNN's targets: the share of each bin of each RoI that its own object's mask covers. No gradient passes.

    It is `roi_align` with as many samples in a bin as the bin has pixels, rounded up along each side.

    Args:
        instance_masks: `[..., M, H, W]`, the truth's.
        rois: `[..., R, 4]`.
        index: `[..., R]`, each RoI's object, such as `assignment.index`.
        image_size: `(height, width)` in the RoIs' unit, or `[..., 2]`.
        output_size: `(h, w)`, or one side.
        aligned: as for `roi_align`. False gives torchvision's targets, which lie half a pixel off.
        mask: `[..., R]`, false for RoIs to leave at zero, such as those that are not `assignment.positive`.

    >>> masks, rois = [[[True, False], [True, False]]], [[0, 0, 8, 8]]
    >>> jaxdet.crop_masks(masks, rois, index=[0], image_size=(8, 8), output_size=1).tolist()
    [[[0.5]]]
    """
    bins, (slots, *frame) = bins_of(output_size), instance_masks.shape[-3:]

    def one_image(masks: Array, first: Array, rois: Array, index: Array, size: Array, mask: RoiMask) -> Array:
        def with_band(band: int, some: tuple[Array, ...]) -> Array:
            at_once = max(_NUMBERS_AT_ONCE // (bins[0] * min(frame[1], bins[1] * band)), 1)
            return jax.lax.map(lambda roi: _crop(masks, bins, band, *roi), some, batch_size=at_once)

        def crops(*some: Array) -> Array:
            longest = jnp.nan_to_num(some[2] / jnp.array([bins], rois.dtype)).max()
            needed = most_of_any_lane(jnp.ceil(longest).clip(0, max(frame)).astype(jnp.int32) + 2)
            bands = [band for band in _BANDS if 2 * band <= max(frame)]
            branches = [partial(with_band, band) for band in (*bands, max(frame))]
            return jax.lax.switch(sum((needed > band).astype(jnp.int32) for band in bands), branches, some)

        def one_by_one(*each: Array) -> Array:
            return jax.lax.map(lambda roi: crops(*(own[None] for own in roi))[0], each)

        if not (slots and len(rois)):
            return jnp.zeros((len(rois), *bins), rois.dtype)
        x1, y1, x2, y2 = corners(masked(rois, mask))
        zoom = exact_divide(jnp.array(frame, rois.dtype), size)[None]
        low, high = jnp.stack([y1, x1], 1) * zoom, jnp.stack([y2, x2], 1) * zoom
        each = first + index.clip(0, slots - 1), low - 0.5 * aligned, jnp.maximum(high - low, 0 if aligned else 1)
        return masked(by_platform(cpu=one_by_one, accelerator=crops)(*each), mask)

    arrays = instance_masks, jax.lax.stop_gradient(rois), index, jax.lax.stop_gradient(image_size), mask
    return per_image_pooled(one_image, rois.ndim - 2, *arrays)


@compiled
def paste_masks(
    masks: Float[Array, "*#batch R h w"], boxes: Rois, *, image_size: tuple[int, int]
) -> Float[Array, "*batch R H W"]:
    """Stretch each of `[..., R, h, w]` masks over its box, bilinearly, in an image that is 0 elsewhere.

    Args:
        masks: probabilities. Compare the result with 0.5 for `instance_masks`.
        boxes: `[..., R, 4]`, in the result's pixels. They are not rounded.
        image_size: the result's `(height, width)`.

    >>> jaxdet.paste_masks(jnp.ones((1, 2, 2)), [[1, 0, 3, 2]], image_size=(1, 4)).tolist()
    [[[0.0, 1.0, 1.0, 0.0]]]
    """

    def spread(low: Array, high: Array, pixels: int, cells: int) -> Array:
        centres = jnp.arange(pixels, dtype=low.dtype) + 0.5
        place = safe_divide(cells * (centres - low), masked(high - low, high - low > 1e-6)) - 0.5
        return masked(tent(place[:, None] - jnp.arange(cells, dtype=low.dtype)[None]), high - low > 1e-6)

    def one_box(mask: Array, box: Array) -> Array:
        (x1, y1, x2, y2), (height, width) = corners(box), bins_of(image_size)
        down, across = spread(y1, y2, height, mask.shape[0]), spread(x1, x2, width, mask.shape[1])
        return jnp.einsum("Hh,hw,Ww->HW", down, mask, across, precision="highest")

    return per_image(one_box, boxes.ndim - 1, masks, boxes)


def _crop(masks: Array, bins: tuple[int, int], band: int, slot: Array, low: Array, length: Array) -> Array:
    """One RoI's bins: a weighted sum of a band of rows for each, and then of a band of columns."""
    (rows, down), (columns, across) = (
        _taps(low[axis], length[axis], bins[axis], min(band, size), size) for axis, size in enumerate(masks.shape[1:])
    )
    width = min(bins[1] * (band - 2) + 3, masks.shape[2]) if band < max(masks.shape[1:]) else masks.shape[2]
    left = jnp.minimum(columns[0, 0], masks.shape[2] - width)

    def line(row: Array) -> Array:
        return jax.lax.dynamic_slice(masks, (slot, row, left), (1, 1, width), allow_negative_indices=False)[0, 0]

    lines = jnp.where(jax.vmap(jax.vmap(line))(rows), down[..., None], 0).sum(1)
    return (take(lines.T, columns - left) * across[..., None]).sum(1).T


def _taps(low: Array, length: Array, bins: int, band: int, size: int) -> tuple[Int[Array, "bins band"], Array]:
    """Along one axis, each bin's pixels and their weights. Samples lie over half a pixel apart, so four reach one."""
    samples = jnp.maximum(jnp.ceil(exact_divide(length, jnp.full_like(length, bins))), 1)
    step, origin = length / (bins * samples), jnp.floor(low)  # Places count from there, and so keep their digits.
    first = low - origin + step * (samples * jnp.arange(bins, dtype=low.dtype)[:, None] + 0.5)
    index = (origin + jnp.floor(first)).clip(0, size - band).astype(jnp.int32) + indices(band)[None]
    pixels, start, end = index.astype(low.dtype) - origin, -origin, size - origin
    nearest = jnp.ceil((pixels - 1 - first) / jnp.maximum(step, 0.5)).clip(0)

    def weight(number: Array) -> Array:
        place = first + step * number
        counts = (number < samples) & (place >= start - 1) & (place <= end)
        return masked(tent(place.clip(start, end - 1) - pixels), counts)

    return index, add_up(weight(nearest + later) for later in range(4)) / samples
