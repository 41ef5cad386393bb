"""The PASCAL VOC protocol."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jaxdet.metrics.curves import average_precision
from jaxdet.metrics.pairs import intersection, overlapping, share, starts
from jaxdet.metrics.table import DetectionTable, ObjectTable


@dataclass(frozen=True)
class Voc:
    """The devkit's rules (Everingham et al. 2010).

    Each detection looks only at the object of its class that it overlaps most. The best-scored one to do so is a hit,
    and later ones are false positives. Difficult objects and crowds need not be found, and detections of them are
    ignored. The figure is `AP`, and also `AP50` (or whatever the threshold is).

    Attributes:
        iou_threshold: a hit needs at least (`>=`) this IoU.
        eleven_point: sample precision at recalls 0, 0.1 ... 1 as in 2007, or integrate it as from 2010.
        inclusive_pixels: count a side as `x2 - x1 + 1`, as the devkit does for its whole-pixel boxes.
    """

    iou_threshold: float = 0.5
    eleven_point: bool = False
    inclusive_pixels: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.iou_threshold <= 1:
            raise ValueError(f"iou_threshold: expected a number in 0..1, got {self.iou_threshold}")

    def figures(self, found: DetectionTable, objects: ObjectTable, classes: int) -> dict[str, NDArray]:
        """Each class's AP, for detections that are sorted by label and then best first."""
        excused = objects.difficult | objects.crowd
        hit, counted = self._outcomes(found, objects, excused, classes)
        wanted = np.bincount(objects.label[~excused], minlength=classes)
        hits = np.split(hit[counted], np.searchsorted(found.label[counted], np.arange(1, classes)))
        recalls = np.arange(11) / 10 if self.eleven_point else None
        ap = np.array(
            [average_precision(np.flatnonzero(own) + 1, n, recalls) for own, n in zip(hits, wanted, strict=False)]
        )
        return {"AP": ap, f"AP{100 * self.iou_threshold:g}": ap}

    def _outcomes(
        self, found: DetectionTable, objects: ObjectTable, excused: NDArray, classes: int
    ) -> tuple[NDArray, NDArray]:
        margin = float(self.inclusive_pixels)

        def iou(rows: NDArray, partners: NDArray) -> NDArray:
            a, b = found.boxes[rows], objects.boxes[partners]
            both = intersection(a, b, margin)
            return share(both, intersection(a, a, margin) + intersection(b, b, margin) - both)

        found_groups, object_groups = (table.image * classes + table.label for table in (found, objects))
        pairs = overlapping(found_groups, object_groups, iou, self.iou_threshold)
        order = np.lexsort((-pairs.overlap, pairs.detection))
        best = order[starts(pairs.detection[order])]
        rows, partners = pairs.detection[best], pairs.object[best]
        hit, counted = np.zeros(len(found), bool), np.ones(len(found), bool)
        hit[rows[np.unique(partners, return_index=True)[1]]] = True
        counted[rows[excused[partners]]] = False
        return hit, counted
