"""Arithmetic whose values and gradients stay finite."""

import functools
import math
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped


def safe_divide(numerator: Array, denominator: Array) -> Array:
    """The quotient, for a numerator that is 0 wherever the denominator is: 0 / 0 gives 0, with no epsilon."""
    return numerator / jnp.where(denominator == 0, 1, denominator)


def safe_sqrt(values: Array) -> Array:
    """The root, with a gradient of 0 at 0."""
    return jnp.where(values == 0, 0, jnp.sqrt(jnp.where(values == 0, 1, values)))


@jax.custom_jvp
def larger(a: Array, b: Array) -> Array:
    """`jnp.maximum` in one CPU instruction, for the price of dropping a NaN in `b`."""
    return jnp.where(a < b, b, a)


@jax.custom_jvp
def smaller(a: Array, b: Array) -> Array:
    """`jnp.minimum`, likewise."""
    return jnp.where(a > b, b, a)


def _chosen(first: Array, second: Array, tangents: tuple[Array, Array]) -> Array:
    """A tie shares the gradient evenly, which makes a perfect box a stationary point. JAX's own rule divides."""
    share = jnp.where(first, 1, jnp.where(second, 0, jnp.asarray(0.5, jnp.result_type(*tangents))))
    return share * tangents[0] + (1 - share) * tangents[1]


larger.defjvp(lambda pair, tangents: (larger(*pair), _chosen(pair[0] > pair[1], pair[0] < pair[1], tangents)))
smaller.defjvp(lambda pair, tangents: (smaller(*pair), _chosen(pair[0] < pair[1], pair[0] > pair[1], tangents)))


def stored(values: Array) -> Array:
    """`values`, computed once; and so is their gradient.

    XLA would otherwise fuse all that leads up to a value for each row into the kernel that spreads it over the row's
    columns, where it is not vectorised. It does not do so with a division, here by ones that it cannot see to be ones.
    """
    places = (jax.lax.broadcasted_iota(values.dtype, values.shape, axis) for axis in range(values.ndim))
    return values / jnp.minimum(sum(places) + 1, 1)


def masked(values: Shaped[Array, "..."], mask: Bool[Array, "..."] | None, fill: float = 0) -> Shaped[Array, "..."]:
    """`values` with `fill` under a false mask, which covers their leading axes.

    Apply it to inputs: masking the output of a root, log or division leaves NaN in the gradient.
    """
    if mask is None:
        return values
    return jnp.where(jnp.expand_dims(mask, range(mask.ndim, values.ndim)), values, jnp.asarray(fill, values.dtype))


def count(mask: Bool[Array, "*batch n"]) -> Int[Array, " *batch"]:
    """How many are true along the last axis."""
    return mask.astype(jnp.int32).sum(-1, dtype=jnp.int32)


def indices(n: int) -> Int[Array, " n"]:
    """0..n-1, in int32 under `jax_enable_x64` too."""
    return jnp.arange(n, dtype=jnp.int32)


def one_hot(labels: Int[Array, " *batch"], classes: int) -> Bool[Array, "*batch classes"]:
    """`class == label`. It fuses into whatever reads it, and so takes no memory."""
    return labels[..., None] == jnp.expand_dims(indices(classes), range(labels.ndim))


def total(arrays: Iterable[Array]) -> Array:
    """The elementwise sum of one array or more."""
    return functools.reduce(jnp.add, arrays)


def reduce(operation: Any, values: Array, axis: int, identity: float) -> Array:
    """`operation.reduce`. A short axis is unrolled, so that it fuses with its neighbours and vectorises across."""
    if 0 < values.shape[axis] <= 8:
        return functools.reduce(operation, jnp.unstack(values, axis=axis))
    return operation.reduce(values, axis, initial=identity)


def argmax(values: Float[Array, "..."], axis: int = -1) -> Int[Array, "..."]:
    """The first index of the largest value; 0 if there is a NaN. On a CPU this far outruns `jnp.argmax`."""
    axis %= values.ndim
    size = values.shape[axis]
    place = jnp.expand_dims(indices(size), [other for other in range(values.ndim) if other != axis])
    is_best = values == jnp.expand_dims(reduce(jnp.maximum, values, axis, -jnp.inf), axis)
    first = reduce(jnp.minimum, jnp.where(is_best, place, size), axis, size)
    return jnp.where(first == size, 0, first)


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


def odd_series(x: Array, sign: int, digits_per_term: float) -> Array:
    """x ± x³/3 + x⁵/5 ± ...: atanh for a `sign` of 1 and atan for -1, to the full precision of small `x`.

    Unlike XLA's own `atan2` and `log1p`, it vectorises well on a CPU, and is several times as fast.
    """
    terms, square = math.ceil((jnp.finfo(x.dtype).precision + 1) / digits_per_term), sign * x**2
    rest = jnp.zeros_like(x)
    for k in reversed(range(terms)):
        rest = rest * square + 1 / (2 * k + 1)
    return x * rest
