"""The `yolov1` recipe."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxdet.data.dataset import Dataset
from jaxdet.detectors.yolo_v1 import yolo_v1_decode, yolo_v1_loss
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.train.networks import FINEST_STRIDE, Backbone, Readout
from jaxdet.train.recipe import Recipe, letterboxed, within

_MAY_SHARE_A_CELL = 0.01


class Network(eqx.Module):
    backbone: Backbone
    readout: Readout
    level: int = eqx.field(static=True)

    def __call__(self, images: Array) -> Array:
        return self.readout(self.backbone(images)[self.level])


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

    def __post_init__(self) -> None:
        super().__post_init__()
        within(1, 16, boxes_per_cell=self.boxes_per_cell)
        within(0, 10**6, lambda_coord=self.lambda_coord, lambda_noobj=self.lambda_noobj)

    def fitted(self, dataset: Dataset | None) -> Self:
        recipe = super().fitted(dataset)
        stride = self.stride or (8 if dataset is None else _coarsest_stride(letterboxed(dataset, recipe.image_size)))
        return dataclasses.replace(recipe, stride=stride, levels=max(recipe.levels, _level(stride) + 1))

    def build(self, key: Array, classes: int) -> Network:
        box, scores = [0.5, 0.5, 0.4, 0.4, 0.0], [1 / classes] * classes
        bias = (box + scores) * self.boxes_per_cell if self.classes_per_box else box * self.boxes_per_cell + scores
        keys = jax.random.split(key)
        backbone = Backbone(keys[0], self.width, self.levels)
        return Network(backbone, Readout(keys[1], self.width, jnp.array(bias, jnp.float32)), _level(self.stride))

    def loss(self, model: Network, images: Array, truth: GroundTruth, key: Array) -> Loss:
        weights: dict[str, Any] = {"lambda_coord": self.lambda_coord, "lambda_noobj": self.lambda_noobj}
        return yolo_v1_loss(model(images), truth, iou_confidence=self.iou_confidence, **weights, **self._layout(images))

    def detect(self, model: Network, images: Array) -> Detections:
        return self.select(*yolo_v1_decode(model(images), **self._layout(images)))

    def _layout(self, images: Array) -> dict[str, Any]:
        covered = tuple(-(-side // self.stride) * self.stride for side in images.shape[1:3])  # Whole cells.
        names = "boxes_per_cell", "root_sizes", "classes_per_box"
        return {"image_size": covered, **{name: getattr(self, name) for name in names}}


def _level(stride: int) -> int:
    return (stride // FINEST_STRIDE).bit_length() - 1


def _coarsest_stride(images: list[np.ndarray]) -> Literal[8, 16, 32]:
    objects = sum(map(len, images))
    for stride in 32, 16:
        cells = sum(len(np.unique((boxes[:, :2] + boxes[:, 2:]) // (2 * stride), axis=0)) for boxes in images)
        if objects - cells <= _MAY_SHARE_A_CELL * objects:
            return stride
    return 8
