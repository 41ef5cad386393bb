"""An image's instance masks and keypoints. They are read when first asked for, so that boxes alone pay nothing."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from jaxdet.metrics.rle import Mask, codec, compressed

_MAX_PIXELS = 1_000_000_000
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


class Shapes(NamedTuple):
    """For each object of an image, its COCO `segmentation` and its `[K, 3]` keypoints, in pixels. Any may be `None`."""

    segmentations: Sequence[Any]
    keypoints: Sequence[NDArray | None]


def mask_of(segmentation: Any, size: tuple[int, int]) -> Mask | None:
    """From COCO's polygons or runs, or from one bare polygon. Nothing is rasterised."""
    if not segmentation:
        return None
    if isinstance(segmentation, dict):
        return {"size": segmentation.get("size"), "counts": segmentation.get("counts")}
    is_bare = not isinstance(segmentation, list) or not isinstance(segmentation[0], list)
    return {"size": list(size), "polygons": [segmentation] if is_bare else segmentation}


def check_mask(mask: Mask, size: tuple[int, int]) -> None:
    """Raise a `ValueError` unless it is a sound mask for a picture of that size."""
    if min(size) <= 0:
        raise ValueError("its image has no size, which a mask needs; --images DIR says where the pictures are")
    if size[0] * size[1] > _MAX_PIXELS:
        raise ValueError(f"its image has more than {_MAX_PIXELS:,} pixels, the limit for a mask")
    if "polygons" in mask:
        for polygon in mask["polygons"]:
            if not isinstance(polygon, list) or len(polygon) % 2 or not {*map(type, polygon)} <= {int, float}:
                raise ValueError(f"expected a polygon as x, y, x, y and so on, got {polygon!r:.60}")
    elif mask["size"] != list(size):
        raise ValueError(f"expected a mask of its image's height and width, {list(size)}, got {mask['size']!r:.60}")
    else:
        try:
            codec().area(compressed(mask))
        except (TypeError, OverflowError) as error:
            raise ValueError(f"expected a mask's runs, got {mask['counts']!r:.60}") from error


def mirror_of(names: Sequence[Any]) -> tuple[int, ...] | None:
    """Each keypoint's partner, by names such as `left_eye` and `rightEye`. It is `None` unless those settle it."""
    words = [tuple(word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", str(own))) for own in names]
    mirrored = [tuple(_OTHER_SIDE.get(word, word) for word in own) for own in words]
    if mirrored == words or len(set(words)) < len(words) or set(mirrored) != set(words):
        return None
    return tuple(map(words.index, mirrored))
