"""YOLOv8: task-aligned matching (Feng et al. 2021) with distributions over distances (Li et al. 2020).

It has no paper, so the defaults are those of Ultralytics' release.
"""

import jax
from jax.lax import stop_gradient
from jaxtyping import Array

from jaxdet import (
    Candidates,
    DistanceCoder,
    GroundTruth,
    LazyScores,
    Loss,
    Matcher,
    Target,
    TaskAlignedMatcher,
    Term,
    ciou,
    compiled,
    distribution_focal_loss,
    distribution_mean,
    sigmoid_loss,
    supervise,
)
from jaxdet.typing import (
    AnyAnchors,
    Boxes,
    CandidateMask,
    ClassWeights,
    DistanceLogits,
    ImageWeights,
    Logits,
    Overlap,
    Scalar,
    Scores,
)

CODER = DistanceCoder()


@compiled
def yolo_v8_loss(
    logits: Logits,
    distance_logits: DistanceLogits,
    anchors: AnyAnchors,
    truth: GroundTruth,
    *,
    matcher: Matcher = TaskAlignedMatcher(k=10, alpha=0.5, beta=6.0, overlap=ciou),
    overlap: Overlap = ciou,
    box_weight: Scalar = 7.5,
    classification_weight: Scalar = 0.5,
    distribution_weight: Scalar = 1.5,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """`(0.5·Σ BCE(p, q) + 7.5·Σ₊ q·(1 − CIoU) + 1.5·Σ₊ q·DFL) / Σ q`, for a matcher's quality q and positives ₊.

    The terms are `classification`, `box` and `distribution`. `total` times the batch size is the sum of Ultralytics'.

    Args:
        logits: `[..., N, C]`, for sigmoids.
        distance_logits: `[..., N, 4, bins]`, for the distances to the left, top, right and bottom, in strides.
        anchors: from `point_anchors`.
        truth: the objects. A distance that the bins cannot hold is clipped.
        matcher: any. Its `quality` is the class target.
        overlap: any of the IoU family.
        box_weight: the weight of `box`.
        classification_weight: the weight of `classification`.
        distribution_weight: the weight of `distribution`.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`, a weight for each class.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """
    boxes, scores = CODER.decode(distribution_mean(distance_logits), anchors), LazyScores(jax.nn.sigmoid, logits)
    candidates = Candidates(anchors=anchors, boxes=boxes, scores=scores, mask=mask)
    matched = supervise(matcher, candidates, truth, class_weights=class_weights, image_weights=image_weights)

    def box_terms(target: Target, distance_logits: Array) -> tuple[Array, Array]:
        box = CODER.decode(distribution_mean(distance_logits), target.anchor)
        sides = distribution_focal_loss(distance_logits, stop_gradient(CODER.encode(target.box, target.anchor)))
        return target.quality * (1 - overlap(box, target.box)), target.quality * sides.mean()

    box, distribution = matched.over_positives(box_terms, distance_logits)
    quality = matched.quality.sum(-1)
    return matched.loss(
        classification=Term(matched.over_classes(sigmoid_loss, logits), quality, classification_weight),
        box=Term(box, quality, box_weight),
        distribution=Term(distribution, quality, distribution_weight),
    )


@compiled
def yolo_v8_decode(logits: Scores, distance_logits: DistanceLogits, anchors: AnyAnchors) -> tuple[Boxes, Scores]:
    """Boxes from the distributions' means, and class probabilities, ready for `postprocess`.

    Args:
        logits: `[..., N, C]`, for sigmoids.
        distance_logits: `[..., N, 4, bins]`, for the distances to the left, top, right and bottom, in strides.
        anchors: from `point_anchors`.
    """
    return CODER.decode(distribution_mean(distance_logits), anchors), jax.nn.sigmoid(logits)
