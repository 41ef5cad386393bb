"""YOLOv1 (Redmon et al. 2016).

The network's `output` is `[..., rows, columns, B*5 + C]`: B times `(x, y, √w, √h, confidence)`, then the cell's C class
scores. x and y are offsets in the cell; w and h are fractions of the image. With `classes_per_box` it is
`[..., rows, columns, B*(5 + C)]`: B times `(x, y, √w, √h, confidence, classes)`. The N = rows·columns·B predictors are
numbered by row, column, then box.
"""

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float, Num

from jaxdet import (
    Anchors,
    Assignment,
    Candidates,
    GridMatcher,
    GroundTruth,
    Loss,
    Matcher,
    Target,
    Term,
    compiled,
    convert_boxes,
    grid_cells,
    iou,
    normalize_boxes,
    supervise,
)
from jaxdet.typing import Boxes, CandidateMask, ClassWeights, ImageSize, ImageWeights, Scalar, Scores, Secondary, Uncast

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

    ```text
      λ_coord · Σ_responsible (x − x̂)² + (y − ŷ)² + (√w − √ŵ)² + (√h − √ĥ)²
    +           Σ_responsible (C − IoU)²
    + λ_noobj · Σ_others      C²
    +           Σ_responsible Σ_c (p(c) − p̂(c))²
    ```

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
    cells, coordinates, confidence, classes = _split(output, image_size, boxes_per_cell, classes_per_box)
    boxes = _decode(stop_gradient(coordinates), cells, image_size, root_sizes)
    scores = jnp.clip(confidence[..., None] * classes, 0, 1)
    if mask is not None and mask.shape[-1] != confidence.shape[-1]:
        raise ValueError(
            f"mask: expected shape [..., {confidence.shape[-1]}], one for each predictor, got {mask.shape}"
        )
    matcher = matcher or GridMatcher(objects_per_cell=boxes_per_cell if classes_per_box else 1)
    candidates = Candidates(anchors=cells, boxes=boxes, scores=scores, mask=mask, image_size=image_size)
    matched = supervise(matcher, candidates, truth, class_weights=class_weights, image_weights=image_weights)

    def responsible(target: Target, coordinates: Array, confidence: Array, classes: Array, box: Array) -> tuple:
        wanted = _encode(target.box, target.anchor, target.image_size, root_sizes)  # (x, y, √w, √h)
        fit = stop_gradient(iou(box, target.box)) if iou_confidence else 1
        return (
            ((coordinates - wanted) ** 2).sum(),
            (confidence - fit) ** 2,
            (target.class_weights * (classes - target.scores) ** 2).sum(),
        )

    location, found, classification = matched.over_positives(responsible, coordinates, confidence, classes, boxes)
    no_object = matched.over_negatives(lambda _, confidence: confidence**2, confidence)
    return matched.loss(
        location=Term(location, 1, lambda_coord),
        object=Term(found, 1),
        no_object=Term(no_object, 1, lambda_noobj),
        classification=Term(classification, 1),
    )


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
) -> tuple[Boxes, Scores]:
    """Boxes and their scores, confidence × class, ready for `postprocess`.

    Args:
        output: `[..., rows, columns, channels]`, with no activation applied.
        image_size: `(height, width)`, or `[..., 2]`.
        boxes_per_cell: B, the predictors in a cell.
        root_sizes: whether the network predicts `(√w, √h)` or `(w, h)`.
        classes_per_box: whether each box has class scores of its own.
        best_per_cell: keep only each cell's most confident box, so that N is rows·columns.
        confidence_threshold: boxes whose confidence is under it score 0.
    """
    cells, coordinates, confidence, classes = _split(output, image_size, boxes_per_cell, classes_per_box)
    boxes, scores = _decode(coordinates, cells, image_size, root_sizes), confidence[..., None] * classes
    if confidence_threshold is not None:
        scores = jnp.where(confidence[..., None] < confidence_threshold, 0, scores)
    if not best_per_cell:
        return boxes, scores
    ranks = jnp.where(jnp.isnan(confidence), -jnp.inf, confidence)[..., None]
    best, *others = (
        [own[..., box::boxes_per_cell, :] for own in (ranks, boxes, scores)] for box in range(boxes_per_cell)
    )
    for other in others:
        best = [jnp.where(other[0] > best[0], new, old) for new, old in zip(other, best, strict=True)]
    return best[1], best[2]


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

    Args:
        truth: the objects.
        image_size: `(height, width)`, or `[..., 2]`.
        classes: C.
        grid_size: `(rows, columns)`.
        boxes_per_cell: B, the predictors in a cell.
        root_sizes: whether the network predicts `(√w, √h)` or `(w, h)`.
        classes_per_box: whether each box has class scores of its own.

    Returns:
        The grid, and the assignment. `assignment.counts(truth)` is 0 for the objects that found no room.
    """
    if classes < 1:
        raise ValueError(f"classes: expected whole numbers of at least 1, got {classes}")
    cells = grid_cells(image_size, grid_size, per_cell=boxes_per_cell)
    matcher = GridMatcher(objects_per_cell=boxes_per_cell if classes_per_box else 1)
    assignment = matcher(Candidates(anchors=cells, boxes=cells.boxes, image_size=image_size), truth)
    target, confidence = assignment.gather(truth), assignment.quality[..., None]

    coordinates = confidence * _encode(target.boxes, cells, image_size, root_sizes)
    is_class = jax.nn.one_hot(target.labels, classes, dtype=confidence.dtype)
    scores = confidence * is_class / is_class.sum(-1, keepdims=True)
    predictors = jnp.concatenate([coordinates, confidence, scores], axis=-1)
    per_box = [predictors[..., box::boxes_per_cell, :] for box in range(boxes_per_cell)]
    channels = per_box if classes_per_box else [*(own[..., :5] for own in per_box), per_box[0][..., 5:]]
    grid = jnp.concatenate(channels, axis=-1)
    return grid.reshape(*grid.shape[:-2], *grid_size, grid.shape[-1]), assignment


@compiled
def yolo_v1_from_darknet(
    flat: Secondary[Uncast[Num[Array, "*#batch length"]]],
    *,
    grid_size: tuple[int, int] = (7, 7),
    boxes_per_cell: int = 2,
) -> Num[Array, "*batch rows columns channels"]:
    """Rearrange darknet's flat output (all class scores, then all confidences, then all boxes) into a grid.

    Args:
        flat: `[..., rows · columns · (5·B + C)]`.
        grid_size: `(rows, columns)`.
        boxes_per_cell: B, the predictors in a cell.

    >>> jaxdet.yolo_v1_from_darknet(jnp.zeros(1470)).shape
    (7, 7, 30)
    """
    if min(*grid_size, boxes_per_cell) < 1:
        raise ValueError(
            f"grid_size, boxes_per_cell: expected numbers of at least 1, got {grid_size}, {boxes_per_cell}"
        )
    cells, grid = grid_size[0] * grid_size[1], (*flat.shape[:-1], *grid_size)
    classes = flat.shape[-1] // cells - 5 * boxes_per_cell
    if classes < 1 or flat.shape[-1] % cells:
        raise ValueError(f"flat: expected shape [..., {cells}*({5 * boxes_per_cell} + C)], got {flat.shape}")
    scores, confidence, boxes = jnp.split(flat, [cells * classes, cells * (classes + boxes_per_cell)], axis=-1)
    predictors = [boxes.reshape(*grid, boxes_per_cell, 4), confidence.reshape(*grid, boxes_per_cell, 1)]
    return jnp.concatenate([jax.lax.collapse(jnp.concatenate(predictors, -1), -2), scores.reshape(*grid, classes)], -1)


def _split(
    output: Output, image_size: ImageSize, boxes: int, classes_per_box: bool
) -> tuple[Anchors, Array, Array, Array]:
    """Each predictor's cell, `(x, y, √w, √h)`, confidence and class scores."""
    if boxes < 1:
        raise ValueError(f"boxes_per_cell: expected whole numbers of at least 1, got {boxes}")
    rows, columns, channels = output.shape[-3:]
    sharers = 1 if classes_per_box else boxes  # Of one set of class scores.
    classes = channels * sharers // boxes - 5 * sharers
    if classes < 1 or channels * sharers % boxes:
        layout = f"{boxes}*(5 + C)" if classes_per_box else f"{boxes}*5 + C"
        raise ValueError(f"output: expected shape [..., rows, columns, {layout}], got {output.shape}")
    shared = _as_rows(jax.lax.collapse(output, -3, -1), 5 * sharers + classes)
    predictors, scores = jnp.split(shared, [5 * sharers], axis=-1)
    coordinates, confidence = jnp.split(_as_rows(predictors, 5), [4], axis=-1)
    cells = grid_cells(image_size, (rows, columns), per_cell=boxes)
    return cells, coordinates, confidence[..., 0], jnp.repeat(scores, sharers, axis=-2)


def _as_rows(array: Array, width: int) -> Array:
    """`[..., n, k·width]` as `[..., n·k, width]`, in the two steps that a sharded array allows."""
    return jax.lax.collapse(array.reshape(*array.shape[:-1], array.shape[-1] // width, width), -3, -1)


def _decode(coordinates: Array, cells: Anchors, image_size: ImageSize, root_sizes: bool) -> Array:
    (offset, size), (low, high) = jnp.split(coordinates, 2, axis=-1), jnp.split(cells.boxes, 2, axis=-1)
    fractions = size**2 if root_sizes else jnp.maximum(size, 0)
    centre, sides = low + offset * (high - low), fractions * jnp.asarray(image_size)[..., None, ::-1]
    return jnp.concatenate([centre - sides / 2, centre + sides / 2], axis=-1)


def _encode(boxes: Array, cells: Anchors, image_size: ImageSize, root_sizes: bool) -> Array:
    centre, (low, high) = convert_boxes(boxes, "xyxy", "cxcywh")[..., :2], jnp.split(cells.boxes, 2, axis=-1)
    fractions = convert_boxes(normalize_boxes(boxes, image_size), "xyxy", "cxcywh")[..., 2:]
    roots = jnp.where(fractions > 0, jnp.sqrt(jnp.where(fractions > 0, fractions, 1)), 0)  # With a slope of 0 at 0.
    return jnp.concatenate([(centre - low) / (high - low), roots if root_sizes else fractions], axis=-1)
