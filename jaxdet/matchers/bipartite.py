"""SSD's matching."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.batching import take
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.loops import while_loop
from jaxdet._arrays.numerics import indices
from jaxdet._arrays.record import Record
from jaxdet.boxes.overlap import iou
from jaxdet.matchers.assignment import Assignment, conclude, match_images
from jaxdet.matchers.bidding import highest_overlaps
from jaxdet.structures.candidates import Candidates
from jaxdet.structures.truth import GroundTruth


class _Pairing(NamedTuple):
    waiting: Bool[Array, " M"]
    free: Bool[Array, " N"]
    slot: Int[Array, " N"]
    positive: Bool[Array, " N"]
    first: Bool[Array, ""]


class BipartiteMatcher(Record):
    """Every object gets a candidate of its own, and the others match by threshold (Liu et al. 2016).

    The result is that of repeatedly taking the largest IoU left and striking its row and column, so no object
    overwrites another's candidate. It reads the candidates' `anchors` or, if they have none, their `boxes`.

    Attributes:
        threshold: a remaining candidate takes its best object at this IoU or more (`>=`), and is a negative otherwise.
    """

    threshold: Scalar = 0.5

    @compiled
    def __call__(self, candidates: Candidates, truth: GroundTruth) -> Assignment:
        return match_images(self._one_image, candidates, truth)

    def _one_image(self, candidates: Candidates, truth: GroundTruth) -> Assignment:
        def bid(candidates: Candidates, one: GroundTruth) -> tuple[Array, Array]:
            overlap = iou(candidates.places, one.boxes)
            return overlap > 0, overlap

        def pair_up(state: _Pairing) -> _Pairing:
            """Settle at once all pairs that prefer each other. The largest IoU left is one, so the rounds end."""
            left = candidates.replace(mask=state.free)
            best = highest_overlaps(bid, left, truth, state.waiting, fused=False)
            hopeful = state.waiting & (iou(take(left.eligible().places, best.favourite), truth.boxes) > 0)
            mutual = hopeful & (take(best.slot, best.favourite) == indices(len(hopeful)))
            paired = jnp.zeros_like(state.free).at[best.favourite].max(mutual)
            enough = state.first & (best.priority >= self.threshold) & (best.priority > 0)
            waiting = hopeful & ~mutual & mutual.any()
            slot = jnp.where(paired | enough, best.slot, state.slot)
            return _Pairing(waiting, state.free & ~paired, slot, state.positive | paired | enough, jnp.bool_(False))

        n = len(candidates.places)
        start = _Pairing(
            truth.learnable, candidates.usable, jnp.zeros(n, jnp.int32), jnp.zeros(n, bool), jnp.bool_(True)
        )
        end = while_loop(lambda state: state.waiting.any(), pair_up, start, data=(candidates, truth))
        return conclude(end.slot, end.positive, candidates, truth)
