"""SSD (Liu et al. 2016)."""

from jax.lax import stop_gradient
from jaxtyping import Array

from jaxdet import (
    BipartiteMatcher,
    Candidates,
    Coder,
    DeltaCoder,
    GroundTruth,
    Loss,
    Matcher,
    Target,
    Term,
    compiled,
    hard_negatives,
    smooth_l1_loss,
    softmax_loss,
    softmax_scores,
    supervise,
)
from jaxdet.typing import (
    AnyAnchors,
    Boxes,
    CandidateMask,
    Deltas,
    ImageWeights,
    Scalar,
    Scores,
    SoftmaxLogits,
    SoftmaxWeights,
)

SSD_CODER = DeltaCoder((10.0, 10.0, 5.0, 5.0))


@compiled
def ssd_loss(
    logits: SoftmaxLogits,
    deltas: Deltas,
    anchors: AnyAnchors,
    truth: GroundTruth,
    *,
    matcher: Matcher = BipartiteMatcher(),
    coder: Coder = SSD_CODER,
    negative_ratio: Scalar = 3.0,
    beta: Scalar = 1.0,
    box_weight: Scalar = 1.0,
    mask: CandidateMask = None,
    class_weights: SoftmaxWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """The multibox loss, `(L_conf + α·L_loc) / positives`: the terms `classification` and `box`.

    The softmax cross-entropy covers the positives and each image's hardest negatives, so an image with no object
    teaches nothing.

    Args:
        logits: `[..., N, C+1]`, background last.
        deltas: `[..., N, 4]`.
        anchors: such as those of `ssd_anchors`.
        truth: the objects.
        matcher: any.
        coder: what `deltas` mean.
        negative_ratio: negatives for each positive. `inf` takes them all.
        beta: where smooth L1 turns from square to linear.
        box_weight: the paper's α.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`, or `[..., C+1]` to weigh the background too.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """
    boxes, scores = ssd_decode(logits, deltas, anchors, coder=coder)
    candidates = Candidates(anchors=anchors, boxes=boxes, scores=scores, mask=mask)
    matched = supervise(matcher, candidates, truth, class_weights=class_weights, image_weights=image_weights)

    def confidence(target: Target, logits: Array) -> Array:
        return target.weight * softmax_loss(logits, target.label, target.quality)

    def location(target: Target, deltas: Array) -> Array:
        return smooth_l1_loss(deltas, stop_gradient(coder.encode(target.box, target.anchor)), beta=beta).sum()

    as_background = softmax_loss(stop_gradient(logits), matched.classes)
    hard = hard_negatives(as_background, matched.assignment, ratio=negative_ratio)
    return matched.loss(
        classification=Term(matched.over_sample(matched.positive | hard, confidence, logits), matched.positives),
        box=Term(matched.over_positives(location, deltas), matched.positives, box_weight),
    )


@compiled
def ssd_decode(
    logits: SoftmaxLogits, deltas: Deltas, anchors: AnyAnchors, *, coder: Coder = SSD_CODER
) -> tuple[Boxes, Scores]:
    """Boxes and class probabilities, with the background's column dropped, ready for `postprocess`.

    Args:
        logits: `[..., N, C+1]`, background last.
        deltas: `[..., N, 4]`.
        anchors: such as those of `ssd_anchors`.
        coder: the one that the loss was given.
    """
    return coder.decode(deltas, anchors), softmax_scores(logits)
