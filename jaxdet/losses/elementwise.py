"""Unreduced losses of numbers and of boxes. Their arguments broadcast, and a class target never has a gradient."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Real

from jaxdet._arrays.annotations import Scalar, Secondary
from jaxdet._arrays.compiled import compiled
from jaxdet._cpu.series import log1p_of_fraction
from jaxdet.boxes.geometry import AnyBox
from jaxdet.boxes.overlap import Overlap, iou

Values = Float[Array, " *#batch"]
Targets = float | Secondary[Real[Array, " *#batch"]]


@compiled
def smooth_l1_loss(predictions: Values, targets: Targets, *, beta: Scalar = 1.0) -> Values:
    """`0.5·x²/β` where the error |x| is under β, and `|x| − β/2` beyond (Girshick 2015). β = 0 gives L1.

    Args:
        predictions: `[...]`.
        targets: `[...]`. The error x is the difference.
        beta: β, where the square turns into a line.

    >>> jaxdet.smooth_l1_loss(jnp.array([0.5, 3.0]), 0.0).tolist()
    [0.125, 2.5]
    """
    error, knee = predictions - targets, jnp.where(beta > 0, beta, 1)
    return jnp.where(beta > 0, optax.huber_loss(error, delta=knee) / knee, error * jnp.sign(error))


@compiled
def iou_loss(boxes: AnyBox, targets: AnyBox, *, overlap: Overlap = iou) -> Values:
    """`1 − overlap(boxes, targets)`, for any of the IoU family, a Gaussian overlap, or a function of your own.

    Args:
        boxes: `[..., 4]`, or rotated.
        targets: the same. The two broadcast.
        overlap: a function of two boxes, which is 1 where they are equal.
    """
    return 1 - overlap(boxes, targets)


@compiled
def sigmoid_loss(logits: Values, targets: Targets) -> Values:
    """The cross-entropy `−t·log p − (1 − t)·log(1 − p)` of `p = sigmoid(logits)`, for targets t in 0..1.

    Args:
        logits: `[...]`, the inputs of the sigmoids.
        targets: `[...]`, in 0..1.

    >>> float(jaxdet.sigmoid_loss(0.0, 1.0) / jnp.log(2))
    1.0
    """
    return _cross_entropy(logits, jax.lax.stop_gradient(jnp.asarray(targets)))


@compiled
def focal_loss(logits: Values, targets: Targets, *, alpha: Scalar | None = 0.25, gamma: Scalar = 2.0) -> Values:
    """Sigmoid focal loss, `−α_t·(1 − p_t)^γ·log p_t` (Lin et al. 2017), for targets in 0..1.

    α_t is `alpha` for a target of 1 and `1 − alpha` for a target of 0; `None` makes it 1.

    Args:
        logits: `[...]`, the inputs of the sigmoids.
        targets: `[...]`, in 0..1.
        alpha: the weight of a target of 1, or `None` to weigh all alike.
        gamma: γ. The larger it is, the less an easy example counts.
    """
    targets = jax.lax.stop_gradient(targets)
    return focal_weight(jax.nn.sigmoid(logits), targets, alpha, gamma) * sigmoid_loss(logits, targets)


def focal_weight(p: Array, targets: Targets, alpha: Scalar | None, gamma: Scalar) -> Array:
    """`α_t·(1 − p_t)^γ`, which the loss and the matching cost share."""
    balance = 1 if alpha is None else targets * alpha + (1 - targets) * (1 - alpha)
    return balance * _power(targets * (1 - p) + (1 - targets) * p, gamma)


@compiled
def quality_focal_loss(logits: Values, targets: Targets, *, beta: Scalar = 2.0) -> Values:
    """`|target − p|^β` times the cross-entropy, for targets in 0..1 (Li et al. 2020).

    Args:
        logits: `[...]`, the inputs of the sigmoids.
        targets: `[...]`, in 0..1.
        beta: β. The larger it is, the less a near miss counts.
    """
    targets = jax.lax.stop_gradient(targets)
    return _power(abs(targets - jax.nn.sigmoid(logits)), beta) * sigmoid_loss(logits, targets)


@compiled
def varifocal_loss(
    logits: Values, targets: Targets, *, alpha: Scalar = 0.75, gamma: Scalar = 2.0, hold_weight: bool = True
) -> Values:
    """The cross-entropy times the target where that is above 0, and times `α·p^γ` elsewhere (Zhang et al. 2021).

    Args:
        logits: for sigmoids.
        targets: in 0..1.
        alpha: the weight of background.
        gamma: the exponent of its probability.
        hold_weight: whether p is constant in the gradient, as in RT-DETR and the detectors that follow it. False gives
            VarifocalNet's own gradient.
    """
    targets = jax.lax.stop_gradient(targets)
    p = jax.nn.sigmoid(jax.lax.stop_gradient(logits) if hold_weight else logits)
    return jnp.where(targets > 0, targets, alpha * _power(p, gamma)) * sigmoid_loss(logits, targets)


@compiled
def matchability_loss(logits: Values, targets: Targets, *, gamma: Scalar = 1.5) -> Values:
    """DEIM's (Huang et al. 2025): the cross-entropy against `target^γ`, times `p^γ` where the target is 0.

    As in the released code, p is constant in the gradient.

    Args:
        logits: `[...]`, the inputs of the sigmoids.
        targets: `[...]`, the IoU for a match's class, and 0 elsewhere.
        gamma: γ.
    """
    power = _power(jax.lax.stop_gradient(jnp.where(targets > 0, targets, jax.nn.sigmoid(logits))), gamma)
    return jnp.where(targets > 0, 1, power) * _cross_entropy(logits, jnp.where(targets > 0, power, 0))


@compiled
def heatmap_loss(logits: Values, targets: Targets, *, alpha: Scalar = 2.0, beta: Scalar = 4.0) -> Values:
    """`−(1 − p)^α·log p` where the target Y is 1, and `−(1 − Y)^β·p^α·log(1 − p)` elsewhere (Law and Deng 2018).

    The released code keeps p in 0.0001..0.9999, beyond which it has no gradient. This needs no such limit.

    Args:
        logits: `[...]`, the inputs of the sigmoids.
        targets: `[...]`, such as `gaussian_heatmap` draws.
        alpha: α. The larger it is, the less an easy cell counts.
        beta: β. The larger it is, the less a cell near a peak counts.
    """
    is_peak, away = targets == 1, _power(1 - jax.lax.stop_gradient(targets), beta)
    error = jnp.where(is_peak, -logits, logits)
    return jnp.where(is_peak, 1, away) * _power(jax.nn.sigmoid(error), alpha) * sigmoid_loss(error, 0)


@jax.custom_jvp
def _cross_entropy(logits: Array, targets: Array) -> Array:
    slope = jnp.where(logits > 0, 1 - targets, -targets)
    return jnp.where(slope == 0, 0, slope * logits) + log1p_of_fraction(jnp.exp(-abs(logits)))


_cross_entropy.defjvps(
    lambda change, _, logits, targets: (jax.nn.sigmoid(logits) - targets) * change,
    lambda change, _, logits, targets: -jnp.where(jnp.isinf(logits), 0, logits) * change,
)


@jax.custom_jvp
def _power(base: Array | float, exponent: Scalar) -> Array:
    """With a finite gradient at a base of 0. The compiler drops the exponential for a constant exponent of 1 or 2."""
    general = jnp.where(base == 0, jnp.where(exponent == 0, 1, base), jnp.exp(exponent * _log_or_zero(base)))
    return jnp.where(exponent == 2, base * base, jnp.where(exponent == 1, base, general))


_power.defjvps(
    lambda change, _, base, exponent: exponent * _power(base, exponent - 1) * change,
    lambda change, power, base, _: power * _log_or_zero(base) * change,
)


def _log_or_zero(values: Array | float) -> Array:
    return jnp.log(jnp.where(values == 0, 1, values))
