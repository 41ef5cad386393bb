"""Measures and transforms of single boxes. What asks boxes through these works on both kinds."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxdet._arrays.annotations import ImageSize
from jaxdet._arrays.compiled import compiled
from jaxdet.boxes.frames import Frame
from jaxdet.boxes.rotated import OrRotated, RotatedBoxes

AnyBox = Float[Array, "*#batch 4"] | OrRotated
"""Boxes of either kind, with any leading axes."""
Corners = tuple[Array, ...]
"""x1, y1, x2 and y2 as four arrays, the form in which XLA vectorises over boxes."""
Boxes = AnyBox | Corners | Frame
InImages = Float[Array, "*#batch N 4"] | Float[Array, "4"]
"""Each image's boxes, or a single box."""


def is_rotated(*boxes: Any) -> bool:
    """Whether any of these is of the rotated kind."""
    return any(isinstance(own, RotatedBoxes | Frame) for own in boxes)


def upright(boxes: Any, name: str = "boxes") -> Any:
    """The boxes, for a function that has no meaning for rotated ones."""
    if isinstance(boxes, RotatedBoxes):
        raise boxes.refusal(name)
    return boxes


def rotated(boxes: AnyBox) -> RotatedBoxes:
    """Boxes of either kind as rotated ones."""
    return boxes if isinstance(boxes, RotatedBoxes) else RotatedBoxes.from_upright(boxes)


def corners(boxes: Boxes) -> Corners:
    """Take upright boxes apart, if they are whole. Do it once for all uses: each time costs the gradient a pass."""
    return boxes if isinstance(boxes, tuple) else jnp.unstack(upright(boxes), axis=-1)


def frame(boxes: Boxes) -> Frame:
    """Take boxes of either kind apart as rotated ones."""
    if is_rotated(boxes):
        return boxes.frame if isinstance(boxes, RotatedBoxes) else boxes  # type: ignore[return-value]
    (x, y), (width, height) = centres(boxes), sides(boxes)
    return Frame(x, y, width, height, jnp.zeros_like(x), jnp.ones_like(x), jnp.zeros_like(x))


def extent(low: Array, high: Array) -> Array:
    """The length of an interval, which is 0 if it is inverted. NaN stays NaN."""
    length = high - low
    return jnp.where(length < 0, 0, length)


def sides(boxes: Boxes) -> tuple[Array, Array]:
    """Width and height."""
    if is_rotated(boxes):
        return frame(boxes)[2:4]
    x1, y1, x2, y2 = corners(boxes)
    return extent(x1, x2), extent(y1, y2)


def area(boxes: Boxes) -> Array:
    """`box_area`, unchecked."""
    width, height = sides(boxes)
    return width * height


def centres(boxes: Boxes) -> tuple[Array, Array]:
    """x and y of the centre."""
    if is_rotated(boxes):
        return frame(boxes)[:2]
    x1, y1, x2, y2 = corners(boxes)
    return (x1 + x2) / 2, (y1 + y2) / 2


def from_centres(x: Array, y: Array, width: Array, height: Array) -> Float[Array, "*batch 4"]:
    """The inverse of `centres` and `sides`."""
    return jnp.stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2], axis=-1)


def resized(boxes: AnyBox, width: Array, height: Array) -> AnyBox:
    """With other sides, about the same centres."""
    if isinstance(boxes, RotatedBoxes):
        return RotatedBoxes.of(*centres(boxes), width, height, boxes.columns[4])
    return from_centres(*centres(boxes), width, height)


def along_own_axes(boxes: Boxes, x: Array, y: Array) -> tuple[Corners, Array, Array]:
    """Boxes and points, in coordinates in which the boxes are upright."""
    if not is_rotated(boxes):
        return corners(boxes), x, y
    own = frame(boxes)
    return (-own.width / 2, -own.height / 2, own.width / 2, own.height / 2), *own.local(x, y)


def holds(boxes: Boxes, x: Array, y: Array) -> Bool[Array, " *batch"]:
    """Whether the points lie strictly inside."""
    (x1, y1, x2, y2), x, y = along_own_axes(boxes, x, y)
    return (x1 < x) & (x < x2) & (y1 < y) & (y < y2)


def has_nan(boxes: Boxes) -> Bool[Array, " *batch"]:
    """Whether any coordinate is NaN."""
    if isinstance(boxes, RotatedBoxes):
        return jnp.isnan(boxes.array).any(-1)
    x1, y1, x2, y2 = map(jnp.isnan, corners(boxes))
    return x1 | y1 | x2 | y2


def per_corner(size: ImageSize, boxes: AnyBox) -> Array:
    """`(height, width)` as `(width, height, width, height)`, ready to meet `[..., N, 4]` boxes or a single one."""
    pair = jnp.asarray(size)[..., ::-1]
    return jnp.expand_dims(jnp.concatenate([pair, pair], axis=-1), range(pair.ndim - 1, boxes.ndim - 1))


@compiled
def box_area(boxes: AnyBox) -> Float[Array, " *batch"]:
    """Width times height. An inverted box has no area.

    Args:
        boxes: `[..., 4]`, or rotated.

    >>> jaxdet.box_area(jnp.array([[0, 0, 2, 3], [5, 0, 3, 2]]))
    Array([6., 0.], dtype=float32)
    """
    return area(boxes)


@compiled
def clip_boxes(boxes: InImages, image_size: ImageSize) -> InImages:
    """Cut `[..., N, 4]` boxes at the edges of an image of `(height, width)`.

    Args:
        boxes: `[..., N, 4]`, or one box.
        image_size: `(height, width)`, or `[..., 2]`.

    >>> jaxdet.clip_boxes(jnp.array([[-1, 5, 30, 30]]), (10, 20))
    Array([[ 0.,  5., 20., 10.]], dtype=float32)
    """
    return jnp.clip(boxes, 0, per_corner(image_size, boxes))


@compiled
def scale_boxes(boxes: InImages | RotatedBoxes, factors: ImageSize) -> InImages | RotatedBoxes:
    """Follow a resize that multiplies the image's `(height, width)` by `factors`.

    Unequal factors shear a rotated box, and the result is then the smallest box round it.

    Args:
        boxes: `[..., N, 4]`, one box, or rotated.
        factors: for the height and the width, or `[..., 2]`.

    >>> jaxdet.scale_boxes(jnp.array([[1, 1, 2, 2]]), (10, 2))
    Array([[ 2., 10.,  4., 20.]], dtype=float32)
    """
    if isinstance(boxes, RotatedBoxes):
        zoom = per_corner(factors, boxes)[..., :2].astype(boxes.dtype)
        return boxes.mapped(
            zoom[..., None] * jnp.expand_dims(jnp.eye(2, dtype=zoom.dtype), range(zoom.ndim - 1)), 0 * zoom
        )
    return boxes * per_corner(factors, boxes)


@compiled
def normalize_boxes(boxes: InImages, image_size: ImageSize) -> InImages:
    """From pixels to fractions of the image. It suits every format but `yxyx`.

    Args:
        boxes: `[..., N, 4]` or one box, in pixels.
        image_size: `(height, width)`, or `[..., 2]`.

    >>> jaxdet.normalize_boxes(jnp.array([[5, 5, 20, 10]]), (10, 20))
    Array([[0.25, 0.5 , 1.  , 1.  ]], dtype=float32)
    """
    return boxes / per_corner(image_size, boxes)


@compiled
def denormalize_boxes(boxes: InImages, image_size: ImageSize) -> InImages:
    """From fractions of the image to pixels: the inverse of `normalize_boxes`.

    Args:
        boxes: `[..., N, 4]` or one box, in fractions.
        image_size: `(height, width)`, or `[..., 2]`.
    """
    return boxes * per_corner(image_size, boxes)
