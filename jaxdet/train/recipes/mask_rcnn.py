"""The `mask-rcnn` recipe."""

from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
from jaxtyping import Array

from jaxdet.detectors.mask_rcnn import mask_rcnn_decode, mask_rcnn_loss
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.train.networks import Enlarger
from jaxdet.train.recipes import faster_rcnn

_BINS = 7


class Network(eqx.Module):
    boxes: faster_rcnn.Network
    masks: Enlarger


@dataclass(frozen=True)
class MaskRcnn(faster_rcnn.FasterRcnn):
    """Mask R-CNN: Faster R-CNN with a head that gives each RoI a mask for each class."""

    name = "mask-rcnn"
    shape = "instance_masks"

    def build(self, key: Array, classes: int) -> Any:
        keys = jax.random.split(key)
        return Network(super().build(keys[0], classes), Enlarger(keys[1], self.width, 2, classes))

    def loss(self, model: Any, images: Array, truth: GroundTruth, key: Array) -> Loss:
        boxes, features, *sample = self.box_loss(model.boxes, images, truth, key)
        # The first quarter of the sample holds all its positives.
        rois, assignment = jax.tree.map(lambda rows: rows[:, : max(rows.shape[1] // 4, 1)], sample)
        logits = self._masks(model, features, rois)
        masks = mask_rcnn_loss(logits, rois, truth, assignment=assignment, image_size=self.image_size)
        return boxes.replace(parts={**boxes.parts, **masks.parts})

    def detect(self, model: Any, images: Array) -> Detections:
        found, features = self.find(model.boxes, images)
        each = self._masks(model, features, found.boxes), found.boxes, found.labels
        masks = jax.lax.map(lambda one: mask_rcnn_decode(*one, image_size=self.image_size) > 0.5, each)
        return found.replace(instance_masks=masks)

    def _masks(self, model: Network, features: list[Array], rois: Array) -> Array:
        return jax.vmap(model.masks)(self.crops(features, rois, _BINS))
