import numpy as np

from tests.reference.boxes import iou


def average_precision(detections, objects, threshold, eleven_point, inclusive):
    """One class. `detections` are (image, box, score) and `objects` (image, box, difficult)."""
    grow = np.array([0, 0, 1, 1]) * inclusive
    wanted, taken, outcomes = sum(not difficult for *_, difficult in objects), set(), []
    for image, box, _ in sorted(detections, key=lambda one: -one[2]):
        overlaps = {i: iou(box + grow, other + grow) for i, (where, other, _) in enumerate(objects) if where == image}
        best = max(overlaps, key=overlaps.get, default=None)
        if best is None or overlaps[best] < threshold:
            outcomes.append(0)
        elif not objects[best][2]:
            outcomes.append(best not in taken)
            taken.add(best)
    if not wanted:
        return np.nan
    hits = np.cumsum(outcomes)
    precision = hits / np.arange(1, len(hits) + 1)
    levels = [tenths * wanted / 10 for tenths in range(11)] if eleven_point else range(1, wanted + 1)
    return np.mean([max(precision[hits >= level], default=0) for level in levels])
