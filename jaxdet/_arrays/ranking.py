"""The k largest of an array, for a k that depends on the data."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.loops import tied
from jaxdet._arrays.numerics import count, indices


def largest(values: Float[Array, " n"], eligible: Bool[Array, " n"], k: Int[Array, ""]) -> Bool[Array, " n"]:
    """A mask of exactly the `k` largest eligible values, or of all if they are fewer. Ties go to the lower index.

    It finds the k-th value a bit at a time, which on a CPU is many times faster than sorting.
    """
    keys = jnp.where(eligible, _ordered_bits(values), 0)
    kth = _greatest(lambda bound: count(keys >= bound) >= k, keys.dtype, 8 * keys.itemsize, keys)
    above, level = keys > kth, eligible & (keys == kth)
    spare, place = k - count(above), indices(len(keys))
    end = _greatest(lambda end: count(level & (place < end)) <= spare, jnp.int32, len(keys).bit_length(), keys)
    return above | (level & (place < end))


def _ordered_bits(values: Array) -> Array:
    """Unsigned integers in the floats' order, all above 0."""
    unsigned = jnp.dtype(f"uint{8 * values.itemsize}")
    bits, sign = jnp.abs(values).view(unsigned), unsigned.type(1 << (8 * values.itemsize - 1))
    return jnp.where(values < 0, sign - bits, sign + bits)


def _greatest(holds: Callable[[Array], Array], dtype: Any, bits: int, data: Array) -> Array:
    """The greatest number of so many bits for which `holds`, which is true up to some number and false after it."""

    def try_bit(found: Array, bit: Array) -> tuple[Array, None]:
        return jnp.where(holds(found | bit), found | bit, found), None

    powers = jnp.array([1 << bit for bit in reversed(range(bits))], dtype)
    return jax.lax.scan(try_bit, tied(jnp.zeros((), dtype), data), powers)[0]
