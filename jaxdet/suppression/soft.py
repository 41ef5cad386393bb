"""Suppression that lowers scores instead of dropping boxes."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.batching import per_image, take
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled, compiled_with
from jaxdet._arrays.loops import while_loop
from jaxdet._arrays.numerics import indices, masked
from jaxdet._arrays.record import Record
from jaxdet._cpu.selection import argmax
from jaxdet.boxes.geometry import has_nan
from jaxdet.boxes.overlap import iou
from jaxdet.masks.overlap import mask_iou_matrix
from jaxdet.structures.detections import Detections
from jaxdet.suppression.greedy import Kept, Pool
from jaxdet.typing import AnyBoxes

Decay = Callable[[Array], Array]
"""From IoUs to the factors, in 0..1, that they multiply a score by."""


class GaussianDecay(Record):
    """`exp(−IoU² / sigma)`."""

    sigma: Scalar = 0.5

    @compiled
    def __call__(self, overlap: Float[Array, " *#batch"]) -> Array:
        return jnp.exp(-(overlap**2) / self.sigma)


class LinearDecay(Record):
    """`1 − IoU` where the IoU is above (`>`) the threshold. Matrix NMS's paper has a threshold of 0."""

    iou_threshold: Scalar = 0.3

    @compiled
    def __call__(self, overlap: Float[Array, " *#batch"]) -> Array:
        return jnp.where(overlap > self.iou_threshold, 1 - overlap, 1)


@compiled
def soft_nms(
    boxes: AnyBoxes,
    scores: Float[Array, "*#batch N"],
    *,
    decay: Decay = GaussianDecay(),
    labels: Int[Array, "*#batch N"] | None = None,
    mask: Bool[Array, "*#batch N"] | None = None,
    score_threshold: Scalar = 0.001,
    max_outputs: int | None = None,
) -> Detections:
    """Soft-NMS (Bodla et al. 2017): take the best box, decay the scores of those it overlaps, and repeat.

    Time is N × (boxes kept). Gradients reach the boxes and scores kept, with the decay held constant.

    Args:
        boxes: `[..., N, 4]`, or rotated.
        scores: `[..., N]`. Those under 0 are dropped, since decay would raise them.
        decay: `GaussianDecay`, `LinearDecay`, or your own.
        labels: `[..., N]`. If given, only boxes of one label decay each other.
        mask: `[..., N]`, false for padding.
        score_threshold: a box stays while its score is at least (`>=`) this.
        max_outputs: K; N by default.

    Returns:
        The boxes with their decayed scores, best first.
    """
    check_at_least(0, max_outputs=max_outputs)
    n, floor = scores.shape[-1], jnp.maximum(score_threshold, 0)
    slots = n if max_outputs is None else max_outputs

    def one_image(pool: Pool, scores: Array, real: Array) -> Detections:
        fixed, start = jax.lax.stop_gradient((pool, scores))

        def waiting(factors: Array, left: Array) -> Array:
            return masked(start * factors, left & (start * factors >= floor), -jnp.inf)

        def unfinished(state: tuple[Array, Array, Kept]) -> Array:
            return (waiting(*state[:2]) > -jnp.inf).any() & ~state[2].overflows

        def take_best(state: tuple[Array, Array, Kept]) -> tuple[Array, Array, Kept]:
            (factors, left, kept), real = state, unfinished(state)
            best = argmax(waiting(factors, left))[None]
            left &= real & (indices(n) != best)
            factors *= masked(jax.lax.stop_gradient(decay(take(fixed, best).overlaps(fixed)[0])), left, 1)
            return factors, left, kept.plus(best, real[None])

        state = jnp.ones_like(start), real, Kept.none(slots)
        factors, _, kept = while_loop(unfinished, take_best, state, data=(fixed, start, real), steps=32) if n else state
        own_labels = jnp.zeros(n, jnp.int32) if pool.labels is None else pool.labels
        boxes, scores, own_labels = (
            masked(leaf, kept.mask) for leaf in take((pool.boxes, scores * factors, own_labels), kept.ids)
        )
        return Detections(boxes, scores, own_labels, kept.mask, index=kept.ids, truncated=kept.overflows)

    real = masked(~has_nan(boxes) & ~jnp.isnan(scores), mask)
    return per_image(
        one_image, scores.ndim - 1, Pool(masked(boxes, real), labels), masked(scores, real), real, loops=True
    )


def _boxes_or_masks(arguments: dict[str, Any]) -> dict[str, Any]:
    is_masks = [jnp.result_type(leaf) for leaf in jax.tree.leaves(arguments["boxes"])[:1]] == [jnp.bool_]
    return {"boxes": Bool[Array, "*#batch N h w"]} if is_masks else {}


@compiled_with(_boxes_or_masks)
def matrix_nms(
    boxes: AnyBoxes,
    scores: Float[Array, "*#batch N"],
    *,
    decay: Decay = GaussianDecay(),
    labels: Int[Array, "*#batch N"] | None = None,
    mask: Bool[Array, "*#batch N"] | None = None,
) -> Float[Array, "*batch N"]:
    """Matrix NMS (Wang et al. 2020): all the decays at once, differentiable in scores and boxes.

    Each better box decays a score by `decay(IoU)`, discounted by how far it is overlapped itself, and the strongest
    counts. It builds the N×N matrix.

    Args:
        boxes: `[..., N, 4]` or rotated. It also takes `[..., N, h, w]` boolean masks, and then goes by `mask_iou`.
        scores: `[..., N]`.
        decay: `GaussianDecay`, `LinearDecay`, or your own.
        labels: `[..., N]`. If given, only boxes of one label decay each other.
        mask: `[..., N]`, false for padding.

    Returns:
        The new scores, in the boxes' own order. Padding and NaN score 0.
    """

    def one_image(pool: Pool, scores: Array, real: Array) -> Array:
        if not len(scores):
            return scores
        place = indices(len(scores))
        level = (scores[:, None] == scores[None]) & (place[:, None] < place[None])
        better = ((scores[:, None] > scores[None]) | level) & real[:, None] & real[None]

        def factors(overlaps: Array, own: Array) -> Array:
            own = decay(own)
            counts = own > jnp.finfo(own.dtype).eps  # A box that is wholly suppressed suppresses no other.
            return jnp.where(counts, decay(overlaps) / masked(own, counts, 1), 1)

        def overlap_with(others: Array) -> Array:
            found = overlaps[others, place]
            return found if on_masks else masked(iou(take(pool.boxes, others), pool.boxes), found > 0)

        # The matrix only finds the pairs that count. They are then worked out again, and the gradient is theirs alone.
        if on_masks:
            overlaps = masked(mask_iou_matrix(pool.boxes, pool.boxes).astype(scores.dtype), pool.rivals(pool))
        else:
            overlaps = pool.overlaps(pool)
        overlaps = jax.lax.stop_gradient(masked(overlaps, better))
        own = overlap_with(argmax(overlaps, 0))
        strongest = argmax(-jax.lax.stop_gradient(factors(overlaps, own[:, None])), 0)
        return scores * factors(overlap_with(strongest), take(own, strongest))

    on_masks = boxes.dtype == jnp.bool_
    real = masked(~jnp.isnan(scores) if on_masks else ~has_nan(boxes) & ~jnp.isnan(scores), mask)
    return per_image(
        one_image, scores.ndim - 1, Pool(masked(boxes, real), labels), masked(scores, real), real, loops=True
    )
