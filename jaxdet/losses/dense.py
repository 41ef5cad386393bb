"""Class losses over `[..., N, C]` logits, the largest array that a detector has.

The logits are read once for the value and once for the gradient. No one-hot target is built, no float32 copy is made,
and nothing is subtracted from a sum, where it would cancel.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Inexact, Int, Real

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.batching import per_image, per_image_held, take
from jaxdet._arrays.numerics import indices, masked, odd_series, one_hot
from jaxdet.losses.steps import CandidateMask, ClassWeights, weighted
from jaxdet.structures.truth import GroundTruth

Logits = Inexact[Array, "*#batch N C"]
SoftmaxLogits = Inexact[Array, "*#batch N columns"]
SoftmaxWeights = Real[Array, "*#batch weights"] | None
PerCandidate = Float[Array, "*batch N"]


def widened(logits: Array, mask: CandidateMask, like: Array) -> Array:
    """The logits in the float type of `like`, and zero under the mask. It costs nothing unless something reads it."""
    return masked(logits.astype(like.dtype), mask)


@jax.custom_jvp
def column(values: Inexact[Array, "*batch N C"], labels: Int[Array, "*batch N"]) -> Inexact[Array, "*batch N"]:
    """Each row's entry at its label. The gradient is a selection, which fuses with others where a scatter would not."""

    def one_image(rows: Array, labels: Array) -> Array:
        return take(rows.ravel(), indices(len(rows)) * rows.shape[1] + labels.clip(0, rows.shape[1] - 1))

    if labels.ndim == 0:
        return one_image(values[None], labels[None])[0]
    bits = values.view(jnp.uint16) if values.dtype == jnp.bfloat16 else values  # As in `per_image_held`.
    return per_image(one_image, labels.ndim - 1, bits, labels).view(values.dtype)


@column.defjvp
def _column_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Any]) -> tuple[Array, Array]:
    values, labels = primals
    return column(values, labels), jnp.where(one_hot(labels, values.shape[-1]), tangents[0], 0).sum(-1)


def sigmoid_losses(
    logits: Logits,
    target: GroundTruth,
    own: Callable[[PerCandidate], PerCandidate],
    *,
    weight: Scalar = 1.0,
    gamma: Scalar | None = None,
    mask: CandidateMask,
    class_weights: ClassWeights,
) -> PerCandidate:
    """Each candidate's loss summed over the classes.

    The class of a candidate's target costs `own(logit)`. Every other entry costs `−weight·p^gamma·log(1 − p)`, which is
    the background term of the cross-entropy (no `gamma`) and of all the focal losses.
    """
    like = jnp.zeros((), target.boxes.dtype)
    own_losses = own(widened(column(logits, target.labels), target.mask, like))
    if class_weights is not None:
        own_losses *= _weights_of(target.labels, class_weights)
    others = _background_sums(like, logits, mask, masked(target.labels, target.mask, -1), gamma, class_weights)
    return masked(own_losses, target.mask) + weight * others


def softmax_losses(
    logits: SoftmaxLogits, labels: Int[Array, "*batch N"], quality: PerCandidate, mask: CandidateMask
) -> PerCandidate:
    """Each candidate's cross-entropy against `quality` for its label and the rest for background, the last column."""
    own, background = (
        masked(column(logits, which).astype(quality.dtype), mask)
        for which in (labels, 0 * labels + logits.shape[-1] - 1)
    )
    normalizer, _ = softmax_moments(jnp.zeros((), quality.dtype), logits, mask)
    as_object = masked(quality * (normalizer - own), quality > 0)
    return as_object + masked((1 - quality) * (normalizer - background), quality < 1)


def softmax_weights(
    class_weights: Array | None, labels: Int[Array, "*batch N"], positive: Bool[Array, "*batch N"], classes: int
) -> Array | float:
    """Each candidate's weight: its class's or, for background, 1 unless a weight C+1 is given."""
    if class_weights is None:
        return 1.0
    if class_weights.shape[-1] not in (classes, classes + 1):
        raise ValueError(
            f"class_weights: expected shape [..., {classes}] or [..., {classes + 1}], got {class_weights.shape}"
        )
    background = class_weights[..., classes:] if class_weights.shape[-1] > classes else 1
    return jnp.where(positive, _weights_of(labels, class_weights), background)


def softmax_classes(logits: SoftmaxLogits) -> int:
    """C, for a head with C+1 columns."""
    if logits.shape[-1] < 2:
        raise ValueError(f"logits: expected shape [..., N, C+1] with background last, got {logits.shape}")
    return logits.shape[-1] - 1


def _weights_of(labels: Array, class_weights: Array) -> Array:
    return per_image(
        lambda weights, labels: weights.at[labels].get(mode="clip"), labels.ndim - 1, class_weights, labels
    )


def _background(
    like: Array, logits: Array, mask: CandidateMask, skipped: Array, gamma: Any, class_weights: Any
) -> Array:
    logits = widened(logits, mask, like)
    return weighted(jnp.where(one_hot(skipped, logits.shape[-1]), 0, _focal(logits, gamma)), class_weights).sum(-1)


def _log_probabilities(logits: Array) -> tuple[Array, Array, Array]:
    """−log p, −log(1 − p) and p for p = sigmoid(logits), all from one exponential."""
    above = logits > 0
    small = jnp.exp(jnp.where(above, -logits, logits))
    reciprocal = 1 / ((1 + small) * (2 + small))  # With two divisions, XLA writes `small` out.
    tail = 2 * odd_series(small * (1 + small) * reciprocal, 1, 1.0)  # log(1 + small), as 2·atanh(small / (2 + small)).
    p = jnp.where(above, 1, small) * (2 + small) * reciprocal
    return tail - jnp.where(above, 0, logits), tail + jnp.where(above, logits, 0), p


@jax.custom_jvp
def _focal(logits: Array, gamma: Array | None) -> Array:
    surprise, loss, _ = _log_probabilities(logits)
    return loss if gamma is None else loss * jnp.exp(-gamma * surprise)


@_focal.defjvp
def _focal_jvp(primals: tuple[Array, Any], tangents: tuple[Array, Any]) -> tuple[Array, Array]:
    (logits, gamma), (surprise, loss, p) = primals, _log_probabilities(primals[0])
    if gamma is None:
        return loss, p * tangents[0]
    factor = jnp.exp(-gamma * surprise)
    in_logits, in_gamma = factor * (p + gamma * (1 - p) * loss), -factor * loss * surprise
    return _focal(logits, gamma), in_logits * tangents[0] + in_gamma * tangents[1]


@jax.custom_jvp
def _background_sums(like: Array, logits: Array, *more: Any) -> Array:
    """An image at a time on a CPU, so that the temporaries stay small."""
    return per_image_held(_background, logits.ndim - 2, like, logits, *more, loops=_is_large(logits))


@_background_sums.defjvp
def _background_sums_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    # The slopes come from the whole batch at once: they fuse into the one kernel that writes the gradient.
    return _background_sums(*primals), jax.jvp(_background, primals, tangents)[1]


@jax.custom_jvp
def softmax_moments(like: Array, logits: Inexact[Array, "*batch N bins"], mask: CandidateMask) -> tuple[Array, Array]:
    """Each row's log-sum-exp, and the mean column number under its softmax, in the float type of `like`."""

    def one_image(logits: Array, mask: CandidateMask) -> tuple[Array, Array]:
        logits = widened(logits, mask, like)
        peak = logits.max(-1)
        odds = jnp.exp(logits - peak[:, None])
        return peak + jnp.log(odds.sum(-1)), (odds * _numbers(odds)).sum(-1) / odds.sum(-1)

    return per_image_held(one_image, logits.ndim - 2, logits, mask, loops=_is_large(logits))


@softmax_moments.defjvp
def _softmax_moments_jvp(primals: tuple, tangents: tuple) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    (like, logits, mask), (log_sum_exp, mean) = primals, softmax_moments(*primals)
    change = jnp.exp(widened(logits, mask, like) - log_sum_exp[..., None]) * widened(tangents[1], mask, like)
    return (log_sum_exp, mean), (change.sum(-1), (change * (_numbers(change) - mean[..., None])).sum(-1))


def _is_large(logits: Array) -> bool:
    """Whether one image is enough work for a trip of a loop."""
    return logits.shape[-2] * logits.shape[-1] > 1 << 16


def _numbers(rows: Array) -> Array:
    return jnp.expand_dims(jnp.arange(rows.shape[-1], dtype=rows.dtype), range(rows.ndim - 1))
