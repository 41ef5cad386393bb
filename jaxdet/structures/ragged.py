"""Host-side checks and padding of per-image lists."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaxdet.boxes.rotated import RotatedBoxes


def box_rows(boxes: Sequence[ArrayLike | RotatedBoxes]) -> list[NDArray]:
    """One checked `[m, 4]` array for each image or, if any image's boxes are rotated, one `[m, 5]`."""
    rows, width = [], 5 if any(isinstance(own, RotatedBoxes) for own in boxes) else 4
    for image, values in enumerate(boxes):
        name, is_rotated = f"boxes[{image}]", isinstance(values, RotatedBoxes)
        row = _numbers(name, values.array if isinstance(values, RotatedBoxes) else values)
        if row.size and width == 5 and not is_rotated:
            raise ValueError(f"{name}: expected RotatedBoxes, as other images have, got {type(values).__name__}")
        row = row if row.size else np.empty((0, width), np.float32)
        if row.ndim != 2 or row.shape[1] != width:
            raise ValueError(f"{name}: expected shape [m, {width}] (one list of boxes an image), got {row.shape}")
        form = (
            "(cx, cy, w, h, angle) with w and h from 0 up"
            if is_rotated
            else "(x1, y1, x2, y2) with x1 <= x2 and y1 <= y2"
        )
        sound = np.isfinite(row).all(1) & ((0 if is_rotated else row[:, :2]) <= row[:, 2:4]).all(1)
        _refuse_unless(sound, name, f"finite {form}", row)
        rows.append(row)
    return rows


def column_rows(name: str, column: Sequence[ArrayLike], counts: list[int], dtype: type) -> list[NDArray]:
    """One checked `[m]` array for each image: values from 0 up that `dtype` holds exactly."""
    check_length(name, column, counts)
    expected = {"b": "true or false", "i": "a whole number from 0 up", "f": "a number from 0 up"}[np.dtype(dtype).kind]
    rows: list[NDArray] = []
    for image, (values, size) in enumerate(zip(column, counts, strict=True)):
        row = _numbers(f"{name}[{image}]", values)
        if row.shape != (size,):
            raise ValueError(f"{name}[{image}]: expected shape ({size},), one for each box, got {row.shape}")
        with np.errstate(invalid="ignore"):
            rows.append(row.astype(dtype))
        _refuse_unless((rows[-1] == row) & (row >= 0), f"{name}[{image}]", expected, row)
    return rows


def mask_rows(masks: Sequence[ArrayLike], counts: list[int]) -> tuple[list[NDArray], NDArray]:
    """One checked `[m, h, w]` array of booleans for each image, and one such with no objects."""
    rows, empty = _tables("instance_masks", masks, counts, "h, w")
    return [as_booleans(f"instance_masks[{image}]", row) for image, row in enumerate(rows)], empty.astype(bool)


def as_booleans(name: str, mask: NDArray) -> NDArray[np.bool_]:
    """From 0 and 1, or from 0 and 255 as pictures store a mask."""
    if mask.dtype != bool and (stray := (mask != 0) & (mask != 1) & (mask != 255)).any():
        raise ValueError(f"{name}: expected booleans, or 0 and 1, got {mask[stray][0]}")
    return mask.astype(bool, copy=False)


def keypoint_rows(keypoints: Sequence[ArrayLike], counts: list[int]) -> tuple[list[NDArray], NDArray]:
    """One checked `[m, K, 3]` array for each image, with zeros for unlabelled points, and one such with no objects."""
    rows, empty = _tables("keypoints", keypoints, counts, "K, 3")
    if empty.shape[1] and empty.shape[2] not in (2, 3):
        raise ValueError(
            f"keypoints: expected shape [m, K, 3] or [m, K, 2] for each image, got [m, *{empty.shape[1:]}]"
        )
    rows = [with_visibility(row) for row in rows]
    for image, row in enumerate(rows):
        sound = (np.isfinite(row).all(2) & (row[..., 2] >= 0)).all(1)
        _refuse_unless(sound, f"keypoints[{image}]", "finite x and y, and a visibility from 0 up", row)
    return rows, with_visibility(empty).astype(np.float32)


def with_visibility(points: NDArray) -> NDArray:
    """`[..., 2]` points as COCO's visible ones; or `[..., 3]` ones, with zeros for those that are not labelled."""
    if points.shape[-1] == 3:
        return np.where(points[..., 2:] == 0, 0, points)
    return np.concatenate(
        [points.reshape(*points.shape[:-1], 2), np.full((*points.shape[:-1], 1), 2, points.dtype)], -1
    )


def check_length(name: str, column: Sequence, counts: list[int]) -> None:
    """Refuse a list that has more or fewer images than the boxes have."""
    if len(column) != len(counts):
        raise ValueError(f"{name}: expected {len(counts)} lists, one for each image in boxes, got {len(column)}")


def slots_for(counts: list[int], max_objects: int | None) -> int:
    """`max_objects` if it holds every image's objects; by default the next power of two."""
    most = max(counts, default=0)
    if max_objects is None:
        return 1 << max(most - 1, 0).bit_length()
    if most > max_objects:
        raise ValueError(f"max_objects: expected at least {most} to hold image {counts.index(most)}, got {max_objects}")
    return max_objects


def pad_rows(rows: list[NDArray], slots: int, empty: NDArray) -> NDArray:
    """Stack rows, zero-padded to `slots`. `empty` is a row with no objects, in the narrowest type to return."""
    dtype = np.result_type(empty, *{row.dtype for row in rows})
    padded = np.zeros((len(rows), slots, *empty.shape[1:]), dtype)
    for image, row in enumerate(rows):
        padded[image, : len(row)] = row
    return padded


def _tables(name: str, column: Sequence[ArrayLike], counts: list[int], axes: str) -> tuple[list[NDArray], NDArray]:
    """An `[m, a, b]` array for each image, and one with no objects. An image with none may have a bare `[]`."""
    check_length(name, column, counts)
    rows = [_numbers(f"{name}[{image}]", values) for image, values in enumerate(column)]
    empty = np.zeros((0, *next((row.shape[1:] for row in rows if row.ndim == 3), (0, 0))), np.float32)
    for image, (row, size) in enumerate(zip(rows, counts, strict=True)):
        if row.shape != (size, *empty.shape[1:]) and (size or row.size):
            raise ValueError(f"{name}[{image}]: expected shape [{size}, {axes}], alike in all images, got {row.shape}")
    return [row if len(row) else empty for row in rows], empty


def _numbers(name: str, values: ArrayLike) -> NDArray:
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{name}: expected a rectangular array, got rows of different lengths") from None
    if not np.can_cast(array.dtype, np.float64):
        raise ValueError(f"{name}: expected numbers, got {array.dtype}")
    return array


def _refuse_unless(sound: NDArray, name: str, expected: str, row: NDArray) -> None:
    if not sound.all():
        place = sound.argmin()
        raise ValueError(f"{name}[{place}]: expected {expected}, got {row[place].tolist()}")
