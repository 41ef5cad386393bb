"""YOLOv8 for oriented boxes: its distributions are over distances along the box's own axes, and it predicts an angle.

It has no paper, so the defaults are those of Ultralytics' release.
"""

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array

from jaxdet import (
    Candidates,
    GroundTruth,
    LazyScores,
    Loss,
    Matcher,
    RotatedBoxes,
    RotatedDistanceCoder,
    Target,
    TaskAlignedMatcher,
    Term,
    box_area,
    compiled,
    distribution_focal_loss,
    distribution_mean,
    probiou,
    sigmoid_loss,
    supervise,
)
from jaxdet.typing import (
    AnyAnchors,
    CandidateMask,
    ClassWeights,
    Column,
    DistanceLogits,
    ImageWeights,
    Logits,
    Overlap,
    Scalar,
    Scores,
)

CODER = RotatedDistanceCoder()


@compiled
def yolo_obb_loss(
    logits: Logits,
    distance_logits: DistanceLogits,
    angles: Column,
    anchors: AnyAnchors,
    truth: GroundTruth,
    *,
    matcher: Matcher = TaskAlignedMatcher(k=10, alpha=0.5, beta=6.0, overlap=probiou),
    overlap: Overlap = probiou,
    blur: Scalar = 0.01,
    box_weight: Scalar = 7.5,
    classification_weight: Scalar = 0.5,
    distribution_weight: Scalar = 1.5,
    angle_weight: Scalar = 1.0,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """`(0.5·Σ BCE(p, q) + Σ₊ q·(7.5·(1 − ProbIoU) + 1.5·DFL + s·sin²(2·Δθ))) / Σ q`, for a matcher's quality q.

    The terms are `classification`, `box`, `distribution` and `angle`. ProbIoU cannot see a square's angle, so the last
    weighs most on squares: s = exp(−(ln(w / h) / 3)²). `total` times the batch size is the sum of Ultralytics'.

    Args:
        logits: `[..., N, C]`, for sigmoids.
        distance_logits: `[..., N, 4, bins]`, for the distances to the box's own four sides, in strides.
        angles: `[..., N]` or `[..., N, 1]`, in radians. Targets run from −π/4 to 3π/4, as `π·(sigmoid(x) − ¼)` does.
        anchors: from `point_anchors`.
        truth: the objects, as `RotatedBoxes`. Upright ones count as being at an angle of 0.
        matcher: any. Its `quality` is the class target.
        overlap: any that takes rotated boxes.
        blur: a variance, in square strides, that is added to both boxes in `box`. It bounds the gradient on boxes
            thinner than a stride. Give 0 for the overlap of the boxes themselves.
        box_weight: the weight of `box`.
        classification_weight: the weight of `classification`.
        distribution_weight: the weight of `distribution`.
        angle_weight: the weight of `angle`.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`, a weight for each class.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """
    angles = angles if angles.ndim == logits.ndim else angles[..., None]
    boxes, scores = _boxes(distance_logits, angles, anchors), LazyScores(jax.nn.sigmoid, logits)
    candidates = Candidates(anchors=anchors, boxes=boxes, scores=scores, mask=mask)
    matched = supervise(matcher, candidates, truth, class_weights=class_weights, image_weights=image_weights)

    def box_terms(target: Target, distance_logits: Array, angle: Array) -> tuple[Array, Array, Array]:
        code = stop_gradient(CODER.encode(target.box, target.anchor))
        box, wanted = _boxes(distance_logits, angle, target.anchor), CODER.decode(code, target.anchor)
        spread = jnp.sqrt(12 * blur * box_area(target.anchor.boxes))
        misfit = 1 - overlap(_blurred(box, spread), _blurred(wanted, spread))
        sides = distribution_focal_loss(distance_logits, code[:4]).mean()
        turn = _squareness(wanted) * jnp.sin(2 * (angle[0] - code[4])) ** 2
        return target.quality * misfit, target.quality * sides, target.quality * turn

    box, distribution, angle = matched.over_positives(box_terms, distance_logits, angles)
    quality = matched.quality.sum(-1)
    return matched.loss(
        classification=Term(matched.over_classes(sigmoid_loss, logits), quality, classification_weight),
        box=Term(box, quality, box_weight),
        distribution=Term(distribution, quality, distribution_weight),
        angle=Term(angle, quality, angle_weight),
    )


@compiled
def yolo_obb_decode(
    logits: Scores, distance_logits: DistanceLogits, angles: Column, anchors: AnyAnchors
) -> tuple[RotatedBoxes, Scores]:
    """Rotated boxes from the distributions' means and the angles, and class probabilities, ready for `postprocess`.

    Args:
        logits: `[..., N, C]`, for sigmoids.
        distance_logits: `[..., N, 4, bins]`, for the distances to the box's own four sides, in strides.
        angles: `[..., N]` or `[..., N, 1]`, in radians.
        anchors: from `point_anchors`.
    """
    angles = angles if angles.ndim == logits.ndim else angles[..., None]
    return _boxes(distance_logits, angles, anchors), jax.nn.sigmoid(logits)


def _boxes(distance_logits: Array, angles: Array, anchors: AnyAnchors) -> RotatedBoxes:
    return CODER.decode(jnp.concatenate([distribution_mean(distance_logits), angles], -1), anchors)


def _blurred(box: RotatedBoxes, spread: Array) -> RotatedBoxes:
    x, y, width, height, angle = box.columns
    return RotatedBoxes.of(x, y, jnp.hypot(width, spread), jnp.hypot(height, spread), angle)


def _squareness(box: RotatedBoxes) -> Array:
    _, _, width, height, _ = box.columns
    return jnp.exp(-((jnp.log((width + 1e-9) / (height + 1e-9)) / 3) ** 2))
