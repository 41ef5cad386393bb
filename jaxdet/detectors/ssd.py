"""SSD (Liu et al. 2016)."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import count, masked
from jaxdet.coders import Coder, DeltaCoder, Rows
from jaxdet.losses.columns import widened
from jaxdet.losses.regression import delta_losses
from jaxdet.losses.softmax import (
    SoftmaxLogits,
    SoftmaxWeights,
    softmax_classes,
    softmax_losses,
    softmax_scores,
    softmax_weights,
)
from jaxdet.losses.steps import CandidateMask, ImageWeights, finish, in_play, sum_of, supervise
from jaxdet.matchers.bipartite import BipartiteMatcher
from jaxdet.samplers import hard_negatives
from jaxdet.structures.assignment import Matcher
from jaxdet.structures.candidates import AnyAnchors
from jaxdet.structures.loss import Loss, Term
from jaxdet.structures.truth import GroundTruth

SSD_CODER = DeltaCoder((10.0, 10.0, 5.0, 5.0))


@compiled
def ssd_loss(
    logits: SoftmaxLogits,
    deltas: Rows,
    anchors: AnyAnchors,
    truth: GroundTruth,
    *,
    matcher: Matcher = BipartiteMatcher(),
    coder: Coder = SSD_CODER,
    negative_ratio: Scalar = 3.0,
    beta: Scalar = 1.0,
    box_weight: Scalar = 1.0,
    mask: CandidateMask = None,
    class_weights: SoftmaxWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """The multibox loss: `classification` and `box`, each over the batch's positives.

    The softmax cross-entropy covers the positives and each image's hardest negatives, so an image with no object
    teaches nothing.

    Args:
        logits: `[..., N, C+1]`, background last.
        deltas: `[..., N, 4]`.
        anchors: such as those of `ssd_anchors`.
        truth: the objects.
        matcher: any.
        coder: what `deltas` mean.
        negative_ratio: negatives for each positive. `inf` takes them all.
        beta: where smooth L1 turns from square to linear.
        box_weight: the paper's α.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`, or `[..., C+1]` to weigh the background too.
        image_weights: `[...]`.
    """
    truth, mask = in_play(truth, mask, image_weights, deltas.shape[-2])
    classes, deltas = softmax_classes(logits), masked(deltas, mask)
    boxes, scores = ssd_decode(widened(logits, mask, deltas.dtype), deltas, anchors, coder=coder)
    assignment, target = supervise(
        matcher, truth, anchors=anchors, boxes=boxes, scores=scores.astype(jnp.result_type(logits, float)), mask=mask
    )

    losses = softmax_losses(logits, target, assignment.quality, mask)
    counted = assignment.positive | hard_negatives(losses, assignment, ratio=negative_ratio)
    weights = softmax_weights(class_weights, target, classes)
    positives = count(assignment.positive)
    parts = {
        "classification": Term(sum_of(weights * losses, counted), positives),
        "box": Term(delta_losses(deltas, target, anchors, coder, beta), positives, box_weight),
    }
    return finish(parts, assignment, truth, classes=classes, predictions=(losses, deltas), image_weights=image_weights)


@compiled
def ssd_decode(
    logits: Float[Array, "*#batch N columns"], deltas: Rows, anchors: AnyAnchors, *, coder: Coder = SSD_CODER
) -> tuple[Rows, Float[Array, "*batch N C"]]:
    """Boxes and class probabilities, with the background's column dropped, ready for `postprocess`."""
    return coder.decode(deltas, anchors), softmax_scores(logits)
