"""DEIM (Huang et al. 2025). Its other idea, more objects in an image, is an augmentation such as `mosaic`."""

from typing import Any

from jax.tree_util import Partial

import jaxdet
from jaxdet import Edges, GroundTruth, Loss, matchability_loss
from jaxdet.typing import Boxes, ImageSize, Logits, Scalar


def deim_loss(
    logits: Logits,
    boxes: Boxes,
    truth: GroundTruth,
    *,
    image_size: ImageSize,
    edges: Edges | None = None,
    gamma: Scalar = 1.5,
    **options: Any,
) -> Loss:
    """`d_fine_loss` with `matchability_loss` for the classes, which still teaches a match whose IoU is low.

    Args:
        logits: `[..., N, C]`, for sigmoids.
        boxes: `[..., N, 4]`, `(cx, cy, w, h)` in 0..1.
        truth: boxes in the unit of `image_size`.
        image_size: `(height, width)`, or `[..., 2]`.
        edges: a D-FINE network's distributions. An RT-DETR network has none.
        gamma: the exponent of the target IoU, and of the background's weight.
        options: any others of `d_fine_loss`, such as `aux_logits` and `aux_boxes`.
    """
    class_loss = Partial(matchability_loss, gamma=gamma)
    return jaxdet.d_fine_loss(
        logits, boxes, truth, image_size=image_size, edges=edges, class_loss=class_loss, **options
    )
