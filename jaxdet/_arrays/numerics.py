"""Arithmetic whose values and gradients stay finite."""

import functools
import itertools
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Int

from jaxdet._arrays.platform import by_platform, scheduled
from jaxdet._arrays.wrapper import Wrapper


def safe_divide(numerator: Array, denominator: Array) -> Array:
    """The quotient, for a numerator that is 0 wherever the denominator is: 0 / 0 gives 0, with no epsilon."""
    return numerator / jnp.where(denominator == 0, 1, denominator)


@jax.custom_jvp
@scheduled
def exact_divide(numerator: Array, denominator: Array) -> Array:
    """`safe_divide`, correctly rounded on every device, for a quotient that a threshold or a tie will be decided on."""
    return by_platform(cpu=safe_divide, accelerator=corrected_divide)(numerator, denominator)


exact_divide.defjvp(lambda pair, tangents: (exact_divide(*pair), jax.jvp(safe_divide, pair, tangents)[1]))


def corrected_divide(numerator: Array, denominator: Array) -> Array:
    """An accelerator's quotient may be an ulp or two off, so the exact remainder is divided too, and added."""
    guess, remainder = safe_divide(numerator, denominator), numerator
    for a, b in itertools.product(_halves(guess), _halves(denominator)):
        remainder -= a * b
    return guess + masked(safe_divide(remainder, denominator), jnp.isfinite(remainder))


def _halves(values: Array) -> tuple[Array, Array]:
    """Two parts with half of the digits each, whose products are exact."""
    dropped = jnp.finfo(values.dtype).nmant // 2 + 1
    high = (values.view(f"int{8 * values.itemsize}") >> dropped << dropped).view(values.dtype)
    return high, values - high


def nan_where(unsound: Bool[Array, "..."], dtype: DTypeLike) -> Array:
    """NaN there and 0 elsewhere. It holds no NaN constant, which `jax_debug_nans` would stop at."""
    return jnp.where(unsound, jnp.int32(0x7FC00000), 0).view(jnp.float32).astype(dtype)


def at_least_float32(values: Array) -> Array:
    """Floats of an `Uncast` argument, widened for arithmetic."""
    return values if values.dtype == jnp.float64 else values.astype(jnp.float32)


def masked(values: Any, mask: Bool[Array, "..."] | None, fill: float = 0) -> Any:
    """`values` with `fill` under a false mask, which covers their leading axes.

    Apply it to inputs: masking the output of a root, log or division leaves NaN in the gradient.
    """
    if mask is None:
        return values
    if isinstance(values, Wrapper):
        return values.replace(array=masked(values.array, mask, fill))
    return jnp.where(jnp.expand_dims(mask, range(mask.ndim, values.ndim)), values, jnp.asarray(fill, values.dtype))


def count(mask: Bool[Array, "*batch n"]) -> Int[Array, " *batch"]:
    """How many are true along the last axis."""
    return mask.astype(jnp.int32).sum(-1, dtype=jnp.int32)


def indices(n: int) -> Int[Array, " n"]:
    """0..n-1, in int32 under `jax_enable_x64` too."""
    return jnp.arange(n, dtype=jnp.int32)


def is_label(labels: Int[Array, " *batch"], classes: int) -> Bool[Array, "*batch classes"]:
    """`class == label`. It fuses into whatever reads it, and so takes no memory."""
    return labels[..., None] == jnp.expand_dims(indices(classes), range(labels.ndim))


def tent(distance: Array) -> Array:
    """The weight, in linear interpolation, of a pixel so far away."""
    return jnp.maximum(1 - abs(distance), 0)


def add_up(arrays: Iterable[Array]) -> Array:
    """The elementwise sum of one array or more."""
    return functools.reduce(jnp.add, arrays)


def packed(slots: Array, values: Array, mask: Bool[Array, " n"], start: Array | int = 0) -> Array:
    """`slots` with the values under `mask` written one after another from `start`, as far as they fit."""
    places = masked(start + jnp.cumsum(mask.astype(jnp.int32), dtype=jnp.int32) - 1, mask, len(slots))
    return slots.at[places].set(values, mode="drop")


def true_first(mask: Bool[Array, " n"]) -> Int[Array, " n"]:
    """The indices of the true entries, in order, and then zeros."""
    return packed(jnp.zeros(len(mask), jnp.int32), indices(len(mask)), mask)


def ordered_bits(values: Array) -> Array:
    """Floats as integers in the same order. Applied to those integers, it gives the floats' bits back."""
    bits = values.view(f"int{8 * values.itemsize}")
    return jnp.where(bits < 0, bits ^ jnp.iinfo(bits.dtype).max, bits)
