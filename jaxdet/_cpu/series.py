"""The arctangent that CIoU needs at every candidate."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdet._arrays.numerics import safe_divide
from jaxdet._arrays.platform import by_platform, scheduled


@jax.custom_jvp
@scheduled
def slant(width: Array, height: Array) -> Array:
    """atan(width / height), which is 0 for a point.

    On a CPU a series vectorises where `arctan2` does not, and makes YOLOv8's matching TODO times as fast.
    """
    if by_platform(cpu=False, accelerator=True):
        return jnp.arctan2(width, height)
    tangent = 2 * safe_divide(width, width + height) - 1  # Of the angle less π/4.
    half = tangent / (1 + jnp.sqrt(1 + tangent**2))  # At most 0.42, so that each term gains 0.76 digits.
    series = jnp.zeros_like(half)
    for k in reversed(range(math.ceil((jnp.finfo(half.dtype).precision + 1) / 0.76))):
        series = 1 / (2 * k + 1) - series * half**2
    return math.pi / 4 + 2 * half * series


@slant.defjvp
def _slant_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    (width, height), (wider, higher) = primals, tangents
    return slant(width, height), safe_divide(height * wider - width * higher, width**2 + height**2)
