"""The masks and keypoints of a COCO file, from a second reading of it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxdet._extras import needs_extra
from jaxdet.data.errors import reading
from jaxdet.data.files import MAX_LARGE_FILE, MAX_NUMBER, text_of
from jaxdet.data.shapes import Shapes
from jaxdet.structures.ragged import with_visibility

with needs_extra("train"):
    import msgspec

_ABSENT = msgspec.Raw(b"null")


class _Annotation(msgspec.Struct, gc=False):
    segmentation: msgspec.Raw = _ABSENT  # As text, it takes a quarter of the memory.
    keypoints: msgspec.Raw = _ABSENT


class _File(msgspec.Struct):
    annotations: list[_Annotation] | None = None


@dataclass(frozen=True)
class CocoShapes:
    """`stamp` tells the file as it first was, and `order` lists its annotations image by image."""

    path: Path
    stamp: tuple[int, int]
    order: NDArray[np.int64]

    def between(self, start: int, end: int, size: Any) -> Shapes:
        """Those of one image."""
        own = [self._annotations[place] for place in self.order[start:end].tolist()]
        with reading(self.path, msgspec.MsgspecError):
            keypoints = [points_of(msgspec.json.decode(one.keypoints)) for one in own]
            segmentations = [msgspec.json.decode(one.segmentation) for one in own]
        return Shapes(segmentations, [None if points is None else with_visibility(points) for points in keypoints])

    def __reduce__(self) -> tuple:
        return CocoShapes, (self.path, self.stamp, self.order)

    @cached_property
    def _annotations(self) -> list[_Annotation]:
        with reading(self.path, msgspec.MsgspecError):
            if stamp_of(self.path) != self.stamp:
                raise ValueError("has changed since its boxes were read; read the data set again")
            return msgspec.json.decode(text_of(self.path, MAX_LARGE_FILE), type=_File).annotations or []


def stamp_of(path: Path) -> tuple[int, int]:
    """A file's size, and when it was written."""
    facts = path.stat()
    return facts.st_size, facts.st_mtime_ns


def points_of(numbers: Any) -> NDArray[np.float64] | None:
    """`[K, 3]` from COCO's list of x, y and a third number for each point."""
    if not numbers:
        return None
    try:
        points = np.array(numbers, np.float64)
    except (TypeError, ValueError):
        points = np.array(np.nan)
    if points.size % 3 or points.shape[1:] not in ((), (3,)) or not (abs(points) <= MAX_NUMBER).all():
        raise ValueError(f"expected keypoints as three numbers for each point, got {numbers!r:.60}")
    return points.reshape(-1, 3)
