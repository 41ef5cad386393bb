"""The `yolov8-obb` recipe."""

import math
from dataclasses import dataclass

import jax
from jaxtyping import Array

from jaxdet._arrays.batching import regrouped
from jaxdet.detectors.yolo_obb import yolo_obb_decode, yolo_obb_loss
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.train.networks import DenseNetwork
from jaxdet.train.recipes.yolo_v8 import YoloV8


@dataclass(frozen=True)
class YoloV8Obb(YoloV8):
    """YOLOv8 for rotated boxes, with an angle for each candidate."""

    name = "yolov8-obb"
    rotated = True

    rotate: float = 0.0
    """Pictures from files are turned by up to so many degrees either way. 180 suits long runs on views from above."""

    @property
    def max_angle(self) -> float:
        return math.radians(self.rotate)

    def build(self, key: Array, classes: int) -> DenseNetwork:
        return self.network(key, *self.biases(classes), [0.0])

    def loss(self, model: DenseNetwork, images: Array, truth: GroundTruth, key: Array) -> Loss:
        return yolo_obb_loss(*self._outputs(model, images), self.anchors, truth, **self.options)

    def detect(self, model: DenseNetwork, images: Array) -> Detections:
        return self.select(*yolo_obb_decode(*self._outputs(model, images), self.anchors))

    def _outputs(self, model: DenseNetwork, images: Array) -> tuple[Array, Array, Array]:
        logits, distances, turn = model(images)
        return logits, regrouped(distances, 1, 4, self.bins), math.pi * (jax.nn.sigmoid(turn.astype("float32")) - 0.25)
