"""Selective Search proposals (Uijlings et al. 2013), from OpenCV."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxdet._extras import MissingExtraError, needs_extra

_SCALES, _SMOOTHING, _LEAST_PIXELS = (100, 300), 0.7, 16  # OpenCV's presets merge away objects under 100 pixels.


def segmentation() -> Any:
    """OpenCV's module, or an error that says what to install."""
    with needs_extra("proposals"):
        import cv2

    if not hasattr(cv2, "ximgproc"):
        raise MissingExtraError(
            'this cv2 has no Selective Search: run pip install ".[proposals]" in an environment with no other OpenCV'
        )
    return cv2.ximgproc.segmentation


def propose(images: NDArray[np.uint8], slots: int) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Boxes and their mask for each image. Where there are more than `slots`, a fixed random choice is kept."""
    boxes, mask = np.zeros((len(images), slots, 4), np.float32), np.zeros((len(images), slots), bool)
    with ThreadPoolExecutor() as pool:
        for image, found in enumerate(pool.map(_regions, images)):
            kept = np.random.default_rng(0).permutation(found)[:slots]
            boxes[image, : len(kept)], mask[image, : len(kept)] = kept, True
    return boxes, mask


def _regions(image: NDArray[np.uint8]) -> NDArray:
    """Sorted, since OpenCV's own order is random."""
    module = segmentation()
    search = module.createSelectiveSearchSegmentation()
    search.addImage(np.ascontiguousarray(image))
    for scale in _SCALES:
        search.addGraphSegmentation(module.createGraphSegmentation(_SMOOTHING, scale, _LEAST_PIXELS))
    cues = (getattr(module, f"createSelectiveSearchSegmentationStrategy{cue}")() for cue in ("Color", "Size", "Fill"))
    search.addStrategy(module.createSelectiveSearchSegmentationStrategyMultiple(*cues))
    corner, size = np.split(np.unique(search.process(), axis=0), 2, axis=1)
    return np.concatenate([corner, corner + size], axis=1)
