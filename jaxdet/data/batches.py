"""Letterboxed batches of a data set's pictures."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import jax
import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import NDArray

from jaxdet._arrays.record import Record
from jaxdet.data.images import load_image
from jaxdet.data.letterbox import fitted, per_point, resized, restored_detections
from jaxdet.data.sample import BLANK, Sample, padded_truth, picture_of
from jaxdet.metrics.rle import drawn
from jaxdet.structures.detections import Detections
from jaxdet.structures.ragged import pad_rows
from jaxdet.structures.truth import GroundTruth


class Batch(Record):
    """Letterboxed images and their truth, as NumPy arrays of fixed shapes.

    Attributes:
        images: `[B, H, W, 3]` in 0..1. Each picture keeps its shape, starts at the top left and is padded with zeros.
        truth: in the pixels of `images`.
        mask: `[B]`, false for the blank images that fill up the last batch.
        index: `[B]`, each image's place in the data set.
        scale: `[B, 2]`, by how much its height and width were multiplied.
        original: the truth in the files' own pixels and in float64, to score `restore`d detections against. Its
            `instance_masks` are `[B, M]` and encoded, since the pictures differ in size, so keep it out of `jit`.
        size: `[B, 2]`, each picture's own height and width.
    """

    images: Float[np.ndarray, "B H W 3"]
    truth: GroundTruth
    mask: Bool[np.ndarray, " B"]
    index: Int[np.ndarray, " B"]
    scale: Float[np.ndarray, "B 2"]
    original: GroundTruth
    size: Int[np.ndarray, "B 2"] | None = None

    def restore(self, detections: Detections) -> Detections:
        """Detections made on `images`, in the pixels of the original files and cut at their edges, on the host.

        Rotated boxes are not cut. `instance_masks` become `[B, K]` COCO run-length encodings, which `Accumulator` and
        `evaluate` take.
        """
        return restored_detections(jax.device_get(detections), self.scale, self.size, self.images.shape[1:3])


def loader(
    samples: Sequence[Sample],
    image_size: tuple[int, int],
    slots: int,
    mask_size: tuple[int, int] | None,
    keypoints: int | None,
    *,
    cache_bytes: int,
) -> Callable[[NDArray[np.int32]], Batch]:
    """From the samples' numbers, with -1 for a blank, to their batch. It has masks and keypoints if those are set."""

    @lru_cache(cache_bytes // (3 * image_size[0] * image_size[1]))
    def pixels(index: int) -> NDArray[np.uint8]:
        picture = picture_of(samples[index])
        height, width = fitted(samples[index].size, image_size).tolist()
        return load_image(picture, (height, width))

    def load(index: NDArray[np.int32]) -> Batch:
        images, scale = np.zeros((len(index), *image_size, 3), np.float32), np.ones((len(index), 2))
        chosen = [samples[own] if own >= 0 else BLANK for own in index]
        for row in np.flatnonzero(index >= 0).tolist():
            height, width, _ = (picture := pixels(index[row])).shape
            np.divide(picture, np.float32(255), out=images[row, :height, :width])
            scale[row] = np.divide((height, width), chosen[row].size)
        truth = padded_truth(chosen, slots, rotated=samples[0].rotated is not None)
        boxes, area = resized(truth.boxes, scale), truth.area * scale.prod(1, keepdims=True)
        scaled = truth.replace(
            boxes=jax.tree.map(lambda own: own.astype(np.float32), boxes), area=area.astype(np.float32)
        )
        size = np.array([sample.size or image_size for sample in chosen]).reshape(-1, 2)
        batch = Batch(images, scaled, index >= 0, np.maximum(index, 0), scale, truth, size)
        batch = _with_keypoints(batch, chosen, keypoints) if keypoints else batch
        return _with_masks(batch, chosen, mask_size) if mask_size else batch

    return load


def _with_keypoints(batch: Batch, samples: Sequence[Sample], count: int) -> Batch:
    slots = batch.truth.mask.shape[1]
    points = pad_rows([sample.keypoints(count) for sample in samples], slots, np.zeros((0, count, 3)))
    scaled = (points * per_point(batch.scale)).astype(np.float32)
    return batch.replace(truth=batch.truth.replace(keypoints=scaled), original=batch.original.replace(keypoints=points))


def _with_masks(batch: Batch, samples: Sequence[Sample], size: tuple[int, int]) -> Batch:
    masks, pixels = np.full(batch.truth.mask.shape, None), np.zeros((*batch.truth.mask.shape, *size), bool)
    for row, sample in enumerate(samples):
        for slot, mask in enumerate(sample.masks()):
            masks[row, slot] = mask
            pixels[row, slot] = drawn(mask, size, batch.scale[row] * sample.size / batch.images.shape[1:3])
    area = batch.original.area if any(sample.id is not None for sample in samples) else None  # Only COCO states one.
    original = batch.original.replace(instance_masks=masks, area=area)
    return batch.replace(truth=batch.truth.replace(instance_masks=pixels), original=original)
