"""Masks and keypoints, a pixel or a point at a time."""

import itertools
import math

import numpy as np

HAIRS = list(itertools.product((-1e-9, 1e-9), repeat=2))


def sample(mask, x, y):
    """At a point in fractions, with zeros past the edge."""
    (height, width), total = mask.shape, 0.0
    for row, column in np.ndindex(height, width):
        total += mask[row, column] * tent(y * height - 0.5 - row) * tent(x * width - 0.5 - column)
    return total


def tent(distance):
    return max(1 - abs(distance), 0)


def crop(mask, box, bins, aligned):
    """The box is in the mask's pixels."""
    crops = np.zeros(bins)

    def places(low, high, count, bin):
        length = max(high - low, 0 if aligned else 1)
        samples = max(math.ceil(length / count), 1)
        return [low - 0.5 * aligned + length / count * (bin + (i + 0.5) / samples) for i in range(samples)]

    def value(y, x):
        height, width = mask.shape
        if not (-1 <= y <= height and -1 <= x <= width):
            return 0
        y, x = np.clip(y, 0, height - 1), np.clip(x, 0, width - 1)
        rows, columns = {math.floor(y), math.ceil(y)}, {math.floor(x), math.ceil(x)}
        return sum(mask[row, column] * tent(y - row) * tent(x - column) for row in rows for column in columns)

    for i, j in np.ndindex(*bins):
        ys, xs = places(box[1], box[3], bins[0], i), places(box[0], box[2], bins[1], j)
        crops[i, j] = np.mean([value(y, x) for y in ys for x in xs])
    return crops


def cross_entropy(logits, targets):
    return np.logaddexp(0, logits) - logits * targets


def dice_loss(logits, targets):
    p = 1 / (1 + np.exp(-logits))
    return 1 - (2 * (p * targets).sum() + 1) / (p.sum() + targets.sum() + 1)


def oks(points, keypoints, area, sigmas):
    pairs = zip(points, keypoints, sigmas, strict=True)
    each = [
        math.exp(-(math.dist(a[:2], b[:2]) ** 2) / (2 * area * (2 * sigma) ** 2)) for a, b, sigma in pairs if b[2] > 0
    ]
    return np.mean(each) if each else 0.0


def yolo_mask_sum(coefficients, prototypes, box, mask, image_size):
    """One positive's share of the loss, before the weight."""
    (height, width, _), total = prototypes.shape, 0.0
    x1, y1, x2, y2 = np.multiply(box, [width / image_size[1], height / image_size[0]] * 2)
    for y in (y for y in range(height) if y1 <= y < y2):
        for x in (x for x in range(width) if x1 <= x < x2):
            centre = np.array([(y + 0.5) / height, (x + 0.5) / width]) * mask.shape
            covered = np.mean([mask[int(centre[0] + down), int(centre[1] + across)] for down, across in HAIRS])
            total += cross_entropy(prototypes[y, x] @ coefficients, covered)
    return total / ((x2 - x1) * (y2 - y1))
