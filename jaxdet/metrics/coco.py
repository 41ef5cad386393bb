"""The COCO protocol."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from jaxdet._arrays.checks import check_at_least
from jaxdet.metrics.curves import Figures, Verdicts, average_precision
from jaxdet.metrics.pairs import Pairs, overlapping, places_in_groups, share, starts
from jaxdet.metrics.protocol import Protocol
from jaxdet.metrics.tables import DetectionTable, ObjectTable, Shape


@dataclass(frozen=True)
class Coco(Protocol):
    """pycocotools' rules for boxes or for masks (Lin et al. 2014).

    Best first, each detection takes the free object of its class that it overlaps most; a tie goes to the later object.
    Failing that it may fall in a crowd, and is ignored. An object with no area is a miss. `difficult` plays no part.

    Attributes:
        iou_thresholds: `AP` and `AR...` are means over these. `AP50` and `AP75` are given if they are among them.
        max_detections: caps for each image and class. Each gives an `AR...`, and all other figures use the largest.
        area_ranges: suffix → least and greatest area, both included.
        masks: score the `instance_masks`. A detection's size is then its mask's area, whatever its box.
        mask_stride: how many pixels of the image one of the truth's masks spans each way, for the size ranges.
    """

    iou_thresholds: tuple[float, ...] = tuple(np.linspace(0.5, 0.95, 10).tolist())
    max_detections: tuple[int, ...] = (1, 10, 100)
    area_ranges: Mapping[str, tuple[float, float]] = field(
        default_factory=lambda: {"s": (0, 32**2), "m": (32**2, 96**2), "l": (96**2, math.inf)}
    )
    masks: bool = field(default=False, kw_only=True)
    mask_stride: float = field(default=1, kw_only=True)

    def __post_init__(self) -> None:
        if not len(self.iou_thresholds) or not all(0 <= threshold <= 1 for threshold in self.iou_thresholds):
            raise ValueError(f"iou_thresholds: expected one number or more in 0..1, got {self.iou_thresholds}")
        check_at_least(1, max_detections=tuple(self.max_detections) or 0)
        if not 0 < self.mask_stride < math.inf:
            raise ValueError(f"mask_stride: expected a number above 0, got {self.mask_stride}")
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

    @property
    def shape(self) -> Shape | None:
        return "instance_masks" if self.masks else None

    def measured(self, found: DetectionTable, objects: ObjectTable) -> tuple[DetectionTable, ObjectTable]:
        if not self.masks:
            return super().measured(found, objects)
        if len(masks := objects.need("instance_masks", "truth")):
            reach = objects.boxes[:, 2:].max(1) / [max(mask["size"]) for mask in masks] / self.mask_stride
            if (reach > 1.25).mean() > 0.1:  # A few boxes of real labels do leave their image.
                raise ValueError(
                    "truth.instance_masks: expected them at the image's own size, got smaller ones; score what "
                    "Batch.restore gives against Batch.original, or say by mask_stride how much smaller they are"
                )
        found, objects = found.on_masks("detections", self.mask_stride), objects.on_masks("truth", self.mask_stride)
        return found, replace(objects, area=np.where(np.isnan(objects.area), objects.box_area, objects.area))

    def uncapped(self, detections: int) -> "Coco":
        """The same rules at the lowest threshold alone, with room for so many detections."""
        return replace(self, iou_thresholds=(self.iou_threshold,), max_detections=(detections,), area_ranges={})

    def figures(
        self, found: DetectionTable, objects: ObjectTable, classes: int, order: NDArray | None = None
    ) -> Figures:
        """For `measured` detections in the order of `ranking`. `order` has their places before that."""
        thresholds = np.minimum(np.sort(self.iou_thresholds), 1 - 1e-10)
        ranges = {"": (-math.inf, math.inf), **self.area_ranges}
        groups, object_groups = (table.image * classes + table.label for table in (found, objects))
        place, findable = self._places(found, groups, order), self._findable(objects)
        kept = place < max(self.max_detections)
        counted = kept & self._punishable(found, objects)
        pairs = overlapping(groups, object_groups, self.similarity(found, objects), thresholds[0])
        wanted = np.stack([findable & (low <= objects.area) & (objects.area <= high) for low, high in ranges.values()])
        rows, partners = _greedy(pairs.where(kept[pairs.detection]), groups, wanted, objects.crowd, thresholds)
        verdicts = {
            name: Verdicts(counted & (low <= found.box_area) & (found.box_area <= high), own, rows, partner)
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

    def _places(self, found: DetectionTable, groups: NDArray, order: NDArray | None) -> NDArray[np.int64]:
        """How many better detections each has among those that share its cap."""
        return places_in_groups(groups)

    def _findable(self, objects: ObjectTable) -> NDArray[np.bool_]:
        return ~objects.crowd

    def _punishable(self, found: DetectionTable, objects: ObjectTable) -> NDArray[np.bool_]:
        """Which detections are false positives if they match nothing."""
        return np.ones(len(found), bool)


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
