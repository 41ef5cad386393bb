"""YOLOv3 (Redmon and Farhadi 2018). Two levels of `prior_anchors` make Tiny YOLO."""

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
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
    normalize_boxes,
    sigmoid_loss,
    supervise,
)
from jaxdet.typing import Boxes, CandidateMask, ClassWeights, ImageSize, ImageWeights, Output, Scalar, Scores


@compiled
def yolo_v3_loss(
    output: Output,
    anchors: Anchors,
    truth: GroundTruth,
    *,
    image_size: ImageSize,
    matcher: Matcher = PriorMatcher(),
    coder: Coder = YoloCoder(),
    lambda_coord: Scalar = 1.0,
    lambda_noobj: Scalar = 1.0,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """`location`, `object`, `no_object` and `classification`, each summed over the image and averaged over the batch.

    The gradient is darknet's: cross-entropy for the centre's place in its cell, the objectness and each class, and half
    the squared error for `(tw, th)`. An object's `location` counts `2 − its share of the image` times.

    Args:
        output: `[..., N, 5 + C]`: `(tx, ty, tw, th, objectness, classes)`, with no activation applied.
        anchors: from `prior_anchors`.
        truth: the objects.
        image_size: `(height, width)`, or `[..., 2]`.
        matcher: any whose positives' cells hold their objects' centres, since a cell can predict no other.
        coder: one whose first two deltas are logits.
        lambda_coord: the weight of `location`.
        lambda_noobj: the weight of `no_object`.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`, a weight for each class.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """
    boxes, scores = yolo_v3_decode(output, anchors, coder=coder)
    candidates = Candidates(anchors=anchors, boxes=boxes, scores=scores, mask=mask, image_size=image_size)
    matched = supervise(matcher, candidates, truth, class_weights=class_weights, image_weights=image_weights)

    def responsible(target: Target, row: Array) -> tuple[Array, Array, Array]:
        wanted = stop_gradient(coder.encode(target.box, target.anchor))
        errors = sigmoid_loss(row[:2], jax.nn.sigmoid(wanted[:2])) + (row[2:4] - wanted[2:]) ** 2 / 2
        smallness = 2 - jnp.minimum(box_area(normalize_boxes(target.box, target.image_size)), 1)
        classes = target.class_weights * sigmoid_loss(row[5:], target.scores)
        return smallness * errors.sum(), sigmoid_loss(row[4], 1), classes.sum()

    location, found, classes = matched.over_positives(responsible, output)
    no_object = matched.over_negatives(lambda _, objectness: sigmoid_loss(objectness, 0), output[..., 4])
    return matched.loss(
        location=Term(location, 1, lambda_coord),
        object=Term(found, 1),
        no_object=Term(no_object, 1, lambda_noobj),
        classification=Term(classes, 1),
    )


@compiled
def yolo_v3_decode(output: Output, anchors: Anchors, *, coder: Coder = YoloCoder()) -> tuple[Boxes, Scores]:
    """Boxes, and scores of objectness × class with a sigmoid for each class, ready for `postprocess`.

    Args:
        output: `[..., N, 5 + C]`: `(tx, ty, tw, th, objectness, classes)`, with no activation applied.
        anchors: from `prior_anchors`.
        coder: the one that the loss was given.
    """
    if output.shape[-1] <= 5:
        raise ValueError(f"output: expected shape [..., N, 5 + C], got {output.shape}")
    deltas, objectness, logits = jnp.split(output.astype(anchors.boxes.dtype), [4, 5], axis=-1)
    return coder.decode(deltas, anchors), jax.nn.sigmoid(objectness) * jax.nn.sigmoid(logits)
