"""All the public names. `jaxdet` itself hands them out."""

from jaxdet._parts import *  # noqa: F403
from jaxdet.data.augment import (
    draw_crop,
    draw_flip,
    draw_mosaic,
    draw_rotation,
    draw_scale_shift,
    mosaic,
    random_color,
    random_crop,
    random_flip,
    random_rotate,
    random_scale_shift,
)
from jaxdet.data.batches import Batch
from jaxdet.data.dataset import Dataset
from jaxdet.data.errors import DataError
from jaxdet.data.inspection import unmatched_share
from jaxdet.data.letterbox import letterbox, letterbox_boxes, unletterbox_boxes
from jaxdet.data.read import read_dataset
from jaxdet.data.results import read_detections, write_coco_results
from jaxdet.data.synthetic import SyntheticScenes
from jaxdet.data.tiles import cut_tiles, merge_tiles, tile_windows
from jaxdet.data.transform import Transform
from jaxdet.data.writing import write_dota_labels, write_dota_results, write_yolo_obb_labels, write_yolo_obb_results
from jaxdet.detectors.centernet import centernet_decode, centernet_loss
from jaxdet.detectors.d_fine import d_fine_loss
from jaxdet.detectors.deformable_detr import deformable_detr_loss
from jaxdet.detectors.deim import deim_loss
from jaxdet.detectors.detr import detr_decode, detr_loss
from jaxdet.detectors.fast_rcnn import fast_rcnn_decode, fast_rcnn_loss
from jaxdet.detectors.fcos import fcos_decode, fcos_loss
from jaxdet.detectors.gfl import gfl_loss
from jaxdet.detectors.keypoint_rcnn import keypoint_rcnn_decode, keypoint_rcnn_loss, keypoint_rcnn_targets
from jaxdet.detectors.mask2former import mask2former_decode, mask2former_loss
from jaxdet.detectors.mask_rcnn import mask_rcnn_decode, mask_rcnn_loss
from jaxdet.detectors.rcnn import rcnn_decode, rcnn_loss
from jaxdet.detectors.retinanet import retinanet_decode, retinanet_loss
from jaxdet.detectors.rf_detr import rf_detr_loss
from jaxdet.detectors.rpn import rpn_loss
from jaxdet.detectors.rt_detr import rt_detr_loss
from jaxdet.detectors.ssd import ssd_decode, ssd_loss
from jaxdet.detectors.yolo26 import yolo26_decode, yolo26_loss
from jaxdet.detectors.yolo_mask import yolo_mask_decode, yolo_mask_loss
from jaxdet.detectors.yolo_obb import yolo_obb_decode, yolo_obb_loss
from jaxdet.detectors.yolo_pose import yolo_pose_decode, yolo_pose_loss
from jaxdet.detectors.yolo_v1 import yolo_v1_decode, yolo_v1_encode, yolo_v1_from_darknet, yolo_v1_loss
from jaxdet.detectors.yolo_v2 import yolo_v2_decode, yolo_v2_loss
from jaxdet.detectors.yolo_v3 import yolo_v3_decode, yolo_v3_loss
from jaxdet.detectors.yolo_v8 import yolo_v8_decode, yolo_v8_loss
from jaxdet.detectors.yolo_v10 import yolo_v10_loss
from jaxdet.detectors.yolox import yolox_decode, yolox_loss
from jaxdet.metrics.accumulator import Accumulator
from jaxdet.metrics.coco import Coco
from jaxdet.metrics.evaluate import evaluate
from jaxdet.metrics.keypoints import CocoKeypoints
from jaxdet.metrics.lvis import Lvis
from jaxdet.metrics.report import Report
from jaxdet.metrics.voc import Dota, Voc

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
    "CocoKeypoints",
    "Coder",
    "Coverage",
    "DataError",
    "Dataset",
    "DeltaCoder",
    "Denoising",
    "Detections",
    "DistanceCoder",
    "Dota",
    "Edges",
    "FCOSMatcher",
    "FocalCost",
    "GIoUCost",
    "GaussianDecay",
    "GridMatcher",
    "GroundTruth",
    "HungarianMatcher",
    "L1Cost",
    "LazyScores",
    "LinearDecay",
    "Loss",
    "Lvis",
    "MaskCost",
    "Matcher",
    "MaxIoUMatcher",
    "OKSCost",
    "OTAMatcher",
    "PriorMatcher",
    "Record",
    "Report",
    "RotatedBoxes",
    "RotatedDeltaCoder",
    "RotatedDistanceCoder",
    "Selection",
    "SimOTAMatcher",
    "Supervision",
    "SyntheticScenes",
    "Target",
    "TaskAlignedMatcher",
    "Term",
    "Transform",
    "Voc",
    "YoloCoder",
    "balanced_sample",
    "best_k",
    "box_area",
    "centernet_decode",
    "centernet_loss",
    "ciou",
    "class_overlaps",
    "clip_boxes",
    "compiled",
    "convert_boxes",
    "crop_masks",
    "cut_tiles",
    "d_fine_loss",
    "deformable_detr_loss",
    "deim_loss",
    "denoising_queries",
    "denormalize_boxes",
    "detr_decode",
    "detr_loss",
    "dice",
    "dice_loss",
    "diou",
    "distribution_focal_loss",
    "distribution_mean",
    "draw_crop",
    "draw_flip",
    "draw_mosaic",
    "draw_rotation",
    "draw_scale_shift",
    "evaluate",
    "fast_rcnn_decode",
    "fast_rcnn_loss",
    "fcos_decode",
    "fcos_loss",
    "federated_class_weights",
    "flatten_levels",
    "focal_loss",
    "gaussian_heatmap",
    "gfl_loss",
    "giou",
    "grid_cells",
    "gwd_overlap",
    "hard_negatives",
    "heatmap_loss",
    "ioa",
    "iou",
    "iou_loss",
    "iou_matrix",
    "keypoint_rcnn_decode",
    "keypoint_rcnn_loss",
    "keypoint_rcnn_targets",
    "kld_overlap",
    "kmeans_priors",
    "letterbox",
    "letterbox_boxes",
    "linear_assignment",
    "mask2former_decode",
    "mask2former_loss",
    "mask_boxes",
    "mask_iou",
    "mask_iou_matrix",
    "mask_rcnn_decode",
    "mask_rcnn_loss",
    "matchability_loss",
    "matrix_nms",
    "merge_tiles",
    "mosaic",
    "nms",
    "normalize_boxes",
    "oks",
    "oks_loss",
    "paste_masks",
    "point_anchors",
    "postprocess",
    "prior_anchors",
    "probiou",
    "pyramid_anchors",
    "pyramid_roi_align",
    "quality_focal_loss",
    "query_box_terms",
    "random_color",
    "random_crop",
    "random_flip",
    "random_points",
    "random_rotate",
    "random_scale_shift",
    "rcnn_crops",
    "rcnn_decode",
    "rcnn_loss",
    "rcnn_regressors",
    "read_dataset",
    "read_detections",
    "resize_masks",
    "retinanet_decode",
    "retinanet_loss",
    "rf_detr_loss",
    "roi_align",
    "roi_pool",
    "rpn_loss",
    "rpn_proposals",
    "rt_detr_loss",
    "sample_mask",
    "sample_rois",
    "scale_boxes",
    "sigmoid_loss",
    "sinkhorn",
    "smooth_l1_loss",
    "soft_nms",
    "softmax_loss",
    "softmax_scores",
    "ssd_anchors",
    "ssd_decode",
    "ssd_loss",
    "stack_layers",
    "supervise",
    "supervise_queries",
    "tile_windows",
    "tuned_for",
    "uncertain_points",
    "unletterbox_boxes",
    "unmatched_share",
    "varifocal_loss",
    "weighted_boxes_fusion",
    "write_coco_results",
    "write_dota_labels",
    "write_dota_results",
    "write_yolo_obb_labels",
    "write_yolo_obb_results",
    "yolo26_decode",
    "yolo26_loss",
    "yolo_mask_decode",
    "yolo_mask_loss",
    "yolo_obb_decode",
    "yolo_obb_loss",
    "yolo_pose_decode",
    "yolo_pose_loss",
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
    "yolo_v10_loss",
    "yolox_decode",
    "yolox_loss",
]
