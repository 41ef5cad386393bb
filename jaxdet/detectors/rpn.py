"""The region proposal network (Ren et al. 2015). Its `logits` are `[..., N]`, or `[..., N, 1]` as a head gives them."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from jaxdet._arrays.annotations import ImageSize, Scalar
from jaxdet._arrays.batching import per_image, take
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import count, masked
from jaxdet._arrays.random import Keys
from jaxdet._arrays.ranking import ranking_key, top_k
from jaxdet.boxes.geometry import clip_boxes, sides
from jaxdet.coders import Coder, DeltaCoder, Rows
from jaxdet.losses.logistic import cross_entropy
from jaxdet.losses.regression import delta_losses
from jaxdet.losses.steps import CandidateMask, ImageWeights, finish, flat, in_play, match, one_column, sum_of
from jaxdet.matchers.max_iou import MaxIoUMatcher
from jaxdet.samplers import balanced_sample
from jaxdet.structures.assignment import Assignment, Matcher
from jaxdet.structures.candidates import Anchors, AnyAnchors, Candidates, as_anchors
from jaxdet.structures.detections import Detections, Selection
from jaxdet.structures.loss import Loss, Term
from jaxdet.structures.truth import GroundTruth
from jaxdet.suppression.nms import nms


@partial(compiled, refine=one_column("logits", like="deltas"))
def rpn_loss(
    logits: Float[Array, "*#batch N"],
    deltas: Rows,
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
    class_weights: Real[Array, "*#batch 1"] | None = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """Cross-entropy `objectness` and smooth L1 `box` on a balanced sample of anchors, each over the number sampled.

    That normaliser is the released code's; the paper's for `box` is nearly equal. `Loss.assignment` is the sample.

    Args:
        logits: `[..., N]`.
        deltas: `[..., N, 4]`.
        anchors: such as those of `pyramid_anchors`.
        truth: the objects, which are all of one class here.
        key: one, or one for each image.
        matcher: any.
        coder: what `deltas` mean.
        samples: anchors an image.
        positive_fraction: the most of those that are positives.
        beta: where smooth L1 turns from square to linear. torchvision's is 1/9.
        box_weight: the weight of `box`.
        mask: `[..., N]`, false for anchors to leave out. The paper leaves out those that cross the image's edge.
        class_weights: `[..., 1]`, for the one class.
        image_weights: `[...]`.
    """
    truth, mask = in_play(truth.replace(labels=jnp.minimum(truth.labels, 0)), mask, image_weights, deltas.shape[-2])
    logits, deltas, anchors = masked(flat(logits, deltas), mask), masked(deltas, mask), as_anchors(anchors)
    boxes, scores = coder.decode(deltas, anchors), jax.nn.sigmoid(logits)[..., None]
    matched = match(matcher, Candidates(anchors=anchors, boxes=boxes, scores=scores, mask=mask), truth)
    sample = balanced_sample(key, matched, samples=samples, positive_fraction=positive_fraction)

    rank, chosen = logits.ndim - 1, matched.select(sample)
    own_logits, own_deltas, own_anchors = per_image(take, rank, (logits, deltas, anchors), sample.index)
    losses = cross_entropy(own_logits, chosen.quality)
    parts = {
        "objectness": Term(
            sum_of(losses if class_weights is None else losses * class_weights, sample.mask), count(sample.mask)
        ),
        "box": Term(
            delta_losses(own_deltas, chosen.gather(truth), own_anchors, coder, beta), count(sample.mask), box_weight
        ),
    }
    assignment = per_image(_only_sampled, rank, matched, sample)
    return finish(parts, assignment, truth, classes=1, predictions=(logits, deltas), image_weights=image_weights)


@partial(compiled, refine=one_column("logits", like="deltas"))
def rpn_proposals(
    logits: Float[Array, "*#batch N"],
    deltas: Rows,
    anchors: AnyAnchors,
    *,
    image_size: ImageSize,
    coder: Coder = DeltaCoder(),
    per_level: int = 2000,
    max_proposals: int = 1000,
    iou_threshold: Scalar = 0.7,
    min_size: Scalar = 1e-3,
    mask: CandidateMask = None,
) -> Detections:
    """Decode, clip, drop tiny boxes, take each level's best, and suppress within levels. No gradient passes.

    Args:
        logits: as for `rpn_loss`, and so `deltas`, `anchors` and `coder`. Bare anchors are one level.
        image_size: `(height, width)`, or `[..., 2]`.
        per_level: how many of each level enter NMS.
        max_proposals: K.
        iou_threshold: NMS's.
        min_size: a box needs both sides at least this long.
        mask: `[..., N]`, false for anchors to leave out.

    Returns:
        Best first, with probabilities as scores and all labels 0. `truncated` says that either cap cut something.
    """
    check_at_least(0, per_level=per_level, max_proposals=max_proposals)
    levels = as_anchors(anchors).levels()

    def one_image(logits: Array, deltas: Array, anchors: Anchors, image_size: Array, mask: CandidateMask) -> Detections:
        def decoded(deltas: Array, anchors: Anchors) -> Array:
            return clip_boxes(coder.decode(deltas, anchors), image_size)

        width, height = sides(decoded(deltas, anchors))
        eligible = (width >= min_size) & (height >= min_size) & ~jnp.isnan(logits)
        keys = ranking_key(logits, masked(eligible, mask))
        chosen = [level.start + top_k(keys[level], min(per_level, len(keys[level])))[1] for level in levels]
        index, labels = jnp.concatenate(chosen), jnp.concatenate([0 * own + level for level, own in enumerate(chosen)])
        boxes, best = decoded(*take((deltas, anchors), index)), take(keys, index)
        kept = nms(
            boxes, best, iou_threshold=iou_threshold, labels=labels, mask=best > -jnp.inf, max_outputs=max_proposals
        )
        boxes, scores, index = (
            masked(leaf, kept.mask) for leaf in take((boxes, jax.nn.sigmoid(best), index), kept.index)
        )
        truncated = kept.truncated | (count(keys > -jnp.inf) > count(best > -jnp.inf))
        return Detections(boxes, scores, jnp.zeros_like(index), kept.mask, index=index, truncated=truncated)

    inputs = jax.lax.stop_gradient((flat(logits, deltas), deltas, as_anchors(anchors), image_size, mask))
    return jax.lax.stop_gradient(per_image(one_image, deltas.ndim - 2, *inputs, loops=True))


def _only_sampled(assignment: Assignment, sample: Selection) -> Assignment:
    sampled = jnp.zeros_like(assignment.positive).at[sample.index].max(sample.mask)
    return jax.tree.map(lambda leaf: masked(leaf, sampled), assignment)
