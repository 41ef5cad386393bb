"""Each family's anchors, and a young network's outputs on them."""

from functools import cache

import jax
import numpy as np

import jaxdet
from experiments.benchmarks import inputs
from experiments.benchmarks.inputs import normal

STRIDES = 8, 16, 32
YOLO_PRIORS = (10, 13), (16, 30), (33, 23), (30, 61), (62, 45), (59, 119), (116, 90), (156, 198), (373, 326)


def side_of(anchors):
    return anchors.grid_sizes[0][0] * float(anchors.strides[0])


@cache
def points(load):
    """8,400 of them."""
    return jaxdet.point_anchors((load.side(640),) * 2, STRIDES)


@cache
def priors(load):
    """YOLOv3's 10,647."""
    return jaxdet.prior_anchors((load.side(416),) * 2, STRIDES, np.reshape(YOLO_PRIORS, (3, 3, 2)))


@cache
def default_boxes(load):
    """SSD300's 8,732."""
    return jaxdet.ssd_anchors(grid_sizes=[max(load.side(side, 1), 1) for side in (38, 19, 10, 5, 3, 1)])


@cache
def retinanet_anchors(load):
    """76,725, on whole pixels as torchvision's are."""
    strides = 8, 16, 32, 64, 128
    sizes = [4 * stride * 2 ** (np.arange(3) / 3) for stride in strides]
    return jaxdet.pyramid_anchors((load.side(640),) * 2, strides, sizes, rounded=True)


@cache
def rpn_anchors(load):
    """200,508."""
    return jaxdet.pyramid_anchors((load.side(896),) * 2, (4, 8, 16, 32, 64), (32, 64, 128, 256, 512), rounded=True)


def anchor_head(rng, load, anchors, *columns, mean=0.0):
    """Logits, deltas, the anchors and the truth."""
    truth, shape = inputs.truth(rng, load, side_of(anchors)), (load.images, len(anchors.boxes))
    return normal(rng, *shape, *columns, mean=mean), normal(rng, *shape, 4, deviation=0.2), anchors, truth


def yolo_head(rng, load, anchors):
    """Deltas, objectness and logits in one array, the anchors and the truth."""
    output, deltas, anchors, truth = anchor_head(rng, load, anchors, 5 + load.classes, mean=-4)
    output[..., :4] = deltas + 0.5
    return output, anchors, truth


def yolo_v8_head(rng, load, apart=False):
    """With `apart`, no objects touch: Ultralytics can give a contested point to an object that never claimed it."""
    logits, _, anchors, truth = anchor_head(rng, load, points(load), load.classes, mean=-4)
    distance_logits = normal(rng, *logits.shape[:2], 4, 16) - np.arange(16, dtype=np.float32) / 3
    if apart:
        cells = np.resize(rng.permutation(16), truth.mask.shape)
        corner = np.stack([cells % 4, cells // 4], -1) * side_of(anchors) / 4
        boxes = np.concatenate([corner, corner + rng.uniform(0.3, 0.95, corner.shape) * side_of(anchors) / 4], -1)
        truth = truth.replace(boxes=np.float32(boxes), mask=truth.mask & (np.arange(load.slots) < 16))
    return logits, distance_logits, anchors, truth


def yolo_v8_candidates(rng, load, apart=False):
    logits, distance_logits, anchors, truth = yolo_v8_head(rng, load, apart)
    boxes, scores = jax.device_get(jaxdet.yolo_v8_decode(logits, distance_logits, anchors))
    return jaxdet.Candidates(anchors=anchors, boxes=boxes, scores=scores), truth


def without_rivals(anchors, truth):
    """Each object is alone at its one best anchor, since torchvision's SSD lets objects overwrite each other."""
    overlaps = np.asarray(jaxdet.iou_matrix(truth.boxes * truth.mask[..., None], anchors.boxes))
    favourite = overlaps > overlaps.max(-1, keepdims=True) - 1e-5
    disputed = (favourite & (overlaps < np.sort(overlaps, 1)[:, -2:-1] + 1e-5)).any(-1) | (favourite.sum(-1) > 1)
    return truth.replace(mask=truth.mask & ~disputed)
