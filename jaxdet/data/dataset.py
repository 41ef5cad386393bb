"""A labelled set of images, whatever format it was read from."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import NDArray

from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.record import Record
from jaxdet.data.errors import DataError
from jaxdet.data.images import image_size as size_of_file
from jaxdet.data.images import load_image
from jaxdet.structures.detections import Detections
from jaxdet.structures.ragged import pad_rows, slots_for
from jaxdet.structures.truth import GroundTruth

CACHE_BYTES = 512 << 20


class Sample(NamedTuple):
    """One image and its objects, in the image's own pixels.

    Attributes:
        name: what split lists and result files call the image.
        source: the file that holds its labels.
        image: its picture, if there is one.
        size: `(height, width)`.
        boxes: `[m, 4]`, float64, as written.
        labels: `[m]`.
        difficult: `[m]`.
    """

    name: str
    source: Path
    image: Path | None
    size: tuple[int, int]
    boxes: NDArray[np.float64]
    labels: NDArray[np.int32]
    difficult: NDArray[np.bool_]


class Batch(Record):
    """Letterboxed images and their truth, as NumPy arrays of fixed shapes.

    Attributes:
        images: `[B, H, W, 3]` in 0..1. Each picture keeps its shape, starts at the top left and is padded with zeros.
        truth: in the pixels of `images`.
        mask: `[B]`, false for the blank images that fill up the last batch.
        index: `[B]`, each image's place in the data set.
        scale: `[B, 2]`, by how much its height and width were multiplied.
    """

    images: Float[np.ndarray, "B H W 3"]
    truth: GroundTruth
    mask: Bool[np.ndarray, " B"]
    index: Int[np.ndarray, " B"]
    scale: Float[np.ndarray, "B 2"]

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
    """

    class_names: tuple[str, ...]
    samples: tuple[Sample, ...]

    def __len__(self) -> int:
        return len(self.samples)

    def __repr__(self) -> str:
        objects = sum(len(sample.labels) for sample in self.samples)
        return f"Dataset({len(self)} images, {objects} objects, {len(self.class_names)} classes)"

    def subset(self, indices: Sequence[int] | NDArray) -> "Dataset":
        """The images at these places, with the same classes."""
        return Dataset(self.class_names, tuple(self.samples[index] for index in indices))

    @property
    def truth(self) -> GroundTruth:
        """Every image's objects, padded, in original pixels and float64: what `evaluate` takes."""
        return _padded(self.samples, self._slots())

    @property
    def faults(self) -> list[str]:
        """A line for each box with no area. Such a box is kept: nothing learns from it, and it scores as a miss."""
        return [
            f"{sample.source}: object {place + 1} has no area: {sample.boxes[place].tolist()}"
            for sample in self.samples
            for place in np.flatnonzero((sample.boxes[:, 2:] <= sample.boxes[:, :2]).any(1))
        ]

    def check_images(self) -> None:
        """Raise now, from the files' headers, what `batches` would raise on reaching a missing or resized image."""
        for sample in self.samples:
            _picture(sample)

    def batches(
        self,
        batch_size: int,
        *,
        image_size: tuple[int, int],
        seed: int | None = None,
        epochs: int | None = 1,
        max_objects: int | None = None,
    ) -> Iterator[Batch]:
        """Batches of one shape, in which no image or object is dropped.

        Args:
            batch_size: B. Epochs run on into each other, so only the very last batch may be part blank.
            image_size: `(height, width)` to letterbox to.
            seed: shuffles each epoch. `None` keeps the order.
            epochs: how many passes; `None` never stops. Up to 512 MB of resized pictures are kept between passes.
            max_objects: the number of slots. By default, the power of two that holds the fullest image.
        """
        check_at_least(1, batch_size=batch_size, image_size=image_size, epochs=epochs)
        slots, rng = self._slots(max_objects), np.random.default_rng(seed)
        passes = itertools.repeat(0) if epochs is None and self.samples else range(epochs or 0)
        order = (i for _ in passes for i in (range(len(self)) if seed is None else rng.permutation(len(self))))

        @lru_cache(0 if epochs == 1 else CACHE_BYTES // (3 * image_size[0] * image_size[1]))
        def pixels(index: int) -> NDArray[np.uint8]:
            return load_image(_picture(self.samples[index]), _fitted(self.samples[index].size, image_size))

        def batch(indices: list[int]) -> Batch:
            images, scale = np.zeros((batch_size, *image_size, 3), np.float32), np.ones((batch_size, 2))
            samples = [self.samples[index] for index in indices]
            for row, (picture, sample) in enumerate(zip(map(pixels, indices), samples, strict=True)):
                height, width, _ = picture.shape
                np.divide(picture, np.float32(255), out=images[row, :height, :width])
                scale[row] = np.divide((height, width), sample.size)
            blanks = batch_size - len(indices)
            truth = jax.tree.map(lambda a: np.pad(a, [(0, blanks)] + [(0, 0)] * (a.ndim - 1)), _padded(samples, slots))
            truth = truth.replace(boxes=(truth.boxes * np.tile(scale[:, None, ::-1], 2)).astype(np.float32))
            fields = np.arange(batch_size) < len(indices), np.array(indices + [0] * blanks, np.int32), scale
            return Batch(images, truth, *fields)

        return map(batch, iter(lambda: list(itertools.islice(order, batch_size)), []))

    def _slots(self, max_objects: int | None = None) -> int:
        return slots_for([len(sample.labels) for sample in self.samples], max_objects)


def _padded(samples: Sequence[Sample], slots: int) -> GroundTruth:
    boxes = pad_rows([sample.boxes for sample in samples], slots, np.empty((0, 4)))
    labels = pad_rows([sample.labels for sample in samples], slots, np.empty(0, np.int32))
    mask = pad_rows([np.ones(len(sample.labels), bool) for sample in samples], slots, np.empty(0, bool))
    difficult = pad_rows([sample.difficult for sample in samples], slots, np.empty(0, bool))
    return GroundTruth(boxes, labels, mask, difficult=difficult)  # type: ignore[arg-type]


def _fitted(size: tuple[int, int], frame: tuple[int, int]) -> tuple[int, int]:
    zoom = min(frame[0] / size[0], frame[1] / size[1])
    return max(round(size[0] * zoom), 1), max(round(size[1] * zoom), 1)


def _picture(sample: Sample) -> Path:
    if sample.image is None:
        raise DataError(f"{sample.source}: found no picture for image {sample.name!r}")
    if (actual := size_of_file(sample.image)) != sample.size:
        labelled, stored = (f"{width}×{height}" for height, width in (sample.size, actual))
        raise DataError(f"{sample.source}: labelled at {labelled}, but {sample.image.name} is {stored}")
    return sample.image
