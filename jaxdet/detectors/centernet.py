"""CenterNet (Zhou et al. 2019): objects as the peaks of a heatmap.

A row of `deltas` is the centre's offset from its cell's top left corner, then the width and height, all in strides.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdet import (
    Anchors,
    Candidates,
    GridMatcher,
    GroundTruth,
    LazyScores,
    Loss,
    Matcher,
    Target,
    Term,
    compiled,
    convert_boxes,
    gaussian_heatmap,
    heatmap_loss,
    smooth_l1_loss,
    supervise,
)
from jaxdet.typing import (
    Boxes,
    CandidateMask,
    ClassWeights,
    Deltas,
    ImageWeights,
    Logits,
    Scalar,
    Scores,
)


@compiled
def centernet_loss(
    logits: Logits,
    deltas: Deltas,
    anchors: Anchors,
    truth: GroundTruth,
    *,
    matcher: Matcher = GridMatcher(),
    min_overlap: Scalar = 0.3,
    alpha: Scalar = 2.0,
    beta: Scalar = 4.0,
    offset_weight: Scalar = 1.0,
    size_weight: Scalar = 0.1,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """`Σ focal(p, Y) / objects + Σ₊ (‖offset error‖₁ + 0.1·‖size error‖₁) / positives`: `heatmap`, `offset` and `size`.

    Y is `gaussian_heatmap`'s. Of objects that share a cell, each has its peak, but the largest has the box and the
    others count as unmatched. As in the paper, an error is the sum of its two numbers, not their mean.

    Args:
        logits: `[..., N, C]`, for sigmoids.
        deltas: `[..., N, 4]`.
        anchors: one level of `point_anchors`. The paper's stride is 4.
        truth: the objects.
        matcher: which cells learn a box, and which are ignored. It does not change the heatmap.
        min_overlap: that of `gaussian_heatmap`.
        alpha: that of `heatmap_loss`.
        beta: that of `heatmap_loss`.
        offset_weight: the weight of `offset`.
        size_weight: the weight of `size`.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`, a weight for each class.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """
    scores = LazyScores(jax.nn.sigmoid, logits)
    candidates = Candidates(anchors=anchors, boxes=_boxes(deltas, anchors), scores=scores, mask=mask)
    matched = supervise(matcher, candidates, truth, class_weights=class_weights, image_weights=image_weights)
    heat = gaussian_heatmap(anchors, matched.truth, classes=matched.classes, min_overlap=min_overlap)

    def heatmap_term(target: Target, logits: Array, heat: Array) -> Array:
        return (target.class_weights * heatmap_loss(logits, heat, alpha=alpha, beta=beta)).sum()

    def box_terms(target: Target, deltas: Array) -> tuple[Array, Array]:
        wanted = convert_boxes(target.box - jnp.tile(target.anchor.boxes[:2], 2), "xyxy", "cxcywh")
        errors = smooth_l1_loss(deltas, wanted / (target.anchor.boxes[2] - target.anchor.boxes[0]), beta=0)
        return errors[:2].sum(), errors[2:].sum()

    offset, size = matched.over_positives(box_terms, deltas)
    return matched.loss(
        heatmap=Term(matched.over_candidates(heatmap_term, logits, heat), matched.objects),
        offset=Term(offset, matched.positives, offset_weight),
        size=Term(size, matched.positives, size_weight),
    )


@compiled
def centernet_decode(logits: Scores, deltas: Deltas, anchors: Anchors) -> tuple[Boxes, Scores]:
    """Boxes, and scores that are 0 wherever a neighbouring cell has more, for `postprocess(iou_threshold=None)`.

    Args:
        logits: `[..., N, C]`, for sigmoids.
        deltas: `[..., N, 4]`: the centre's offset from its cell's corner, then the width and height, in strides.
        anchors: one level of `point_anchors`.
    """
    boxes, (*batch, _, classes) = _boxes(deltas, anchors), logits.shape
    highest = jax.lax.stop_gradient(logits).reshape(*batch, *(anchors.grid_sizes or ())[0], classes)
    for axis in -3, -2:
        place, cells = jnp.arange(highest.shape[axis]), highest.shape[axis]
        before, after = (jnp.take(highest, (place + step).clip(0, cells - 1), axis, mode="clip") for step in (-1, 1))
        highest = jnp.fmax(highest, jnp.fmax(before, after))
    return boxes, jnp.where(logits < highest.reshape(logits.shape), 0, jax.nn.sigmoid(logits))


def _boxes(deltas: Array, anchors: Anchors) -> Array:
    if anchors.strides is None or len(anchors.grid_sizes or ()) != 1:
        raise ValueError(f"anchors: expected one level of point_anchors, got the grids {anchors.grid_sizes}")
    corner = anchors.boxes[..., :2]
    return jnp.concatenate([corner, corner], -1) + convert_boxes(deltas, "cxcywh", "xyxy") * anchors.strides[..., None]
