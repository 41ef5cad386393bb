"""Unreduced losses of a softmax over the last axis: of classes, and of the bins of a distance."""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdet._arrays.annotations import Uncast
from jaxdet._arrays.batching import per_device
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import at_least_float32, is_label, masked, nan_where
from jaxdet._arrays.rows import all_rows, run_rows
from jaxdet._cpu.chunks import in_chunks
from jaxdet.losses.elementwise import Targets, Values

Columns = Uncast[Float[Array, "*#batch columns"]]


@compiled
def softmax_loss(logits: Columns, labels: Int[Array, " *#batch"], quality: Targets = 1.0) -> Values:
    """The cross-entropy against `quality` for the label's column and the rest for the last, which is background.

    A `Target` of a negative has quality 0, so `softmax_loss(logits, target.label, target.quality)` serves every
    candidate. A label that has no column gives NaN.

    >>> float(jaxdet.softmax_loss(jnp.log(jnp.array([0.25, 0.25, 0.5])), 0, quality=0.5) / jnp.log(2))
    1.5
    """
    columns = logits.shape[-1]

    def of_row(logits: Array, label: Array, quality: Array) -> Array:
        normalizer = _log_sum_exp(logits)
        own, last = (
            normalizer - masked(logits, is_label(column, columns)).sum() for column in (label, jnp.int32(columns - 1))
        )
        return quality * masked(own, quality > 0) + (1 - quality) * masked(last, quality < 1)

    losses = _over_rows(of_row, logits, labels, jax.lax.stop_gradient(quality))
    return losses + nan_where((labels < 0) | (labels >= columns), losses.dtype)


@compiled
def softmax_scores(logits: Columns) -> Float[Array, "*batch C"]:
    """The C class probabilities of a softmax over C + 1 columns, of which the last is background.

    >>> jaxdet.softmax_scores(jnp.zeros(4)).tolist()
    [0.25, 0.25, 0.25]
    """
    if logits.shape[-1] < 2:
        raise ValueError(f"logits: expected shape [..., C+1] with background last, got {logits.shape}")
    return jax.nn.softmax(at_least_float32(logits))[..., :-1]


@compiled
def distribution_mean(logits: Columns) -> Values:
    """The mean of the softmax over bins, of which bin i stands for the value i (Li et al. 2020).

    >>> float(jaxdet.distribution_mean(jnp.log(jnp.array([0.5, 0.25, 0.25]))))
    0.75
    """

    def of_row(logits: Array) -> Array:
        shares = jnp.exp(logits - jax.lax.stop_gradient(logits.max()))
        return (shares * jnp.arange(len(logits), dtype=logits.dtype)).sum() / shares.sum()

    return _over_rows(of_row, logits)


@compiled
def distribution_focal_loss(logits: Columns, targets: Targets) -> Values:
    """The cross-entropy against the two bins round the target, weighted by nearness (Li et al. 2020).

    Bin i stands for the value i. Targets are clipped to `0..bins − 1.01`, as in the reference code.

    >>> float(jaxdet.distribution_focal_loss(jnp.log(jnp.array([0.5, 0.25, 0.25])), 0.5) / jnp.log(2))
    1.5
    """
    if (bins := logits.shape[-1]) < 2:
        raise ValueError(f"logits: expected 2 bins or more, got {logits.shape}")

    def of_row(logits: Array, target: Array) -> Array:
        nearness = jax.nn.relu(1 - abs(target.clip(0, bins - 1.01) - jnp.arange(bins, dtype=logits.dtype)))
        return _log_sum_exp(logits) - (nearness * masked(logits, nearness > 0)).sum()

    return _over_rows(of_row, logits, targets)


def _log_sum_exp(logits: Array) -> Array:
    peak = jax.lax.stop_gradient(logits.max())
    return peak + jnp.log(jnp.exp(logits - peak).sum())


def _over_rows(of_row: Callable[..., Array], logits: Array, *others: Array) -> Array:
    """`of_row` over all batch axes, in float32 or wider."""

    def widened(logits: Array, *others: Array) -> Array:
        return of_row(at_least_float32(logits), *others)

    def on_device(logits: Array, *others: Array) -> Array:
        batch = jnp.broadcast_shapes(logits.shape[:-1], *(own.shape for own in others))
        symbolic = sum(map(jax.export.is_symbolic_dim, batch))  # All other axes make one long list of rows.
        rows = (math.prod(batch),) if not symbolic else (batch[0], math.prod(batch[1:]))
        per_row = [jnp.broadcast_to(logits, (*batch, logits.shape[-1])).reshape(*rows, logits.shape[-1])]
        per_row += [jnp.broadcast_to(own, batch).reshape(rows) for own in others]
        results = run_rows(partial(in_chunks, all_rows), lambda row, _: widened(*row), jnp.ones(rows, bool), per_row)
        return results.reshape(batch)

    if logits.ndim == 1:
        return widened(logits, *others)
    return per_device(on_device, logits.ndim - 1, logits, *others)
