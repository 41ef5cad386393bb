"""YOLO26: two heads as in YOLOv10, with plain distances for distributions. The defaults are Ultralytics' release's."""

import jax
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
    normalize_boxes,
    sigmoid_loss,
    smooth_l1_loss,
    supervise,
)
from jaxdet.typing import (
    AnyAnchors,
    Boxes,
    CandidateMask,
    ClassWeights,
    Deltas,
    ImageSize,
    ImageWeights,
    Logits,
    Overlap,
    Scalar,
    Scores,
)

CODER = DistanceCoder()


@compiled
def yolo26_loss(
    logits: Logits,
    distances: Deltas,
    one_logits: Logits,
    one_distances: Deltas,
    anchors: AnyAnchors,
    truth: GroundTruth,
    *,
    image_size: ImageSize,
    matcher: Matcher = TaskAlignedMatcher(k=10, alpha=0.5, beta=6.0, overlap=ciou),
    one_matcher: Matcher = TaskAlignedMatcher(k=7, alpha=0.5, beta=6.0, overlap=ciou, one_to_one=True),
    many_weight: Scalar = 0.8,
    one_weight: Scalar = 0.2,
    overlap: Overlap = ciou,
    box_weight: Scalar = 7.5,
    classification_weight: Scalar = 0.5,
    l1_weight: Scalar = 1.5,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """For each head, `(0.5·Σ BCE(p, q) + 7.5·Σ₊ q·(1 − CIoU) + 1.5·Σ₊ q·L1) / Σ q`, for a matcher's quality q.

    L1 is the corners' mean error as a fraction of the image. The terms are `classification`, `box` and `l1`, under
    `many/` and `one/`. The assignment and the counts are the one-to-one head's, as in `yolo_v10_loss`.

    Args:
        logits: `[..., N, C]`, the one-to-many head's, for sigmoids.
        distances: `[..., N, 4]`, its distances to the left, top, right and bottom, in strides.
        one_logits: the one-to-one head's. Ultralytics stops its gradient at the shared features.
        one_distances: its distances.
        anchors: from `point_anchors`.
        truth: the objects.
        image_size: `(height, width)`, or `[..., 2]`.
        matcher: the one-to-many head's.
        one_matcher: the one-to-one head's.
        many_weight: the weight of the one-to-many head, which Ultralytics moves from 0.8 to 0.1 over a run. It is
            traced, so a schedule compiles nothing.
        one_weight: that of the one-to-one head, which it moves from 0.2 to 0.9.
        overlap: any of the IoU family.
        box_weight: the weight of `box`.
        classification_weight: the weight of `classification`.
        l1_weight: the weight of `l1`.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`, a weight for each class.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """

    def box_terms(target: Target, distances: Array) -> tuple[Array, Array]:
        box = CODER.decode(distances, target.anchor)
        l1 = smooth_l1_loss(normalize_boxes(box - target.box, target.image_size), 0, beta=0).mean()
        return target.quality * (1 - overlap(box, target.box)), target.quality * l1

    def head(matcher: Matcher, logits: Array, distances: Array) -> Loss:
        boxes, scores = CODER.decode(distances, anchors), LazyScores(jax.nn.sigmoid, logits)
        candidates = Candidates(anchors=anchors, boxes=boxes, scores=scores, mask=mask, image_size=image_size)
        matched = supervise(matcher, candidates, truth, class_weights=class_weights, image_weights=image_weights)
        (box, l1), quality = matched.over_positives(box_terms, distances), matched.quality.sum(-1)
        return matched.loss(
            classification=Term(matched.over_classes(sigmoid_loss, logits), quality, classification_weight),
            box=Term(box, quality, box_weight),
            l1=Term(l1, quality, l1_weight),
        )

    many, one = head(matcher, logits, distances), head(one_matcher, one_logits, one_distances)
    return Loss.combine(one=one_weight * one, many=many_weight * many)


@compiled
def yolo26_decode(logits: Scores, distances: Deltas, anchors: AnyAnchors) -> tuple[Boxes, Scores]:
    """One head's boxes and class probabilities. The one-to-one head's go to `postprocess(iou_threshold=None)`.

    Args:
        logits: `[..., N, C]`, for sigmoids.
        distances: `[..., N, 4]`, to the left, top, right and bottom, in strides.
        anchors: from `point_anchors`.
    """
    return CODER.decode(distances, anchors), jax.nn.sigmoid(logits)
