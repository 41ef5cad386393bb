"""YOLOv2 (Redmon and Farhadi 2017), on one level of `prior_anchors`."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet._arrays.annotations import ImageSize, Scalar
from jaxdet._arrays.compiled import compiled
from jaxdet.boxes.geometry import corners
from jaxdet.boxes.overlap import iou
from jaxdet.coders import Coder, Rows, YoloCoder
from jaxdet.detectors.yolo_head import FIRST_CLASS, Head, Output, smallness, split_output
from jaxdet.losses.columns import column, column_numbers, weights_of
from jaxdet.losses.softmax import softmax_moments
from jaxdet.losses.steps import (
    CandidateMask,
    ClassWeights,
    ImageWeights,
    finish,
    in_play,
    sum_of,
    supervise,
)
from jaxdet.matchers.prior import PriorMatcher
from jaxdet.structures.assignment import Matcher
from jaxdet.structures.candidates import Anchors
from jaxdet.structures.loss import Loss, Term
from jaxdet.structures.truth import GroundTruth


@compiled
def yolo_v2_loss(
    output: Output,
    anchors: Anchors,
    truth: GroundTruth,
    *,
    image_size: ImageSize,
    matcher: Matcher = PriorMatcher(ignore_threshold=0.6),
    coder: Coder = YoloCoder(),
    lambda_coord: Scalar = 1.0,
    lambda_obj: Scalar = 5.0,
    lambda_noobj: Scalar = 1.0,
    iou_confidence: bool = True,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """The same four terms as `yolo_v3_loss`, with the same arguments, as darknet's region layer has them.

    Centre, size and objectness take half the squared error after their activations, and the classes a softmax
    cross-entropy. `object` has the weight `lambda_obj`, and learns the IoU (held constant) or, without
    `iou_confidence`, 1. Darknet's early pull of all boxes towards their priors is left out.
    """
    truth, mask = in_play(truth, mask, image_weights, output.shape[-2])
    deltas, objectness, logits = head = split_output(output, anchors, mask, class_weights)
    boxes, scores = coder.decode(deltas, anchors), _scores(head)
    assignment, target = supervise(
        matcher, truth, anchors=anchors, boxes=boxes, scores=scores, mask=mask, image_size=image_size
    )

    x, y, w, h = corners(deltas)
    tx, ty, tw, th = corners(jax.lax.stop_gradient(coder.encode(target.boxes, anchors)))
    errors = (jax.nn.sigmoid(x) - jax.nn.sigmoid(tx)) ** 2 + (jax.nn.sigmoid(y) - jax.nn.sigmoid(ty)) ** 2
    errors += (w - tw) ** 2 + (h - th) ** 2
    confidence = jax.nn.sigmoid(objectness)
    fit = jax.lax.stop_gradient(iou(boxes, target.boxes)) if iou_confidence else 1
    no_class = jnp.where(column_numbers(output) < FIRST_CLASS, -jnp.inf, 0)  # Adding it saves cutting five columns off.
    normalizer, _ = softmax_moments(output.ndim - 2, deltas.dtype, output + no_class, mask)
    losses = normalizer - column(output, target.labels + FIRST_CLASS, target.mask).astype(deltas.dtype)
    losses *= weights_of(target.labels, class_weights)
    parts = {
        "location": Term(sum_of(errors / 2 * smallness(target, image_size), target.mask), 1, lambda_coord),
        "object": Term(sum_of((confidence - fit) ** 2 / 2, assignment.positive), 1, lambda_obj),
        "no_object": Term(sum_of(confidence**2 / 2, assignment.negative), 1, lambda_noobj),
        "classification": Term(sum_of(losses, assignment.positive), 1),
    }
    classes, predictions = logits.shape[-1], (deltas, objectness, losses)
    return finish(parts, assignment, truth, classes=classes, predictions=predictions, image_weights=image_weights)


@compiled
def yolo_v2_decode(
    output: Output, anchors: Anchors, *, coder: Coder = YoloCoder()
) -> tuple[Rows, Float[Array, "*batch N C"]]:
    """Boxes, and scores of objectness × class with a softmax over the classes, ready for `postprocess`."""
    head = split_output(output, anchors)
    return coder.decode(head.deltas, anchors), _scores(head)


def _scores(head: Head) -> Array:
    return jax.nn.sigmoid(head.objectness)[..., None] * jax.nn.softmax(head.logits)
