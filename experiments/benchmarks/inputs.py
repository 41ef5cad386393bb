"""Random inputs that look like a detector's."""

import math
from typing import NamedTuple

import numpy as np

import jaxdet


class Load(NamedTuple):
    """The size of a batch. With no `objects`, their number is like COCO's: geometric, with a mean of 7."""

    images: int = 16
    classes: int = 80
    objects: int | None = None
    slots: int = 100
    zoom: float = 1  # Multiplies the number of candidates.

    def side(self, usual: int, step: int = 32) -> int:
        """The side of an image, or of a grid, with `zoom` times the usual area."""
        return step * round(usual * math.sqrt(self.zoom) / step)

    def uncrowded(self) -> "Load":
        """The same with at most 150 objects in an image."""
        return self._replace(objects=self.objects and min(self.objects, 150))


def boxes(rng: np.random.Generator, *shape: int, side: float = 640) -> np.ndarray:
    """Boxes inside a square image, of log-uniform sizes from 2.5% to 50% of its side."""
    size = side * np.exp(rng.uniform(np.log(0.025), np.log(0.5), (*shape, 1)) + rng.uniform(-0.4, 0.4, (*shape, 2)))
    corner = rng.uniform(0, side - size)
    return np.concatenate([corner, corner + size], -1).astype(np.float32)


def jittered(rng: np.random.Generator, boxes: np.ndarray, spread: float) -> np.ndarray:
    """Each edge moved by up to `spread` of the box's side."""
    size = np.tile(boxes[..., 2:] - boxes[..., :2], 2)
    return (boxes + size * rng.uniform(-spread, spread, boxes.shape)).astype(np.float32)


def clustered(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    """`n` boxes, about 20 round each object, with distinct scores."""
    objects = boxes(rng, n // 20, side=1024)
    return jittered(rng, rng.choice(objects, n), 0.2), ((rng.permutation(n) + 1) / n).astype(np.float32)


def truth(rng: np.random.Generator, load: Load, side: float) -> jaxdet.GroundTruth:
    """The same objects however many slots there are. The corners are whole pixels, so that peers find the same ties."""
    counts = rng.geometric(1 / 7, load.images).clip(0, 100) if load.objects is None else [load.objects] * load.images
    return jaxdet.GroundTruth.from_lists(
        [boxes(rng, count, side=side).round() for count in counts],
        [rng.integers(load.classes, size=count) for count in counts],
        max_objects=load.slots,
    )


def with_masks(truth: jaxdet.GroundTruth, side: int, stride: int) -> jaxdet.GroundTruth:
    """Each object is the ellipse in its box, or at least the pixel at its centre."""
    masks = np.zeros((*truth.mask.shape, side // stride, side // stride), bool)
    centres = np.arange(side // stride, dtype=np.float32) * stride + stride / 2
    for place in zip(*truth.mask.nonzero(), strict=True):
        low, high = truth.boxes[place].reshape(2, 2, 1)
        across, down = ((2 * centres - low - high) / (high - low)) ** 2
        masks[place] = across[None] <= max(1, across.min() + down.min() + 1e-3) - down[:, None]
    return truth.replace(instance_masks=masks)


def with_keypoints(rng: np.random.Generator, truth: jaxdet.GroundTruth, points: int) -> jaxdet.GroundTruth:
    """Points anywhere in each box. A third are unlabelled, but never an object's first."""
    keypoints = np.zeros((*truth.mask.shape, points, 3), np.float32)
    boxes = truth.boxes[truth.mask][:, None]
    places = rng.uniform(boxes[..., :2], boxes[..., 2:], (len(boxes), points, 2))
    visibility = rng.integers(np.int64(np.arange(points) == 0), 3, (len(boxes), points))[..., None]
    keypoints[truth.mask] = np.concatenate([places * (visibility > 0), visibility], -1)
    return truth.replace(keypoints=keypoints)


def normal(rng: np.random.Generator, *shape: int, mean: float = 0, deviation: float = 1) -> np.ndarray:
    """Past a million numbers they repeat, since drawing more would take longer than all that is timed."""
    size = math.prod(shape)
    return np.resize(mean + deviation * rng.standard_normal(min(size, 1_000_003), np.float32), shape)


def keys(rng: np.random.Generator, images: int) -> np.ndarray:
    return rng.integers(2**32, size=(images, 2), dtype=np.uint32)


def dense_predictions(rng: np.random.Generator, batch: int, n: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """A trained one-stage head's output. A tenth of the boxes sit on objects; 2,000 scores an image pass 0.05."""
    scenes, found = truth(rng, Load(batch, classes), 640), boxes(rng, batch, n)
    logits = rng.standard_normal((batch, n, classes), np.float32) * 1.4 - 7
    for image, count in enumerate(scenes.mask.sum(1)):
        rows, objects = rng.permutation(n)[: n // 10], rng.integers(count, size=n // 10)
        found[image, rows] = jittered(rng, scenes.boxes[image, objects], 0.2)
        logits[image, rows, scenes.labels[image, objects]] = rng.normal(-1, 1.5, n // 10)
    return found, 1 / (1 + np.exp(-logits))
