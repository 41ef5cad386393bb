"""One image's objects bid for its candidates, with no N×M array and, on a CPU, at a cost that follows the real objects.

An object bids either for every candidate (`highest_bids`), or for a few (`offers`, then `highest_offers`).
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.batching import mapped, take
from jaxdet._arrays.numerics import indices, is_label, masked
from jaxdet._arrays.platform import by_platform
from jaxdet._arrays.ranking import max_with_index
from jaxdet._arrays.sparse import for_rows, map_wanted
from jaxdet._cpu.loops import evenly_shared
from jaxdet._cpu.selection import argmax
from jaxdet.structures.candidates import Candidates
from jaxdet.structures.truth import GroundTruth

Bid = Callable[[Candidates, GroundTruth], tuple[Array, Array]]
"""From one image's candidates and one object to a flag and a priority for each candidate."""

# Object-candidate pairs that an accelerator takes at once: where they may be stored, and where they are only reduced.
# The second is about the least work that is worth a wait, so that a loop skips the padding where anchors are many.
_STORED_PAIRS, _FUSED_PAIRS = 1 << 21, 1 << 22
_OFFERS_AT_ONCE, _FEW_PAIRS = 512, 1 << 16
_DROPPED: dict[str, Any] = {"mode": "drop", "wrap_negative_indices": False}


class Winners(NamedTuple):
    """For each candidate: the object of highest priority, that priority, and whether any object raised its flag.

    `favourite` is each bidder's candidate of highest priority. XLA drops the work for any field that goes unread.
    """

    slot: Int[Array, " N"]
    priority: Float[Array, " N"]
    flagged: Bool[Array, " N"]
    favourite: Int[Array, " M"]


def objects_at_once(n: int, *, fused: bool = False) -> int:
    """How many to set against `n` candidates in one trip of a loop; none if there are no candidates.

    A `fused` bid is elementwise, and so takes no memory.
    """
    return n and by_platform(cpu=1, accelerator=max((_FUSED_PAIRS if fused else _STORED_PAIRS) // n, 1))


def highest_bids(
    bid: Bid, candidates: Candidates, truth: GroundTruth, bidders: Bool[Array, " M"], *, fused: bool = False
) -> Winners:
    """Run `bid` for each object under `bidders`. A NaN priority never wins, and a tie goes to the lower slot."""
    n, m = len(candidates.places), len(bidders)

    # Each array in the loop's state costs a pass over the candidates, so the flag rides in the slot's lowest bit.
    # Objects come last first, so that a tie needs no memory of the previous best.
    def next_block(slots: Array, real: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        best, slot_and_flag, favourite = state
        bids, objects = partial(mapped, partial(bid, candidates), 1), take(truth, slots)
        flags, priorities = bids(objects)
        if fused and len(slots) > 1:  # An accelerator would store bids that are read twice, so it bids twice.
            flags = bids(jax.lax.optimization_barrier(objects))[0]
        flags, priorities = masked(flags, real), masked(priorities.astype(best.dtype), real, -jnp.inf)
        priorities = jnp.where(jnp.isnan(priorities), -jnp.inf, priorities)
        if len(slots) == 1:
            priority, slot, flag = priorities[0], slots[0], flags[0]
        else:
            priority, slot, flag = *max_with_index(priorities, slots[:, None]), flags.any(0)
        best = jnp.where(priority > best, priority, best)
        slot_and_flag = jnp.where(priority == best, 2 * slot | slot_and_flag & 1, slot_and_flag)
        favourite = favourite.at[masked(slots, real, m)].set(argmax(priorities), mode="drop")
        return best, slot_and_flag | flag.astype(jnp.int32), favourite

    start = jnp.full(n, -jnp.inf, truth.boxes.dtype), jnp.zeros(n, jnp.int32), jnp.zeros(m, jnp.int32)
    size = objects_at_once(n, fused=fused)
    best, slot_and_flag, favourite = for_rows(bidders, size, next_block, start, data=(candidates, truth))
    return Winners(slot_and_flag >> 1, best, slot_and_flag & 1 == 1, favourite)


def highest_overlaps(
    bid: Bid, candidates: Candidates, truth: GroundTruth, bidders: Bool[Array, " M"], *, fused: bool = True
) -> Winners:
    """`highest_bids` for a bid that reads only how far the `places` overlap. Masked and NaN ones overlap nothing."""
    n, places = len(candidates.places), Candidates(anchors=evenly_shared(candidates.eligible().places))
    slot, priority, flagged, favourite = highest_bids(bid, places, truth, bidders, fused=fused)
    return Winners(slot[:n], priority[:n], flagged[:n], favourite)


def offers[T](offer: Callable[[GroundTruth], T], candidates: Candidates, truth: GroundTruth, *, reads: int) -> T:
    """What each learnable object's `offer` gives, and zeros for other slots. An offer `reads` so many candidates."""
    reads = max(reads, 1)
    size = by_platform(cpu=min(max(_OFFERS_AT_ONCE // reads, 1), 8), accelerator=objects_at_once(reads))
    return map_wanted(offer, truth.learnable, size, truth, data=candidates)


def highest_offers(
    index: Int[Array, "M L"], priority: Float[Array, "M L"], bidders: Bool[Array, " M"], n: int
) -> tuple[Int[Array, " N"], Bool[Array, " N"]]:
    """Each candidate's object, and whether it has one. A priority of -inf is no offer; a tie goes to the lower slot."""
    m, width = index.shape
    if by_platform(cpu=False, accelerator=0 < m * width * n <= _FEW_PAIRS):  # One reduction, and no scatter.
        offered = masked(is_label(index, n) & (priority > -jnp.inf)[..., None], bidders)
        own = jnp.where(offered, priority[..., None], -jnp.inf).reshape(m * width, n)
        best, slot = max_with_index(own, jnp.repeat(indices(m), width)[:, None])
        return masked(slot, best > -jnp.inf), best > -jnp.inf
    index, priority = jax.lax.optimization_barrier((index, priority))  # So that what is compared is computed once.

    # Objects come last first, so whichever equals the best so far has a lower slot than any before it.
    def next_block(slots: Array, real: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        places, own = take((index, priority), slots)
        places = masked(places, masked(own > -jnp.inf, real), n)
        best = state[0].at[places].max(own, **_DROPPED)
        winners = jnp.where(own == take(best, places), slots[:, None], m)
        return best, state[1].at[places].min(winners, **_DROPPED)

    start = jnp.full(n, -jnp.inf, priority.dtype), jnp.full(n, m, jnp.int32)
    size = by_platform(cpu=m if m * width <= 128 else min(max(_OFFERS_AT_ONCE // width, 1), 32), accelerator=m)
    slot = for_rows(bidders, n and size, next_block, start, data=(index, priority))[1]
    return masked(slot, slot < m), slot < m


def won(
    index: Int[Array, "M L"], priority: Float[Array, "M L"], bidders: Bool[Array, " M"], slot: Int[Array, " N"]
) -> Bool[Array, "M L"]:
    """Which offers `highest_offers` accepted."""
    return masked((priority > -jnp.inf) & (take(slot, index) == indices(len(index))[:, None]), bidders)


def of_winners(values: Array, index: Int[Array, "M L"], accepted: Bool[Array, "M L"], n: int) -> Array:
    """For each candidate, the value that came with the offer it `accepted`, or 0."""
    return jnp.zeros(n, values.dtype).at[masked(index, accepted, n)].set(values, **_DROPPED)
