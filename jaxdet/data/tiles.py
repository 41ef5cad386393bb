"""A large picture as overlapping tiles, and the tiles' detections as the picture's. It is called from the host."""

import itertools
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaxdet._arrays.checks import check_at_least
from jaxdet.boxes.geometry import rotated
from jaxdet.boxes.rotated import RotatedBoxes
from jaxdet.structures.detections import Detections
from jaxdet.structures.ragged import slots_for
from jaxdet.suppression.nms import nms

_SHARE = 3 / 8  # Of an overlap, next to a tile's edge, in which that tile's detections give way to its neighbour's.


def tile_windows(picture_size: tuple[int, int], tile_size: tuple[int, int], *, overlap: int) -> NDArray[np.int64]:
    """The fewest evenly spread tiles that cover a picture, as `[T, 4]` boxes in whole pixels, row by row.

    Args:
        picture_size: `(height, width)`.
        tile_size: `(height, width)`. Tiles reach beyond a picture only if it is smaller than one.
        overlap: neighbours share at least so many pixels. Make it half as much again as your largest objects.

    >>> jaxdet.tile_windows((60, 100), (64, 64), overlap=16).tolist()
    [[0, 0, 64, 64], [36, 0, 100, 64]]
    """
    check_at_least(1, picture_size=tuple(picture_size), tile_size=tuple(tile_size))
    check_at_least(0, overlap=overlap)
    if overlap >= min(tile_size):
        raise ValueError(f"overlap: expected less than the tile's sides, {tuple(tile_size)}, got {overlap}")

    def starts(side: int, tile: int) -> list[int]:
        spare = max(side - tile, 0)
        steps = -(-spare // (tile - overlap))
        return [step * spare // max(steps, 1) for step in range(steps + 1)]

    (height, width), corners = tile_size, itertools.product(*map(starts, picture_size, tile_size))
    return np.array([(x, y, x + width, y + height) for y, x in corners], np.int64)


def cut_tiles(picture: ArrayLike, windows: ArrayLike) -> NDArray:
    """`[T, h, w, ...]` from an `[H, W, ...]` picture and some of its `tile_windows`. Beyond the picture are zeros.

    Args:
        picture: `[H, W, ...]`.
        windows: `[T, 4]`, all of one size.

    >>> jaxdet.cut_tiles([[1, 2, 3]], jaxdet.tile_windows((1, 3), (1, 2), overlap=0)).tolist()
    [[[1, 2]], [[2, 3]]]
    """
    picture, windows = np.asarray(picture), _windows(windows)
    tiles = np.zeros((len(windows), *(windows[0, 2:] - windows[0, :2])[::-1], *picture.shape[2:]), picture.dtype)
    for tile, (x1, y1, x2, y2) in zip(tiles, windows, strict=True):
        part = picture[y1:y2, x1:x2]
        tile[: part.shape[0], : part.shape[1]] = part
    return tiles


def merge_tiles(
    detections: Detections, windows: ArrayLike, *, iou_threshold: float = 0.5, max_detections: int | None = None
) -> Detections:
    """One picture's detections, best first and in its own pixels, from those of all its tiles.

    A tile gives up a detection whose centre lies near an edge that it shares, since its neighbour sees more of that
    object. So one of up to three quarters of the overlap is never reported in part. NMS then removes what both kept.

    Args:
        detections: `[T, K]`, in each tile's pixels. They may be rotated or have keypoints, but have no masks.
        windows: from `tile_windows`.
        iou_threshold: as for `nms`, among the boxes of each class.
        max_detections: the number of slots. By default, a power of two that holds them all.
    """
    found, windows = jax.device_get(detections), _windows(windows)
    if np.shape(found.mask)[:-1] != (len(windows),) or found.instance_masks is not None:
        got = "masks" if found.instance_masks is not None else np.shape(found.mask)
        raise ValueError(f"detections: expected shape [{len(windows)}, K] and no instance_masks, got {got}")
    origins = windows[:, None, :2].astype(np.float32)
    if isinstance(found.boxes, RotatedBoxes):
        boxes: Any = RotatedBoxes(found.boxes.array + np.pad(origins, [(0, 0), (0, 0), (0, 3)]))
    else:
        boxes = found.boxes + np.tile(origins, 2)
    points: Any = (
        None if found.keypoints is None else found.keypoints + np.pad(origins, [(0, 0), (0, 0), (0, 1)])[:, None]
    )
    x, y = rotated(boxes).columns[:2]
    (rows,) = np.nonzero((found.mask & _owned(x, *windows.T[::2]) & _owned(y, *windows.T[1::2])).ravel())

    def packed(leaf: NDArray) -> NDArray:
        """To one of few sizes, so that little is compiled."""
        slots = np.zeros((slots_for([len(rows), 256], None), *leaf.shape[2:]), leaf.dtype)
        slots[: len(rows)] = leaf.reshape(-1, *leaf.shape[2:])[rows]
        return slots

    pool = jax.tree.map(packed, Detections(boxes, found.scores, found.labels, found.mask, keypoints=points))
    options: dict = {
        "labels": pool.labels,
        "mask": pool.mask,
        "iou_threshold": iou_threshold,
        "max_outputs": max_detections,
    }
    kept = jax.device_get(nms(pool.boxes, pool.scores, **options))
    merged = jax.tree.map(lambda leaf: (leaf[kept.index].T * kept.mask).T, pool)
    return merged.replace(truncated=kept.truncated | (found.truncated is not None and found.truncated.any()))


def _owned(centres: Any, starts: NDArray, ends: NDArray) -> NDArray[np.bool_]:
    """Along one axis, which of the `[T, K]` centres their own tiles answer for."""
    lows, first, place = np.unique(starts, return_index=True, return_inverse=True)
    margins = _SHARE * (ends[first][:-1] - lows[1:])
    least, most = np.r_[-np.inf, lows[1:] + margins], np.r_[ends[first][:-1] - margins, np.inf]
    return (least[place, None] <= centres) & (centres <= most[place, None])


def _windows(windows: ArrayLike) -> NDArray[np.int64]:
    array = np.asarray(windows)
    is_table = array.ndim == 2 and array.shape[1] == 4 and array.dtype.kind in "iu" and len(array) > 0
    if not is_table or (array < 0).any() or np.ptp(array[:, 2:] - array[:, :2], axis=0).any():
        raise ValueError(f"windows: expected [T, 4] boxes of one size in whole pixels, got {array.dtype} {array.shape}")
    return array
