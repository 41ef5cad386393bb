"""Scenes of simple shapes, drawn on the device."""

from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.batching import per_image, take
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import indices, masked
from jaxdet._arrays.random import Keys, image_keys, typed
from jaxdet._arrays.record import Record
from jaxdet.boxes.geometry import along_own_axes, box_area, centres
from jaxdet.boxes.rotated import RotatedBoxes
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
    mirrored_keypoints: ClassVar[tuple[int, ...]] = (0, 2, 1, 3)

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
    def __call__(
        self,
        key: Keys,
        batch_size: int | None = None,
        *,
        instance_masks: bool = False,
        keypoints: bool = False,
        rotated: bool = False,
    ) -> tuple[Float[Array, "*batch H W 3"], GroundTruth]:
        """Images in 0..1 and their truth in pixels: `batch_size` of them from one key, or else one for each key.

        Args:
            key: one, or one for each image.
            batch_size: how many to draw from one key.
            instance_masks: give the part of each shape that shows, at the image's size.
            keypoints: give each shape's top, left, right and bottom. One that another shape hides has visibility 1.
            rotated: turn each shape by any angle, and give `RotatedBoxes`.
        """
        keys = _keys(key, batch_size)
        truth = self.boxes(keys, rotated=rotated)
        shapes = {"instance_masks": (instance_masks, self._visible), "keypoints": (keypoints, _keypoints)}
        asked = {name: per_image(find, keys.ndim, truth) for name, (wanted, find) in shapes.items() if wanted}
        return per_image(self._paint, keys.ndim, keys, truth), truth.replace(**asked)

    @compiled
    def boxes(self, key: Keys, batch_size: int | None = None, *, rotated: bool = False) -> GroundTruth:
        """The truth that the same key gives, with no image."""
        check_at_least(1, image_size=self.image_size)
        check_at_least(0, min_objects=self.min_objects)
        check_at_least(self.min_objects, max_objects=self.max_objects)
        keys = _keys(key, batch_size)
        return per_image(partial(self._place, rotated), keys.ndim, keys)

    def _place(self, rotated: bool, key: Array) -> GroundTruth:
        draws = jax.random.uniform(jax.random.fold_in(key, 0), (1 + self.max_objects, 5), jnp.float32)
        scene, (size, aspect, kind, _, _), place = draws[0], draws[1:].T, draws[1:, 3:]
        size = min(self.image_size) * _log_uniform(size, self.min_size, self.max_size)
        stretch = jnp.sqrt(_log_uniform(aspect, self.min_aspect, self.max_aspect))
        whole = jnp.array([self.image_size[::-1]], jnp.float32)
        sides = jnp.minimum(jnp.stack([size * stretch, size / stretch], -1), whole)
        place += jnp.float32(self.crowding) * (scene[None, 3:] - place)
        corner = place * (whole - sides)
        boxes = _turned(key, sides, place, whole) if rotated else jnp.concatenate([corner, corner + sides], -1)
        count = self.min_objects + (scene[0] * (self.max_objects - self.min_objects + 1)).astype(jnp.int32)
        labels, mask = (kind * len(self.class_names)).astype(jnp.int32), indices(self.max_objects) < count
        return GroundTruth(boxes, labels, mask).keep(mask)

    def _paint(self, key: Array, truth: GroundTruth) -> Float[Array, "H W 3"]:
        draws = jax.random.uniform(jax.random.fold_in(key, 1), (1 + self.max_objects, 3), jnp.float32)
        background, colours = 0.4 * draws[0], draws[1:] / draws[1:].max(-1, keepdims=True)
        # The channels ride along each row: a last axis of 3 would keep a CPU from vectorising.
        height, width = self.image_size
        noise = jnp.float32(self.noise) * jax.random.normal(
            jax.random.fold_in(key, 2), (height, 3 * width), jnp.float32
        )

        x, y = self._pixels()

        def filled(colour: Array) -> Array:
            return jnp.clip(jnp.tile(colour, (1, width)) + noise, 0, 1)

        def add(state: tuple[Array, Array], slot: tuple[Any, ...]) -> tuple[tuple[Array, Array], None]:
            (rows, top_area), (box, label, real, area, colour) = state, slot
            shows = real & _covers(box, label, x.repeat(3, 1), y) & (area < top_area)
            return (jnp.where(shows, filled(colour), rows), jnp.where(shows, area, top_area)), None

        slots = truth.boxes, truth.labels, truth.mask, box_area(truth.boxes), colours
        (rows, _), _ = jax.lax.scan(add, (filled(background), noise + jnp.inf), slots)
        return rows.reshape(height, width, 3)

    def _visible(self, truth: GroundTruth) -> Bool[Array, "M H W"]:
        return _on_top(truth, *self._pixels())[None] == indices(self.max_objects)[:, None, None]

    def _pixels(self) -> tuple[Float[Array, "1 W"], Float[Array, "H 1"]]:
        rows, columns = (jnp.arange(side, dtype=jnp.float32) + 0.5 for side in self.image_size)
        return columns[None], rows[:, None]


def _keys(key: Keys, batch_size: int | None) -> Array:
    check_at_least(0, batch_size=batch_size)
    return typed(key) if batch_size is None else image_keys(key, (batch_size,))


def _turned(key: Array, sides: Array, place: Array, whole: Array) -> RotatedBoxes:
    """Boxes at any angle, shrunk if they would not fit, at that `place` from 0 to 1 among those inside the image."""
    angle = jax.random.uniform(jax.random.fold_in(key, 3), (len(sides),), jnp.float32, -jnp.pi, jnp.pi)
    room = 2 * RotatedBoxes.of(0, 0, sides[:, 0], sides[:, 1], angle).enclosing[:, 2:]
    zoom = jnp.minimum((whole / room).min(1, keepdims=True), 1)
    centres = zoom * room / 2 + place * (whole - zoom * room)
    return RotatedBoxes(jnp.concatenate([centres, zoom * sides, angle[:, None]], 1))


def _log_uniform(draw: Array, low: float, high: float) -> Array:
    return jnp.float32(low) * jnp.float32(high / low) ** draw


def _keypoints(truth: GroundTruth) -> Float[Array, "M 4 3"]:
    """A triangle's left and right are the ends of its base."""
    box, x, y = along_own_axes(truth.boxes, *centres(truth.boxes))
    (x1, y1, x2, y2), slot = box, indices(len(truth.mask))[:, None]
    widest = jnp.where(truth.labels == 2, y2, y)
    x, y = jnp.stack([x, x1, x2, x], 1), jnp.stack([y1, widest, widest, y2], 1)
    x, y = truth.boxes[:, None].frame.placed(x, y) if isinstance(truth.boxes, RotatedBoxes) else (x, y)
    top, areas = _on_top(truth, x, y), box_area(truth.boxes)
    hidden = (top >= 0) & (top != slot) & (take(areas, top) <= areas[:, None])
    return masked(jnp.stack([x, y, 2 - hidden.astype(x.dtype)], -1), truth.mask)


def _on_top(truth: GroundTruth, x: Array, y: Array) -> Int[Array, "a b"]:
    """The slot of the shape that shows at each point, or -1."""
    covers = jax.vmap(_covers, (0, 0, None, None))(truth.boxes, truth.labels, x, y) & truth.mask[:, None, None]
    areas = masked(jnp.broadcast_to(box_area(truth.boxes)[:, None, None], covers.shape), covers, jnp.inf)
    return (
        masked(jax.lax.argmin(areas, 0, jnp.int32), covers.any(0), -1) if len(areas) else -covers.sum(0, jnp.int32) - 1
    )


def _covers(box: Any, label: Int[Array, ""], x: Array, y: Array) -> Bool[Array, "a b"]:
    """Which points lie in the shape."""
    box, x, y = along_own_axes(box, x, y)
    x, y = (2 * x - box[0] - box[2]) / (box[2] - box[0]), (2 * y - box[1] - box[3]) / (box[3] - box[1])
    in_shape = (label == 0) | jnp.where(label == 1, x**2 + y**2 <= 1, 2 * abs(x) <= y + 1)
    return in_shape & (abs(x) <= 1) & (abs(y) <= 1)
