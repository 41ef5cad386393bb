"""YOLO's keypoints (Maji et al. 2022), with the defaults of Ultralytics' release."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from jaxdet import (
    Anchors,
    Assignment,
    Candidates,
    GroundTruth,
    Loss,
    Target,
    Term,
    box_area,
    compiled,
    oks_loss,
    sigmoid_loss,
    supervise,
)
from jaxdet.typing import CandidateMask, ClassWeights, ImageWeights, Scalar, Secondary, Uncast


@compiled
def yolo_pose_loss(
    output: Uncast[Float[Array, "*#batch N keypoints 3"]],
    anchors: Anchors,
    truth: GroundTruth,
    *,
    assignment: Assignment,
    sigmas: Secondary[Real[Array, " keypoints"]] | None = None,
    keypoints_weight: Scalar = 12.0,
    visibility_weight: Scalar = 1.0,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """`Σ₊ (12·(1 − OKS) + mean BCE(v, labelled)) / positives`: the terms `keypoints` and `visibility`.

    Add it to a detection loss. OKS is taken at the area of the object's box. An object with no labelled keypoint adds
    to neither term.

    Args:
        output: `[..., N, K, 3]`: each point's x and y from its cell's corner, in pairs of strides, and then a logit v.
        anchors: from `point_anchors`.
        truth: with `keypoints`.
        assignment: the detection loss's own, `loss.assignment`.
        sigmas: `[K]`, as for `oks`. By default COCO's for 17 points, and otherwise 1 / K.
        keypoints_weight: the weight of `keypoints`.
        visibility_weight: the weight of `visibility`.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`, a weight for the objects of each class.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """
    candidates = Candidates(anchors=anchors, mask=mask)
    matched = supervise(assignment, candidates, truth, class_weights=class_weights, image_weights=image_weights)
    if sigmas is None and (count := output.shape[-2]) != 17:
        sigmas = jnp.full(count, 1 / count, anchors.boxes.dtype)

    def terms(target: Target, output: Array) -> tuple[Array, Array]:
        labelled = (target.keypoints[:, 2] > 0).astype(output.dtype)
        apart = oks_loss(_places(output, target.anchor.boxes), target.keypoints, box_area(target.box), sigmas=sigmas)
        return target.weight * apart, target.weight * labelled.max() * sigmoid_loss(output[:, 2], labelled).mean()

    apart, visibility = matched.over_positives(terms, output)
    return matched.loss(
        keypoints=Term(apart, matched.positives, keypoints_weight),
        visibility=Term(visibility, matched.positives, visibility_weight),
    )


@compiled
def yolo_pose_decode(output: Float[Array, "*#batch N keypoints 3"], anchors: Anchors) -> Float[Array, "*batch N K 3"]:
    """Each candidate's keypoints in pixels, with their scores, ready for `detections.gather`.

    Args:
        output: `[..., N, K, 3]`, as `yolo_pose_loss` takes it.
        anchors: from `point_anchors`.
    """
    return jnp.concatenate([_places(output, anchors.boxes), jax.nn.sigmoid(output[..., 2:])], -1)


def _places(output: Array, cells: Array) -> Array:
    corner, stride = cells[..., None, :2], cells[..., None, 2:] - cells[..., None, :2]
    return corner + 2 * stride * output[..., :2]
