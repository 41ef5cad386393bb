import math


def area(box):
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def intersection(a, b):
    return area([max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])])


def ratio(part, whole):
    return part / whole if whole else 0.0


def iou(a, b):
    a, b = list(map(float, a)), list(map(float, b))
    return ratio(intersection(a, b), area(a) + area(b) - intersection(a, b))


def ioa(a, b):
    return ratio(intersection(a, b), area(a))


def hull(a, b):
    return [min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])]


def centre(box):
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def giou(a, b):
    union = area(a) + area(b) - intersection(a, b)
    return iou(a, b) - ratio(area(hull(a, b)) - union, area(hull(a, b)))


def diou(a, b):
    return iou(a, b) - ratio(math.dist(centre(a), centre(b)), math.dist(hull(a, b)[:2], hull(a, b)[2:])) ** 2


def shape_gap(a, b):
    return (2 / math.pi * (math.atan2(a[2] - a[0], a[3] - a[1]) - math.atan2(b[2] - b[0], b[3] - b[1]))) ** 2


def ciou(a, b):
    v = shape_gap(a, b)
    return diou(a, b) - ratio(v, 1 - iou(a, b) + v) * v


def nms(boxes, scores, threshold, labels=None, taking_part=None):
    kept = []
    for i in sorted(range(len(scores)) if taking_part is None else taking_part, key=lambda i: -scores[i]):
        rivals = [j for j in kept if labels is None or labels[i] == labels[j]]
        if threshold is None or all(iou(boxes[i], boxes[j]) <= threshold for j in rivals):
            kept.append(i)
    return kept
