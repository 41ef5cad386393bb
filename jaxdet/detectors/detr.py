"""DETR (Carion et al. 2020). Predicted `boxes` are `(cx, cy, w, h)` as fractions of the image."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet import (
    GroundTruth,
    HungarianMatcher,
    Loss,
    Matcher,
    Target,
    Term,
    compiled,
    convert_boxes,
    denormalize_boxes,
    query_box_terms,
    softmax_loss,
    softmax_scores,
    stack_layers,
    supervise_queries,
)
from jaxdet.typing import (
    Boxes,
    CandidateMask,
    ClassLoss,
    ImageSize,
    ImageWeights,
    LayerBoxes,
    Scalar,
    Scores,
    SoftmaxWeights,
)

QueryLogits = Float[Array, "*#batch N columns"]


@compiled
def detr_loss(
    logits: QueryLogits,
    boxes: Boxes,
    truth: GroundTruth,
    *,
    image_size: ImageSize,
    aux_logits: Float[Array, "*#batch L N columns"] | None = None,
    aux_boxes: LayerBoxes = None,
    matcher: Matcher = HungarianMatcher(),
    class_loss: ClassLoss | None = None,
    iou_targets: bool = False,
    no_object_weight: Scalar = 0.1,
    classification_weight: Scalar = 1.0,
    l1_weight: Scalar = 5.0,
    giou_weight: Scalar = 2.0,
    mask: CandidateMask = None,
    class_weights: SoftmaxWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """The set loss, `Σ −log p + Σ₊ (5·‖b − b*‖₁ + 2·(1 − GIoU))`: the terms `classification`, `l1` and `giou`.

    Earlier decoder layers add the same as `aux0/...` and so on. The softmax term is divided by its summed weights. The
    others are divided by the number of objects, or of positives where groups of queries make those more.

    Args:
        logits: `[..., N, C+1]` with background last or, with a `class_loss`, `[..., N, C]`.
        boxes: `[..., N, 4]`, in 0..1.
        truth: boxes in the unit of `image_size`.
        image_size: `(height, width)`, or `[..., 2]`.
        aux_logits: `[..., L, N, ·]`, the earlier layers'. Each is matched on its own, and all in one call, in which
            the matcher sees the layers as one more batch axis at the front.
        aux_boxes: `[..., L, N, 4]`, their boxes.
        matcher: any that needs no anchors. `HungarianMatcher(groups=...)` gives query groups.
        class_loss: `None` for the softmax, or an elementwise sigmoid loss of `(logits, targets)` such as `focal_loss`.
        iou_targets: a positive's class target is its IoU, held constant, as `varifocal_loss` and its kin expect.
        no_object_weight: the weight of background in the softmax term.
        classification_weight: the weight of `classification`.
        l1_weight: the weight of `l1`.
        giou_weight: the weight of `giou`.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`, or `[..., C+1]` to weigh the background too.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """
    layered = aux_logits is not None or aux_boxes is not None
    if layered:
        logits, boxes = stack_layers((logits, boxes), (aux_logits, aux_boxes))
    weights: dict = {"mask": mask, "class_weights": class_weights, "image_weights": image_weights}
    matched = supervise_queries(matcher, logits, boxes, truth, image_size=image_size, softmax=not class_loss, **weights)
    if iou_targets:
        matched = matched.with_iou_targets()

    def softmax_term(target: Target, logits: Array) -> tuple[Array, Array]:
        weight = target.weight * jnp.where(target.positive, 1, no_object_weight)
        return weight * softmax_loss(logits, target.label, target.quality), weight

    if class_loss:
        classes, normalizer = matched.over_classes(class_loss, logits), matched.pairs
    else:
        classes, normalizer = matched.over_candidates(softmax_term, logits)
    l1, apart = matched.over_positives(query_box_terms, boxes)
    loss = matched.loss(
        classification=Term(classes, normalizer, classification_weight),
        l1=Term(l1, matched.pairs, l1_weight),
        giou=Term(apart, matched.pairs, giou_weight),
    )
    return loss.by_layer() if layered else loss


@compiled
def detr_decode(
    logits: QueryLogits, boxes: Boxes, *, image_size: ImageSize, softmax: bool = True
) -> tuple[Boxes, Scores]:
    """Boxes in pixels and class probabilities, for `postprocess(iou_threshold=None)`. Without `softmax`, sigmoids.

    Args:
        logits: `[..., N, C+1]` with background last, or `[..., N, C]` for sigmoids.
        boxes: `[..., N, 4]`: `(cx, cy, w, h)` in fractions of the image.
        image_size: `(height, width)`, or `[..., 2]`.
        softmax: true for DETR itself, and false for its descendants.
    """
    scores = softmax_scores(logits) if softmax else jax.nn.sigmoid(logits)
    return denormalize_boxes(convert_boxes(boxes, "cxcywh", "xyxy"), image_size), scores
