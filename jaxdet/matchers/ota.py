"""Optimal transport assignment, and YOLOX's simplification of it.

Both give an object as many positives as its best IoUs add up to, from among the candidates round its centre. They read
`anchors` from a generator, `boxes` and `scores`.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.batching import take
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import argmax, count, indices, masked, one_hot, safe_divide, top_k
from jaxdet._arrays.record import Record
from jaxdet.boxes.geometry import centres
from jaxdet.boxes.overlap import iou
from jaxdet.matchers.costs import FocalCost, surprise
from jaxdet.solvers.sinkhorn import sinkhorn
from jaxdet.structures.assignment import Assignment, conclude, match_images
from jaxdet.structures.bidding import spread
from jaxdet.structures.candidates import Candidates
from jaxdet.structures.truth import GroundTruth


class SimOTAMatcher(Record):
    """Each object takes its cheapest candidates, and the cheapest claim wins a contested one (Ge et al. 2021, YOLOX).

    The cost is the class cross-entropy plus `iou_weight · −log IoU`. `quality` is the IoU.

    Attributes:
        region: the side, in cells of each level, of the square round the object's centre.
        k: how many of the best IoUs add up to the number of positives, which is at least 1.
        iou_weight: the paper's λ.
    """

    region: int = 3
    k: int = 10
    iou_weight: Scalar = 3.0

    @compiled
    def __call__(self, candidates: Candidates, truth: GroundTruth) -> Assignment:
        _check(self, candidates)
        assignment = Assignment.from_claims(self._claim, candidates, truth)
        overlap = jax.lax.stop_gradient(iou(candidates.need("boxes", self), assignment.gather(truth).boxes))
        return assignment.replace(quality=masked(overlap, assignment.positive))

    def _claim(self, candidates: Candidates, one: GroundTruth) -> tuple[Array, Array]:
        index, found, overlap, wanted = _shortlist(self, candidates, one)
        classes = candidates.need("scores", self).shape[-1]
        p = candidates.class_scores(indices(classes)[None], self, index[:, None])
        class_cost = surprise(jnp.where(one_hot(one.labels, classes)[None], p, 1 - p)).sum(1)
        cost = class_cost + self.iou_weight * surprise(overlap)
        best, places = top_k(masked(-cost, found & ~jnp.isnan(cost), -jnp.inf), min(self.k, len(index)))
        return spread(candidates, take(index, places), indices(len(best)) < wanted, best)


class OTAMatcher(Record):
    """Objects and background supply labels, and `sinkhorn` ships them at the least cost (Ge et al. 2021, OTA).

    The cost is the focal loss plus `iou_weight · −log IoU`, and each candidate goes to its largest supplier. As in the
    released code, each supplier's shares are first scaled to a largest of 1, so that an object spread thin is not lost.
    Outside an object's region the cost is infinite, where the paper's is a large constant. It builds the M×N matrix.

    Attributes:
        region: the side, in cells of each level, of the square round the object's centre.
        k: how many of the best IoUs add up to an object's supply, which is at least 1.
        iou_weight: the paper's α.
        temperature: for `sinkhorn`, and so `iterations`.
    """

    region: int = 5
    k: int = 20
    iou_weight: Scalar = 1.5
    temperature: Scalar = 0.1
    iterations: int = 50

    @compiled
    def __call__(self, candidates: Candidates, truth: GroundTruth) -> Assignment:
        _check(self, candidates)
        return match_images(self._one_image, candidates, truth)

    def _one_image(self, candidates: Candidates, truth: GroundTruth) -> Assignment:
        def offer(one: GroundTruth) -> tuple[Array, Array]:
            index, found, overlap, wanted = _shortlist(self, candidates, one)
            return -spread(candidates, index, found, -self.iou_weight * surprise(overlap))[1], wanted

        # Costs are over and above the background's, which is then the free surplus that `sinkhorn` adds itself.
        box_cost, supply = jax.vmap(offer)(truth)
        cost = box_cost + FocalCost(1.0)(candidates, truth)
        settings = {"row_mask": truth.learnable, "row_marginals": supply}
        plan = sinkhorn(cost, temperature=self.temperature, iterations=self.iterations, **settings)
        shares = jnp.concatenate([jnp.maximum(1 - plan.sum(0, keepdims=True), 0), plan])
        supplier = argmax(safe_divide(shares, shares.max(1, keepdims=True, initial=0)), 0)
        return conclude(supplier - 1, supplier > 0, candidates, truth)


def _check(matcher: SimOTAMatcher | OTAMatcher, candidates: Candidates) -> None:
    check_at_least(1, region=matcher.region, k=matcher.k)
    for field in "anchors.strides", "anchors.grid_sizes", "boxes", "scores":
        candidates.need(field, matcher)


def _shortlist(matcher: SimOTAMatcher | OTAMatcher, candidates: Candidates, one: GroundTruth) -> tuple[Array, ...]:
    """The candidates in an object's region, which of those slots are filled, their IoUs, and how many it should get."""
    index, found = _region(candidates, one.boxes, matcher.region)
    overlap = iou(take(candidates.need("boxes", matcher), index), one.boxes)
    found &= ~jnp.isnan(overlap)
    wanted = top_k(masked(overlap, found), min(matcher.k, len(index)))[0].sum().astype(jnp.int32)
    return index, found, overlap, jnp.minimum(jnp.maximum(wanted, 1), count(found))


def _region(candidates: Candidates, box: Array, side: int) -> tuple[Array, Array]:
    """The candidates in the `side` × `side` cells nearest the box's centre on each level, and which are on the grid."""
    anchors: Any = candidates.anchors
    index, found = [], []
    for level, (rows, columns) in zip(anchors.levels(), anchors.grid_sizes, strict=True):
        per_cell = (level.stop - level.start) // max(rows * columns, 1)
        down, across, place = np.indices((side, side, per_cell), np.int32).reshape(3, -1)
        origin, stride = take((anchors.boxes, anchors.strides), jnp.int32(level.start))
        left, top = (
            jnp.floor((own - first) / stride + 1 - side / 2).clip(-side, 2**20).astype(jnp.int32)
            for own, first in zip(centres(box), centres(origin), strict=True)
        )
        row, column = top + down, left + across
        found.append((row >= 0) & (row < rows) & (column >= 0) & (column < columns))
        index.append(masked(level.start + (row * columns + column) * per_cell + place, found[-1]))
    return jnp.concatenate(index), jnp.concatenate(found) & take(candidates.usable, jnp.concatenate(index))
