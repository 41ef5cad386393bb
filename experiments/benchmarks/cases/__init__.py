"""Every case, one topic a file."""

from importlib import import_module

_TOPICS = "boxes", "elementwise", "suppression", "solvers", "matchers", "yolo_v1", "one_stage", "two_stage", "detr"
_TOPICS += "sets", "dense", "masks", "keypoints", "rotated", "parts", "decoders", "roi", "augmentation", "evaluation"
CASES = [case for topic in _TOPICS for case in import_module(f"{__name__}.{topic}").CASES]
