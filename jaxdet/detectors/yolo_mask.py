"""YOLO's instance masks: each is a weighted sum of the image's prototypes (Bolya et al. 2019).

The defaults are those of Ultralytics' release.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet import (
    Assignment,
    Candidates,
    GroundTruth,
    Loss,
    Target,
    Term,
    box_area,
    compiled,
    normalize_boxes,
    resize_masks,
    sigmoid_loss,
    supervise,
)
from jaxdet.typing import AnyAnchors, Boxes, CandidateMask, ClassWeights, ImageSize, ImageWeights, Scalar, Uncast


@compiled
def yolo_mask_loss(
    coefficients: Uncast[Float[Array, "*#batch N D"]],
    prototypes: Uncast[Float[Array, "*#batch h w D"]],
    anchors: AnyAnchors,
    truth: GroundTruth,
    *,
    assignment: Assignment,
    image_size: ImageSize,
    mask_weight: Scalar = 7.5,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """`7.5·Σ₊ Σ_box BCE(prototypes·c, mask) / box area / positives`: the term `mask`, to add to a detection loss.

    Args:
        coefficients: `[..., N, D]`, each candidate's weights c.
        prototypes: `[..., h, w, D]`, which span the image.
        anchors: from `point_anchors`.
        truth: with `instance_masks`, which are read at the centres of the prototypes' pixels.
        assignment: the detection loss's own, `loss.assignment`.
        image_size: `(height, width)`, or `[..., 2]`.
        mask_weight: the weight of `mask`.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`, a weight for the objects of each class.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """
    candidates = Candidates(anchors=anchors, mask=mask, image_size=image_size)
    matched = supervise(assignment, candidates, truth, class_weights=class_weights, image_weights=image_weights)
    pixels = prototypes.shape[-3] * prototypes.shape[-2]

    def pixel_term(target: Target, covered: Array, prototypes: Array, coefficients: Array) -> Array:
        logit = jnp.matmul(prototypes, coefficients, precision="highest")
        area = pixels * box_area(normalize_boxes(target.box, target.image_size))
        return target.weight / area * sigmoid_loss(logit, covered)

    return matched.loss(
        mask=Term(matched.over_pixels(pixel_term, prototypes, coefficients), matched.positives, mask_weight)
    )


@compiled
def yolo_mask_decode(
    coefficients: Float[Array, "*#batch N D"],
    prototypes: Float[Array, "*#batch h w D"],
    boxes: Boxes,
    *,
    image_size: tuple[int, int],
) -> Float[Array, "*batch N H W"]:
    """Detections' masks as probabilities, 0 outside their boxes. Compare them with 0.5 for `instance_masks`.

    Args:
        coefficients: `[..., K, D]`, from `detections.gather`.
        prototypes: `[..., h, w, D]`.
        boxes: `[..., K, 4]`, the detections', in the result's pixels.
        image_size: the result's `(height, width)`. The logits are resized to it bilinearly.
    """
    logits = jnp.einsum("...kd,...hwd->...khw", coefficients, prototypes, precision="highest")
    x1, y1, x2, y2 = jnp.unstack(boxes[..., None, None, :], axis=-1)
    *_, y, x = (own + 0.5 for own in jnp.indices((1,) * (boxes.ndim - 1) + image_size, boxes.dtype, sparse=True))
    return jnp.where((x1 <= x) & (x < x2) & (y1 <= y) & (y < y2), jax.nn.sigmoid(resize_masks(logits, image_size)), 0)
