"""Mask2Former's matching cost."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.batching import mapped, per_image_pooled, take
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import indices, masked
from jaxdet._arrays.platform import by_platform
from jaxdet._arrays.record import Record
from jaxdet._arrays.sparse import map_wanted
from jaxdet.losses.elementwise import sigmoid_loss
from jaxdet.masks.overlap import dice_of_sums
from jaxdet.masks.points import sampled
from jaxdet.matchers.costs import CostMatrix
from jaxdet.structures.candidates import Candidates
from jaxdet.structures.truth import GroundTruth


class MaskCost(Record):
    """The mean `sigmoid_loss` and the `dice_loss` of each predicted mask against each true one (Cheng et al. 2022).

    It reads `mask_logits`, at `mask_points` if there are any. A cost that is not finite forbids its pair. Only real
    objects take time, and no gradient passes.

    Attributes:
        cross_entropy_weight: the weight of the first.
        dice_weight: the weight of the second.
    """

    cross_entropy_weight: Scalar = 5.0
    dice_weight: Scalar = 5.0

    @compiled
    def __call__(self, candidates: Candidates, truth: GroundTruth) -> CostMatrix:
        logits, points = candidates.need("mask_logits", self), candidates.mask_points
        if points is None:
            centres = (np.indices(logits.shape[-2:]).reshape(2, -1).T + 0.5) / logits.shape[-2:]
            points = jnp.expand_dims(jnp.asarray(centres[:, ::-1], truth.boxes.dtype), range(logits.ndim - 3))
        arrays = truth.need("instance_masks"), self, logits, points, truth.mask
        return per_image_pooled(_one_image, logits.ndim - 3, *jax.lax.stop_gradient(arrays))


def _one_image(masks: Array, first: Array, cost: MaskCost, logits: Array, points: Array, real: Array) -> Array:
    """Both losses are linear in the true mask where they meet it, so each takes one matrix product."""

    def query(logits: Array) -> tuple[Array, Array]:
        # The barrier fetches the mask whole, which is quicker than point by point.
        logits = sampled(jax.lax.optimization_barrier(logits), points)
        return jnp.stack([logits, jax.nn.sigmoid(logits)]), sigmoid_loss(logits, 0)

    both, if_empty = mapped(query, 1, logits, loops=True)
    if_empty, areas = if_empty.sum(1), both.sum(2)[:, 1]

    def row(slot: Array) -> Array:
        target = sampled(take(masks, slot), points)
        gained, shared = jnp.matmul(both, target, precision="highest").T
        total = cost.cross_entropy_weight * (if_empty - gained) / len(points)
        total += cost.dice_weight * (1 - dice_of_sums(shared, areas + target.sum(), 1))
        return masked(total, jnp.isfinite(total), jnp.inf)

    return map_wanted(row, real, by_platform(cpu=8, accelerator=32), first + indices(len(real)), data=(logits, masks))
