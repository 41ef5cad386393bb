"""Overlaps that compare boxes as the Gaussians that have their centres and axes.

Each is 1 for equal boxes and falls smoothly towards 0, so unlike the IoU it has a gradient where boxes are apart. A
square is a round Gaussian, so none of them sees a square's angle. Upright boxes count as being at an angle of 0.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet._arrays.compiled import compiled
from jaxdet.boxes.frames import Frame
from jaxdet.boxes.geometry import AnyBox, frame

_THINNEST = 1e-4  # A side counts as at least this share of the pair's longest, so that no variance is 0.


@compiled
def probiou(a: AnyBox, b: AnyBox) -> Float[Array, " *batch"]:
    """ProbIoU (Murrugarra-Llerena et al. 2024): `1 − √(1 − exp(−B))`, for the Bhattacharyya distance B.

    A side s has the variance s² / 12.

    Args:
        a: `[..., 4]`, or rotated.
        b: the same. The two broadcast.

    >>> box = jaxdet.RotatedBoxes([0, 0, 4, 2, 0.5])
    >>> float(jaxdet.probiou(box, box))
    1.0
    """
    (p, q), (r, s), seen, back, _ = _gaussians(a, b, 12**-0.5)
    mismatch = (p * q - r * s) ** 2 + ((p * s - r * q) * seen.cos) ** 2 + ((p * r - q * s) * seen.sin) ** 2
    equal = 4 * p * q * r * s  # With the mismatch, it makes det(Σa + Σb).
    apart = (q * seen.x) ** 2 + (p * seen.y) ** 2 + (s * back.x) ** 2 + (r * back.y) ** 2
    distance = apart / (4 * (equal + mismatch)) + jnp.log1p(mismatch / equal) / 2
    return 1 - _root(-jnp.expm1(-distance))


@compiled
def gwd_overlap(a: AnyBox, b: AnyBox) -> Float[Array, " *batch"]:
    """`1 / (1 + ln(1 + d²))`, for the Wasserstein distance d (Yang et al. 2021). One less this is the GWD loss.

    A side s has the variance s² / 4. The distance is in the boxes' unit, so this overlap alone depends on that.

    Args:
        a: `[..., 4]`, or rotated.
        b: the same. The two broadcast.
    """
    (p, q), (r, s), seen, _, unit = _gaussians(a, b, 1 / 2)
    # Tr(Σa + Σb − 2·(Σa^½ Σb Σa^½)^½) is the difference of `both` and 2·√`mixed`. As a quotient it cancels nothing.
    both = p**2 + q**2 + r**2 + s**2
    aligned, crossed = (p * r + q * s) ** 2, (p * s + q * r) ** 2
    mixed = aligned * seen.cos**2 + crossed * seen.sin**2
    excess = seen.cos**2 * ((p - r) ** 2 + (q - s) ** 2) * ((p + r) ** 2 + (q + s) ** 2)
    excess += seen.sin**2 * ((p - s) ** 2 + (q - r) ** 2) * ((p + s) ** 2 + (q + r) ** 2)
    return _overlap(unit**2 * (seen.x**2 + seen.y**2 + excess / (both + 2 * jnp.sqrt(mixed))))


@compiled
def kld_overlap(a: AnyBox, b: AnyBox) -> Float[Array, " *batch"]:
    """`1 / (1 + ln(1 + D))`, for the Kullback–Leibler divergence D(a ‖ b) (Yang et al. 2021).

    One less this is the KLD loss, with the prediction as `a`. A side s has the variance s² / 4.

    Args:
        a: `[..., 4]`, or rotated.
        b: the same. The two broadcast.
    """
    (p, q), (r, s), seen, back, _ = _gaussians(a, b, 1 / 2)
    trace = seen.cos**2 * ((p / r) ** 2 + (q / s) ** 2) + seen.sin**2 * ((p / s) ** 2 + (q / r) ** 2)
    divergence = ((back.x / r) ** 2 + (back.y / s) ** 2 + trace - 2) / 2 + jnp.log(r / p) + jnp.log(s / q)
    return _overlap(jnp.maximum(divergence, 0))


def _gaussians(
    a: AnyBox, b: AnyBox, per_side: float
) -> tuple[tuple[Array, ...], tuple[Array, ...], Frame, Frame, Array]:
    """Each one's deviations along its axes, each as the other sees it, and the unit, in which no power overflows."""
    first, second = frame(a), frame(b)
    seen, back = first.seen(second), second.seen(first)
    longest = jnp.maximum(jnp.maximum(first.width, first.height), jnp.maximum(second.width, second.height))
    unit = jax.lax.stop_gradient(jnp.maximum(longest, _THINNEST * (abs(seen.x) + abs(seen.y))))
    unit = jnp.where(unit == 0, 1, unit)
    scale = 1 / unit
    p, q, r, s = (per_side * jnp.maximum(side * scale, _THINNEST) for side in (*first[2:4], *second[2:4]))
    seen, back = (own._replace(x=own.x * scale, y=own.y * scale) for own in (seen, back))
    return (p, q), (r, s), seen, back, unit


def _overlap(distance: Array) -> Array:
    return 1 / (1 + jnp.log1p(distance))


def _root(values: Array) -> Array:
    """With a slope of 0 at 0."""
    return jnp.where(values == 0, 0, jnp.sqrt(jnp.where(values == 0, 1, values)))
