"""The `rcnn` recipe."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxdet._arrays.batching import per_image
from jaxdet.coders import DeltaCoder
from jaxdet.detectors.fast_rcnn import fast_rcnn_loss
from jaxdet.detectors.rcnn import rcnn_decode, rcnn_loss
from jaxdet.matchers.max_iou import MaxIoUMatcher
from jaxdet.roi.crops import rcnn_crops
from jaxdet.samplers import sample_rois
from jaxdet.solvers.ridge import rcnn_regressors
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.train.devices import from_all
from jaxdet.train.layers import Readout
from jaxdet.train.networks import RoiHead
from jaxdet.train.pyramid import FINEST_STRIDE, Pyramid
from jaxdet.train.recipes.proposed import Proposed, Regions

_CROP, _CONTEXT, _SAMPLES = 24, 3, 12
_REGRESSION_BATCHES, _RIDGE = 100, 10.0


class Network(eqx.Module):
    pyramid: Pyramid
    head: RoiHead
    svms: Readout
    regressors: Array

    def __call__(self, images: Array, rois: Array) -> Array:
        """Each RoI's features."""
        crops = rcnn_crops(images, rois, output_size=_CROP, context=_CONTEXT, sampling_ratio=1)
        maps = per_image(
            lambda pyramid, crops: pyramid(crops)[0], 1, jax.tree.map(lambda w: w[None], self.pyramid), crops
        )
        return self.head.features(maps)


@dataclass(frozen=True)
class Rcnn(Proposed):
    """R-CNN: a CNN on each warped proposal, then SVMs and ridge regression. Needs the `proposals` extra.

    A softmax trains the CNN. The SVMs learn alongside from its features without changing them, and the box regressors
    are solved after the last step.
    """

    name = "rcnn"

    def build(self, key: Array, classes: int) -> Network:
        keys, features = jax.random.split(key, 3), 2 * self.width
        head = RoiHead(keys[1], (_CROP // FINEST_STRIDE) ** 2 * self.width, features, classes)
        svms = Readout(keys[2], features, jnp.zeros(classes, jnp.float32))
        pyramid = self.blueprint._replace(levels=1).build(keys[0])
        return Network(pyramid, head, svms, jnp.zeros((classes, features + 1, 4), jnp.float32))

    def loss(self, model: Network, images: Regions, truth: GroundTruth, key: Array) -> Loss:
        rois, assignment = sample_rois(
            key, images.boxes, truth, samples=_SAMPLES, positive_fraction=0.4, mask=images.mask
        )
        features = model(images.images, rois)
        cnn = fast_rcnn_loss(model.head.logits(features), jnp.zeros_like(rois), rois, truth, assignment=assignment)
        svm = rcnn_loss(
            model.svms(jax.lax.stop_gradient(features)), rois, truth, mask=assignment.positive | assignment.negative
        )
        return Loss.combine(cnn=cnn.replace(parts={"classification": cnn.parts["classification"]}), svm=svm)

    def completed(self, model: Network, batches: Iterator[tuple[Array, Any]]) -> Network:
        @jax.jit
        def examples(model: Network, key: Array, fed: tuple[Regions, GroundTruth]) -> tuple[Array, ...]:
            (regions, truth), close = fed, MaxIoUMatcher(positive=0.6, negative=0.0, rescue=False)
            options: dict[str, Any] = {"samples": _SAMPLES, "positive_fraction": 1.0, "add_truth": False}
            rois, assignment = sample_rois(key, regions.boxes, truth, matcher=close, mask=regions.mask, **options)
            target = assignment.gather(truth)
            return model(regions.images, rois), DeltaCoder().encode(target.boxes, rois), target.labels, target.mask

        parts = [examples(model, keys, fed) for keys, fed in itertools.islice(batches, _REGRESSION_BATCHES)]
        features, deltas, labels, mask = (
            jnp.asarray(from_all(np.concatenate(np.concatenate(column)))) for column in zip(*parts, strict=True)
        )
        fitted = rcnn_regressors(features, deltas, labels, classes=len(model.regressors), ridge=_RIDGE, mask=mask)
        return eqx.tree_at(lambda model: model.regressors, model, fitted)

    def detect(self, model: Network, images: Regions) -> Detections:
        svms = jnp.concatenate([model.svms.weight, model.svms.bias[None]])
        boxes, margins = rcnn_decode(model(images.images, images.boxes), images.boxes, svms, model.regressors)
        return self.select(
            boxes, jax.nn.sigmoid(2 * margins), iou_threshold=0.3, per_class_boxes=True, mask=images.mask
        )
