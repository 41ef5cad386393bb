"""Fast R-CNN's head (Girshick 2015), which with the RPN makes Faster R-CNN. `sample_rois` chooses what it runs on."""

from jax.lax import stop_gradient
from jaxtyping import Array, Float

from jaxdet import (
    Assignment,
    Candidates,
    Coder,
    DeltaCoder,
    GroundTruth,
    Loss,
    Target,
    Term,
    compiled,
    smooth_l1_loss,
    softmax_loss,
    softmax_scores,
    supervise,
)
from jaxdet.typing import Boxes, CandidateMask, Deltas, ImageWeights, Scalar, Scores, SoftmaxLogits, SoftmaxWeights

HeadDeltas = Deltas | Float[Array, "*#batch N C 4"]
"""One box for all classes, or a box for each."""

HEAD_CODER = DeltaCoder((10.0, 10.0, 5.0, 5.0))


@compiled
def fast_rcnn_loss(
    logits: SoftmaxLogits,
    deltas: HeadDeltas,
    rois: Boxes,
    truth: GroundTruth,
    *,
    assignment: Assignment,
    coder: Coder = HEAD_CODER,
    beta: Scalar = 1.0,
    box_weight: Scalar = 1.0,
    mask: CandidateMask = None,
    class_weights: SoftmaxWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """`(Σ −log p_u + λ·Σ₊ smooth_L1(t_u − v)) / sampled`, for the true class u: the terms `classification` and `box`.

    Args:
        logits: `[..., N, C+1]`, background last.
        deltas: `[..., N, C, 4]`, a box for each class, or `[..., N, 4]`, one for all.
        rois: `[..., N, 4]`, from `sample_rois`.
        truth: the objects.
        assignment: from `sample_rois`.
        coder: what `deltas` mean. The weights stand in for the paper's scaling of targets to unit variance.
        beta: where smooth L1 turns from square to linear. torchvision's is 1/9.
        box_weight: the paper's λ.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`, or `[..., C+1]` to weigh the background too.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """
    _, scores = fast_rcnn_decode(logits, deltas, rois, coder=coder)
    candidates = Candidates(boxes=rois, scores=scores, mask=mask)
    matched = supervise(assignment, candidates, truth, class_weights=class_weights, image_weights=image_weights)

    def class_term(target: Target, logits: Array) -> Array:
        return target.weight * softmax_loss(logits, target.label, target.quality)

    def box_term(target: Target, deltas: Array, roi: Array) -> Array:
        own = deltas if deltas.ndim == 1 else deltas[target.label]
        return smooth_l1_loss(own, stop_gradient(coder.encode(target.box, roi)), beta=beta).sum()

    sampled = matched.counted.astype(rois.dtype).sum(-1)
    return matched.loss(
        classification=Term(matched.over_candidates(class_term, logits), sampled),
        box=Term(matched.over_positives(box_term, deltas, stop_gradient(rois)), sampled, box_weight),
    )


@compiled
def fast_rcnn_decode(
    logits: SoftmaxLogits, deltas: HeadDeltas, rois: Boxes, *, coder: Coder = HEAD_CODER
) -> tuple[HeadDeltas, Scores]:
    """Boxes shaped as `deltas` are (see `per_class_boxes` in `postprocess`), and class probabilities.

    Args:
        logits: `[..., N, C+1]`, background last.
        deltas: `[..., N, C, 4]`, a box for each class, or `[..., N, 4]`, one for all.
        rois: `[..., N, 4]`, the boxes that the head was shown.
        coder: the one that the loss was given.
    """
    if deltas.ndim == rois.ndim:
        return coder.decode(deltas, rois), softmax_scores(logits)
    if deltas.shape[-2] != logits.shape[-1] - 1:
        raise ValueError(f"deltas: expected shape [..., N, {logits.shape[-1] - 1}, 4], got {deltas.shape}")
    return coder.decode(deltas, rois[..., None, :]), softmax_scores(logits)
