"""Keeping a huge cost from swallowing the others, even in float64."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array


class Magnitudes(NamedTuple):
    """The largest size among some finite costs, and the largest under it, as bits: those order as the sizes do."""

    first: Array
    second: Array

    @classmethod
    def of(cls, costs: Array) -> "Magnitudes":
        sizes = jnp.where(costs < jnp.inf, abs(costs), 0).view(f"int{8 * costs.itemsize}")
        return cls(first := sizes.max(), jnp.where(sizes < first, sizes, 0).max())

    def swamped_by(self, size: Array) -> Array:
        """Whether sums with the largest, or with a number of this size, would cost the others digits that matter."""
        first, second = self._sizes()
        return jnp.maximum(first, size) > second * 2**16

    def ceiling(self, rows: int) -> Array:
        """A size to clip the costs at, in float64. The largest still outweighs any sum of the others."""
        first, second = self._sizes()
        return jnp.where(second > 0, jnp.minimum(first, second * (2 * rows + 2)), 1)

    def _sizes(self) -> list[Array]:
        return [bits.view(f"float{8 * bits.itemsize}").astype(jnp.float64) for bits in self]
