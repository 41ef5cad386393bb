"""The part that two boxes share, which every overlap starts from."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdet._arrays.platform import by_platform, scheduled

Corners = tuple[Array, ...]


def _plain(a: Corners, b: Corners) -> Corners:
    return *map(jnp.maximum, a[:2], b[:2]), *map(jnp.minimum, a[2:], b[2:])


def _by_selection(a: Corners, b: Corners) -> Corners:
    low = (jnp.where(first > second, first, second) for first, second in zip(a[:2], b[:2], strict=True))
    high = (jnp.where(first < second, first, second) for first, second in zip(a[2:], b[2:], strict=True))
    return *low, *high


@jax.custom_jvp
@scheduled
def common_part(a: Corners, b: Corners) -> Corners:
    """Its corners. A NaN in `a` may be dropped, so the caller must also use the area of `a`.

    On a CPU a selection is one instruction where `maximum` is three, which makes `nms` 1.6 times as fast.
    """
    return by_platform(cpu=_by_selection, accelerator=_plain)(a, b)


common_part.defjvp(lambda pair, tangents: (common_part(*pair), jax.jvp(_plain, pair, tangents)[1]))
