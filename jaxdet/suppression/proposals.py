"""From the outputs of a region proposal network to its proposals."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdet._arrays.batching import per_image, take
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import count, masked
from jaxdet._arrays.ranking import ranking_key, top_k
from jaxdet.boxes.geometry import clip_boxes, sides
from jaxdet.coders import Coder, DeltaCoder
from jaxdet.structures.candidates import Anchors, as_anchors
from jaxdet.structures.detections import Detections
from jaxdet.suppression.nms import nms
from jaxdet.typing import AnyAnchors, CandidateMask, Column, Deltas, ImageSize, Scalar


@compiled
def rpn_proposals(
    logits: Column,
    deltas: Deltas,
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
        logits: `[..., N]` or `[..., N, 1]`.
        deltas: `[..., N, 4]`.
        anchors: those of `rpn_loss`. Bare anchors are one level.
        image_size: `(height, width)`, or `[..., 2]`.
        coder: what `deltas` mean.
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

    inputs = jax.lax.stop_gradient(
        (logits[..., 0] if logits.ndim == deltas.ndim else logits, deltas, as_anchors(anchors), image_size, mask)
    )
    return jax.lax.stop_gradient(per_image(one_image, deltas.ndim - 2, *inputs, loops=True))
