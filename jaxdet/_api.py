"""The public names. `jaxdet` itself hands them out."""

from jaxdet._arrays.platform import tuned_for
from jaxdet.anchors import grid_cells
from jaxdet.boxes.formats import convert_boxes
from jaxdet.boxes.geometry import box_area, clip_boxes, denormalize_boxes, normalize_boxes, scale_boxes
from jaxdet.boxes.overlap import ciou, diou, giou, ioa, iou, iou_matrix
from jaxdet.data.augment import random_flip, random_scale_shift
from jaxdet.data.dataset import Batch, Dataset
from jaxdet.data.errors import DataError
from jaxdet.data.read import read_dataset
from jaxdet.data.synthetic import SyntheticScenes
from jaxdet.detectors.yolo_v1 import yolo_v1_decode, yolo_v1_encode, yolo_v1_from_darknet, yolo_v1_loss
from jaxdet.matchers.grid import GridMatcher
from jaxdet.metrics.evaluate import evaluate
from jaxdet.metrics.report import Report
from jaxdet.metrics.voc import Voc
from jaxdet.structures.assignment import Assignment, Matcher
from jaxdet.structures.candidates import Anchors, Candidates
from jaxdet.structures.detections import Detections, Selection
from jaxdet.structures.loss import Loss, Term
from jaxdet.structures.truth import GroundTruth
from jaxdet.suppression.nms import nms
from jaxdet.suppression.postprocess import postprocess

__all__ = [
    "Anchors",
    "Assignment",
    "Batch",
    "Candidates",
    "DataError",
    "Dataset",
    "Detections",
    "GridMatcher",
    "GroundTruth",
    "Loss",
    "Matcher",
    "Report",
    "Selection",
    "SyntheticScenes",
    "Term",
    "Voc",
    "box_area",
    "ciou",
    "clip_boxes",
    "convert_boxes",
    "denormalize_boxes",
    "diou",
    "evaluate",
    "giou",
    "grid_cells",
    "ioa",
    "iou",
    "iou_matrix",
    "nms",
    "normalize_boxes",
    "postprocess",
    "random_flip",
    "random_scale_shift",
    "read_dataset",
    "scale_boxes",
    "tuned_for",
    "yolo_v1_decode",
    "yolo_v1_encode",
    "yolo_v1_from_darknet",
    "yolo_v1_loss",
]
