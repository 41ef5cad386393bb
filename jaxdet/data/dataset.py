"""A labelled set of images, whatever format it was read from."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import NDArray

from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.record import Record
from jaxdet._extras import needs_extra
from jaxdet.data.errors import DataError
from jaxdet.data.images import image_size as size_of_file
from jaxdet.data.images import load_image
from jaxdet.structures.detections import Detections
from jaxdet.structures.ragged import pad_rows, slots_for
from jaxdet.structures.tables import ObjectTable, areas
from jaxdet.structures.truth import GroundTruth

CACHE_BYTES = 256 << 20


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
    ) -> "Sample":
        """From lists, with no crowds."""
        boxes, no = np.array(boxes, np.float64).reshape(-1, 4), np.zeros(len(labels), bool)
        labels, difficult = np.array(labels, np.int32), no | np.array(difficult, bool)
        return cls(name, source, image, size, boxes, labels, areas(boxes), no, difficult, areas(boxes))


class Fault(NamedTuple):
    """Something odd in a file that does not stop it being used."""

    file: Path
    problem: str

    def __str__(self) -> str:
        return f"{self.file}: {self.problem}"


class Batch(Record):
    """Letterboxed images and their truth, as NumPy arrays of fixed shapes.

    Attributes:
        images: `[B, H, W, 3]` in 0..1. Each picture keeps its shape, starts at the top left and is padded with zeros.
        truth: in the pixels of `images`.
        mask: `[B]`, false for the blank images that fill up the last batch.
        index: `[B]`, each image's place in the data set.
        scale: `[B, 2]`, by how much its height and width were multiplied.
        original: the truth in the files' own pixels and in float64, to score `restore`d detections against.
    """

    images: Float[np.ndarray, "B H W 3"]
    truth: GroundTruth
    mask: Bool[np.ndarray, " B"]
    index: Int[np.ndarray, " B"]
    scale: Float[np.ndarray, "B 2"]
    original: GroundTruth

    def restore(self, detections: Detections) -> Detections:
        """Detections made on `images`, in the pixels of the original files, on the host."""
        detections = jax.device_get(detections)
        return detections.replace(boxes=detections.boxes / np.tile(self.scale[:, None, ::-1], 2))


@dataclass(frozen=True, repr=False)
class Dataset:
    """Labels in memory, and pictures read as they are needed.

    Attributes:
        class_names: by label.
        samples: one for each image.
        category_ids: by label, the numbers that COCO and YOLO files know the classes by.
    """

    class_names: tuple[str, ...]
    samples: tuple[Sample, ...]
    category_ids: tuple[int, ...] | None = None

    def __len__(self) -> int:
        return len(self.samples)

    def __repr__(self) -> str:
        objects = sum(len(sample.labels) for sample in self.samples)
        return f"Dataset({len(self)} images, {objects} objects, {len(self.class_names)} classes)"

    def subset(self, indices: Sequence[int] | NDArray) -> "Dataset":
        """The images at these places, with the same classes."""
        return dataclasses.replace(self, samples=tuple(self.samples[index] for index in indices))

    @property
    def truth(self) -> GroundTruth:
        """Every image's objects, padded, in original pixels and float64: what `evaluate` takes."""
        return _padded(self.samples, self._slots())

    @property
    def objects(self) -> ObjectTable:
        """The same with no padding."""
        self.check_sizes()
        columns = [np.concatenate([getattr(sample, name) for sample in (_BLANK, *self.samples)]) for name in _COLUMNS]
        image = np.repeat(np.arange(len(self)), [len(sample.labels) for sample in self.samples])
        return ObjectTable(image, columns[0].astype(np.int64), *columns[1:])

    @property
    def faults(self) -> list[Fault]:
        """Boxes with no area, which nothing learns and which score as misses, and boxes that leave their image."""
        faults = []
        for sample in self.samples:
            limit, slack = np.array(sample.size or (1, 1))[::-1], 1 if sample.size else 0.01
            outside = ((sample.boxes[:, :2] < -slack) | (sample.boxes[:, 2:] > limit + slack)).any(1)
            where = "" if sample.id is None else f"image {sample.id}, "
            for place in np.flatnonzero(outside | (sample.box_area <= 0)):
                problem = "leaves the image" if sample.box_area[place] > 0 else "has no area"
                faults.append(
                    Fault(sample.source, f"{where}object {place + 1} {problem}: {sample.boxes[place].tolist()}")
                )
        return faults

    def with_classes(self, classes: Sequence[str]) -> "Dataset":
        """The same objects, labelled by their classes' places in `classes`."""
        if tuple(classes) == self.class_names:
            return self
        if isinstance(classes, str) or len(set(classes)) < len(classes):
            raise ValueError(f"classes: expected a list of distinct names, got {classes!r}")
        places = {name: label for label, name in enumerate(classes)}
        relabel = np.array([places.get(name, -1) for name in self.class_names], np.int32)
        for sample in self.samples:
            for place in np.flatnonzero(relabel[sample.labels] < 0):
                name = self.class_names[sample.labels[place]]
                raise DataError(f"{sample.source}: object {place + 1}: class {name!r} is not among the classes given")
        ids = dict(zip(self.class_names, self.category_ids or (), strict=False))
        samples = tuple(sample._replace(labels=relabel[sample.labels]) for sample in self.samples)
        return Dataset(
            tuple(classes), samples, tuple(map(ids.__getitem__, classes)) if ids.keys() >= set(classes) else None
        )

    def check_sizes(self) -> None:
        """Raise unless every image's boxes are in pixels."""
        for sample in self.samples:
            if sample.size is None:
                raise DataError(f"{sample.source}: has no picture, and YOLO labels need its size to become pixels")

    def check_images(self) -> None:
        """Raise now, from the files' headers, what `batches` would raise on reaching a missing or resized image."""
        for sample in self.samples:
            picture_of(sample)

    def batches(
        self,
        batch_size: int,
        *,
        image_size: tuple[int, int],
        seed: int | None = None,
        epochs: int | None = 1,
        max_objects: int | None = None,
        start: int = 0,
        rows: slice = slice(None),
    ) -> Iterator[Batch]:
        """Batches of one shape, in which no image or object is dropped. Threads read a few batches ahead.

        Args:
            batch_size: B. Epochs run on into each other, so only the very last batch may be part blank.
            image_size: `(height, width)` to letterbox to.
            seed: shuffles each epoch. `None` keeps the order.
            epochs: how many passes; `None` never stops. Up to 256 MB of resized pictures are kept between passes.
            max_objects: the number of slots. By default, the power of two that holds the fullest image.
            start: how many batches to skip, at no cost.
            rows: which of each batch's B rows to load, where several processes share the work.
        """
        with needs_extra("train"):
            import grain

        check_at_least(1, batch_size=batch_size, image_size=image_size, epochs=epochs)
        slots = self._slots(max_objects)
        if not self.samples:
            return iter(())

        @lru_cache(0 if epochs == 1 else CACHE_BYTES // (3 * image_size[0] * image_size[1]))
        def pixels(index: int) -> NDArray[np.uint8]:
            return load_image(picture_of(self.samples[index]), _fitted(self.samples[index].size, image_size))

        def load(indices: Sequence[int]) -> Batch:
            index = np.array([*indices, *[-1] * (batch_size - len(indices))], np.int32)[rows]
            images, scale = np.zeros((len(index), *image_size, 3), np.float32), np.ones((len(index), 2))
            samples = [self.samples[own] if own >= 0 else _BLANK for own in index]
            for row in np.flatnonzero(index >= 0):
                height, width, _ = (picture := pixels(index[row])).shape
                np.divide(picture, np.float32(255), out=images[row, :height, :width])
                scale[row] = np.divide((height, width), samples[row].size)
            truth = _padded(samples, slots)
            boxes, area = truth.boxes * np.tile(scale[:, None, ::-1], 2), truth.area * scale.prod(1, keepdims=True)
            scaled = truth.replace(boxes=boxes.astype(np.float32), area=area.astype(np.float32))
            return Batch(images, scaled, index >= 0, np.maximum(index, 0), scale, truth)

        order = grain.MapDataset.range(len(self))
        order = (order if seed is None else order.shuffle(seed % 2**32)).repeat(epochs)
        batches = order.batch(batch_size, batch_fn=list)[start:].map(load)
        return iter(batches.to_iter_dataset(grain.ReadOptions(num_threads=2, prefetch_buffer_size=2)))

    def _slots(self, max_objects: int | None = None) -> int:
        return slots_for([len(sample.labels) for sample in self.samples], max_objects)


_COLUMNS = "labels", "boxes", "box_area", "crowd", "difficult", "area"
_BLANK = Sample.of("", Path(), None, None)


def _padded(samples: Sequence[Sample], slots: int) -> Any:
    columns: dict[str, Any] = {
        name: pad_rows([getattr(sample, name) for sample in samples], slots, getattr(_BLANK, name))
        for name in _COLUMNS
        if name != "box_area"
    }
    columns["mask"] = np.arange(slots) < np.array([len(sample.labels) for sample in samples], int)[:, None]
    return GroundTruth(**columns)


def _fitted(size: tuple[int, int], frame: tuple[int, int]) -> tuple[int, int]:
    zoom = min(frame[0] / size[0], frame[1] / size[1])
    return max(round(size[0] * zoom), 1), max(round(size[1] * zoom), 1)


def picture_of(sample: Sample) -> Path:
    """The image's file, which must exist and have the size at which it was labelled."""
    if sample.image is None:
        raise DataError(f"{sample.source}: found no picture for image {sample.name!r}")
    if (actual := size_of_file(sample.image)) != sample.size:
        labelled, stored = (f"{width}×{height}" for height, width in (sample.size, actual))
        raise DataError(f"{sample.source}: labelled at {labelled}, but {sample.image.name} is {stored}")
    return sample.image
