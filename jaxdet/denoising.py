"""Noisy copies of the objects, which a DETR's decoder learns to restore."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.annotations import ImageSize, Scalar
from jaxdet._arrays.batching import per_image, take
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import count, indices, masked, true_first
from jaxdet._arrays.random import Keys, image_keys
from jaxdet._arrays.record import Record
from jaxdet.boxes.formats import convert_boxes
from jaxdet.boxes.geometry import normalize_boxes
from jaxdet.matchers.assignment import Assignment
from jaxdet.structures.indexing import ByImage
from jaxdet.structures.truth import GroundTruth

_MARGIN = 1e-5  # From 0 and 1, so that a box's logits are finite.


class Denoising(Record, ByImage):
    """Q queries to put before the decoder's own N, and what they should learn.

    Attributes:
        labels: `[..., Q]`, in `0..C-1`, to embed as the queries' content.
        boxes: `[..., Q, 4]`, `(cx, cy, w, h)` strictly inside 0..1.
        assignment: to give a loss as its `matcher`. A query that is left over is ignored.
        attention_mask: `[..., Q+N, Q+N]`, true where the row's query may attend to the column's. Each group sees itself
            and the decoder's own queries, which see only one another. No row is all false.
    """

    labels: Int[Array, "*#batch Q"]
    boxes: Float[Array, "*#batch Q 4"]
    assignment: Assignment
    attention_mask: Bool[Array, "*#batch all all"]


@compiled
def denoising_queries(
    key: Keys,
    truth: GroundTruth,
    *,
    image_size: ImageSize,
    classes: int,
    queries: int = 200,
    own_queries: int = 0,
    label_noise: Scalar = 0.25,
    box_noise: Scalar = 1.0,
) -> Denoising:
    """DINO's contrastive groups (Zhang et al. 2023): in each, a near copy of every object and then a far one.

    A near copy's corners move by 0 to 1 half-sides, and it learns its object. A far copy's move by 1 to 2, and it
    learns background. Each image has as many groups as its real objects allow, so with 7 objects 196 of 200 queries are
    used. One with more than Q/2 objects has one group, of a random run of them. Crowds and objects with no area are not
    copied. No gradient passes.

    Args:
        key: one, or one for each image.
        truth: boxes in the unit of `image_size`.
        image_size: `(height, width)`, or `[..., 2]`.
        classes: C.
        queries: Q.
        own_queries: N, how many of the decoder's own follow these in `attention_mask`.
        label_noise: the share of labels that are drawn again, from all classes alike.
        box_noise: multiplies the corners' moves.

    >>> truth = jaxdet.GroundTruth.from_lists([[[0, 0, 4, 4], [4, 4, 8, 8]]], [[0, 1]])
    >>> noisy = jaxdet.denoising_queries(jax.random.key(0), truth, image_size=(8, 8), classes=2, queries=9)
    >>> noisy.assignment.positive.astype(int).tolist(), noisy.assignment.negative.astype(int).tolist()
    ([[1, 1, 0, 0, 1, 1, 0, 0, 0]], [[0, 0, 1, 1, 0, 0, 1, 1, 0]])
    """
    check_at_least(1, classes=classes)
    check_at_least(2, queries=queries)
    check_at_least(0, own_queries=own_queries)

    def one_image(key: Array, boxes: Array, labels: Array, learnable: Array) -> Denoising:
        keys, place, objects = jax.random.split(key, 3), indices(queries), count(learnable)
        copied = objects.clip(1, queries // 2)
        group, is_far = place // (2 * copied), place // copied % 2 == 1
        used = (objects > 0) & (group < queries // (2 * copied))
        first = masked(jax.random.randint(keys[0], (), 0, objects, jnp.int32), objects > copied)
        slots = take(true_first(learnable), (first + place % copied) % jnp.maximum(objects, 1))
        labels = _relabelled(keys[1], take(labels, slots), classes, label_noise)
        boxes = _shaken(keys[2], masked(take(boxes, slots), used), is_far, box_noise)
        assignment = Assignment.from_index(slots, used & ~is_far, negative=used, quality=jnp.ones(queries, boxes.dtype))

        # A query that is left over is a group of its own, and the decoder's own are group -1.
        groups = jnp.concatenate([jnp.where(used, group, queries + place), jnp.full(own_queries, -1, jnp.int32)])
        allowed = (groups[:, None] == groups[None]) | (groups[None] == -1)
        return Denoising(masked(labels, used), masked(boxes, used, 0.5), assignment, allowed)

    boxes = jax.lax.stop_gradient(normalize_boxes(truth.boxes, image_size))
    batch = jnp.broadcast_shapes(boxes.shape[:-2], truth.labels.shape[:-1], truth.learnable.shape[:-1])
    return per_image(one_image, len(batch), image_keys(key, batch), boxes, truth.labels, truth.learnable)


def _relabelled(key: Array, labels: Int[Array, " Q"], classes: int, share: Scalar) -> Int[Array, " Q"]:
    which, what = jax.random.split(key)
    again = jax.random.uniform(which, labels.shape, jnp.result_type(share)) < share
    return jnp.where(again, jax.random.randint(what, labels.shape, 0, classes, jnp.int32), labels)


def _shaken(key: Array, corners: Float[Array, "Q 4"], is_far: Bool[Array, " Q"], scale: Scalar) -> Float[Array, "Q 4"]:
    draws = jax.random.uniform(key, corners.shape, corners.dtype, -1, 1)
    moves = jnp.where(is_far[:, None], draws + jnp.copysign(1, draws), draws)
    corners += scale * moves * jnp.tile(corners[:, 2:] - corners[:, :2], (1, 2)) / 2
    return convert_boxes(corners.clip(0, 1), "xyxy", "cxcywh").clip(_MARGIN, 1 - _MARGIN)
