"""The `yolov3` recipe."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Array

from jaxdet.anchors import prior_anchors
from jaxdet.detectors.yolo_v3 import yolo_v3_decode, yolo_v3_loss
from jaxdet.structures.candidates import Anchors
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.train.networks import RARE, DenseNetwork
from jaxdet.train.recipe import Recipe


@dataclass(frozen=True)
class YoloV3(Recipe):
    """YOLOv3: priors from k-means on several levels. Two levels make Tiny YOLO."""

    name = "yolov3"

    priors: tuple[tuple[float, float], ...] | None = None
    """Widths and heights in pixels, smallest first and as many for each level. By default, from k-means."""

    @property
    def anchors(self) -> Anchors:
        return prior_anchors(self.image_size, self.strides, np.reshape(self.priors, (self.levels, -1, 2)))

    def build(self, key: Array, classes: int) -> DenseNetwork:
        row = [0, 0, 0, 0, RARE, *[0] * classes]
        return DenseNetwork(key, self.blueprint, len(self.priors) // self.levels, [row])

    def loss(self, model: DenseNetwork, images: Array, truth: GroundTruth, key: Array) -> Loss:
        return yolo_v3_loss(model(images)[0], self.anchors, truth, image_size=self.image_size)

    def detect(self, model: DenseNetwork, images: Array) -> Detections:
        return self.select(*yolo_v3_decode(model(images)[0], self.anchors))
