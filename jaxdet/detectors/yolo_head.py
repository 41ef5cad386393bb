"""The head of YOLOv2, YOLOv3 and YOLOX: `[..., N, 5 + C]` as four deltas, objectness and class logits."""

from typing import NamedTuple

import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Inexact

from jaxdet._arrays.annotations import ImageSize
from jaxdet._arrays.numerics import masked, stored
from jaxdet.boxes.geometry import box_area, normalize_boxes
from jaxdet.losses.columns import fixed_column, from_widened, widened
from jaxdet.losses.logistic import cross_entropy
from jaxdet.losses.sigmoid import sigmoid_losses
from jaxdet.losses.steps import CandidateMask, ClassWeights, check_class_weights
from jaxdet.structures.candidates import Anchors
from jaxdet.structures.truth import GroundTruth

Output = Inexact[Array, "*#batch N channels"]
FIRST_CLASS = 5


class Head(NamedTuple):
    """The output taken apart, in the anchors' float type and zero under the mask."""

    deltas: Float[Array, "*batch N 4"]
    objectness: Float[Array, "*batch N"]
    logits: Float[Array, "*batch N C"]


def split_output(
    output: Output, anchors: Anchors, mask: CandidateMask = None, class_weights: ClassWeights = None
) -> Head:
    """Check the layout, and take it apart."""
    if (classes := output.shape[-1] - FIRST_CLASS) < 1:
        raise ValueError(f"output: expected shape [..., N, 5 + C], got {output.shape}")
    check_class_weights(class_weights, classes)
    dtype = anchors.boxes.dtype
    *deltas, objectness = (widened(fixed_column(number, output), mask, dtype) for number in range(FIRST_CLASS))
    return Head(jnp.stack(deltas, -1), objectness, widened(output[..., FIRST_CLASS:], mask, dtype))


def class_losses(output: Output, target: GroundTruth, quality: Array, class_weights: ClassWeights) -> Array:
    """Each positive's cross-entropy over the classes. Giving five columns no weight saves cutting them off."""
    shape = (*(1,) * (output.ndim - 2), output.shape[-1] - FIRST_CLASS)
    weights = jnp.ones(shape, quality.dtype) if class_weights is None else class_weights
    weights = stored(jnp.pad(weights, [(0, 0)] * (output.ndim - 2) + [(FIRST_CLASS, 0)]))
    shifted = target.replace(labels=target.labels + FIRST_CLASS)
    return sigmoid_losses(
        output, shifted, lambda own: cross_entropy(own, quality), positives_only=True, class_weights=weights
    )


def row_sums(output: Output, dtype: DTypeLike, mask: CandidateMask) -> Array:
    """For `finish`, which looks for a NaN in the columns that no term reads."""
    return masked(from_widened(lambda rows: rows.sum(-1, dtype), dtype, output), mask)


def smallness(target: GroundTruth, image_size: ImageSize) -> Array:
    """Darknet's weight for an object's location: 2 − its share of the image."""
    return 2 - jnp.minimum(box_area(normalize_boxes(target.boxes, image_size)), 1)
