"""Each returns, for each candidate, its object's slot, "-" for a negative, or None. `objects` maps slots to boxes."""

import math
import statistics

import numpy as np

from tests.reference.boxes import area, centre, iou
from tests.reference.losses import focal


def table(anchors, objects):
    return {
        (slot, i): iou(anchor, box) for slot, box in objects.items() if area(box) for i, anchor in enumerate(anchors)
    }


def best_object(overlaps, i):
    return max(((value, -slot) for (slot, j), value in overlaps.items() if j == i), default=(0, 0))


def max_iou(anchors, objects, positive, negative, rescue):
    overlaps, result = table(anchors, objects), []
    tops = {slot: max(overlaps.get((slot, i), 0) for i in range(len(anchors))) for slot in objects}
    for i in range(len(anchors)):
        value, slot = best_object(overlaps, i)
        rescued = rescue and any(0 < top == overlaps[slot, i] for slot, top in tops.items())
        result.append(-slot if value >= positive or rescued else "-" if value < negative else None)
    return result


def bipartite(anchors, objects, threshold):
    overlaps, owner = table(anchors, objects), {}
    for (slot, i), value in sorted(overlaps.items(), key=lambda entry: (-entry[1], entry[0])):
        if value > 0 and i not in owner and slot not in owner.values():
            owner[i] = slot
    others = max_iou(anchors, objects, threshold, threshold, rescue=False)
    return [owner.get(i, other) for i, other in enumerate(others)]


def prior(anchors, strides, boxes, objects, threshold):
    def shape(box):
        return [0, 0, box[2] - box[0], box[3] - box[1]]

    def cell(box, stride):
        return [value // stride for value in centre(box)]

    claims = {}
    for slot, box in objects.items():
        own = [i for i, anchor in enumerate(anchors) if cell(anchor, strides[i]) == cell(box, strides[i])]
        best = max(own, key=lambda i: iou(shape(anchors[i]), shape(box)))
        claims.setdefault(best, []).append((iou(shape(anchors[best]), shape(box)), -slot))
    near = [any(iou(guess, box) > threshold for box in objects.values()) for guess in boxes]
    return [-max(claims[i])[1] if i in claims else None if near[i] else "-" for i in range(len(anchors))]


def inside(anchor, box):
    x, y = centre(anchor)
    return box[0] < x < box[2] and box[1] < y < box[3]


def settle(claims, n):
    """`claims` are (candidate, slot, priority)."""
    best = [max(((priority, -slot) for j, slot, priority in claims if j == i), default=None) for i in range(n)]
    return ["-" if winner is None else -winner[1] for winner in best]


def fcos(anchors, strides, objects, radius, reach):
    claims, levels = [], sorted(set(strides))
    limits = [0, *(reach * stride for stride in levels[:-1]), math.inf]
    for slot, box in objects.items():
        for i, anchor in enumerate(anchors):
            (x, y), (cx, cy), level = centre(anchor), centre(box), levels.index(strides[i])
            suits = limits[level] <= max(x - box[0], y - box[1], box[2] - x, box[3] - y) <= limits[level + 1]
            if inside(anchor, box) and suits and max(abs(x - cx), abs(y - cy)) < radius * strides[i]:
                claims.append((i, slot, -area(box)))
    return settle(claims, len(anchors))


def atss(anchors, strides, objects, k):
    claims = []
    for slot, box in objects.items():
        by_distance = sorted(range(len(anchors)), key=lambda i: math.dist(centre(anchors[i]), centre(box)))
        near = [i for stride in set(strides) for i in [i for i in by_distance if strides[i] == stride][:k]]
        overlaps = [iou(anchors[i], box) for i in near]
        threshold = statistics.mean(overlaps) + statistics.stdev(overlaps)
        claims += [
            (i, slot, value)
            for i, value in zip(near, overlaps, strict=True)
            if value >= threshold and inside(anchors[i], box)
        ]
    return settle(claims, len(anchors))


def task_aligned(anchors, boxes, scores, objects, labels, k, least_side):
    def alignment(i, slot):
        return scores[i, labels[slot]] * iou(boxes[i], objects[slot]) ** 2

    claims = []
    for slot, box in objects.items():
        (x, y), (w, h) = centre(box), np.maximum(np.subtract(box[2:], box[:2]), least_side)
        eligible = [
            i for i, anchor in enumerate(anchors) if inside(anchor, [x - w / 2, y - h / 2, x + w / 2, y + h / 2])
        ]
        claims += [(i, slot, iou(boxes[i], box)) for i in sorted(eligible, key=lambda i: -alignment(i, slot))[:k]]
    result, quality = settle(claims, len(anchors)), np.zeros(len(anchors))
    for slot, box in objects.items():
        own = [i for i, winner in enumerate(result) if winner == slot]
        for i in own:
            quality[i] = (
                alignment(i, slot)
                * max(iou(boxes[j], box) for j in own)
                / (max(alignment(j, slot) for j in own) + 1e-9)
            )
    return result, quality


def region(anchors, strides, boxes, box, side, k):
    near = [
        i
        for i, anchor in enumerate(anchors)
        if max(abs(np.subtract(centre(anchor), centre(box)))) < side * strides[i] / 2
    ]
    return near, max(int(sum(sorted(iou(boxes[i], box) for i in near)[-k:])), 1)


def sim_ota(anchors, strides, boxes, scores, objects, labels):
    claims = []
    for slot, box in objects.items():
        near, wanted = region(anchors, strides, boxes, box, 3, 10)
        costs = {}
        for i in near:
            costs[i] = -sum(math.log(p if c == labels[slot] else 1 - p) for c, p in enumerate(scores[i]))
            costs[i] -= 3 * math.log(iou(boxes[i], box) + 1e-8)
        claims += [(i, slot, -costs[i]) for i in sorted(near, key=costs.get)[:wanted]]
    return settle(claims, len(anchors))


def ota_plan(anchors, strides, boxes, scores, objects, labels, temperature):
    """The paper's algorithm, with its explicit background row, run to convergence."""
    logits = np.log(np.float64(scores) / (1 - scores))
    cost, supply = np.full((len(objects) + 1, len(anchors)), np.inf), []
    for row, (slot, box) in enumerate(objects.items()):
        near, _ = region(anchors, strides, boxes, box, 5, 20)
        own = [i for i in near if inside(anchors[i], box)]
        near, wanted = own or near, max(int(sum(sorted(iou(boxes[i], box) for i in own)[-20:])), 1)
        supply.append(wanted)
        for i in near:
            cost[row, i] = focal(logits[i], np.eye(scores.shape[1])[labels[slot]]).sum() - 1.5 * math.log(
                iou(boxes[i], box) + 1e-8
            )
    cost[-1] = focal(logits, 0).sum(1)
    kernel, supply, rows = (
        np.exp(-cost / temperature),
        np.array([*supply, len(anchors) - sum(supply)]),
        np.ones(len(cost)),
    )
    for _ in range(2000):
        columns = 1 / (rows @ kernel)
        rows = supply / (kernel @ columns)
    plan = rows[:, None] * kernel * columns
    return plan / plan.max(1, keepdims=True)
