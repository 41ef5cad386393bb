"""Matching by IoU thresholds."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.record import Record
from jaxdet._cpu.selection import is_largest
from jaxdet.boxes.overlap import iou
from jaxdet.matchers.assignment import Assignment, conclude, match_images
from jaxdet.matchers.bidding import highest_overlaps
from jaxdet.structures.candidates import Candidates
from jaxdet.structures.truth import GroundTruth


class MaxIoUMatcher(Record):
    """Each candidate takes the object that it overlaps most, if that is enough (Ren et al. 2015).

    It reads the candidates' `anchors` or, if they have none, their `boxes`. An IoU of 0 never makes a positive.

    Attributes:
        positive: a positive has at least (`>=`) this IoU.
        negative: a negative has less (`<`) than this with every object. Between the two, a candidate is ignored.
        rescue: each object's best candidates are positives too. As in torchvision they still take the object that
            they overlap most, which may be another.
        negative_floor: a negative has at least this IoU with some object. Fast R-CNN's paper uses 0.1.
    """

    positive: Scalar = 0.7
    negative: Scalar = 0.3
    rescue: bool = True
    negative_floor: Scalar = 0.0

    @compiled
    def __call__(self, candidates: Candidates, truth: GroundTruth) -> Assignment:
        def bid(candidates: Candidates, one: GroundTruth) -> tuple[Array, Array]:
            overlap = iou(candidates.places, one.boxes)
            again = iou(candidates.places, jax.lax.optimization_barrier(one.boxes))
            return is_largest(overlap, again) & (overlap > 0) & self.rescue, overlap

        def one_image(candidates: Candidates, truth: GroundTruth) -> Assignment:
            best = highest_overlaps(bid, candidates, truth, truth.learnable)
            overlap = jnp.maximum(best.priority, 0)
            positive = (overlap > 0) & (best.flagged | (overlap >= self.positive))
            negative = (overlap < self.negative) & (overlap >= self.negative_floor)
            return conclude(best.slot, positive, candidates, truth, negative=negative)

        return match_images(one_image, candidates, truth)
