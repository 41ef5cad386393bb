"""FCOS's matching."""

import math
from itertools import pairwise

import jax.numpy as jnp
from jaxtyping import Array

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import indices
from jaxdet._arrays.record import Record
from jaxdet.boxes.geometry import along_own_axes, box_area, centres, holds
from jaxdet.matchers.assignment import Assignment, conclude, match_images
from jaxdet.matchers.bidding import highest_bids
from jaxdet.structures.candidates import Candidates
from jaxdet.structures.truth import GroundTruth


class FCOSMatcher(Record):
    """Every point inside an object, on the level that suits its distance to the farthest side (Tian et al. 2019).

    The smallest of several objects wins. One with no point inside is unmatched. It reads `anchors`, with strides.

    Attributes:
        radius: a point must also be under so many strides from the object's centre, along each of its axes. The
            journal version and torchvision use 1.5.
        reach: a level takes distances from the previous level's limit up to so many strides. The last has no limit.
    """

    radius: Scalar = math.inf
    reach: Scalar = 8.0

    @compiled
    def __call__(self, candidates: Candidates, truth: GroundTruth) -> Assignment:
        candidates.need("anchors.strides", self)
        return match_images(self._one_image, candidates, truth)

    def _one_image(self, candidates: Candidates, truth: GroundTruth) -> Assignment:
        best = highest_bids(self._bid, candidates, truth, truth.learnable, fused=True)
        return conclude(best.slot, best.priority > -jnp.inf, candidates, truth)

    def _bid(self, candidates: Candidates, one: GroundTruth) -> tuple[Array, Array]:
        strides, levels = candidates.need("anchors.strides", self), candidates.need("anchors", self).levels()
        box, x, y = along_own_axes(one.boxes, *centres(candidates.places))
        (x1, y1, x2, y2), (cx, cy) = box, centres(box)
        farthest = jnp.maximum(jnp.maximum(x - x1, x2 - x), jnp.maximum(y - y1, y2 - y))
        limits = [0, *(self.reach * strides[level.start] for level in levels[:-1]), jnp.inf]
        place, suits = indices(len(x)), jnp.zeros(len(x), bool)
        for level, (low, high) in zip(levels, pairwise(limits), strict=True):
            suits = jnp.where(place >= level.start, (low <= farthest) & (farthest <= high), suits)
        central = jnp.maximum(abs(x - cx), abs(y - cy)) < self.radius * strides
        claimed = holds(box, x, y) & central & suits
        return claimed, jnp.where(claimed, -box_area(one.boxes), -jnp.inf)
