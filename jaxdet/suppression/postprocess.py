"""From a detector's dense boxes and class scores to its detections."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.annotations import ImageSize, Scalar
from jaxdet._arrays.batching import per_image, take
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled_with
from jaxdet._arrays.loops import while_loop
from jaxdet._arrays.numerics import count, indices, is_label, masked
from jaxdet._arrays.platform import by_platform
from jaxdet._arrays.ranking import ranking_key, top_k
from jaxdet._cpu.selection import argmax
from jaxdet.boxes.geometry import clip_boxes, has_nan
from jaxdet.boxes.rotated import RotatedBoxes
from jaxdet.structures.detections import Detections, Selection
from jaxdet.suppression.greedy import Kept, Pool, pool_size, suppress
from jaxdet.typing import AnyBoxes


def _box_layout(arguments: dict[str, Any]) -> dict[str, Any]:
    return {"boxes": Float[Array, "*#batch N C 4"] | RotatedBoxes} if arguments["per_class_boxes"] else {}


@compiled_with(_box_layout)
def postprocess(
    boxes: AnyBoxes,
    scores: Float[Array, "*#batch N C"],
    *,
    score_threshold: Scalar | None = 0.05,
    iou_threshold: Scalar | None = 0.5,
    max_detections: int = 100,
    class_aware: bool = True,
    multi_label: bool = True,
    per_class_boxes: bool = False,
    mask: Bool[Array, "*#batch N"] | None = None,
    image_size: ImageSize | None = None,
    max_candidates: int | None = None,
) -> Detections:
    """Threshold, suppress and cap, with the result of greedy NMS over every (box, class) pair.

    Pairs are read best first and only as far as needed, so exactness needs no cut before NMS. Equal scores go to the
    lower box, then the lower class. NaN boxes and scores are dropped. Gradients reach the boxes and scores kept.

    Args:
        boxes: `[..., N, 4]`, or `[..., N, C, 4]` with `per_class_boxes`. They may be rotated.
        scores: `[..., N, C]`, with no background column.
        score_threshold: a pair takes part where its score is at least (`>=`) this.
        iou_threshold: a pair is suppressed where the IoU is above (`>`) this. `None`: no NMS.
        max_detections: K, the number of slots.
        class_aware: whether only boxes of one class suppress each other.
        multi_label: whether a box may be detected under several classes, or under its best alone.
        per_class_boxes: whether each class has a box of its own.
        mask: `[..., N]`, false for padding.
        image_size: if given, boxes are clipped to it before NMS. Rotated boxes cannot be, and stay whole.
        max_candidates: if given, only so many of the best pairs enter NMS. A cut sets `truncated`.

    >>> boxes = jnp.array([[0, 0, 2, 2], [0.2, 0.2, 2.2, 2.2]])
    >>> found = jaxdet.postprocess(boxes, jnp.array([[0.9, 0.0], [0.8, 0.7]]))
    >>> found.index[found.mask], found.labels[found.mask]
    (Array([0, 1], dtype=int32), Array([0, 1], dtype=int32))
    """
    check_at_least(0, max_detections=max_detections, max_candidates=max_candidates)
    n, classes = scores.shape[-2:]
    if n * classes >= 2**31:
        raise ValueError(f"scores: expected fewer than 2**31 an image, got {scores.shape}")

    boxes = boxes if per_class_boxes else boxes[..., None, :]
    if image_size is not None and not isinstance(boxes, RotatedBoxes):
        boxes = clip_boxes(boxes, jnp.expand_dims(jnp.asarray(image_size), -2))

    def select(boxes: Array, scores: Array, mask: Array | None, floor: Array, iou_threshold: Array | None) -> Selection:
        keys = masked(ranking_key(scores, (scores >= floor) & ~has_nan(boxes)), mask, -jnp.inf)
        if not multi_label:
            keys = masked(keys, is_label(argmax(keys), classes), -jnp.inf)
        return _select(boxes, keys, iou_threshold, max_detections, class_aware, max_candidates)

    def gather(boxes: Array, scores: Array, kept: Selection) -> Detections:
        index, labels = jnp.divmod(kept.index, max(classes, 1))
        boxes, scores = _boxes_of(kept.index, boxes, classes), take(scores.ravel(), kept.index)
        boxes, scores = masked(boxes, kept.mask), masked(scores, kept.mask)
        return Detections(boxes, scores, labels, kept.mask, index=index, truncated=kept.truncated)

    rank, floor = scores.ndim - 2, -jnp.inf if score_threshold is None else score_threshold
    kept = per_image(select, rank, *jax.lax.stop_gradient((boxes, scores, mask, floor, iou_threshold)), loops=True)
    return per_image(gather, rank, boxes, scores, kept)


def _boxes_of(ids: Int[Array, " T"], boxes: Float[Array, "N columns 4"], classes: int) -> Float[Array, "T 4"]:
    """A pair's id is `box · C + class`."""
    rows = jax.tree.map(lambda array: jax.lax.collapse(array, 0, 2), boxes)
    return take(rows, ids if boxes.shape[1] == classes else ids // max(classes, 1))


class _Cursor(NamedTuple):
    """How far the pairs have been read: how many, the last one's key and id, and the best key each box has left."""

    read: Int[Array, ""]
    key: Float[Array, ""]
    id: Int[Array, ""]
    best_left: Float[Array, " N"]


def _next_best(keys: Float[Array, "N C"], cursor: _Cursor, width: int) -> tuple[Array, Array, _Cursor]:
    """The keys and ids of the next `width` pairs. They lie in the best `width` boxes, so no other row is read."""
    n, classes = keys.shape
    rows = jnp.sort(top_k(cursor.best_left, min(width, n))[1], stable=False)
    ids, keys = rows[:, None] * classes + indices(classes)[None], take(keys, rows)

    def after(key: Array, id: Array) -> Array:
        return masked(keys, (keys < key) | ((keys == key) & (ids > id)), -jnp.inf)

    best, places = top_k(after(cursor.key, cursor.id).ravel(), width)
    chosen = take(rows, places // classes) * classes + places % classes
    best_left = cursor.best_left.at[rows].set(after(best[-1], chosen[-1]).max(1))
    return best, chosen, _Cursor(cursor.read + width, best[-1], chosen[-1], best_left)


def _select(
    boxes: Float[Array, "N columns 4"],
    keys: Float[Array, "N C"],
    iou_threshold: Array | None,
    slots: int,
    class_aware: bool,
    max_candidates: int | None,
) -> Selection:
    """The ids of one image's pairs to keep: NMS over one pool of the next best after another."""
    classes, cut = keys.shape[1], keys.size if max_candidates is None else min(max_candidates, keys.size)
    if keys.size == 0:
        return Kept.none(slots).selection()
    width = min(slots + 1 if iou_threshold is None else by_platform(cpu=256, accelerator=pool_size(slots)), keys.size)

    def pool_of(ids: Array) -> Pool:
        return Pool(_boxes_of(ids, boxes, classes), ids % classes if class_aware else None)

    def unfinished(state: tuple[_Cursor, Kept]) -> Array:
        cursor, kept = state
        return (cursor.best_left.max() > -jnp.inf) & (cursor.read < cut) & ~kept.overflows

    def next_pool(state: tuple[_Cursor, Kept]) -> tuple[_Cursor, Kept]:
        before, kept = state
        best, ids, cursor = _next_best(keys, before, width)
        best = masked(best, before.read + indices(width) < cut, -jnp.inf)
        if iou_threshold is None:
            return cursor, kept.plus(ids, best > -jnp.inf)
        struck = pool_of(kept.ids).only(kept.mask).suppresses(pool_of(ids), iou_threshold).any(0) & (kept.found > 0)
        return cursor, suppress(pool_of(ids), masked(best, ~struck, -jnp.inf), ids, iou_threshold, kept)

    start = _Cursor(jnp.int32(0), jnp.array(jnp.inf, keys.dtype), jnp.int32(-1), keys.max(1)), Kept.none(slots)
    kept = while_loop(unfinished, next_pool, start, data=(boxes, keys, iou_threshold))[1].selection()
    if max_candidates is None:
        return kept
    return kept.replace(truncated=kept.truncated | (count(keys.ravel() > -jnp.inf) > cut))
