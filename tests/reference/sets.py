"""The set losses, a query at a time. A box is `(cx, cy, w, h)` in 0..1, and a match is a slot or `None`."""

from collections import Counter

import numpy as np

from tests.reference.boxes import giou, iou
from tests.reference.losses import cross_entropy, focal, sigmoid


def corners(box):
    return np.r_[box[:2] - box[2:] / 2, box[:2] + box[2:] / 2].astype(float)


def iou_aware(logit, overlap):
    if overlap is None:
        return sigmoid(logit) ** 2 * cross_entropy(logit, 0)
    return cross_entropy(logit, max(sigmoid(logit) ** 0.25 * overlap**0.75, 0.01))


CLASS_LOSSES = {  # Of a logit, and the IoU if it is a match's own class.
    "deformable_detr": lambda x, q: 2 * focal(x, q is not None),
    "rt_detr": lambda x, q: (0.75 * sigmoid(x) ** 2 if q is None else q) * cross_entropy(x, q or 0),
    "deim": lambda x, q: (sigmoid(x) ** 1.5 if q is None else 1) * cross_entropy(x, (q or 0) ** 1.5),
    "rf_detr": iou_aware,
}
CLASS_LOSSES["d_fine"] = CLASS_LOSSES["rt_detr"]


def class_term(family, logits, boxes, matches, wanted, labels):
    total = 0
    for row, box, slot in zip(logits, boxes, matches, strict=True):
        for label, logit in enumerate(row):
            is_own = slot is not None and labels[slot] == label
            total += CLASS_LOSSES[family](logit, iou(corners(box), corners(wanted[slot])) if is_own else None)
    return total


def box_terms(boxes, matches, wanted):
    pairs = [(box, wanted[slot]) for box, slot in zip(boxes, matches, strict=True) if slot is not None]
    return sum(5 * abs(a - b).sum() + 2 * (1 - giou(corners(a), corners(b))) for a, b in pairs)


def union(layers):
    votes = [Counter(slot for slot in own if slot is not None) for own in zip(*layers, strict=True)]
    return [max(sorted(own), key=own.get, default=None) for own in votes]


def shifts(bins):
    """The paper's W(n) for a = 1/2 and c = 1/4."""
    middle = bins // 2
    inner = [np.sign(n - middle) * (3 ** (abs(n - middle) / (middle - 1)) - 1) / 4 for n in range(1, bins - 1)]
    return np.array([-1, *inner, 1])


def log_softmax(logits):
    return logits - np.logaddexp.reduce(np.float64(logits), -1, keepdims=True)


def refinement(bins, teacher, confidence, references, boxes, matches, wanted):
    """One layer's FGL, not yet divided, and its DDF."""
    localization, distilled, count = 0, {True: [], False: []}, bins.shape[-1]
    for query, slot in enumerate(matches):
        weight = confidence[query] if slot is None else iou(corners(boxes[query]), corners(wanted[slot]))
        ours, theirs = log_softmax(bins[query] / 5), log_softmax(teacher[query] / 5)
        distilled[slot is None] += list(weight * 25 * (np.exp(theirs) * (theirs - ours)).sum(-1))
        if slot is not None:
            moves = (corners(wanted[slot]) - corners(references[query])) / np.tile(references[query, 2:], 2)
            for side, move in zip(bins[query], moves * [-1, -1, 1, 1], strict=True):
                position = np.interp(move, shifts(count), range(count))
                localization -= weight * np.interp(position, range(count), log_softmax(side))
    groups = [own for own in distilled.values() if own]
    return localization, np.average([np.mean(own) for own in groups], weights=[len(own) ** 0.5 for own in groups])
