"""What to know about a data set before training on it."""

import math
from typing import Any

import jax
import numpy as np

from jaxdet._arrays.numerics import count
from jaxdet.data.dataset import Dataset
from jaxdet.matchers.assignment import Matcher
from jaxdet.structures.candidates import Anchors, Candidates
from jaxdet.structures.ragged import slots_for
from jaxdet.structures.truth import GroundTruth

_IMAGES_AT_ONCE = 16
_PERCENTILES = {"min": 0, "p5": 5, "p25": 25, "median": 50, "p75": 75, "p95": 95, "max": 100}


def describe(dataset: Dataset) -> dict[str, Any]:
    """Counts of images, objects and classes; sizes as the root of the area, in pixels; and faults by file."""
    labels = np.concatenate([np.zeros(0, int), *(sample.labels for sample in dataset.samples)])
    classes = dict.fromkeys(dataset.class_names, 0)
    for name, objects in zip(dataset.class_names, np.bincount(labels, minlength=len(dataset.class_names)), strict=True):
        classes[name] += int(objects)
    faults: dict[str, list[str]] = {}
    for fault in dataset.faults:
        faults.setdefault(str(fault.file), []).append(fault.problem)
    sides = np.sqrt(np.concatenate([np.zeros(0), *(sample.box_area for sample in dataset.samples if sample.size)]))
    return {
        "images": len(dataset),
        "objects": len(labels),
        "classes": classes,
        "most_in_an_image": max((len(sample.labels) for sample in dataset.samples), default=0),
        "sizes": {name: round(float(np.percentile(sides, at)), 1) for name, at in _PERCENTILES.items() if len(sides)},
        "faults": faults,
    }


def unmatched_share(
    dataset: Dataset, matcher: Matcher, anchors: Anchors, image_size: tuple[int, int], *, letterbox: bool = True
) -> float:
    """The share of the objects that no anchor would learn, with each image letterboxed or stretched to `image_size`."""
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
        truth = some.truth.replace(boxes=some.truth.boxes * np.tile(zoom[:, None, ::-1], 2))
        lost, objects = lost + int(unmatched(jax.tree.map(padded, truth))), objects + int(truth.countable.sum())
    return lost / objects if objects else math.nan
