"""What to know about a data set before training on it."""

import math
from contextlib import suppress
from typing import Any

import jax
import numpy as np

from jaxdet._arrays.numerics import count
from jaxdet.data.dataset import Dataset
from jaxdet.data.errors import DataError, noting
from jaxdet.data.faults import picture_refusals
from jaxdet.data.letterbox import per_corner
from jaxdet.matchers.assignment import Matcher
from jaxdet.structures.candidates import Anchors, Candidates
from jaxdet.structures.ragged import slots_for
from jaxdet.structures.truth import GroundTruth

_IMAGES_AT_ONCE = 16
_PERCENTILES = {"min": 0, "p5": 5, "p25": 25, "median": 50, "p75": 75, "p95": 95, "max": 100}


def describe(dataset: Dataset) -> dict[str, Any]:
    """The format and splits; counts; sizes as the root of the area, in pixels; and faults by file."""
    labels = np.concatenate([np.zeros(0, int), *(sample.labels for sample in dataset.samples)])
    classes = dict.fromkeys(dataset.class_names, 0)
    for name, objects in zip(dataset.class_names, np.bincount(labels, minlength=len(dataset.class_names)), strict=True):
        classes[name] += int(objects)
    faults: dict[str, list[str]] = {}
    for fault in dataset.faults:
        faults.setdefault(str(fault.file), []).append(fault.problem)
    sides = np.sqrt(np.concatenate([np.zeros(0), *(sample.box_area for sample in dataset.samples if sample.size)]))
    return {
        "format": dataset.origin.format,
        "splits": {name: part.images for name, part in dataset.origin.splits.items()},
        "images": len(dataset),
        "images_with_no_label_file": sum(sample.source == sample.image for sample in dataset.samples),
        "objects": len(labels),
        "rotated": dataset.origin.rotated,
        **_shape_counts(dataset),
        "classes": classes,
        "most_in_an_image": max((len(sample.labels) for sample in dataset.samples), default=0),
        "sizes": {name: round(float(np.percentile(sides, at)), 1) for name, at in _PERCENTILES.items() if len(sides)},
        "faults": faults,
    }


def _shape_counts(dataset: Dataset) -> dict[str, int]:
    """How many objects have a mask, and how many a labelled keypoint."""
    masks = keypoints = 0
    for sample in dataset.samples:
        with suppress(DataError):  # `shape_obstacles` has it.
            shapes = sample._replace(size=sample.size or (1, 1)).read_shapes()
            masks += sum(map(bool, shapes.segmentations))
            keypoints += sum(own is not None and bool(own[:, 2].any()) for own in shapes.keypoints)
    return {"objects_with_masks": masks, "objects_with_keypoints": keypoints}


def shape_obstacles(dataset: Dataset, *, masks: bool) -> list[str]:
    """All that would stop training on its keypoints, if it has any, or on its `masks`."""
    refusals: list[str] = []
    for sample in (sample for sample in dataset.samples if sample.size):
        with noting(refusals):
            if masks:
                sample.masks()
            if dataset.origin.keypoint_shape:
                sample.keypoints(dataset.keypoint_count())
    return [f"for {'masks' if masks else 'keypoints'}: {refusal}" for refusal in refusals]


def obstacles(dataset: Dataset) -> list[str]:
    """All that would stop training on these labels. Every picture is decoded."""
    has_pictures = any(sample.image for sample in dataset.samples)
    found = list(picture_refusals(dataset.samples if has_pictures else dataset.samples[:1]))
    if len(dataset) < 2:
        found.append("training needs 2 images or more, so that one can be held out")
    with_objects = {str(one.source) for one in dataset.samples if ((one.box_area > 0) & ~one.crowd).any()}
    if not with_objects:
        return [*found, "there are no objects to train on"]
    read = {str(one.source) for one in dataset.samples}
    parts = {name: part.sources for name, part in dataset.origin.splits.items() if part.sources <= read}
    return found + [f"split {name!r} has no objects" for name, own in parts.items() if own.isdisjoint(with_objects)]


def unmatched_share(
    dataset: Dataset, matcher: Matcher, anchors: Anchors, image_size: tuple[int, int], *, letterbox: bool = True
) -> float:
    """The share of the objects that no anchor would learn, with each image letterboxed or stretched to `image_size`.

    Rotated objects count as the upright boxes round them.

    Args:
        dataset: the objects.
        matcher: one that needs no predictions.
        anchors: those of an image of `image_size`.
        image_size: `(height, width)`.
        letterbox: whether a picture keeps its shape. If not, it is stretched.
    """
    dataset = dataset.with_boxes(rotated=False)
    candidates = Candidates(anchors=anchors, boxes=anchors.boxes, image_size=image_size)
    if letterbox:
        dataset.check_sizes()

    @jax.jit
    def unmatched(truth: GroundTruth) -> jax.Array:
        return count(truth.countable & (matcher(candidates, truth).counts(truth) == 0)).sum()

    def padded(leaf: np.ndarray) -> np.ndarray:
        """To one shape, so that the matcher is compiled once."""
        return np.pad(leaf, [(0, _IMAGES_AT_ONCE - len(leaf)), (0, slots - leaf.shape[1]), (0, 0)][: leaf.ndim])

    lost, objects, slots = 0, 0, slots_for([len(sample.labels) for sample in dataset.samples], None)
    for start in range(0, len(dataset), _IMAGES_AT_ONCE):
        some = dataset.subset(range(start, min(start + _IMAGES_AT_ONCE, len(dataset))))
        zoom = np.divide(image_size, [sample.size or (1, 1) for sample in some.samples])
        zoom = zoom.min(1, keepdims=True).repeat(2, 1) if letterbox else zoom
        truth = some.truth.replace(boxes=some.truth.boxes * per_corner(zoom))
        lost, objects = lost + int(unmatched(jax.tree.map(padded, truth))), objects + int(truth.countable.sum())
    return lost / objects if objects else math.nan
