"""YOLOv10 (Wang et al. 2024): YOLOv8's head twice. `yolo_v8_decode` decodes the one-to-one head, which needs no NMS."""

from typing import Any

import jaxdet
from jaxdet import (
    GroundTruth,
    Loss,
    Matcher,
    TaskAlignedMatcher,
    ciou,
)
from jaxdet.typing import (
    AnyAnchors,
    DistanceLogits,
    Logits,
    Scalar,
)


def yolo_v10_loss(
    logits: Logits,
    distance_logits: DistanceLogits,
    one_logits: Logits,
    one_distance_logits: DistanceLogits,
    anchors: AnyAnchors,
    truth: GroundTruth,
    *,
    matcher: Matcher = TaskAlignedMatcher(k=10, alpha=0.5, beta=6.0, overlap=ciou),
    one_matcher: Matcher = TaskAlignedMatcher(k=1, alpha=0.5, beta=6.0, overlap=ciou),
    many_weight: Scalar = 1.0,
    one_weight: Scalar = 1.0,
    **options: Any,
) -> Loss:
    """`yolo_v8_loss` of a one-to-many head, as `many/...`, and of a one-to-one head, as `one/...`.

    The assignment and the counts are the one-to-one head's, and `component("many")` has the other's.

    Args:
        logits: `[..., N, C]`, the one-to-many head's.
        distance_logits: `[..., N, 4, bins]`, its distances.
        one_logits: the one-to-one head's. The authors stop its gradient at the shared features.
        one_distance_logits: its distances.
        anchors: from `point_anchors`.
        truth: the objects.
        matcher: the one-to-many head's.
        one_matcher: the one-to-one head's. It ranks candidates in the same way, so that the heads agree.
        many_weight: the weight of the one-to-many head. It is traced, so a schedule compiles nothing.
        one_weight: that of the one-to-one head.
        options: any others of `yolo_v8_loss`, for both heads.
    """
    many = jaxdet.yolo_v8_loss(logits, distance_logits, anchors, truth, matcher=matcher, **options)
    one = jaxdet.yolo_v8_loss(one_logits, one_distance_logits, anchors, truth, matcher=one_matcher, **options)
    return Loss.combine(one=one_weight * one, many=many_weight * many)
