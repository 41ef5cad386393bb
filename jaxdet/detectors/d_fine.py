"""D-FINE (Peng et al. 2025). `Edges` decodes its distributions, and `detr_decode(softmax=False)` its outputs."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import optax
from jax.lax import stop_gradient
from jaxtyping import Array

from jaxdet import (
    Edges,
    FocalCost,
    GIoUCost,
    GroundTruth,
    HungarianMatcher,
    L1Cost,
    Loss,
    Matcher,
    Supervision,
    Target,
    Term,
    compiled,
    convert_boxes,
    normalize_boxes,
    query_box_terms,
    stack_layers,
    supervise_queries,
    varifocal_loss,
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

TEMPERATURE = 5.0


@compiled
def d_fine_loss(
    logits: Logits,
    boxes: Boxes,
    truth: GroundTruth,
    *,
    image_size: ImageSize,
    edges: Edges | None,
    aux_logits: LayerLogits = None,
    aux_boxes: LayerBoxes = None,
    matcher: Matcher = HungarianMatcher((FocalCost(), L1Cost(), GIoUCost())),
    class_loss: ClassLoss = varifocal_loss,
    classification_weight: Scalar = 1.0,
    l1_weight: Scalar = 5.0,
    giou_weight: Scalar = 2.0,
    localization_weight: Scalar = 0.15,
    distillation_weight: Scalar = 1.5,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """RT-DETR's `classification`, `l1` and `giou`, with terms on the distributions of the edges.

    Classes learn from each layer's own matches, and boxes from the union of all layers' matches. The further terms are:

    - `localization`, the paper's FGL: each edge's cross-entropy against the two bins round its target, times the IoU.
    - `distillation` and `background_distillation`, its DDF: `T²·KL` from the last layer's distributions, times the IoU
      for a positive and the last layer's best score for a negative. The two means count in proportion to the square
      roots of their numbers of queries. Both are 0 for the last layer itself.

    Args:
        logits: `[..., N, C]`, for sigmoids.
        boxes: `[..., N, 4]`, `(cx, cy, w, h)` in 0..1.
        truth: boxes in the unit of `image_size`.
        image_size: `(height, width)`, or `[..., 2]`.
        edges: the distributions that `boxes` came from. Its `aux_logits` are those of the first K of the earlier
            layers, so layers with boxes alone go last. `None` leaves their terms out.
        aux_logits: `[..., L, N, C]`, the earlier layers' and then the encoder's. Each adds terms, as `aux0/l1` is.
        aux_boxes: `[..., L, N, 4]`, their boxes.
        matcher: any that needs no anchors, or the `assignment` of `denoising_queries`.
        class_loss: an elementwise loss of `(logits, targets)`.
        classification_weight: the weight of `classification`.
        l1_weight: the weight of `l1`.
        giou_weight: the weight of `giou`.
        localization_weight: the weight of `localization`.
        distillation_weight: the weight of both parts of the distillation.
        mask: `[..., N]`, false for queries to leave out.
        class_weights: `[..., C]`, a weight for each class.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """
    weights: dict = {"mask": mask, "class_weights": class_weights, "image_weights": image_weights}
    supervised: Callable[..., Supervision] = partial(supervise_queries, truth=truth, image_size=image_size, **weights)
    logits, boxes = stack_layers((logits, boxes), (aux_logits, aux_boxes))
    own = supervised(matcher, logits, boxes).with_iou_targets()
    union = own.assignment.union()
    shared = supervised(union, logits, boxes)
    l1, apart = shared.over_positives(query_box_terms, boxes)
    loss = own.loss(
        classification=Term(own.over_classes(class_loss, logits), own.pairs, classification_weight),
        l1=Term(l1, shared.pairs, l1_weight),
        giou=Term(apart, shared.pairs, giou_weight),
    ).by_layer()
    if edges is None:
        return loss

    bins = stack_layers(edges.logits, edges.aux_logits, rank=3)
    if not min(len(boxes), 2) <= len(bins) <= len(boxes):
        raise ValueError(
            f"edges.aux_logits: expected some of the {len(boxes) - 1} earlier layers', got {len(bins) - 1}"
        )
    refined = supervised(union, logits[-1:], jnp.concatenate([boxes[: len(bins) - 1], boxes[-1:]])).with_iou_targets()
    wanted = convert_boxes(normalize_boxes(union.gather(truth).boxes, image_size), "xyxy", "cxcywh")
    teacher = jax.nn.log_softmax(stop_gradient(edges.logits).astype(boxes.dtype) / TEMPERATURE)
    confidence = jax.nn.sigmoid(stop_gradient(logits[-1]).max(-1).astype(boxes.dtype))
    for_all_layers = edges.positions(wanted)[None], teacher[None], confidence[None]
    localization, matched, others = refined.over_candidates(_edge_terms, bins, *for_all_layers)
    negatives = refined.assignment.negative.sum(-1, dtype=jnp.int32)
    local = refined.loss(
        localization=Term(localization, refined.pairs, localization_weight),
        distillation=Term(matched, refined.positives, distillation_weight, partner="background_distillation"),
        background_distillation=Term(others, negatives, distillation_weight, partner="distillation"),
    )
    return loss.replace(parts={**loss.parts, **local.by_layer().parts})


def _edge_terms(
    target: Target, bins: Array, positions: Array, teacher: Array, confidence: Array
) -> tuple[Array, Array, Array]:
    """One query's three terms. Distillation reads every query's bins, so localization shares its pass."""
    nearness = jnp.maximum(1 - abs(positions[:, None] - jnp.arange(bins.shape[-1], dtype=bins.dtype)[None]), 0)
    entropy = optax.softmax_cross_entropy(bins, nearness).sum()
    student = jax.nn.log_softmax(bins / TEMPERATURE)
    divergence = TEMPERATURE**2 * (jnp.exp(teacher) * (teacher - student)).sum(-1).mean()
    return target.quality * entropy, target.quality * divergence, jnp.where(target.positive, 0, confidence) * divergence
