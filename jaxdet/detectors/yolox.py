"""YOLOX (Ge et al. 2021). `output` is laid out as YOLOv3's, with one row for each point of `point_anchors`."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import count
from jaxdet.boxes.overlap import iou
from jaxdet.coders import Coder, DeltaCoder, Rows
from jaxdet.detectors.yolo_head import FIRST_CLASS, Output, class_losses, row_sums, split_output
from jaxdet.detectors.yolo_v3 import yolo_v3_decode
from jaxdet.losses.logistic import cross_entropy
from jaxdet.losses.regression import delta_losses
from jaxdet.losses.steps import CandidateMask, ClassWeights, ImageWeights, finish, in_play, sum_of, supervise
from jaxdet.matchers.ota import SimOTAMatcher
from jaxdet.structures.assignment import Matcher
from jaxdet.structures.candidates import Anchors, Lookup
from jaxdet.structures.loss import Loss, Term
from jaxdet.structures.truth import GroundTruth

YOLOX_CODER = DeltaCoder(offset=0.5, max_log_scale=math.log(1e5))


@compiled
def yolox_loss(
    output: Output,
    anchors: Anchors,
    truth: GroundTruth,
    *,
    matcher: Matcher = SimOTAMatcher(),
    coder: Coder = YOLOX_CODER,
    box_weight: Scalar = 5.0,
    l1_weight: Scalar = 0.0,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """`box` as 1 − IoU², `l1`, and cross-entropy `objectness` and `classification`, each over the batch's positives.

    As in the released code, the matcher sees scores of √(objectness × class).

    Args:
        output: `[..., N, 5 + C]`: deltas, objectness, classes.
        anchors: from `point_anchors`.
        truth: the objects.
        matcher: any. Its `quality` is the class target.
        coder: what the deltas mean.
        box_weight: the weight of `box`.
        l1_weight: the weight of the L1 error in the deltas. YOLOX raises it to 1 for its last epochs.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`.
        image_weights: `[...]`.
    """
    truth, mask = in_play(truth, mask, image_weights, output.shape[-2])
    deltas, objectness, logits = split_output(output, anchors, mask, class_weights)
    boxes, scores = coder.decode(deltas, anchors), _for_matching(objectness[..., None], logits)
    seen = {"boxes": boxes, "scores": scores, "lookup": Lookup(output, _looked_up)}
    assignment, target = supervise(matcher, truth, anchors=anchors, mask=mask, **seen)

    losses = class_losses(output, target, assignment.quality, class_weights)
    found = cross_entropy(objectness, assignment.positive.astype(objectness.dtype))
    positives = count(assignment.positive)
    parts = {
        "box": Term(sum_of(1 - iou(boxes, target.boxes) ** 2, target.mask), positives, box_weight),
        "l1": Term(delta_losses(deltas, target, anchors, coder, 0.0), positives, l1_weight),
        "objectness": Term(sum_of(found, assignment.positive | assignment.negative), positives),
        "classification": Term(sum_of(losses, target.mask), positives),
    }
    classes, predictions = logits.shape[-1], (row_sums(output, deltas.dtype, mask),)
    return finish(parts, assignment, truth, classes=classes, predictions=predictions, image_weights=image_weights)


@compiled
def yolox_decode(
    output: Output, anchors: Anchors, *, coder: Coder = YOLOX_CODER
) -> tuple[Rows, Float[Array, "*batch N C"]]:
    """Boxes, and scores of objectness × class, ready for `postprocess`."""
    return yolo_v3_decode(output, anchors, coder=coder)


def _for_matching(objectness: Array, logits: Array) -> Array:
    return jnp.sqrt(jax.nn.sigmoid(objectness) * jax.nn.sigmoid(logits))


@jax.tree_util.Partial
def _looked_up(at: Callable[[Array], Array], labels: Array) -> Array:
    return _for_matching(at(0 * labels + FIRST_CLASS - 1), at(labels + FIRST_CLASS))
