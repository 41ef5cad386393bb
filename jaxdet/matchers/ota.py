"""Optimal transport assignment, and YOLOX's simplification of it.

Both give an object as many positives as its best IoUs add up to, from among the candidates round its centre. They read
`anchors` from a generator, `boxes` and `scores`.
"""

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.batching import take
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import count, exact_divide, indices, is_label, masked, safe_divide
from jaxdet._arrays.ranking import top_k
from jaxdet._arrays.record import Record
from jaxdet._arrays.sparse import on_fewer_rows
from jaxdet._cpu.selection import argmax
from jaxdet.boxes.geometry import centres, holds, upright
from jaxdet.boxes.overlap import iou
from jaxdet.matchers.assignment import Assignment, conclude, match_images
from jaxdet.matchers.bidding import highest_offers, of_winners, offers, won
from jaxdet.matchers.costs import FocalCost, surprise
from jaxdet.solvers.sinkhorn import sinkhorn
from jaxdet.structures.candidates import Candidates
from jaxdet.structures.truth import GroundTruth


class SimOTAMatcher(Record):
    """Each object takes its cheapest candidates, and the cheapest claim wins a contested one (Ge et al. 2021, YOLOX).

    The cost is the class cross-entropy plus `iou_weight · −log IoU`. `quality` is the IoU.

    An object's number of positives follows from the IoUs in its own region. The released code also counts those in
    other objects' regions, which needs every object set against every other's candidates.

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
        return match_images(self._one_image, candidates, truth)

    def _one_image(self, candidates: Candidates, truth: GroundTruth) -> Assignment:
        def offer(one: GroundTruth) -> tuple[Array, Array, Array]:
            index, found = _region(candidates, one.boxes, self.region)
            found, overlap, wanted = _shortlist(self, candidates, one, index, found)
            p = candidates.scores_at(index, self)
            class_cost = surprise(jnp.where(is_label(one.labels, p.shape[1])[None], p, 1 - p)).sum(1)
            cost = class_cost + self.iou_weight * surprise(overlap)
            best, places = top_k(masked(-cost, found & ~jnp.isnan(cost), -jnp.inf), min(self.k, len(index)))
            return take(index, places), masked(best, indices(len(best)) < wanted, -jnp.inf), take(overlap, places)

        n = len(candidates.places)
        index, priority, overlap = offers(offer, candidates, truth, reads=_region_size(self, candidates))
        slot, positive = highest_offers(index, priority, truth.learnable, n)
        quality = of_winners(overlap, index, won(index, priority, truth.learnable, slot), n)
        return conclude(slot, positive, candidates, truth).replace(quality=quality)


class OTAMatcher(Record):
    """Objects and background supply labels, and `sinkhorn` ships them at the least cost (Ge et al. 2021, OTA).

    The cost is the focal loss plus `iou_weight · −log IoU`, and each candidate goes to its largest supplier. As in the
    released code, each supplier's shares are first scaled to a largest of 1, so that an object spread thin is not lost.
    A positive lies inside its object and in its region; an object with no such candidate supplies one label to its
    region. Elsewhere the cost is infinite, where the released code's is a large constant.

    It builds a matrix of the real objects against the candidates.

    Attributes:
        region: the side, in cells of each level, of the square round the object's centre.
        k: how many of the best IoUs add up to an object's supply, which is at least 1.
        iou_weight: the paper's α.
        temperature: that of `sinkhorn`.
        iterations: those of `sinkhorn`.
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
        def offer(one: GroundTruth) -> tuple[Array, Array, Array]:
            """Costs are over and above the background's, which is then the free surplus that `sinkhorn` adds itself."""
            index, near = _region(candidates, one.boxes, self.region)
            inside = near & holds(one.boxes, *centres(take(candidates.places, index)))
            found, overlap, wanted = _shortlist(self, candidates, one, index, jnp.where(inside.any(), inside, near))
            wanted = jnp.where(inside.any(), wanted, jnp.minimum(wanted, 1))
            p = candidates.class_scores(one.labels, self, index)
            cost = FocalCost(1.0).of(p) + self.iou_weight * surprise(overlap)
            return index, masked(cost, found & ~jnp.isnan(cost), jnp.inf), wanted

        def transport(slots: Array) -> Array:
            """The slot that supplies each column, or -1."""
            rows, width = indices(len(slots)), min(len(slots) * index.shape[1], len(reached))
            real = rows < count(truth.learnable)
            matrix = jnp.full((len(slots), width), jnp.inf, cost.dtype)
            matrix = matrix.at[rows[:, None], take(column, take(index, slots))].min(take(cost, slots), mode="drop")
            solve = partial(sinkhorn, temperature=self.temperature, iterations=self.iterations)
            plan = solve(matrix, row_mask=real, row_marginals=take(supply, slots))
            shares = jnp.concatenate([jnp.maximum(1 - plan.sum(0, keepdims=True), 0), plan])
            peaks = shares.max(1, initial=0).at[0].max((~reached).any().astype(cost.dtype))
            supplier = argmax(safe_divide(shares, peaks[:, None]), 0)
            return masked(take(masked(take(slots, supplier - 1), supplier > 0, -1), column), reached, -1)

        # The matrix has a column only for the candidates that some object reaches.
        index, cost, supply = offers(offer, candidates, truth, reads=_region_size(self, candidates))
        reached = jnp.zeros_like(candidates.usable).at[index].max(masked(cost < jnp.inf, truth.learnable))
        column = jnp.cumsum(reached.astype(jnp.int32), dtype=jnp.int32) - 1
        slot = on_fewer_rows(transport, truth.learnable)
        return conclude(slot, slot >= 0, candidates, truth)


def _check(matcher: SimOTAMatcher | OTAMatcher, candidates: Candidates) -> None:
    check_at_least(1, region=matcher.region, k=matcher.k)
    for field in "anchors.strides", "anchors.grid_sizes", "boxes", "scores":
        candidates.need(field, matcher)


def _shortlist(
    matcher: SimOTAMatcher | OTAMatcher, candidates: Candidates, one: GroundTruth, index: Array, found: Array
) -> tuple[Array, ...]:
    """Which of the candidates `found` at `index` are sound, their IoUs, and how many positives the object is due."""
    overlap = iou(take(candidates.need("boxes", matcher), index), one.boxes)
    found &= ~jnp.isnan(overlap)
    wanted = top_k(masked(overlap, found), min(matcher.k, len(index)))[0].sum().astype(jnp.int32)
    return found, overlap, jnp.minimum(jnp.maximum(wanted, 1), count(found))


def _region_size(matcher: SimOTAMatcher | OTAMatcher, candidates: Candidates) -> int:
    return matcher.region**2 * sum(candidates.need("anchors", matcher).per_cell())


def _region(candidates: Candidates, box: Array, side: int) -> tuple[Array, Array]:
    """The candidates in the `side` × `side` cells nearest the box's centre on each level, and which are on the grid."""
    anchors: Any = candidates.anchors
    entries = []
    for level, (rows, columns), per_cell in zip(anchors.levels(), anchors.grid_sizes, anchors.per_cell(), strict=True):
        entries += [(level.start, rows, columns, per_cell, *steps) for steps in np.ndindex(side, side, per_cell)]
    start, rows, columns, per_cell, down, across, place = jnp.asarray(np.reshape(entries, (-1, 7)).T, jnp.int32)
    origin, stride = take((upright(anchors.boxes, "anchors"), anchors.strides), start)
    column, row = (
        jnp.floor(exact_divide(own - first, stride) + 1 - side / 2).clip(-side, 2**20).astype(jnp.int32) + step
        for own, first, step in zip(centres(box), centres(origin), (across, down), strict=True)
    )
    found = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
    index = masked(start + (row * columns + column) * per_cell + place, found)
    return index, found & take(candidates.usable, index)
