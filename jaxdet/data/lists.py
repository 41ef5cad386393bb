"""Samples from a caller's own lists."""

import itertools
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxdet.data.images import image_size
from jaxdet.data.sample import Sample
from jaxdet.data.shapes import Shapes
from jaxdet.metrics.rle import encoded
from jaxdet.metrics.tables import MAX_CLASSES, box_columns
from jaxdet.structures.ragged import as_booleans, box_rows, check_length, column_rows, keypoint_rows


def samples_from(
    pictures: Sequence[str | PathLike[str]],
    boxes: Sequence[Any],
    labels: Sequence[Any],
    class_names: Sequence[str] | None,
    **flags: Sequence[ArrayLike] | None,
) -> tuple[tuple[str, ...], tuple[Sample, ...], tuple[int, ...] | None]:
    """The class names, samples and category ids of `Dataset.from_lists`. Only numbered labels make ids."""
    rows = box_rows(boxes)
    paths, counts = _paths(pictures, len(rows)), [len(row) for row in rows]
    if isinstance(class_names, str):
        raise ValueError(f"class_names: expected a list of names, got {class_names!r}")
    named = any(isinstance(label, str) for own in labels for label in np.ravel(np.array(own, object)))
    if named:
        class_names, labels = _numbered(labels, class_names)
    columns = {name: column_rows(name, own, counts, np.bool_) for name, own in flags.items() if own is not None}
    columns["labels"] = column_rows("labels", labels, counts, np.int32)
    used = 1 + max((int(own.max(initial=-1)) for own in columns["labels"]), default=-1)
    if used > (classes := MAX_CLASSES if class_names is None else len(class_names)):
        raise ValueError(f"labels: expected 0..{classes - 1:,}, got {used - 1}")

    def sample(place: int, path: Path) -> Sample:
        own, geometry = {name: own[place] for name, own in columns.items()}, box_columns(rows[place].astype(np.float64))
        upright = Sample.of(path.stem, path, path, image_size(path), geometry["boxes"], **own)
        return upright.with_rotated(geometry["rotated"]) if "rotated" in geometry else upright

    samples = tuple(itertools.starmap(sample, enumerate(paths)))
    names = tuple(map(str, range(used) if class_names is None else class_names))
    return names, samples, None if named else tuple(range(len(names)))


def with_shapes(
    samples: tuple[Sample, ...], masks: Sequence[Sequence[Any]] | None, keypoints: Sequence[ArrayLike] | None
) -> tuple[tuple[Sample, ...], int]:
    """The samples with those masks, encoded, and those keypoints; and how many keypoints an object has."""
    if masks is None and keypoints is None:
        return samples, 0
    counts = [len(sample.labels) for sample in samples]
    absent: Any = [[None] * count for count in counts]
    points, empty = (absent, np.zeros((0, 0))) if keypoints is None else keypoint_rows(keypoints, counts)
    check_length("instance_masks", masks := absent if masks is None else masks, counts)
    shaped = []
    for image, (sample, own) in enumerate(zip(samples, masks, strict=True)):
        if len(own) != counts[image]:
            raise ValueError(f"instance_masks[{image}]: expected {counts[image]}, one for each box, got {len(own)}")
        own = [_segmentation(f"instance_masks[{image}][{i}]", mask, sample.size) for i, mask in enumerate(own)]
        shaped.append(sample._replace(shapes=Shapes(own, list(points[image]))))
    return tuple(shaped), empty.shape[1]


def _segmentation(name: str, mask: Any, size: tuple[int, int]) -> Any:
    """Lists are polygons, so pixels must come as an array."""
    if mask is None or isinstance(mask, dict | list):
        return mask
    if (pixels := np.asarray(mask)).ndim != 2 or not pixels.size:
        raise ValueError(f"{name}: expected an [h, w] array or a COCO segmentation, got shape {pixels.shape}")
    return encoded(as_booleans(name, pixels), size)


def _paths(pictures: Sequence[str | PathLike[str]], images: int) -> list[Path]:
    if isinstance(pictures, str | PathLike) or len(pictures) != images:
        raise ValueError(f"pictures: expected a list of {images} files, one for each image in boxes")
    places: dict[Path, int] = {}
    for place, picture in enumerate(pictures):
        if not isinstance(picture, str | PathLike):
            raise ValueError(f"pictures[{place}]: expected a file's path, got {type(picture).__name__}")
        if (first := places.setdefault(Path(picture).expanduser(), place)) != place:
            raise ValueError(f"pictures[{place}]: {picture} is pictures[{first}] too; give all its boxes in one list")
    return list(places)


def _numbered(labels: Sequence[Any], class_names: Sequence[str] | None) -> tuple[Sequence[str], list[list[int]]]:
    for image, own in enumerate(labels):
        if np.ndim(own) != 1 or not all(isinstance(label, str) for label in own):
            raise ValueError(f"labels[{image}]: expected a list of names, one for each box, got {own!r}")
    names = sorted({label for own in labels for label in own}) if class_names is None else class_names
    numbers = {name: number for number, name in enumerate(names)}
    for image, own in enumerate(labels):
        if unknown := [label for label in own if label not in numbers]:
            raise ValueError(f"labels[{image}]: {unknown[0]!r} is not among class_names")
    return names, [[numbers[label] for label in own] for own in labels]
