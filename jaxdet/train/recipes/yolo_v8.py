"""The `yolov8` recipe."""

from dataclasses import dataclass
from typing import Any

from jaxtyping import Array

from jaxdet._arrays.batching import regrouped
from jaxdet.detectors.yolo_v8 import yolo_v8_decode, yolo_v8_loss
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.train.networks import RARE, DenseNetwork
from jaxdet.train.recipes.dense import Dense


@dataclass(frozen=True)
class YoloV8(Dense):
    """YOLOv8: task-aligned matching, and a distribution for each side."""

    name = "yolov8"
    anchor_free = True

    bins: int | None = None
    """A side can lie up to one less than so many strides from its point. By default 8, or more to reach far ends."""

    @property
    def options(self) -> dict[str, Any]:
        """The loss's. A run on pretrained features is short, and at the usual weight its classes lag behind."""
        return self.matching() | ({"classification_weight": 1.5} if self.backbone else {})

    def build(self, key: Array, classes: int) -> DenseNetwork:
        return self.network(key, *self.biases(classes))

    def biases(self, classes: int) -> tuple[list[float], list[float]]:
        """Where the class logits start, and where the bins'."""
        return [RARE] * classes, [-distance / 2 for distance in range(self.bins)] * 4

    def loss(self, model: DenseNetwork, images: Array, truth: GroundTruth, key: Array) -> Loss:
        return yolo_v8_loss(*self._heads(model, images), self.anchors, truth, **self.options)

    def detect(self, model: DenseNetwork, images: Array) -> Detections:
        return self.select(*yolo_v8_decode(*self._heads(model, images), self.anchors))

    def _heads(self, model: DenseNetwork, images: Array) -> tuple[Array, Array]:
        logits, distances = model(images)
        return logits, regrouped(distances, 1, 4, self.bins)
