"""Exact greedy suppression in one image.

A trip takes the best few live boxes, settles them among themselves, and strikes all that the winners overlap in one
pass. The number of trips follows the number of boxes kept, and memory is linear. A CPU takes 32 boxes a trip, and an
accelerator thousands.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.batching import take
from jaxdet._arrays.loops import while_loop
from jaxdet._arrays.numerics import count, indices, masked, packed
from jaxdet._arrays.platform import by_platform
from jaxdet._arrays.ranking import top_k
from jaxdet.boxes.overlap import iou
from jaxdet.structures.detections import Selection

_WORD = 32


class Pool(NamedTuple):
    """Boxes that compete: all with all or, given labels, each with those of its own label."""

    boxes: Float[Array, "n 4"]
    labels: Int[Array, " n"] | None

    def overlaps(self, others: "Pool") -> Float[Array, "n others"]:
        """The IoU of each of these boxes with each of the others that it competes with, and 0 for the rest."""
        return masked(iou(self.boxes[:, None], others.boxes[None]), self._rivals(others))

    def suppresses(self, others: "Pool", iou_threshold: Array, kept: Array | None = None) -> Bool[Array, "n others"]:
        """Which of these boxes, or of those that are `kept`, would suppress which of the others."""
        thresholds = masked(jnp.full(len(self.boxes), iou_threshold), kept, jnp.inf)
        return masked(iou(self.boxes[:, None], others.boxes[None]) > thresholds[:, None], self._rivals(others))

    def _rivals(self, others: "Pool") -> Bool[Array, "n others"] | None:
        return None if self.labels is None or others.labels is None else self.labels[:, None] == others.labels[None]


class Kept(NamedTuple):
    """The ids of the first K boxes kept, and how many were found, which may be more."""

    ids: Int[Array, " K"]
    found: Int[Array, ""]

    @classmethod
    def none(cls, slots: int) -> "Kept":
        return cls(jnp.zeros(slots, jnp.int32), jnp.int32(0))

    @property
    def mask(self) -> Bool[Array, " K"]:
        return indices(len(self.ids)) < self.found

    @property
    def overflows(self) -> Bool[Array, ""]:
        return self.found > len(self.ids)

    def plus(self, ids: Int[Array, " n"], mask: Bool[Array, " n"]) -> "Kept":
        return Kept(packed(self.ids, ids, mask, self.found), self.found + count(mask))

    def selection(self) -> Selection:
        return Selection(self.ids, self.mask, self.overflows)


def pool_size(slots: int) -> int:
    """How many boxes an accelerator settles at once: enough, as a rule, to fill the slots in one trip."""
    return min(max(32 * slots, 1024), 8192)


def suppress(pool: Pool, keys: Float[Array, " n"], ids: Int[Array, " n"], iou_threshold: Array, kept: Kept) -> Kept:
    """Add the survivors of `pool` to `kept`, best first, until it overflows. `keys` are from `ranking_key`."""
    width = min(by_platform(cpu=_WORD, accelerator=pool_size(len(kept.ids))), len(keys))
    if width == 0:
        return kept

    def trip(state: tuple[Array, Kept, Array]) -> tuple[Array, Kept, Array]:
        keys, kept, _ = state
        best, places = top_k(keys, width)
        leaders = take(pool, places)
        stays = _settle(leaders, best > -jnp.inf, iou_threshold)
        struck = leaders.suppresses(pool, iou_threshold, stays).any(0)
        keys = jnp.where(struck, -jnp.inf, keys).at[places].set(-jnp.inf)
        return keys, kept.plus(take(ids, places), stays), best[-1] > -jnp.inf

    start = (keys, kept, jnp.bool_(True))
    if width == len(keys):
        return trip(start)[1]
    return while_loop(lambda state: state[2] & ~state[1].overflows, trip, start, data=(pool, keys, iou_threshold))[1]


def _settle(pool: Pool, alive: Bool[Array, " T"], iou_threshold: Array) -> Bool[Array, " T"]:
    """The greedy result for boxes in order: the fixed point of "a box stays if no earlier one that stays hits it".

    Each round fixes at least one more box, so the loop ends. The hits are kept as bits, 32 boxes to a word.
    """
    size, words = len(alive), -(-len(alive) // _WORD)
    places = indices(words * _WORD)  # Those past the end are earlier than no box.

    def as_words(flags: Array) -> Array:
        flags = flags.reshape(_WORD, words, *flags.shape[1:]).astype(jnp.uint32)
        return (flags << jax.lax.broadcasted_iota(jnp.uint32, flags.shape, 0)).sum(0, jnp.uint32)

    hits = as_words(take(pool, places).suppresses(pool, iou_threshold) & (places[:, None] < indices(size)[None]))

    def again(state: tuple[Array, Array]) -> tuple[Array, Array]:
        stays = alive & ~(hits & as_words(take(state[0], places))[:, None] != 0).any(0)
        return stays, (stays != state[0]).any()

    return while_loop(lambda state: state[1], again, (alive, jnp.bool_(True)), data=(hits, alive), steps=8)[0]
