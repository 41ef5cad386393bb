"""Pictures of any shape in a frame of one shape, and their boxes there and back. All of it runs on the host."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaxdet._arrays.checks import check_at_least
from jaxdet.boxes.rotated import RotatedBoxes
from jaxdet.data.images import pillow
from jaxdet.metrics.rle import encoded
from jaxdet.structures.detections import Detections


def letterbox(picture: ArrayLike, image_size: tuple[int, int]) -> NDArray[np.float32]:
    """A picture as `Dataset.batches` gives it: as large as fits in its own shape, at the top left, padded with zeros.

    Args:
        picture: `[h, w, 3]` or `[h, w]`, as bytes or as floats in 0..1.
        image_size: the frame's `(height, width)`.

    Returns:
        `[height, width, 3]` in 0..1.

    >>> jaxdet.letterbox(jnp.ones((10, 20, 3)), (2, 2))[..., 0]
    array([[1., 1.],
           [0., 0.]], dtype=float32)
    """
    pixels = np.asarray(picture)
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)) or not pixels.size:
        raise ValueError(f"picture: expected shape [h, w, 3] or [h, w], got {pixels.shape}")
    if pixels.dtype == np.uint8:
        white = 255
    elif pixels.dtype.kind == "f" and pixels.min() >= 0 and pixels.max() <= 1:
        white, pixels = 1, pixels.astype(np.float32, copy=False)
    else:
        raise ValueError(f"picture: expected uint8, or floats in 0..1, got {pixels.dtype} up to {pixels.max()}")
    height, width = fitted(pixels.shape[:2], image_size)
    frame = np.zeros((*image_size, 3), np.float32)
    channels = [
        pillow().fromarray(channel).resize((width, height), pillow().Resampling.BILINEAR)
        for channel in np.moveaxis(np.atleast_3d(pixels), 2, 0)
    ]
    frame[:height, :width] = np.stack(channels, 2) / np.float32(white)
    return frame


def letterbox_boxes(boxes: ArrayLike | RotatedBoxes, original_size: ArrayLike, image_size: tuple[int, int]) -> Any:
    """Boxes in a picture's own pixels, where `letterbox` puts them.

    Args:
        boxes: `[..., N, 4]`, or rotated.
        original_size: `[..., 2]`, each picture's own `(height, width)`.
        image_size: the frame's.

    >>> jaxdet.letterbox_boxes([[0, 0, 100, 50]], (100, 200), (20, 20))
    array([[ 0.,  0., 10.,  5.]])
    """
    return resized(_as_boxes(boxes), fitted(original_size, image_size) / np.asarray(original_size))


def unletterbox_boxes(boxes: ArrayLike | RotatedBoxes, original_size: ArrayLike, image_size: tuple[int, int]) -> Any:
    """The inverse of `letterbox_boxes`. Upright boxes are cut at the picture's edge.

    Args:
        boxes: `[..., N, 4]` or rotated, in the frame's pixels.
        original_size: `[..., 2]`, each picture's own `(height, width)`.
        image_size: the frame's.

    >>> jaxdet.unletterbox_boxes([[0, 0, 10, 15]], (100, 200), (20, 20))
    array([[  0.,   0., 100., 100.]])
    """
    scale = fitted(original_size, image_size) / np.asarray(original_size)
    return restored(_as_boxes(boxes), scale, original_size)


def fitted(size: ArrayLike, image_size: tuple[int, int]) -> NDArray[np.int64]:
    """The `[..., 2]` heights and widths that pictures of `size` have inside the frame."""
    check_at_least(1, image_size=image_size)
    size = np.asarray(size)
    if np.shape(image_size) != (2,):
        raise ValueError(f"image_size: expected (height, width), got {image_size!r}")
    if size.shape[-1:] != (2,) or not (size > 0).all():
        raise ValueError(f"original_size: expected a height and a width above 0 for each picture, got {size.tolist()}")
    zoom = np.divide(image_size, size).min(-1, keepdims=True)
    return np.maximum(np.round(size * zoom), 1).astype(np.int64)


def resized(boxes: Any, scale: ArrayLike) -> Any:
    """`[..., N, 4]` or rotated boxes, after their pictures' `[..., 2]` heights and widths are multiplied so."""
    if isinstance(boxes, RotatedBoxes):
        return boxes.mapped(per_corner(scale)[..., :2, None] * np.eye(2), np.zeros(2))  # type: ignore[arg-type]
    return boxes * per_corner(scale)


def restored(boxes: Any, scale: ArrayLike, size: ArrayLike | None) -> Any:
    """Boxes as they were before their pictures were scaled. Upright ones are inside them, if their `size` is known."""
    if isinstance(boxes, RotatedBoxes):
        return resized(boxes, 1 / np.asarray(scale))
    boxes = np.asarray(boxes) / per_corner(scale)
    return boxes if size is None else boxes.clip(0, per_corner(size))


def restored_detections(found: Detections, scale: NDArray, size: NDArray | None, image_size: Any) -> Detections:
    """`restored`, for detections on the host with any keypoints and masks. The masks come back encoded."""
    found = found.replace(boxes=restored(found.boxes, scale, size))
    if found.keypoints is not None:
        found = found.replace(keypoints=np.asarray(found.keypoints) / per_point(scale))
    if found.instance_masks is None:
        return found
    if (pixels := np.asarray(found.instance_masks)).dtype != bool:
        raise ValueError(
            f"detections.instance_masks: expected booleans, as `probabilities > 0.5` gives, got {pixels.dtype}"
        )
    size = np.round(image_size / scale).astype(int) if size is None else size
    masks, part = np.full(np.shape(found.mask), None), np.minimum(size * scale / image_size, 1)
    for *image, slot in np.argwhere(found.mask):
        masks[*image, slot] = encoded(pixels[*image, slot], size[*image], part[*image])
    return found.replace(instance_masks=masks)


def per_point(pairs: ArrayLike) -> NDArray:
    """`[..., 2]` factors for height and width, ready to meet `[..., M, K, 3]` keypoints."""
    return np.insert(np.asarray(pairs, np.float64)[..., None, None, ::-1], 2, 1, axis=-1)


def per_corner(pairs: ArrayLike) -> NDArray:
    """`[..., 2]` values for height and width, ready to meet `[..., N, 4]` boxes in float64."""
    return np.asarray(pairs, np.float64)[..., None, [1, 0, 1, 0]]


def _as_boxes(boxes: ArrayLike | RotatedBoxes) -> Any:
    if isinstance(boxes, RotatedBoxes):
        return RotatedBoxes(np.asarray(boxes.array, np.float64))  # type: ignore[arg-type]
    array = np.asarray(boxes, np.float64)
    array = array.reshape(0, 4) if array.shape == (0,) else array
    if array.ndim < 2 or array.shape[-1] != 4:
        raise ValueError(f"boxes: expected shape [..., N, 4], got {array.shape}")
    return array
