"""The `fcos` recipe."""

from dataclasses import dataclass

import jax
from jaxtyping import Array

from jaxdet.detectors.fcos import fcos_decode, fcos_loss
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.train.networks import RARE, DenseNetwork
from jaxdet.train.recipes.dense import Dense


@dataclass(frozen=True)
class Fcos(Dense):
    """FCOS: each point predicts its distances to the sides, and how central it is."""

    name = "fcos"
    anchor_free = True

    def build(self, key: Array, classes: int) -> DenseNetwork:
        return self.network(key, [RARE] * classes, [0.5] * 4, [0])

    def loss(self, model: DenseNetwork, images: Array, truth: GroundTruth, key: Array) -> Loss:
        return fcos_loss(*_heads(model, images), self.anchors, truth, **self.matching("fcos"))

    def detect(self, model: DenseNetwork, images: Array) -> Detections:
        return self.select(*fcos_decode(*_heads(model, images), self.anchors))


def _heads(model: DenseNetwork, images: Array) -> tuple[Array, Array, Array]:
    logits, distances, centerness = model(images)
    return logits, jax.nn.softplus(distances), centerness
