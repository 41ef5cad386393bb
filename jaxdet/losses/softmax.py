"""Softmax losses over `[..., N, columns]` logits. As in `dense`, nothing of that size is built but the gradient."""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Inexact, Real

from jaxdet._arrays.batching import per_image_held
from jaxdet._arrays.numerics import masked, stored
from jaxdet.losses.dense import PerCandidate, column, column_numbers, fixed_column, weights_of, widened
from jaxdet.losses.steps import CandidateMask
from jaxdet.structures.truth import GroundTruth

SoftmaxLogits = Inexact[Array, "*#batch N columns"]
SoftmaxWeights = Real[Array, "*#batch weights"] | None

_WORTH_A_TRIP = 1 << 16  # Logits in an image.


def softmax_classes(logits: SoftmaxLogits) -> int:
    """C, for a head with C+1 columns."""
    if logits.shape[-1] < 2:
        raise ValueError(f"logits: expected shape [..., N, C+1] with background last, got {logits.shape}")
    return logits.shape[-1] - 1


def softmax_scores(logits: SoftmaxLogits) -> Array:
    """The C class probabilities."""
    return jax.nn.softmax(logits)[..., : softmax_classes(logits)]


def softmax_losses(
    logits: SoftmaxLogits, target: GroundTruth, quality: PerCandidate, mask: CandidateMask
) -> PerCandidate:
    """Each candidate's cross-entropy against `quality` for its label and the rest for background, the last column."""
    own = widened(column(logits, target.labels, target.mask), target.mask, quality)
    background = widened(fixed_column(logits, softmax_classes(logits)), mask, quality)
    normalizer, _ = softmax_moments(logits.ndim - 2, jnp.zeros((), quality.dtype), logits, mask)
    as_object = masked(quality * (normalizer - own), quality > 0)
    return as_object + masked((1 - quality) * (normalizer - background), quality < 1)


def softmax_weights(class_weights: Array | None, target: GroundTruth, classes: int) -> Array | float:
    """Each candidate's weight: its class's or, for background, 1 unless a weight C+1 is given."""
    if class_weights is None:
        return 1.0
    if class_weights.shape[-1] not in (classes, classes + 1):
        expected = f"[..., {classes}] or [..., {classes + 1}]"
        raise ValueError(f"class_weights: expected shape {expected}, got {class_weights.shape}")
    background = class_weights[..., classes:] if class_weights.shape[-1] > classes else 1
    return jnp.where(target.mask, weights_of(target.labels, class_weights), background)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def softmax_moments(
    rank: int, like: Array, logits: Inexact[Array, "*rows bins"], mask: CandidateMask
) -> tuple[Array, Array]:
    """Each row's log-sum-exp, and the mean column number under its softmax, in the float type of `like`.

    The first `rank` axes count images. A CPU takes them in turn, so that the exponentials stay in its cache.
    """

    def one_image(logits: Array) -> tuple[Array, Array]:
        logits = logits.astype(like.dtype)
        peak, powers = logits.max(-1), column_numbers(logits).reshape(-1, 1) ** jnp.arange(2, dtype=like.dtype)[None]
        mass, moment = jnp.unstack(jnp.dot(jnp.exp(logits - peak[..., None]), powers, precision="highest"), axis=-1)
        return peak + jnp.log(mass), moment / mass

    log_sum_exp, mean = per_image_held(one_image, rank, logits, loops=math.prod(logits.shape[rank:]) > _WORTH_A_TRIP)
    return masked(log_sum_exp, mask), masked(mean, mask)


@softmax_moments.defjvp
def _softmax_moments_jvp(rank: int, primals: tuple, tangents: tuple) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    (like, logits, mask), (log_sum_exp, mean) = primals, softmax_moments(rank, *primals)
    change = jnp.exp(widened(logits, mask, like) - log_sum_exp[..., None]) * widened(tangents[1], mask, like)
    in_mean = (change * (column_numbers(change) - mean[..., None])).sum(-1)
    return (log_sum_exp, mean), (stored(change.sum(-1)), stored(in_mean))
