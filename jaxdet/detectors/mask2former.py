"""Mask2Former (Cheng et al. 2022): each query predicts a class and a mask, which is judged at sampled points."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet import (
    Candidates,
    ClassCost,
    GroundTruth,
    HungarianMatcher,
    Loss,
    MaskCost,
    Matcher,
    Target,
    Term,
    compiled,
    dice_loss,
    mask_boxes,
    random_points,
    sample_mask,
    sigmoid_loss,
    softmax_loss,
    softmax_scores,
    supervise,
    uncertain_points,
)
from jaxdet.typing import (
    Boxes,
    CandidateMask,
    ImageSize,
    ImageWeights,
    Keys,
    MaskLogits,
    Scalar,
    Scores,
    SoftmaxWeights,
)


@compiled
def mask2former_loss(
    logits: Float[Array, "*#batch N columns"],
    mask_logits: MaskLogits,
    truth: GroundTruth,
    *,
    key: Keys,
    matcher: Matcher = HungarianMatcher((ClassCost(2.0), MaskCost(5.0, 5.0))),
    points: int = 12_544,
    oversampling: int = 3,
    uncertain_percent: int = 75,
    no_object_weight: Scalar = 0.1,
    classification_weight: Scalar = 2.0,
    mask_weight: Scalar = 5.0,
    dice_weight: Scalar = 5.0,
    mask: CandidateMask = None,
    class_weights: SoftmaxWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """One decoder layer's `2·mean −log p + Σ₊ (5·BCE + 5·Dice) / objects`: `classification`, `mask` and `dice`.

    Call it for each layer, with a key of its own, and add the losses up: stacking the layers' masks would copy them
    all. The masks of one image choose their points from one pool, which leaves each one's expected loss as it is.

    Args:
        logits: `[..., N, C+1]`, background last.
        mask_logits: `[..., N, h, w]`, which span the image.
        truth: with `instance_masks`, at any resolution.
        key: one, or one for each image.
        matcher: any that needs only `scores` and `mask_logits`.
        points: how many each mask is judged at, and the matcher too.
        oversampling: the pool holds so many times `points`.
        uncertain_percent: the share of `points` that are the pool's most uncertain. The rest are uniform.
        no_object_weight: the weight of background in the softmax term, which is divided by its summed weights.
        classification_weight: the weight of `classification`.
        mask_weight: the weight of `mask`.
        dice_weight: the weight of `dice`.
        mask: `[..., N]`, false for queries to leave out.
        class_weights: `[..., C]`, or `[..., C+1]` to weigh the background too.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """
    uncertain = points * uncertain_percent // 100
    drawn = random_points(key, truth, (2 + oversampling) * points - uncertain)
    to_match, pool, uniform = jnp.split(drawn, [points, (1 + oversampling) * points], axis=-2)
    candidates = Candidates(scores=softmax_scores(logits), mask_logits=mask_logits, mask_points=to_match, mask=mask)
    matched = supervise(matcher, candidates, truth, class_weights=class_weights, image_weights=image_weights)

    def class_term(target: Target, logits: Array) -> tuple[Array, Array]:
        weight = target.weight * jnp.where(target.positive, 1, no_object_weight)
        return weight * softmax_loss(logits, target.label, target.quality), weight

    def mask_terms(
        target: Target, mask_logits: Array, chosen: Array, pool: Array, uniform: Array
    ) -> tuple[Array, Array]:
        at = jnp.concatenate([pool[chosen], uniform])
        logits, targets = sample_mask(mask_logits, at), sample_mask(target.instance_mask, at)
        return sigmoid_loss(logits, targets).mean(), dice_loss(logits[None], targets[None])

    chosen = uncertain_points(mask_logits, pool, uncertain, mask=matched.positive)
    cross_entropy, dice = matched.over_positives(mask_terms, mask_logits, chosen, pool=pool, uniform=uniform)
    return matched.loss(
        classification=Term(*matched.over_candidates(class_term, logits), classification_weight),
        mask=Term(cross_entropy, matched.pairs, mask_weight),
        dice=Term(dice, matched.pairs, dice_weight),
    )


@compiled
def mask2former_decode(
    logits: Float[Array, "*#batch N columns"], mask_logits: Float[Array, "*#batch N h w"], *, image_size: ImageSize
) -> tuple[Boxes, Scores]:
    """Each mask's box, and its class probabilities times its own mean one, for `postprocess(iou_threshold=None)`.

    The detections' `instance_masks` are then `detections.gather(mask_logits) > 0`.

    Args:
        logits: `[..., N, C+1]`, background last.
        mask_logits: `[..., N, h, w]`, which span the image.
        image_size: `(height, width)`, or `[..., 2]`.
    """
    inside = (mask_logits > 0).astype(logits.dtype)
    sureness = (inside * jax.nn.sigmoid(mask_logits)).sum((-2, -1)) / inside.sum((-2, -1)).clip(1)
    boxes = mask_boxes(mask_logits > 0, image_size=image_size).astype(logits.dtype)
    return boxes, softmax_scores(logits) * sureness[..., None]
