"""The public names that the detectors are written in. `jaxdet` itself hands them out."""

from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.platform import tuned_for
from jaxdet._arrays.record import Record
from jaxdet.anchors import grid_cells, kmeans_priors, point_anchors, prior_anchors, pyramid_anchors, ssd_anchors
from jaxdet.boxes.formats import convert_boxes
from jaxdet.boxes.gaussian import gwd_overlap, kld_overlap, probiou
from jaxdet.boxes.geometry import box_area, clip_boxes, denormalize_boxes, normalize_boxes, scale_boxes
from jaxdet.boxes.overlap import ciou, diou, giou, ioa, iou, iou_matrix
from jaxdet.boxes.rotated import RotatedBoxes
from jaxdet.coders import Coder, DeltaCoder, DistanceCoder, YoloCoder
from jaxdet.denoising import Denoising, denoising_queries
from jaxdet.edges import Edges
from jaxdet.heads import flatten_levels, stack_layers
from jaxdet.keypoints import oks, oks_loss
from jaxdet.losses.elementwise import (
    focal_loss,
    heatmap_loss,
    iou_loss,
    matchability_loss,
    quality_focal_loss,
    sigmoid_loss,
    smooth_l1_loss,
    varifocal_loss,
)
from jaxdet.losses.softmax import distribution_focal_loss, distribution_mean, softmax_loss, softmax_scores
from jaxdet.masks.overlap import dice, dice_loss, mask_boxes, mask_iou, mask_iou_matrix
from jaxdet.masks.points import random_points, resize_masks, sample_mask, uncertain_points
from jaxdet.matchers.assignment import Assignment, Coverage, Matcher
from jaxdet.matchers.atss import ATSSMatcher
from jaxdet.matchers.bipartite import BipartiteMatcher
from jaxdet.matchers.by_class import class_overlaps, gaussian_heatmap
from jaxdet.matchers.costs import ClassCost, FocalCost, GIoUCost, L1Cost, OKSCost
from jaxdet.matchers.fcos import FCOSMatcher
from jaxdet.matchers.grid import GridMatcher
from jaxdet.matchers.hungarian import HungarianMatcher
from jaxdet.matchers.mask_cost import MaskCost
from jaxdet.matchers.max_iou import MaxIoUMatcher
from jaxdet.matchers.ota import OTAMatcher, SimOTAMatcher
from jaxdet.matchers.prior import PriorMatcher
from jaxdet.matchers.task_aligned import TaskAlignedMatcher
from jaxdet.roi.align import pyramid_roi_align, roi_align
from jaxdet.roi.crops import rcnn_crops
from jaxdet.roi.masks import crop_masks, paste_masks
from jaxdet.roi.pool import roi_pool
from jaxdet.rotated_coders import RotatedDeltaCoder, RotatedDistanceCoder
from jaxdet.samplers import balanced_sample, best_k, federated_class_weights, hard_negatives, sample_rois
from jaxdet.solvers.assignment import linear_assignment
from jaxdet.solvers.ridge import rcnn_regressors
from jaxdet.solvers.sinkhorn import sinkhorn
from jaxdet.structures.candidates import Anchors, Candidates, LazyScores
from jaxdet.structures.detections import Detections, Selection
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss, Term
from jaxdet.supervision.queries import query_box_terms, supervise_queries
from jaxdet.supervision.supervise import Supervision, supervise
from jaxdet.supervision.target import Target
from jaxdet.suppression.fusion import weighted_boxes_fusion
from jaxdet.suppression.nms import nms
from jaxdet.suppression.postprocess import postprocess
from jaxdet.suppression.proposals import rpn_proposals
from jaxdet.suppression.soft import GaussianDecay, LinearDecay, matrix_nms, soft_nms
