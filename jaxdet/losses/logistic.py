"""Cross-entropy on sigmoids. On a CPU, one exponential and a short series far outrun the usual two `log1p`s."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdet._arrays.numerics import odd_series


class Odds(NamedTuple):
    """p = sigmoid(logits), q = 1 − p, and what being an object or background costs: −log p and −log q."""

    p: Array
    q: Array
    as_object: Array
    as_background: Array

    def cross_entropy(self, targets: Array | float) -> Array:
        """Against targets in 0..1."""
        return targets * self.as_object + (1 - targets) * self.as_background


@jax.custom_jvp
def odds(logits: Array) -> Odds:
    """Each to full precision, however large the logits."""
    above = logits > 0
    small = jnp.exp(jnp.where(above, -logits, logits))
    reciprocal = 1 / ((1 + small) * (2 + small))  # With two divisions, XLA writes `small` out.
    tail = 2 * odd_series(small * (1 + small) * reciprocal, 1, 1.0)  # log(1 + small), as 2·atanh(small / (2 + small)).
    likely = (2 + small) * reciprocal
    p, q = jnp.where(above, 1, small) * likely, jnp.where(above, small, 1) * likely
    return Odds(p, q, tail - jnp.where(above, 0, logits), tail + jnp.where(above, logits, 0))


@odds.defjvp
def _odds_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Odds, Odds]:
    p, q, _, _ = result = odds(*primals)
    return result, Odds(*(slope * tangents[0] for slope in (p * q, -p * q, -q, p)))


def cross_entropy(logits: Array, targets: Array | float) -> Array:
    """Against targets in 0..1."""
    return odds(logits).cross_entropy(targets)
