"""RetinaNet (Lin et al. 2017)."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array

from jaxdet import (
    Candidates,
    Coder,
    DeltaCoder,
    GroundTruth,
    LazyScores,
    Loss,
    Matcher,
    MaxIoUMatcher,
    Target,
    Term,
    compiled,
    focal_loss,
    smooth_l1_loss,
    supervise,
)
from jaxdet.typing import (
    AnyAnchors,
    AnyBoxes,
    AnyDeltas,
    CandidateMask,
    ClassWeights,
    ImageWeights,
    Logits,
    Scalar,
    Scores,
)


@compiled
def retinanet_loss(
    logits: Logits,
    deltas: AnyDeltas,
    anchors: AnyAnchors,
    truth: GroundTruth,
    *,
    matcher: Matcher = MaxIoUMatcher(positive=0.5, negative=0.4),
    coder: Coder = DeltaCoder(),
    alpha: Scalar = 0.25,
    gamma: Scalar = 2.0,
    beta: Scalar = 1.0,
    box_weight: Scalar = 1.0,
    normalize_per_image: bool = False,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """`(Σ focal(p, y) + Σ₊ smooth_L1(t − t*)) / positives`: the terms `classification` and `box`.

    Args:
        logits: `[..., N, C]`, for sigmoids.
        deltas: `[..., N, 4]`, or `[..., N, 5]` for `RotatedDeltaCoder`.
        anchors: such as those of `pyramid_anchors`.
        truth: the objects.
        matcher: any. Its `quality` is the class target, and what it ignores is in neither term.
        coder: what `deltas` mean. Rotated truth needs a rotated coder.
        alpha: the focal loss's weight for objects; background has `1 − alpha`.
        gamma: its exponent.
        beta: where smooth L1 turns from square to linear. torchvision's is 0.
        box_weight: the weight of `box`.
        normalize_per_image: divide each image by its own positives and then average, as torchvision does.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`, a weight for each class.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """
    boxes, scores = coder.decode(deltas, anchors), LazyScores(jax.nn.sigmoid, logits)
    candidates = Candidates(anchors=anchors, boxes=boxes, scores=scores, mask=mask)
    matched = supervise(matcher, candidates, truth, class_weights=class_weights, image_weights=image_weights)

    def box_term(target: Target, deltas: Array) -> Array:
        return smooth_l1_loss(deltas, stop_gradient(coder.encode(target.box, target.anchor)), beta=beta).sum()

    classes = matched.over_classes(partial(focal_loss, alpha=alpha, gamma=gamma), logits)
    box, positives = matched.over_positives(box_term, deltas), matched.positives.astype(deltas.dtype)
    if normalize_per_image:
        classes, box = (term / jnp.maximum(positives, 1) for term in (classes, box))
        positives = jnp.ones_like(positives)
    return matched.loss(classification=Term(classes, positives), box=Term(box, positives, box_weight))


@compiled
def retinanet_decode(
    logits: Scores, deltas: AnyDeltas, anchors: AnyAnchors, *, coder: Coder = DeltaCoder()
) -> tuple[AnyBoxes, Scores]:
    """Boxes and class probabilities, ready for `postprocess`.

    Args:
        logits: `[..., N, C]`, for sigmoids.
        deltas: `[..., N, 4]`, or 5 for a rotated coder.
        anchors: such as those of `pyramid_anchors`.
        coder: the one that the loss was given.
    """
    return coder.decode(deltas, anchors), jax.nn.sigmoid(logits)
