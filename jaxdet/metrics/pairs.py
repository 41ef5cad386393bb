"""The few (detection, object) pairs that can matter: same image, same class, enough overlap."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_PAIRS_AT_ONCE = 1 << 16


class Pairs(NamedTuple):
    """Row numbers and overlaps, ordered by detection and then by object."""

    detection: NDArray[np.int64]
    object: NDArray[np.int64]
    overlap: NDArray[np.float64]


def overlapping(
    detection_groups: NDArray, object_groups: NDArray, overlap: Callable[[NDArray, NDArray], NDArray], at_least: float
) -> Pairs:
    """The pairs of rows within a group whose `overlap(detection_rows, object_rows)` is `at_least` so much."""
    order = np.argsort(object_groups, kind="stable")
    first, last = (np.searchsorted(object_groups[order], detection_groups, side) for side in ("left", "right"))
    rows = np.flatnonzero(last > first)
    sizes = (last - first)[rows]
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // _PAIRS_AT_ONCE)) + 1
    parts = []
    for some, size in zip(np.split(rows, cuts), np.split(sizes, cuts), strict=True):
        detection = np.repeat(some, size)
        partner = order[np.arange(len(detection)) + np.repeat(first[some] - np.cumsum(size) + size, size)]
        values = overlap(detection, partner)
        close = values >= at_least
        parts.append((detection[close], partner[close], values[close]))
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def intersection(a: NDArray, b: NDArray, margin: float = 0) -> NDArray:
    """The area shared by rows of boxes whose sides each count `margin` longer."""
    sides = np.maximum(np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2]) + margin, 0)
    return sides[:, 0] * sides[:, 1]


def share(part: NDArray, whole: NDArray) -> NDArray:
    """`part / whole`, and 0 where there is no part."""
    return np.divide(part, whole, out=np.zeros(len(part)), where=part > 0)


def starts(sorted_keys: NDArray) -> NDArray[np.bool_]:
    """True at the first of each run of equal keys."""
    return np.concatenate([np.ones(min(len(sorted_keys), 1), bool), sorted_keys[1:] != sorted_keys[:-1]])
