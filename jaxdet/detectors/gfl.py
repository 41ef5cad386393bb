"""Generalized Focal Loss (Li et al. 2020). `yolo_v8_decode` decodes it."""

from functools import partial

import jax
from jax.lax import stop_gradient
from jaxtyping import Array

from jaxdet import (
    ATSSMatcher,
    Candidates,
    DistanceCoder,
    GroundTruth,
    LazyScores,
    Loss,
    Matcher,
    Target,
    Term,
    compiled,
    distribution_focal_loss,
    distribution_mean,
    giou,
    quality_focal_loss,
    supervise,
)
from jaxdet.typing import (
    AnyAnchors,
    CandidateMask,
    ClassWeights,
    DistanceLogits,
    ImageWeights,
    Logits,
    Overlap,
    Scalar,
)

CODER = DistanceCoder()


@compiled
def gfl_loss(
    logits: Logits,
    distance_logits: DistanceLogits,
    anchors: AnyAnchors,
    truth: GroundTruth,
    *,
    matcher: Matcher = ATSSMatcher(anchor_scale=8.0),
    overlap: Overlap = giou,
    beta: Scalar = 2.0,
    box_weight: Scalar = 2.0,
    distribution_weight: Scalar = 0.25,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """`Σ QFL(p, IoU) / positives + Σ₊ w·(2·(1 − GIoU) + DFL / 4) / Σ₊ w`: `classification`, `box` and `distribution`.

    The weight w is a positive's highest class score, and DFL is the mean over its sides. As in the released code, the
    box terms are divided by the sum of w, and not by the number of positives. The IoU and w are held constant.

    Args:
        logits: `[..., N, C]`, for sigmoids.
        distance_logits: `[..., N, 4, bins]`, for the distances to the sides, in strides. The paper has 17 bins.
        anchors: from `point_anchors`.
        truth: the objects. A distance that the bins cannot hold is clipped.
        matcher: any. Its `quality` is not used.
        overlap: any of the IoU family, for `box`.
        beta: the exponent of `quality_focal_loss`.
        box_weight: the weight of `box`.
        distribution_weight: the weight of `distribution`.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`, a weight for each class.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """
    boxes, scores = CODER.decode(distribution_mean(distance_logits), anchors), LazyScores(jax.nn.sigmoid, logits)
    candidates = Candidates(anchors=anchors, boxes=boxes, scores=scores, mask=mask)
    matched = supervise(matcher, candidates, truth, class_weights=class_weights, image_weights=image_weights)
    matched = matched.with_iou_targets(boxes)

    def box_terms(target: Target, distance_logits: Array, logits: Array) -> tuple[Array, Array, Array]:
        box, weight = CODER.decode(distribution_mean(distance_logits), target.anchor), jax.nn.sigmoid(logits.max())
        sides = distribution_focal_loss(distance_logits, stop_gradient(CODER.encode(target.box, target.anchor)))
        return weight * (1 - overlap(box, target.box)), weight * sides.mean(), weight

    box, distribution, weights = matched.over_positives(box_terms, distance_logits, stop_gradient(logits))
    return matched.loss(
        classification=Term(matched.over_classes(partial(quality_focal_loss, beta=beta), logits), matched.positives),
        box=Term(box, weights, box_weight),
        distribution=Term(distribution, weights, distribution_weight),
    )
