"""The `retinanet` recipe."""

from dataclasses import dataclass

from jaxtyping import Array

from jaxdet.detectors.retinanet import retinanet_decode, retinanet_loss
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.train.networks import RARE, DenseNetwork
from jaxdet.train.recipes.dense import Dense


@dataclass(frozen=True)
class RetinaNet(Dense):
    """RetinaNet: a sigmoid for each anchor and class, with the focal loss."""

    name = "retinanet"
    anchor_free = False

    def build(self, key: Array, classes: int) -> DenseNetwork:
        return self.network(key, [RARE] * classes, [0] * 4)

    def loss(self, model: DenseNetwork, images: Array, truth: GroundTruth, key: Array) -> Loss:
        logits, deltas = model(images)
        return retinanet_loss(logits, deltas, self.anchors, truth, beta=0.11, **self.matching())

    def detect(self, model: DenseNetwork, images: Array) -> Detections:
        logits, deltas = model(images)
        return self.select(*retinanet_decode(logits, deltas, self.anchors))
