"""A feature map cut into strips of rows, so that a positive works only on those that its object's box touches."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.batching import regrouped
from jaxdet._arrays.numerics import exact_divide, indices
from jaxdet.boxes.geometry import Corners, corners
from jaxdet.supervision.target import Target
from jaxdet.typing import ImageSize

_PIXELS = 1280  # In a strip, at most.


class Strips(NamedTuple):
    """A map's size, and how many rows a strip has. A pixel is in a box if its top left corner is, as in YOLO's code."""

    height: int
    width: int
    rows: int

    @classmethod
    def of(cls, features: Float[Array, "*batch h w D"]) -> "Strips":
        height, width = features.shape[-3:-1]
        fitting = (rows for rows in range(1, height + 1) if height % rows == 0 and rows * width <= _PIXELS)
        return cls(height, width, max(fitting, default=1))

    @property
    def number(self) -> int:
        return self.height // self.rows

    def cut(self, features: Float[Array, "*batch h w D"]) -> tuple[Array, Float[Array, "*batch strips pixels D"]]:
        """Each strip's first row, and its pixels."""
        pixels = regrouped(features, 3, self.number, self.rows * self.width, features.shape[-1])
        return jnp.expand_dims(self.rows * indices(self.number), range(features.ndim - 3)), pixels

    def touched(self, boxes: Float[Array, "*batch N 4"], image_size: ImageSize) -> Bool[Array, "*batch strips N"]:
        """Which boxes have a row in which strip. It errs on the side of yes, so that rounding loses no row."""
        _, y1, _, y2 = (side[..., None, :] for side in self._on_map(boxes, jnp.asarray(image_size)[..., None, :]))
        top = jnp.expand_dims(self.rows * jnp.arange(self.number, dtype=boxes.dtype)[:, None], range(boxes.ndim - 2))
        return (y1 < top + self.rows - 0.5) & (y2 > top - 0.01)

    def under(self, target: Target, top: Int[Array, ""]) -> tuple[Bool[Array, " pixels"], Float[Array, " pixels"]]:
        """Which pixels of a strip lie in the target's box, and its mask at their centres."""
        x1, y1, x2, y2 = self._on_map(target.box, target.image_size)
        rows, columns = top + indices(self.rows), indices(self.width)
        x, y = columns.astype(x1.dtype)[None], rows.astype(x1.dtype)[:, None]
        masks, slot = target._own_mask
        masks = masks if masks.shape[0] != 0 else jnp.zeros((1, *masks.shape[1:]), bool)

        def line(number: Array) -> Array:
            return masks.at[slot, number].get(mode="clip").astype(x1.dtype)

        covered = _at_centres(line, rows, self.height, masks.shape[1])
        if masks.shape[2] != self.width:
            covered = _at_centres(lambda number: covered[:, number], columns, self.width, masks.shape[2])
        return ((x1 <= x) & (x < x2) & (y1 <= y) & (y < y2)).ravel(), covered.ravel()

    def _on_map(self, boxes: Array, image_size: Array) -> Corners:
        x1, y1, x2, y2 = corners(boxes)
        down, across = (
            exact_divide(jnp.full_like(own, side), own)
            for side, own in zip(self[:2], jnp.unstack(image_size, axis=-1), strict=True)
        )
        return x1 * across, y1 * down, x2 * across, y2 * down


def _at_centres(read: Callable[[Array], Array], pixels: Array, size: int, mask_size: int) -> Array:
    """A mask along one axis, at the centres of a map's pixels. One on the border of two of its own takes their mean."""
    if size == mask_size:
        return read(pixels)
    return (
        read(((2 * pixels + 1) * mask_size - 1) // (2 * size)) + read((2 * pixels + 1) * mask_size // (2 * size))
    ) / 2
