"""The `yolov8-seg` recipe."""

from dataclasses import dataclass

import equinox as eqx
import jax
from jaxtyping import Array

from jaxdet._arrays.batching import regrouped
from jaxdet.detectors.yolo_mask import yolo_mask_decode, yolo_mask_loss
from jaxdet.detectors.yolo_v8 import yolo_v8_decode, yolo_v8_loss
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.train.networks import DenseNetwork, Enlarger
from jaxdet.train.pyramid import FINEST_STRIDE
from jaxdet.train.recipe import MASK_STRIDE
from jaxdet.train.recipes.yolo_v8 import YoloV8

_PROTOTYPES = 8


class Network(eqx.Module):
    dense: DenseNetwork
    prototypes: Enlarger


@dataclass(frozen=True)
class YoloV8Seg(YoloV8):
    """YOLOv8 with instance masks, each a weighted sum of the image's prototypes."""

    name = "yolov8-seg"
    shape = "instance_masks"

    def build(self, key: Array, classes: int) -> Network:  # type: ignore[override]
        keys = jax.random.split(key)
        dense = self.network(keys[0], *self.biases(classes), [1 / _PROTOTYPES] * _PROTOTYPES)
        return Network(dense, Enlarger(keys[1], self.width, FINEST_STRIDE // MASK_STRIDE, _PROTOTYPES))

    def loss(self, model: Network, images: Array, truth: GroundTruth, key: Array) -> Loss:  # type: ignore[override]
        heads, coefficients, prototypes = self._outputs(model, images)
        boxes = yolo_v8_loss(*heads, self.anchors, truth, **self.options)
        masks = yolo_mask_loss(
            coefficients, prototypes, self.anchors, truth, assignment=boxes.assignment, image_size=self.image_size
        )
        return Loss.combine(boxes=boxes, mask=masks.parts["mask"])

    def detect(self, model: Network, images: Array) -> Detections:  # type: ignore[override]
        heads, coefficients, prototypes = self._outputs(model, images)
        found = self.select(*yolo_v8_decode(*heads, self.anchors))
        each = found.gather(coefficients), prototypes, found.boxes
        masks = jax.lax.map(lambda one: yolo_mask_decode(*one, image_size=self.image_size) > 0.5, each)
        return found.replace(instance_masks=masks)

    def _outputs(self, model: Network, images: Array) -> tuple[tuple[Array, Array], Array, Array]:
        features = model.dense.pyramid(images)
        logits, distances, coefficients = model.dense.read(features)
        rows, columns = self.mask_size
        prototypes = model.prototypes(features[0])[:, :rows, :columns]
        return (logits, regrouped(distances, 1, 4, self.bins)), coefficients, prototypes
