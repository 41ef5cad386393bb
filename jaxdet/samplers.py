"""Choosing which of an assignment's candidates a loss pays for."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.batching import per_image, take
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import count, indices, masked
from jaxdet._arrays.random import Keys, image_keys
from jaxdet._arrays.ranking import largest, top_k
from jaxdet.structures.assignment import Assignment
from jaxdet.structures.detections import Selection


@compiled
def balanced_sample(
    key: Keys, assignment: Assignment, *, samples: int = 256, positive_fraction: Scalar = 0.5
) -> Selection:
    """A random sample with at most `positive_fraction` positives, filled up with negatives (Ren et al. 2015).

    Args:
        key: one, or one for each image.
        assignment: over N candidates. `assignment.select` takes the result.
        samples: K.
        positive_fraction: of K, rounded down.

    Returns:
        The positives first. `truncated` says that some candidate was left out.
    """
    check_at_least(0, samples=samples)

    def one_image(key: Array, assignment: Assignment) -> Selection:
        return sample_by(
            jax.random.uniform(key, assignment.index.shape, jnp.float32), assignment, samples, positive_fraction
        )

    *batch, _ = jnp.broadcast_shapes(assignment.positive.shape, assignment.negative.shape)
    return per_image(one_image, len(batch), image_keys(key, tuple(batch)), assignment, loops=True)


def sample_by(draws: Float[Array, " N"], assignment: Assignment, samples: int, positive_fraction: Scalar) -> Selection:
    """One image's balanced sample, preferring the candidates of highest draw."""
    kinds = assignment.positive, assignment.negative
    positives, negatives = (top_k(masked(draws, kind, -1), min(samples, len(draws)))[1] for kind in kinds)
    quota = jnp.minimum(count(assignment.positive), _rounded_down(samples * positive_fraction).clip(0, samples))
    size, slot = jnp.minimum(quota + count(assignment.negative), samples), indices(samples)
    index = jnp.where(slot < quota, take(positives, slot), take(negatives, slot - quota))
    return Selection(masked(index, slot < size), slot < size, count(assignment.positive | assignment.negative) > size)


@compiled
def hard_negatives(
    losses: Float[Array, "*#batch N"], assignment: Assignment, *, ratio: Scalar = 3.0
) -> Bool[Array, "*batch N"]:
    """The negatives of highest loss: exactly `ratio` for each of the image's positives, or all if they are fewer.

    Ties go to the lower index, and a NaN loss is never chosen.

    >>> assignment = jaxdet.Assignment.from_index(jnp.zeros(4, int), jnp.array([True, False, False, False]))
    >>> jaxdet.hard_negatives(jnp.array([9.0, 1.0, 1.0, 2.0]), assignment, ratio=2).tolist()
    [False, True, False, True]
    """
    positives = count(assignment.positive).astype(losses.dtype)
    wanted = _rounded_down(jnp.minimum(masked(ratio * positives, positives > 0), losses.shape[-1]))
    eligible = assignment.negative & ~jnp.isnan(losses)
    return per_image(largest, losses.ndim - 1, jax.lax.stop_gradient(losses), eligible, wanted)


def _rounded_down(product: Array | float) -> Array:
    """A product such as 100 × 0.29 may fall an ulp short of the whole number that it means."""
    return jnp.floor(product * (1 + 2**-22)).astype(jnp.int32)
