"""COCO's protocol for keypoints."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from jaxdet.keypoints import usual_sigmas
from jaxdet.metrics.coco import Coco
from jaxdet.metrics.pairs import Similarity
from jaxdet.metrics.tables import DetectionTable, ObjectTable, Shape


@dataclass(frozen=True)
class CocoKeypoints(Coco):
    """pycocotools' rules for keypoints: `Coco`'s, with the OKS in the IoU's place, 20 detections and no small range.

    An object with no labelled keypoint need not be found, and a detection that lies about its box is ignored.

    Attributes:
        sigmas: as for `oks`, one for each keypoint.
    """

    similarity_name: ClassVar[str] = "OKS"

    max_detections: tuple[int, ...] = (20,)
    area_ranges: Mapping[str, tuple[float, float]] = field(
        default_factory=lambda: {"m": (32**2, 96**2), "l": (96**2, math.inf)}
    )
    sigmas: tuple[float, ...] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.masks:
            raise ValueError("masks: expected False, since these rules are for keypoints, got True")
        if self.sigmas is not None:
            object.__setattr__(self, "sigmas", tuple(map(float, self.sigmas)))
            if not all(0 < sigma < math.inf for sigma in self.sigmas):
                raise ValueError(f"sigmas: expected numbers above 0, got {self.sigmas}")

    @property
    def shape(self) -> Shape:
        return "keypoints"

    def measured(self, found: DetectionTable, objects: ObjectTable) -> tuple[DetectionTable, ObjectTable]:
        ours, theirs = found.need("keypoints", "detections"), objects.need("keypoints", "truth")
        count = (theirs if len(theirs) else ours).shape[1]
        if len(ours) and ours.shape[1] != count:
            raise ValueError(f"detections.keypoints: expected the truth's {count} points, got {ours.shape[1]}")
        if self.sigmas is not None and count and len(self.sigmas) != count:
            raise ValueError(f"sigmas: expected one for each of the {count} keypoints, got {len(self.sigmas)}")
        ours, theirs = (own.reshape(len(own), count, 3) for own in (ours, theirs))
        return (
            dataclasses.replace(found, keypoints=ours, instance_masks=None),
            dataclasses.replace(objects, keypoints=theirs, instance_masks=None),
        )

    def similarity(self, found: DetectionTable, objects: ObjectTable) -> Similarity:
        points, keypoints = found.need("keypoints", "detections")[..., :2], objects.need("keypoints", "truth")
        spread = 8 * np.array(self.sigmas or usual_sigmas(keypoints.shape[1]))[: keypoints.shape[1]] ** 2

        def oks(rows: NDArray, partners: NDArray) -> NDArray:
            own, wanted, boxes = points[rows], keypoints[partners], objects.boxes[partners, None]
            labelled, sides = wanted[..., 2] > 0, boxes[..., 2:] - boxes[..., :2]
            none = ~labelled.any(1, keepdims=True)
            nearest = np.where(
                none[..., None], own.clip(boxes[..., :2] - sides, boxes[..., 2:] + sides), wanted[..., :2]
            )
            closeness = np.exp(-((own - nearest) ** 2).sum(2) / spread / (objects.area[partners, None] + np.spacing(1)))
            return (closeness * (labelled | none)).sum(1) / (labelled | none).sum(1)

        return oks

    def _findable(self, objects: ObjectTable) -> NDArray[np.bool_]:
        return ~objects.crowd & (objects.need("keypoints", "truth")[..., 2] > 0).any(1)
