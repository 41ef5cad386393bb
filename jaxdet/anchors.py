"""Anchor generators."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet.boxes.geometry import per_corner
from jaxdet.structures.candidates import Anchors


@compiled
def grid_cells(
    image_size: tuple[float, ...] | Float[Array, "*#batch 2"], grid_size: tuple[int, int], *, per_cell: int = 1
) -> Anchors:
    """The cells of a `(rows, columns)` grid laid over the image, each `per_cell` times.

    The stride of a cell that is not square is the root of its area.

    >>> jaxdet.grid_cells((8, 16), (1, 2)).boxes
    Array([[ 0.,  0.,  8.,  8.],
           [ 8.,  0., 16.,  8.]], dtype=float32)
    """
    check_at_least(0, grid_size=grid_size)
    check_at_least(1, per_cell=per_cell)
    size = jnp.asarray(image_size)
    cell = size / jnp.expand_dims(jnp.array(grid_size, size.dtype), range(size.ndim - 1))
    row, column, _ = np.indices((*grid_size, per_cell)).reshape(3, -1)
    unit = jnp.asarray(np.stack([column, row, column + 1, row + 1], axis=-1), size.dtype)
    boxes = jnp.expand_dims(unit, range(size.ndim - 1)) * per_corner(cell)
    strides = jnp.sqrt(cell[..., :1] * cell[..., 1:]) + jnp.zeros_like(boxes[..., 0])
    return Anchors(boxes, strides=strides, level_sizes=(len(unit),), grid_sizes=(grid_size,))
