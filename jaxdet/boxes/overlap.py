"""The IoU family.

Each function compares boxes elementwise and broadcasts. None uses an epsilon, so the result does not depend on
the unit; 0 / 0 is 0.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import odd_series, safe_divide
from jaxdet.boxes.geometry import box_area, centres, corners, extent, has_nan, sides

Overlap = Callable[[Array, Array], Array]
"""Any elementwise comparison of boxes."""


@compiled
def iou(a: Float[Array, "*#batch 4"], b: Float[Array, "*#batch 4"]) -> Float[Array, " *batch"]:
    """Intersection over union, in 0..1.

    >>> jaxdet.iou(jnp.array([0, 0, 2, 2]), jnp.array([0, 0, 2, 1]))
    Array(0.5, dtype=float32)
    """
    return safe_divide(_intersection(a, b), _union(a, b))


@compiled
def ioa(a: Float[Array, "*#batch 4"], b: Float[Array, "*#batch 4"]) -> Float[Array, " *batch"]:
    """Intersection over the area of `a`: the share of `a` that lies inside `b`.

    >>> jaxdet.ioa(jnp.array([0, 0, 2, 1]), jnp.array([0, 0, 2, 2]))
    Array(1., dtype=float32)
    """
    return jnp.where(has_nan(b), jnp.nan, safe_divide(_intersection(a, b), box_area(a)))


@compiled
def giou(a: Float[Array, "*#batch 4"], b: Float[Array, "*#batch 4"]) -> Float[Array, " *batch"]:
    """Generalised IoU (Rezatofighi et al. 2019): IoU − (hull − union) / hull, in −1..1.

    The hull is the smallest box that holds both.
    """
    width, height = _hull(a, b)
    return iou(a, b) - safe_divide(width * height - _union(a, b), width * height)


@compiled
def diou(a: Float[Array, "*#batch 4"], b: Float[Array, "*#batch 4"]) -> Float[Array, " *batch"]:
    """Distance IoU (Zheng et al. 2020): IoU − (distance between centres / diagonal of the hull)², in −1..1."""
    (ax, ay), (bx, by) = centres(a), centres(b)
    width, height = _hull(a, b)
    return iou(a, b) - safe_divide((ax - bx) ** 2 + (ay - by) ** 2, width**2 + height**2)


@compiled
def ciou(a: Float[Array, "*#batch 4"], b: Float[Array, "*#batch 4"]) -> Float[Array, " *batch"]:
    """Complete IoU (Zheng et al. 2020): DIoU − αv.

    v = (4 / π²)·(atan(w_a / h_a) − atan(w_b / h_b))² compares the shapes, and α = v / (1 − IoU + v) is held
    constant in the gradient.
    """
    v = 4 / math.pi**2 * (_slant(a) - _slant(b)) ** 2
    alpha = jax.lax.stop_gradient(safe_divide(v, extent(iou(a, b), jnp.ones_like(v)) + v))
    return diou(a, b) - alpha * v


@compiled
def iou_matrix(
    a: Float[Array, "*#batch A 4"], b: Float[Array, "*#batch B 4"], *, overlap: Overlap = iou
) -> Float[Array, "*batch A B"]:
    """Every box of `a` against every box of `b`.

    Args:
        a: `[..., A, 4]`.
        b: `[..., B, 4]`.
        overlap: `iou`, `giou`, `diou`, `ciou`, `ioa`, or any elementwise function that broadcasts.

    >>> jaxdet.iou_matrix(jnp.array([[0, 0, 2, 2]]), jnp.array([[0, 0, 2, 1], [3, 0, 5, 2]]))
    Array([[0.5, 0. ]], dtype=float32)
    """
    return overlap(a[..., :, None, :], b[..., None, :, :])


@jax.custom_jvp
def _larger(a: Array, b: Array) -> Array:
    """`jnp.maximum` in one CPU instruction, for the price of dropping a NaN in `b`. The areas carry that NaN."""
    return jnp.where(a < b, b, a)


@jax.custom_jvp
def _smaller(a: Array, b: Array) -> Array:
    return jnp.where(a > b, b, a)


# On a tie these share the gradient evenly, which makes a perfect box a stationary point.
_larger.defjvp(lambda primals, tangents: jax.jvp(jnp.maximum, primals, tangents))
_smaller.defjvp(lambda primals, tangents: jax.jvp(jnp.minimum, primals, tangents))


def _intersection(a: Array, b: Array) -> Array:
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = corners(a), corners(b)
    return extent(_larger(ax1, bx1), _smaller(ax2, bx2)) * extent(_larger(ay1, by1), _smaller(ay2, by2))


def _union(a: Array, b: Array) -> Array:
    return box_area(a) + box_area(b) - _intersection(a, b)


def _hull(a: Array, b: Array) -> tuple[Array, Array]:
    """The sides of the smallest box round all the corners, so that it holds an inverted box too."""
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = corners(a), corners(b)

    def span(a1: Array, a2: Array, b1: Array, b2: Array) -> Array:
        return _larger(_larger(a1, a2), _larger(b1, b2)) - _smaller(_smaller(a1, a2), _smaller(b1, b2))

    return span(ax1, ax2, bx1, bx2), span(ay1, ay2, by1, by2)


def _slant(boxes: Array) -> Array:
    """atan(w / h) − π/4, by way of half that angle, whose tangent is at most 0.42. A point has w / h = 0."""
    width, height = sides(boxes)
    tangent = 2 * safe_divide(width, width + height) - 1
    return 2 * odd_series(tangent / (1 + jnp.sqrt(1 + tangent**2)), -1, 0.76)
