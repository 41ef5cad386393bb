"""YOLOv2 (Redmon and Farhadi 2017), on one level of `prior_anchors`."""

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jax.nn import sigmoid
from jaxtyping import Array

from jaxdet import (
    Anchors,
    Candidates,
    Coder,
    GroundTruth,
    Loss,
    Matcher,
    PriorMatcher,
    Target,
    Term,
    YoloCoder,
    box_area,
    compiled,
    iou,
    normalize_boxes,
    softmax_loss,
    supervise,
)
from jaxdet.typing import Boxes, CandidateMask, ClassWeights, ImageSize, ImageWeights, Output, Scalar, Scores


@compiled
def yolo_v2_loss(
    output: Output,
    anchors: Anchors,
    truth: GroundTruth,
    *,
    image_size: ImageSize,
    matcher: Matcher = PriorMatcher(ignore_threshold=0.6),
    coder: Coder = YoloCoder(),
    lambda_coord: Scalar = 1.0,
    lambda_obj: Scalar = 5.0,
    lambda_noobj: Scalar = 1.0,
    iou_confidence: bool = True,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """`location`, `object`, `no_object` and `classification`, as darknet's region layer has them.

    Centre, size and objectness take half the squared error after their activations, and the classes a softmax
    cross-entropy. Each term is summed over the image and averaged over the batch. Darknet's early pull of all boxes
    towards their priors is left out.

    Args:
        output: `[..., N, 5 + C]`: `(tx, ty, tw, th, objectness, classes)`, with no activation applied.
        anchors: from `prior_anchors`.
        truth: the objects. An object's `location` counts `2 − its share of the image` times.
        image_size: `(height, width)`, or `[..., 2]`.
        matcher: any whose positives' cells hold their objects' centres.
        coder: one whose first two deltas are logits.
        lambda_coord: the weight of `location`.
        lambda_obj: the weight of `object`.
        lambda_noobj: the weight of `no_object`.
        iou_confidence: whether a positive's objectness learns its IoU, held constant, or 1.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`, a weight for each class.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """
    boxes, scores = yolo_v2_decode(output, anchors, coder=coder)
    candidates = Candidates(anchors=anchors, boxes=boxes, scores=scores, mask=mask, image_size=image_size)
    matched = supervise(matcher, candidates, truth, class_weights=class_weights, image_weights=image_weights)

    def responsible(target: Target, row: Array) -> tuple[Array, Array, Array]:
        wanted = stop_gradient(coder.encode(target.box, target.anchor))
        errors = (sigmoid(row[:2]) - sigmoid(wanted[:2])) ** 2 + (row[2:4] - wanted[2:]) ** 2
        smallness = 2 - jnp.minimum(box_area(normalize_boxes(target.box, target.image_size)), 1)
        fit = stop_gradient(iou(coder.decode(row[:4], target.anchor), target.box)) if iou_confidence else 1
        classes = target.class_weights[target.label] * softmax_loss(row[5:], target.label)
        return smallness * errors.sum() / 2, (sigmoid(row[4]) - fit) ** 2 / 2, classes

    location, found, classes = matched.over_positives(responsible, output)
    no_object = matched.over_negatives(lambda _, objectness: sigmoid(objectness) ** 2 / 2, output[..., 4])
    return matched.loss(
        location=Term(location, 1, lambda_coord),
        object=Term(found, 1, lambda_obj),
        no_object=Term(no_object, 1, lambda_noobj),
        classification=Term(classes, 1),
    )


@compiled
def yolo_v2_decode(output: Output, anchors: Anchors, *, coder: Coder = YoloCoder()) -> tuple[Boxes, Scores]:
    """Boxes, and scores of objectness × class with a softmax over the classes, ready for `postprocess`.

    Args:
        output: `[..., N, 5 + C]`: `(tx, ty, tw, th, objectness, classes)`, with no activation applied.
        anchors: from `prior_anchors`.
        coder: the one that the loss was given.
    """
    if output.shape[-1] <= 5:
        raise ValueError(f"output: expected shape [..., N, 5 + C], got {output.shape}")
    deltas, objectness, logits = jnp.split(output.astype(anchors.boxes.dtype), [4, 5], axis=-1)
    return coder.decode(deltas, anchors), sigmoid(objectness) * jax.nn.softmax(logits)
