"""Each returns, for each candidate, its object's slot, "-" for a negative, or None. `objects` maps slots to boxes."""

from tests.reference.boxes import area, centre, iou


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
