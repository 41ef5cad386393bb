"""One labelled image."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxdet.boxes.rotated import RotatedBoxes
from jaxdet.data.errors import DataError, reading
from jaxdet.data.images import image_size as size_of_file
from jaxdet.data.shapes import Shapes, check_mask, mask_of
from jaxdet.metrics.rle import column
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
        labels: `[m]`.
        box_area: `[m]`, as in `ObjectTable`.
        crowd: `[m]`, true for a region that holds many objects.
        difficult: `[m]`, true for an object that VOC's AP passes over.
        area: `[m]`, which decides an object's size range in COCO's AP.
        id: its id in a COCO file.
        file_name: its path in a COCO file.
        shapes: its masks and keypoints if it may have any, or a function from `size` that reads them.
        federated: for LVIS, the names of the classes that it lacks, and of those that it is not wholly labelled for.
        rotated: `[m, 5]`, in a data set of rotated boxes. `boxes` then has the upright ones round the objects.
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
    shapes: Shapes | Callable[[Any], Shapes] | None = None
    federated: tuple[tuple[str, ...], tuple[str, ...]] | None = None
    rotated: NDArray[np.float64] | None = None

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

    def with_rotated(self, boxes: NDArray[np.float64]) -> "Sample":
        """With these `[m, 5]` rotated boxes, and their areas."""
        area = boxes[:, 2] * boxes[:, 3]
        return self._replace(rotated=boxes, box_area=area, area=area)

    def read_shapes(self) -> Shapes:
        """Each object's mask and keypoints as they are written, or `None`s."""
        absent = [None] * len(self.labels)
        shapes = self.shapes(self.size) if callable(self.shapes) else self.shapes or Shapes(absent, absent)
        if len(shapes.keypoints) != len(absent):
            raise DataError(f"{self.source}: has changed since its boxes were read; read the data set again")
        return shapes

    def masks(self) -> NDArray[np.object_]:
        """`[m]`, encoded and checked. Every object must have one."""
        masks = column(mask_of(own, self.size) for own in self.read_shapes().segmentations)
        for place, mask in enumerate(masks):
            with reading(self.object_at(place)):
                if mask is None:
                    raise ValueError("has a box but no mask")
                check_mask(mask, self.size)
        return masks

    def keypoints(self, count: int) -> NDArray[np.float64]:
        """`[m, count, 3]`. The points that an object lacks are unlabelled."""
        keypoints = np.zeros((len(self.labels), count, 3))
        for place, own in enumerate(self.read_shapes().keypoints):
            if own is not None and len(own) > count:
                raise DataError(f"{self.object_at(place)}: has {len(own)} keypoints, where its class names {count}")
            if own is not None:
                keypoints[place, : len(own)] = own
        return keypoints

    def object_at(self, place: int) -> str:
        """Where an object is written, for a message."""
        return f"{self.source}: {'' if self.id is None else f'image {self.id}, '}object {place + 1}"


COLUMNS = "labels", "boxes", "box_area", "crowd", "difficult", "area"
BLANK = Sample.of("", Path(), None, None).with_rotated(np.zeros((0, 5)))


def padded_truth(samples: Sequence[Sample], slots: int, rotated: bool) -> Any:
    """The samples' objects as one `GroundTruth` of NumPy arrays."""
    columns: dict[str, Any] = {
        name: pad_rows([getattr(sample, name) for sample in samples], slots, getattr(BLANK, name))
        for name in COLUMNS
        if name != "box_area"
    }
    if rotated:
        columns["boxes"] = RotatedBoxes(pad_rows([sample.rotated for sample in samples], slots, BLANK.rotated))  # type: ignore[arg-type,misc]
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
