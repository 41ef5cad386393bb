"""Unreduced losses of a softmax over the last axis: of classes, and of the bins of a distance."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdet._arrays.annotations import Uncast
from jaxdet._arrays.batching import per_image, take
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import at_least_float32, is_label, masked, nan_where
from jaxdet._cpu.chunks import each_row
from jaxdet.losses.elementwise import Targets, Values

Columns = Uncast[Float[Array, "*#batch columns"]]


@compiled
def softmax_loss(logits: Columns, labels: int | Int[Array, " *#batch"], quality: Targets = 1.0) -> Values:
    """The cross-entropy against `quality` for the label's column and the rest for the last, which is background.

    A `Target` of a negative has quality 0, so `softmax_loss(logits, target.label, target.quality)` serves every
    candidate. A label that has no column gives NaN.

    Args:
        logits: `[..., C+1]`, background last.
        labels: `[...]`, from 0 up.
        quality: `[...]`, in 0..1.

    >>> float(jaxdet.softmax_loss(jnp.log(jnp.array([0.25, 0.25, 0.5])), 0, quality=0.5) / jnp.log(2))
    1.5
    """
    last, labels, quality = logits.shape[-1] - 1, jnp.asarray(labels), jax.lax.stop_gradient(jnp.asarray(quality))

    def of_row(logits: Array, label: Array, quality: Array) -> Array:
        return _against_two(logits, label, jnp.int32(last), quality)

    if logits.dtype == jnp.bfloat16 and logits.ndim > 2:  # A CPU would widen the whole array first.
        losses = each_row(of_row, logits, labels, quality)
    else:
        losses = per_image(of_row, logits.ndim - 1, logits, labels, quality)
    return losses + nan_where((labels < 0) | (labels > last), losses.dtype)


@compiled
def softmax_scores(logits: Columns) -> Float[Array, "*batch C"]:
    """The C class probabilities of a softmax over C + 1 columns, of which the last is background.

    Args:
        logits: `[..., C+1]`.

    >>> jaxdet.softmax_scores(jnp.zeros(4)).tolist()
    [0.25, 0.25, 0.25]
    """
    if logits.shape[-1] < 2:
        raise ValueError(f"logits: expected shape [..., C+1] with background last, got {logits.shape}")
    return jax.nn.softmax(at_least_float32(logits))[..., :-1]


@compiled
def distribution_mean(logits: Columns) -> Values:
    """The mean of the softmax over bins, of which bin i stands for the value i (Li et al. 2020).

    Args:
        logits: `[..., bins]`.

    >>> float(jaxdet.distribution_mean(jnp.log(jnp.array([0.5, 0.25, 0.25]))))
    0.75
    """

    def of_row(logits: Array) -> Array:
        shares = jnp.exp(logits - jax.lax.stop_gradient(logits.max()))
        return (shares * jnp.arange(len(logits), dtype=logits.dtype)).sum() / shares.sum()

    return per_image(of_row, logits.ndim - 1, at_least_float32(logits))


@compiled
def distribution_focal_loss(logits: Columns, targets: Targets) -> Values:
    """The cross-entropy against the two bins round the target, weighted by nearness (Li et al. 2020).

    Bin i stands for the value i. Targets are clipped to `0..bins − 1.01`, as in the reference code.

    Args:
        logits: `[..., bins]`.
        targets: `[...]`, in bins.

    >>> float(jaxdet.distribution_focal_loss(jnp.log(jnp.array([0.5, 0.25, 0.25])), 0.5) / jnp.log(2))
    1.5
    """
    if (bins := logits.shape[-1]) < 2:
        raise ValueError(f"logits: expected 2 bins or more, got {logits.shape}")

    def of_row(logits: Array, target: Array) -> Array:
        below = jnp.floor(target)
        return _against_two(logits, below.astype(jnp.int32), below.astype(jnp.int32) + 1, below + 1 - target)

    return per_image(of_row, logits.ndim - 1, logits, jnp.clip(targets, 0, bins - 1.01))


def _against_two(logits: Array, first: Array, second: Array, share: Array) -> Array:
    """One row's cross-entropy against a target that gives `share` to one column and the rest to another."""
    a, b = (_surprise(at_least_float32(logits), column) for column in (first, second))
    return share * masked(a, (share != 0) | jnp.isfinite(a)) + (1 - share) * masked(b, (share != 1) | jnp.isfinite(b))


@jax.custom_jvp
def _surprise(logits: Array, column: Array) -> Array:
    """−log softmax(logits)[column]. Its gradient is written in one pass, with no scatter."""
    return _log_sum_exp(logits) - take(logits, column)


@_surprise.defjvp
def _surprise_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    logits, column = primals
    slopes = jnp.exp(logits - _log_sum_exp(logits)) - is_label(column, len(logits)).astype(logits.dtype)
    return _surprise(logits, column), (slopes * tangents[0]).sum()


def _log_sum_exp(logits: Array) -> Array:
    peak = jax.lax.stop_gradient(logits.max())
    return peak + jnp.log(jnp.exp(logits - peak).sum())
