"""What one candidate should learn."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.batching import take
from jaxdet._arrays.numerics import is_label, masked
from jaxdet._arrays.record import Record
from jaxdet.boxes.rotated import OrRotated
from jaxdet.structures.candidates import Anchors
from jaxdet.structures.truth import GroundTruth


class Target(Record):
    """What one candidate should learn. The sums of `Supervision` hand it to your function, with that candidate's row.

    Attributes:
        positive: whether it learns an object. For a negative, the next four are 0.
        box: `[4]` or rotated, the object's.
        label: the object's class.
        index: the object's slot in the truth, for arrays of your own with a row for each object.
        quality: the matcher's soft class target, in 0..1.
        anchor: the candidate's own, as coders take it: `anchor.boxes` is `[4]`. Without anchors, its box.
        image_size: `(height, width)`, if the candidates had one.
        weights: all the `class_weights` as they were given, or ones.
        classes: C.
        truth: all the objects of its image, without their masks.
    """

    positive: Bool[Array, ""]
    box: Float[Array, "4"] | OrRotated
    label: Int[Array, ""]
    index: Int[Array, ""]
    quality: Float[Array, ""]
    anchor: Anchors
    image_size: Any
    weights: Float[Array, " weights"]
    classes: int
    truth: GroundTruth
    _masks: Any  # Those of all the images, and where its own image's start.

    @property
    def keypoints(self) -> Float[Array, "K 3"]:
        """The object's. A negative's are all unlabelled."""
        return masked(take(self.truth.need("keypoints"), self.index), self.positive)

    @property
    def instance_mask(self) -> Bool[Array, "h w"]:
        """The object's. A negative's is empty."""
        return take(*self._own_mask) & self.positive

    @property
    def _own_mask(self) -> tuple[Bool[Array, "masks h w"], Int[Array, ""]]:
        masks, start = self._masks or self.truth.need("instance_masks")
        return masks, start + self.index

    @property
    def scores(self) -> Float[Array, " C"]:
        """What the class scores should be: the quality for the object's class, and 0 for the others.

        A quality of 0 counts as the least float above it, so that a loss can still tell a match from background.
        """
        own = masked(jnp.maximum(self.quality, jnp.finfo(self.quality.dtype).tiny), self.positive)
        return jnp.where(is_label(self.label, self.classes), own, 0)

    @property
    def class_weights(self) -> Float[Array, " C"]:
        """The weight of each class's column, for a loss that has a term for every class."""
        if len(self.weights) != self.classes:
            raise ValueError(f"class_weights: expected shape [..., {self.classes}], got {len(self.weights)} weights")
        return self.weights

    @property
    def weight(self) -> Float[Array, ""]:
        """The weight of the candidate's own class, for a softmax. A negative's is weight C + 1, or else 1."""
        background = self.weights[-1] if len(self.weights) > self.classes else 1
        return jnp.where(self.positive, take(self.weights, self.label), background)
