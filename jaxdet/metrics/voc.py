"""The PASCAL VOC protocol."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from jaxdet.metrics.curves import Figures, Verdicts, average_precision
from jaxdet.metrics.pairs import intersection, iou_between, overlapping, places_in_groups, share
from jaxdet.metrics.protocol import Protocol
from jaxdet.metrics.tables import DetectionTable, ObjectTable


@dataclass(frozen=True)
class Voc(Protocol):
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

    @property
    def recalls(self) -> NDArray | None:
        """Where precision is sampled, if it is."""
        return np.arange(11) / 10 if self.eleven_point else None

    @property
    def _least_iou(self) -> float:
        return self.iou_threshold

    def figures(
        self, found: DetectionTable, objects: ObjectTable, classes: int, order: NDArray | None = None
    ) -> Figures:
        """For detections in the order of `ranking`."""
        margin, wanted = float(self.inclusive_pixels), ~(objects.difficult | objects.crowd)

        def iou(rows: NDArray, partners: NDArray) -> NDArray:
            a, b = found.boxes.take(rows, 0), objects.boxes.take(partners, 0)
            both = intersection(a, b, margin)
            return share(both, intersection(a, a, margin) + intersection(b, b, margin) - both)

        is_rotated = objects.rotated is not None and found.rotated is not None
        if is_rotated and self.inclusive_pixels:
            raise ValueError("protocol: expected no inclusive_pixels for rotated boxes, as in Dota(), got the devkit's")
        overlap = iou_between(found, replace(objects, crowd=np.zeros_like(wanted))) if is_rotated else iou
        found_groups, object_groups = (table.image * classes + table.label for table in (found, objects))
        best = overlapping(found_groups, object_groups, overlap, self._least_iou).best()
        best = best.where((places_in_groups(best.object) == 0) | ~wanted[best.object])
        verdicts = Verdicts(np.ones(len(found), bool), wanted, best.detection, best.object[None].astype(np.int32))
        (ap,) = average_precision(verdicts, found.label, objects.label, classes, self.recalls)
        return Figures({"AP": ap, f"AP{100 * self.iou_threshold:g}": ap}, verdicts)


@dataclass(frozen=True)
class Dota(Voc):
    """DOTA's rules (Xia et al. 2018): VOC's of 2007, except that a hit needs more (`>`) than `iou_threshold`."""

    eleven_point: bool = True

    @property
    def _least_iou(self) -> float:
        return float(np.nextafter(self.iou_threshold, 2))
