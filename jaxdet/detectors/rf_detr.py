"""RF-DETR (Robinson et al. 2025), whose loss is LW-DETR's (Chen et al. 2024).

`detr_decode(softmax=False)` decodes it.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdet import (
    FocalCost,
    GIoUCost,
    GroundTruth,
    HungarianMatcher,
    L1Cost,
    Loss,
    Matcher,
    Term,
    compiled,
    query_box_terms,
    sigmoid_loss,
    stack_layers,
    supervise_queries,
)
from jaxdet.typing import (
    Boxes,
    CandidateMask,
    ClassWeights,
    ImageSize,
    ImageWeights,
    LayerBoxes,
    LayerLogits,
    Logits,
    Scalar,
)


@compiled
def rf_detr_loss(
    logits: Logits,
    boxes: Boxes,
    truth: GroundTruth,
    *,
    image_size: ImageSize,
    aux_logits: LayerLogits = None,
    aux_boxes: LayerBoxes = None,
    matcher: Matcher = HungarianMatcher((FocalCost(), L1Cost(), GIoUCost()), groups=13),
    alpha: Scalar = 0.25,
    classification_weight: Scalar = 1.0,
    l1_weight: Scalar = 5.0,
    giou_weight: Scalar = 2.0,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """`(Σ₊ BCE(p, t) + Σ₋ p²·BCE(p, 0) + Σ₊ (5·‖b − b*‖₁ + 2·(1 − GIoU))) / (groups × objects)`.

    The terms are `classification`, `l1` and `giou`. The target `t = max(p^α·IoU^(1−α), 0.01)` is held constant.

    Args:
        logits: `[..., N, C]`, for sigmoids.
        boxes: `[..., N, 4]`, `(cx, cy, w, h)` in 0..1.
        truth: boxes in the unit of `image_size`.
        image_size: `(height, width)`, or `[..., 2]`.
        aux_logits: `[..., L, N, C]`, the earlier layers' and then the encoder's. Each adds terms, as `aux0/l1` is.
        aux_boxes: `[..., L, N, 4]`, their boxes.
        matcher: by default for 13 groups of queries, one after another. A model that is evaluated has only the first.
        alpha: how much a query's own score counts in its target.
        classification_weight: the weight of `classification`.
        l1_weight: the weight of `l1`.
        giou_weight: the weight of `giou`.
        mask: `[..., N]`, false for queries to leave out.
        class_weights: `[..., C]`, a weight for each class.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """
    logits, boxes = stack_layers((logits, boxes), (aux_logits, aux_boxes))
    weights: dict = {"mask": mask, "class_weights": class_weights, "image_weights": image_weights}
    matched = supervise_queries(matcher, logits, boxes, truth, image_size=image_size, **weights)
    labels = matched.assignment.gather(matched.truth).labels
    p = jax.nn.sigmoid(
        jnp.take_along_axis(jax.lax.stop_gradient(logits), labels[..., None], -1)[..., 0].astype(boxes.dtype)
    )
    matched = matched.with_quality(jnp.maximum(p**alpha * matched.with_iou_targets().quality ** (1 - alpha), 0.01))
    l1, apart = matched.over_positives(query_box_terms, boxes)
    return matched.loss(
        classification=Term(matched.over_classes(_iou_aware, logits), matched.pairs, classification_weight),
        l1=Term(l1, matched.pairs, l1_weight),
        giou=Term(apart, matched.pairs, giou_weight),
    ).by_layer()


def _iou_aware(logits: Array, targets: Array) -> Array:
    return jnp.where(targets > 0, 1, jax.nn.sigmoid(logits) ** 2) * sigmoid_loss(logits, targets)
