"""Augmentation on the device. Each `random_...` draws a `Transform` and applies it, and objects keep their slots."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Num

from jaxdet._arrays.annotations import Scalar, Secondary, Uncast
from jaxdet._arrays.batching import per_image
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import add_up
from jaxdet._arrays.random import Keys, image_keys
from jaxdet.data.transform import Images, Transform, like
from jaxdet.structures.truth import GroundTruth

Frames = Uncast[Num[Array, "*#batch H W D"]]
"""Images of which only the shape and the float type are read."""


@compiled
def draw_flip(key: Keys, images: Frames, *, horizontal: Scalar = 0.5, vertical: Scalar = 0.0) -> Transform:
    """What `random_flip` does with the same arguments. Like each `draw_...`, it reads only the images' shape.

    Args:
        key: one, or one for each image.
        images: `[..., H, W, D]`, of which only the shape is read.
        horizontal: the chance of a flip from left to right.
        vertical: the chance of a flip from top to bottom.
    """
    draws = _draws(key, images.shape[:-3], 2, images)
    return Transform(_size(images), flips=jnp.stack([draws[..., 0] < horizontal, draws[..., 1] < vertical], -1))


@compiled
def random_flip(
    key: Keys,
    images: Images,
    truth: GroundTruth,
    *,
    horizontal: Scalar = 0.5,
    vertical: Scalar = 0.0,
    mirrored_keypoints: tuple[int, ...] | None = None,
) -> tuple[Images, GroundTruth]:
    """Mirror each image left to right with probability `horizontal`, and top to bottom with probability `vertical`.

    Args:
        key: one, or one for each image.
        images: `[..., H, W, D]`, of any number type.
        truth: in pixels.
        horizontal: the chance of a flip from left to right.
        vertical: the chance of a flip from top to bottom.
        mirrored_keypoints: for each keypoint, the one that it becomes in a mirror. Truth with keypoints needs it.

    >>> truth = jaxdet.GroundTruth.from_lists([[[0, 0, 2, 3]]], [[0]])
    >>> jaxdet.random_flip(jax.random.key(0), jnp.zeros((1, 8, 8, 3)), truth, horizontal=1.0)[1].boxes
    Array([[[6., 0., 8., 3.]]], dtype=float32)
    """
    transform = draw_flip(key, _frames(images, truth), horizontal=horizontal, vertical=vertical)
    return transform.images(images), transform.truth(truth, mirrored_keypoints=mirrored_keypoints)


@compiled
def draw_scale_shift(
    key: Keys, images: Frames, *, scale: Scalar = 0.2, shift: Scalar = 0.2, aspect: Scalar = 0.0
) -> Transform:
    """What `random_scale_shift` does with the same arguments.

    Args:
        key: one, or one for each image.
        images: `[..., H, W, D]`, of which only the shape is read.
        scale: the zoom is uniform in 1 ± this.
        shift: the move along each axis is uniform in ± this share of the image.
        aspect: width / height is multiplied by up to 1 + this, or divided by as much.
    """
    draws = _draws(key, images.shape[:-3], 4, images, least=-1)
    zoom = (1 + scale * draws[..., :1]) * _stretch(aspect, draws[..., 3:])
    return Transform(_size(images), zoom=zoom, offset=_sides(images) * ((1 - zoom) / 2 + shift * draws[..., 2:0:-1]))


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
        min_visible: an object is masked out if less than this share of it stays in view. Upright boxes are clipped.
    """
    transform = draw_scale_shift(key, _frames(images, truth), scale=scale, shift=shift, aspect=aspect)
    return transform.images(images), transform.truth(truth, min_visible=min_visible)


@compiled
def draw_rotation(key: Keys, images: Frames, *, max_angle: Scalar = math.pi) -> Transform:
    """What `random_rotate` does with the same arguments.

    Args:
        key: one, or one for each image.
        images: `[..., H, W, D]`, of which only the shape is read.
        max_angle: the turn is uniform in ± so many radians.
    """
    return Transform(_size(images), angle=max_angle * _draws(key, images.shape[:-3], 1, images, least=-1)[..., 0])


@compiled
def random_rotate(
    key: Keys, images: Images, truth: GroundTruth, *, max_angle: Scalar = math.pi, min_visible: Scalar = 0.25
) -> tuple[Images, GroundTruth]:
    """Turn each image about its centre, filling with zeros.

    Rotated boxes turn with it. An upright box becomes the box round its turned corners, which fits less tightly.

    Args:
        key: one, or one for each image.
        images: `[..., H, W, D]`, of any number type.
        truth: in pixels.
        max_angle: the turn is uniform in ± so many radians.
        min_visible: an object is masked out if less than this share of its box stays in view.
    """
    transform = draw_rotation(key, _frames(images, truth), max_angle=max_angle)
    return transform.images(images), transform.truth(truth, min_visible=min_visible)


@compiled
def draw_crop(key: Keys, images: Frames, *, min_side: Scalar = 0.5, aspect: Scalar = 0.0) -> Transform:
    """What `random_crop` does with the same arguments.

    Args:
        key: one, or one for each image.
        images: `[..., H, W, D]`, of which only the shape is read.
        min_side: the window's sides are from this share of the image's up to all of them.
        aspect: the window's width / height differs from the image's by a factor of up to 1 + this.
    """
    draws = _draws(key, images.shape[:-3], 4, images)
    zoom = jnp.maximum(_stretch(aspect, 2 * draws[..., 3:] - 1) / (min_side + (1 - min_side) * draws[..., :1]), 1)
    return Transform(_size(images), zoom=zoom, offset=_sides(images) * (1 - zoom) * draws[..., 2:0:-1])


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

    Args:
        key: one, or one for each image.
        images: `[..., H, W, D]`, of any number type.
        truth: in pixels.
        min_side: the window's sides are from this share of the image's up to all of them.
        aspect: the window's width / height differs from the image's by a factor of up to 1 + this.
        min_visible: an object is masked out if less than this share of it stays in view.
    """
    transform = draw_crop(key, _frames(images, truth), min_side=min_side, aspect=aspect)
    return transform.images(images), transform.truth(truth, min_visible=min_visible)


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

    Args:
        key: one, or one for each image.
        images: `[..., H, W, 3]`.
        brightness: every value is multiplied by up to 1 ± this.
        contrast: a value's distance from the image's mean is multiplied by up to 1 ± this.
        saturation: a colour's distance from grey is multiplied by up to 1 ± this.
        hue: the hue moves by up to so many turns, either way.
    """

    def one_image(key: Array, image: Array) -> Array:
        pixels = image if image.dtype == jnp.float64 else image.astype(jnp.float32)
        draws = jax.random.uniform(key, (4,), pixels.dtype, -1, 1)
        settings = jnp.stack([brightness, contrast, saturation, hue]).astype(pixels.dtype) * draws
        primaries, angle = jnp.eye(3, dtype=pixels.dtype), 2 * jnp.pi * settings[3]
        across = (jnp.roll(primaries, 1, -1) - jnp.roll(primaries, -1, -1)) / 3**0.5  # A quarter turn about grey.
        colours = 1 / 3 + (1 + settings[2]) * ((primaries - 1 / 3) * jnp.cos(angle) + across * jnp.sin(angle))
        colours, grey = jax.lax.optimization_barrier(((1 + settings[1]) * colours, settings[1] * pixels.mean()))
        pixels = (1 + settings[0]) * (add_up(pixels[..., i, None] * colours[None, None, i] for i in range(3)) - grey)
        return like(
            image, pixels.clip(0, jnp.iinfo(image.dtype).max if jnp.issubdtype(image.dtype, jnp.integer) else 1)
        )

    return per_image(one_image, images.ndim - 3, image_keys(key, images.shape[:-3]), images)


@compiled
def draw_mosaic(key: Keys, images: Frames, *, min_zoom: Scalar = 0.5) -> Transform:
    """What `mosaic` does to each of its four images, with the same arguments. Their windows tile the result.

    Args:
        key: one, or one for each result.
        images: `[..., 4, H, W, D]`, of which only the shape is read.
        min_zoom: each of the four is scaled by between this and 1.
    """
    if images.shape[-4:-3] != (4,):
        raise ValueError(f"images: expected shape [..., 4, H, W, D], got {images.shape}")
    draws, size = _draws(key, images.shape[:-4], 6, images), _sides(images)
    meeting = jnp.round(size * (0.25 + draws[..., None, 1::-1] / 2))
    zoom = (min_zoom + (1 - min_zoom) * draws[..., 2:, None]).repeat(2, -1)
    after = jnp.expand_dims(jnp.array([[0, 0], [1, 0], [0, 1], [1, 1]], bool), range(images.ndim - 4))
    window = jnp.concatenate([jnp.where(after, meeting, 0), jnp.where(after, size, meeting)], -1)
    return Transform(_size(images), zoom=zoom, offset=jnp.where(after, meeting, meeting - zoom * size), window=window)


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
    transform, rank = draw_mosaic(key, _frames(images, truth), min_zoom=min_zoom), images.ndim - 4

    def joined(tiles: Array, truth: GroundTruth, window: Array) -> tuple[Array, GroundTruth]:
        y, x = (jnp.arange(side, dtype=window.dtype) for side in _size(images))
        right, below = (x >= window[3, 0])[None, :, None], (y >= window[3, 1])[:, None, None]
        upper, lower = (jnp.where(right, tiles[i + 1], tiles[i]) for i in (0, 2))
        return jnp.where(below, lower, upper), jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), truth)

    tiles = transform.replace(window=None).images(images)
    return per_image(joined, rank, tiles, transform.truth(truth, min_visible=min_visible), transform.window)


def _frames(images: Images, truth: GroundTruth) -> Array:
    """Images of no channels for the whole broadcast batch, in the float type that the truth is moved in."""
    batch = jnp.broadcast_shapes(images.shape[:-3], truth.mask.shape[:-1])
    return jnp.zeros((*batch, *_size(images), 0), truth.boxes.dtype)


def _draws(key: Keys, batch: tuple[int, ...], count: int, images: Images, least: int = 0) -> Array:
    """So many uniform numbers up to 1 for each image."""
    draw = partial(jax.random.uniform, shape=(count,), dtype=_float(images), minval=least)
    return per_image(draw, len(batch), image_keys(key, batch))


def _float(images: Images) -> Any:
    return jnp.float64 if images.dtype == jnp.float64 else jnp.float32


def _size(images: Images) -> tuple[int, int]:
    return images.shape[-3], images.shape[-2]


def _sides(images: Images) -> Array:
    """The width and the height, with the images' batch axes."""
    return jnp.expand_dims(jnp.array(_size(images)[::-1], _float(images)), range(images.ndim - 3))


def _stretch(aspect: Scalar, draw: Array) -> Array:
    """Factors for width and height whose product is 1."""
    return jnp.asarray(1 + aspect, draw.dtype) ** jnp.concatenate([draw / 2, -draw / 2], -1)
