"""Weighted sums of a table's rows, with a gradient that needs no more memory than they do."""

import jax
from jaxtyping import Array, Float, Int, Num

from jaxdet._arrays.batching import per_image, take
from jaxdet._arrays.numerics import add_up

_UNROLLED_TAPS = 16


@jax.custom_jvp
def weighted_rows(
    table: Float[Array, "pixels D"], index: Int[Array, "R taps h w"], weight: Float[Array, "R taps h w"]
) -> Float[Array, "R h w D"]:
    """The sum over the taps of `weight · table[index]`."""
    return _fused(table, index, weight)


def _fused(table: Num[Array, "pixels D"], index: Array, weight: Array) -> Array:
    """One kernel that writes each result once. Its own gradient would hold a copy of the result for every tap."""
    if index.shape[1] > _UNROLLED_TAPS:
        return _box_by_box(table, index, weight)
    taps = range(index.shape[1])
    return add_up(take(table, index[:, tap]).astype(weight.dtype) * weight[:, tap, ..., None] for tap in taps)


def _box_by_box(table: Array, index: Array, weight: Array) -> Array:
    """The same sum. On a CPU its gradient scatters one box at a time, from the cache."""

    def one_box(table: Array, index: Array, weight: Array) -> Array:
        return (take(table, index).astype(weight.dtype) * weight[..., None]).sum(0)

    return per_image(one_box, 1, table[None], index, weight, loops=True)


weighted_rows.defjvps(
    lambda tangent, _, table, index, weight: _box_by_box(tangent.astype(weight.dtype), index, weight),
    None,
    lambda tangent, _, table, index, weight: _fused(table, index, tangent),
)
