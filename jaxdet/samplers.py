"""Choosing among candidates: those that a loss pays for, or that an object claims."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Real

from jaxdet._arrays.annotations import Scalar, Secondary
from jaxdet._arrays.batching import per_image, take
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import count, indices, masked, true_first
from jaxdet._arrays.platform import scheduled
from jaxdet._arrays.random import Keys, image_keys
from jaxdet._arrays.ranking import largest, ranking_key, top_k
from jaxdet.boxes.geometry import has_nan, upright
from jaxdet.matchers.assignment import Assignment, Matcher, match
from jaxdet.matchers.max_iou import MaxIoUMatcher
from jaxdet.structures.candidates import Candidates
from jaxdet.structures.detections import Selection
from jaxdet.structures.truth import GroundTruth
from jaxdet.typing import Boxes, CandidateMask


@compiled
def balanced_sample(
    key: Keys, assignment: Assignment, *, samples: int = 256, positive_fraction: Scalar = 0.5
) -> Selection:
    """A random sample with at most `positive_fraction` positives, filled up with negatives (Ren et al. 2015).

    Args:
        key: one, or one for each image.
        assignment: over N candidates. `assignment.select` takes the result.
        samples: K.
        positive_fraction: of K, rounded down.

    Returns:
        The positives first. `truncated` says that some candidate was left out.
    """
    check_at_least(0, samples=samples)

    def one_image(key: Array, assignment: Assignment) -> Selection:
        return _sample_by(
            jax.random.uniform(key, assignment.index.shape, jnp.float32), assignment, samples, positive_fraction
        )

    *batch, _ = jnp.broadcast_shapes(assignment.positive.shape, assignment.negative.shape)
    return per_image(one_image, len(batch), image_keys(key, tuple(batch)), assignment, loops=True)


def _sample_by(draws: Float[Array, " N"], assignment: Assignment, samples: int, positive_fraction: Scalar) -> Selection:
    """One image's balanced sample, preferring the candidates of highest draw."""
    kinds = assignment.positive, assignment.negative
    positives, negatives = (top_k(masked(draws, kind, -1), min(samples, len(draws)))[1] for kind in kinds)
    quota = jnp.minimum(count(assignment.positive), _rounded_down(samples * positive_fraction).clip(0, samples))
    size, slot = jnp.minimum(quota + count(assignment.negative), samples), indices(samples)
    index = jnp.where(slot < quota, take(positives, slot), take(negatives, slot - quota))
    return Selection(masked(index, slot < size), slot < size, count(assignment.positive | assignment.negative) > size)


@compiled
def hard_negatives(
    losses: Float[Array, "*#batch N"], assignment: Assignment, *, ratio: Scalar = 3.0
) -> Bool[Array, "*batch N"]:
    """The negatives of highest loss: exactly `ratio` for each of the image's positives, or all if they are fewer.

    Ties go to the lower index, and a NaN loss is never chosen.

    Args:
        losses: `[..., N]`, each candidate's loss as background.
        assignment: says which are positives and which negatives.
        ratio: negatives for each positive.

    >>> assignment = jaxdet.Assignment.from_index(jnp.zeros(4, int), jnp.array([True, False, False, False]))
    >>> jaxdet.hard_negatives(jnp.array([9.0, 1.0, 1.0, 2.0]), assignment, ratio=2).tolist()
    [False, True, False, True]
    """
    positives = count(assignment.positive).astype(losses.dtype)
    wanted = _rounded_down(jnp.minimum(masked(ratio * positives, positives > 0), losses.shape[-1]))
    eligible = assignment.negative & ~jnp.isnan(losses)
    return per_image(scheduled(largest), losses.ndim - 1, jax.lax.stop_gradient(losses), eligible, wanted)


@compiled
def sample_rois(
    key: Keys,
    proposals: Boxes,
    truth: GroundTruth,
    *,
    matcher: Matcher = MaxIoUMatcher(positive=0.5, negative=0.5, rescue=False),
    samples: int = 64,
    positive_fraction: Scalar = 0.25,
    add_truth: bool = True,
    mask: CandidateMask = None,
) -> tuple[Float[Array, "*batch K 4"], Assignment]:
    """Match the proposals and draw a balanced sample for the head to run on. No gradient passes.

    Negatives may have any IoU under 0.5, as in Faster R-CNN's code; `MaxIoUMatcher.negative_floor` gives the paper's.

    Args:
        key: one, or one for each image.
        proposals: `[..., N, 4]`.
        truth: the objects.
        matcher: any that needs only boxes. It sees the proposals as both `anchors` and `boxes`.
        samples: K.
        positive_fraction: the most of those that are positives.
        add_truth: offer the objects' own boxes too, so that there are positives from the first step.
        mask: `[..., N]`, false for padding.

    Returns:
        The RoIs, and their assignment for `fast_rcnn_loss`. Empty slots are zero and ignored.
    """
    check_at_least(0, samples=samples)
    n, rank = proposals.shape[-2], proposals.ndim - 2
    truth, proposals = jax.lax.stop_gradient((truth.keep(truth.mask), proposals))

    def offered(proposals: Array, mask: CandidateMask, truth: GroundTruth) -> tuple[Array, Array]:
        mask = masked(~has_nan(proposals), mask)
        if not add_truth:
            return proposals, mask
        own = take(upright(truth.boxes), true_first(truth.learnable))  # Packed, lest padding change the draws.
        return jnp.concatenate([proposals, own]), jnp.concatenate([mask, indices(len(own)) < count(truth.learnable)])

    def sampled(key: Array, boxes: Array, assignment: Assignment) -> tuple[Array, Assignment]:
        parts = zip(jax.random.split(key), (n, len(boxes) - n), strict=True)
        draws = jnp.concatenate([jax.random.uniform(key, (size,), jnp.float32) for key, size in parts])
        sample = _sample_by(draws, assignment, samples, positive_fraction)
        return masked(take(boxes, sample.index), sample.mask), assignment.select(sample)

    boxes, mask = per_image(offered, rank, proposals, mask, truth)
    assignment = match(matcher, Candidates(anchors=boxes, boxes=boxes, mask=mask), truth)
    return per_image(sampled, rank, image_keys(key, assignment.index.shape[:-1]), boxes, assignment, loops=True)


@compiled
def best_k(
    values: Float[Array, "*#batch N"], k: int, *, eligible: Bool[Array, "*#batch N"] | None = None
) -> Bool[Array, "*batch N"]:
    """A mask of the `k` largest eligible values, or of all if fewer. Ties go to the lower index, and NaN loses.

    Args:
        values: `[..., N]`.
        k: how many to choose.
        eligible: `[..., N]`, false for those that may not be chosen.

    >>> jaxdet.best_k(jnp.array([3, 9, 3, 5]), 2, eligible=jnp.array([True, True, True, False])).tolist()
    [True, True, False, False]
    """
    check_at_least(1, k=k)

    @scheduled
    def one_image(keys: Array) -> Array:
        best, places = top_k(keys, min(k, len(keys)))
        return jnp.zeros(len(keys), bool).at[places].set(best > -jnp.inf, wrap_negative_indices=False)

    keys = ranking_key(jax.lax.stop_gradient(values), masked(~jnp.isnan(values), eligible))
    return per_image(one_image, values.ndim - 1, keys)


@compiled
def federated_class_weights(
    key: Keys, truth: GroundTruth, frequencies: Secondary[Real[Array, " C"]], *, samples: int = 50, power: Scalar = 0.5
) -> Float[Array, "*batch C"]:
    """`class_weights` for data in which each image is labelled for only some classes, as LVIS is (Zhou et al. 2021).

    An image's own classes have weight 1, and so have others that are drawn until there are `samples` in all. The rest
    have 0, so a rare class is seldom trained as background. Each image has its own draw, as in the paper; the released
    code makes one for the batch.

    Args:
        key: one, or one for each image.
        truth: the objects.
        frequencies: `[C]`, how many training images hold each class. A class that none holds is never drawn.
        samples: how many classes count in an image, unless it holds more.
        power: a class is drawn in proportion to this power of its frequency, without replacement.

    >>> truth = jaxdet.GroundTruth.from_lists([[[0, 0, 2, 2]]], [[2]])
    >>> jaxdet.federated_class_weights(jax.random.key(0), truth, [900, 0, 1], samples=2).tolist()
    [[1.0, 0.0, 1.0]]
    """
    check_at_least(1, samples=samples)
    batch, seen = jnp.broadcast_shapes(truth.labels.shape[:-1], truth.mask.shape[:-1]), frequencies > 0
    log_odds = power * jnp.log(masked(frequencies, seen, 1))

    def one_image(key: Array, labels: Array, mask: Array) -> Array:
        present = jnp.zeros(len(seen), bool).at[masked(labels, mask, len(seen))].set(True, mode="drop")
        draws = log_odds + jax.random.gumbel(key, seen.shape, log_odds.dtype)
        return present | best_k(jnp.where(present, jnp.inf, draws), samples, eligible=present | seen)

    return per_image(one_image, len(batch), image_keys(key, batch), truth.labels, truth.mask).astype(log_odds.dtype)


def _rounded_down(product: Array | float) -> Array:
    """A product such as 100 × 0.29 may fall an ulp short of the whole number that it means."""
    return jnp.floor(product * (1 + 2**-22)).astype(jnp.int32)
