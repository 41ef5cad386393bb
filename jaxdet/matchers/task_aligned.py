"""Task-aligned assignment."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.batching import take
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import indices, masked, safe_divide
from jaxdet._arrays.ranking import best_k
from jaxdet._arrays.record import Record
from jaxdet.boxes.geometry import centres, from_centres, holds, sides
from jaxdet.boxes.overlap import Overlap, iou
from jaxdet.structures.assignment import Assignment, conclude, match_images
from jaxdet.structures.bidding import highest_bids
from jaxdet.structures.candidates import Candidates, as_anchors
from jaxdet.structures.truth import GroundTruth


class TaskAlignedMatcher(Record):
    """The k candidates inside each object that have the highest `score^α · overlap^β` (Feng et al. 2021).

    The highest overlap wins a contested candidate. `quality` is that product, scaled so that an object's best is its
    best overlap. To be sure of candidates, an object counts as at least two of the finest strides wide and high.

    It reads `anchors`, `boxes` and `scores`.

    Attributes:
        k: candidates for each object.
        alpha: the exponent of the score.
        beta: the exponent of the overlap.
        overlap: any of the IoU family. A negative value counts as 0.
        one_to_one: keep only each object's best positive, for a head that needs no NMS.
        epsilon: added to the best product before dividing by it, as in the reference code.
    """

    k: int = 13
    alpha: Scalar = 1.0
    beta: Scalar = 6.0
    overlap: Overlap = jax.tree_util.Partial(iou)
    one_to_one: bool = False
    epsilon: Scalar = 1e-9

    @compiled
    def __call__(self, candidates: Candidates, truth: GroundTruth) -> Assignment:
        for field in "anchors", "boxes", "scores":
            candidates.need(field, self)
        return match_images(self._one_image, candidates, truth)

    def _one_image(self, candidates: Candidates, truth: GroundTruth) -> Assignment:
        boxes, strides = candidates.need("boxes", self), as_anchors(candidates.need("anchors", self)).strides
        steps = jnp.minimum(*sides(candidates.places)) if strides is None else strides
        least_side = 2 * jnp.nanmin(steps, initial=jnp.inf)

        def bid(candidates: Candidates, one: GroundTruth) -> tuple[Array, Array]:
            widened = from_centres(*centres(one.boxes), *(jnp.maximum(side, least_side) for side in sides(one.boxes)))
            eligible = holds(widened, *centres(candidates.places)) & candidates.usable
            overlap = jnp.maximum(self.overlap(boxes, one.boxes), 0)
            claimed = best_k(
                alignment_of(candidates.class_scores(one.labels, self), overlap), self.k, eligible=eligible
            )
            return claimed, masked(overlap, claimed, -jnp.inf)

        def alignment_of(scores: Array, overlap: Array) -> Array:
            tiny = jnp.finfo(overlap.dtype).tiny  # As 0 to any power but the 0th.
            return jnp.exp(self.alpha * jnp.log(scores + tiny) + self.beta * jnp.log(overlap + tiny))

        def best_of_object(values: Array, positive: Array) -> Array:
            slots = len(truth.mask)
            return take(jnp.zeros(slots, values.dtype).at[masked(slot, positive, slots)].max(values, mode="drop"), slot)

        place = indices(len(boxes))
        slot, overlap, _, _ = highest_bids(bid, candidates, truth, truth.learnable)
        positive, overlap = overlap >= 0, jnp.maximum(overlap, 0)
        scores = candidates.class_scores(
            take(truth.labels, slot), self, masked(place, positive)
        )  # Row 0 is in the cache.
        alignment = alignment_of(scores, overlap)
        best = best_of_object(alignment, positive)
        if self.one_to_one:
            rank = masked(len(place) - place, positive & (alignment == best))
            positive &= rank == best_of_object(rank, positive)
        quality = safe_divide(alignment * best_of_object(overlap, positive), best + self.epsilon).clip(0, 1)
        return conclude(slot, positive, candidates, truth).replace(quality=masked(quality, positive))
