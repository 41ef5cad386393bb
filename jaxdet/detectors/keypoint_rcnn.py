"""Mask R-CNN's keypoint head (He et al. 2017): for each keypoint, a softmax over the cells of a RoI's heatmap."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet import Assignment, Candidates, GroundTruth, Loss, Target, Term, compiled, supervise
from jaxdet.typing import Boxes, CandidateMask, ImageWeights, Scalar, SoftmaxWeights, Uncast


@compiled
def keypoint_rcnn_targets(
    keypoints: Float[Array, "*#batch K 3"], rois: Float[Array, "*#batch 4"], *, heatmap_size: tuple[int, int] = (56, 56)
) -> tuple[Int[Array, "*batch K"], Bool[Array, "*batch K"]]:
    """Each keypoint's cell, counted along the rows, and whether it has one: it is labelled, and in or on the RoI.

    Args:
        keypoints: `[..., K, 3]`, those of each RoI's object, as `assignment.gather(truth).keypoints` has them.
        rois: `[..., 4]`.
        heatmap_size: `(h, w)`.

    >>> cells, valid = jaxdet.keypoint_rcnn_targets([[3, 3, 2], [9, 3, 2]], [0, 0, 4, 4], heatmap_size=(2, 2))
    >>> cells.tolist(), valid.tolist()
    ([3, 0], [True, False])
    """

    def along(axis: int, cells: int) -> tuple[Array, Array]:
        place, low, high = keypoints[..., axis], rois[..., axis, None], rois[..., axis + 2, None]
        cell = jnp.floor((place - low) * (cells / (high - low).clip(1e-12))).clip(0, cells - 1)
        return cell.astype(jnp.int32), (low <= place) & (place <= high) & (low < high)

    (row, down), (column, across) = along(1, heatmap_size[0]), along(0, heatmap_size[1])
    valid = down & across & (keypoints[..., 2] > 0)
    return jnp.where(valid, row * heatmap_size[1] + column, 0), valid


@compiled
def keypoint_rcnn_loss(
    logits: Uncast[Float[Array, "*#batch N h w keypoints"]],
    rois: Boxes,
    truth: GroundTruth,
    *,
    assignment: Assignment,
    keypoints_weight: Scalar = 1.0,
    mask: CandidateMask = None,
    class_weights: SoftmaxWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """The mean of `−log softmax(heatmap)[cell]` over the keypoints that have a cell: the term `keypoints`.

    Args:
        logits: `[..., N, h, w, K]`.
        rois: `[..., N, 4]`, from `sample_rois`. The positives come first, so the head need run only on the first few.
        truth: with `keypoints`.
        assignment: from `sample_rois`, for the same RoIs.
        keypoints_weight: the weight of `keypoints`.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`, a weight for the objects of each class. The background's has no effect.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """
    candidates = Candidates(boxes=rois, mask=mask)
    matched = supervise(assignment, candidates, truth, class_weights=class_weights, image_weights=image_weights)

    def terms(target: Target, logits: Array) -> tuple[Array, Array]:
        height, width, _ = logits.shape
        cells, valid = keypoint_rcnn_targets(target.keypoints, target.anchor.boxes, heatmap_size=(height, width))
        chosen = jnp.take_along_axis(jax.lax.collapse(logits, 0, 2), cells[None], 0, mode="clip")[0]
        valid = valid.astype(logits.dtype)
        return target.weight * (valid * (_log_total(logits) - chosen)).sum(), valid.sum()

    # Most of the RoIs that this head runs on are positives, so running them all is quicker than picking those out.
    return matched.loss(keypoints=Term(*matched.over_candidates(terms, logits), keypoints_weight))


@compiled
def keypoint_rcnn_decode(logits: Float[Array, "*#batch N h w K"], boxes: Boxes) -> Float[Array, "*batch N K 3"]:
    """Detections' keypoints: each heatmap's peak in the unit of its box, and that cell's probability.

    A parabola through the peak and its neighbours places the point within its cell.

    Args:
        logits: the head's, when it is run on `boxes`.
        boxes: `[..., N, 4]`, the detections'.
    """
    *_, height, width, _ = logits.shape
    flat = jax.lax.collapse(logits, -3, -1)
    peak = jax.lax.argmax(flat, flat.ndim - 2, jnp.int32)

    def at(cell: Array) -> Array:
        return jnp.take_along_axis(flat, cell[..., None, :], -2, mode="clip")[..., 0, :]

    def along(axis: int, cell: Array, cells: int, step: int) -> Array:
        rise, fall = at(peak) - at(peak - step), at(peak) - at(peak + step)
        curved = (cell > 0) & (cell < cells - 1) & (rise + fall > 0)
        shift = jnp.where(curved, rise - fall, 0) / jnp.where(curved, 2 * (rise + fall), 1)
        low, high = boxes[..., axis, None], boxes[..., axis + 2, None]
        return low + (high - low) * (cell.astype(shift.dtype) + 0.5 + shift) / cells

    x, y = along(0, peak % width, width, 1), along(1, peak // width, height, width)
    return jnp.stack(jnp.broadcast_arrays(x, y, jnp.exp(at(peak) - _log_total(logits))), -1)


def _log_total(logits: Float[Array, "*batch h w K"]) -> Float[Array, "*batch K"]:
    """`logsumexp` over the cells. Going down the columns first keeps the short last axis out of the large pass."""
    return jax.nn.logsumexp(jax.nn.logsumexp(logits, -3), -2)
