"""Augmentation on the device. Boxes move with the image, and objects keep their slots."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Num

from jaxdet._arrays.annotations import Scalar, Secondary, Uncast
from jaxdet._arrays.batching import per_image
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.random import Keys, image_keys
from jaxdet.boxes.geometry import box_area, clip_boxes, corners
from jaxdet.structures.truth import GroundTruth

Images = Secondary[Uncast[Num[Array, "*#batch H W D"]]]


@compiled
def random_flip(
    key: Keys, images: Images, truth: GroundTruth, *, horizontal: Scalar = 0.5, vertical: Scalar = 0.0
) -> tuple[Images, GroundTruth]:
    """Mirror each image left to right with probability `horizontal`, and top to bottom with probability `vertical`.

    >>> truth = jaxdet.GroundTruth.from_lists([[[0, 0, 2, 3]]], [[0]])
    >>> jaxdet.random_flip(jax.random.key(0), jnp.zeros((1, 8, 8, 3)), truth, horizontal=1.0)[1].boxes
    Array([[[6., 0., 8., 3.]]], dtype=float32)
    """

    def one_image(key: Array, image: Array, truth: GroundTruth) -> tuple[Array, GroundTruth]:
        draws = jax.random.uniform(key, (2,), truth.boxes.dtype)
        across, down = draws[0] < horizontal, draws[1] < vertical
        (height, width, _), (x1, y1, x2, y2) = image.shape, corners(truth.boxes)
        image = jnp.where(across, image[:, ::-1], image)
        x1, x2 = jnp.where(across, width - x2, x1), jnp.where(across, width - x1, x2)
        y1, y2 = jnp.where(down, height - y2, y1), jnp.where(down, height - y1, y2)
        truth = truth.replace(boxes=jnp.stack([x1, y1, x2, y2], -1)).keep(truth.mask)
        return jnp.where(down, image[::-1], image), truth

    return per_image(one_image, images.ndim - 3, keys_for(key, images, truth), images, truth)


@compiled
def random_scale_shift(
    key: Keys,
    images: Images,
    truth: GroundTruth,
    *,
    scale: Scalar = 0.2,
    shift: Scalar = 0.2,
    aspect: Scalar = 0.0,
    min_visible: Scalar = 0.25,
) -> tuple[Images, GroundTruth]:
    """Zoom each image about its centre and move it, filling with zeros. The defaults are YOLOv1's 20%.

    Args:
        key: one, or one for each image.
        images: `[..., H, W, D]`, of any number type.
        truth: in pixels.
        scale: the zoom is uniform in 1 ± this.
        shift: the move along each axis is uniform in ± this share of the image.
        aspect: width / height is multiplied by up to 1 + this, or divided by as much.
        min_visible: an object is masked out if less than this share of it stays in view. The others are clipped.
    """

    def one_image(key: Array, image: Array, truth: GroundTruth) -> tuple[Array, GroundTruth]:
        draws = jax.random.uniform(key, (4,), truth.boxes.dtype, -1, 1)
        size, zoom = jnp.array(image.shape[:2], draws.dtype), (1 + scale * draws[0]) * _stretch(aspect, draws[3])
        return warp(image, truth, zoom, size * ((1 - zoom) / 2 + shift * draws[1:3]), min_visible)

    return per_image(one_image, images.ndim - 3, keys_for(key, images, truth), images, truth)


@compiled
def random_crop(
    key: Keys,
    images: Images,
    truth: GroundTruth,
    *,
    min_side: Scalar = 0.5,
    aspect: Scalar = 0.0,
    min_visible: Scalar = 0.25,
) -> tuple[Images, GroundTruth]:
    """Enlarge a random window of each image, of `min_side` to all of its sides, to fill it.

    The other arguments are those of `random_scale_shift`.
    """

    def one_image(key: Array, image: Array, truth: GroundTruth) -> tuple[Array, GroundTruth]:
        draws = jax.random.uniform(key, (4,), truth.boxes.dtype)
        zoom = jnp.maximum(_stretch(aspect, 2 * draws[3] - 1) / (min_side + (1 - min_side) * draws[0]), 1)
        return warp(image, truth, zoom, jnp.array(image.shape[:2], draws.dtype) * (1 - zoom) * draws[1:3], min_visible)

    return per_image(one_image, images.ndim - 3, keys_for(key, images, truth), images, truth)


@compiled
def random_color(
    key: Keys,
    images: Secondary[Uncast[Num[Array, "*#batch H W 3"]]],
    *,
    brightness: Scalar = 0.2,
    contrast: Scalar = 0.2,
    saturation: Scalar = 0.2,
    hue: Scalar = 0.02,
) -> Images:
    """Multiply brightness, contrast and saturation by up to 1 ± their settings, and shift the hue by ± `hue` turns.

    Images are RGB, in 0..1 or, if integers, over their type's range. The result is clipped to that.
    """

    def one_image(key: Array, image: Array) -> Array:
        pixels = image if image.dtype == jnp.float64 else image.astype(jnp.float32)
        draws = jax.random.uniform(key, (4,), pixels.dtype, -1, 1)
        settings = jnp.stack([brightness, contrast, saturation, hue]).astype(pixels.dtype) * draws
        grey, angle = pixels.mean(-1, keepdims=True), 2 * jnp.pi * settings[3]
        across = (jnp.roll(pixels, 1, -1) - jnp.roll(pixels, -1, -1)) / 3**0.5  # A quarter turn about the grey axis.
        colour = (1 + settings[2]) * ((pixels - grey) * jnp.cos(angle) + across * jnp.sin(angle))
        pixels = (1 + settings[0]) * (grey.mean() + (1 + settings[1]) * (grey + colour - grey.mean()))
        return _like(
            image, pixels.clip(0, jnp.iinfo(image.dtype).max if jnp.issubdtype(image.dtype, jnp.integer) else 1)
        )

    return per_image(one_image, images.ndim - 3, image_keys(key, images.shape[:-3]), images)


@compiled
def mosaic(
    key: Keys, images: Images, truth: GroundTruth, *, min_zoom: Scalar = 0.5, min_visible: Scalar = 0.25
) -> tuple[Images, GroundTruth]:
    """Make one image from each four, which meet at a random point in its middle half (Bochkovskiy et al. 2020).

    Args:
        key: one, or one for each result.
        images: `[..., 4, H, W, D]`.
        truth: `[..., 4, M]`, in pixels.
        min_zoom: each of the four is scaled by between this and 1.
        min_visible: as for `random_scale_shift`.

    Returns:
        `[..., H, W, D]`, and truth with 4·M slots.
    """
    batch = jnp.broadcast_shapes(images.shape[:-3], truth.mask.shape[:-1])
    if batch[-1:] != (4,):
        raise ValueError(f"images: expected shape [..., 4, H, W, D], got {images.shape}")

    def one_mosaic(key: Array, images: Array, truth: GroundTruth) -> tuple[Array, GroundTruth]:
        draws, size = jax.random.uniform(key, (6,), truth.boxes.dtype), jnp.array(images.shape[1:3], truth.boxes.dtype)
        meeting, zooms = jnp.round(size * (0.25 + draws[:2] / 2)), min_zoom + (1 - min_zoom) * draws[2:]

        def tile(image: Array, truth: GroundTruth, zoom: Array, after: Array) -> tuple[Array, GroundTruth]:
            window = jnp.concatenate([jnp.where(after, meeting, 0)[::-1], jnp.where(after, size, meeting)[::-1]])
            return warp(
                image, truth, jnp.full(2, zoom), jnp.where(after, meeting, meeting - zoom * size), min_visible, window
            )

        quarters = jnp.array([[0, 0], [0, 1], [1, 0], [1, 1]], bool)
        tiles, truth = per_image(tile, 1, images, truth, zooms, quarters)
        below, right = (
            jnp.arange(side, dtype=size.dtype) >= at for side, at in zip(images.shape[1:3], meeting, strict=True)
        )
        upper, lower = (jnp.where(right[None, :, None], tiles[i + 1], tiles[i]) for i in (0, 2))
        image = jnp.where(below[:, None, None], lower, upper)
        return image, jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), truth)

    return per_image(one_mosaic, len(batch) - 1, image_keys(key, batch[:-1]), images, truth)


def keys_for(key: Keys, images: Images, truth: GroundTruth) -> Array:
    """A key for each image of the broadcast batch."""
    return image_keys(key, jnp.broadcast_shapes(images.shape[:-3], truth.mask.shape[:-1]))


def warp(
    image: Num[Array, "H W D"],
    truth: GroundTruth,
    zoom: Float[Array, "2"],
    offset: Float[Array, "2"],
    min_visible: Scalar,
    window: Float[Array, "4"] | None = None,
) -> tuple[Array, GroundTruth]:
    """Send each `(y, x)` of one image to `zoom · (y, x) + offset`. Boxes are cut to the image and any `window`."""
    pixels = jax.image.scale_and_translate(image.astype(zoom.dtype), image.shape, (0, 1), zoom, offset, "linear")
    truth = truth.keep(truth.mask)
    moved = truth.boxes * jnp.tile(zoom[::-1], 2)[None] + jnp.tile(offset[::-1], 2)[None]
    boxes = clip_boxes(moved, image.shape[:2])
    if window is not None:
        boxes = jnp.clip(boxes, jnp.tile(window[:2], 2)[None], jnp.tile(window[2:], 2)[None])
    visible = box_area(boxes)
    area = truth.area
    if area is not None:
        area *= visible / jnp.where(visible > 0, box_area(truth.boxes), 1)
    stays = (visible >= min_visible * box_area(moved)) & ((visible > 0) | (boxes == moved).all(-1))
    return _like(image, pixels), truth.replace(boxes=boxes, area=area).keep(stays)


def _stretch(aspect: Scalar, draw: Array) -> Array:
    """Factors for height and width whose product is 1."""
    return (1 + aspect) ** (draw * jnp.array([-0.5, 0.5], draw.dtype))


def _like(image: Array, pixels: Array) -> Array:
    return (jnp.round(pixels) if jnp.issubdtype(image.dtype, jnp.integer) else pixels).astype(image.dtype)
