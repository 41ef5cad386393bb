"""Rotated boxes as `(cx, cy, w, h, angle)`. Overlaps are worked in fractions, so that no edge is in doubt."""

import math
from fractions import Fraction
from itertools import pairwise

import numpy as np
from scipy.linalg import sqrtm


def corners(box):
    x, y, width, height, angle = map(float, box)
    cos, sin, x, y, width, height = map(Fraction, (math.cos(angle), math.sin(angle), x, y, width / 2, height / 2))
    steps = (-width, -height), (width, -height), (width, height), (-width, height)
    return [(x + u * cos - v * sin, y + u * sin + v * cos) for u, v in steps]


def edges(polygon):
    return pairwise(polygon + polygon[:1])


def area(polygon):
    return sum(p[0] * q[1] - p[1] * q[0] for p, q in edges(polygon)) / 2


def depth(start, end, point):
    return (end[0] - start[0]) * (point[1] - start[1]) - (end[1] - start[1]) * (point[0] - start[0])


def holds(box, point):
    return all(depth(*edge, point) > 0 for edge in edges(corners(box)))


def intersection(a, b):
    polygon = corners(a)
    for edge in edges(corners(b)):
        kept = []
        for p, q in edges(polygon):
            here, there = depth(*edge, p), depth(*edge, q)
            kept += [p] * (here >= 0)
            if here * there < 0:
                kept.append(tuple(u + (v - u) * here / (here - there) for u, v in zip(p, q, strict=True)))
        polygon = kept
    return area(polygon)


def iou(a, b):
    shared = intersection(a, b)
    return float(shared / (area(corners(a)) + area(corners(b)) - shared))


def ioa(a, b):
    return float(intersection(a, b) / area(corners(a)))


def hulls(a, b):
    points = np.array(corners(a) + corners(b), float)
    return [np.ptp(points @ turn(box[4]), axis=0) for box in (a, b)]


def giou(a, b):
    union = float(area(corners(a)) + area(corners(b)) - intersection(a, b))
    return iou(a, b) - 1 + union / min(map(np.prod, hulls(a, b)))


def diou(a, b):
    return iou(a, b) - (math.dist(a[:2], b[:2]) / min(map(np.linalg.norm, hulls(a, b)))) ** 2


def turn(angle):
    return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])


def gaussians(a, b, divisor):
    a, b = np.float64(a), np.float64(b)
    return a[:2] - b[:2], *(turn(box[4]) @ np.diag(box[2:4] ** 2 / divisor) @ turn(box[4]).T for box in (a, b))


def probiou(a, b):
    gap, p, q = gaussians(a, b, 12)
    mean = (p + q) / 2
    distance = gap @ np.linalg.solve(mean, gap) / 8 + math.log(np.linalg.det(mean) / np.linalg.det(p @ q) ** 0.5) / 2
    return 1 - math.sqrt(1 - math.exp(-distance))


def gwd_overlap(a, b):
    gap, p, q = gaussians(a, b, 4)
    return 1 / (1 + math.log1p(gap @ gap + np.trace(p + q - 2 * sqrtm(sqrtm(p) @ q @ sqrtm(p)))))


def kld_overlap(a, b):
    gap, p, q = gaussians(a, b, 4)
    ratio = np.linalg.solve(q, p)
    return 1 / (
        1 + math.log1p((gap @ np.linalg.solve(q, gap) + np.trace(ratio) - math.log(np.linalg.det(ratio))) / 2 - 1)
    )


def nms(boxes, scores, threshold, labels):
    kept = []
    for i in np.argsort(-scores, kind="stable").tolist():
        near = (
            j
            for j in kept
            if labels[i] == labels[j] and math.dist(boxes[i, :2], boxes[j, :2]) < boxes[:, 2:4].max() * 1.5
        )
        if all(iou(boxes[i], boxes[j]) <= threshold for j in near):
            kept.append(i)
    return kept
