"""YOLOv1 (Redmon et al. 2016).

The network's `output` is `[..., rows, columns, B*5 + C]`: B times `(x, y, √w, √h, confidence)`, then the cell's C class
scores. x and y are offsets in the cell; w and h are fractions of the image. With `classes_per_box` it is
`[..., rows, columns, B*(5 + C)]`: B times `(x, y, √w, √h, confidence, classes)`. The N = rows·columns·B predictors are
numbered by row, column, then box.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Num

from jaxdet._arrays.annotations import ImageSize, Scalar
from jaxdet._arrays.batching import per_image, regrouped, take
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import argmax, indices, masked, one_hot, safe_sqrt, total
from jaxdet.anchors import grid_cells
from jaxdet.boxes.geometry import centres, corners, from_centres, per_corner, sides
from jaxdet.boxes.overlap import iou
from jaxdet.losses.steps import (
    CandidateMask,
    ClassWeights,
    ImageWeights,
    check_class_weights,
    finish,
    in_play,
    supervise,
    weighted,
)
from jaxdet.matchers.grid import GridMatcher
from jaxdet.structures.assignment import Assignment, Matcher
from jaxdet.structures.candidates import Anchors, Candidates
from jaxdet.structures.loss import Loss, Term
from jaxdet.structures.truth import GroundTruth

Output = Float[Array, "*#batch rows columns channels"]


@compiled
def yolo_v1_loss(
    output: Output,
    truth: GroundTruth,
    *,
    image_size: ImageSize,
    boxes_per_cell: int = 2,
    lambda_coord: Scalar = 5.0,
    lambda_noobj: Scalar = 0.5,
    root_sizes: bool = True,
    iou_confidence: bool = True,
    classes_per_box: bool = False,
    matcher: Matcher | None = None,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """The paper's sum of squared errors: `location`, `object`, `no_object` and `classification`.

    Each term is summed over the image and averaged over the batch.

    Args:
        output: `[..., rows, columns, channels]`, with no activation applied.
        truth: boxes in the unit of `image_size`.
        image_size: `(height, width)`, or `[..., 2]`.
        boxes_per_cell: B.
        lambda_coord: the weight of `location`.
        lambda_noobj: the weight of `no_object`.
        root_sizes: whether the network predicts `(√w, √h)` or `(w, h)`.
        iou_confidence: whether a responsible predictor's confidence learns its IoU, held constant, or 1.
        classes_per_box: whether each box has class scores of its own, so that a cell learns up to B objects.
        matcher: by default a `GridMatcher` that takes as many objects as a cell can learn.
        mask: `[..., N]`, false for predictors to leave out.
        class_weights: `[..., C]`, a weight for each class's column of `classification`.
        image_weights: `[...]`; an image of weight k counts as k copies.

    >>> truth = jaxdet.GroundTruth.from_lists([[[8, 8, 24, 24]]], [[0]])
    >>> loss = jaxdet.yolo_v1_loss(jnp.zeros((1, 2, 2, 13)), truth, image_size=(64, 64))
    >>> float(loss.terms["location"]), float(loss.total)
    (5.0, 6.0)
    """
    cells = _cells(output, image_size, boxes_per_cell)
    truth, mask = in_play(truth, mask, image_weights, cells.boxes.shape[-2])
    head = _split(output, boxes_per_cell, classes_per_box, mask, class_weights)
    boxes = _decode(head.coordinates, cells, image_size, root_sizes)

    if matcher is None:
        matcher = GridMatcher(objects_per_cell=boxes_per_cell if classes_per_box else 1)
    scores = jnp.clip(head.scores, 0, 1)
    seen = {"anchors": cells, "boxes": boxes, "scores": scores, "mask": mask, "image_size": image_size}
    assignment, target = supervise(matcher, truth, **seen)
    positive = assignment.positive

    coordinates = zip(head.coordinates, _encode(target.boxes, cells, image_size, root_sizes), strict=True)
    confidence = jax.lax.stop_gradient(iou(boxes, target.boxes)) if iou_confidence else 1
    class_errors = weighted(_class_errors(head, target.labels, assignment), class_weights)
    parts = {
        "location": Term(
            total(masked(got - wanted, positive) ** 2 for got, wanted in coordinates).sum(-1), 1, lambda_coord
        ),
        "object": Term((masked(head.confidence - confidence, positive) ** 2).sum(-1), 1),
        "no_object": Term((masked(head.confidence, assignment.negative) ** 2).sum(-1), 1, lambda_noobj),
        "classification": Term(jax.lax.collapse(class_errors, -2).sum(-1), 1),
    }
    classes, predictions = head.classes.shape[-1], (sum(head.coordinates, head.confidence), head.classes)
    return finish(parts, assignment, truth, classes=classes, predictions=predictions, image_weights=image_weights)


@compiled
def yolo_v1_decode(
    output: Output,
    *,
    image_size: ImageSize,
    boxes_per_cell: int = 2,
    root_sizes: bool = True,
    classes_per_box: bool = False,
    best_per_cell: bool = False,
    confidence_threshold: Scalar | None = None,
) -> tuple[Float[Array, "*batch N 4"], Float[Array, "*batch N C"]]:
    """Boxes and their scores, confidence × class, ready for `postprocess`.

    Args:
        output: as for `yolo_v1_loss`, and so `image_size`, `boxes_per_cell`, `root_sizes` and `classes_per_box`.
        best_per_cell: keep only each cell's most confident box, so that N is rows·columns.
        confidence_threshold: boxes whose confidence is under it score 0.
    """
    cells, head = _cells(output, image_size, boxes_per_cell), _split(output, boxes_per_cell, classes_per_box)
    boxes, scores = _decode(head.coordinates, cells, image_size, root_sizes), head.scores
    if confidence_threshold is not None:
        scores = masked(scores, ~(head.confidence < confidence_threshold))
    if not best_per_cell:
        return boxes, scores

    def most_confident(confidence: Array, results: tuple[Array, Array]) -> tuple[Array, Array]:
        best = argmax(masked(confidence, ~jnp.isnan(confidence), -jnp.inf).reshape(-1, boxes_per_cell))
        return take(results, indices(len(best)) * boxes_per_cell + best)

    return per_image(most_confident, output.ndim - 3, head.confidence, (boxes, scores))


@compiled
def yolo_v1_encode(
    truth: GroundTruth,
    *,
    image_size: ImageSize,
    classes: int,
    grid_size: tuple[int, int] = (7, 7),
    boxes_per_cell: int = 2,
    root_sizes: bool = True,
    classes_per_box: bool = False,
) -> tuple[Float[Array, "*batch rows columns channels"], Assignment]:
    """The inverse of `yolo_v1_decode`: the output that a perfect network would give.

    Objects fill their cell's predictors in order of size, with confidence 1; all else is 0. An object whose label is
    outside `0..classes-1` gets NaN class scores.

    Returns:
        The grid, and the assignment. `assignment.counts(truth)` is 0 for the objects that found no room.
    """
    check_at_least(1, classes=classes)
    cells = grid_cells(image_size, grid_size, per_cell=boxes_per_cell)
    matcher = GridMatcher(objects_per_cell=boxes_per_cell if classes_per_box else 1)
    assignment = matcher(Candidates(anchors=cells, boxes=cells.boxes, image_size=image_size), truth)
    target, confidence = assignment.gather(truth), assignment.quality[..., None]

    coordinates = masked(jnp.stack(_encode(target.boxes, cells, image_size, root_sizes), -1), assignment.positive)
    is_class = one_hot(target.labels, classes)
    scores = masked(jnp.where(is_class, confidence, 0), is_class.any(-1), jnp.nan)
    predictors = jnp.concatenate([coordinates, confidence, scores], axis=-1)
    predictors = regrouped(predictors, 2, *grid_size, boxes_per_cell, 5 + classes)
    if classes_per_box:
        return jax.lax.collapse(predictors, -2), assignment
    return jnp.concatenate([jax.lax.collapse(predictors[..., :5], -2), predictors[..., 0, 5:]], axis=-1), assignment


@compiled
def yolo_v1_from_darknet(
    flat: Num[Array, "*#batch length"], *, grid_size: tuple[int, int] = (7, 7), boxes_per_cell: int = 2
) -> Num[Array, "*batch rows columns channels"]:
    """Rearrange darknet's flat output (all class scores, then all confidences, then all boxes) into a grid.

    >>> jaxdet.yolo_v1_from_darknet(jnp.zeros(1470)).shape
    (7, 7, 30)
    """
    check_at_least(1, grid_size=grid_size, boxes_per_cell=boxes_per_cell)
    cells, grid = grid_size[0] * grid_size[1], (*flat.shape[:-1], *grid_size)
    classes = flat.shape[-1] // cells - 5 * boxes_per_cell
    if classes < 1 or flat.shape[-1] % cells:
        raise ValueError(f"flat: expected shape [..., {cells}*({5 * boxes_per_cell} + C)], got {flat.shape}")
    scores, confidence, boxes = jnp.split(flat, [cells * classes, cells * (classes + boxes_per_cell)], axis=-1)
    predictors = [boxes.reshape(*grid, boxes_per_cell, 4), confidence.reshape(*grid, boxes_per_cell, 1)]
    return jnp.concatenate([jax.lax.collapse(jnp.concatenate(predictors, -1), -2), scores.reshape(*grid, classes)], -1)


class _Head(NamedTuple):
    """The output taken apart. Arrays of `[..., N]` vectorise far better than one of `[..., N, 5]`."""

    coordinates: tuple[Float[Array, "*batch N"], ...]
    confidence: Float[Array, "*batch N"]
    classes: Float[Array, "*batch rows C"]
    sharers: int  # How many predictors share a row of `classes`.

    @property
    def scores(self) -> Float[Array, "*batch N C"]:
        return self.confidence[..., None] * jnp.repeat(self.classes, self.sharers, axis=-2)


def _cells(output: Output, image_size: ImageSize, boxes: int) -> Anchors:
    check_at_least(1, boxes_per_cell=boxes)
    return grid_cells(image_size, (output.shape[-3], output.shape[-2]), per_cell=boxes)


def _split(
    output: Output, boxes: int, classes_per_box: bool, mask: CandidateMask = None, class_weights: ClassWeights = None
) -> _Head:
    """Check the layout, and zero what lies under the mask."""
    rows, columns, channels = output.shape[-3:]
    sharers = 1 if classes_per_box else boxes
    n, classes = rows * columns * boxes, channels * sharers // boxes - 5 * sharers
    if classes < 1 or channels * sharers % boxes:
        layout = f"{boxes}*(5 + C)" if classes_per_box else f"{boxes}*5 + C"
        raise ValueError(f"output: expected shape [..., rows, columns, {layout}], got {output.shape}")
    check_class_weights(class_weights, classes)
    if mask is not None and mask.shape[-1] != n:
        raise ValueError(f"mask: expected shape [..., {n}], one for each predictor, got {mask.shape}")
    predictors, scores = jnp.split(regrouped(output, 3, n // sharers, 5 * sharers + classes), [5 * sharers], axis=-1)
    *coordinates, confidence = jnp.unstack(masked(regrouped(predictors, 2, n, 5), mask), axis=-1)
    read = None if mask is None else regrouped(mask, 1, n // sharers, sharers).any(-1)
    return _Head(tuple(coordinates), confidence, masked(scores, read), sharers)


def _class_errors(head: _Head, labels: Array, assignment: Assignment) -> Array:
    """Each row's squared errors, summed over the positives that share it."""

    def of_box(box: int) -> Array:
        own = (leaf[..., box :: head.sharers] for leaf in (labels, assignment.quality, assignment.positive))
        label, quality, positive = own
        target = jnp.where(one_hot(label, head.classes.shape[-1]), quality[..., None], 0)
        return masked(head.classes - target, positive) ** 2

    return total(map(of_box, range(head.sharers)))


def _decode(coordinates: tuple[Array, ...], cells: Anchors, image_size: ImageSize, root_sizes: bool) -> Array:
    (x, y, *size), (left, top, right, bottom) = coordinates, corners(cells.boxes)
    x, y = left + x * (right - left), top + y * (bottom - top)
    fractions = (side**2 if root_sizes else jnp.maximum(side, 0) for side in size)
    width, height = (
        fraction * whole for fraction, whole in zip(fractions, corners(per_corner(image_size))[:2], strict=True)
    )
    return from_centres(x, y, width, height)


def _encode(boxes: Array, cells: Anchors, image_size: ImageSize, root_sizes: bool) -> tuple[Array, ...]:
    (x, y), (left, top, right, bottom) = centres(boxes), corners(cells.boxes)
    fractions = (side / whole for side, whole in zip(sides(boxes), corners(per_corner(image_size))[:2], strict=True))
    size = (safe_sqrt(fraction) if root_sizes else fraction for fraction in fractions)
    return (x - left) / (right - left), (y - top) / (bottom - top), *size
