"""The `yolov1` recipe."""

from dataclasses import dataclass
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdet.detectors.yolo_v1 import yolo_v1_decode, yolo_v1_loss
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.train.layers import Readout
from jaxdet.train.pyramid import FINEST_STRIDE, Pyramid
from jaxdet.train.recipe import Recipe


class Network(eqx.Module):
    pyramid: Pyramid
    readout: Readout
    level: int = eqx.field(static=True)

    def __call__(self, images: Array) -> Array:
        return self.readout(self.pyramid(images)[self.level])


@dataclass(frozen=True)
class YoloV1(Recipe):
    """YOLOv1: one grid, whose cells each predict a few boxes and one set of classes."""

    name = "yolov1"

    stride: Literal[8, 16, 32] | None = None
    """The side of a grid cell in pixels. By default, the largest at which objects seldom share a cell."""
    boxes_per_cell: int = 2
    """B."""
    lambda_coord: float = 5.0
    """The weight of the location term."""
    lambda_noobj: float = 0.5
    """The weight of the no-object term."""
    root_sizes: bool = True
    """Predict the roots of width and height, not the plain sizes."""
    iou_confidence: bool = True
    """Confidence learns the IoU, not 1."""
    classes_per_box: bool = False
    """Give each box its own class scores, so that a cell learns up to B objects."""

    def build(self, key: Array, classes: int) -> Network:
        box, scores = [0.5, 0.5, 0.4, 0.4, 0.0], [1 / classes] * classes
        bias = (box + scores) * self.boxes_per_cell if self.classes_per_box else box * self.boxes_per_cell + scores
        keys, level = jax.random.split(key), level_of(self.stride)
        pyramid = self.blueprint._replace(levels=max(self.levels, level + 1)).build(keys[0])
        return Network(pyramid, Readout(keys[1], self.width, jnp.array(bias, jnp.float32)), level)

    def loss(self, model: Network, images: Array, truth: GroundTruth, key: Array) -> Loss:
        weights: dict[str, Any] = {"lambda_coord": self.lambda_coord, "lambda_noobj": self.lambda_noobj}
        return yolo_v1_loss(model(images), truth, iou_confidence=self.iou_confidence, **weights, **self._layout(images))

    def detect(self, model: Network, images: Array) -> Detections:
        return self.select(*yolo_v1_decode(model(images), **self._layout(images)))

    def _layout(self, images: Array) -> dict[str, Any]:
        covered = tuple(-(-side // self.stride) * self.stride for side in images.shape[1:3])  # Whole cells.
        names = "boxes_per_cell", "root_sizes", "classes_per_box"
        return {"image_size": covered, **{name: getattr(self, name) for name in names}}


def level_of(stride: int) -> int:
    """The pyramid's level that has this stride."""
    return (stride // FINEST_STRIDE).bit_length() - 1
