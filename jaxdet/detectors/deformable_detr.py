"""Deformable DETR (Zhu et al. 2021) and DINO (Zhang et al. 2023). `detr_decode(softmax=False)` decodes them."""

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
    focal_loss,
    query_box_terms,
    stack_layers,
    supervise_queries,
)
from jaxdet.typing import (
    Boxes,
    CandidateMask,
    ClassLoss,
    ClassWeights,
    ImageSize,
    ImageWeights,
    LayerBoxes,
    LayerLogits,
    Logits,
    Scalar,
)


@compiled
def deformable_detr_loss(
    logits: Logits,
    boxes: Boxes,
    truth: GroundTruth,
    *,
    image_size: ImageSize,
    aux_logits: LayerLogits = None,
    aux_boxes: LayerBoxes = None,
    matcher: Matcher = HungarianMatcher((FocalCost(), L1Cost(), GIoUCost())),
    class_loss: ClassLoss = focal_loss,
    classification_weight: Scalar = 2.0,
    l1_weight: Scalar = 5.0,
    giou_weight: Scalar = 2.0,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """`(2·Σ focal(p, y) + Σ₊ (5·‖b − b*‖₁ + 2·(1 − GIoU))) / objects`: `classification`, `l1` and `giou`.

    DINO's is this with `classification_weight=1`, and a second call for its denoising queries.

    Args:
        logits: `[..., N, C]`, for sigmoids.
        boxes: `[..., N, 4]`, `(cx, cy, w, h)` in 0..1.
        truth: boxes in the unit of `image_size`.
        image_size: `(height, width)`, or `[..., 2]`.
        aux_logits: `[..., L, N, C]`, the earlier layers' and then the encoder's. Each adds terms, as `aux0/l1` is.
        aux_boxes: `[..., L, N, 4]`, their boxes.
        matcher: any that needs no anchors, or the `assignment` of `denoising_queries`.
        class_loss: an elementwise loss of `(logits, targets)`.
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
    l1, apart = matched.over_positives(query_box_terms, boxes)
    return matched.loss(
        classification=Term(matched.over_classes(class_loss, logits), matched.pairs, classification_weight),
        l1=Term(l1, matched.pairs, l1_weight),
        giou=Term(apart, matched.pairs, giou_weight),
    ).by_layer()
