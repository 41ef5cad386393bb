"""YOLOX (Ge et al. 2021). `output` has a row for each of the `point_anchors`: four deltas, objectness, then classes."""

import math

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array

from jaxdet import (
    Anchors,
    Candidates,
    Coder,
    DeltaCoder,
    GroundTruth,
    LazyScores,
    Loss,
    Matcher,
    SimOTAMatcher,
    Target,
    Term,
    compiled,
    iou,
    sigmoid_loss,
    smooth_l1_loss,
    supervise,
)
from jaxdet.typing import Boxes, CandidateMask, ClassWeights, ImageWeights, Output, Scalar, Scores

YOLOX_CODER = DeltaCoder(offset=0.5, max_log_scale=math.log(1e5))  # The released code has no limit.


@compiled
def yolox_loss(
    output: Output,
    anchors: Anchors,
    truth: GroundTruth,
    *,
    matcher: Matcher = SimOTAMatcher(),
    coder: Coder = YOLOX_CODER,
    box_weight: Scalar = 5.0,
    l1_weight: Scalar = 0.0,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """`(5·Σ₊ (1 − IoU²) + Σ BCE(objectness) + Σ₊ BCE(classes)) / positives`, and an L1 term for the last epochs.

    The terms are `box`, `objectness`, `classification` and `l1`. As in the released code, the matcher sees scores of
    √(objectness × class).

    Args:
        output: `[..., N, 5 + C]`: deltas, objectness, classes.
        anchors: from `point_anchors`.
        truth: the objects.
        matcher: any. Its `quality` is the class target.
        coder: what the deltas mean.
        box_weight: the weight of `box`.
        l1_weight: the weight of the L1 error in the deltas. YOLOX raises it to 1 for its last epochs.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`, a weight for each class.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """
    boxes, _ = yolox_decode(output, anchors, coder=coder)
    candidates = Candidates(anchors=anchors, boxes=boxes, scores=LazyScores(_scores_for_matching, output), mask=mask)
    matched = supervise(matcher, candidates, truth, class_weights=class_weights, image_weights=image_weights)

    def positive_terms(target: Target, row: Array) -> tuple[Array, Array, Array]:
        deltas, logits = row[:4], row[5:]
        box = 1 - iou(coder.decode(deltas, target.anchor), target.box) ** 2
        l1 = smooth_l1_loss(deltas, stop_gradient(coder.encode(target.box, target.anchor)), beta=0).sum()
        return box, l1, (target.class_weights * sigmoid_loss(logits, target.scores)).sum()

    def objectness(target: Target, logit: Array) -> Array:
        return sigmoid_loss(logit, jnp.where(target.positive, 1, 0))

    box, l1, classes = matched.over_positives(positive_terms, output)
    found = matched.over_candidates(objectness, output[..., 4])
    return matched.loss(
        box=Term(box, matched.positives, box_weight),
        l1=Term(l1, matched.positives, l1_weight),
        objectness=Term(found, matched.positives),
        classification=Term(classes, matched.positives),
    )


@compiled
def yolox_decode(output: Output, anchors: Anchors, *, coder: Coder = YOLOX_CODER) -> tuple[Boxes, Scores]:
    """Boxes, and scores of objectness × class, ready for `postprocess`.

    Args:
        output: `[..., N, 5 + C]`: deltas, objectness, classes.
        anchors: from `point_anchors`.
        coder: the one that the loss was given.
    """
    if output.shape[-1] <= 5:
        raise ValueError(f"output: expected shape [..., N, 5 + C], got {output.shape}")
    output = output.astype(anchors.boxes.dtype)
    return coder.decode(output[..., :4], anchors), _scores(output)


def _scores(output: Array) -> Array:
    return jax.nn.sigmoid(output[..., 4:5]) * jax.nn.sigmoid(output[..., 5:])


def _scores_for_matching(output: Array) -> Array:
    return jnp.sqrt(_scores(output))
