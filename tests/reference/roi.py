import math

import numpy as np


def sample(features, y, x):
    height, width, _ = features.shape
    if not (-1 <= y <= height and -1 <= x <= width):
        return 0 * features[0, 0]
    down = np.maximum(1 - abs(np.arange(height) - np.clip(y, 0, height - 1)), 0)
    across = np.maximum(1 - abs(np.arange(width) - np.clip(x, 0, width - 1)), 0)
    return np.einsum("y,x,yxd->d", down, across, features)


def align(features, box, rows, columns, ratio, aligned):
    x1, y1, x2, y2 = np.float64(box) - 0.5 * aligned
    width, height = (x2 - x1, y2 - y1) if aligned else (max(x2 - x1, 1), max(y2 - y1, 1))
    crop = np.zeros((rows, columns, features.shape[-1]))
    for i, j, a, b in np.ndindex(rows, columns, ratio, ratio):
        y, x = y1 + height * (i + (a + 0.5) / ratio) / rows, x1 + width * (j + (b + 0.5) / ratio) / columns
        crop[i, j] += sample(features, y, x) / ratio**2
    return crop


def pool(features, box, rows, columns):
    x1, y1, x2, y2 = (int(math.copysign(math.floor(abs(value) + 0.5), value)) for value in box)

    def span(low, high, i, bins):
        step = max(high - low + 1, 1) / bins
        return slice(max(low + math.floor(i * step), 0), max(low + math.ceil((i + 1) * step), 0))

    crop = np.zeros((rows, columns, features.shape[-1]))
    for i, j in np.ndindex(rows, columns):
        if (cell := features[span(y1, y2, i, rows), span(x1, x2, j, columns)]).size:
            crop[i, j] = cell.max((0, 1))
    return crop
