"""Unreduced losses. Their arguments broadcast."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Real

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.compiled import compiled
from jaxdet.boxes.overlap import Overlap, iou
from jaxdet.losses.columns import column
from jaxdet.losses.logistic import odds

Values = Float[Array, " *#batch"]
Targets = float | Real[Array, " *#batch"]


@compiled
def smooth_l1_loss(predictions: Values, targets: Targets, *, beta: Scalar = 1.0) -> Values:
    """`0.5·x²/β` where the error |x| is under β, and `|x| − β/2` beyond (Girshick 2015). β = 0 gives L1.

    >>> jaxdet.smooth_l1_loss(jnp.array([0.5, 3.0]), 0.0).tolist()
    [0.125, 2.5]
    """
    error, knee = predictions - targets, jnp.where(beta > 0, beta, 1)
    return jnp.where(beta > 0, optax.huber_loss(error, delta=knee) / knee, error * jnp.sign(error))


@compiled
def focal_loss(logits: Values, targets: Targets, *, alpha: Scalar | None = 0.25, gamma: Scalar = 2.0) -> Values:
    """Sigmoid focal loss, `−α_t·(1 − p_t)^γ·log p_t` (Lin et al. 2017), for targets in 0..1, held constant.

    α_t is `alpha` for a target of 1 and `1 − alpha` for a target of 0; `None` makes it 1.
    """
    targets, guess = jax.lax.stop_gradient(targets), odds(logits)
    balance = 1 if alpha is None else targets * alpha + (1 - targets) * (1 - alpha)
    return balance * _power(targets * guess.q + (1 - targets) * guess.p, gamma) * guess.cross_entropy(targets)


@compiled
def iou_loss(boxes: Float[Array, "*#batch 4"], targets: Float[Array, "*#batch 4"], *, overlap: Overlap = iou) -> Values:
    """`1 − overlap(boxes, targets)`, for `iou`, `giou`, `diou`, `ciou` or a function of your own."""
    return 1 - overlap(boxes, targets)


@compiled
def quality_focal_loss(logits: Values, targets: Targets, *, beta: Scalar = 2.0) -> Values:
    """`|target − p|^β` times the cross-entropy, for targets in 0..1 (Li et al. 2020)."""
    guess = odds(logits)
    return _power(abs(targets - guess.p), beta) * guess.cross_entropy(targets)


@compiled
def varifocal_loss(logits: Values, targets: Targets, *, alpha: Scalar = 0.75, gamma: Scalar = 2.0) -> Values:
    """The cross-entropy times the target where that is above 0, and times `α·p^γ` elsewhere (Zhang et al. 2021)."""
    guess = odds(logits)
    return jnp.where(targets > 0, targets, alpha * jnp.exp(-gamma * guess.as_object)) * guess.cross_entropy(targets)


@compiled
def matchability_loss(logits: Values, targets: Targets, *, gamma: Scalar = 1.5) -> Values:
    """DEIM's (Huang et al. 2025): the cross-entropy against `target^γ`, times `p^γ` where the target is 0."""
    guess = odds(logits)
    weight = jnp.where(targets > 0, 1, jnp.exp(-gamma * guess.as_object))
    return weight * guess.cross_entropy(jnp.where(targets > 0, _power(targets, gamma), 0))


@compiled
def distribution_focal_loss(logits: Float[Array, "*#batch bins"], targets: Targets) -> Values:
    """The cross-entropy against the two bins round the target, weighted by nearness (Li et al. 2020).

    Bin i stands for the value i. Targets are clipped to `0..bins − 1.01`, as in the reference code.

    >>> float(jaxdet.distribution_focal_loss(jnp.log(jnp.array([0.5, 0.25, 0.25])), 0.5) / jnp.log(2))
    1.5
    """
    return bin_losses(logits, jnp.asarray(targets), jax.nn.logsumexp(logits, axis=-1))


def bin_losses(logits: Array, targets: Array, log_sum_exp: Array, wanted: Array | None = None) -> Array:
    """`distribution_focal_loss`, for a caller that has the softmax's normaliser already."""
    if logits.shape[-1] < 2:
        raise ValueError(f"logits: expected 2 bins or more, got {logits.shape}")
    targets = targets.clip(0, logits.shape[-1] - 1.01)
    lower = jnp.floor(targets)
    below, above = (column(logits, lower.astype(jnp.int32) + step, wanted).astype(targets.dtype) for step in (0, 1))
    return (lower + 1 - targets) * (log_sum_exp - below) + (targets - lower) * (log_sum_exp - above)


def _power(base: Array | float, exponent: Scalar) -> Array:
    """With a finite gradient at a base of 0."""
    power = jnp.exp(exponent * jnp.log(jnp.where(base == 0, 1, base)))
    return jnp.where(base == 0, jnp.where(exponent == 0, 1, base), power)
