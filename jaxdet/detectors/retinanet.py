"""RetinaNet (Lin et al. 2017)."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import count, masked
from jaxdet.coders import Coder, DeltaCoder, Rows
from jaxdet.losses.columns import widened
from jaxdet.losses.elementwise import focal_loss
from jaxdet.losses.regression import delta_losses
from jaxdet.losses.sigmoid import Logits, sigmoid_losses
from jaxdet.losses.steps import CandidateMask, ClassWeights, ImageWeights, finish, in_play, sum_of, supervise
from jaxdet.matchers.max_iou import MaxIoUMatcher
from jaxdet.structures.assignment import Matcher
from jaxdet.structures.candidates import AnyAnchors
from jaxdet.structures.loss import Loss, Term
from jaxdet.structures.truth import GroundTruth


@compiled
def retinanet_loss(
    logits: Logits,
    deltas: Rows,
    anchors: AnyAnchors,
    truth: GroundTruth,
    *,
    matcher: Matcher = MaxIoUMatcher(positive=0.5, negative=0.4),
    coder: Coder = DeltaCoder(),
    alpha: Scalar = 0.25,
    gamma: Scalar = 2.0,
    beta: Scalar = 1.0,
    box_weight: Scalar = 1.0,
    normalize_per_image: bool = False,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """Focal `classification` on every anchor that is not ignored, and smooth L1 `box`, each over the batch's positives.

    Args:
        logits: `[..., N, C]`, for sigmoids.
        deltas: `[..., N, 4]`.
        anchors: such as those of `pyramid_anchors`.
        truth: the objects.
        matcher: any. Its `quality` is the class target.
        coder: what `deltas` mean.
        alpha: the focal loss's weight for objects; background has `1 − alpha`.
        gamma: its exponent.
        beta: where smooth L1 turns from square to linear. torchvision's is 0.
        box_weight: the weight of `box`.
        normalize_per_image: divide each image by its own positives and then average, as torchvision does.
        mask: `[..., N]`, false for candidates to leave out.
        class_weights: `[..., C]`.
        image_weights: `[...]`.
    """
    truth, mask = in_play(truth, mask, image_weights, deltas.shape[-2])
    deltas = masked(deltas, mask)
    boxes, scores = retinanet_decode(widened(logits, mask, deltas.dtype), deltas, anchors, coder=coder)
    assignment, target = supervise(
        matcher, truth, anchors=anchors, boxes=boxes, scores=scores, logits=logits, mask=mask
    )

    own = partial(focal_loss, targets=assignment.quality, alpha=alpha, gamma=gamma)
    losses = sigmoid_losses(logits, target, own, weight=1 - alpha, gamma=gamma, mask=mask, class_weights=class_weights)
    positives = count(assignment.positive).astype(deltas.dtype)
    divisor, normalizer = (jnp.maximum(positives, 1), 1) if normalize_per_image else (1, positives)
    parts = {
        "classification": Term(sum_of(losses, assignment.positive | assignment.negative) / divisor, normalizer),
        "box": Term(delta_losses(deltas, target, anchors, coder, beta) / divisor, normalizer, box_weight),
    }
    classes = logits.shape[-1]
    return finish(parts, assignment, truth, classes=classes, predictions=(losses, deltas), image_weights=image_weights)


@compiled
def retinanet_decode(
    logits: Float[Array, "*#batch N C"], deltas: Rows, anchors: AnyAnchors, *, coder: Coder = DeltaCoder()
) -> tuple[Rows, Float[Array, "*batch N C"]]:
    """Boxes and class probabilities, ready for `postprocess`."""
    return coder.decode(deltas, anchors), jax.nn.sigmoid(logits)
