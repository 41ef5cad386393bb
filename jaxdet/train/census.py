"""What a run's objects are like, which is all that its defaults need to know."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from jaxdet.data.dataset import Dataset
from jaxdet.data.sample import Sample
from jaxdet.data.synthetic import SyntheticScenes


@dataclass(frozen=True)
class Census:
    """The training objects, as the network will see them.

    Attributes:
        boxes: `[n, 4]`, after letterboxing. Rotated ones are turned upright.
        labels: `[n]`.
        images: `[n]`, the number of the image that each is in.
        fullest: the most objects in any image of the run, held-out ones included.
        pictures: how many there are to train on, or `None` for synthetic scenes.
    """

    boxes: NDArray[np.float64]
    labels: NDArray[np.int32]
    images: NDArray[np.int64]
    fullest: int
    pictures: int | None

    @classmethod
    def of_files(
        cls, training: Dataset, evaluation: Dataset, image_size: tuple[int, int], tile_zoom: float = 0
    ) -> Self:
        """Every object that can be learnt, letterboxed or else zoomed for tiles."""
        samples = training.samples
        zooms = (tile_zoom or np.divide(image_size, sample.size).min() for sample in samples)
        boxes = [_straightened(sample)[learnable(sample)] * zoom for sample, zoom in zip(samples, zooms, strict=True)]
        labels = [sample.labels[learnable(sample)] for sample in samples]
        images = np.repeat(np.arange(len(samples)), [len(own) for own in labels])
        fullest = max(len(sample.labels) for sample in samples + evaluation.samples)
        return cls(np.concatenate(boxes), np.concatenate(labels), images, fullest, len(samples))

    @classmethod
    def of_scenes(cls, scenes: SyntheticScenes) -> Self:
        """An even spread of the shapes that scenes hold, each alone in an image. Their classes are all alike."""
        sizes = min(scenes.image_size) * np.geomspace(scenes.min_size, scenes.max_size, 50)[:, None]
        stretches = np.sqrt(np.geomspace(scenes.min_aspect, scenes.max_aspect, 20))
        sides = np.stack([sizes * stretches, sizes / stretches], -1).reshape(-1, 2).clip(max=scenes.image_size[::-1])
        boxes = np.concatenate([np.zeros_like(sides), sides], 1)
        return cls(boxes, np.zeros(len(boxes), np.int32), np.arange(len(boxes)), scenes.max_objects, None)

    @property
    def sides(self) -> NDArray[np.float64]:
        """`[n, 2]`, widths and heights."""
        return self.boxes[:, 2:] - self.boxes[:, :2]

    @property
    def sizes(self) -> NDArray[np.float64]:
        """`[n]`, the roots of the areas."""
        return np.sqrt(self.sides.prod(1))

    @property
    def large_span(self) -> float:
        """A length that all but a fiftieth of the objects stay within, and nine tenths of every class."""
        return max(np.percentile(self.sides.max(1), 98), *self.in_each_class(90, self.sides.max(1)))

    def by_class(self, values: NDArray) -> list[NDArray]:
        """One value for each object, grouped by class. A class with no objects is left out."""
        order = np.argsort(self.labels, kind="stable")
        return np.split(values[order], np.flatnonzero(np.diff(self.labels[order])) + 1)

    def in_each_class(self, percentile: float, values: NDArray) -> NDArray[np.float64]:
        """A percentile of each class's values. A rare class counts here as much as a common one."""
        return np.array([np.percentile(own, percentile) for own in self.by_class(values)])


def _straightened(sample: Sample) -> NDArray[np.float64]:
    if sample.rotated is None:
        return sample.boxes
    centres, half_sides = sample.rotated[:, :2], sample.rotated[:, 2:4] / 2
    return np.concatenate([centres - half_sides, centres + half_sides], 1)


def learnable(sample: Sample) -> NDArray[np.bool_]:
    """Which of an image's objects have an area, and are no crowd."""
    return (sample.box_area > 0) & ~sample.crowd
