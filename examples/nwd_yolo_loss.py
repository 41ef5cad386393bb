"""YOLOv8's loss with two terms changed: NWD for the boxes, and a varifocal loss of exponent 1.5 for the classes."""

import jax
import jax.numpy as jnp
import optax
from jax.lax import stop_gradient
from jaxtyping import Array, Float

import jaxdet
from jaxdet.typing import AnyAnchors, CandidateMask, ClassWeights, ImageWeights, Logits, Scalar, Uncast

CODER = jaxdet.DistanceCoder()


def nwd(box, other, scale):
    """The normalised Wasserstein distance (Wang et al. 2021): 1 for equal boxes, and towards 0 as they part."""
    gap = jaxdet.convert_boxes(box, "xyxy", "cxcywh") - jaxdet.convert_boxes(other, "xyxy", "cxcywh")
    gap *= jnp.array([1, 1, 0.5, 0.5], gap.dtype)
    return jnp.exp(-optax.safe_norm(gap, 0.0) / scale)  # A plain norm has a NaN gradient at 0.


def varifocal(logits, targets):
    """The cross-entropy, weighted by the target for a match and by `0.75·p^1.5` for background."""
    background = 0.75 * jnp.exp(1.5 * jax.nn.log_sigmoid(stop_gradient(logits)))
    return jnp.where(targets > 0, targets, background) * jaxdet.sigmoid_loss(logits, targets)


@jaxdet.compiled
def nwd_yolo_loss(
    logits: Logits,
    distance_logits: Uncast[Float[Array, "*#batch N 4 bins"]],
    anchors: AnyAnchors,
    truth: jaxdet.GroundTruth,
    *,
    matcher: jaxdet.Matcher = jaxdet.TaskAlignedMatcher(k=10, alpha=0.5, beta=6.0, overlap=jaxdet.ciou),
    scale: Scalar = 12.8,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> jaxdet.Loss:
    """It takes the arrays of `yolo_v8_loss`. `scale` is about the side of a typical object, in the boxes' unit."""
    boxes = CODER.decode(jaxdet.distribution_mean(distance_logits), anchors)
    scores = jaxdet.LazyScores(jax.nn.sigmoid, logits)
    candidates = jaxdet.Candidates(anchors=anchors, boxes=boxes, scores=scores, mask=mask)
    matched = jaxdet.supervise(matcher, candidates, truth, class_weights=class_weights, image_weights=image_weights)

    def box_terms(target: jaxdet.Target, distance_logits):  # Of one positive, so they are [4, bins].
        box = CODER.decode(jaxdet.distribution_mean(distance_logits), target.anchor)
        sides = jaxdet.distribution_focal_loss(distance_logits, stop_gradient(CODER.encode(target.box, target.anchor)))
        return target.quality * (1 - nwd(box, target.box, scale)), target.quality * sides.mean()

    box, distribution = matched.over_positives(box_terms, distance_logits)
    quality = matched.quality.sum(-1)
    return matched.loss(
        classification=jaxdet.Term(matched.over_classes(varifocal, logits), quality, weight=0.5),
        box=jaxdet.Term(box, quality, weight=7.5),
        distribution=jaxdet.Term(distribution, quality, weight=1.5),
    )
