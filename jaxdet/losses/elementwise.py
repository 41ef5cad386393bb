"""Unreduced losses. Their arguments broadcast."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Real

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.compiled import compiled
from jaxdet.boxes.overlap import Overlap, iou

Values = Float[Array, " *#batch"]
Targets = Real[Array, " *#batch"]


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
    return optax.sigmoid_focal_loss(
        *jnp.broadcast_arrays(logits, jax.lax.stop_gradient(targets)), alpha=alpha, gamma=gamma
    )


@compiled
def iou_loss(boxes: Float[Array, "*#batch 4"], targets: Float[Array, "*#batch 4"], *, overlap: Overlap = iou) -> Values:
    """`1 − overlap(boxes, targets)`, for `iou`, `giou`, `diou`, `ciou` or a function of your own."""
    return 1 - overlap(boxes, targets)
