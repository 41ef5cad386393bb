"""Host-side checks and padding of per-image lists."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray


def box_rows(boxes: Sequence[ArrayLike]) -> list[NDArray]:
    """One checked `[m, 4]` array for each image."""
    rows = []
    for image, values in enumerate(boxes):
        row = _numbers(f"boxes[{image}]", values)
        row = row if row.size else np.empty((0, 4), np.float32)
        if row.ndim != 2 or row.shape[1] != 4:
            raise ValueError(f"boxes[{image}]: expected shape [m, 4] (one list of boxes an image), got {row.shape}")
        sound = np.isfinite(row).all(1) & (row[:, :2] <= row[:, 2:]).all(1)
        _refuse_unless(sound, f"boxes[{image}]", "finite (x1, y1, x2, y2) with x1 <= x2 and y1 <= y2", row)
        rows.append(row)
    return rows


def column_rows(name: str, column: Sequence[ArrayLike], counts: list[int], dtype: type) -> list[NDArray]:
    """One checked `[m]` array for each image: values from 0 up that `dtype` holds exactly."""
    if len(column) != len(counts):
        raise ValueError(f"{name}: expected {len(counts)} lists, one for each image in boxes, got {len(column)}")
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
