"""How a run's pictures are shown to the network: shrunk to one size, or zoomed and cut into tiles."""

import dataclasses
import math

import numpy as np

from jaxdet.data.dataset import Dataset
from jaxdet.train.census import Census
from jaxdet.train.recipe import Recipe

_SMALL_OBJECT, _LEAST_SIDE, _GREATEST_SIDE = 14, 128, 416  # In pixels.
_PRETRAINED = 24, 224, 320  # The same for a ResNet, which learnt from larger things and pays more for a pixel.
_TILE_SIDE, _OVERLAP = (192, 640), (32, 320)
_OVERLAP_PER_SPAN = 1.5
_WORTH_TILING = 2  # How many times larger tiles must show the objects.


def framed(recipe: Recipe, training: Dataset, evaluation: Dataset) -> Recipe:
    """The recipe with its image size, zoom and overlap. An image size that is given alone means no tiles."""
    size, zoom, overlap = recipe.image_size, recipe.tile_zoom, recipe.tile_overlap
    whole = size or image_size_for(training, evaluation, *_PRETRAINED if recipe.backbone else ())
    untiled = dataclasses.replace(recipe, image_size=whole, tile_zoom=0.0, tile_overlap=overlap or 0)
    if zoom == 0 or (zoom is None and (size or recipe.shape == "instance_masks")):
        return untiled
    own_pixels = Census.of_files(training, evaluation, (1, 1), tile_zoom=1)
    if zoom is None:  # As much as shows the small objects, but no more than leaves the large ones in an overlap.
        zoom = min(_SMALL_OBJECT / _small(own_pixels), _OVERLAP[1] / (_OVERLAP_PER_SPAN * own_pixels.large_span), 1)
        if zoom < _WORTH_TILING * np.median([np.divide(whole, sample.size).min() for sample in training.samples]):
            return untiled
        zoom = float(f"{zoom:.3g}")
    if overlap is None:
        overlap = _rounded_up(_OVERLAP_PER_SPAN * own_pixels.large_span * zoom, 16, _OVERLAP)
        overlap = min(overlap, min(size) // 2) if size else overlap
    side = max(_rounded_up(4 * overlap, 32, _TILE_SIDE), 2 * overlap)
    return dataclasses.replace(recipe, image_size=size or (side, side), tile_zoom=zoom, tile_overlap=overlap)


def image_size_for(
    training: Dataset,
    evaluation: Dataset,
    small_object: int = _SMALL_OBJECT,
    least_side: int = _LEAST_SIDE,
    greatest_side: int = _GREATEST_SIDE,
) -> tuple[int, int]:
    """The shape of most pictures, and large enough to show the small objects. It is no larger than the pictures are."""
    sizes = np.array([sample.size for sample in training.samples])
    wanted = max(small_object / _small(Census.of_files(training, evaluation, (1, 1))), least_side)
    longer = _rounded_up(min(wanted, sizes.max()), 32, (64, greatest_side))
    shape = np.percentile(sizes / sizes.max(1, keepdims=True), 75, axis=0)
    height, width = (16 * math.ceil(side / 16) for side in shape * longer)
    return height, width


def _small(census: Census) -> float:
    """A size that all but a twentieth of the objects reach, and half of every class."""
    return min(np.percentile(census.sizes, 5), *census.in_each_class(50, census.sizes))


def _rounded_up(value: float, step: int, limits: tuple[int, int]) -> int:
    return step * math.ceil(np.clip(value, *limits) / step)
