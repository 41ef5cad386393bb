"""Pictures that are too large to shrink: random crops to train on, and tiles to detect in."""

import itertools
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxdet.data.dataset import Dataset
from jaxdet.data.images import load_image
from jaxdet.data.letterbox import per_point, resized
from jaxdet.data.sample import Sample, padded_truth
from jaxdet.data.tiles import cut_tiles, merge_tiles, tile_windows
from jaxdet.structures.detections import Detections
from jaxdet.structures.ragged import pad_rows, slots_for
from jaxdet.train.census import learnable

_TILES_AT_ONCE, _DECODING_THREADS = 8, 2
_MOST_CROPS = 16  # From one decoding of a picture.
_ON_OBJECTS = 0.75  # The share of the crops that are placed over an object. The others teach the background.


def zoomed(size: tuple[int, int], zoom: float) -> tuple[int, int]:
    """A picture's size as it is cut into tiles."""
    return max(round(size[0] * zoom), 1), max(round(size[1] * zoom), 1)


def in_tiles(detect: Callable[[Any], Detections], tile_size: tuple[int, int], overlap: int, images: Any) -> Detections:
    """Detections in images of any size, from a function that takes a batch of tiles. They have as many slots as its."""
    windows = tile_windows(np.shape(images)[1:3], tile_size, overlap=overlap)
    whole_batches = np.resize(windows, (math.ceil(len(windows) / _TILES_AT_ONCE), _TILES_AT_ONCE, 4))

    def one_image(image: NDArray) -> Detections:
        parts = [detect(cut_tiles(image, own)) for own in whole_batches]
        found = jax.tree.map(lambda *leaves: np.concatenate(leaves)[: len(windows)], *parts)
        return merge_tiles(found, windows, max_detections=found.mask.shape[1])

    return jax.tree.map(lambda *leaves: np.stack(leaves), *map(one_image, images))


def crop_batches(
    dataset: Dataset,
    tile_size: tuple[int, int],
    zoom: float,
    *,
    size: int,
    rows: slice,
    steps: int,
    seed: int,
    start: int,
    keypoints: bool = False,
) -> Iterator[tuple]:
    """Endless batches of `size` crops, of which this process gets its `rows`, from step `start` on.

    Each holds the crops, the truth of their whole zoomed pictures, and the crops' corners. A row stays with one picture
    for several steps, since decoding costs more than a step, but not so long that `steps` would leave a picture out.
    """
    stay = int(np.clip(steps * size // len(dataset), 1, _MOST_CROPS))
    slots = slots_for([len(sample.labels) for sample in dataset.samples], None)
    for group in itertools.count(start // stay):
        places = range(group * size, (group + 1) * size)[rows]
        samples = [dataset.samples[_shuffled(len(dataset), seed, place)] for place in places]
        generators = (np.random.default_rng([seed, 1, place]) for place in places)
        with ThreadPoolExecutor(_DECODING_THREADS) as threads:
            crops, corners = zip(*threads.map(partial(_crops, tile_size, zoom, stay), samples, generators), strict=True)
        scale = np.array([np.divide(zoomed(sample.size, zoom), sample.size) for sample in samples])
        truth = padded_truth(samples, slots, dataset.origin.rotated)
        truth = truth.replace(boxes=resized(truth.boxes, scale), area=None)
        if count := keypoints and dataset.keypoint_count():
            points = pad_rows([sample.keypoints(count) for sample in samples], slots, np.zeros((0, count, 3)))
            truth = truth.replace(keypoints=points * per_point(scale))
        truth = jax.tree.map(lambda leaf: leaf.astype(np.float32) if leaf.dtype == np.float64 else leaf, truth)
        for turn in range(max(start - group * stay, 0), stay):
            yield (
                np.stack([own[turn] for own in crops]) / np.float32(255),
                truth,
                np.array(corners, np.float32)[:, turn],
            )


def _shuffled(count: int, seed: int, place: int) -> int:
    """The picture at a place in an endless row of shuffled epochs."""
    return int(np.random.default_rng([seed, 0, place // count]).permutation(count)[place % count])


def _crops(
    tile_size: tuple[int, int], zoom: float, count: int, sample: Sample, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    size, tile = zoomed(sample.size, zoom), np.array(tile_size[::-1])
    spare, boxes = np.maximum(np.array(size[::-1]) - tile, 0), sample.boxes[learnable(sample)] * zoom
    corners = rng.random((count, 2)) * spare
    if len(boxes):
        over_objects = rng.choice((boxes[:, :2] + boxes[:, 2:]) / 2, count) - rng.random((count, 2)) * tile
        corners = np.where(rng.random((count, 1)) < _ON_OBJECTS, over_objects, corners)
    corners = corners.round().clip(0, spare).astype(np.int64)
    return cut_tiles(load_image(sample.image, size), np.c_[corners, corners + tile]), corners
