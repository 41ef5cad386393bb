"""R-CNN's box regression (Girshick et al. 2014)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdet._arrays.batching import per_image
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import indices, masked, safe_divide
from jaxdet.typing import CandidateMask, Deltas, Scalar


@compiled
def rcnn_regressors(
    features: Float[Array, "*#batch N D"],
    deltas: Deltas,
    labels: Int[Array, "*#batch N"],
    *,
    classes: int,
    ridge: Scalar = 1000.0,
    mask: CandidateMask = None,
) -> Float[Array, "*batch C inputs 4"]:
    """Fit each class's box regressor in closed form, by ridge regression.

    As in the released code, the class's mean deltas are taken off first and added to the bias afterwards, so that they
    are not shrunk. The rest is the w that minimises `‖deltas − mean − [features, 1]·w‖² + ridge·‖w‖²`.

    Args:
        features: `[..., N, D]`, with the RoIs of all images along N. The paper uses those of IoU 0.6 or more.
        deltas: `[..., N, 4]`, from `coder.encode`.
        labels: `[..., N]`.
        classes: C. One with no RoI gets zeros, which leave boxes as they are.
        ridge: the paper's λ, above 0.
        mask: `[..., N]`, false for RoIs to leave out.

    Returns:
        `[..., C, D+1, 4]`, the bias last.
    """
    check_at_least(1, classes=classes)

    def fit(inputs: Array, deltas: Array, labels: Array) -> Array:
        def one_class(label: Array) -> Array:
            own = masked(inputs, labels == label)
            mean = safe_divide((own[:, -1:] * deltas).sum(0), own[:, -1].sum())
            gram = jnp.matmul(own.T, own, precision="highest") + ridge * jnp.eye(own.shape[1], dtype=own.dtype)
            return jnp.linalg.solve(gram, jnp.matmul(own.T, deltas - mean[None], precision="highest")).at[-1].add(mean)

        return jax.lax.map(one_class, indices(classes))

    inputs = jnp.concatenate([features, jnp.ones_like(features[..., :1])], axis=-1)
    return per_image(fit, labels.ndim - 1, masked(inputs, mask), masked(deltas, mask), labels)
