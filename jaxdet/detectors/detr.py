"""DETR (Carion et al. 2020) and its descendants. Predicted `boxes` are `(cx, cy, w, h)` as fractions of the image."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet._arrays.annotations import ImageSize, Scalar
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import count, masked, one_hot
from jaxdet.boxes.formats import convert_boxes
from jaxdet.boxes.geometry import denormalize_boxes, normalize_boxes
from jaxdet.boxes.overlap import giou, iou
from jaxdet.coders import Rows
from jaxdet.losses.elementwise import smooth_l1_loss
from jaxdet.losses.softmax import (
    SoftmaxWeights,
    softmax_losses,
    softmax_scores,
    softmax_weights,
)
from jaxdet.losses.steps import (
    CandidateMask,
    ImageWeights,
    check_class_weights,
    finish,
    in_play,
    sum_of,
    supervise,
    weighted,
)
from jaxdet.matchers.hungarian import HungarianMatcher
from jaxdet.structures.assignment import Matcher
from jaxdet.structures.loss import Loss, Term
from jaxdet.structures.truth import GroundTruth

QueryLogits = Float[Array, "*#batch N columns"]


@compiled
def detr_loss(
    logits: QueryLogits,
    boxes: Rows,
    truth: GroundTruth,
    *,
    image_size: ImageSize,
    aux_logits: Float[Array, "*#batch L N columns"] | None = None,
    aux_boxes: Float[Array, "*#batch L N 4"] | None = None,
    matcher: Matcher = HungarianMatcher(),
    class_loss: Callable[[Array, Array], Array] | None = None,
    iou_targets: bool = False,
    no_object_weight: Scalar = 0.1,
    classification_weight: Scalar = 1.0,
    l1_weight: Scalar = 5.0,
    giou_weight: Scalar = 2.0,
    mask: CandidateMask = None,
    class_weights: SoftmaxWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """The set loss: `classification`, `l1` and `giou`, and the same as `aux0/...` and so on for earlier decoder layers.

    The softmax term is divided by its summed weights. The others are divided by the number of objects, or of positives
    where groups of queries make those more. The assignment and the counts are the last layer's.

    Args:
        logits: `[..., N, C+1]` with background last or, with a `class_loss`, `[..., N, C]`.
        boxes: `[..., N, 4]`, in 0..1.
        truth: boxes in the unit of `image_size`.
        image_size: `(height, width)`, or `[..., 2]`.
        aux_logits: `[..., L, N, ·]`, and so `aux_boxes`. Each layer is matched on its own, and all in one call, in
            which the matcher sees the layers as one more batch axis at the front.
        matcher: any that needs no anchors. `HungarianMatcher(groups=...)` gives query groups.
        class_loss: `None` for the softmax, or an elementwise sigmoid loss of `(logits, targets)` such as `focal_loss`.
        iou_targets: a positive's class target is its IoU, held constant, as `varifocal_loss` and its kin expect.
        no_object_weight: the weight of background in the softmax term.
        classification_weight: the weight of that term, and so `l1_weight` and `giou_weight`.
        mask: `[..., N]`, false for queries to leave out.
        class_weights: `[..., C]`.
        image_weights: `[...]`.
    """
    truth, mask = in_play(truth, mask, image_weights, boxes.shape[-2])
    layered = aux_logits is not None or aux_boxes is not None
    if layered:
        logits, boxes = _with_layers("logits", logits, aux_logits), _with_layers("boxes", boxes, aux_boxes)
        shared = truth, mask, image_size, class_weights, image_weights
        truth, mask, image_size, class_weights, image_weights = jax.tree.map(lambda leaf: leaf[None], shared)
    logits, boxes = masked(logits, mask), masked(boxes, mask)
    corners, scores = detr_decode(logits, boxes, image_size=image_size, softmax=class_loss is None)
    assignment, target = supervise(matcher, truth, boxes=corners, scores=scores, mask=mask, image_size=image_size)

    classes, counted = scores.shape[-1], assignment.positive | assignment.negative
    wanted = jax.lax.stop_gradient(iou(corners, target.boxes)) if iou_targets else assignment.quality
    objects = jnp.maximum(count(truth.countable), count(assignment.positive))
    if class_loss is None:
        weights = softmax_weights(class_weights, target, classes)
        weights *= jnp.where(target.mask, 1, no_object_weight)
        losses, normalizer = weights * softmax_losses(logits, target, wanted, None), sum_of(weights, counted)
    else:
        check_class_weights(class_weights, classes)
        targets = jnp.where(one_hot(target.labels, classes), wanted[..., None], 0)
        losses, normalizer = weighted(class_loss(logits, targets), class_weights).sum(-1), objects
    errors = boxes - convert_boxes(normalize_boxes(target.boxes, image_size), "xyxy", "cxcywh")
    parts = {
        "classification": Term(sum_of(losses, counted), normalizer, classification_weight),
        "l1": Term(sum_of(smooth_l1_loss(errors, 0, beta=0).sum(-1), target.mask), objects, l1_weight),
        "giou": Term(sum_of(1 - giou(corners, target.boxes), target.mask), objects, giou_weight),
    }
    loss = finish(parts, assignment, truth, classes=classes, predictions=(logits, boxes), image_weights=image_weights)
    return _by_layer(loss, len(boxes)) if layered else loss


@compiled
def detr_decode(
    logits: QueryLogits, boxes: Rows, *, image_size: ImageSize, softmax: bool = True
) -> tuple[Rows, Float[Array, "*batch N C"]]:
    """Boxes in pixels and class probabilities, for `postprocess(iou_threshold=None)`. Without `softmax`, sigmoids."""
    scores = softmax_scores(logits) if softmax else jax.nn.sigmoid(logits)
    return denormalize_boxes(convert_boxes(boxes, "cxcywh", "xyxy"), image_size), scores


def _with_layers(name: str, last: Array, earlier: Array | None) -> Array:
    """All layers along a new first axis, against which a fixed assignment of the batch's own shape broadcasts."""
    if earlier is None:
        raise ValueError(f"aux_{name}: expected it along with the other aux argument, got None")
    return jnp.stack(jnp.broadcast_arrays(*jnp.unstack(earlier, axis=-3), last))


def _by_layer(loss: Loss, layers: int) -> Loss:
    def layer(number: int) -> Loss:
        return jax.tree.map(lambda leaf: leaf[number] if jnp.ndim(leaf) else leaf, loss)

    last, earlier = layer(-1), Loss.combine(**{f"aux{number}": layer(number) for number in range(layers - 1)})
    return last.replace(parts={**last.parts, **earlier.parts})
