"""The masks and keypoints of results, as a table holds them."""

import dataclasses
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from jaxdet.data.errors import DataError, each_row
from jaxdet.data.shapes import Shapes, check_mask, mask_of
from jaxdet.metrics.rle import Mask, column, compressed, extents
from jaxdet.metrics.tables import DetectionTable, areas


def with_shapes(table: DetectionTable, shapes: Shapes, sizes: NDArray, where: Callable[[int], str]) -> DetectionTable:
    """The table with these. A result that has no box gets the one round its mask or else its keypoints.

    Args:
        table: with NaN for the boxes that are absent.
        shapes: for each row. Beside a box, a result may lack what others have: an empty mask is often written so.
        sizes: `[rows, 2]`, those of their images.
        where: from a row's number to its file and place.
    """
    masks = _masks(shapes, sizes, where) if any(shapes.segmentations) else None
    keypoints = _keypoints(shapes, where) if any(own is not None for own in shapes.keypoints) else None
    boxes, area, absent = table.boxes.copy(), table.box_area.copy(), np.isnan(table.box_area)
    if absent.any() and masks is not None:
        boxes[absent], area[absent] = extents(column(map(compressed, masks[absent])))
    elif absent.any() and keypoints is not None:
        boxes[absent] = np.c_[keypoints[absent, :, :2].min(1), keypoints[absent, :, :2].max(1)]
        area[absent] = areas(boxes[absent])
    return dataclasses.replace(
        table, boxes=boxes, box_area=area, instance_masks=masks, keypoints=keypoints, has_boxes=not absent.all()
    )


def _masks(shapes: Shapes, sizes: NDArray, where: Callable[[int], str]) -> NDArray[np.object_]:
    def checked(row: int) -> Mask:
        size = sizes[row].tolist()
        mask = mask_of(shapes.segmentations[row], size) or {"size": size, "polygons": []}
        check_mask(mask, size)
        return mask

    return column(each_row(checked, len(sizes), where))


def _keypoints(shapes: Shapes, where: Callable[[int], str]) -> NDArray[np.float64]:
    counts = np.array([0 if own is None else len(own) for own in shapes.keypoints])
    for row in np.flatnonzero(counts != counts.max()).tolist():
        raise DataError(f"{where(row)}: has {counts[row]} keypoints, where others have {counts.max()}")
    return np.array(shapes.keypoints)
