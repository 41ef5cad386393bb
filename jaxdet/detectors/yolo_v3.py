"""YOLOv2 and YOLOv3 (Redmon and Farhadi 2017, 2018), which differ in their losses and share their boxes.

`output` is `[..., N, 5 + C]`: `(tx, ty, tw, th, objectness, classes)` for each anchor of `prior_anchors`, with no
activation applied. One level makes YOLOv2, two make Tiny YOLO, and three make YOLOv3.
"""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Inexact

from jaxdet._arrays.annotations import ImageSize, Scalar
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import masked, one_hot
from jaxdet.boxes.geometry import box_area, corners, normalize_boxes
from jaxdet.boxes.overlap import iou
from jaxdet.coders import Coder, Rows, YoloCoder
from jaxdet.losses.dense import sigmoid_losses
from jaxdet.losses.steps import (
    CandidateMask,
    ClassWeights,
    ImageWeights,
    check_class_weights,
    finish,
    in_play,
    sum_of,
    supervise,
    weighted,
)
from jaxdet.matchers.prior import PriorMatcher
from jaxdet.structures.assignment import Matcher
from jaxdet.structures.candidates import Anchors
from jaxdet.structures.loss import Loss, Term
from jaxdet.structures.truth import GroundTruth

Output = Inexact[Array, "*#batch N channels"]
_cross_entropy = optax.sigmoid_binary_cross_entropy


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
        output: `[..., N, 5 + C]`.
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
    deltas, objectness, logits = split_output(output := masked(output, mask), anchors, class_weights)
    boxes, scores = yolo_v3_decode(output, anchors, coder=coder)
    assignment, target = supervise(
        matcher, truth, anchors=anchors, boxes=boxes, scores=scores, mask=mask, image_size=image_size
    )

    (x, y, w, h) = corners(deltas)
    (tx, ty, tw, th) = corners(jax.lax.stop_gradient(coder.encode(target.boxes, anchors)))
    errors = _cross_entropy(x, jax.nn.sigmoid(tx)) + _cross_entropy(y, jax.nn.sigmoid(ty))
    errors += ((w - tw) ** 2 + (h - th) ** 2) / 2
    losses = class_losses(output, target, assignment.quality, class_weights)
    parts = {
        "location": Term(sum_of(errors * _smallness(target, image_size), target.mask), 1, lambda_coord),
        "object": Term(sum_of(jax.nn.softplus(-objectness), assignment.positive), 1),
        "no_object": Term(sum_of(jax.nn.softplus(objectness), assignment.negative), 1, lambda_noobj),
        "classification": Term(sum_of(losses, assignment.positive), 1),
    }
    classes, predictions = logits.shape[-1], (deltas, objectness, losses)
    return finish(parts, assignment, truth, classes=classes, predictions=predictions, image_weights=image_weights)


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
    deltas, objectness, logits = split_output(output := masked(output, mask), anchors, class_weights)
    boxes, scores = yolo_v2_decode(output, anchors, coder=coder)
    assignment, target = supervise(
        matcher, truth, anchors=anchors, boxes=boxes, scores=scores, mask=mask, image_size=image_size
    )

    wanted = jax.lax.stop_gradient(coder.encode(target.boxes, anchors))
    errors = (jax.nn.sigmoid(deltas[..., :2]) - jax.nn.sigmoid(wanted[..., :2])) ** 2 + (deltas - wanted)[..., 2:] ** 2
    confidence = jax.nn.sigmoid(objectness)
    fit = jax.lax.stop_gradient(iou(boxes, target.boxes)) if iou_confidence else 1
    surprises = -jax.nn.log_softmax(logits.astype(deltas.dtype))
    losses = weighted(masked(surprises, one_hot(target.labels, logits.shape[-1])), class_weights)
    parts = {
        "location": Term(sum_of(errors.sum(-1) / 2 * _smallness(target, image_size), target.mask), 1, lambda_coord),
        "object": Term(sum_of((confidence - fit) ** 2 / 2, assignment.positive), 1, lambda_obj),
        "no_object": Term(sum_of(confidence**2 / 2, assignment.negative), 1, lambda_noobj),
        "classification": Term(sum_of(losses.sum(-1), assignment.positive), 1),
    }
    classes, predictions = logits.shape[-1], (deltas, objectness, losses)
    return finish(parts, assignment, truth, classes=classes, predictions=predictions, image_weights=image_weights)


@compiled
def yolo_v3_decode(
    output: Output, anchors: Anchors, *, coder: Coder = YoloCoder()
) -> tuple[Rows, Float[Array, "*batch N C"]]:
    """Boxes, and scores of objectness × class with a sigmoid for each class, ready for `postprocess`."""
    deltas, objectness, logits = split_output(output, anchors)
    classes = jax.nn.sigmoid(logits.astype(deltas.dtype))
    return coder.decode(deltas, anchors), jax.nn.sigmoid(objectness)[..., None] * classes


@compiled
def yolo_v2_decode(
    output: Output, anchors: Anchors, *, coder: Coder = YoloCoder()
) -> tuple[Rows, Float[Array, "*batch N C"]]:
    """Boxes, and scores of objectness × class with a softmax over the classes, ready for `postprocess`."""
    deltas, objectness, logits = split_output(output, anchors)
    classes = jax.nn.softmax(logits.astype(deltas.dtype))
    return coder.decode(deltas, anchors), jax.nn.sigmoid(objectness)[..., None] * classes


def split_output(output: Array, anchors: Anchors, class_weights: ClassWeights = None) -> tuple[Array, Array, Array]:
    """Deltas and objectness in the anchors' float type, and the class logits in their own."""
    if (classes := output.shape[-1] - 5) < 1:
        raise ValueError(f"output: expected shape [..., N, 5 + C], got {output.shape}")
    check_class_weights(class_weights, classes)
    box = output[..., :5].astype(anchors.boxes.dtype)
    return box[..., :4], box[..., 4], output[..., 5:]


def class_losses(output: Array, target: GroundTruth, quality: Array, class_weights: ClassWeights) -> Array:
    """Each candidate's cross-entropy over the classes. Giving five columns no weight saves cutting them off."""
    shape = (*(1,) * (output.ndim - 2), output.shape[-1] - 5)
    weights = jnp.ones(shape, quality.dtype) if class_weights is None else class_weights
    weights = jnp.pad(weights, [(0, 0)] * (output.ndim - 2) + [(5, 0)])
    shifted = target.replace(labels=target.labels + 5)
    return sigmoid_losses(output, shifted, lambda own: _cross_entropy(own, quality), mask=None, class_weights=weights)


def _smallness(target: GroundTruth, image_size: ImageSize) -> Array:
    return 2 - jnp.minimum(box_area(normalize_boxes(target.boxes, image_size)), 1)
