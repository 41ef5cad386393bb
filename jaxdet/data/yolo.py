"""YOLO's rows: one text file for each image, of labels or of predictions."""

import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxdet.data.dota import is_dota
from jaxdet.data.errors import DataError, reading
from jaxdet.data.files import lines_of, number
from jaxdet.data.shapes import Shapes
from jaxdet.structures.ragged import with_visibility

_THREE_NUMBERS = re.compile(r"([-+.\d][-+.\deE]*[\s,;]+){2}[-+.\d]")


class Row(NamedTuple):
    """One object or detection. Its corners are fractions of the image, and `more` is its keypoints or its polygon."""

    line: int
    number: int
    corners: tuple[float, float, float, float]
    score: float
    more: list[float]


def is_row(line: str) -> bool:
    """Whether a line is meant as a row, sound or not. A name, a path, a sentence or DOTA's row is not."""
    return _THREE_NUMBERS.match(line) is not None and not is_dota(line)


def parse_rows(path: Path, *, scored: bool = False, keypoint_shape: tuple[int, int] | None = None) -> list[Row]:
    """Rows of a class, then `cx cy w h` with any keypoints or else a polygon, and then a score if they are `scored`."""
    rows, keypoint_values = [], math.prod(keypoint_shape or (0,))
    for line_number, line in lines_of(path):
        try:
            key, *values = map(number, line.split())
            if not key.is_integer():
                raise ValueError(f"expected a class's number, got {key:g}")
            score = values.pop() if scored and values else 1.0
            more = values[4:] if keypoint_values or len(values) == 4 else values
            if keypoint_values and (len(values) == 4 + keypoint_values or not scored):
                values = values[:4]
            elif keypoint_values and len(values) != 4:
                raise ValueError(
                    f"expected a class, 4 numbers, {keypoint_values} for the truth's keypoints and a score"
                )
            if len(values) < 4 or len(values) % 2:
                score_too = ", then a score (Ultralytics' save_conf=True)" * scored
                raise ValueError(f"expected a class, then 4 numbers or a polygon{score_too}; got {line[:80]!r}")
            rows.append(Row(line_number, int(key), _corners(values), score, more))
        except ValueError as error:
            raise DataError(f"{path}: line {line_number}: {error}") from None
    return rows


def read_shapes(path: Path, keypoint_shape: tuple[int, int] | None, size: tuple[int, int]) -> Shapes:
    """The polygons or the keypoints of a file of labels, in the pixels of a picture of that size."""
    rows = parse_rows(path, keypoint_shape=keypoint_shape)
    if keypoint_shape is None:
        return Shapes([polygon_of(row, size) for row in rows], [None] * len(rows))
    keypoints = []
    for row in rows:
        with reading(f"{path}: line {row.line}"):
            points = keypoints_of(row, keypoint_shape, size)
            if points is not None and keypoint_shape[1] == 2:  # With no flags, these are how points are left out.
                points[(points[:, :2] < 0).any(1) | (points[:, :2] == 0).all(1), 2] = 0
            keypoints.append(None if points is None else with_visibility(points))
    return Shapes([None] * len(rows), keypoints)


def polygon_of(row: Row, size: tuple[int, int]) -> list[float]:
    """In pixels. It is empty for a bare box."""
    return (np.reshape(row.more, (-1, 2)) * size[::-1]).ravel().tolist()


def keypoints_of(row: Row, shape: tuple[int, int], size: tuple[int, int]) -> NDArray[np.float64] | None:
    """`[K, 3]` in pixels, or `None` for a bare box."""
    if not row.more:
        return None
    if len(row.more) != math.prod(shape):
        raise ValueError(
            f"expected {math.prod(shape)} numbers after the box for kpt_shape {list(shape)}, got {len(row.more)}"
        )
    points = np.reshape(row.more, shape)
    if points[:, :2].max() > 2:
        raise ValueError(f"expected keypoints as fractions of the image, got {points[:, :2].max():g}")
    return (points if shape[1] == 3 else with_visibility(points)) * (size[1], size[0], 1)


def _corners(values: list[float]) -> tuple[float, float, float, float]:
    if max(values) > 2:
        raise ValueError(f"expected fractions of the image, got {max(values):g}")
    if len(values) == 4:
        x, y, width, height = values
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    if 2 in values[6::3]:  # No point of a polygon lies there, but it is how a keypoint is marked as visible.
        raise ValueError("has keypoints after its box, so data.yaml needs their `kpt_shape`")
    return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
