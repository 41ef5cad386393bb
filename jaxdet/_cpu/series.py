"""The arctangent that CIoU needs at every candidate, and the logarithm that a cross-entropy needs at every logit."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.polynomial import Chebyshev, Polynomial

from jaxdet._arrays.numerics import safe_divide
from jaxdet._arrays.platform import by_platform, scheduled

_LOG1P_OVER_X = Chebyshev.interpolate(lambda x: np.log1p(x) / x, 9, (0, 1)).convert(kind=Polynomial)


@scheduled
def log1p_of_fraction(x: Array) -> Array:
    """log(1 + x) for x in 0..1.

    On a CPU a polynomial is as exact in float32, and makes RetinaNet's loss and gradient 1.3 times as fast.
    """
    if by_platform(cpu=x.dtype != jnp.float32, accelerator=True):
        return jnp.log1p(x)
    series = jnp.zeros_like(x)
    for term in reversed(_LOG1P_OVER_X.coef.tolist()):
        series = (series + term) * x
    return series


@jax.custom_jvp
@scheduled
def slant(width: Array, height: Array) -> Array:
    """atan(width / height), which is 0 for a point.

    On a CPU a series vectorises where `arctan2` does not, and makes `ciou` 4 times as fast.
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
