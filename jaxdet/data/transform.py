"""One move of each image, and of all that lies in it."""

from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Num

from jaxdet._arrays.annotations import Scalar, Secondary, Uncast
from jaxdet._arrays.batching import per_image
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import masked
from jaxdet._arrays.record import Record
from jaxdet.boxes.frames import Frame
from jaxdet.boxes.geometry import box_area
from jaxdet.boxes.overlap import ioa
from jaxdet.boxes.rotated import RotatedBoxes
from jaxdet.data.warp import bilinear, nearest
from jaxdet.structures.truth import GroundTruth
from jaxdet.typing import AnyBoxes

Images = Secondary[Uncast[Num[Array, "*#batch H W D"]]]
Masks = Bool[Array, "*#batch M h w"]


class Transform(Record):
    """For each image a flip, a turn about its centre, and then `zoom · (x, y) + offset`.

    The `draw_...` functions make one at random. Its methods move one kind of thing each, so that fields of your own can
    follow the image.

    Attributes:
        image_size: `(height, width)`, before and after.
        flips: `[..., 2]`, whether to mirror left to right, and whether top to bottom.
        angle: `[...]`, in radians clockwise.
        zoom: `[..., 2]`, above 0, for x and for y.
        offset: `[..., 2]`, in pixels.
        window: `[..., 4]`, the box that stays in view. By default the whole image.

    >>> jaxdet.Transform((64, 64), flips=jnp.array([True, False])).points([[10, 20]]).tolist()
    [[54.0, 20.0]]
    """

    image_size: tuple[int, int]
    _: KW_ONLY
    flips: Bool[Array, "*#batch 2"] | None = None
    angle: Float[Array, " *#batch"] | None = None
    zoom: Float[Array, "*#batch 2"] | None = None
    offset: Float[Array, "*#batch 2"] | None = None
    window: Float[Array, "*#batch 4"] | None = None

    @compiled
    def images(self, images: Images) -> Images:
        """`[..., H, W, D]` of any number type and at any resolution, resampled linearly and filled with zeros."""
        return per_image(Transform._image, images.ndim - 3, self, images)

    @compiled
    def masks(self, masks: Masks) -> Masks:
        """`[..., M, h, w]` booleans at any resolution. Each pixel takes the value of the nearest."""
        return per_image(Transform._masks, masks.ndim - 3, self, masks)

    @compiled
    def points(self, points: Float[Array, "*#batch P 2"]) -> Float[Array, "*batch P 2"]:
        """`[..., P, 2]`, as x and y. They may land out of view."""
        return per_image(Transform._points, points.ndim - 2, self, points)

    @compiled
    def boxes(self, boxes: AnyBoxes) -> AnyBoxes:
        """The smallest boxes of the same kind round the images of these. They may land out of view."""
        return per_image(Transform._boxes, boxes.ndim - 2, self, boxes)

    @compiled
    def truth(
        self, truth: GroundTruth, *, min_visible: Scalar = 0.25, mirrored_keypoints: tuple[int, ...] | None = None
    ) -> GroundTruth:
        """The objects, each in its own slot, with its box cut to what is in view. A keypoint out of view is unlabelled.

        A rotated box is never cut, since what is left of it would be no rectangle.

        Args:
            truth: in pixels.
            min_visible: an object is masked out if less than this share of its box stays in view.
            mirrored_keypoints: for each keypoint, the one that it becomes in a mirror. A flip of keypoints needs it.
        """
        if truth.keypoints is not None and self.flips is not None:
            count = truth.keypoints.shape[-2]
            if mirrored_keypoints is None or sorted(mirrored_keypoints) != list(range(count)):
                expected = f"a permutation of 0..{count - 1} that swaps each left keypoint with its right one"
                raise ValueError(f"mirrored_keypoints: expected {expected}, got {mirrored_keypoints}")

        def one_image(own: Transform, truth: GroundTruth) -> GroundTruth:
            truth = truth.keep(truth.mask)
            if truth.instance_masks is not None:
                truth = truth.replace(instance_masks=own._masks(truth.instance_masks))
            if truth.keypoints is not None:
                truth = truth.replace(keypoints=own._keypoints(truth.keypoints, mirrored_keypoints))
            moved = own._boxes(truth.boxes)
            if own._only_flips:
                return truth.replace(boxes=moved).keep(truth.mask)
            view = own._view(moved.dtype)
            boxes: Any
            if isinstance(moved, RotatedBoxes):
                boxes, visible = moved, ioa(moved, jnp.concatenate(view)) * box_area(moved)
                is_whole = (moved.enclosing == _cut(moved.enclosing, *view)).all(-1)
            else:
                boxes = _cut(moved, *view)
                visible, is_whole = box_area(boxes), (boxes == moved).all(-1)
            if (area := truth.area) is not None:
                area *= box_area(boxes) / jnp.where(visible > 0, box_area(truth.boxes), 1)
            stays = (visible >= min_visible * box_area(moved)) & ((visible > 0) | is_whole)
            return truth.replace(boxes=boxes, area=area).keep(stays)

        return per_image(one_image, truth.mask.ndim - 1, self, truth)

    @property
    def _only_flips(self) -> bool:
        return self.angle is None and self.zoom is None and self.offset is None and self.window is None

    def _affine(self) -> tuple[Array, Array]:
        dtype = next(part.dtype for part in (self.angle, self.zoom, self.offset, self.window) if part is not None)
        zoom = jnp.ones(2, dtype) if self.zoom is None else self.zoom
        return zoom, jnp.zeros(2, dtype) if self.offset is None else self.offset

    def _view(self, dtype: jnp.dtype) -> tuple[Array, Array]:
        """The least and the greatest x and y in view."""
        size = jnp.array(self.image_size[::-1], dtype)
        if self.window is None:
            return jnp.zeros_like(size), size
        return self.window[:2].clip(0, size), self.window[2:].clip(0, size)

    def _points(self, points: Array) -> Array:
        if self.flips is not None:
            points = jnp.where(self.flips[None], jnp.array([self.image_size[::-1]], points.dtype) - points, points)
        if self._only_flips:
            return points
        zoom, offset = self._affine()
        if self.angle is not None:
            points = jnp.stack(self._turned(points[:, 0], points[:, 1], self.angle), 1)
        return points * zoom[None] + offset[None]

    def _turned(self, x: Array, y: Array, angle: Array) -> tuple[Array, Array]:
        height, width = jnp.array(self.image_size, angle.dtype)
        centre = Frame.of(width / 2, height / 2, width, height, angle)
        return centre.placed(x - centre.x, y - centre.y)

    def _boxes(self, boxes: Any) -> Any:
        if isinstance(boxes, RotatedBoxes):
            origin = jnp.zeros(2, boxes.dtype)
            return boxes.mapped(jax.jacfwd(lambda at: self._points(at[None])[0])(origin), self._points(origin[None])[0])
        if self.angle is not None:
            points = jnp.stack([self._points(boxes[:, [x, y]]) for x in (0, 2) for y in (1, 3)])
            return jnp.concatenate([points.min(0), points.max(0)], 1)
        low, high = self._points(boxes[:, :2]), self._points(boxes[:, 2:])
        if self.flips is not None:
            low, high = jnp.where(self.flips[None], high, low), jnp.where(self.flips[None], low, high)
        return jnp.concatenate([low, high], 1)

    def _keypoints(self, keypoints: Array, mirrored: tuple[int, ...] | None) -> Array:
        if self.flips is not None:  # Two flips are a half turn, which leaves left and right as they are.
            keypoints = jnp.where(
                self.flips[0] ^ self.flips[1], keypoints[:, jnp.array(mirrored, jnp.int32)], keypoints
            )
        rows = jax.lax.collapse(keypoints, 0, 2)
        places, (low, high) = self._points(rows[:, :2]), self._view(rows.dtype)
        in_view = self._only_flips or ((low[None] <= places) & (places <= high[None])).all(1)
        return masked(jnp.concatenate([places, rows[:, 2:]], 1), (rows[:, 2] > 0) & in_view).reshape(keypoints.shape)

    def _image(self, image: Array) -> Array:
        image = self._flipped(image, 0)
        if self._only_flips:
            return image
        if self.angle is not None:
            return like(image, bilinear(image, *self._sources(*image.shape[:2])))
        (zoom, offset), (height, width, _) = self._affine(), image.shape
        shift = offset[::-1] * jnp.array([height / self.image_size[0], width / self.image_size[1]], offset.dtype)
        pixels = jax.image.scale_and_translate(
            image.astype(zoom.dtype), image.shape, (0, 1), zoom[::-1], shift, "linear"
        )
        if self.window is not None:
            pixels = masked(pixels, self._along(1, height)[1][:, None] & self._along(0, width)[1][None])
        return like(image, pixels)

    def _masks(self, masks: Array) -> Array:
        masks = self._flipped(masks, 1)
        if self._only_flips:
            return masks
        _, height, width = masks.shape
        if self.angle is not None:
            return nearest(masks, *self._sources(height, width))
        (rows, down), (columns, across) = self._along(1, height), self._along(0, width)
        down, across = down & (rows >= 0) & (rows < height), across & (columns >= 0) & (columns < width)
        moved = masks.take(rows, 1, mode="clip").take(columns, 2, mode="clip")
        return moved & down[None, :, None] & across[None, None]

    def _flipped(self, array: Array, rows: int) -> Array:
        """`rows` is the axis of the rows, and the columns' is the next."""
        if self.flips is None:
            return array
        array = jnp.where(self.flips[0], jnp.flip(array, rows + 1), array)
        return jnp.where(self.flips[1], jnp.flip(array, rows), array)

    def _along(self, axis: int, pixels: int) -> tuple[Array, Array]:
        """For so many pixels across x or y: the pixel that each comes from, and whether it is in view."""
        zoom, offset = self._affine()
        (low, high), step = self._view(zoom.dtype), self.image_size[1 - axis] / max(pixels, 1)
        centres = (jnp.arange(pixels, dtype=zoom.dtype) + 0.5) * step
        sources = jnp.floor((centres - offset[axis]) / (zoom[axis] * step)).astype(jnp.int32)
        return sources, (low[axis] <= centres) & (centres < high[axis])

    def _sources(self, height: int, width: int) -> tuple[Array, Array, Array]:
        """For each of so many pixels of a turned image: x and y of where it comes from, and whether it is in view."""
        (zoom, offset), sizes = self._affine(), (width, height)
        steps = [self.image_size[1 - axis] / max(pixels, 1) for axis, pixels in enumerate(sizes)]
        x, y = (((jnp.arange(sizes[i], dtype=zoom.dtype) + 0.5) * steps[i] - offset[i]) / zoom[i] for i in (0, 1))
        x, y = self._turned(x[None], y[:, None], -self.angle)  # type: ignore[operator]
        return x / steps[0], y / steps[1], self._along(1, height)[1][:, None] & self._along(0, width)[1][None]


def _cut(boxes: Array, low: Array, high: Array) -> Array:
    return boxes.clip(jnp.tile(low, 2)[None], jnp.tile(high, 2)[None])


def like(image: Array, pixels: Array) -> Array:
    """Float pixels in the image's own type."""
    return (jnp.round(pixels) if jnp.issubdtype(image.dtype, jnp.integer) else pixels).astype(image.dtype)
