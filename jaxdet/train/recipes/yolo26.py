"""The `yolo26` recipe."""

from dataclasses import dataclass

from jaxtyping import Array

from jaxdet.detectors.yolo26 import yolo26_decode, yolo26_loss
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.train.networks import RARE, DenseNetwork
from jaxdet.train.recipes.dense import Dense


@dataclass(frozen=True)
class Yolo26(Dense):
    """YOLO26: a one-to-many head to learn from, and a one-to-one head that needs no NMS."""

    name = "yolo26"
    anchor_free = True

    def build(self, key: Array, classes: int) -> DenseNetwork:
        return self.network(key, *[[RARE] * classes, [1.0] * 4] * 2)

    def loss(self, model: DenseNetwork, images: Array, truth: GroundTruth, key: Array) -> Loss:
        options = {"image_size": self.image_size, "many_weight": 0.5, "one_weight": 0.5, **self.matching()}
        logits, distances, one_logits, one_distances = model(images)
        return yolo26_loss(logits, distances, one_logits, one_distances, self.anchors, truth, **options)

    def detect(self, model: DenseNetwork, images: Array) -> Detections:
        logits, distances = model(images)[2:]
        return self.select(*yolo26_decode(logits, distances, self.anchors), iou_threshold=None)
