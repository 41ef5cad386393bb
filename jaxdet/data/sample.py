"""One labelled image."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxdet.data.errors import DataError
from jaxdet.data.images import image_size as size_of_file
from jaxdet.metrics.tables import areas
from jaxdet.structures.ragged import pad_rows
from jaxdet.structures.truth import GroundTruth


class Sample(NamedTuple):
    """One image and its objects, in the image's own pixels.

    Attributes:
        name: its file's name with no suffix, by which lists and result files know it.
        source: the file that holds its labels.
        image: its picture, if there is one.
        size: `(height, width)`, or `None` for YOLO labels with no picture, whose boxes stay fractions.
        boxes: `[m, 4]`, float64, as written.
        labels: `[m]`, and so `box_area`, `crowd`, `difficult` and `area`, as in `ObjectTable`.
        id: its id in a COCO file.
        file_name: its path in a COCO file.
    """

    name: str
    source: Path
    image: Path | None
    size: Any
    boxes: NDArray[np.float64]
    labels: NDArray[np.int32]
    box_area: NDArray[np.float64]
    crowd: NDArray[np.bool_]
    difficult: NDArray[np.bool_]
    area: NDArray[np.float64]
    id: int | str | None = None
    file_name: str = ""

    @classmethod
    def of(
        cls,
        name: str,
        source: Path,
        image: Path | None,
        size: Any,
        boxes: Any = (),
        labels: Any = (),
        difficult: Any = False,
        crowd: Any = False,
    ) -> "Sample":
        """From lists."""
        boxes, no = np.array(boxes, np.float64).reshape(-1, 4), np.zeros(len(labels), bool)
        crowd, difficult, area = no | np.array(crowd, bool), no | np.array(difficult, bool), areas(boxes)
        return cls(name, source, image, size, boxes, np.array(labels, np.int32), area, crowd, difficult, area)


COLUMNS = "labels", "boxes", "box_area", "crowd", "difficult", "area"
BLANK = Sample.of("", Path(), None, None)


def padded_truth(samples: Sequence[Sample], slots: int) -> Any:
    """The samples' objects as one `GroundTruth` of NumPy arrays."""
    columns: dict[str, Any] = {
        name: pad_rows([getattr(sample, name) for sample in samples], slots, getattr(BLANK, name))
        for name in COLUMNS
        if name != "box_area"
    }
    columns["mask"] = np.arange(slots) < np.array([len(sample.labels) for sample in samples], int)[:, None]
    return GroundTruth(**columns)


def picture_of(sample: Sample) -> Path:
    """The image's file, which must exist and have the size at which it was labelled."""
    if sample.image is None:
        name = sample.file_name or sample.name
        raise DataError(f"{sample.source}: found no picture for image {name!r}; --images DIR says where they are")
    if (actual := size_of_file(sample.image)) != sample.size:
        labelled, stored = (f"{width}×{height}" for height, width in (sample.size, actual))
        raise DataError(f"{sample.source}: labelled at {labelled}, but {sample.image.name} is {stored}")
    return sample.image
