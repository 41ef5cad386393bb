"""Mask R-CNN's mask head (He et al. 2017). `crop_masks` makes its targets, and `paste_masks` undoes the crop."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdet import (
    Assignment,
    Candidates,
    GroundTruth,
    Loss,
    Target,
    Term,
    compiled,
    crop_masks,
    paste_masks,
    sigmoid_loss,
    supervise,
)
from jaxdet.typing import Boxes, CandidateMask, ImageSize, ImageWeights, MaskLogits, Scalar, SoftmaxWeights, Uncast

HeadLogits = MaskLogits | Uncast[Float[Array, "*#batch N h w C"]]
"""One mask for all classes, or a mask for each."""


@compiled
def mask_rcnn_loss(
    logits: HeadLogits,
    rois: Boxes,
    truth: GroundTruth,
    *,
    assignment: Assignment,
    image_size: ImageSize,
    aligned: bool = True,
    mask_weight: Scalar = 1.0,
    mask: CandidateMask = None,
    class_weights: SoftmaxWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """`Σ₊ mean BCE(m_u, target) / positives`, for the true class u: the term `mask`, to add to `fast_rcnn_loss`.

    Args:
        logits: `[..., N, h, w, C]`, a mask for each class, or `[..., N, h, w]`, one for all.
        rois: `[..., N, 4]`, from `sample_rois`. The positives come first, so the head need run only on the first few.
        truth: with `instance_masks`.
        assignment: from `sample_rois`, for the same RoIs.
        image_size: `(height, width)`, or `[..., 2]`.
        aligned: as for `crop_masks`. torchvision's is False.
        mask_weight: the weight of `mask`.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`, a weight for the objects of each class. The background's has no effect.
        image_weights: `[...]`. An image of weight k counts as k copies.
    """
    candidates = Candidates(boxes=rois, mask=mask)
    matched = supervise(assignment, candidates, truth, class_weights=class_weights, image_weights=image_weights)
    if logits.ndim > rois.ndim + 1:
        matched = matched.replace(classes=logits.shape[-1])
        logits = _of_class(logits, matched.assignment.gather(truth).labels, rois.dtype)
    grid: dict = {"image_size": image_size, "output_size": logits.shape[-2:], "aligned": aligned}
    targets = crop_masks(truth.need("instance_masks"), rois, index=assignment.index, mask=matched.positive, **grid)

    def mask_term(target: Target, logits: Array, targets: Array) -> Array:
        return target.weight * sigmoid_loss(logits, targets).mean()

    return matched.loss(mask=Term(matched.over_positives(mask_term, logits, targets), matched.positives, mask_weight))


@compiled
def mask_rcnn_decode(
    logits: HeadLogits, boxes: Boxes, labels: Int[Array, "*#batch N"], *, image_size: tuple[int, int]
) -> Float[Array, "*batch N H W"]:
    """Detections' masks as probabilities in the whole image. Compare them with 0.5 for `instance_masks`.

    Args:
        logits: the head's, when it is run on `boxes`.
        boxes: `[..., K, 4]`, the detections', in the result's pixels.
        labels: `[..., K]`, the detections'.
        image_size: the result's `(height, width)`.
    """
    own = _of_class(logits, labels, boxes.dtype) if logits.ndim > boxes.ndim + 1 else logits.astype(boxes.dtype)
    return paste_masks(jax.nn.sigmoid(own), boxes, image_size=image_size)


def _of_class(logits: Array, labels: Array, dtype: jnp.dtype) -> Array:
    """As a product, so that the gradient is written in one pass."""
    chosen = jax.nn.one_hot(labels, logits.shape[-1], dtype=logits.dtype)
    return jnp.einsum("...hwc,...c->...hw", logits, chosen, precision="highest").astype(dtype)
