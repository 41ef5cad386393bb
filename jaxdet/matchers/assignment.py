"""Which candidate learns from which object."""

from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.batching import mapped, per_device, per_image, take
from jaxdet._arrays.checks import conform
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.loops import varying_as
from jaxdet._arrays.numerics import masked
from jaxdet._arrays.platform import scheduled
from jaxdet._arrays.record import Record
from jaxdet._cpu.narrow import as_bits
from jaxdet.boxes.overlap import ioa, iou
from jaxdet.matchers.bidding import Bid, highest_bids, highest_overlaps
from jaxdet.structures.candidates import Candidates
from jaxdet.structures.detections import Selection
from jaxdet.structures.indexing import ByImage, rows_at
from jaxdet.structures.truth import GroundTruth
from jaxdet.typing import AnyBoxes


class Coverage(Record, ByImage):
    """How well each of M objects is served. All three are 0 for one with no positive.

    Attributes:
        positives: `[..., M]`, how many candidates learn it.
        quality: `[..., M]`, the sum of their qualities.
        best_iou: `[..., M]`, the highest IoU with it among their boxes.
    """

    positives: Int[Array, "*#batch M"]
    quality: Float[Array, "*#batch M"]
    best_iou: Float[Array, "*#batch M"]


class Assignment(Record, ByImage):
    """A matcher's verdict on N candidates. One that is neither positive nor negative is ignored.

    It goes wherever a matcher does, as the matcher that always gives this answer. `assignment[0]` is one image's.

    Attributes:
        index: `[..., N]`, the object's slot in the caller's own truth; 0 off the positives.
        positive: `[..., N]`, true for candidates that learn an object.
        negative: `[..., N]`, true for candidates that learn background.
        quality: `[..., N]`, the soft class target in 0..1; 0 off the positives.
    """

    index: Int[Array, "*#batch N"]
    positive: Bool[Array, "*#batch N"]
    negative: Bool[Array, "*#batch N"]
    quality: Float[Array, "*#batch N"]

    @staticmethod
    @compiled
    def from_index(
        index: Int[Array, "*#batch N"],
        positive: Bool[Array, "*#batch N"],
        *,
        negative: Bool[Array, "*#batch N"] | None = None,
        quality: Float[Array, "*#batch N"] | None = None,
    ) -> "Assignment":
        """An assignment that you already know. By default all others are negatives and every quality is 1.

        >>> jaxdet.Assignment.from_index(jnp.array([1, -1]), jnp.array([True, False])).index
        Array([1, 0], dtype=int32)
        """
        negative = ~positive if negative is None else negative & ~positive
        quality = positive.astype(jnp.float32) if quality is None else masked(quality, positive)
        return Assignment(*jnp.broadcast_arrays(masked(index, positive), positive, negative, quality))

    @staticmethod
    @compiled
    def from_claims(claim: Bid, candidates: Candidates, truth: GroundTruth) -> "Assignment":
        """Let each object claim candidates, and give each contested one to its claimant of highest priority.

        Crowds and objects with no area make no claim. An unclaimed candidate is a negative, unless more than half
        of it lies inside a crowd. No N×M array is built where that would be large.

        Args:
            claim: takes one image's candidates and one object (a `GroundTruth` with no M axis), and returns
                `claimed` and `priority`, each `[N]`. A tie goes to the lower slot, and NaN withdraws the claim.
            candidates: with `anchors` or `boxes`.
            truth: the objects.

        >>> def claim(candidates, one):
        ...     overlap = jaxdet.iou(candidates.boxes, one.boxes)
        ...     return overlap > 0.5, overlap
        >>> candidates = jaxdet.Candidates(boxes=jnp.array([[0, 0, 2, 2], [3, 0, 5, 2]]))
        >>> truth = jaxdet.GroundTruth.from_lists([[[3, 0, 5, 2]]], [[0]])
        >>> jaxdet.Assignment.from_claims(claim, candidates, truth).positive
        Array([[False,  True]], dtype=bool)
        """

        def bid(candidates: Candidates, one: GroundTruth) -> tuple[Array, Array]:
            claimed, priority = claim(candidates, one)
            lowest = jnp.finfo(one.boxes.dtype).min  # Even a claim of priority -inf beats no claim.
            return claimed, masked(jnp.maximum(priority.astype(one.boxes.dtype), lowest), claimed, -jnp.inf)

        def one_image(candidates: Candidates, truth: GroundTruth) -> Assignment:
            winners = highest_bids(bid, candidates, truth, truth.learnable)
            return conclude(winners.slot, winners.priority > -jnp.inf, candidates, truth)

        return match_images(one_image, candidates, truth)

    def __call__(self, candidates: Candidates, truth: GroundTruth) -> "Assignment":
        return self

    def gather[T](self, per_object: T) -> T:
        """Each candidate's own row of every array in a pytree: `[..., M, *rest]` becomes `[..., N, *rest]`.

        Rows off the positives are zero, so padding never leaks. The arrays have this assignment's batch axes, of
        which any may have size 1; a `GroundTruth` broadcasts in full. Its `instance_masks` stay behind, since one for
        each candidate would take gigabytes; pass that array itself if you do want them.
        """
        rows = per_object.replace(instance_masks=None) if isinstance(per_object, GroundTruth) else per_object
        return rows_at(self.index, self.positive, cast(T, rows), "per_object", "M")

    @compiled
    def select(self, selection: Selection) -> "Assignment":
        """The verdicts on K selected candidates. Slots that the selection leaves empty are ignored."""
        chosen = per_image(take, self.index.ndim - 1, self, selection.index)
        return jax.tree.map(lambda leaf: masked(leaf, selection.mask), chosen)

    @compiled
    def union(self) -> "Assignment":
        """One verdict from those along the first axis, such as a decoder's layers (Peng et al. 2025).

        A candidate that is a positive in any of them learns the object that it has most often, or the lowest such slot.

        >>> index = jnp.array([[1, 0], [2, -1], [2, -1]])
        >>> layers = jaxdet.Assignment.from_index(index, index >= 0)
        >>> layers.union().index.tolist(), layers.union().positive.tolist()
        ([2, 0], [True, True])
        """
        if self.index.ndim < 2:
            raise ValueError(f"assignment: expected shape [L, ..., N], got {self.index.shape}")
        index, positive = jnp.broadcast_arrays(self.index, self.positive)
        votes = masked((positive[:, None] & (index[:, None] == index[None])).sum(0, dtype=jnp.int32), positive)
        index = masked(index, votes == votes.max(0, keepdims=True), np.iinfo(np.int32).max).min(0)
        quality = jnp.ones_like(index, self.quality.dtype)
        return Assignment.from_index(index, positive.any(0), negative=self.negative.any(0), quality=quality)

    @compiled
    def counts(self, truth: GroundTruth) -> Int[Array, "*batch M"]:
        """How many positives each object has. A real object with none is unmatched."""
        return over_objects("add", self.positive.astype(jnp.int32), self, truth)

    @compiled
    def coverage(self, boxes: AnyBoxes, truth: GroundTruth) -> Coverage:
        """Each object's positives, their summed quality and their best IoU. No gradient passes.

        Args:
            boxes: `[..., N, 4]`, the decoded predictions, or the anchors' boxes.
            truth: the objects.

        >>> truth = jaxdet.GroundTruth.from_lists([[[0, 0, 2, 2]]], [[0]])
        >>> assignment = jaxdet.Assignment.from_index([0, 0], [True, True], quality=[0.5, 0.25])
        >>> assignment.coverage([[0, 0, 2, 1], [0, 0, 1, 1]], truth).best_iou.tolist()
        [[0.5]]
        """
        quality, overlap = jax.lax.stop_gradient((self.quality, iou(boxes, self.gather(truth).boxes)))
        sums, best = over_objects("add", quality, self, truth), over_objects("max", overlap, self, truth)
        return Coverage(*jnp.broadcast_arrays(self.counts(truth), sums, best))


Matcher = Callable[[Candidates, GroundTruth], Assignment]
"""Any callable from batched candidates and truth to an `Assignment`."""


def match(matcher: Matcher, candidates: Candidates, truth: GroundTruth) -> Assignment:
    """Call any matcher, outside the gradient, and hold its answer to the candidates' shape and mask."""
    answer = jax.lax.stop_gradient(matcher(*jax.lax.stop_gradient((candidates, truth))))
    values = {"candidates": candidates, "truth": truth, "matcher's result": answer}
    _, truth, answer = conform(values, {"matcher's result": Assignment}).values()
    usable, quality = candidates.usable, answer.quality.astype(candidates.places.dtype)
    positive = answer.positive & usable & answer.gather(truth).mask
    return Assignment.from_index(answer.index, positive, negative=answer.negative & usable, quality=quality)


def over_objects(operation: str, values: Array, assignment: Assignment, truth: GroundTruth) -> Array:
    """The `add` or `max` of values from 0 up over each object's positives."""

    def one_image(values: Array, index: Array, positive: Array, mask: Array) -> Array:
        slots = jnp.zeros(len(mask), values.dtype).at[masked(index, positive, len(mask))]
        return getattr(slots, operation)(values, mode="drop")

    return per_image(one_image, values.ndim - 1, values, assignment.index, assignment.positive, truth.mask)


def match_images[T](
    one_image: Callable[..., T], candidates: Candidates, truth: GroundTruth, *others: Any, loops: bool = True
) -> T:
    """Run a matcher written for one image over the batch, as `per_image` does. No gradient passes through it."""
    rank = truth.mask.ndim - 1

    @scheduled
    def on_device(*trees: Any) -> T:
        bits, restored = as_bits(trees)
        return varying_as(mapped(lambda *one: one_image(*restored(one)), rank, *bits, loops=loops), trees)

    return per_device(on_device, rank, *jax.lax.stop_gradient((candidates, truth, *others)))


def conclude(
    index: Int[Array, " N"],
    positive: Bool[Array, " N"],
    candidates: Candidates,
    truth: GroundTruth,
    *,
    negative: Bool[Array, " N"] | None = None,
) -> Assignment:
    """The last step of every matcher, for one image: leave out masked candidates, and negatives inside a crowd."""
    positive &= candidates.usable
    negative = candidates.usable if negative is None else negative & candidates.usable
    if truth.crowd is not None:
        negative &= ~highest_overlaps(_mostly_inside, candidates, truth, truth.mask & truth.crowd).flagged
    return Assignment.from_index(index, positive, negative=negative, quality=positive.astype(truth.boxes.dtype))


def _mostly_inside(candidates: Candidates, crowd: GroundTruth) -> tuple[Array, Array]:
    share = ioa(candidates.places, crowd.boxes)
    return share > 0.5, share
