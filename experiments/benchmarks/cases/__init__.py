"""Every case, one topic a file."""

from experiments.benchmarks.cases import anchor_based, boxes, roi, suppression, yolo_v1

CASES = [case for topic in (boxes, suppression, yolo_v1, anchor_based, roi) for case in topic.CASES]
