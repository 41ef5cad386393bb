"""A finished run's detections in pictures of any size, however many objects they hold."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import cache
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from jaxdet.data.dataset import Dataset
from jaxdet.data.images import load_image
from jaxdet.data.letterbox import fitted, restored_detections
from jaxdet.structures.detections import Detections
from jaxdet.train.limits import at_most_allowed
from jaxdet.train.recipe import SURE
from jaxdet.train.run_folder import Run

_BATCH = 8


def predict(run: Run, pictures: Dataset, *, score_threshold: float, max_detections: int | None) -> Iterator[Detections]:
    """Each picture's detections, best first, in its own pixels and with no padding.

    With no `max_detections`, the run's own cap holds only for doubtful detections: a picture that is fuller than any
    that the run saw keeps all its sure ones. `truncated` says that a cap cut some that reach the threshold.
    """

    @cache
    def detector(slots: int) -> Callable[[Any], Detections]:
        return dataclasses.replace(run.recipe, max_detections=slots).detector(run.model)

    slots = cap = max_detections or run.recipe.max_detections
    exempt_from = np.inf if max_detections else max(score_threshold, SURE)
    batch_size = 1 if run.recipe.tile_zoom else min(_BATCH, len(pictures))
    for start in range(0, len(pictures), batch_size):
        samples = pictures.samples[start : start + batch_size]
        image_size = run.recipe.shown_size(samples[0].size)
        images = np.zeros((batch_size, *image_size, 3), np.float32)
        for row, sample in enumerate(samples):  # One at a time, since a large picture takes 400 MB to decode.
            height, width, _ = (picture := load_image(sample.image, tuple(fitted(sample.size, image_size)))).shape
            np.divide(picture, np.float32(255), out=images[row, :height, :width])
        found = detector(slots)(images)[: len(samples)]
        while (found.truncated & (found.scores[:, -1] >= exempt_from)).any():
            if (more := at_most_allowed("--max-detections", 4 * slots)) == slots:
                break
            slots, found = more, detector(more)(images)[: len(samples)]
        for sample, own in zip(samples, found, strict=True):
            wanted = own.mask & (own.scores >= score_threshold)
            kept = wanted & ((np.arange(slots) < cap) | (own.scores >= exempt_from))
            cut = (wanted & ~kept).any() | (own.truncated & wanted[-1])
            own = jax.tree.map(itemgetter(kept), own.replace(index=None, truncated=None))
            size = np.array(sample.size)
            yield restored_detections(own, fitted(size, image_size) / size, size, image_size).replace(truncated=cut)
