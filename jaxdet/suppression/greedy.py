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
from jaxdet._cpu.sieve import sieved
from jaxdet.boxes.frames import Frame
from jaxdet.boxes.geometry import area, frame, is_rotated
from jaxdet.boxes.intersection import at_most_shared
from jaxdet.boxes.overlap import iou
from jaxdet.boxes.rotated import OrRotated
from jaxdet.structures.detections import Selection

_WORD = 32


class Pool(NamedTuple):
    """Boxes that compete: all with all or, given labels, each with those of its own label."""

    boxes: Float[Array, "n 4"] | OrRotated
    labels: Int[Array, " n"] | None

    def overlaps(self, others: "Pool") -> Float[Array, "n others"]:
        """The IoU of each of these boxes with each of the others that it competes with, and 0 for the rest."""
        return masked(iou(self.boxes[:, None], others.boxes[None]), self.rivals(others))

    def suppresses(self, others: "Pool", iou_threshold: Array) -> Bool[Array, "n others"]:
        """Which of these boxes would suppress which of the others."""
        return masked(iou(self.boxes[:, None], others.boxes[None]) > iou_threshold, self.rivals(others))

    def strikes(
        self, others: "Pool", alive: Bool[Array, " others"], frames: Frame | None, iou_threshold: Array
    ) -> Array:
        """Which of the others that are `alive` any of these suppresses. Their `frames` rule out far rotated ones."""

        def is_struck(others: Pool) -> Array:
            return self.suppresses(others, iou_threshold).any(0)

        if frames is None:
            return is_struck(others)
        own, theirs = frame(self.boxes[:, None]), jax.tree.map(lambda column: column[None], frames)
        most = 1.01 * at_most_shared(own, theirs)  # With room for rounding.
        near = masked(most > iou_threshold * (area(own) + area(theirs) - most), self.rivals(others))
        return sieved(is_struck, others, (near.any(0) | (iou_threshold < 0)) & alive)

    def only(self, kept: Bool[Array, " n"]) -> "Pool":
        """The same pool, in which a copy of the first box, which is always kept, stands in for each that is not."""
        return take(self, masked(indices(len(kept)), kept))

    def rivals(self, others: "Pool") -> Bool[Array, "n others"] | None:
        """Which compete with which, or `None` if all do."""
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
    return min(max(32 * slots, 1024), 3072 + slots, 8192)


def suppress(pool: Pool, keys: Float[Array, " n"], ids: Int[Array, " n"], iou_threshold: Array, kept: Kept) -> Kept:
    """Add the survivors of `pool` to `kept`, best first, until it overflows. `keys` are from `ranking_key`."""
    width = min(by_platform(cpu=_WORD, accelerator=pool_size(len(kept.ids))), len(keys))
    if width == 0:
        return kept
    frames = frame(pool.boxes) if is_rotated(pool.boxes) else None

    def trip(state: tuple[Array, Kept, Array]) -> tuple[Array, Kept, Array]:
        keys, kept, _ = state
        best, places = top_k(keys, width)
        leaders = take(pool, places)
        stays = _settle(leaders, best > -jnp.inf, iou_threshold)
        keys = keys.at[places].set(-jnp.inf)
        struck = leaders.only(stays).strikes(pool, keys > -jnp.inf, frames, iou_threshold)
        return (
            jnp.where(struck, -jnp.inf, keys),
            kept.plus(take(ids, places), stays),
            best[-1] > -jnp.inf,
        )

    start = (keys, kept, jnp.bool_(True))
    if width == len(keys):
        return trip(start)[1]
    return while_loop(lambda state: state[2] & ~state[1].overflows, trip, start, data=(pool, keys, iou_threshold))[1]


def _settle(pool: Pool, alive: Bool[Array, " T"], iou_threshold: Array) -> Bool[Array, " T"]:
    """The greedy result for boxes in order: the fixed point of "a box stays if no earlier one that stays hits it".

    Boxes are kept as bits, 32 to a word. A round settles each word given the words before it, and so fixes at least one
    more word.
    """
    words = -(-len(alive) // _WORD)
    place, bit = indices(words * _WORD), jnp.arange(_WORD, dtype=jnp.uint32)
    pool, real = take(pool, place), take(alive, place) & (place < len(alive))

    def as_words(flags: Array) -> Array:
        flags = flags.reshape(words, _WORD, *flags.shape[1:]).astype(jnp.uint32)
        return (flags << jax.lax.broadcasted_iota(jnp.uint32, flags.shape, 1)).sum(1, jnp.uint32)

    hits = as_words(pool.suppresses(pool, iou_threshold) & (place[:, None] < place[None]))
    own_word = hits.at[place // _WORD, place].get(mode="clip").reshape(words, _WORD)

    def within_words(free: Array) -> Array:
        stays = as_words(free)
        for turn in range(1, _WORD):
            stays &= ~((own_word[:, turn] & stays != 0).astype(jnp.uint32) << turn)
        return stays

    def again(state: tuple[Array, Array]) -> tuple[Array, Array]:
        is_earlier = indices(words)[:, None] < place[None] // _WORD
        stays = within_words(real & ~(is_earlier & (hits & state[0][:, None] != 0)).any(0))
        return stays, (stays != state[0]).any()

    if words == 1:
        stays = within_words(real)
    else:
        stays = while_loop(
            lambda state: state[1], again, (as_words(real), jnp.bool_(True)), data=(hits, real), steps=8
        )[0]
    return (stays[:, None] >> bit[None] & 1 == 1).ravel()[: len(alive)]
