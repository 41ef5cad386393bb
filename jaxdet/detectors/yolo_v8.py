"""YOLOv8: task-aligned matching (Feng et al. 2021) with distributions over distances (Li et al. 2020).

It has no paper, so the defaults are those of Ultralytics' release.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Inexact

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import reduce
from jaxdet.boxes.overlap import Overlap, ciou
from jaxdet.coders import DistanceCoder, Rows
from jaxdet.losses.columns import widened
from jaxdet.losses.elementwise import bin_losses, iou_loss
from jaxdet.losses.logistic import cross_entropy
from jaxdet.losses.sigmoid import Logits, sigmoid_losses
from jaxdet.losses.softmax import softmax_moments
from jaxdet.losses.steps import CandidateMask, ClassWeights, ImageWeights, finish, in_play, sum_of, supervise
from jaxdet.matchers.task_aligned import TaskAlignedMatcher
from jaxdet.structures.assignment import Matcher
from jaxdet.structures.candidates import AnyAnchors
from jaxdet.structures.loss import Loss, Term
from jaxdet.structures.truth import GroundTruth

DistanceLogits = Inexact[Array, "*#batch N 4 bins"]
YOLO_V8_MATCHER = TaskAlignedMatcher(k=10, alpha=0.5, beta=6.0, overlap=jax.tree_util.Partial(ciou))


@compiled
def yolo_v8_loss(
    logits: Logits,
    distance_logits: DistanceLogits,
    anchors: AnyAnchors,
    truth: GroundTruth,
    *,
    matcher: Matcher = YOLO_V8_MATCHER,
    overlap: Overlap = ciou,
    box_weight: Scalar = 7.5,
    classification_weight: Scalar = 0.5,
    distribution_weight: Scalar = 1.5,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """Cross-entropy `classification`, `box` as 1 − CIoU, and `distribution`, each over the batch's summed `quality`.

    The last two count each positive by its quality. `total` times the batch size is the sum of Ultralytics' losses.

    Args:
        logits: `[..., N, C]`, for sigmoids.
        distance_logits: `[..., N, 4, bins]`, for the distances to the left, top, right and bottom, in strides.
        anchors: from `point_anchors`.
        truth: the objects. A distance that the bins cannot hold is clipped.
        matcher: any. Its `quality` is the class target.
        overlap: any of the IoU family.
        box_weight: the weight of that term, and so `classification_weight` and `distribution_weight`.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`.
        image_weights: `[...]`.
    """
    truth, mask = in_play(truth, mask, image_weights, logits.shape[-2])
    log_sum_exp, distances = softmax_moments(logits.ndim - 2, truth.boxes.dtype, distance_logits, mask)
    boxes, scores = DistanceCoder().decode(distances, anchors), jax.nn.sigmoid(widened(logits, mask, distances.dtype))
    assignment, target = supervise(
        matcher, truth, anchors=anchors, boxes=boxes, scores=scores, logits=logits, mask=mask
    )
    quality = assignment.quality

    own = partial(cross_entropy, targets=quality)
    losses = sigmoid_losses(logits, target, own, mask=mask, class_weights=class_weights)
    wanted = jax.lax.stop_gradient(DistanceCoder().encode(target.boxes, anchors))
    spread = reduce(jnp.add, bin_losses(distance_logits, wanted, log_sum_exp, target.mask), -1, 0) / 4
    parts = {
        "classification": Term(
            sum_of(losses, assignment.positive | assignment.negative), quality.sum(-1), classification_weight
        ),
        "box": Term(
            sum_of(quality * iou_loss(boxes, target.boxes, overlap=overlap), target.mask), quality.sum(-1), box_weight
        ),
        "distribution": Term(sum_of(quality * spread, target.mask), quality.sum(-1), distribution_weight),
    }
    classes, predictions = logits.shape[-1], (losses, distances)
    return finish(parts, assignment, truth, classes=classes, predictions=predictions, image_weights=image_weights)


@compiled
def yolo_v8_decode(
    logits: Float[Array, "*#batch N C"], distance_logits: DistanceLogits, anchors: AnyAnchors
) -> tuple[Rows, Float[Array, "*batch N C"]]:
    """Boxes from the distributions' means, and class probabilities, ready for `postprocess`."""
    distances = softmax_moments(logits.ndim - 2, logits.dtype, distance_logits, None).mean
    return DistanceCoder().decode(distances, anchors), jax.nn.sigmoid(logits)
