"""Instance masks on the host, where they stay encoded.

A mask is a dict with its picture's `size`, and either COCO's run-length `counts` or a list of `polygons`.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxdet._extras import needs_extra

Mask = dict[str, Any]
Pair = tuple[float, ...] | NDArray  # For the height and the width.


@cache
def codec() -> Any:
    """`hotcoco.mask`."""
    with needs_extra("train"):
        from hotcoco import mask

    return mask


def column(masks: Iterable[Mask | None]) -> NDArray[np.object_]:
    """An array with an entry for each."""
    return np.fromiter(masks, object)


def compressed(mask: Mask) -> Mask:
    """As runs in a string. Several polygons give their union, and one of under three points gives nothing."""
    height, width = mask["size"]
    if "polygons" not in mask:
        return codec().fr_py_objects(mask, height, width) if isinstance(mask["counts"], list) else mask
    parts = [codec().fr_poly(own, height, width) for own in mask["polygons"] if len(own) >= 6]
    return codec().merge(parts) if parts else compressed({"size": mask["size"], "counts": [height * width]})


def written(mask: Mask) -> Mask:
    """Compressed, as JSON holds it."""
    counts = compressed(mask)["counts"]
    return {"size": list(mask["size"]), "counts": counts.decode() if isinstance(counts, bytes) else counts}


def encoded(pixels: NDArray[np.bool_], size: Pair | None = None, part: Pair = (1, 1)) -> Mask:
    """A mask of `size`, from the top left `part` of these pixels: so much of their height and of their width."""
    height, width = pixels.shape if size is None else np.asarray(size).tolist()
    rows, columns = np.multiply(part, pixels.shape).tolist()
    if (height, width) == (rows, columns) == pixels.shape:
        return codec().encode(pixels)
    with needs_extra("train"):
        from PIL import Image

    turned = Image.fromarray(pixels.T * np.uint8(255))  # Runs go down the columns.
    resized = turned.resize((height, width), Image.Resampling.BILINEAR, (0, 0, rows, columns))
    return codec().encode((np.asarray(resized) >= 128).T)


def drawn(mask: Mask, size: Pair, part: Pair = (1, 1)) -> NDArray[np.bool_]:
    """The inverse of `encoded`: pixels of `size`, whose top left `part` shows the mask."""
    (height, width), zoom = np.asarray(size).tolist(), np.multiply(part, size) / mask["size"]
    rows, columns = ((np.arange(side) + 0.5) / own for side, own in zip((height, width), zoom, strict=True))
    rows, columns = rows[rows < mask["size"][0]].astype(int), columns[columns < mask["size"][1]].astype(int)
    pixels = np.zeros((height, width), bool)
    if "polygons" in mask:  # Drawn at the new size, so that a large picture costs no more than a small one.
        polygons = [(np.reshape(own, (-1, 2)) * zoom[::-1]).ravel().tolist() for own in mask["polygons"]]
        shown = codec().decode(compressed({"size": [len(rows), len(columns)], "polygons": polygons}))
    else:
        shown = codec().decode(compressed(mask)).T.take(columns, 0).take(rows, 1).T
    pixels[: len(rows), : len(columns)] = shown
    return pixels


def extents(masks: NDArray[np.object_]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The tight boxes and the areas of compressed masks."""
    boxes = codec().to_bbox(masks.tolist())
    boxes[:, 2:] += boxes[:, :2]
    return boxes, codec().area(masks.tolist()).astype(np.float64)
