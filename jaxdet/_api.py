"""The public names. `jaxdet` itself hands them out."""

from jaxdet._arrays.platform import tuned_for
from jaxdet._arrays.ranking import best_k
from jaxdet.anchors import grid_cells, kmeans_priors, point_anchors, prior_anchors, pyramid_anchors, ssd_anchors
from jaxdet.boxes.formats import convert_boxes
from jaxdet.boxes.geometry import box_area, clip_boxes, denormalize_boxes, normalize_boxes, scale_boxes
from jaxdet.boxes.overlap import ciou, diou, giou, ioa, iou, iou_matrix
from jaxdet.coders import Coder, DeltaCoder, DistanceCoder, YoloCoder
from jaxdet.data.augment import mosaic, random_color, random_crop, random_flip, random_scale_shift
from jaxdet.data.batches import Batch
from jaxdet.data.dataset import Dataset
from jaxdet.data.errors import DataError
from jaxdet.data.inspection import unmatched_share
from jaxdet.data.letterbox import letterbox, letterbox_boxes, unletterbox_boxes
from jaxdet.data.read import read_dataset
from jaxdet.data.results import read_detections, write_coco_results
from jaxdet.data.synthetic import SyntheticScenes
from jaxdet.detectors.detr import detr_decode, detr_loss
from jaxdet.detectors.fast_rcnn import fast_rcnn_decode, fast_rcnn_loss, sample_rois
from jaxdet.detectors.fcos import fcos_decode, fcos_loss
from jaxdet.detectors.rcnn import rcnn_crops, rcnn_decode, rcnn_loss, rcnn_regressors
from jaxdet.detectors.retinanet import retinanet_decode, retinanet_loss
from jaxdet.detectors.rpn import rpn_loss, rpn_proposals
from jaxdet.detectors.ssd import ssd_decode, ssd_loss
from jaxdet.detectors.yolo_v1 import yolo_v1_decode, yolo_v1_encode, yolo_v1_from_darknet, yolo_v1_loss
from jaxdet.detectors.yolo_v2 import yolo_v2_decode, yolo_v2_loss
from jaxdet.detectors.yolo_v3 import yolo_v3_decode, yolo_v3_loss
from jaxdet.detectors.yolo_v8 import yolo_v8_decode, yolo_v8_loss
from jaxdet.detectors.yolox import yolox_decode, yolox_loss
from jaxdet.losses.elementwise import (
    distribution_focal_loss,
    focal_loss,
    iou_loss,
    matchability_loss,
    quality_focal_loss,
    smooth_l1_loss,
    varifocal_loss,
)
from jaxdet.matchers.atss import ATSSMatcher
from jaxdet.matchers.bipartite import BipartiteMatcher
from jaxdet.matchers.costs import ClassCost, FocalCost, GIoUCost, L1Cost
from jaxdet.matchers.fcos import FCOSMatcher
from jaxdet.matchers.grid import GridMatcher
from jaxdet.matchers.hungarian import HungarianMatcher
from jaxdet.matchers.max_iou import MaxIoUMatcher
from jaxdet.matchers.ota import OTAMatcher, SimOTAMatcher
from jaxdet.matchers.prior import PriorMatcher
from jaxdet.matchers.task_aligned import TaskAlignedMatcher
from jaxdet.metrics.accumulator import Accumulator
from jaxdet.metrics.coco import Coco
from jaxdet.metrics.evaluate import evaluate
from jaxdet.metrics.report import Report
from jaxdet.metrics.voc import Voc
from jaxdet.roi.align import pyramid_roi_align, roi_align
from jaxdet.roi.pool import roi_pool
from jaxdet.samplers import balanced_sample, hard_negatives
from jaxdet.solvers.assignment import linear_assignment
from jaxdet.solvers.sinkhorn import sinkhorn
from jaxdet.structures.assignment import Assignment, Matcher
from jaxdet.structures.candidates import Anchors, Candidates
from jaxdet.structures.detections import Detections, Selection
from jaxdet.structures.loss import Loss, Term
from jaxdet.structures.truth import GroundTruth
from jaxdet.suppression.fusion import weighted_boxes_fusion
from jaxdet.suppression.nms import nms
from jaxdet.suppression.postprocess import postprocess
from jaxdet.suppression.soft import GaussianDecay, LinearDecay, matrix_nms, soft_nms

__all__ = [
    "ATSSMatcher",
    "Accumulator",
    "Anchors",
    "Assignment",
    "Batch",
    "BipartiteMatcher",
    "Candidates",
    "ClassCost",
    "Coco",
    "Coder",
    "DataError",
    "Dataset",
    "DeltaCoder",
    "Detections",
    "DistanceCoder",
    "FCOSMatcher",
    "FocalCost",
    "GIoUCost",
    "GaussianDecay",
    "GridMatcher",
    "GroundTruth",
    "HungarianMatcher",
    "L1Cost",
    "LinearDecay",
    "Loss",
    "Matcher",
    "MaxIoUMatcher",
    "OTAMatcher",
    "PriorMatcher",
    "Report",
    "Selection",
    "SimOTAMatcher",
    "SyntheticScenes",
    "TaskAlignedMatcher",
    "Term",
    "Voc",
    "YoloCoder",
    "balanced_sample",
    "best_k",
    "box_area",
    "ciou",
    "clip_boxes",
    "convert_boxes",
    "denormalize_boxes",
    "detr_decode",
    "detr_loss",
    "diou",
    "distribution_focal_loss",
    "evaluate",
    "fast_rcnn_decode",
    "fast_rcnn_loss",
    "fcos_decode",
    "fcos_loss",
    "focal_loss",
    "giou",
    "grid_cells",
    "hard_negatives",
    "ioa",
    "iou",
    "iou_loss",
    "iou_matrix",
    "kmeans_priors",
    "letterbox",
    "letterbox_boxes",
    "linear_assignment",
    "matchability_loss",
    "matrix_nms",
    "mosaic",
    "nms",
    "normalize_boxes",
    "point_anchors",
    "postprocess",
    "prior_anchors",
    "pyramid_anchors",
    "pyramid_roi_align",
    "quality_focal_loss",
    "random_color",
    "random_crop",
    "random_flip",
    "random_scale_shift",
    "rcnn_crops",
    "rcnn_decode",
    "rcnn_loss",
    "rcnn_regressors",
    "read_dataset",
    "read_detections",
    "retinanet_decode",
    "retinanet_loss",
    "roi_align",
    "roi_pool",
    "rpn_loss",
    "rpn_proposals",
    "sample_rois",
    "scale_boxes",
    "sinkhorn",
    "smooth_l1_loss",
    "soft_nms",
    "ssd_anchors",
    "ssd_decode",
    "ssd_loss",
    "tuned_for",
    "unletterbox_boxes",
    "unmatched_share",
    "varifocal_loss",
    "weighted_boxes_fusion",
    "write_coco_results",
    "yolo_v1_decode",
    "yolo_v1_encode",
    "yolo_v1_from_darknet",
    "yolo_v1_loss",
    "yolo_v2_decode",
    "yolo_v2_loss",
    "yolo_v3_decode",
    "yolo_v3_loss",
    "yolo_v8_decode",
    "yolo_v8_loss",
    "yolox_decode",
    "yolox_loss",
]
