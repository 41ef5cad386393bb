"""Every case, one topic a file."""

from experiments.benchmarks.cases import boxes, suppression, yolo_v1

CASES = [case for topic in (boxes, suppression, yolo_v1) for case in topic.CASES]
