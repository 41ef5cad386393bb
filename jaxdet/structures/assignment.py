"""Which candidate learns from which object."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.batching import per_image, per_image_held, take
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import masked
from jaxdet._arrays.record import Record
from jaxdet.boxes.overlap import ioa
from jaxdet.structures.bidding import Bid, highest_bids, highest_overlaps
from jaxdet.structures.candidates import Candidates
from jaxdet.structures.detections import Selection
from jaxdet.structures.truth import GroundTruth

T = TypeVar("T")


class Assignment(Record):
    """A matcher's verdict on N candidates. One that is neither positive nor negative is ignored.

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
        of it lies inside a crowd. Only real objects are visited, and no N×M array is built.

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

    def gather(self, per_object: T) -> T:
        """Each candidate's own row of every array in a pytree: `[..., M, *rest]` becomes `[..., N, *rest]`.

        Rows off the positives are zero, so padding never leaks. The arrays have this assignment's batch axes, of
        which any may have size 1; a `GroundTruth` broadcasts in full.
        """
        return _gather(self, per_object)

    @compiled
    def select(self, selection: Selection) -> "Assignment":
        """The verdicts on K selected candidates. Slots that the selection leaves empty are ignored."""
        chosen = per_image(take, self.index.ndim - 1, self, selection.index)
        return jax.tree.map(lambda leaf: masked(leaf, selection.mask), chosen)

    @compiled
    def counts(self, truth: GroundTruth) -> Int[Array, "*batch M"]:
        """How many positives each object has. A real object with none is unmatched."""

        def one_image(index: Array, positive: Array, mask: Array) -> Array:
            return jnp.zeros(len(mask), jnp.int32).at[index].add(positive.astype(jnp.int32))

        return per_image(one_image, self.index.ndim - 1, self.index, self.positive, truth.mask)


Matcher = Callable[[Candidates, GroundTruth], Assignment]
"""Any callable from batched candidates and truth to an `Assignment`."""


def match_images(one_image: Matcher, candidates: Candidates, truth: GroundTruth, *, loops: bool = True) -> Assignment:
    """Run a matcher written for one image over the batch. No gradient passes through it."""
    return per_image_held(one_image, truth.mask.ndim - 1, candidates, truth, loops=loops)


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


@compiled
def _gather(assignment: Assignment, per_object: T) -> T:
    batch = assignment.index.shape[:-1]
    for shape in map(np.shape, jax.tree.leaves(per_object)):
        if len(shape) <= len(batch) or any(a != b and 1 not in (a, b) for a, b in zip(shape, batch, strict=False)):
            raise ValueError(f"per_object: expected the batch axes {batch} and then M, got {shape}")

    def one_image(index: Array, positive: Array, tree: T) -> T:
        return jax.tree.map(lambda rows: masked(rows, positive), take(tree, index))

    return per_image(one_image, len(batch), assignment.index, assignment.positive, per_object)
