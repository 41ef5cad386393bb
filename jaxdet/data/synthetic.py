"""Scenes of simple shapes, drawn on the device."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.batching import per_image
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import indices
from jaxdet._arrays.random import Keys, image_keys, typed
from jaxdet._arrays.record import Record
from jaxdet.boxes.geometry import box_area
from jaxdet.structures.truth import GroundTruth


class SyntheticScenes(Record):
    """Rectangles, ellipses and triangles of any colour on a noisy background. Smaller ones lie on top.

    Attributes:
        image_size: `(height, width)` in pixels.
        min_objects: the fewest objects in a scene.
        max_objects: the most, and the number of slots.
        min_size: the smallest object, as the root of its area over the image's shorter side.
        max_size: the largest. Sizes are log-uniform.
        min_aspect: the least width / height.
        max_aspect: the greatest. Aspect ratios are log-uniform, and sides are cut to fit the image.
        crowding: from 0, where objects are placed independently, to 1, where all gather at one spot.
        noise: the standard deviation of the pixel noise.

    >>> images, truth = jaxdet.SyntheticScenes()(jax.random.key(0), 8)
    >>> images.shape, truth.boxes.shape
    ((8, 64, 64, 3), (8, 4, 4))
    """

    class_names: ClassVar[tuple[str, ...]] = ("rectangle", "ellipse", "triangle")

    image_size: tuple[int, int] = (64, 64)
    min_objects: int = 1
    max_objects: int = 4
    min_size: float = 0.18
    max_size: float = 0.42
    min_aspect: float = 2 / 3
    max_aspect: float = 3 / 2
    crowding: float = 0.0
    noise: float = 0.08

    @compiled
    def __call__(self, key: Keys, batch_size: int | None = None) -> tuple[Float[Array, "*batch H W 3"], GroundTruth]:
        """Images in 0..1 and their truth in pixels: `batch_size` of them from one key, or else one for each key."""
        keys = _keys(key, batch_size)
        truth = self.boxes(keys)
        return per_image(self._paint, keys.ndim, keys, truth), truth

    @compiled
    def boxes(self, key: Keys, batch_size: int | None = None) -> GroundTruth:
        """The truth that the same key gives, with no image."""
        check_at_least(1, image_size=self.image_size)
        check_at_least(0, min_objects=self.min_objects)
        check_at_least(self.min_objects, max_objects=self.max_objects)
        keys = _keys(key, batch_size)
        return per_image(self._place, keys.ndim, keys)

    def _place(self, key: Array) -> GroundTruth:
        draws = jax.random.uniform(jax.random.fold_in(key, 0), (1 + self.max_objects, 5), jnp.float32)
        scene, (size, aspect, kind, _, _), place = draws[0], draws[1:].T, draws[1:, 3:]
        size = min(self.image_size) * _log_uniform(size, self.min_size, self.max_size)
        stretch = jnp.sqrt(_log_uniform(aspect, self.min_aspect, self.max_aspect))
        whole = jnp.array([self.image_size[::-1]], jnp.float32)
        sides = jnp.minimum(jnp.stack([size * stretch, size / stretch], -1), whole)
        corner = (place + jnp.float32(self.crowding) * (scene[None, 3:] - place)) * (whole - sides)
        count = self.min_objects + (scene[0] * (self.max_objects - self.min_objects + 1)).astype(jnp.int32)
        labels, mask = (kind * len(self.class_names)).astype(jnp.int32), indices(self.max_objects) < count
        return GroundTruth(jnp.concatenate([corner, corner + sides], -1), labels, mask).keep(mask)

    def _paint(self, key: Array, truth: GroundTruth) -> Float[Array, "H W 3"]:
        draws = jax.random.uniform(jax.random.fold_in(key, 1), (1 + self.max_objects, 3), jnp.float32)
        background, colours = 0.4 * draws[0], draws[1:] / draws[1:].max(-1, keepdims=True)
        # The channels ride along each row: a last axis of 3 would keep a CPU from vectorising.
        height, width = self.image_size
        noise = jnp.float32(self.noise) * jax.random.normal(
            jax.random.fold_in(key, 2), (height, 3 * width), jnp.float32
        )

        def filled(colour: Array) -> Array:
            return jnp.clip(jnp.tile(colour, (1, width)) + noise, 0, 1)

        def add(state: tuple[Array, Array], slot: tuple[Array, ...]) -> tuple[tuple[Array, Array], None]:
            (rows, top_area), (box, label, real, area, colour) = state, slot
            shows = real & _covers(box, label, self.image_size) & (area < top_area)
            return (jnp.where(shows, filled(colour), rows), jnp.where(shows, area, top_area)), None

        slots = truth.boxes, truth.labels, truth.mask, box_area(truth.boxes), colours
        (rows, _), _ = jax.lax.scan(add, (filled(background), noise + jnp.inf), slots)
        return rows.reshape(height, width, 3)


def _keys(key: Keys, batch_size: int | None) -> Array:
    check_at_least(0, batch_size=batch_size)
    return typed(key) if batch_size is None else image_keys(key, (batch_size,))


def _log_uniform(draw: Array, low: float, high: float) -> Array:
    return jnp.float32(low) * jnp.float32(high / low) ** draw


def _covers(box: Float[Array, "4"], label: Int[Array, ""], image_size: tuple[int, int]) -> Bool[Array, "H 3W"]:
    """Which pixels have their centre in the shape. x and y run from -1 to 1 across the box."""
    rows, columns = (jnp.arange(side, dtype=jnp.float32) + 0.5 for side in image_size)
    x = (2 * columns.repeat(3)[None] - box[0] - box[2]) / (box[2] - box[0])
    y = (2 * rows[:, None] - box[1] - box[3]) / (box[3] - box[1])
    in_shape = (label == 0) | jnp.where(label == 1, x**2 + y**2 <= 1, 2 * abs(x) <= y + 1)
    return in_shape & (abs(x) <= 1) & (abs(y) <= 1)
