"""The IoU family.

Each function compares boxes elementwise and broadcasts. None uses an epsilon, so the result does not depend on
the unit; 0 / 0 is 0. On upright boxes `iou` and `ioa` round alike on every device, so a threshold decides alike too.

All but `ciou` take `RotatedBoxes`, on either side or on both.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import exact_divide, safe_divide
from jaxdet._cpu.corners import common_part
from jaxdet._cpu.series import slant
from jaxdet.boxes.frames import Frame
from jaxdet.boxes.geometry import AnyBox, Corners, area, centres, corners, extent, frame, is_rotated, sides
from jaxdet.boxes.intersection import intersection
from jaxdet.boxes.rotated import RotatedBoxes

Overlap = Callable[[Any, Any], Array]
"""Any elementwise comparison of boxes."""


@compiled
def iou(a: AnyBox, b: AnyBox) -> Float[Array, " *batch"]:
    """Intersection over union, in 0..1.

    Args:
        a: `[..., 4]`, or rotated.
        b: the same. The two broadcast.

    >>> jaxdet.iou(jnp.array([0, 0, 2, 2]), jnp.array([0, 0, 2, 1]))
    Array(0.5, dtype=float32)
    """
    return _iou(*_apart(a, b))


@compiled
def ioa(a: AnyBox, b: AnyBox) -> Float[Array, " *batch"]:
    """Intersection over the area of `a`: the share of `a` that lies inside `b`.

    Args:
        a: `[..., 4]`, or rotated.
        b: the same. The two broadcast.

    >>> jaxdet.ioa(jnp.array([0, 0, 2, 1]), jnp.array([0, 0, 2, 2]))
    Array(1., dtype=float32)
    """
    part, whole = _apart(a, b)
    return exact_divide(_intersection(part, whole), area(part))


@compiled
def giou(a: AnyBox, b: AnyBox) -> Float[Array, " *batch"]:
    """Generalised IoU (Rezatofighi et al. 2019): IoU − (hull − union) / hull, in −1..1.

    The hull is the smallest box that holds both. For rotated boxes it lies along the one or the other.

    Args:
        a: `[..., 4]`, or rotated.
        b: the same. The two broadcast.
    """
    pair = _apart(a, b)
    hull = _least_hull(*pair, lambda width, height: width * height)
    return _iou(*pair) - safe_divide(hull - _union(*pair, _intersection(*pair)), hull)


@compiled
def diou(a: AnyBox, b: AnyBox) -> Float[Array, " *batch"]:
    """Distance IoU (Zheng et al. 2020): IoU − (distance between centres / diagonal of the hull)², in −1..1.

    Args:
        a: `[..., 4]`, or rotated.
        b: the same. The two broadcast.
    """
    pair = _apart(a, b)
    return _iou(*pair) - _remoteness(*pair)


@compiled
def ciou(a: Float[Array, "*#batch 4"], b: Float[Array, "*#batch 4"]) -> Float[Array, " *batch"]:
    """Complete IoU (Zheng et al. 2020): DIoU − αv.

    v = (4 / π²)·(atan(w_a / h_a) − atan(w_b / h_b))² compares the shapes, and α = v / (1 − IoU + v) is held
    constant in the gradient.

    Args:
        a: `[..., 4]`.
        b: the same. The two broadcast.
    """
    pair = corners(a), corners(b)
    overlap, v = _iou(*pair), 4 / math.pi**2 * (slant(*sides(pair[0])) - slant(*sides(pair[1]))) ** 2
    alpha = jax.lax.stop_gradient(safe_divide(v, extent(overlap, jnp.ones_like(v)) + v))
    return overlap - _remoteness(*pair) - alpha * v


@compiled
def iou_matrix(
    a: Float[Array, "*#batch A 4"] | RotatedBoxes,
    b: Float[Array, "*#batch B 4"] | RotatedBoxes,
    *,
    overlap: Overlap = iou,
) -> Float[Array, "*batch A B"]:
    """Every box of `a` against every box of `b`.

    Args:
        a: `[..., A, 4]`, or rotated.
        b: `[..., B, 4]`, or rotated.
        overlap: `iou`, `giou`, `diou`, `ciou`, `ioa`, or any elementwise function that broadcasts.

    >>> jaxdet.iou_matrix(jnp.array([[0, 0, 2, 2]]), jnp.array([[0, 0, 2, 1], [3, 0, 5, 2]]))
    Array([[0.5, 0. ]], dtype=float32)
    """
    return overlap(a[..., :, None, :], b[..., None, :, :])


def _apart(a: AnyBox, b: AnyBox) -> tuple[Corners, Corners]:
    """Both as corners or, if either is rotated, both as frames."""
    return (frame(a), frame(b)) if is_rotated(a, b) else (corners(a), corners(b))


def _iou(a: Corners, b: Corners) -> Array:
    return exact_divide(shared := _intersection(a, b), _union(a, b, shared))


def _intersection(a: Corners, b: Corners) -> Array:
    return intersection(a, b) if is_rotated(a) else area(common_part(a, b))


def _union(a: Corners, b: Corners, shared: Array) -> Array:
    """A compiler may fuse a product into a sum, and round less, in one kernel and not in another. `abs` prevents it."""
    return abs(area(a)) + abs(area(b)) - abs(shared)


def _hull(a: Corners, b: Corners) -> tuple[Array, Array]:
    """The sides of the smallest box round all the corners, so that it holds an inverted box too."""

    def span(a1: Array, a2: Array, b1: Array, b2: Array) -> Array:
        high = jnp.maximum(jnp.maximum(a1, a2), jnp.maximum(b1, b2))
        return high - jnp.minimum(jnp.minimum(a1, a2), jnp.minimum(b1, b2))

    return span(*a[::2], *b[::2]), span(*a[1::2], *b[1::2])


def _least_hull(a: Corners, b: Corners, measure: Callable[[Array, Array], Array]) -> Array:
    """The measure of the hull's sides. Rotated boxes have a hull along each of them, and the lesser counts."""

    def along(own: Frame, other: Frame) -> Array:
        seen, x, y = own.seen(other), own.width / 2, own.height / 2
        across, down = seen.reach
        return measure(*_hull((-x, -y, x, y), (seen.x - across, seen.y - down, seen.x + across, seen.y + down)))

    if isinstance(a, Frame) and isinstance(b, Frame):
        return jnp.minimum(along(a, b), along(b, a))
    return measure(*_hull(a, b))


def _remoteness(a: Corners, b: Corners) -> Array:
    (ax, ay), (bx, by) = centres(a), centres(b)
    return safe_divide((ax - bx) ** 2 + (ay - by) ** 2, _least_hull(a, b, lambda width, height: width**2 + height**2))
