"""Augmentation of 8 images of 320×320, and synthetic scenes. Against a peer, nothing is left to chance."""

from functools import partial

import jax
import numpy as np

import jaxdet
from experiments.benchmarks import inputs
from experiments.benchmarks.case import Case, Peer
from experiments.benchmarks.pytorch import finished, tensor
from experiments.benchmarks.ways import WITHOUT_GRAD


def draw(rng, images=8):
    truth = inputs.truth(rng, inputs.Load(images), 320)
    return inputs.keys(rng, images), rng.random((images, 320, 320, 3), np.float32), truth


def in_fours(rng):
    keys, *batch = draw(rng)
    return keys[:2], *jax.tree.map(lambda leaf: leaf.reshape(2, 4, *leaf.shape[1:]), batch)


def shaped(rng):
    keys, images, truth = draw(rng)
    return keys, images, inputs.with_keypoints(rng, inputs.with_masks(truth, 320, stride=4), 17)


def moved(keys, images, truth):
    for transform in jaxdet.draw_flip, jaxdet.draw_scale_shift, jaxdet.draw_crop:
        truth = transform(keys, images).truth(truth, mirrored_keypoints=tuple(range(17)))
    return truth


def torchvision_flip(keys, images, truth):
    from torchvision.transforms.v2.functional import horizontal_flip

    images = tensor(np.ascontiguousarray(np.moveaxis(images, -1, 1)))
    return finished(lambda: [horizontal_flip(image) for image in images])


WINDOWS = jaxdet.tile_windows((3000, 4000), (320, 320), overlap=48)


def in_tiles(rng):
    """100 detections in each of 165 tiles."""
    boxes = inputs.boxes(rng, len(WINDOWS), 100, side=320)
    scores = rng.random(boxes.shape[:2], np.float32)
    return jaxdet.Detections(boxes, scores, rng.integers(15, size=scores.shape), scores >= 0), WINDOWS, 300


def merged(found, windows, slots):
    return jaxdet.merge_tiles(found, windows, max_detections=slots)


def cut(picture):
    return jaxdet.cut_tiles(picture, jaxdet.tile_windows(picture.shape[:2], (320, 320), overlap=48))


CASES = [
    Case(
        "random_flip",
        draw,
        partial(jaxdet.random_flip, horizontal=1.0),
        [Peer("torchvision", torchvision_flip, lambda images: [image.movedim(0, -1) for image in images])],
        answer=lambda flipped: list(flipped[0]),
        ways=WITHOUT_GRAD,
    ),
    *(Case(warp.__name__, draw, warp, ways=WITHOUT_GRAD) for warp in (jaxdet.random_scale_shift, jaxdet.random_crop)),
    Case("random_color", lambda rng: draw(rng)[:2], jaxdet.random_color, ways=WITHOUT_GRAD),
    Case(
        "Transform of masks and keypoints, from draw_flip, draw_scale_shift and draw_crop",
        shaped,
        moved,
        ways=WITHOUT_GRAD,
    ),
    Case("mosaic with draw_mosaic", in_fours, jaxdet.mosaic, ways=WITHOUT_GRAD),
    Case("SyntheticScenes 16×64×64", lambda rng: (inputs.keys(rng, 16),), jaxdet.SyntheticScenes(), ways=WITHOUT_GRAD),
    Case(
        "tile_windows and cut_tiles, 4000×3000",
        lambda rng: (rng.integers(256, size=(3000, 4000, 3), dtype=np.uint8),),
        cut,
        on_host=True,
    ),
    Case("merge_tiles, 16,500 → 300", in_tiles, merged, on_host=True),
]
