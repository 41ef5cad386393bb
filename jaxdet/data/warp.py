"""One image, or its masks, read at a point for each new pixel. Pixel i covers i..i+1, and beyond the edge all is 0."""

import itertools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Num

from jaxdet._arrays.batching import take
from jaxdet._arrays.numerics import add_up, masked, tent

Places = Float[Array, "h w"]


def bilinear(image: Num[Array, "H W D"], x: Places, y: Places, wanted: Bool[Array, "h w"]) -> Float[Array, "h w D"]:
    """Linear between the four nearest pixels."""
    table = jax.lax.collapse(jax.lax.optimization_barrier(image), 0, 2)  # Or XLA makes it anew for each of the four.
    x, y = x - 0.5, y - 0.5

    def share(across: int, down: int) -> Array:
        column, row = jnp.floor(x) + across, jnp.floor(y) + down
        index, inside = _pixel(column, row, image.shape[:2])
        return take(table, index).astype(x.dtype) * masked(tent(x - column) * tent(y - row), inside & wanted)[..., None]

    return add_up(itertools.starmap(share, itertools.product((0, 1), repeat=2)))


def nearest(masks: Bool[Array, "M H W"], x: Places, y: Places, wanted: Bool[Array, "h w"]) -> Bool[Array, "M h w"]:
    """The pixel that holds the point."""
    index, inside = _pixel(jnp.floor(x), jnp.floor(y), masks.shape[1:])
    return jax.lax.collapse(masks, 1).take(index, 1, mode="clip") & (inside & wanted)[None]


def _pixel(column: Places, row: Places, size: tuple[int, ...]) -> tuple[Array, Array]:
    """Its number, and whether there is such a pixel."""
    inside = (column >= 0) & (column < size[1]) & (row >= 0) & (row < size[0])
    return row.astype(jnp.int32) * size[1] + column.astype(jnp.int32), inside
