import math

import numpy as np

from tests.reference.boxes import area, centre, iou


def loss(output, boxes, labels, size, b, root_sizes=True, iou_confidence=True, classes_per_box=False):
    """One image's four unweighted terms, and how many objects were left out."""
    rows, columns, _ = output.shape
    height, width = size
    terms, learnt = dict.fromkeys(["location", "object", "no_object", "classification"], 0.0), 0
    for row, column in np.ndindex(rows, columns):
        cell = output[row, column].astype(float)
        if classes_per_box:
            guesses = [(part[:4], part[4], part[5:]) for part in np.split(cell, b)]
        else:
            guesses = [(cell[5 * i : 5 * i + 4], cell[5 * i + 4], cell[5 * b :]) for i in range(b)]
        here = [
            (box, label)
            for box, label in zip(np.float64(boxes), labels, strict=True)
            if area(box) > 0
            and min(int(centre(box)[0] * columns / width), columns - 1) == column
            and min(int(centre(box)[1] * rows / height), rows - 1) == row
        ]
        free = list(range(b))
        for box, label in sorted(here, key=lambda one: -area(one[0]))[: b if classes_per_box else 1]:
            cx, cy = centre(box)
            wanted = [cx / width, cy / height, (box[2] - box[0]) / width, (box[3] - box[1]) / height]
            overlaps, distances = {}, {}
            for i in free:
                x, y, w, h = guesses[i][0]
                x, y = (column + x) / columns, (row + y) / rows
                w, h = (w * w, h * h) if root_sizes else (max(w, 0), max(h, 0))
                overlaps[i] = iou(np.array([x - w / 2, y - h / 2, x + w / 2, y + h / 2]) * ([width, height] * 2), box)
                distances[i] = math.dist([x, y, w, h], wanted)
            best = max(free, key=overlaps.get) if any(overlaps.values()) else min(free, key=distances.get)
            free.remove(best)
            coordinates, confidence, classes = guesses[best]
            sides = np.sqrt(wanted[2:]) if root_sizes else wanted[2:]
            target = [wanted[0] * columns - column, wanted[1] * rows - row, *sides]
            terms["location"] += ((coordinates - target) ** 2).sum()
            terms["object"] += (confidence - (overlaps[best] if iou_confidence else 1)) ** 2
            terms["classification"] += ((classes - np.eye(len(classes))[label]) ** 2).sum()
            learnt += 1
        terms["no_object"] += sum(guesses[i][1] ** 2 for i in free)
    return terms, len(boxes) - learnt
