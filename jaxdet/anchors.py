"""Anchor generators. Anchors are ordered by level, row, column, then place in the cell, as a reshaped NHWC head is."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike, NDArray

from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet.boxes.geometry import scale_boxes
from jaxdet.boxes.overlap import iou_matrix
from jaxdet.structures.candidates import Anchors

_SSD300_STRIDES = 8, 16, 32, 64, 100, 300


@compiled
def grid_cells(
    image_size: tuple[float, ...] | Float[Array, "*#batch 2"], grid_size: tuple[int, int], *, per_cell: int = 1
) -> Anchors:
    """The cells of a `(rows, columns)` grid laid over the image, each `per_cell` times.

    The stride of a cell that is not square is the root of its area.

    Args:
        image_size: `(height, width)`, or `[..., 2]`.
        grid_size: `(rows, columns)`.
        per_cell: how many candidates share a cell.

    >>> jaxdet.grid_cells((8, 16), (1, 2)).boxes
    Array([[ 0.,  0.,  8.,  8.],
           [ 8.,  0., 16.,  8.]], dtype=float32)
    """
    check_at_least(0, grid_size=grid_size)
    check_at_least(1, per_cell=per_cell)
    size = jnp.asarray(image_size)
    cell = size / jnp.expand_dims(jnp.array(grid_size, size.dtype), range(size.ndim - 1))
    row, column, _ = np.indices((*grid_size, per_cell)).reshape(3, -1)
    unit = jnp.asarray(np.stack([column, row, column + 1, row + 1], axis=-1), size.dtype)
    boxes = scale_boxes(unit, cell)
    strides = jnp.sqrt(cell[..., :1] * cell[..., 1:]) + jnp.zeros_like(boxes[..., 0])
    return Anchors(boxes, strides=strides, level_sizes=(len(unit),), grid_sizes=(grid_size,))


def prior_anchors(
    image_size: tuple[int, int], strides: Sequence[int], priors: Sequence[ArrayLike] | NDArray, *, offset: float = 0.5
) -> Anchors:
    """Boxes of given shapes in every cell of a pyramid. A level has `ceil(side / stride)` cells along each side.

    Args:
        image_size: `(height, width)`.
        strides: one for each level.
        priors: for each level, its `(width, height)` pairs in pixels, such as those of `kmeans_priors`.
        offset: where in its cell an anchor's centre lies.

    >>> jaxdet.prior_anchors((8, 16), [8], [[(4, 6)]]).boxes.tolist()
    [[2.0, 1.0, 6.0, 7.0], [10.0, 1.0, 14.0, 7.0]]
    """
    check_at_least(1, image_size=tuple(image_size), strides=tuple(strides))
    _check_levels(len(strides), priors=priors)
    grids = [(-(-image_size[0] // stride), -(-image_size[1] // stride)) for stride in strides]
    return _tiled(grids, [(stride, stride) for stride in strides], priors, offset)


def point_anchors(image_size: tuple[int, int], strides: Sequence[int] = (8, 16, 32)) -> Anchors:
    """The points of an anchor-free head, each as its cell's square.

    Args:
        image_size: `(height, width)`.
        strides: the side of a cell on each level, in pixels.

    >>> jaxdet.point_anchors((640, 640)).level_sizes
    (6400, 1600, 400)
    """
    return prior_anchors(image_size, strides, [[(stride, stride)] for stride in strides])


def pyramid_anchors(
    image_size: tuple[int, int],
    strides: Sequence[int],
    sizes: Sequence[float | Sequence[float]],
    ratios: Sequence[float] = (0.5, 1.0, 2.0),
    *,
    offset: float = 0.5,
    rounded: bool = False,
) -> Anchors:
    """Sizes × ratios in every cell of a pyramid, as in Faster R-CNN and RetinaNet. Within a cell, sizes vary fastest.

    Args:
        image_size: `(height, width)`.
        strides: one for each level.
        sizes: for each level, the root of the anchors' area, or several.
        ratios: height / width.
        offset: where in its cell an anchor's centre lies. torchvision's is 0.
        rounded: round half-sides to whole pixels, as torchvision does.
    """
    _check_levels(len(strides), sizes=sizes)
    stretch = np.sqrt(np.asarray(ratios, float))[:, None]
    priors = [np.stack([np.ravel(size) / stretch, np.ravel(size) * stretch], -1).reshape(-1, 2) for size in sizes]
    return prior_anchors(image_size, strides, [2 * np.round(p / 2) if rounded else p for p in priors], offset=offset)


def ssd_anchors(
    image_size: tuple[int, int] = (300, 300),
    grid_sizes: Sequence[int | tuple[int, int]] = (38, 19, 10, 5, 3, 1),
    scales: Sequence[float] = (0.1, 0.2, 0.37, 0.54, 0.71, 0.88, 1.05),
    ratios: Sequence[Sequence[float]] = ((2,), (2, 3), (2, 3), (2, 3), (2,), (2,)),
    *,
    strides: Sequence[float] | None = None,
    clip: bool = False,
) -> Anchors:
    """SSD's default boxes (Liu et al. 2016). The defaults give those of the authors' SSD300 for VOC.

    A cell has a square at its level's scale, one between that and the next, and each ratio both ways round.

    Args:
        image_size: `(height, width)`.
        grid_sizes: each level's `(rows, columns)`, or its one side.
        scales: fractions of the image: one for each level, and one more.
        ratios: for each level, those other than 1.
        strides: the spacing of the centres on each level. By default the grids divide the image evenly, except that
            SSD300's own image and grids have its released 8, 16, 32, 64, 100 and 300.
        clip: keep sides within the image's, as torchvision does.

    >>> len(jaxdet.ssd_anchors().boxes)
    8732
    """
    _check_levels(len(grid_sizes), ratios=ratios, strides=strides or grid_sizes)
    _check_levels(len(grid_sizes) + 1, scales=scales)
    grids = [grid if isinstance(grid, Sequence) else (grid, grid) for grid in grid_sizes]
    check_at_least(1, image_size=tuple(image_size), grid_sizes=tuple(grids))
    if strides is None and tuple(image_size) == (300, 300):
        is_ssd300 = list(map(tuple, grids)) == [(-(-300 // stride),) * 2 for stride in _SSD300_STRIDES]
        strides = _SSD300_STRIDES if is_ssd300 else None
    priors = []
    for scale, larger, stretches in zip(scales, scales[1:], map(np.sqrt, ratios), strict=False):
        oblong = [(scale * s**way, scale / s**way) for s in stretches for way in (1, -1)]
        fractions = np.array([(scale, scale), (np.sqrt(scale * larger),) * 2, *oblong])
        priors.append((fractions.clip(0, 1) if clip else fractions) * image_size[::-1])
    steps = [(step, step) for step in strides] if strides else [tuple(np.divide(image_size, grid)) for grid in grids]
    return _tiled(grids, steps, priors, 0.5)


def kmeans_priors(boxes: ArrayLike, count: int, *, mask: ArrayLike | None = None, seed: int = 0) -> NDArray:
    """`count` shapes that fit a data set's boxes: k-means with 1 − IoU as the distance (Redmon and Farhadi 2017).

    It runs on the host, starts as k-means++ does, and returns the best of its rounds by mean IoU.

    Args:
        boxes: `[..., 4]`. Those with no area are passed over.
        count: k.
        mask: `[...]`, false for padding.
        seed: for the start.

    Returns:
        `[count, 2]` as `(width, height)`, smallest first.
    """
    check_at_least(1, count=count)
    if np.shape(boxes)[-1:] != (4,):
        raise ValueError(f"boxes: expected shape [..., 4], got {np.shape(boxes)}")
    rows = np.asarray(boxes, float)[... if mask is None else np.asarray(mask, bool)].reshape(-1, 4)
    shapes = rows[:, 2:] - rows[:, :2]
    shapes = shapes[((shapes > 0) & np.isfinite(shapes)).all(1)]
    if (distinct := len(np.unique(shapes, axis=0))) < count:
        raise ValueError(f"boxes: expected at least {count} distinct shapes, got {distinct}")

    def fits(priors: NDArray) -> NDArray:
        return np.asarray(iou_matrix(*(jnp.asarray(np.pad(sides, [(0, 0), (2, 0)])) for sides in (shapes, priors))))

    rng = np.random.default_rng(seed)
    priors = np.tile(rng.choice(shapes), (count, 1))
    for prior in priors[1:]:
        odds = (1 - fits(priors).max(1).astype(float)) ** 2 + np.finfo(float).tiny
        prior[:] = rng.choice(shapes, p=odds / odds.sum())
    rounds = []
    for _ in range(100):
        fit = fits(priors)
        rounds.append((fit.max(1).mean(), priors))
        members = [shapes[fit.argmax(1) == cluster] for cluster in range(count)]
        priors = np.array([own.mean(0) if len(own) else old for own, old in zip(members, priors, strict=True)])
        if (priors == rounds[-1][1]).all():
            break
    best = max(rounds, key=lambda entry: entry[0])[1]
    return best[np.argsort(best.prod(1))]


def _check_levels(levels: int, **lists: Sequence | NDArray) -> None:
    for name, values in lists.items():
        if len(values) != levels or not levels:
            raise ValueError(
                f"{name}: expected {levels or 'one or more'} entries to go with the levels, got {len(values)}"
            )


def _tiled(
    grids: Sequence[tuple[int, int]], steps: Sequence[tuple], priors: Sequence[ArrayLike] | NDArray, offset: float
) -> Anchors:
    boxes, strides = [], []
    for grid, step, shapes in zip(grids, steps, map(np.asarray, priors), strict=True):
        if shapes.ndim != 2 or shapes.shape[1] != 2 or not (shapes > 0).all():
            raise ValueError(f"priors: expected positive (width, height) pairs for each level, got {shapes.tolist()}")
        centres = ((np.indices(grid).reshape(2, -1).T + offset) * step)[:, None, ::-1]
        boxes.append(np.concatenate([centres - shapes / 2, centres + shapes / 2], -1).reshape(-1, 4))
        strides.append(np.full(len(boxes[-1]), np.sqrt(np.prod(step))))
    return Anchors(
        jnp.asarray(np.concatenate(boxes), jnp.float32),
        strides=jnp.asarray(np.concatenate(strides), jnp.float32),
        level_sizes=tuple(map(len, boxes)),
        grid_sizes=tuple((int(rows), int(columns)) for rows, columns in grids),
    )
