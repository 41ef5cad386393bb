"""The k largest of an array. Ties go to the lower index."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.batching import per_image, take
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.loops import tied
from jaxdet._arrays.numerics import count, indices, masked, ordered_bits
from jaxdet._arrays.platform import by_platform

_TILE = 32


def ranking_key(scores: Array, eligible: Array) -> Array:
    """Scores for `top_k`: -inf means ineligible and nothing else, and the two zeros tie."""
    scores = jnp.where(scores == 0, 0, jnp.where(scores == -jnp.inf, jnp.finfo(scores.dtype).min, scores))
    return jnp.where(eligible, scores, -jnp.inf)


def top_k(keys: Float[Array, " n"], k: int) -> tuple[Float[Array, " k"], Int[Array, " k"]]:
    """The best keys, best first, and their places.

    They lie in the k best whole tiles or in the remainder, so a CPU ranks no others.
    """
    if 0 < 5 * k * _TILE < len(keys) and by_platform(cpu=True, accelerator=False):
        whole = len(keys) - len(keys) % _TILE
        tiles = keys[:whole].reshape(-1, _TILE)
        chosen = jnp.sort(top_k(tiles.max(1), k)[1], stable=False)
        best, places = top_k(jnp.concatenate([take(tiles, chosen).ravel(), keys[whole:]]), k)
        return best, take(jnp.append(chosen, len(tiles)), places // _TILE) * _TILE + places % _TILE
    # A barrier keeps XLA from turning this into a full sort. One round both results crashes its partitioner.
    best, places = map(jax.lax.optimization_barrier, jax.lax.top_k(keys, k))
    return best, places


def largest(values: Float[Array, " n"], eligible: Bool[Array, " n"], k: Int[Array, ""]) -> Bool[Array, " n"]:
    """A mask of exactly the `k` largest eligible values, as in `best_k` but for a `k` that depends on the data.

    It finds the k-th value a bit at a time, which on a CPU is many times faster than sorting.
    """
    unsigned = jnp.dtype(f"uint{8 * values.itemsize}")
    sign = unsigned.type(1 << (8 * values.itemsize - 1))
    keys = ordered_bits(ranking_key(values, eligible)).view(unsigned) ^ sign
    kth = _greatest(lambda bound: count(keys >= bound) >= k, unsigned, 8 * keys.itemsize, keys)
    above, level = keys > kth, eligible & (keys == kth)
    spare, place = k - count(above), indices(len(keys))
    end = _greatest(lambda end: count(level & (place < end)) <= spare, jnp.int32, len(keys).bit_length(), keys)
    return above | (level & (place < end))


@compiled
def best_k(
    values: Float[Array, "*#batch N"], k: int, *, eligible: Bool[Array, "*#batch N"] | None = None
) -> Bool[Array, "*batch N"]:
    """A mask of the `k` largest eligible values, or of all if fewer. Ties go to the lower index, and NaN loses.

    >>> jaxdet.best_k(jnp.array([3, 9, 3, 5]), 2, eligible=jnp.array([True, True, True, False])).tolist()
    [True, True, False, False]
    """
    check_at_least(1, k=k)

    def one_image(keys: Array) -> Array:
        best, places = top_k(keys, min(k, len(keys)))
        return (keys > best[-1:]) | ((keys == best[-1:]) & (indices(len(keys)) <= places[-1:]) & (keys > -jnp.inf))

    keys = ranking_key(jax.lax.stop_gradient(values), masked(~jnp.isnan(values), eligible))
    return per_image(one_image, values.ndim - 1, keys)


def _greatest(holds: Callable[[Array], Array], dtype: Any, bits: int, data: Array) -> Array:
    """The greatest number of so many bits for which `holds`, which is true up to some number and false after it."""

    def try_bit(found: Array, bit: Array) -> tuple[Array, None]:
        return jnp.where(holds(found | bit), found | bit, found), None

    powers = jnp.array([1 << bit for bit in reversed(range(bits))], dtype)
    return jax.lax.scan(try_bit, tied(jnp.zeros((), dtype), data), powers)[0]
