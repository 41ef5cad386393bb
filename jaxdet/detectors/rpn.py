"""The region proposal network (Ren et al. 2015). `rpn_proposals` turns its outputs into proposals."""

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Real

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
    balanced_sample,
    compiled,
    sigmoid_loss,
    smooth_l1_loss,
    supervise,
)
from jaxdet.typing import AnyAnchors, CandidateMask, Column, Deltas, ImageWeights, Keys, Scalar, Secondary


@compiled
def rpn_loss(
    logits: Column,
    deltas: Deltas,
    anchors: AnyAnchors,
    truth: GroundTruth,
    *,
    key: Keys,
    matcher: Matcher = MaxIoUMatcher(),
    coder: Coder = DeltaCoder(),
    samples: int = 256,
    positive_fraction: Scalar = 0.5,
    beta: Scalar = 1.0,
    box_weight: Scalar = 1.0,
    mask: CandidateMask = None,
    class_weights: Secondary[Real[Array, "*#batch 1"]] | None = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """`(Σ BCE(p, p*) + λ·Σ₊ smooth_L1(t − t*)) / sampled`, over a balanced sample: the terms `objectness` and `box`.

    That normaliser is the released code's; the paper's for `box` is nearly equal. `Loss.assignment` is the sample.

    Args:
        logits: `[..., N]`, or `[..., N, 1]` as a head gives them.
        deltas: `[..., N, 4]`.
        anchors: such as those of `pyramid_anchors`.
        truth: the objects, which are all of one class here.
        key: one, or one for each image.
        matcher: any.
        coder: what `deltas` mean.
        samples: anchors an image.
        positive_fraction: the most of those that are positives.
        beta: where smooth L1 turns from square to linear. torchvision's is 1/9.
        box_weight: the paper's λ.
        mask: `[..., N]`, false for anchors to leave out. The paper leaves out those that cross the image's edge.
        class_weights: `[..., 1]`, for the one class.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """
    scores = jax.nn.sigmoid(logits if logits.ndim == deltas.ndim else logits[..., None])
    truth = truth.replace(labels=jnp.minimum(truth.labels, 0))
    candidates = Candidates(anchors=anchors, boxes=coder.decode(deltas, anchors), scores=scores, mask=mask)
    matched = supervise(matcher, candidates, truth, class_weights=class_weights, image_weights=image_weights)
    sample = balanced_sample(key, matched.assignment, samples=samples, positive_fraction=positive_fraction)
    matched = matched.only(sample)

    def terms(target: Target, logits: Array, deltas: Array) -> tuple[Array, Array, int]:
        box = smooth_l1_loss(deltas, stop_gradient(coder.encode(target.box, target.anchor)), beta=beta).sum()
        return (target.class_weights * sigmoid_loss(logits, target.scores)).sum(), jnp.where(target.positive, box, 0), 1

    objectness, box, sampled = matched.over_sample(matched.counted, terms, logits, deltas)
    return matched.loss(objectness=Term(objectness, sampled), box=Term(box, sampled, box_weight))
