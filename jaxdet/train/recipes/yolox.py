"""The `yolox` recipe."""

from dataclasses import dataclass

from jaxtyping import Array

from jaxdet.detectors.yolox import yolox_decode, yolox_loss
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.train.networks import RARE, DenseNetwork
from jaxdet.train.recipes.dense import Dense


@dataclass(frozen=True)
class YoloX(Dense):
    """YOLOX: anchor-free, with objectness and SimOTA."""

    name = "yolox"
    anchor_free = True

    def build(self, key: Array, classes: int) -> DenseNetwork:
        return self.network(key, [0.5, 0.5, 0.5, 0.5, RARE, *[0] * classes])

    def loss(self, model: DenseNetwork, images: Array, truth: GroundTruth, key: Array) -> Loss:
        return yolox_loss(model(images)[0], self.anchors, truth, **self.matching())

    def detect(self, model: DenseNetwork, images: Array) -> Detections:
        return self.select(*yolox_decode(model(images)[0], self.anchors))
