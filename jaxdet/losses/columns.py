"""Reading single columns of `[..., N, C]` logits, the largest array that a detector has.

The gradient of each read is a selection, which XLA fuses into the one kernel that writes the logits' gradient. That of
a gather or a slice would be an array of the logits' size.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Inexact, Int

from jaxdet._arrays.batching import per_image, per_image_held, take
from jaxdet._arrays.numerics import indices, masked, one_hot, stored
from jaxdet.losses.steps import CandidateMask

T = TypeVar("T")

recomputed = partial(jax.checkpoint, prevent_cse=False)
"""For a derivative's slopes. Under `grad` with no `jit` round it, each would else be kept at the logits' size."""


def widened(logits: Array, mask: CandidateMask, dtype: DTypeLike) -> Array:
    """The logits in a wider type, and zero under the mask. It costs nothing unless something reads it."""
    return masked(logits.astype(dtype), mask)


def from_widened(function: Callable[..., T], dtype: DTypeLike, logits: Array, *others: Any) -> T:
    """`per_image_held` for a function that widens the logits. A CPU takes narrow ones an image at a time."""
    return per_image_held(function, logits.ndim - 2, logits, *others, loops=logits.dtype != dtype)


def column_numbers(rows: Array) -> Array:
    """0, 1, 2... along the last axis, in the rows' type."""
    return jnp.expand_dims(jnp.arange(rows.shape[-1], dtype=rows.dtype), range(rows.ndim - 1))


def weights_of(labels: Int[Array, "*batch N"], class_weights: Array | None) -> Array | float:
    """Each candidate's own class's weight."""
    return 1.0 if class_weights is None else per_image(take, labels.ndim - 1, class_weights, labels)


@jax.custom_jvp
def column(values: Inexact[Array, "*rows C"], labels: Int[Array, " *rows"], wanted: CandidateMask) -> Array:
    """Each row's entry at its label, or 0 for a candidate that is not `wanted`."""

    def one_image(rows: Array, labels: Array, wanted: CandidateMask) -> Array:
        *shape, width = rows.shape
        places = indices(math.prod(shape)).reshape(shape) * width + labels.clip(0, width - 1)
        return masked(take(rows.ravel(), masked(places, wanted)), wanted)

    rank = max((labels if wanted is None else wanted).ndim - 1, 0)
    return per_image_held(one_image, rank, values, labels, wanted, loops=False)


@column.defjvp
def _column_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    _, labels, wanted = primals
    return column(*primals), _selected(tangents[0], masked(labels, wanted, -1))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def fixed_column(number: int, values: Inexact[Array, "*rows C"]) -> Array:
    """`values[..., number]`."""
    return values[..., number]


@fixed_column.defjvp
def _fixed_column_jvp(number: int, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    (values,), (tangent,) = primals, tangents
    return fixed_column(number, values), _selected(tangent, jnp.full((1,) * (values.ndim - 1), number, jnp.int32))


@recomputed
def _selected(rows: Array, labels: Array) -> Array:
    return stored(jnp.where(one_hot(labels, rows.shape[-1]), rows, 0).sum(-1))
