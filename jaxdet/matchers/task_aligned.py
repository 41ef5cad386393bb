"""Task-aligned assignment."""

import jax.numpy as jnp
from jaxtyping import Array

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.batching import take
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import masked, safe_divide
from jaxdet._arrays.ranking import ranking_key, top_k
from jaxdet._arrays.record import Record
from jaxdet.boxes.geometry import centres, holds, resized, sides
from jaxdet.boxes.overlap import Overlap, iou
from jaxdet.matchers.assignment import Assignment, conclude, match_images
from jaxdet.matchers.bidding import highest_offers, of_winners, offers, won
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
        overlap: any of the IoU family, or a Gaussian overlap. A negative value counts as 0.
        one_to_one: keep only each object's best positive, for a head that needs no NMS.
        epsilon: added to the best product before dividing by it, as in the reference code.
    """

    k: int = 13
    alpha: Scalar = 1.0
    beta: Scalar = 6.0
    overlap: Overlap = iou
    one_to_one: bool = False
    epsilon: Scalar = 1e-9

    @compiled
    def __call__(self, candidates: Candidates, truth: GroundTruth) -> Assignment:
        check_at_least(1, k=self.k)
        for field in "anchors", "boxes", "scores":
            candidates.need(field, self)
        return match_images(self._one_image, candidates, truth)

    def _one_image(self, candidates: Candidates, truth: GroundTruth) -> Assignment:
        boxes, strides = candidates.need("boxes", self), as_anchors(candidates.need("anchors", self)).strides
        steps = jnp.minimum(*sides(candidates.places)) if strides is None else strides
        least_side = 2 * masked(steps, ~jnp.isnan(steps), jnp.inf).min(initial=jnp.inf)

        def offer(one: GroundTruth) -> tuple[Array, Array, Array]:
            """The object's k best candidates, their overlaps (-inf where it has fewer), and their products."""
            grown = resized(one.boxes, *(jnp.maximum(side, least_side) for side in sides(one.boxes)))
            overlap, scores = jnp.maximum(self.overlap(boxes, one.boxes), 0), candidates.class_scores(one.labels, self)
            tiny = jnp.finfo(overlap.dtype).tiny  # As 0 to any power but the 0th.
            logarithm = self.alpha * jnp.log(scores + tiny) + self.beta * jnp.log(overlap + tiny)
            eligible = holds(grown, *centres(candidates.places)) & candidates.usable & ~jnp.isnan(logarithm)
            best, index = top_k(ranking_key(logarithm, eligible), min(self.k, len(boxes)))
            overlap = jnp.maximum(self.overlap(take(boxes, index), one.boxes), 0)
            return index, masked(overlap, best > -jnp.inf, -jnp.inf), jnp.exp(best)

        index, overlap, product = offers(offer, candidates, truth, reads=len(boxes))
        slot, positive = highest_offers(index, overlap, truth.learnable, len(boxes))
        own = won(index, overlap, truth.learnable, slot)
        if self.one_to_one:  # Offers come best first.
            own &= jnp.cumsum(own.astype(jnp.int32), 1, jnp.int32) == 1
            positive = of_winners(own, index, own, len(boxes))
        best_overlap, best_product = (masked(x, own).max(1, keepdims=True, initial=0) for x in (overlap, product))
        quality = safe_divide(product * best_overlap, best_product + self.epsilon).clip(0, 1)
        return conclude(slot, positive, candidates, truth).replace(quality=of_winners(quality, index, own, len(boxes)))
