"""Adaptive training sample selection."""

from functools import partial

import jax.numpy as jnp
from jaxtyping import Array

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.batching import take
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import masked, safe_divide
from jaxdet._arrays.ranking import ranking_key, top_k
from jaxdet._arrays.record import Record
from jaxdet.boxes.geometry import AnyBox, centres, holds, resized, sides
from jaxdet.boxes.overlap import iou
from jaxdet.matchers.assignment import Assignment, conclude, match_images
from jaxdet.matchers.bidding import highest_offers, offers
from jaxdet.structures.candidates import Candidates
from jaxdet.structures.truth import GroundTruth


class ATSSMatcher(Record):
    """Of the anchors in each level's k nearest cells, those whose IoU reaches mean plus deviation (Zhang et al. 2020).

    The deviation is the sample's, and a positive's centre lies inside the object. The highest IoU wins a contested
    anchor. It reads `anchors`; bare ones are one level.

    Attributes:
        k: cells on each level. As in the released code, 9 anchors a cell make 9·k candidates. Bare anchors count as
            a cell each.
        anchor_scale: multiplies the anchors' sides. With `point_anchors`, 8 gives the paper's squares.
    """

    k: int = 9
    anchor_scale: Scalar = 1.0

    @compiled
    def __call__(self, candidates: Candidates, truth: GroundTruth) -> Assignment:
        check_at_least(1, k=self.k)
        candidates.need("anchors", self)
        return match_images(self._one_image, candidates, truth)

    def _one_image(self, candidates: Candidates, truth: GroundTruth) -> Assignment:
        n = len(candidates.places)
        index, overlap = offers(partial(self._offer, candidates), candidates, truth, reads=n)
        return conclude(*highest_offers(index, overlap, truth.learnable, n), candidates, truth)

    def _offer(self, candidates: Candidates, one: GroundTruth) -> tuple[Array, Array]:
        index, found = self._nearest(candidates, one.boxes)
        anchors = take(candidates.places, index)
        (x, y), (width, height) = centres(anchors), sides(anchors)
        overlap = iou(resized(anchors, width * self.anchor_scale, height * self.anchor_scale), one.boxes)
        # Measured from the best, equal IoUs have a mean and a deviation of exactly 0, and so all pass.
        gap, n = masked(overlap - masked(overlap, found).max(initial=0), found), found.astype(overlap.dtype).sum()
        mean = safe_divide(gap.sum(), n)
        deviation = jnp.sqrt((masked(gap - mean, found) ** 2).sum() / jnp.maximum(n - 1, 1))
        return index, masked(overlap, found & (gap >= mean + deviation) & holds(one.boxes, x, y), -jnp.inf)

    def _nearest(self, candidates: Candidates, box: AnyBox) -> tuple[Array, Array]:
        """Each level's k nearest candidates, and which of those slots are filled."""
        (x, y), (cx, cy) = centres(candidates.places), centres(box)
        distance, anchors = (x - cx) ** 2 + (y - cy) ** 2, candidates.need("anchors", self)
        levels, sizes = anchors.levels(), [self.k * per_cell for per_cell in anchors.per_cell()]
        keys = ranking_key(-distance, candidates.usable & ~jnp.isnan(distance))
        nearest = (top_k(keys[level], min(k, len(keys[level]))) for level, k in zip(levels, sizes, strict=True))
        best, places = zip(*nearest, strict=True)
        index = jnp.concatenate([level.start + own for level, own in zip(levels, places, strict=True)])
        return index, jnp.concatenate(best) > -jnp.inf
