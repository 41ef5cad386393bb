"""How near each box comes to each class."""

import jax.numpy as jnp
from jaxtyping import Array

from jaxdet._arrays.batching import take
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import masked
from jaxdet._arrays.sparse import for_rows
from jaxdet.boxes.overlap import iou_matrix
from jaxdet.matchers.assignment import match_images
from jaxdet.matchers.bidding import objects_at_once
from jaxdet.structures.candidates import Candidates
from jaxdet.structures.truth import GroundTruth
from jaxdet.typing import Boxes, Scores


@compiled
def class_overlaps(boxes: Boxes, truth: GroundTruth, *, classes: int) -> Scores:
    """Each box's highest IoU with any object of each class, crowds included. No gradient passes.

    >>> truth = jaxdet.GroundTruth.from_lists([[[0, 0, 2, 2]]], [[1]])
    >>> jaxdet.class_overlaps([[0, 0, 2, 1]], truth, classes=2).tolist()
    [[[0.0, 0.5]]]
    """
    check_at_least(1, classes=classes)

    def one_image(candidates: Candidates, truth: GroundTruth) -> Array:
        places = candidates.eligible().places

        def raise_to(slots: Array, real: Array, best: Array) -> Array:
            objects = take(truth, slots)
            return best.at[masked(objects.labels, real, classes)].max(iou_matrix(objects.boxes, places), mode="drop")

        start = jnp.zeros((classes, len(places)), places.dtype)
        return for_rows(truth.mask, objects_at_once(len(places)), raise_to, start, data=(places, truth))

    return match_images(one_image, Candidates(boxes=boxes), truth).mT
