"""Greedy non-maximum suppression."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.batching import per_image
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import indices
from jaxdet._arrays.ranking import ranking_key
from jaxdet.boxes.geometry import has_nan
from jaxdet.structures.detections import Selection
from jaxdet.suppression.greedy import Kept, Pool, suppress
from jaxdet.typing import AnyBoxes


@compiled
def nms(
    boxes: AnyBoxes,
    scores: Float[Array, "*#batch N"],
    *,
    iou_threshold: Scalar = 0.5,
    labels: Int[Array, "*#batch N"] | None = None,
    mask: Bool[Array, "*#batch N"] | None = None,
    score_threshold: Scalar | None = None,
    max_outputs: int | None = None,
) -> Selection:
    """Exact greedy NMS: go down the scores, and keep each box that no kept box overlaps.

    Equal scores go to the lower index. A box with a NaN in it or in its score is dropped. Time is at most
    N × (boxes kept), and memory is linear.

    Args:
        boxes: `[..., N, 4]`, or rotated.
        scores: `[..., N]`, of any sign.
        iou_threshold: a box is suppressed where the IoU is above (`>`) this.
        labels: `[..., N]`. If given, only boxes of one label suppress each other.
        mask: `[..., N]`, false for padding.
        score_threshold: a box takes part where its score is at least (`>=`) this.
        max_outputs: K, the number of slots; N by default. A small K also ends the work early.

    Returns:
        The kept boxes, best first.

    >>> boxes = jnp.array([[0, 0, 2, 2], [0.2, 0.2, 2.2, 2.2], [3, 0, 5, 2]])
    >>> kept = jaxdet.nms(boxes, jnp.array([0.8, 0.9, 0.4]))
    >>> kept.index[kept.mask]
    Array([1, 2], dtype=int32)
    """
    check_at_least(0, max_outputs=max_outputs)
    n = scores.shape[-1]
    eligible = ~has_nan(boxes) & (scores >= (-jnp.inf if score_threshold is None else score_threshold))
    keys = ranking_key(scores, eligible if mask is None else eligible & mask)

    def one_image(pool: Pool, keys: Array, iou_threshold: Array) -> Selection:
        kept = Kept.none(n if max_outputs is None else max_outputs)
        return suppress(pool, keys, indices(n), iou_threshold, kept).selection()

    inputs = jax.lax.stop_gradient((Pool(boxes, labels), keys, iou_threshold))
    return per_image(one_image, scores.ndim - 1, *inputs, loops=True)
