"""Sigmoid losses over `[..., N, C]` logits, the largest array that a detector has.

The logits are read once for the value and once for the gradient. No one-hot target is built, no float32 copy is made,
and nothing is subtracted from a sum, where it would cancel.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Inexact, Int

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.batching import per_image, per_image_held, take
from jaxdet._arrays.numerics import indices, masked, one_hot, stored
from jaxdet._arrays.sparse import with_rows
from jaxdet.losses.logistic import odds
from jaxdet.losses.steps import CandidateMask, ClassWeights, weighted
from jaxdet.structures.truth import GroundTruth

Logits = Inexact[Array, "*#batch N C"]
PerCandidate = Float[Array, "*batch N"]


def widened(logits: Array, mask: CandidateMask, like: Array) -> Array:
    """The logits in the float type of `like`, and zero under the mask. It costs nothing unless something reads it."""
    return masked(logits.astype(like.dtype), mask)


def column_numbers(rows: Array) -> Array:
    """0, 1, 2... along the last axis."""
    return jnp.expand_dims(jnp.arange(rows.shape[-1], dtype=rows.dtype), range(rows.ndim - 1))


@jax.custom_jvp
def column(values: Inexact[Array, "*rows C"], labels: Int[Array, " *rows"], wanted: CandidateMask) -> Array:
    """Each row's entry at its label, or 0 for a candidate that is not `wanted`.

    The gradient is a selection, which fuses with others where a scatter would not.
    """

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


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def fixed_column(values: Inexact[Array, "*rows C"], number: int) -> Array:
    """`values[..., number]`, with the gradient of `column`."""
    return values[..., number]


@fixed_column.defjvp
def _fixed_column_jvp(number: int, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    return fixed_column(*primals, number), _selected(
        *tangents, jnp.full((1,) * (tangents[0].ndim - 1), number, jnp.int32)
    )


def _selected(rows: Array, labels: Array) -> Array:
    return stored(jnp.where(one_hot(labels, rows.shape[-1]), rows, 0).sum(-1))


def weights_of(labels: Array, class_weights: Array) -> Array:
    """Each candidate's own class's weight."""
    return per_image(take, labels.ndim - 1, class_weights, labels)


def sigmoid_losses(
    logits: Logits,
    target: GroundTruth,
    own: Callable[[PerCandidate], PerCandidate],
    *,
    weight: Scalar = 1.0,
    gamma: Scalar | None = None,
    positives_only: bool = False,
    mask: CandidateMask = None,
    class_weights: ClassWeights,
) -> PerCandidate:
    """Each candidate's loss summed over the classes.

    The class of a candidate's target costs `own(logit)`. Every other entry costs `−weight·p^gamma·log(1 − p)`, which is
    the background term of the cross-entropy (no `gamma`) and of all the focal losses. With `positives_only`, a
    candidate with no target costs nothing.
    """
    own_losses = own(column(logits, target.labels, target.mask).astype(target.boxes.dtype))
    if class_weights is not None:
        own_losses *= weights_of(target.labels, class_weights)
    counted = target.mask if positives_only else mask
    skipped = masked(target.labels, target.mask, -1)
    others = _background_sums(
        positives_only, jnp.zeros((), own_losses.dtype), logits, counted, skipped, gamma, class_weights
    )
    return masked(own_losses, target.mask) + weight * others


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _background_sums(
    sparse: bool, like: Array, logits: Array, mask: Any, skipped: Array, gamma: Any, weights: Any
) -> Array:
    """Each row's sum but for its `skipped` column. Most rows skip none, and unless `sparse` they are summed at once."""

    def sums(logits: Array, weights: Array | None, gamma: Array | None, zero: Array) -> Array:
        tail = jnp.log1p(jnp.exp(-abs(logits := logits.astype(like.dtype))))
        losses = tail + jnp.maximum(logits, zero)
        if gamma is not None:
            losses *= jnp.exp(gamma * (jnp.minimum(logits, zero) - tail))
        return weighted(losses, weights).sum(-1)

    def one_image(start: Array, logits: Array, skipped: Array, weights: Array | None, gamma: Array | None) -> Array:
        def skipping(rows: Array, skipped: Array) -> Array:
            return sums(jnp.where(one_hot(skipped, rows.shape[-1]), -jnp.inf, rows), weights, gamma, like)

        return with_rows(start, skipped >= 0, skipping, logits, skipped, block=128)

    # A CPU fuses into a sum only plain arithmetic on operands that nothing else shares, as the barrier makes these.
    plain = (
        jnp.zeros(skipped.shape, like.dtype)
        if sparse
        else sums(logits, *jax.lax.optimization_barrier((weights, gamma, like)))
    )
    return masked(
        per_image_held(one_image, skipped.ndim - 1, plain, logits, skipped, weights, gamma, loops=False), mask
    )


@_background_sums.defjvp
def _background_sums_jvp(sparse: bool, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    (like, logits, mask, skipped, gamma, weights), (_, in_logits, _, _, in_gamma, in_weights) = primals, tangents
    logits, in_logits = widened(logits, mask, like), widened(in_logits, mask, like)
    p, q, surprise, losses = odds(logits)
    if gamma is None:
        change = jax.nn.sigmoid(logits) * in_logits
    else:
        factor = jnp.exp(-gamma * surprise)
        change = factor * (p + gamma * q * losses) * in_logits - factor * losses * surprise * in_gamma
        losses *= factor
    if weights is not None:
        change = weighted(change, weights) + weighted(losses, in_weights)
    change = jnp.where(one_hot(skipped, logits.shape[-1]), 0, change)
    return _background_sums(sparse, *primals), stored(masked(change.sum(-1), mask))
