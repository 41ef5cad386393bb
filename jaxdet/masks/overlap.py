"""Measures of masks. A mask is boolean, or else soft, with shares in 0..1 that gradients pass through."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Shaped

from jaxdet._arrays.annotations import ImageSize, Scalar, Secondary
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import masked, safe_divide
from jaxdet.boxes.geometry import per_corner

Mask = Shaped[Array, "*#batch h w"]
PIXELS = -2, -1


@compiled
def mask_iou(a: Mask, b: Mask) -> Float[Array, " *batch"]:
    """`Σ a·b / (Σ a + Σ b − Σ a·b)` over the pixels, for `[..., h, w]` masks that broadcast. Two empty masks give 0.

    Args:
        a: `[..., h, w]`, boolean or in 0..1.
        b: the same. The two broadcast.

    >>> jaxdet.mask_iou([[True, True, False, False]], [[False, True, True, True]]).item()
    0.25
    """
    return _iou((a * b).sum(PIXELS), a.sum(PIXELS) + b.sum(PIXELS))


@compiled
def mask_iou_matrix(a: Shaped[Array, "*#batch N h w"], b: Shaped[Array, "*#batch M h w"]) -> Float[Array, "*batch N M"]:
    """`mask_iou` of each of `[..., N, h, w]` with each of `[..., M, h, w]`, by one matrix product.

    Args:
        a: `[..., N, h, w]`, boolean or in 0..1.
        b: `[..., M, h, w]`.
    """
    shared = jnp.matmul(jax.lax.collapse(a, -2), jax.lax.collapse(b, -2).mT, precision="highest")
    return _iou(shared, a.sum(PIXELS)[..., None] + b.sum(PIXELS)[..., None, :])


@compiled
def dice(a: Mask, b: Mask, *, smoothing: Scalar = 0.0) -> Float[Array, " *batch"]:
    """`(2·Σ a·b + smoothing) / (Σ a + Σ b + smoothing)` over the pixels, for `[..., h, w]` masks that broadcast.

    Args:
        a: `[..., h, w]`, boolean or in 0..1.
        b: the same. The two broadcast.
        smoothing: above 0, it makes two empty masks score 1.

    >>> jaxdet.dice([[True, True]], [[0.5, 0.0]]).item() == jnp.float32(0.4).item()
    True
    """
    return dice_of_sums((a * b).sum(PIXELS), a.sum(PIXELS) + b.sum(PIXELS), smoothing)


@compiled
def dice_loss(
    logits: Float[Array, "*#batch h w"], targets: Secondary[Mask], *, smoothing: Scalar = 1.0
) -> Float[Array, " *batch"]:
    """`1 − dice(sigmoid(logits), targets)` for each mask (Milletari et al. 2016). The targets have no gradient.

    Args:
        logits: `[..., h, w]`. Values at P sampled points go in as `[..., 1, P]`.
        targets: the same shape, boolean or in 0..1.
        smoothing: added above and below the line, as Mask2Former adds 1.
    """
    return 1 - dice(jax.nn.sigmoid(logits), jax.lax.stop_gradient(targets), smoothing=smoothing)


@compiled
def mask_boxes(
    masks: Bool[Array, "*#batch N h w"], *, image_size: ImageSize | None = None
) -> Float[Array, "*batch N 4"]:
    """The tight box round each mask, in the masks' own pixels or in those of `image_size`. An empty one's is zero.

    Args:
        masks: `[..., N, h, w]`, boolean.
        image_size: the `(height, width)` that the masks span. By default their own.

    >>> jaxdet.mask_boxes([[[False, True], [False, False]]], image_size=(8, 8)).tolist()
    [[4.0, 0.0, 8.0, 4.0]]
    """

    def ends(filled: Array) -> tuple[Array, Array]:
        place = jax.lax.broadcasted_iota(jnp.float32, filled.shape, filled.ndim - 1)
        return masked(place, filled, jnp.inf).min(-1), masked(place + 1, filled).max(-1)

    (x1, x2), (y1, y2) = ends(masks.any(-2)), ends(masks.any(-1))
    boxes = masked(jnp.stack([x1, y1, x2, y2], -1), x2 > 0)
    if image_size is None:
        return boxes
    size = per_corner(image_size, boxes)
    return boxes.astype(size.dtype) * size / per_corner(masks.shape[-2:], boxes).astype(size.dtype)


def dice_of_sums(shared: Array, total: Array, smoothing: Scalar) -> Array:
    """From the intersection, and the two areas added up."""
    return safe_divide(2 * shared + smoothing, total + smoothing)


def _iou(shared: Array, total: Array) -> Array:
    return safe_divide(shared, total - shared)
