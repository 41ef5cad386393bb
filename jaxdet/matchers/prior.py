"""YOLOv2's and v3's matching."""

import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.batching import take
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import indices, masked
from jaxdet._arrays.ranking import top_k
from jaxdet._arrays.record import Record
from jaxdet.boxes.geometry import from_centres, sides, upright
from jaxdet.boxes.overlap import iou
from jaxdet.matchers.assignment import Assignment, conclude, match_images
from jaxdet.matchers.bidding import highest_offers, highest_overlaps, offers
from jaxdet.matchers.grid import cell_of
from jaxdet.structures.candidates import Candidates
from jaxdet.structures.truth import GroundTruth


class PriorMatcher(Record):
    """The prior of any level that best fits an object's shape, in the cell of its centre (Redmon and Farhadi 2018).

    Of two objects that want one anchor, the better fit gets it and the other is unmatched. It reads the candidates'
    `anchors` (from `prior_anchors`) and `boxes`.

    Attributes:
        ignore_threshold: any other candidate whose *prediction* overlaps an object by more (`>`) than this is ignored.
    """

    ignore_threshold: Scalar = 0.5

    @compiled
    def __call__(self, candidates: Candidates, truth: GroundTruth) -> Assignment:
        def one_image(candidates: Candidates, truth: GroundTruth) -> Assignment:
            def offer(one: GroundTruth) -> tuple[Array, Array]:
                own = self._in_cells_of(one, candidates)
                fit = iou(_at_origin(take(candidates.places, own)), _at_origin(one.boxes))
                fit, best = top_k(masked(fit, take(candidates.usable, own) & (fit > 0), -jnp.inf), min(len(own), 1))
                return take(own, best), fit

            def is_near(predictions: Candidates, one: GroundTruth) -> tuple[Array, Array]:
                overlap = iou(predictions.places, one.boxes)
                return overlap > self.ignore_threshold, overlap

            index, fit = offers(offer, candidates, truth, reads=sum(candidates.need("anchors", self).per_cell()))
            slot, positive = highest_offers(index, fit, truth.learnable, len(candidates.places))
            near = highest_overlaps(is_near, Candidates(boxes=candidates.need("boxes", self)), truth, truth.learnable)
            return conclude(slot, positive, candidates, truth, negative=~near.flagged)

        return match_images(one_image, candidates, truth)

    def _in_cells_of(self, one: GroundTruth, candidates: Candidates) -> Int[Array, " priors"]:
        """The anchors, over all levels, whose cells hold the object's centre."""
        grids, strides, own = candidates.need("anchors.grid_sizes", self), candidates.need("anchors.strides", self), []
        for grid, level in zip(grids, candidates.need("anchors", self).levels(), strict=True):
            priors = (level.stop - level.start) // max(grid[0] * grid[1], 1)
            cell = cell_of(one.boxes, take(strides, jnp.int32(level.start)) * jnp.array(grid, strides.dtype), grid)
            own.append(level.start + cell * priors + indices(priors))
        return jnp.concatenate(own)


def _at_origin(boxes: Array) -> Array:
    width, height = sides(upright(boxes))
    return from_centres(0 * width, 0 * height, width, height)
