"""R-CNN (Girshick et al. 2014): a linear SVM for each class, on the features of `rcnn_crops`.

`rcnn_regressors` fits its boxes.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet import (
    Candidates,
    Coder,
    DeltaCoder,
    GroundTruth,
    Loss,
    Matcher,
    MaxIoUMatcher,
    Target,
    Term,
    class_overlaps,
    compiled,
    supervise,
)
from jaxdet.typing import Boxes, CandidateMask, ClassWeights, ImageWeights, Scalar, Scores


@compiled
def rcnn_loss(
    margins: Scores,
    rois: Boxes,
    truth: GroundTruth,
    *,
    matcher: Matcher = MaxIoUMatcher(positive=0.999, negative=0.999, rescue=False),
    negative_iou: Scalar = 0.3,
    positive_weight: Scalar = 2.0,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """The SVMs' hinge loss, `(2·Σ₊ max(0, 1 − m) + Σ₋ max(0, 1 + m)) / RoIs`: the terms `positive` and `negative`.

    By default the only positives are the objects' own boxes, so put those among the RoIs. A RoI is a negative for each
    class whose objects it all overlaps by less than `negative_iou`. The hinge ignores easy negatives, which is all that
    the paper's mining achieves. Weight decay is yours to add.

    Args:
        margins: `[..., N, C]`, the SVMs' outputs m.
        rois: `[..., N, 4]`.
        truth: the objects.
        matcher: picks the positives. What it ignores is no class's negative.
        negative_iou: the paper's 0.3.
        positive_weight: the weight of `positive`; 2 in the released code.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`, a weight for each class.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """
    candidates = Candidates(anchors=rois, boxes=rois, scores=jax.nn.sigmoid(margins), mask=mask)
    matched = supervise(matcher, candidates, truth, class_weights=class_weights, image_weights=image_weights)

    def hinges(target: Target, margins: Array, _: Array, is_far: Array) -> tuple[Array, Array, int]:
        as_object, as_background = (target.class_weights * jax.nn.relu(1 - side * margins) for side in (1, -1))
        return as_object.sum(where=target.scores > 0), as_background.sum(where=is_far & (target.scores == 0)), 1

    is_far = class_overlaps(rois, matched.truth, classes=matched.classes) < negative_iou
    positive, negative, counted = matched.over_candidates(hinges, margins, rois, is_far)
    return matched.loss(positive=Term(positive, counted, positive_weight), negative=Term(negative, counted))


@compiled
def rcnn_decode(
    features: Float[Array, "*#batch N D"],
    rois: Boxes,
    svms: Float[Array, "*#batch inputs C"],
    regressors: Float[Array, "*#batch C inputs 4"],
    *,
    coder: Coder = DeltaCoder(),
) -> tuple[Float[Array, "*batch N C 4"], Scores]:
    """A box and an SVM margin for each RoI and class, for `postprocess(per_class_boxes=True)`. Margins may be negative.

    Args:
        features: `[..., N, D]`.
        rois: `[..., N, 4]`.
        svms: `[D+1, C]`, the bias last.
        regressors: from `rcnn_regressors`.
        coder: the one that encoded their targets.
    """
    if svms.shape[-2] != features.shape[-1] + 1:
        raise ValueError(f"svms: expected shape [..., {features.shape[-1] + 1}, C], the bias last, got {svms.shape}")
    inputs = jnp.concatenate([features, jnp.ones_like(features[..., :1])], axis=-1)
    deltas = jnp.einsum("...nd,...cdk->...nck", inputs, regressors, precision="highest")
    return coder.decode(deltas, rois[..., None, :]), jnp.einsum("...nd,...dc->...nc", inputs, svms, precision="highest")
