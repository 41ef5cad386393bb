"""One image's objects bid for its candidates, with no N×M array and at a cost that follows the real objects."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.batching import take
from jaxdet._arrays.numerics import argmax, masked
from jaxdet._arrays.platform import by_platform
from jaxdet._arrays.sparse import for_rows
from jaxdet.structures.candidates import Candidates
from jaxdet.structures.truth import GroundTruth

Bid = Callable[[Candidates, GroundTruth], tuple[Array, Array]]
"""From one image's candidates and one object to a flag and a priority for each candidate."""

_ACCELERATOR_PAIRS = 1 << 23  # Object-candidate pairs in one trip: 32 MB of priorities an image.
_EVENLY_SHARED = 240


class Winners(NamedTuple):
    """For each candidate: the object of highest priority, that priority, and whether any object raised its flag.

    `favourite` is each bidder's candidate of highest priority. XLA drops the work for any field that goes unread.
    """

    slot: Int[Array, " N"]
    priority: Float[Array, " N"]
    flagged: Bool[Array, " N"]
    favourite: Int[Array, " M"]


def highest_bids(bid: Bid, candidates: Candidates, truth: GroundTruth, bidders: Bool[Array, " M"]) -> Winners:
    """Run `bid` for each object under `bidders`. A NaN priority never wins, and a tie goes to the lower slot."""
    n, m = len(candidates.places), len(bidders)

    # Each array in the loop's state costs a pass over the candidates, so the flag rides in the slot's lowest bit.
    # Objects come last first, so that a tie needs no memory of the previous best.
    def next_block(slots: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        best, slot_and_flag, favourite = state
        flags, priorities = jax.vmap(lambda one: bid(candidates, one))(take(truth, slots))
        priorities = priorities.astype(best.dtype)
        known = jnp.where(jnp.isnan(priorities), -jnp.inf, priorities)
        alone = len(slots) == 1
        slot, priority = (slots[0], priorities[0]) if alone else (take(slots, argmax(known, 0)), known.max(0))
        best = jnp.where(priority > best, priority, best)
        slot_and_flag = jnp.where(priority == best, 2 * slot | slot_and_flag & 1, slot_and_flag)
        return best, slot_and_flag | flags.any(0).astype(jnp.int32), favourite.at[slots].set(argmax(known))

    start = jnp.full(n, -jnp.inf, truth.boxes.dtype), jnp.zeros(n, jnp.int32), jnp.zeros(m, jnp.int32)
    best, slot_and_flag, favourite = for_rows(bidders, objects_at_once(n), next_block, start, data=(candidates, truth))
    return Winners(slot_and_flag >> 1, best, slot_and_flag & 1 == 1, favourite)


def highest_overlaps(bid: Bid, candidates: Candidates, truth: GroundTruth, bidders: Bool[Array, " M"]) -> Winners:
    """`highest_bids` for a bid that reads only how far the `places` overlap. Masked and NaN ones overlap nothing.

    A CPU does not vectorise a kernel that its threads cannot share evenly, so empty places round their number up.
    """
    n, places = len(candidates.places), candidates.eligible().places
    places = jnp.concatenate([places, jnp.zeros((-n % _EVENLY_SHARED, 4), places.dtype)])
    slot, priority, flagged, favourite = highest_bids(bid, Candidates(anchors=places), truth, bidders)
    return Winners(slot[:n], priority[:n], flagged[:n], favourite)


def objects_at_once(n: int) -> int:
    """How many to set against `n` candidates in one trip of a loop; none if there are no candidates."""
    return n and by_platform(cpu=1, accelerator=max(_ACCELERATOR_PAIRS // n, 1))


def spread(
    candidates: Candidates, index: Int[Array, " L"], claimed: Bool[Array, " L"], priority: Array
) -> tuple[Array, Array]:
    """A claim on a few candidates as one on all N, which is what `Assignment.from_claims` takes."""
    offers = masked(priority, claimed, -jnp.inf)
    dense = jnp.full(len(candidates.places), -jnp.inf, priority.dtype).at[index].max(offers)
    return dense > -jnp.inf, dense
