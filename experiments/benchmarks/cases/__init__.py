"""Every case, one topic a file."""

from experiments.benchmarks.cases import (
    anchor_based,
    anchor_free,
    assignment,
    boxes,
    detr,
    evaluation,
    roi,
    suppression,
    yolo_v1,
)

_TOPICS = boxes, suppression, yolo_v1, anchor_based, roi, assignment, detr, anchor_free, evaluation
CASES = [case for topic in _TOPICS for case in topic.CASES]
