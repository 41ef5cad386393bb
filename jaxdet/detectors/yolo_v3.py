"""YOLOv3 (Redmon and Farhadi 2018). Two levels of `prior_anchors` make Tiny YOLO."""

import jax
from jaxtyping import Array, Float

from jaxdet._arrays.annotations import ImageSize, Scalar
from jaxdet._arrays.compiled import compiled
from jaxdet.boxes.geometry import corners
from jaxdet.coders import Coder, Rows, YoloCoder
from jaxdet.detectors.yolo_head import Head, Output, class_losses, row_sums, smallness, split_output
from jaxdet.losses.logistic import cross_entropy, odds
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
def yolo_v3_loss(
    output: Output,
    anchors: Anchors,
    truth: GroundTruth,
    *,
    image_size: ImageSize,
    matcher: Matcher = PriorMatcher(),
    coder: Coder = YoloCoder(),
    lambda_coord: Scalar = 1.0,
    lambda_noobj: Scalar = 1.0,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """`location`, `object`, `no_object` and `classification`, each summed over the image and averaged over the batch.

    The gradient is darknet's: cross-entropy for the centre's place in its cell, the objectness and each class, and half
    the squared error for `(tw, th)`. An object's `location` counts `2 − its share of the image` times.

    Args:
        output: `[..., N, 5 + C]`: `(tx, ty, tw, th, objectness, classes)`, with no activation applied.
        anchors: from `prior_anchors`.
        truth: the objects.
        image_size: `(height, width)`, or `[..., 2]`.
        matcher: any whose positives' cells hold their objects' centres, since a cell can predict no other.
        coder: one whose first two deltas are logits.
        lambda_coord: the weight of `location`.
        lambda_noobj: the weight of `no_object`.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`.
        image_weights: `[...]`.
    """
    truth, mask = in_play(truth, mask, image_weights, output.shape[-2])
    deltas, objectness, logits = head = split_output(output, anchors, mask, class_weights)
    boxes, scores = coder.decode(deltas, anchors), _scores(head)
    assignment, target = supervise(
        matcher, truth, anchors=anchors, boxes=boxes, scores=scores, mask=mask, image_size=image_size
    )

    x, y, w, h = corners(deltas)
    tx, ty, tw, th = corners(jax.lax.stop_gradient(coder.encode(target.boxes, anchors)))
    errors = cross_entropy(x, jax.nn.sigmoid(tx)) + cross_entropy(y, jax.nn.sigmoid(ty))
    errors += ((w - tw) ** 2 + (h - th) ** 2) / 2
    losses = class_losses(output, target, assignment.quality, class_weights)
    parts = {
        "location": Term(sum_of(errors * smallness(target, image_size), target.mask), 1, lambda_coord),
        "object": Term(sum_of(odds(objectness).as_object, assignment.positive), 1),
        "no_object": Term(sum_of(odds(objectness).as_background, assignment.negative), 1, lambda_noobj),
        "classification": Term(sum_of(losses, assignment.positive), 1),
    }
    classes, predictions = logits.shape[-1], (row_sums(output, deltas.dtype, mask),)
    return finish(parts, assignment, truth, classes=classes, predictions=predictions, image_weights=image_weights)


@compiled
def yolo_v3_decode(
    output: Output, anchors: Anchors, *, coder: Coder = YoloCoder()
) -> tuple[Rows, Float[Array, "*batch N C"]]:
    """Boxes, and scores of objectness × class with a sigmoid for each class, ready for `postprocess`."""
    head = split_output(output, anchors)
    return coder.decode(head.deltas, anchors), _scores(head)


def _scores(head: Head) -> Array:
    return jax.nn.sigmoid(head.objectness)[..., None] * jax.nn.sigmoid(head.logits)
