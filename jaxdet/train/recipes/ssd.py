"""The `ssd` recipe."""

from dataclasses import dataclass

from jaxtyping import Array

from jaxdet.detectors.ssd import ssd_decode, ssd_loss
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.train.networks import DenseNetwork
from jaxdet.train.recipes.dense import Dense


@dataclass(frozen=True)
class Ssd(Dense):
    """SSD: a softmax on each anchor, trained on the hardest negatives."""

    name = "ssd"
    anchor_free = False

    negative_ratio: float = 3.0
    """Negatives for each positive."""

    def build(self, key: Array, classes: int) -> DenseNetwork:
        return self.network(key, [0] * (classes + 1), [0] * 4)

    def loss(self, model: DenseNetwork, images: Array, truth: GroundTruth, key: Array) -> Loss:
        logits, deltas = model(images)
        return ssd_loss(logits, deltas, self.anchors, truth, negative_ratio=self.negative_ratio, **self.matching())

    def detect(self, model: DenseNetwork, images: Array) -> Detections:
        logits, deltas = model(images)
        return self.select(*ssd_decode(logits, deltas, self.anchors))
