"""FCOS (Tian et al. 2019), with the GIoU term and the scores of its journal version (2020)."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import count, masked, safe_divide
from jaxdet.boxes.geometry import corners
from jaxdet.boxes.overlap import Overlap, giou
from jaxdet.coders import Coder, DistanceCoder, Rows
from jaxdet.losses.columns import widened
from jaxdet.losses.elementwise import focal_loss, iou_loss
from jaxdet.losses.logistic import cross_entropy, odds
from jaxdet.losses.sigmoid import Logits, sigmoid_losses
from jaxdet.losses.steps import (
    CandidateMask,
    ClassWeights,
    ImageWeights,
    finish,
    flat,
    in_play,
    one_column,
    sum_of,
    supervise,
)
from jaxdet.matchers.fcos import FCOSMatcher
from jaxdet.structures.assignment import Matcher
from jaxdet.structures.candidates import AnyAnchors
from jaxdet.structures.loss import Loss, Term
from jaxdet.structures.truth import GroundTruth

_compiled = partial(compiled, refine=one_column("centerness", like="distances"))


@_compiled
def fcos_loss(
    logits: Logits,
    distances: Rows,
    centerness: Float[Array, "*#batch N"],
    anchors: AnyAnchors,
    truth: GroundTruth,
    *,
    matcher: Matcher = FCOSMatcher(),
    coder: Coder = DistanceCoder(),
    overlap: Overlap = giou,
    alpha: Scalar = 0.25,
    gamma: Scalar = 2.0,
    box_weight: Scalar = 1.0,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """Focal `classification`, `box` as 1 − GIoU, and cross-entropy `centerness`, each over the batch's positives.

    Args:
        logits: `[..., N, C]`, for sigmoids.
        distances: `[..., N, 4]`, after the activation that keeps them positive; by default in strides.
        centerness: `[..., N]` or `[..., N, 1]`, logits. The target is 0 for a point outside its object.
        anchors: from `point_anchors`.
        truth: the objects.
        matcher: any. Its `quality` is the class target.
        coder: what `distances` mean.
        overlap: any of the IoU family.
        alpha: the focal loss's, and so `gamma`.
        box_weight: the paper's λ.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`.
        image_weights: `[...]`.
    """
    truth, mask = in_play(truth, mask, image_weights, distances.shape[-2])
    centerness, distances = masked(flat(centerness, distances), mask), masked(distances, mask)
    boxes, scores = coder.decode(distances, anchors), jax.nn.sigmoid(widened(logits, mask, distances.dtype))
    assignment, target = supervise(
        matcher, truth, anchors=anchors, boxes=boxes, scores=scores, logits=logits, mask=mask
    )

    own = partial(focal_loss, targets=assignment.quality, alpha=alpha, gamma=gamma)
    losses = sigmoid_losses(logits, target, own, weight=1 - alpha, gamma=gamma, mask=mask, class_weights=class_weights)
    central = cross_entropy(centerness, _centerness(target.boxes, anchors))
    positives = count(assignment.positive)
    parts = {
        "classification": Term(sum_of(losses, assignment.positive | assignment.negative), positives),
        "box": Term(sum_of(iou_loss(boxes, target.boxes, overlap=overlap), target.mask), positives, box_weight),
        "centerness": Term(sum_of(central, target.mask), positives),
    }
    classes, predictions = logits.shape[-1], (losses, distances, centerness)
    return finish(parts, assignment, truth, classes=classes, predictions=predictions, image_weights=image_weights)


@_compiled
def fcos_decode(
    logits: Float[Array, "*#batch N C"],
    distances: Rows,
    centerness: Float[Array, "*#batch N"],
    anchors: AnyAnchors,
    *,
    coder: Coder = DistanceCoder(),
) -> tuple[Rows, Float[Array, "*batch N C"]]:
    """Boxes, and scores of √(class × centre-ness), ready for `postprocess`."""
    surprise = odds(logits).as_object + odds(flat(centerness, distances)).as_object[..., None]
    return coder.decode(distances, anchors), jnp.exp(-surprise / 2)


def _centerness(boxes: Array, anchors: AnyAnchors) -> Array:
    left, top, right, bottom = corners(jnp.maximum(DistanceCoder().encode(jax.lax.stop_gradient(boxes), anchors), 0))
    across, down = (safe_divide(jnp.minimum(*pair), jnp.maximum(*pair)) for pair in ((left, right), (top, bottom)))
    return jax.lax.stop_gradient(jnp.sqrt(across * down))
