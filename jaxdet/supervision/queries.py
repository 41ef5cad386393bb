"""What the DETR family's losses share. Their `boxes` are `(cx, cy, w, h)` as fractions of the image."""

import jax
from jaxtyping import Array, Float

from jaxdet._arrays.annotations import Uncast
from jaxdet._arrays.compiled import compiled
from jaxdet.boxes.formats import convert_boxes
from jaxdet.boxes.geometry import denormalize_boxes, normalize_boxes
from jaxdet.boxes.overlap import giou
from jaxdet.losses.elementwise import smooth_l1_loss
from jaxdet.losses.softmax import softmax_scores
from jaxdet.matchers.assignment import Matcher
from jaxdet.structures.candidates import Candidates, LazyScores
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.supervise import Supervision, supervise
from jaxdet.supervision.target import Target
from jaxdet.typing import Boxes, CandidateMask, ImageSize, ImageWeights, SoftmaxWeights


@compiled
def supervise_queries(
    matcher: Matcher,
    logits: Uncast[Float[Array, "*#batch N columns"]],
    boxes: Boxes,
    truth: GroundTruth,
    *,
    image_size: ImageSize,
    softmax: bool = False,
    mask: CandidateMask = None,
    class_weights: SoftmaxWeights = None,
    image_weights: ImageWeights = None,
) -> Supervision:
    """`supervise` for a DETR's outputs. Given those of `stack_layers`, it matches every layer in one call.

    Args:
        matcher: any that needs no anchors, or an `Assignment`.
        logits: `[..., N, C]` for sigmoids or, with `softmax`, `[..., N, C+1]` with background last.
        boxes: `[..., N, 4]`, in 0..1.
        truth: boxes in the unit of `image_size`.
        image_size: `(height, width)`, or `[..., 2]`.
        softmax: whether the logits are a softmax's.
        mask: `[..., N]`, false for queries to leave out.
        class_weights: as for `supervise`.
        image_weights: as for `supervise`.

    >>> truth, boxes = jaxdet.GroundTruth.from_lists([[[0, 0, 4, 8]]], [[0]]), jnp.array([[0.5, 0.5, 1, 1]])
    >>> matched = jaxdet.supervise_queries(jaxdet.HungarianMatcher(), [[0.0]], boxes, truth, image_size=(8, 8))
    >>> l1, apart = matched.over_positives(jaxdet.query_box_terms, boxes[None])
    >>> l1.item(), apart.item()
    (0.75, 0.5)
    """
    corners = denormalize_boxes(convert_boxes(boxes, "cxcywh", "xyxy"), image_size)
    scores = softmax_scores(logits) if softmax else LazyScores(jax.nn.sigmoid, logits)
    candidates = Candidates(boxes=corners, scores=scores, mask=mask, image_size=image_size)
    return supervise(matcher, candidates, truth, class_weights=class_weights, image_weights=image_weights)


def query_box_terms(target: Target, box: Float[Array, "4"]) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """One query's `‖b − b*‖₁` in `(cx, cy, w, h)` and its `1 − GIoU`, for `Supervision.over_positives`.

    Args:
        target: what the query should learn.
        box: its `(cx, cy, w, h)`, in fractions of the image.
    """
    wanted = normalize_boxes(target.box, target.image_size)
    l1 = smooth_l1_loss(box, convert_boxes(wanted, "xyxy", "cxcywh"), beta=0).sum()
    return l1, 1 - giou(convert_boxes(box, "cxcywh", "xyxy"), wanted)
