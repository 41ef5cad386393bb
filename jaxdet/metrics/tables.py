"""Objects or detections as flat host columns: one row a box, and no padding."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import jax
import numpy as np
from numpy.typing import NDArray

from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth

MAX_CLASSES = 1_000_000


@dataclass(frozen=True)
class Table:
    """The columns that objects and detections share.

    Attributes:
        image: `[rows]`, the image's number.
        label: `[rows]`.
        boxes: `[rows, 4]`, float64.
        box_area: `[rows]`. A file's own width × height is kept, since a trip through the corners would round it.
    """

    image: NDArray[np.int64]
    label: NDArray[np.int64]
    boxes: NDArray[np.float64]
    box_area: NDArray[np.float64]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The rows of one table or more."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, rows: NDArray[np.int64]) -> Self:
        return dataclasses.replace(self, **{name: column.take(rows, 0) for name, column in vars(self).items()})


@dataclass(frozen=True)
class ObjectTable(Table):
    """Ground truth, with its flags, and the `area` by which size ranges are judged."""

    crowd: NDArray[np.bool_]
    difficult: NDArray[np.bool_]
    area: NDArray[np.float64]


@dataclass(frozen=True)
class DetectionTable(Table):
    """Detections, with a `score`."""

    score: NDArray[np.float64]


def tables(detections: Detections, truth: GroundTruth) -> tuple[DetectionTable, ObjectTable]:
    """The real rows of both. Images are numbered in row-major order over the batch axes."""
    for name, value, kind in ("detections", detections, Detections), ("truth", truth, GroundTruth):
        if not isinstance(value, kind):
            raise ValueError(f"{name}: expected {kind.__name__}, got {type(value).__name__}")
    detections, truth = jax.device_get((detections, truth))
    images = np.shape(truth.mask)[:-1]
    if np.shape(detections.mask)[:-1] != images:
        raise ValueError(f"detections: expected the truth's batch axes {images}, got {np.shape(detections.mask)[:-1]}")
    image, label, boxes, score = _columns("detections", detections, scores=np.float64)
    found = DetectionTable(image, label, boxes, areas(boxes), score)
    image, label, boxes, crowd, difficult, area = _columns(
        "truth", truth, crowd=np.bool_, difficult=np.bool_, area=np.float64
    )
    area = areas(boxes) if truth.area is None else area
    return found, ObjectTable(image, label, boxes, areas(boxes), crowd, difficult, area)


def areas(boxes: NDArray) -> NDArray:
    """Of `[rows, 4]` boxes, on the host."""
    return np.maximum(boxes[:, 2] - boxes[:, 0], 0) * np.maximum(boxes[:, 3] - boxes[:, 1], 0)


def _columns(name: str, padded: Detections | GroundTruth, **more: type) -> list[NDArray]:
    mask = np.asarray(padded.mask)
    if mask.dtype != bool or mask.ndim == 0:
        raise ValueError(f"{name}.mask: expected booleans of shape [..., slots], got {mask.dtype} {mask.shape}")
    image = np.repeat(np.arange(math.prod(mask.shape[:-1])), np.ravel(mask.sum(-1)))
    columns = [image]
    for field, dtype in {"labels": np.int64, "boxes": np.float64, **more}.items():
        values, shape = getattr(padded, field), (*mask.shape, 4) if field == "boxes" else mask.shape
        values = np.zeros(shape, dtype) if values is None else np.asarray(values)
        if values.shape != shape:
            raise ValueError(f"{name}.{field}: expected shape {shape} to go with the mask, got {values.shape}")
        if dtype is not np.float64 and not np.can_cast(values.dtype, dtype, "same_kind"):
            raise ValueError(f"{name}.{field}: expected {np.dtype(dtype)}, got {values.dtype}")
        column: NDArray = (
            values.reshape(mask.size, *shape[mask.ndim :]).compress(mask.ravel(), 0).astype(dtype, copy=False)
        )
        unsound = (column < 0) | (column >= MAX_CLASSES) if field == "labels" else np.isnan(column)
        if unsound.any():
            place = np.argwhere(unsound)[0]
            expected = f"0..{MAX_CLASSES - 1:,}" if field == "labels" else "numbers"
            raise ValueError(f"{name}.{field}: expected {expected}, got {column[*place]} in image {image[place[0]]}")
        columns.append(column)
    return columns
