"""The k largest of an array. Ties go to the lower index."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.batching import take
from jaxdet._arrays.loops import varying_as
from jaxdet._arrays.numerics import count, indices, ordered_bits
from jaxdet._arrays.platform import by_platform

_SELECTED_AT_ONCE = 16  # For a larger k, an accelerator sorts the whole row.
_QUICK_TO_SORT = 8192


def ranking_key(scores: Array, eligible: Array) -> Array:
    """Scores for `top_k`: -inf means ineligible and nothing else, and the two zeros tie."""
    scores = jnp.where(scores == 0, 0, jnp.where(scores == -jnp.inf, jnp.finfo(scores.dtype).min, scores))
    return jnp.where(eligible, scores, -jnp.inf)


def max_with_index(values: Array, index: Int[Array, "..."], axis: int = 0) -> tuple[Array, Array]:
    """The largest value along an axis, and the lowest `index` that goes with it.

    It is one reduction, so what feeds it is computed once and never stored. No value may be NaN.
    """

    def better(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
        first = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
        return jax.lax.select(first, a[0], b[0]), jax.lax.select(first, a[1], b[1])

    operands = varying_as(tuple(jnp.broadcast_arrays(values, index)), (values, index))
    start = np.array(-np.inf, values.dtype), np.int32(np.iinfo(np.int32).max)
    return jax.lax.reduce(operands, start, better, (axis,))


def top_k(keys: Float[Array, " n"], k: int) -> tuple[Float[Array, " k"], Int[Array, " k"]]:
    """The best keys, best first, and their places.

    They lie in the k best whole tiles or in the remainder, so no others are ranked.
    """
    if (tile := _tile(len(keys), k)) > 1:
        whole = len(keys) - len(keys) % tile
        tiles = keys[:whole].reshape(-1, tile)
        chosen = jnp.sort(top_k(tiles.max(1), k)[1], stable=False)
        best, places = top_k(jnp.concatenate([take(tiles, chosen).ravel(), keys[whole:]]), k)
        return best, take(jnp.append(chosen, len(tiles)), places // tile) * tile + places % tile
    # A barrier keeps XLA from turning this into a full sort. One round both results crashes its partitioner.
    best, places = map(jax.lax.optimization_barrier, jax.lax.top_k(keys, k))
    return best, places


def _tile(n: int, k: int) -> int:
    on_cpu = 32 if 0 < 5 * k * 32 < n else 1
    sorts_much = k > _SELECTED_AT_ONCE and n > _QUICK_TO_SORT
    return by_platform(cpu=on_cpu, accelerator=math.isqrt(n // k) if sorts_much else 1)


def largest(values: Float[Array, " n"], eligible: Bool[Array, " n"], k: Int[Array, ""]) -> Bool[Array, " n"]:
    """A mask of exactly the `k` largest eligible values, as in `best_k` but for a `k` that depends on the data.

    It finds the k-th value a digit at a time, and sorts nothing.
    """
    unsigned = jnp.dtype(f"uint{8 * values.itemsize}")
    sign = unsigned.type(1 << (8 * values.itemsize - 1))
    keys = jax.lax.optimization_barrier(ordered_bits(ranking_key(values, eligible)).view(unsigned) ^ sign)
    kth = _greatest(lambda bound: count(keys >= bound) >= k, unsigned, 8 * keys.itemsize, keys)
    above, level = keys > kth, eligible & (keys == kth)
    spare, place = k - count(above), indices(len(keys))
    end = _greatest(lambda end: count(level & (place < end)) <= spare, jnp.int32, len(keys).bit_length(), keys)
    return above | (level & (place < end))


def _greatest(holds: Callable[[Array], Array], dtype: Any, bits: int, data: Array) -> Array:
    """The greatest number of so many bits for which `holds`, which is true up to some number and false after it."""
    width = by_platform(cpu=1, accelerator=4)

    def next_digit(found: Array, digits: Array) -> tuple[Array, None]:
        return jnp.where(jax.vmap(holds)(found | digits), found | digits, found).max(), None

    digits = [[digit << shift for digit in range(1, 1 << width)] for shift in reversed(range(0, bits, width))]
    start = varying_as(jnp.zeros((), dtype), data)
    return jax.lax.scan(next_digit, start, jnp.array(digits, dtype))[0] if digits else start
