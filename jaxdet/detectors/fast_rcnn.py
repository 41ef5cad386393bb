"""Fast R-CNN's head (Girshick 2015), which with the RPN makes Faster R-CNN.

Its `deltas` are `[..., N, C, 4]`, a box for each class, or `[..., N, 4]`, one for all.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.batching import per_image, take
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import count, indices, masked, true_first
from jaxdet._arrays.random import Keys, image_keys
from jaxdet.boxes.geometry import has_nan
from jaxdet.coders import Coder, DeltaCoder, Rows
from jaxdet.losses.columns import column
from jaxdet.losses.regression import delta_losses
from jaxdet.losses.softmax import (
    SoftmaxLogits,
    SoftmaxWeights,
    softmax_classes,
    softmax_losses,
    softmax_scores,
    softmax_weights,
)
from jaxdet.losses.steps import CandidateMask, ImageWeights, finish, in_play, match, sum_of, supervise
from jaxdet.matchers.max_iou import MaxIoUMatcher
from jaxdet.samplers import sample_by
from jaxdet.structures.assignment import Assignment, Matcher
from jaxdet.structures.candidates import Candidates
from jaxdet.structures.loss import Loss, Term
from jaxdet.structures.truth import GroundTruth

HEAD_CODER = DeltaCoder((10.0, 10.0, 5.0, 5.0))


@compiled
def sample_rois(
    key: Keys,
    proposals: Rows,
    truth: GroundTruth,
    *,
    matcher: Matcher = MaxIoUMatcher(positive=0.5, negative=0.5, rescue=False),
    samples: int = 64,
    positive_fraction: Scalar = 0.25,
    add_truth: bool = True,
    mask: CandidateMask = None,
) -> tuple[Float[Array, "*batch K 4"], Assignment]:
    """Match the proposals and draw a balanced sample for the head to run on. No gradient passes.

    Negatives may have any IoU under 0.5, as in Faster R-CNN's code; `MaxIoUMatcher.negative_floor` gives the paper's.

    Args:
        key: one, or one for each image.
        proposals: `[..., N, 4]`.
        truth: the objects.
        matcher: any that needs only boxes. It sees the proposals as both `anchors` and `boxes`.
        samples: K.
        positive_fraction: the most of those that are positives.
        add_truth: offer the objects' own boxes too, so that there are positives from the first step.
        mask: `[..., N]`, false for padding.

    Returns:
        The RoIs, and their assignment for `fast_rcnn_loss`. Empty slots are zero and ignored.
    """
    check_at_least(0, samples=samples)
    n, rank = proposals.shape[-2], proposals.ndim - 2
    truth, proposals = jax.lax.stop_gradient((truth.keep(truth.mask), proposals))

    def offered(proposals: Array, mask: CandidateMask, truth: GroundTruth) -> tuple[Array, Array]:
        mask = masked(~has_nan(proposals), mask)
        if not add_truth:
            return proposals, mask
        own = take(truth.boxes, true_first(truth.learnable))  # Packed, so that padding does not change the draws.
        return jnp.concatenate([proposals, own]), jnp.concatenate([mask, indices(len(own)) < count(truth.learnable)])

    def sampled(key: Array, boxes: Array, assignment: Assignment) -> tuple[Array, Assignment]:
        parts = zip(jax.random.split(key), (n, len(boxes) - n), strict=True)
        draws = jnp.concatenate([jax.random.uniform(key, (size,), jnp.float32) for key, size in parts])
        sample = sample_by(draws, assignment, samples, positive_fraction)
        return masked(take(boxes, sample.index), sample.mask), assignment.select(sample)

    boxes, mask = per_image(offered, rank, proposals, mask, truth)
    assignment = match(matcher, Candidates(anchors=boxes, boxes=boxes, mask=mask), truth)
    return per_image(sampled, rank, image_keys(key, assignment.index.shape[:-1]), boxes, assignment)


def _delta_layout(arguments: dict[str, Any]) -> dict[str, Any]:
    logits, deltas = (list(getattr(arguments[name], "shape", ())) for name in ("logits", "deltas"))
    return {"deltas": Float[Array, f"*#batch N {logits[-1] - 1} 4"]} if 0 < len(logits) < len(deltas) else {}


@partial(compiled, refine=_delta_layout)
def fast_rcnn_loss(
    logits: SoftmaxLogits,
    deltas: Rows,
    rois: Rows,
    truth: GroundTruth,
    *,
    assignment: Assignment,
    coder: Coder = HEAD_CODER,
    beta: Scalar = 1.0,
    box_weight: Scalar = 1.0,
    mask: CandidateMask = None,
    class_weights: SoftmaxWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """Softmax `classification`, and smooth L1 `box` for the true class, each over the number of RoIs sampled.

    Args:
        logits: `[..., N, C+1]`, background last.
        deltas: `[..., N, C, 4]` or `[..., N, 4]`.
        rois: `[..., N, 4]`, from `sample_rois`.
        truth: the objects.
        assignment: from `sample_rois`.
        coder: what `deltas` mean. The weights stand in for the paper's scaling of targets to unit variance.
        beta: where smooth L1 turns from square to linear. torchvision's is 1/9.
        box_weight: the paper's λ.
        mask: `[..., N]`, false for RoIs to leave out.
        class_weights: `[..., C]`, or `[..., C+1]` to weigh the background too.
        image_weights: `[...]`.
    """
    truth, mask = in_play(truth, mask, image_weights, rois.shape[-2])
    classes, deltas, rois = softmax_classes(logits), masked(deltas, mask), masked(rois, mask)
    assignment, target = supervise(lambda *_, fixed=assignment: fixed, truth, boxes=rois, mask=mask)

    losses = softmax_losses(logits, target, assignment.quality, mask)
    weights = softmax_weights(class_weights, target, classes)
    own = deltas
    if deltas.ndim > rois.ndim:
        own = jnp.stack([column(part, target.labels, target.mask) for part in jnp.unstack(deltas, axis=-1)], -1)
    counted = assignment.positive | assignment.negative
    parts = {
        "classification": Term(sum_of(weights * losses, counted), count(counted)),
        "box": Term(delta_losses(own, target, rois, coder, beta), count(counted), box_weight),
    }
    predictions = losses, deltas, rois
    return finish(parts, assignment, truth, classes=classes, predictions=predictions, image_weights=image_weights)


@partial(compiled, refine=_delta_layout)
def fast_rcnn_decode(
    logits: Float[Array, "*#batch N columns"], deltas: Rows, rois: Rows, *, coder: Coder = HEAD_CODER
) -> tuple[Array, Float[Array, "*batch N C"]]:
    """Boxes shaped as `deltas` are (see `per_class_boxes` in `postprocess`), and class probabilities."""
    rois = rois if deltas.ndim == rois.ndim else rois[..., None, :]
    return coder.decode(deltas, rois), softmax_scores(logits)
