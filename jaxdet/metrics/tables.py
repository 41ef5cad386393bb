"""Objects or detections as flat host columns: one row a box, and no padding."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray

from jaxdet.boxes.rotated import RotatedBoxes
from jaxdet.metrics.rle import column, compressed, encoded, extents
from jaxdet.structures.detections import Detections
from jaxdet.structures.ragged import with_visibility
from jaxdet.structures.truth import GroundTruth

MAX_CLASSES = 1_000_000
Shape = Literal["instance_masks", "keypoints"]


@dataclass(frozen=True)
class Table:
    """The columns that objects and detections share.

    Attributes:
        image: `[rows]`, the image's number.
        label: `[rows]`.
        boxes: `[rows, 4]`, float64.
        box_area: `[rows]`. A file's own width × height is kept, since a trip through the corners would round it.
        instance_masks: `[rows]`, encoded as in `rle.py`.
        keypoints: `[rows, K, 3]`.
        rotated: `[rows, 5]`, if the boxes are rotated. `boxes` then encloses them, and `box_area` is theirs.
    """

    image: NDArray[np.int64]
    label: NDArray[np.int64]
    boxes: NDArray[np.float64]
    box_area: NDArray[np.float64]
    instance_masks: NDArray[np.object_] | None = field(default=None, kw_only=True)
    keypoints: NDArray[np.float64] | None = field(default=None, kw_only=True)
    rotated: NDArray[np.float64] | None = field(default=None, kw_only=True)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The rows of one table or more. Those that have rows must have the same columns."""
        parts = [part for part in parts if len(part)] or parts[-1:]
        columns = {name: np.concatenate([vars(part)[name] for part in parts]) for name in parts[0]._columns}
        return dataclasses.replace(parts[0], **columns)

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, rows: NDArray[np.int64]) -> Self:
        return dataclasses.replace(self, **{name: own.take(rows, 0) for name, own in self._columns.items()})

    def need(self, shape: Shape, name: str) -> NDArray:
        """The masks or the keypoints of every row, or an error about the table of that `name`."""
        if (values := vars(self)[shape]) is None:
            if len(self):
                raise ValueError(f"{name}.{shape}: expected them, since the protocol scores them, got None")
            return np.zeros((0, 0, 3)) if shape == "keypoints" else column([])
        return values

    def on_masks(self, name: str, stride: float) -> Self:
        """With compressed masks, whose own boxes and areas stand in for the given ones."""
        masks = column(map(compressed, self.need("instance_masks", name)))
        boxes, area = extents(masks) if getattr(self, "has_boxes", True) else (self.boxes, self.box_area)
        return dataclasses.replace(self, boxes=stride * boxes, box_area=stride**2 * area, instance_masks=masks)

    @property
    def _columns(self) -> dict[str, Any]:
        return {name: own for name, own in vars(self).items() if isinstance(own, np.ndarray)}


@dataclass(frozen=True)
class ObjectTable(Table):
    """Ground truth, with its flags, and the `area` by which size ranges are judged. NaN there means its mask's."""

    crowd: NDArray[np.bool_]
    difficult: NDArray[np.bool_]
    area: NDArray[np.float64]


@dataclass(frozen=True)
class DetectionTable(Table):
    """Detections, with a `score`.

    Attributes:
        has_boxes: false if a file gave only masks or keypoints, which the boxes then enclose.
        refusal: why the file's masks or keypoints cannot be used, if they cannot. It stops only who scores them.
    """

    score: NDArray[np.float64]
    has_boxes: bool = field(default=True, kw_only=True)
    refusal: str = field(default="", kw_only=True)

    def need(self, shape: Shape, name: str) -> NDArray:
        if self.refusal:
            raise ValueError(self.refusal)
        return super().need(shape, name)


def tables(
    detections: Detections, truth: GroundTruth, *, shape: Shape | None = None
) -> tuple[DetectionTable, ObjectTable]:
    """The real rows of both, with any `shape` that is to be scored. Images are numbered in row-major order."""
    if not isinstance(truth, GroundTruth):
        raise ValueError(f"truth: expected GroundTruth, got {type(truth).__name__}")
    image, label, boxes, crowd, difficult, area = _columns(
        "truth", truth, crowd=np.bool_, difficult=np.bool_, area=np.float64
    )
    geometry = box_columns(boxes)
    if truth.area is None:
        area = area + np.nan if shape == "instance_masks" else geometry["box_area"]
    shapes = _shapes("truth", truth, [shape] if shape else [], {})
    objects = ObjectTable(image, label, crowd=crowd, difficult=difficult, area=area, **geometry, **shapes)
    sizes = {own: mask["size"] for own, mask in zip(image.tolist(), shapes.get("instance_masks", ()), strict=False)}
    if np.ndim(truth.instance_masks) > np.ndim(truth.mask):  # type: ignore[arg-type]
        sizes = dict.fromkeys(range(math.prod(truth.mask.shape[:-1])), np.shape(truth.instance_masks)[-2:])  # type: ignore[arg-type]
    return detection_table(detections, np.shape(truth.mask)[:-1], list(shapes), sizes), objects


def detection_table(
    detections: Detections, images: tuple[int, ...], shapes: Sequence[str], sizes: Mapping[int, Any]
) -> DetectionTable:
    """The real rows, with those `shapes`. A mask that is not yet encoded is resized to its image's `sizes`."""
    if not isinstance(detections, Detections):
        raise ValueError(f"detections: expected Detections, got {type(detections).__name__}")
    if np.shape(detections.mask)[:-1] != images:
        raise ValueError(f"detections: expected the truth's batch axes {images}, got {np.shape(detections.mask)[:-1]}")
    image, label, boxes, score = _columns("detections", detections, scores=np.float64)
    return DetectionTable(
        image, label, score=score, **box_columns(boxes), **_shapes("detections", detections, shapes, sizes)
    )


def shapes_of(detections: Detections) -> list[Shape]:
    """Those that they have."""
    return [shape for shape in get_args(Shape) if getattr(detections, shape) is not None]


def _shapes(
    name: str, padded: Detections | GroundTruth, shapes: Sequence[str], sizes: Mapping[int, Any]
) -> dict[str, Any]:
    mask, columns = np.asarray(padded.mask), {}
    for shape in shapes:
        if getattr(padded, shape) is None:
            raise ValueError(f"{name}.{shape}: expected them, since the protocol scores them, got None")
        values = np.asarray(getattr(padded, shape))
        is_encoded, is_points = values.dtype == object, shape == "keypoints"
        fits = values.shape[: mask.ndim] == mask.shape and values.ndim == mask.ndim + 2 * (not is_encoded)
        if not fits or (values.shape[-1] != 3 if is_points else not is_encoded and values.dtype != bool):
            expected = "[K, 3]" if is_points else "[h, w] booleans"
            raise ValueError(
                f"{name}.{shape}: expected {expected} for each of {mask.shape}, got {values.dtype} {values.shape}"
            )
        if is_points:
            values = values[mask].astype(np.float64)
            values = with_visibility(values) if name == "truth" else values
            if np.isnan(values[..., :2]).any():
                raise ValueError(f"{name}.keypoints: expected numbers, got nan")
        elif is_encoded:
            values = values[mask]
        else:
            places = zip(np.flatnonzero(mask) // max(mask.shape[-1], 1), np.argwhere(mask), strict=True)
            values = column([encoded(values[*place], sizes.get(int(image))) for image, place in places])
        columns[shape] = values
    return columns


def areas(boxes: NDArray) -> NDArray:
    """Of `[rows, 4]` boxes, on the host."""
    return np.maximum(boxes[:, 2] - boxes[:, 0], 0) * np.maximum(boxes[:, 3] - boxes[:, 1], 0)


def box_columns(rows: NDArray) -> dict[str, Any]:
    """A table's columns for `[rows, 4]` boxes, or for the `[rows, 5]` of rotated ones."""
    if rows.shape[1] == 4:
        return {"boxes": rows, "box_area": areas(rows)}
    return {"boxes": RotatedBoxes(rows).enclosing, "box_area": rows[:, 2:4].clip(0).prod(1), "rotated": rows}  # type: ignore[arg-type]


def _columns(name: str, padded: Detections | GroundTruth, **more: type) -> list[NDArray]:
    mask = np.asarray(padded.mask)
    if mask.dtype != bool or mask.ndim == 0:
        raise ValueError(f"{name}.mask: expected booleans of shape [..., slots], got {mask.dtype} {mask.shape}")
    image = np.repeat(np.arange(math.prod(mask.shape[:-1])), np.ravel(mask.sum(-1)))
    columns = [image]
    for key, dtype in {"labels": np.int64, "boxes": np.float64, **more}.items():
        values, shape = getattr(padded, key), (*mask.shape, 4) if key == "boxes" else mask.shape
        if isinstance(values, RotatedBoxes):
            values, shape = values.array, (*mask.shape, 5)
        values = np.zeros(shape, dtype) if values is None else np.asarray(values)
        if values.shape != shape:
            raise ValueError(f"{name}.{key}: expected shape {shape} to go with the mask, got {values.shape}")
        if dtype is not np.float64 and not np.can_cast(values.dtype, dtype, "same_kind"):
            raise ValueError(f"{name}.{key}: expected {np.dtype(dtype)}, got {values.dtype}")
        real: NDArray = (
            values.reshape(mask.size, *shape[mask.ndim :]).compress(mask.ravel(), 0).astype(dtype, copy=False)
        )
        unsound = (real < 0) | (real >= MAX_CLASSES) if key == "labels" else np.isnan(real)
        if unsound.any():
            place = np.argwhere(unsound)[0]
            expected = f"0..{MAX_CLASSES - 1:,}" if key == "labels" else "numbers"
            raise ValueError(f"{name}.{key}: expected {expected}, got {real[*place]} in image {image[place[0]]}")
        columns.append(real)
    return columns
