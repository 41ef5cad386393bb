"""One image's objects bid for its candidates, with no N×M array and at a cost that follows the real objects."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.batching import take
from jaxdet._arrays.loops import for_blocks
from jaxdet._arrays.numerics import argmax, count, indices, true_first
from jaxdet._arrays.platform import by_platform
from jaxdet.structures.candidates import Candidates
from jaxdet.structures.truth import GroundTruth

Bid = Callable[[Candidates, GroundTruth], tuple[Array, Array]]
"""From one image's candidates and one object to a flag and a priority for each candidate."""

_ACCELERATOR_PAIRS = 1 << 23  # Object-candidate pairs in one trip: 32 MB of priorities an image.


class Winners(NamedTuple):
    """For each candidate: the object of highest priority, that priority, and whether any object raised its flag."""

    slot: Int[Array, " N"]
    priority: Float[Array, " N"]
    flagged: Bool[Array, " N"]


def highest_bids(bid: Bid, candidates: Candidates, truth: GroundTruth, bidders: Bool[Array, " M"]) -> Winners:
    """Run `bid` for each object under `bidders`. A NaN priority never wins, and a tie goes to the lower slot."""
    n, m = len(candidates.places), len(bidders)
    nobody = Winners(jnp.zeros(n, jnp.int32), jnp.full(n, -jnp.inf, truth.boxes.dtype), jnp.zeros(n, bool))
    if n == 0 or m == 0:
        return nobody
    size = by_platform(cpu=1, accelerator=min(m, max(_ACCELERATOR_PAIRS // n, 1)))
    order, total = true_first(bidders), count(bidders)

    def next_block(offset: Array, best: Winners) -> Winners:
        slots = take(order, jnp.minimum(offset + indices(size), total - 1))  # The last bidder fills up its block.
        flags, priorities = jax.vmap(lambda one: bid(candidates, one))(take(truth, slots))
        priorities = jnp.where(jnp.isnan(priorities), -jnp.inf, priorities).astype(best.priority.dtype)
        slot = slots[0] if size == 1 else take(slots, argmax(priorities, axis=0))
        priority = priorities.max(0)
        wins = priority > best.priority
        return Winners(
            jnp.where(wins, slot, best.slot), jnp.where(wins, priority, best.priority), best.flagged | flags.any(0)
        )

    return for_blocks(total, size, next_block, nobody, data=(candidates, truth))
