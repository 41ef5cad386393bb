"""The `faster-rcnn` recipe."""

from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
from jaxtyping import Array

from jaxdet._arrays.random import split_each
from jaxdet.detectors.fast_rcnn import fast_rcnn_decode, fast_rcnn_loss
from jaxdet.detectors.rpn import rpn_loss
from jaxdet.matchers.assignment import Assignment
from jaxdet.roi.align import pyramid_roi_align
from jaxdet.samplers import sample_rois
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.suppression.proposals import rpn_proposals
from jaxdet.train.networks import DenseNetwork, RoiHead
from jaxdet.train.pyramid import FINEST_STRIDE
from jaxdet.train.recipes.dense import Dense

_BINS = 4


class Network(eqx.Module):
    rpn: DenseNetwork
    head: RoiHead


@dataclass(frozen=True)
class FasterRcnn(Dense):
    """Faster R-CNN: an RPN and a Fast R-CNN head on one backbone, trained jointly."""

    name = "faster-rcnn"
    anchor_free = False

    proposals: int | None = None
    """How many the RPN hands on for each image. By default 48 (192 for files), or 4 an object if that is more."""

    @property
    def guesses(self) -> tuple[int, str]:
        return self.proposals, "proposals"

    def build(self, key: Array, classes: int) -> Network:
        keys = jax.random.split(key)
        return Network(
            self.network(keys[0], [0], [0] * 4), RoiHead(keys[1], _BINS**2 * self.width, 2 * self.width, classes)
        )

    def loss(self, model: Network, images: Array, truth: GroundTruth, key: Array) -> Loss:
        return self.box_loss(model, images, truth, key)[0]

    def detect(self, model: Network, images: Array) -> Detections:
        return self.find(model, images)[0]

    def box_loss(
        self, model: Network, images: Array, truth: GroundTruth, key: Array
    ) -> tuple[Loss, list[Array], Array, Assignment]:
        """The loss, and for a further head the features, the sampled RoIs and their assignment."""
        keys, (features, logits, deltas, proposals) = split_each(key, 2), self._propose(model, images)
        rpn = rpn_loss(
            logits, deltas, self.anchors, truth, key=keys[0], samples=self.proposals, beta=1 / 9, **self.matching()
        )
        rois, assignment = sample_rois(
            keys[1], proposals.boxes, truth, samples=self.proposals // 2, mask=proposals.mask
        )
        logits, deltas = self._head(model, features, rois)
        head = fast_rcnn_loss(logits, deltas, rois, truth, assignment=assignment)
        return Loss.combine(head=head, rpn=rpn), features, rois, assignment

    def find(self, model: Network, images: Array) -> tuple[Detections, list[Array]]:
        """The detections, and the features."""
        features, _, _, proposals = self._propose(model, images)
        logits, deltas = self._head(model, features, proposals.boxes)
        decoded = fast_rcnn_decode(logits, deltas, proposals.boxes)
        return self.select(*decoded, per_class_boxes=True, mask=proposals.mask), features

    def _propose(self, model: Network, images: Array) -> tuple[list[Array], Array, Array, Detections]:
        features = model.rpn.pyramid(images)
        logits, deltas = model.rpn.read(features)
        caps: dict[str, Any] = {"per_level": 3 * self.proposals, "max_proposals": self.proposals}
        return features, logits, deltas, rpn_proposals(logits, deltas, self.anchors, image_size=self.image_size, **caps)

    def _head(self, model: Network, features: list[Array], rois: Array) -> tuple[Array, Array]:
        return model.head(self.crops(features, rois, _BINS))

    def crops(self, features: list[Array], rois: Array, bins: int) -> Array:
        """Each RoI's features, from its own level."""
        levels: dict[str, Any] = {
            "strides": self.strides,
            "canonical_size": _BINS * FINEST_STRIDE,
            "canonical_stride": FINEST_STRIDE,
        }
        return pyramid_roi_align(features, rois, output_size=bins, sampling_ratio=1, **levels)
