"""Merging the detections of several models."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Real

from jaxdet._arrays.annotations import Scalar, Secondary
from jaxdet._arrays.batching import per_image, take
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.loops import while_loop
from jaxdet._arrays.numerics import count, indices, masked, safe_divide
from jaxdet._arrays.ranking import top_k
from jaxdet._cpu.selection import argmax
from jaxdet.boxes.geometry import box_area
from jaxdet.structures.detections import Detections
from jaxdet.suppression.greedy import Pool


@compiled
def weighted_boxes_fusion(
    boxes: Float[Array, "*#batch models N 4"],
    scores: Float[Array, "*#batch models N"],
    labels: Int[Array, "*#batch models N"],
    *,
    mask: Bool[Array, "*#batch models N"] | None = None,
    weights: Secondary[Real[Array, "*#batch models"]] | None = None,
    iou_threshold: Scalar = 0.55,
    score_threshold: Scalar = 0.0,
    max_outputs: int | None = None,
) -> Detections:
    """Weighted boxes fusion (Solovyev et al. 2021).

    Best first, each box joins the cluster of its label that it overlaps most, or starts one. A cluster's box is the
    mean of its members by score. Its score is their mean, times `min(members, models) / Σ weights`. Time is quadratic.

    Args:
        boxes: `[..., models, N, 4]`, in any unit. Those with no area are dropped, and so are scores of 0 or less.
        scores: `[..., models, N]`.
        labels: `[..., models, N]`.
        mask: `[..., models, N]`, false for padding.
        weights: `[..., models]`, which multiply each model's scores.
        iou_threshold: a box joins where the IoU is above (`>`) this.
        score_threshold: a box takes part where its own score is at least (`>=`) this.
        max_outputs: K; models × N by default.

    Returns:
        Best first. `index` is the cluster's best member, as `model · N + slot`.
    """
    check_at_least(0, max_outputs=max_outputs)
    models, n = scores.shape[-2:]
    size = models * n

    def one_image(boxes: Array, scores: Array, labels: Array, mask: Array | None, weights: Array | None) -> Detections:
        weights = jnp.ones(models, scores.dtype) if weights is None else weights
        real = masked((scores >= score_threshold) & (scores * weights[:, None] > 0) & (box_area(boxes) > 0), mask)
        boxes, scores = masked(boxes, real).reshape(size, 4), (masked(scores, real) * weights[:, None]).ravel()
        leader = _leaders(*jax.lax.stop_gradient((Pool(boxes, labels.ravel()), scores, jnp.asarray(iou_threshold))))

        sums, mass, members = (
            jax.ops.segment_sum(x, leader, size)
            for x in (boxes * scores[:, None], scores, real.ravel().astype(scores.dtype))
        )
        fused = safe_divide(mass * jnp.minimum(members, models), members * weights.sum())
        slot = indices(size if max_outputs is None else max_outputs)
        used = slot < count(members > 0)
        index = masked(take(top_k(jax.lax.stop_gradient(fused), min(len(slot), size))[1], slot), used)
        boxes, scores, labels = (
            masked(leaf, used) for leaf in take((safe_divide(sums, mass[:, None]), fused, labels.ravel()), index)
        )
        return Detections(boxes, scores, labels, used, index=index, truncated=count(members > 0) > len(slot))

    return per_image(one_image, scores.ndim - 2, boxes, scores, labels, mask, weights, loops=True)


def _leaders(pool: Pool, scores: Float[Array, " n"], iou_threshold: Array) -> Int[Array, " n"]:
    """For each box, the one that started its cluster. A cluster is kept in its leader's slot."""
    if not len(scores):
        return indices(0)
    order = top_k(scores, len(scores))[1]

    def place(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        turn, fused, mass, leader = state
        box = take(order, turn[None])
        overlap = take(pool, box).overlaps(pool._replace(boxes=fused))[0]
        cluster = jnp.where(overlap.max(initial=0) > jnp.maximum(iou_threshold, 0), argmax(overlap), box)
        own, before = take(scores, box)[:, None], take(mass, cluster)[:, None]
        mean = safe_divide(take(fused, cluster) * before + take(pool.boxes, box) * own, before + own)
        box, cluster = (jnp.where(turn < real, slot, len(scores)) for slot in (box, cluster))  # Or it is dropped.
        return turn + 1, fused.at[cluster].set(mean), mass.at[cluster].add(own[0]), leader.at[box].set(cluster)

    real, start = count(scores > 0), (jnp.zeros_like(pool.boxes), jnp.zeros_like(scores), indices(len(scores)))
    data = pool, scores, iou_threshold
    return while_loop(lambda state: state[0] < real, place, (jnp.int32(0), *start), data=data, steps=32)[3]
