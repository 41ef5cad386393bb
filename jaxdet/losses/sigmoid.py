"""Sigmoid losses summed over the classes.

The logits are read once for the value and once for the gradient. No one-hot target is built, no float32 copy is made,
and nothing is subtracted from a sum, where it would cancel.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Inexact, Int

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.numerics import masked, one_hot, stored
from jaxdet._arrays.sparse import with_rows
from jaxdet.losses.columns import column, from_widened, recomputed, weights_of, widened
from jaxdet.losses.logistic import odds
from jaxdet.losses.steps import CandidateMask, ClassWeights, PerCandidate, weighted
from jaxdet.structures.truth import GroundTruth

Logits = Inexact[Array, "*#batch N C"]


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
    """Each candidate's loss, or with `positives_only` that of each one with a target.

    The class of a candidate's target costs `own(logit)`. Every other entry costs `−weight·p^gamma·log(1 − p)`, which is
    the background term of the cross-entropy (no `gamma`) and of all the focal losses.
    """
    dtype, labels = target.boxes.dtype, masked(target.labels, target.mask, -1)
    own_losses = own(column(logits, labels, target.mask).astype(dtype)) * weights_of(labels, class_weights)
    background = _Background(logits, labels, target.mask if positives_only else mask, gamma, class_weights)
    return masked(own_losses, target.mask) + weight * _sums(dtype, positives_only, background)


class _Background(NamedTuple):
    logits: Logits
    skipped: Int[Array, "*batch N"]  # The column that is not background, or -1.
    mask: CandidateMask
    gamma: Any
    weights: ClassWeights


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _sums(dtype: DTypeLike, positives_only: bool, background: _Background) -> PerCandidate:
    """The many rows that skip no column are summed at once, and the few that do a block at a time."""

    def plain_sums(logits: Array, gamma: Array | None, weights: ClassWeights) -> Array:
        # A CPU fuses into a sum only plain arithmetic on operands that nothing else shares, as the barrier makes these.
        zero, gamma, weights = jax.lax.optimization_barrier((jnp.zeros((), dtype), gamma, weights))
        tail = jnp.log1p(jnp.exp(-abs(logits := logits.astype(dtype))))
        losses = tail + jnp.maximum(logits, zero)
        if gamma is not None:
            losses *= jnp.exp(gamma * (jnp.minimum(logits, zero) - tail))
        return weighted(losses, weights).sum(-1)

    def one_image(logits: Array, sums: Array, skipped: Array, gamma: Array | None, weights: ClassWeights) -> Array:
        def skipping(rows: Array, skipped: Array) -> Array:
            return plain_sums(jnp.where(one_hot(skipped, rows.shape[-1]), -jnp.inf, rows), gamma, weights)

        return with_rows(sums, skipped >= 0, skipping, logits, skipped, block=128)

    logits, skipped, mask, gamma, weights = background
    sums = jnp.zeros(skipped.shape, dtype)
    if not positives_only:  # Summed as a whole, a batch of one image would not fuse.
        sums = from_widened(plain_sums, dtype, logits, gamma, weights)
    return masked(from_widened(one_image, dtype, logits, sums, skipped, gamma, weights), mask)


@_sums.defjvp
def _sums_jvp(dtype: DTypeLike, positives_only: bool, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    @recomputed
    def change(at: _Background, by: _Background) -> Float[Array, "*batch N"]:
        logits, moved = widened(at.logits, at.mask, dtype), widened(by.logits, at.mask, dtype)
        p, q, surprise, losses = odds(logits)
        if at.gamma is None:
            changes = jax.nn.sigmoid(logits) * moved
        else:
            factor = jnp.exp(-at.gamma * surprise)
            changes = factor * (p + at.gamma * q * losses) * moved - factor * losses * surprise * by.gamma
            losses *= factor
        if at.weights is not None:
            changes = weighted(changes, at.weights) + weighted(losses, by.weights)
        return stored(masked(jnp.where(one_hot(at.skipped, logits.shape[-1]), 0, changes).sum(-1), at.mask))

    return _sums(dtype, positives_only, *primals), change(*primals, *tangents)
