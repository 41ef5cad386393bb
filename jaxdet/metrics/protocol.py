"""What all rules of scoring have in common."""

import dataclasses
from typing import ClassVar

from jaxdet.metrics.pairs import Similarity, iou_between
from jaxdet.metrics.tables import DetectionTable, ObjectTable, Shape


class Protocol:
    """Unless a protocol says otherwise, it scores boxes by their IoU."""

    similarity_name: ClassVar[str] = "IoU"

    @property
    def shape(self) -> Shape | None:
        """The field that is scored in place of the boxes."""
        return None

    def measured(self, found: DetectionTable, objects: ObjectTable) -> tuple[DetectionTable, ObjectTable]:
        """The tables, checked, and with only what is scored."""
        neither: dict = {"instance_masks": None, "keypoints": None}
        return dataclasses.replace(found, **neither), dataclasses.replace(objects, **neither)

    def similarity(self, found: DetectionTable, objects: ObjectTable) -> Similarity:
        """For tables that are `measured`."""
        return iou_between(found, objects)
