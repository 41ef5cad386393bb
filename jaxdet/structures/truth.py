"""The labelled objects of a batch of images."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from numpy.typing import ArrayLike

from jaxdet._arrays.numerics import masked
from jaxdet._arrays.record import Record
from jaxdet.boxes.geometry import box_area
from jaxdet.structures.indexing import ByImage
from jaxdet.structures.ragged import box_rows, column_rows, pad_rows, slots_for


class GroundTruth(Record, ByImage):
    """Objects in M slots an image. Whatever lies under a false `mask` has no effect. `truth[i]` is image i's.

    Attributes:
        boxes: `[..., M, 4]`.
        labels: `[..., M]`, in `0..C-1`.
        mask: `[..., M]`, true for real objects.
        crowd: `[..., M]`, true for regions that stand for many objects. They are never targets.
        difficult: `[..., M]`, true for objects that VOC scoring neither demands nor punishes.
        area: `[..., M]`, for scoring by size, where it is not the area of the box.
    """

    boxes: Float[Array, "*#batch M 4"]
    labels: Int[Array, "*#batch M"]
    mask: Bool[Array, "*#batch M"]
    _: KW_ONLY
    crowd: Bool[Array, "*#batch M"] | None = None
    difficult: Bool[Array, "*#batch M"] | None = None
    area: Float[Array, "*#batch M"] | None = None

    @classmethod
    def from_lists(
        cls,
        boxes: Sequence[ArrayLike],
        labels: Sequence[ArrayLike],
        *,
        max_objects: int | None = None,
        crowd: Sequence[ArrayLike] | None = None,
        difficult: Sequence[ArrayLike] | None = None,
        area: Sequence[ArrayLike] | None = None,
    ) -> "GroundTruth":
        """Check and pad one list of objects for each image. It runs on the host and holds NumPy arrays.

        Args:
            boxes: an `[m, 4]` array or list for each image.
            labels: `[m]` for each image, and so `crowd`, `difficult` and `area`.
            max_objects: the number of slots. The default is the next power of two, so that few shapes are compiled.

        Raises:
            ValueError: if an object would not fit, a box is inverted or not finite, or a label is negative.

        >>> jaxdet.GroundTruth.from_lists([[[0, 0, 2, 2]], []], [[1], []], max_objects=2).mask
        array([[ True, False],
               [False, False]])
        """
        rows = box_rows(boxes)
        counts = [len(row) for row in rows]
        slots = slots_for(counts, max_objects)
        columns = {
            "labels": (labels, np.int32),
            "crowd": (crowd, np.bool_),
            "difficult": (difficult, np.bool_),
            "area": (area, np.float64),
        }
        fields: dict[str, Any] = {
            name: pad_rows(column_rows(name, values, counts, dtype), slots, np.empty(0, dtype))
            for name, (values, dtype) in columns.items()
            if values is not None
        }
        fields["boxes"] = pad_rows(rows, slots, np.empty((0, 4), np.float32))
        fields["mask"] = np.arange(slots) < np.array(counts, int)[:, None]
        return cls(**fields)

    @property
    def countable(self) -> Bool[Array, "*batch M"]:
        """The objects that a detector should find: real, and no crowd."""
        return self.mask if self.crowd is None else self.mask & ~self.crowd

    @property
    def learnable(self) -> Bool[Array, "*batch M"]:
        """The objects that can be targets: countable, and with an area."""
        return self.countable & (box_area(self.boxes) > 0)

    def keep(self, mask: Bool[Array, "*#batch M"]) -> "GroundTruth":
        """Only the objects under `mask`, each in its own slot, with zeros in all other slots."""
        return jax.tree.map(lambda leaf: masked(leaf, self.mask & mask), self)
