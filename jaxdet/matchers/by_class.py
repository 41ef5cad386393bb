"""How near each candidate comes to each class."""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxdet._arrays.batching import take
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import indices, masked
from jaxdet._arrays.sparse import for_rows
from jaxdet.boxes.geometry import sides, upright
from jaxdet.boxes.overlap import iou_matrix
from jaxdet.matchers.assignment import match_images
from jaxdet.matchers.bidding import objects_at_once
from jaxdet.matchers.grid import cell_of
from jaxdet.structures.candidates import Anchors, Candidates
from jaxdet.structures.truth import GroundTruth
from jaxdet.typing import AnyBoxes, Scalar, Scores


@compiled
def class_overlaps(boxes: AnyBoxes, truth: GroundTruth, *, classes: int) -> Scores:
    """Each box's highest IoU with any object of each class, crowds included. No gradient passes.

    Args:
        boxes: `[..., N, 4]`, or rotated.
        truth: the objects.
        classes: C.

    >>> truth = jaxdet.GroundTruth.from_lists([[[0, 0, 2, 2]]], [[1]])
    >>> jaxdet.class_overlaps([[0, 0, 2, 1]], truth, classes=2).tolist()
    [[[0.0, 0.5]]]
    """
    check_at_least(1, classes=classes)

    def one_image(candidates: Candidates, truth: GroundTruth) -> Array:
        places = candidates.eligible().places
        return _highest(lambda objects: iou_matrix(objects, places), places, truth, truth.mask, classes)

    return match_images(one_image, Candidates(boxes=boxes), truth).mT


@compiled
def gaussian_heatmap(anchors: Anchors, truth: GroundTruth, *, classes: int, min_overlap: Scalar = 0.3) -> Scores:
    """CenterNet's targets: 1 in the cell of each object's centre, and a Gaussian round it (Zhou et al. 2019).

    The Gaussian has σ = (2r + 1) / 6 and ends r cells away. The radius r is how far every side could move inwards
    before the IoU fell to `min_overlap`, rounded down. The highest of a class's Gaussians counts.

    The released code misstates the roots of its quadratics, and with a nominal overlap of 0.7 gives a square 0.27 of
    its side. This is the correct root, with MMDetection's 0.3, which gives it 0.23.

    Args:
        anchors: one level of `point_anchors`.
        truth: the objects. Crowds and those with no area are left out.
        classes: C.
        min_overlap: the larger it is, the narrower the Gaussians are.

    >>> truth = jaxdet.GroundTruth.from_lists([[[-10, -14, 22, 18]]], [[0]])
    >>> heat = jaxdet.gaussian_heatmap(jaxdet.point_anchors((4, 16), [4]), truth, classes=1)
    >>> print(*(round(value, 3) for value in heat.ravel().tolist()))
    0.135 1.0 0.135 0.0
    """
    check_at_least(1, classes=classes)
    grids, n = anchors.grid_sizes or (), anchors.boxes.shape[-2]
    if anchors.strides is None or len(grids) != 1 or grids[0][0] * grids[0][1] != n:
        raise ValueError(f"anchors: expected one level of point_anchors, got {n} anchors on the grids {grids}")
    rows, columns = grids[0]

    def one_image(candidates: Candidates, truth: GroundTruth) -> Array:
        size = jnp.asarray(candidates.frame(None))

        def gaussians(boxes: Array) -> Array:
            (w, h), cell = sides(upright(boxes) * rows / size[0]), cell_of(boxes, size, grids[0])
            radius = jnp.floor((w + h - jnp.sqrt((w - h) ** 2 + 4 * min_overlap * w * h)).clip(0) / 4)[:, None]

            def along(centre: Array, cells: int) -> Array:
                away = abs(indices(cells)[None] - centre[:, None]).astype(radius.dtype)
                return masked(jnp.exp(-18 * (away / (2 * radius + 1)) ** 2), away <= radius)

            down, across = along(cell // columns, rows), along(cell % columns, columns)
            return (down[:, :, None] * across[:, None]).reshape(len(boxes), n)

        return _highest(gaussians, candidates.places, truth, truth.learnable, classes)

    return match_images(one_image, Candidates(anchors=anchors), truth).mT


def _highest(
    nearness: Callable[[Float[Array, "m 4"]], Float[Array, "m N"]],
    places: Float[Array, "N 4"],
    truth: GroundTruth,
    wanted: Bool[Array, " M"],
    classes: int,
) -> Float[Array, "C N"]:
    """For one image, the highest `nearness` of the boxes of each class's `wanted` objects, or 0."""

    def raise_to(slots: Array, real: Array, best: Array) -> Array:
        objects = take(truth, slots)
        return best.at[masked(objects.labels, real, classes)].max(nearness(objects.boxes), mode="drop")

    start = jnp.zeros((classes, len(places)), places.dtype)
    return for_rows(wanted, objects_at_once(len(places)), raise_to, start, data=(places, truth))
