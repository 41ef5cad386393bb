"""YOLOv1's matching."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdet._arrays.batching import take
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import indices, is_label, masked
from jaxdet._arrays.record import Record
from jaxdet._cpu.selection import argmax
from jaxdet.boxes.geometry import box_area, centres, sides, upright
from jaxdet.boxes.overlap import iou
from jaxdet.matchers.assignment import Assignment, conclude, match_images
from jaxdet.matchers.bidding import highest_offers
from jaxdet.structures.candidates import Candidates
from jaxdet.structures.truth import GroundTruth


class GridMatcher(Record):
    """The cell that holds an object's centre, then the predictor of that cell with the best IoU (Redmon et al. 2016).

    Where no predictor overlaps the object, the nearest in `(x, y, w, h)` as fractions of the image takes it, as in
    darknet. A cell serves its largest objects and leaves the others unmatched. A centre on or past the edge of the
    image belongs to the nearest cell.

    It reads the candidates' `anchors` (from `grid_cells`), `boxes` and `image_size`.

    Attributes:
        objects_per_cell: how many objects a cell takes, each with a predictor of its own, the larger choosing first.
    """

    objects_per_cell: int = 1

    @compiled
    def __call__(self, candidates: Candidates, truth: GroundTruth) -> Assignment:
        check_at_least(1, objects_per_cell=self.objects_per_cell)
        grids, n = candidates.need("anchors.grid_sizes", self), candidates.places.shape[-2]
        if len(grids) != 1:
            raise ValueError(f"candidates.anchors: expected one level, got {len(grids)}")
        cells = grids[0][0] * grids[0][1]
        predictors = n // cells if cells else 1

        def one_image(candidates: Candidates, truth: GroundTruth) -> Assignment:
            boxes, image_size = candidates.need("boxes", self), jnp.asarray(candidates.frame(self))
            index, positive = jnp.zeros(n, jnp.int32), jnp.zeros(n, bool)
            cell, waiting = cell_of(truth.boxes, image_size, grids[0]), truth.learnable
            for _ in range(min(self.objects_per_cell, predictors)):
                largest, filled = highest_offers(cell[:, None], box_area(truth.boxes)[:, None], waiting, cells)
                waiting &= take(largest, cell) != indices(len(cell))
                slot = jnp.repeat(largest, predictors)
                fit = _fit(boxes, take(truth.boxes, slot), image_size)
                free = candidates.usable & ~positive & (fit > -jnp.inf)
                best = argmax(masked(fit, free, -jnp.inf).reshape(cells, predictors))
                chosen = free & is_label(jnp.where(filled, best, -1), predictors).ravel()
                index, positive = jnp.where(chosen, slot, index), positive | chosen
            return conclude(index, positive, candidates, truth)

        return match_images(one_image, candidates, truth, loops=False)


def cell_of(boxes: Float[Array, "M 4"], image_size: Float[Array, "2"], grid_size: tuple[int, int]) -> Int[Array, " M"]:
    """The row-major number of the cell that holds each centre."""

    def along(centre: Array, length: Array, cells: int) -> Array:
        # Comparing products keeps a centre that is exactly on a border in the later cell; a quotient may round under.
        border = jnp.round(centre * cells / length)
        return jnp.clip(jnp.where(centre * cells < border * length, border - 1, border), 0, cells - 1).astype(jnp.int32)

    (x, y), (rows, columns) = centres(boxes), grid_size
    return along(y, image_size[0], rows) * columns + along(x, image_size[1], columns)


def _fit(boxes: Float[Array, "N 4"], targets: Float[Array, "N 4"], image_size: Array) -> Float[Array, " N"]:
    """The IoU or, where that is 0, minus the distance. It is NaN for a NaN box."""
    height, width = image_size
    ours, theirs = (*centres(boxes), *sides(boxes)), (*centres(targets), *sides(upright(targets)))
    distance = sum(((a - b) / unit) ** 2 for a, b, unit in zip(ours, theirs, (width, height) * 2, strict=True))
    overlap = iou(boxes, targets)
    return jnp.where(overlap > 0, overlap, -jnp.sqrt(distance))
