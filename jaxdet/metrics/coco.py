"""The COCO protocol."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from jaxdet._arrays.checks import check_at_least
from jaxdet.metrics.curves import Figures, Verdicts, average_precision
from jaxdet.metrics.pairs import Pairs, iou_between, overlapping, places_in_groups, share, starts
from jaxdet.metrics.tables import DetectionTable, ObjectTable


@dataclass(frozen=True)
class Coco:
    """pycocotools' rules for boxes (Lin et al. 2014).

    Best first, each detection takes the free object of its class that it overlaps most; a tie goes to the later object.
    Failing that it may fall in a crowd, and is ignored. An object with no area is a miss. `difficult` plays no part.

    Attributes:
        iou_thresholds: `AP` and `AR...` are means over these. `AP50` and `AP75` are given if they are among them.
        max_detections: caps for each image and class. Each gives an `AR...`, and all other figures use the largest.
        area_ranges: suffix → least and greatest area, both included.
    """

    iou_thresholds: tuple[float, ...] = tuple(np.linspace(0.5, 0.95, 10).tolist())
    max_detections: tuple[int, ...] = (1, 10, 100)
    area_ranges: Mapping[str, tuple[float, float]] = field(
        default_factory=lambda: {"s": (0, 32**2), "m": (32**2, 96**2), "l": (96**2, math.inf)}
    )

    def __post_init__(self) -> None:
        if not len(self.iou_thresholds) or not all(0 <= threshold <= 1 for threshold in self.iou_thresholds):
            raise ValueError(f"iou_thresholds: expected one number or more in 0..1, got {self.iou_thresholds}")
        check_at_least(1, max_detections=tuple(self.max_detections) or 0)
        if not all(name and not name.isdigit() and low <= high for name, (low, high) in self.area_ranges.items()):
            raise ValueError(
                f"area_ranges: expected a suffix of letters for each (least, greatest), got {self.area_ranges}"
            )

    @property
    def iou_threshold(self) -> float:
        """The lowest, at which a report explains the result."""
        return min(self.iou_thresholds)

    @property
    def recalls(self) -> NDArray:
        """Where precision is sampled."""
        return np.linspace(0, 1, 101)

    def uncapped(self, detections: int) -> "Coco":
        """The same rules at the lowest threshold alone, with room for so many detections."""
        return Coco((self.iou_threshold,), (detections,), {})

    def figures(self, found: DetectionTable, objects: ObjectTable, classes: int) -> Figures:
        """For detections in the order of `ranking`."""
        thresholds = np.minimum(np.sort(self.iou_thresholds), 1 - 1e-10)
        ranges = {"": (-math.inf, math.inf), **self.area_ranges}
        groups, object_groups = (table.image * classes + table.label for table in (found, objects))
        place = places_in_groups(groups)
        kept = place < max(self.max_detections)
        pairs = overlapping(groups, object_groups, iou_between(found, objects), thresholds[0])
        wanted = np.stack(
            [~objects.crowd & (low <= objects.area) & (objects.area <= high) for low, high in ranges.values()]
        )
        rows, partners = _greedy(pairs.where(kept[pairs.detection]), groups, wanted, objects.crowd, thresholds)
        verdicts = {
            name: Verdicts(kept & (low <= found.box_area) & (found.box_area <= high), own, rows, partner)
            for (name, (low, high)), own, partner in zip(ranges.items(), wanted, partners, strict=True)
        }

        def recall(name: str, cap: float = math.inf) -> NDArray:
            hits = np.bincount(found.label[rows], verdicts[name].hits.mean(0) * (place[rows] < cap), classes)
            total = np.bincount(objects.label[verdicts[name].wanted], minlength=classes)
            return np.where(total > 0, share(hits, total), np.nan)

        ap = {
            name: average_precision(own, found.label, objects.label, classes, self.recalls)
            for name, own in verdicts.items()
        }
        per_class = {
            "AP": ap[""].mean(0),
            **{
                f"AP{n}": row
                for n in (50, 75)
                for row, at in zip(ap[""], thresholds, strict=True)
                if np.isclose(at, n / 100)
            },
            **{f"AP{name}": ap[name].mean(0) for name in self.area_ranges},
            **{f"AR{cap}": recall("", cap) for cap in sorted(self.max_detections)},
            **{f"AR{name}": recall(name) for name in self.area_ranges},
        }
        return Figures(per_class, verdicts[""]._replace(partner=partners[0, :1]), int((~kept).sum()))


def _greedy(
    pairs: Pairs, groups: NDArray, wanted: NDArray, crowd: NDArray, thresholds: NDArray
) -> tuple[NDArray, NDArray]:
    """The detections that have pairs, and their `[ranges, thresholds, detections]` partners.

    Groups do not affect each other, so a turn serves the next detection of every group, for all ranges and thresholds.
    """
    rows, own = np.unique(pairs.detection, return_inverse=True)
    turn = places_in_groups(groups[rows])[own]
    order = np.lexsort((pairs.object, pairs.overlap, own, turn))
    lanes = len(wanted) * len(thresholds)
    preferred, thresholds = wanted.T.repeat(len(thresholds), 1), np.tile(thresholds, len(wanted))
    free, partners = np.ones((len(crowd), lanes), bool), np.empty((len(rows), lanes), np.int32)
    for now in np.split(order, np.flatnonzero(starts(turn[order])))[1:]:
        objects, first = pairs.object[now], starts(own[now])
        # A detection's pairs rise in merit, and any wanted object outranks all that are not.
        merit = np.arange(1, len(now) + 1, dtype=np.int32)[:, None] + preferred[objects] * np.int32(len(now))
        merit *= free[objects] & (pairs.overlap[now, None] >= thresholds)
        best, detection = merit[first], np.cumsum(first) - 1
        depth = np.arange(len(now)) - np.flatnonzero(first)[detection]
        for level in range(1, depth.max() + 1):
            (later,) = np.nonzero(depth == level)
            best[detection[later]] = np.maximum(best[detection[later]], merit[later])
        free[objects] &= (merit == 0) | (merit != best[detection]) | crowd[objects, None]
        partners[own[now[first]]] = np.concatenate([[-1], objects, objects]).astype(np.int32)[best]
    return rows, np.ascontiguousarray(partners.T).reshape(len(wanted), lanes // len(wanted), len(rows))
