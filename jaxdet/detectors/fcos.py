"""FCOS (Tian et al. 2019), with the GIoU term and the scores of its journal version (2020)."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array

from jaxdet import (
    Candidates,
    Coder,
    DistanceCoder,
    FCOSMatcher,
    GroundTruth,
    LazyScores,
    Loss,
    Matcher,
    RotatedBoxes,
    RotatedDistanceCoder,
    Target,
    Term,
    compiled,
    focal_loss,
    giou,
    sigmoid_loss,
    supervise,
)
from jaxdet.typing import (
    AnyAnchors,
    AnyBoxes,
    AnyDeltas,
    CandidateMask,
    ClassWeights,
    Column,
    ImageWeights,
    Logits,
    Overlap,
    Scalar,
    Scores,
)


@compiled
def fcos_loss(
    logits: Logits,
    distances: AnyDeltas,
    centerness: Column,
    anchors: AnyAnchors,
    truth: GroundTruth,
    *,
    matcher: Matcher = FCOSMatcher(),
    coder: Coder = DistanceCoder(),
    overlap: Overlap = giou,
    alpha: Scalar = 0.25,
    gamma: Scalar = 2.0,
    box_weight: Scalar = 1.0,
    weigh_by_centerness: bool = False,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """`(Σ focal(p, y) + λ·Σ₊ (1 − GIoU) + Σ₊ BCE(c, c*)) / positives`: `classification`, `box` and `centerness`.

    Args:
        logits: `[..., N, C]`, for sigmoids.
        distances: `[..., N, 4]`, after the activation that keeps them positive; by default in strides.
        centerness: `[..., N]` or `[..., N, 1]`, logits. The target c* is 0 for a point outside its object.
        anchors: from `point_anchors`.
        truth: the objects.
        matcher: any. Its `quality` is the class target.
        coder: what `distances` mean. Rotated truth needs `RotatedDistanceCoder`, which takes an angle after the four.
        overlap: any of the IoU family, or a Gaussian overlap.
        alpha: the focal loss's weight for objects; background has `1 − alpha`.
        gamma: its exponent.
        box_weight: the paper's λ.
        weigh_by_centerness: make `box` the mean weighted by c*, as the authors' code does. The default is the paper's
            formula and torchvision's, which also trains the positives that other matchers find outside an object.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`, a weight for each class.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """
    boxes, scores = coder.decode(distances, anchors), LazyScores(jax.nn.sigmoid, logits)
    if isinstance(truth.boxes, RotatedBoxes) and not isinstance(boxes, RotatedBoxes):
        raise ValueError("coder: expected one that gives rotated boxes, as the truth has, got one of upright boxes")
    candidates = Candidates(anchors=anchors, boxes=boxes, scores=scores, mask=mask)
    matched = supervise(matcher, candidates, truth, class_weights=class_weights, image_weights=image_weights)

    def positive_terms(target: Target, distances: Array, centerness: Array) -> tuple[Array, Array, Array | int]:
        wanted = _centerness(target)
        weight = wanted if weigh_by_centerness else 1
        box = weight * (1 - overlap(coder.decode(distances, target.anchor), target.box))
        return box, sigmoid_loss(centerness, wanted).sum(), weight

    box, central, weights = matched.over_positives(positive_terms, distances, centerness)
    classes = matched.over_classes(partial(focal_loss, alpha=alpha, gamma=gamma), logits)
    return matched.loss(
        classification=Term(classes, matched.positives),
        box=Term(box, weights, box_weight),
        centerness=Term(central, matched.positives),
    )


@compiled
def fcos_decode(
    logits: Scores, distances: AnyDeltas, centerness: Column, anchors: AnyAnchors, *, coder: Coder = DistanceCoder()
) -> tuple[AnyBoxes, Scores]:
    """Boxes, and scores of √(class × centre-ness), ready for `postprocess`.

    Args:
        logits: `[..., N, C]`, for sigmoids.
        distances: `[..., N, 4]`, after the activation that keeps them positive; by default in strides.
        centerness: `[..., N]` or `[..., N, 1]`, logits.
        anchors: from `point_anchors`.
        coder: the one that the loss was given.
    """
    centerness = centerness if centerness.ndim == logits.ndim else centerness[..., None]
    return coder.decode(distances, anchors), jnp.exp(-(sigmoid_loss(logits, 1) + sigmoid_loss(centerness, 1)) / 2)


def _centerness(target: Target) -> Array:
    """c* = √(min(l, r) / max(l, r) × min(t, b) / max(t, b))."""
    coder = RotatedDistanceCoder() if isinstance(target.box, RotatedBoxes) else DistanceCoder()
    before, after = jnp.split(stop_gradient(jnp.maximum(coder.encode(target.box, target.anchor)[:4], 0)), 2)
    nearer, farther = jnp.minimum(before, after), jnp.maximum(before, after)
    return jnp.sqrt((nearer / jnp.where(farther > 0, farther, 1)).prod())
