"""Arithmetic whose values and gradients stay finite."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped


def safe_divide(numerator: Array, denominator: Array) -> Array:
    """The quotient, for a numerator that is 0 wherever the denominator is: 0 / 0 gives 0, with no epsilon."""
    return numerator / jnp.where(denominator == 0, 1, denominator)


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


def argmax(values: Float[Array, "..."], axis: int = -1) -> Int[Array, "..."]:
    """The first index of the largest value; 0 if there is a NaN. On a CPU this far outruns `jnp.argmax`."""
    axis %= values.ndim
    size = values.shape[axis]
    place = jnp.expand_dims(indices(size), [other for other in range(values.ndim) if other != axis])
    is_best = values == values.max(axis, keepdims=True, initial=-jnp.inf)
    first = jnp.where(is_best, place, size).min(axis, initial=size)
    return jnp.where(first == size, 0, first)
