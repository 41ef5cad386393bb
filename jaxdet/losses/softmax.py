"""Softmax losses over `[..., N, columns]` logits. Nothing of that size is built but the gradient."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Inexact, Real

from jaxdet._arrays.batching import per_image_held
from jaxdet._arrays.numerics import masked, stored
from jaxdet.losses.columns import column, column_numbers, fixed_column, recomputed, weights_of, widened
from jaxdet.losses.steps import CandidateMask, PerCandidate
from jaxdet.structures.truth import GroundTruth

SoftmaxLogits = Inexact[Array, "*#batch N columns"]
SoftmaxWeights = Real[Array, "*#batch weights"] | None

_WORTH_A_TRIP = 1 << 16  # Logits in an image.


class Moments(NamedTuple):
    """A row's log-sum-exp, and the mean column number under its softmax."""

    log_sum_exp: Array
    mean: Array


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
    own = column(logits, target.labels, target.mask).astype(quality.dtype)
    background = widened(fixed_column(softmax_classes(logits), logits), mask, quality.dtype)
    normalizer, _ = softmax_moments(logits.ndim - 2, quality.dtype, logits, mask)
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


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def softmax_moments(rank: int, dtype: DTypeLike, logits: Inexact[Array, "*rows bins"], mask: CandidateMask) -> Moments:
    """Those of each row, in `dtype`.

    The first `rank` axes count images. A CPU takes them in turn, so that the exponentials stay in its cache.
    """

    def one_image(logits: Array) -> Moments:
        logits = logits.astype(dtype)
        peak, powers = logits.max(-1), jnp.vander(column_numbers(logits).ravel(), 2, increasing=True)
        mass, moment = jnp.unstack(jnp.dot(jnp.exp(logits - peak[..., None]), powers, precision="highest"), axis=-1)
        return Moments(peak + jnp.log(mass), moment / mass)

    moments = per_image_held(one_image, rank, logits, loops=math.prod(logits.shape[rank:]) > _WORTH_A_TRIP)
    return Moments(*(masked(moment, mask) for moment in moments))


@softmax_moments.defjvp
def _softmax_moments_jvp(rank: int, dtype: DTypeLike, primals: tuple, tangents: tuple) -> tuple[Moments, Moments]:
    @recomputed
    def change(logits: Array, mask: CandidateMask, at: Moments, moved: Array) -> Moments:
        shares = jnp.exp(widened(logits, mask, dtype) - at.log_sum_exp[..., None]) * widened(moved, mask, dtype)
        return Moments(stored(shares.sum(-1)), stored((shares * (column_numbers(shares) - at.mean[..., None])).sum(-1)))

    moments = softmax_moments(rank, dtype, *primals)
    return moments, change(*primals, moments, tangents[0])
