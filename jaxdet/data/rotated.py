"""Rotated boxes from the four corners that files give."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxdet.boxes.rotated import RotatedBoxes
from jaxdet.data.errors import DataError, each_row
from jaxdet.data.sample import Sample
from jaxdet.metrics.tables import areas

Corners = NDArray[np.float64]
"""`[rows, 4, 2]`."""


def round_points(corners: Corners) -> NDArray[np.float64]:
    """The upright boxes round them."""
    return np.concatenate([corners.min(1), corners.max(1)], 1)


def rectangles(corners: Corners) -> NDArray[np.float64]:
    """`[rows, 5]`: the smallest rotated boxes round them."""
    parts = np.array_split(corners, 1 + len(corners) // 4096)  # Each row takes a kilobyte on the way.
    return np.concatenate([np.asarray(RotatedBoxes.from_corners(part).array) for part in parts])  # type: ignore[arg-type]


def with_corners(samples: Sequence[Sample], corners: Sequence[Corners]) -> tuple[Sample, ...]:
    """The samples with the rotated boxes round each one's corners."""
    boxes = rectangles(np.concatenate([np.zeros((0, 4, 2)), *corners]))
    parts = np.split(boxes, np.cumsum([len(own) for own in corners], dtype=int))
    return tuple(sample.with_rotated(own) for sample, own in zip(samples, parts, strict=False))


def as_rotated(samples: Sequence[Sample]) -> tuple[Sample, ...]:
    """Samples whose polygons are rotated boxes. An object with no polygon is at an angle of 0, but not all may be."""
    polygons = [sample.read_shapes().segmentations for sample in samples]
    if (first := next((sample for sample in samples if len(sample.labels)), None)) and not any(map(any, polygons)):
        raise DataError(
            f"{first.source}: has upright boxes only. Rotated ones are DOTA's rows, YOLO's rows of four corners, or "
            "COCO's polygons of four points"
        )
    return with_corners(
        samples,
        [four_corners(own, sample.boxes, sample.object_at) for sample, own in zip(samples, polygons, strict=True)],
    )


def as_upright(samples: Sequence[Sample]) -> tuple[Sample, ...]:
    """With the upright boxes round their rotated ones."""
    return tuple(own._replace(rotated=None, box_area=(area := areas(own.boxes)), area=area) for own in samples)


def four_corners(polygons: Sequence[Any], boxes: NDArray, where: Callable[[int], str]) -> Corners:
    """Those of each row's polygon or, if it has none, of its box. `where` gives a row's file and place."""

    def one(row: int) -> Any:
        if not polygons[row]:
            return boxes[row, [0, 1, 2, 1, 2, 3, 0, 3]]
        if (points := four_points(polygons[row])) is None:
            raise ValueError(f"expected a polygon of four points for a rotated box, got {polygons[row]!r:.60}")
        return points

    return np.reshape(each_row(one, len(polygons), where), (-1, 4, 2)).astype(np.float64)


def four_points(polygon: Any) -> list[float] | None:
    """The eight numbers of a COCO `segmentation` that is one quadrilateral. It may end on its first point again."""
    polygon = polygon[0] if isinstance(polygon, list) and len(polygon) == 1 else polygon
    if not isinstance(polygon, list) or not {*map(type, polygon)} <= {int, float}:
        return None
    return polygon[:8] if len(polygon) >= 8 and polygon[8:] in ([], polygon[:2]) else None
