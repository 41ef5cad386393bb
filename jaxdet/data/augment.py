"""Augmentation on the device. Boxes move with the image, and objects keep their slots."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Num

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.batching import per_image
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.random import Keys, image_keys
from jaxdet.boxes.geometry import box_area, clip_boxes, corners
from jaxdet.structures.truth import GroundTruth

Images = Num[Array, "*#batch H W D"]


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
    min_visible: Scalar = 0.25,
) -> tuple[Images, GroundTruth]:
    """Zoom each image about its centre and move it, filling with zeros. The defaults are YOLOv1's 20%.

    Args:
        key: one, or one for each image.
        images: `[..., H, W, D]`, of any number type.
        truth: in pixels.
        scale: the zoom is uniform in 1 ± this.
        shift: the move along each axis is uniform in ± this share of the image.
        min_visible: an object is masked out if less than this share of it stays in view. The others are clipped.
    """

    def one_image(key: Array, image: Array, truth: GroundTruth) -> tuple[Array, GroundTruth]:
        draws = jax.random.uniform(key, (3,), truth.boxes.dtype, -1, 1)
        size, zoom = jnp.array(image.shape[:2], draws.dtype), jnp.full(2, 1 + scale * draws[0])
        return warp(image, truth, zoom, size * ((1 - zoom) / 2 + shift * draws[1:]), min_visible)

    return per_image(one_image, images.ndim - 3, keys_for(key, images, truth), images, truth)


def keys_for(key: Keys, images: Images, truth: GroundTruth) -> Array:
    """A key for each image of the broadcast batch."""
    return image_keys(key, jnp.broadcast_shapes(images.shape[:-3], truth.mask.shape[:-1]))


def warp(
    image: Num[Array, "H W D"],
    truth: GroundTruth,
    zoom: Float[Array, "2"],
    offset: Float[Array, "2"],
    min_visible: Scalar,
) -> tuple[Array, GroundTruth]:
    """Send each `(y, x)` of one image to `zoom · (y, x) + offset`."""
    pixels = jax.image.scale_and_translate(image.astype(zoom.dtype), image.shape, (0, 1), zoom, offset, "linear")
    truth = truth.keep(truth.mask)
    moved = truth.boxes * jnp.tile(zoom[::-1], 2)[None] + jnp.tile(offset[::-1], 2)[None]
    boxes = clip_boxes(moved, image.shape[:2])
    visible = box_area(boxes)
    area = truth.area
    if area is not None:
        area *= visible / jnp.where(visible > 0, box_area(truth.boxes), 1)
    stays = (visible >= min_visible * box_area(moved)) & ((visible > 0) | (boxes == moved).all(-1))
    pixels = jnp.round(pixels) if jnp.issubdtype(image.dtype, jnp.integer) else pixels
    return pixels.astype(image.dtype), truth.replace(boxes=boxes, area=area).keep(stays)
