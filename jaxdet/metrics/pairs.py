"""The few (detection, object) pairs that can matter, and the sorting that finds them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxdet.boxes.frames import Frame
from jaxdet.boxes.intersection import shared_area
from jaxdet.metrics.rle import codec
from jaxdet.metrics.tables import ObjectTable, Table

Similarity = Callable[[NDArray, NDArray], NDArray]
"""From rows of the detections, and as many of the objects, to a number in 0..1 for each pair."""

_PAIRS_AT_ONCE = 1 << 15


class Pairs(NamedTuple):
    """Row numbers and their overlaps."""

    detection: NDArray[np.int64]
    object: NDArray[np.int64]
    overlap: NDArray[np.float64]

    def where(self, rows: NDArray) -> "Pairs":
        """Some of the pairs, or all in another order."""
        return Pairs(*(column[rows] for column in self))

    def best(self) -> "Pairs":
        """Each detection's pair of most overlap, in the detections' order. A tie goes to the earlier object."""
        ordered = self.where(np.lexsort((self.object, -self.overlap, self.detection)))
        return ordered.where(starts(ordered.detection))


def overlapping(detection_groups: NDArray, object_groups: NDArray, overlap: Similarity, at_least: float) -> Pairs:
    """The pairs of rows within a group whose `overlap(detection_rows, object_rows)` is `at_least` so much."""
    order = stable_order(detection_groups)
    ordered = detection_groups[order]
    first, last = np.searchsorted(ordered, object_groups, "left"), np.searchsorted(ordered, object_groups, "right")
    cuts = np.flatnonzero(np.diff(np.cumsum(last - first) // _PAIRS_AT_ONCE)) + 1
    parts = []
    for rows in np.split(np.arange(len(first)), cuts):
        size = last[rows] - first[rows]
        partner = np.repeat(rows, size)
        detection = order[np.arange(len(partner)) + np.repeat(first[rows] - np.cumsum(size) + size, size)]
        values = overlap(detection, partner)
        parts.append(Pairs(detection, partner, values).where(values >= at_least))
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def iou_between(found: Table, objects: ObjectTable) -> Similarity:
    """The IoU of rows of the two, by any masks that they have. Against a crowd it is the share inside that."""

    def shared(rows: NDArray, partners: NDArray) -> NDArray:
        return intersection(found.boxes.take(rows, 0), objects.boxes.take(partners, 0))

    def of_boxes(rows: NDArray, partners: NDArray) -> NDArray:
        both, own = shared(rows, partners), found.box_area[rows]
        if found.rotated is not None and objects.rotated is not None:  # Only where the boxes round them meet.
            near = np.flatnonzero(both)
            both[near] = shared_area(
                Frame.of(*found.rotated[rows[near]].T), Frame.of(*objects.rotated[partners[near]].T)
            )
        return share(both, np.where(objects.crowd[partners], own, own + objects.box_area[partners] - both))

    def of_masks(rows: NDArray, partners: NDArray) -> NDArray:
        """Only where the boxes meet, and in one call for each object."""
        ours, theirs = found.need("instance_masks", "detections"), objects.need("instance_masks", "truth")
        values, near, iou = np.zeros(len(rows)), np.flatnonzero(shared(rows, partners)), codec().iou
        for own in np.split(near, np.flatnonzero(starts(partners[near])))[1:]:
            partner = partners[own[0]]
            values[own] = iou(ours[rows[own]].tolist(), [theirs[partner]], [bool(objects.crowd[partner])])[:, 0]
        return values

    return of_boxes if objects.instance_masks is None else of_masks


def intersection(a: NDArray, b: NDArray, margin: float = 0) -> NDArray:
    """The area shared by rows of boxes whose sides each count `margin` longer."""
    width, height = (np.minimum(a[:, i + 2], b[:, i + 2]) - np.maximum(a[:, i], b[:, i]) + margin for i in (0, 1))
    return np.maximum(width, 0) * np.maximum(height, 0)


def share(part: NDArray, whole: NDArray | np.integer) -> NDArray:
    """`part / whole`, and 0 where there is no part."""
    return np.divide(part, whole, out=np.zeros(part.shape), where=part > 0)


def stable_order(keys: NDArray) -> NDArray[np.int64]:
    """A stable `argsort` of integers from 0 up. With the row's number in the low bits, any sort will do."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        return np.argsort(keys, kind="stable")
    return np.sort(keys.astype(np.int64) << bits | np.arange(len(keys))) & ((1 << bits) - 1)


def starts(sorted_keys: NDArray) -> NDArray[np.bool_]:
    """True at the first of each run of equal keys."""
    return np.concatenate([np.ones(min(len(sorted_keys), 1), bool), sorted_keys[1:] != sorted_keys[:-1]])


def places_in_groups(groups: NDArray) -> NDArray[np.int64]:
    """For each row, how many earlier rows are of its group."""
    order, place = stable_order(groups), np.arange(len(groups))
    places = np.empty_like(place)
    places[order] = place - np.maximum.accumulate(place * starts(groups[order]))
    return places
