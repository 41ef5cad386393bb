import numpy as np

from tests.reference.boxes import area, ioa, iou


def score(images, threshold, low, high, cap):
    """One class's AP and recall. Each image is ([(box, score)], [(box, crowd, area)])."""
    outcomes, wanted = [], 0
    for detections, objects in images:
        ignored, taken = [crowd or not low <= size <= high for _, crowd, size in objects], set()
        wanted += ignored.count(False)
        for box, confidence in sorted(detections, key=lambda one: -one[1])[:cap]:
            overlaps = [(ioa if crowd else iou)(box, other) for other, crowd, _ in objects]
            options = [
                (not ignored[i], value, i) for i, value in enumerate(overlaps) if value >= threshold and i not in taken
            ]
            if options:
                counts, _, i = max(options)
                taken |= set() if objects[i][1] else {i}
                outcomes += [(confidence, 1)] * counts
            elif low <= area(box) <= high:
                outcomes.append((confidence, 0))
    if not wanted:
        return np.nan, np.nan
    hits = np.cumsum([hit for _, hit in sorted(outcomes, key=lambda one: -one[0])])
    precision = hits / np.arange(1, len(hits) + 1)
    return np.mean([max(precision[hits / wanted >= r], default=0) for r in np.linspace(0, 1, 101)]), max(
        hits, default=0
    ) / wanted
