"""The `fast-rcnn` recipe."""

from dataclasses import dataclass

import equinox as eqx
import jax
from jaxtyping import Array

from jaxdet.detectors.fast_rcnn import fast_rcnn_decode, fast_rcnn_loss
from jaxdet.roi.pool import roi_pool
from jaxdet.samplers import sample_rois
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.train.networks import RoiHead
from jaxdet.train.pyramid import FINEST_STRIDE, Pyramid
from jaxdet.train.recipes.proposed import Proposed, Regions

_BINS = 3


class Network(eqx.Module):
    pyramid: Pyramid
    head: RoiHead

    def __call__(self, images: Array, rois: Array) -> tuple[Array, Array]:
        # The shift puts a pixel's centre at its index, which is where RoI pool's rounding takes it to be.
        features, rois = self.pyramid(images)[0], rois / FINEST_STRIDE - 0.5
        return self.head(roi_pool(features, rois, output_size=_BINS))


@dataclass(frozen=True)
class FastRcnn(Proposed):
    """Fast R-CNN: RoI pooling of Selective Search proposals. Needs the `proposals` extra."""

    name = "fast-rcnn"

    def build(self, key: Array, classes: int) -> Network:
        keys = jax.random.split(key)
        head = RoiHead(keys[1], _BINS**2 * self.width, 2 * self.width, classes)
        return Network(self.blueprint.build(keys[0]), head)

    def loss(self, model: Network, images: Regions, truth: GroundTruth, key: Array) -> Loss:
        rois, assignment = sample_rois(key, images.boxes, truth, samples=self.proposals // 4, mask=images.mask)
        logits, deltas = model(images.images, rois)
        return fast_rcnn_loss(logits, deltas, rois, truth, assignment=assignment)

    def detect(self, model: Network, images: Regions) -> Detections:
        logits, deltas = model(images.images, images.boxes)
        boxes, scores = fast_rcnn_decode(logits, deltas, images.boxes)
        return self.select(boxes, scores, iou_threshold=0.3, per_class_boxes=True, mask=images.mask)
