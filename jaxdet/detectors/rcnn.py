"""R-CNN (Girshick et al. 2014): warped crops, a linear SVM for each class, and ridge regression of the boxes."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, Num

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.batching import per_image, per_image_held, take
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import count, indices, masked, one_hot
from jaxdet._arrays.sparse import for_rows
from jaxdet.boxes.geometry import centres, from_centres, sides
from jaxdet.boxes.overlap import iou_matrix
from jaxdet.coders import Coder, DeltaCoder, Rows
from jaxdet.losses.steps import CandidateMask, ClassWeights, ImageWeights, finish, in_play, supervise, weighted
from jaxdet.matchers.max_iou import MaxIoUMatcher
from jaxdet.roi.align import roi_align
from jaxdet.structures.assignment import Matcher
from jaxdet.structures.bidding import objects_at_once
from jaxdet.structures.loss import Loss, Term
from jaxdet.structures.truth import GroundTruth

Features = Float[Array, "*#batch N D"]
_EXACT = jax.lax.Precision.HIGHEST


@compiled
def rcnn_crops(
    images: Num[Array, "*#batch H W D"],
    rois: Rows,
    *,
    output_size: int = 227,
    context: Scalar = 16.0,
    sampling_ratio: int = 2,
    mask: CandidateMask = None,
) -> Float[Array, "*batch N side side D"]:
    """Warp each RoI to a square, with `context` pixels of the crop on each side showing its surroundings.

    What lies outside the image is 0, so subtract the images' mean first, as the paper does.
    """
    rois, zoom = masked(rois, mask), output_size / (output_size - 2 * context)
    (x, y), (width, height) = centres(rois), sides(rois)
    wider = from_centres(x, y, width * zoom, height * zoom)
    return roi_align(images, wider, output_size=output_size, sampling_ratio=sampling_ratio, mask=mask)


@compiled
def rcnn_loss(
    margins: Float[Array, "*#batch N C"],
    rois: Rows,
    truth: GroundTruth,
    *,
    matcher: Matcher = MaxIoUMatcher(positive=0.999, negative=0.999, rescue=False),
    negative_iou: Scalar = 0.3,
    positive_weight: Scalar = 2.0,
    mask: CandidateMask = None,
    class_weights: ClassWeights = None,
    image_weights: ImageWeights = None,
) -> Loss:
    """The SVMs' hinge loss: `positive` and `negative`, each over the number of RoIs. Weight decay is yours to add.

    By default the only positives are the objects' own boxes, so put those among the RoIs. A RoI is a negative for each
    class whose objects it all overlaps by less than `negative_iou`. The hinge ignores easy negatives, which is all that
    the paper's mining achieves.

    Args:
        margins: `[..., N, C]`, the SVMs' outputs.
        rois: `[..., N, 4]`.
        truth: the objects.
        matcher: picks the positives. What it ignores is no class's negative.
        negative_iou: the paper's 0.3.
        positive_weight: the weight of `positive`; 2 in the released code.
        mask: `[..., N]`, false for padding.
        class_weights: `[..., C]`.
        image_weights: `[...]`.
    """
    truth, mask = in_play(truth, mask, image_weights, rois.shape[-2])
    margins, rois, classes = masked(margins, mask), masked(rois, mask), margins.shape[-1]
    assignment, target = supervise(matcher, truth, anchors=rois, boxes=rois, scores=jax.nn.sigmoid(margins), mask=mask)

    def near_class(rois: Array, truth: GroundTruth) -> Bool[Array, "N C"]:
        def mark(slots: Array, near: Array) -> Array:
            objects = take(truth, slots)
            return near.at[objects.labels].max(iou_matrix(objects.boxes, rois) >= negative_iou)

        start = jnp.zeros((classes, len(rois)), bool)
        return for_rows(truth.mask, objects_at_once(len(rois)), mark, start, data=(rois, truth)).T

    counted, is_own = assignment.positive | assignment.negative, masked(one_hot(target.labels, classes), target.mask)
    is_other = masked(~per_image_held(near_class, rois.ndim - 2, rois, truth, loops=True) & ~is_own, counted)

    def hinge(side: int, entries: Array) -> Array:
        return weighted(masked(optax.hinge_loss(margins, side), entries), class_weights).sum((-2, -1))

    parts = {
        "positive": Term(hinge(1, is_own), count(counted), positive_weight),
        "negative": Term(hinge(-1, is_other), count(counted)),
    }
    return finish(parts, assignment, truth, classes=classes, predictions=(margins, rois), image_weights=image_weights)


@compiled
def rcnn_regressors(
    features: Features,
    deltas: Rows,
    labels: Int[Array, "*#batch N"],
    *,
    classes: int,
    ridge: Scalar = 1000.0,
    mask: CandidateMask = None,
) -> Float[Array, "*batch C inputs 4"]:
    """Fit each class's box regressor in closed form: the w that minimises `‖deltas − [features, 1]·w‖² + ridge·‖w‖²`.

    Args:
        features: `[..., N, D]`, with the RoIs of all images along N. The paper uses those of IoU 0.6 or more.
        deltas: `[..., N, 4]`, from `coder.encode`.
        labels: `[..., N]`.
        classes: C. One with no RoI gets zeros, which leave boxes as they are.
        ridge: the paper's λ, above 0.
        mask: `[..., N]`, false for RoIs to leave out.

    Returns:
        `[..., C, D+1, 4]`, the bias last.
    """
    check_at_least(1, classes=classes)

    def fit(inputs: Array, deltas: Array, labels: Array) -> Array:
        def one_class(label: Array) -> Array:
            own = masked(inputs, labels == label)
            gram = jnp.matmul(own.T, own, precision=_EXACT) + ridge * jnp.eye(own.shape[1], dtype=own.dtype)
            return jnp.linalg.solve(gram, jnp.matmul(own.T, deltas, precision=_EXACT))

        return jax.lax.map(one_class, indices(classes))

    return per_image(fit, labels.ndim - 1, masked(_with_bias(features), mask), masked(deltas, mask), labels)


@compiled
def rcnn_decode(
    features: Features,
    rois: Rows,
    svms: Float[Array, "*#batch inputs C"],
    regressors: Float[Array, "*#batch C inputs 4"],
    *,
    coder: Coder = DeltaCoder(),
) -> tuple[Float[Array, "*batch N C 4"], Float[Array, "*batch N C"]]:
    """A box and an SVM margin for each RoI and class, for `postprocess(per_class_boxes=True)`. Margins may be negative.

    Args:
        features: `[..., N, D]`.
        rois: `[..., N, 4]`.
        svms: `[D+1, C]`, the bias last.
        regressors: from `rcnn_regressors`.
        coder: the one that encoded their targets.
    """
    if svms.shape[-2] != features.shape[-1] + 1:
        raise ValueError(f"svms: expected shape [..., {features.shape[-1] + 1}, C], the bias last, got {svms.shape}")

    def one_image(inputs: Array, rois: Array, svms: Array, regressors: Array) -> tuple[Array, Array]:
        deltas = jnp.einsum("nd,cdk->nck", inputs, regressors, precision=_EXACT)
        return coder.decode(deltas, rois[:, None]), jnp.matmul(inputs, svms, precision=_EXACT)

    return per_image(one_image, rois.ndim - 2, _with_bias(features), rois, svms, regressors)


def _with_bias(features: Array) -> Array:
    return jnp.concatenate([features, jnp.ones_like(features[..., :1])], axis=-1)
