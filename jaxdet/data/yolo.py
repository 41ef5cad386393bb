"""YOLO's rows: one text file for each image, of labels or of predictions."""

import re
from pathlib import Path
from typing import NamedTuple

from jaxdet.data.errors import DataError
from jaxdet.data.files import lines_of, number

_THREE_NUMBERS = re.compile(r"([-+.\d][-+.\deE]*[\s,;]+){2}[-+.\d]")


class Row(NamedTuple):
    """One object or detection. Its corners are fractions of the image."""

    line: int
    number: int
    corners: tuple[float, float, float, float]
    score: float


def is_row(line: str) -> bool:
    """Whether a line is meant as a row, sound or not. A name, a path or a sentence is not."""
    return _THREE_NUMBERS.match(line) is not None


def parse_rows(path: Path, *, scored: bool = False, keypoint_values: int = 0) -> list[Row]:
    """Rows of a class, then `cx cy w h` with any keypoints or else a polygon, and then a score if they are `scored`."""
    rows = []
    for line_number, line in lines_of(path):
        try:
            key, *values = map(number, line.split())
            if not key.is_integer():
                raise ValueError(f"expected a class's number, got {key:g}")
            score = values.pop() if scored and values else 1.0
            if keypoint_values and (len(values) == 4 + keypoint_values or not scored):
                values = values[:4]
            elif keypoint_values and len(values) != 4:
                raise ValueError(
                    f"expected a class, 4 numbers, {keypoint_values} for the truth's keypoints and a score"
                )
            if len(values) < 4 or len(values) % 2:
                score_too = ", then a score (Ultralytics' save_conf=True)" * scored
                raise ValueError(f"expected a class, then 4 numbers or a polygon{score_too}; got {line[:80]!r}")
            rows.append(Row(line_number, int(key), _corners(values), score))
        except ValueError as error:
            raise DataError(f"{path}: line {line_number}: {error}") from None
    return rows


def _corners(values: list[float]) -> tuple[float, float, float, float]:
    if max(values) > 2:
        raise ValueError(f"expected fractions of the image, got {max(values):g}")
    if len(values) == 4:
        x, y, width, height = values
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    if 2 in values[6::3]:  # No point of a polygon lies there, but it is how a keypoint is marked as visible.
        raise ValueError("has keypoints after its box, so data.yaml needs their `kpt_shape`")
    return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
