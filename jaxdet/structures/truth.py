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
from jaxdet.boxes.rotated import OrRotated, RotatedBoxes
from jaxdet.structures.indexing import ByImage
from jaxdet.structures.ragged import box_rows, column_rows, keypoint_rows, mask_rows, pad_rows, slots_for


class GroundTruth(Record, ByImage):
    """Objects in M slots an image. Whatever lies under a false `mask` has no effect. `truth[i]` is image i's.

    Attributes:
        boxes: `[..., M, 4]`, or rotated.
        labels: `[..., M]`, in `0..C-1`.
        mask: `[..., M]`, true for real objects.
        crowd: `[..., M]`, true for regions that stand for many objects. They are never targets.
        difficult: `[..., M]`, true for objects that VOC scoring neither demands nor punishes.
        area: `[..., M]`, for scoring by size, where it is not the area of the box.
        instance_masks: `[..., M, h, w]`, boolean. Each covers the whole image, at any resolution.
        keypoints: `[..., M, K, 3]`: x and y in the boxes' unit, then COCO's visibility, which is 0 for a point that is
            not labelled.
    """

    boxes: Float[Array, "*#batch M 4"] | OrRotated
    labels: Int[Array, "*#batch M"]
    mask: Bool[Array, "*#batch M"]
    _: KW_ONLY
    crowd: Bool[Array, "*#batch M"] | None = None
    difficult: Bool[Array, "*#batch M"] | None = None
    area: Float[Array, "*#batch M"] | None = None
    instance_masks: Bool[Array, "*#batch M mask_height mask_width"] | None = None
    keypoints: Float[Array, "*#batch M keypoints 3"] | None = None

    @classmethod
    def from_lists(
        cls,
        boxes: Sequence[ArrayLike | RotatedBoxes],
        labels: Sequence[ArrayLike],
        *,
        max_objects: int | None = None,
        crowd: Sequence[ArrayLike] | None = None,
        difficult: Sequence[ArrayLike] | None = None,
        area: Sequence[ArrayLike] | None = None,
        instance_masks: Sequence[ArrayLike] | None = None,
        keypoints: Sequence[ArrayLike] | None = None,
    ) -> "GroundTruth":
        """Check and pad one list of objects for each image. It runs on the host and holds NumPy arrays.

        Args:
            boxes: an `[m, 4]` array or list for each image, or `RotatedBoxes` of shape `[m, 5]`.
            labels: `[m]` for each image, from 0 up.
            max_objects: the number of slots. The default is the next power of two, so that few shapes are compiled.
            crowd: `[m]` for each image, true for a region that holds many objects.
            difficult: `[m]` for each image, true for an object that VOC's AP passes over.
            area: `[m]` for each image, which decides an object's size range in COCO's AP.
            instance_masks: `[m, h, w]` for each image, all of one size, as booleans or as 0 and 1.
            keypoints: `[m, K, 3]` for each image, or `[m, K, 2]` if every point is labelled.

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
        padded: Any = pad_rows(rows, slots, np.empty((0, rows[0].shape[1] if rows else 4), np.float32))
        fields["boxes"] = RotatedBoxes(padded) if padded.shape[2] == 5 else padded
        for name, values, checked in (
            ("instance_masks", instance_masks, mask_rows),
            ("keypoints", keypoints, keypoint_rows),
        ):
            if values is not None:
                own, empty = checked(values, counts)
                fields[name] = pad_rows(own, slots, empty)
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

    def need(self, field: str) -> Any:
        """`instance_masks` or `keypoints`, or an error that says how to get them."""
        if (value := getattr(self, field)) is None:
            raise ValueError(f"truth.{field}: expected them, as batches and scenes give with {field}=True, got None")
        return value

    def keep(self, mask: Bool[Array, "*#batch M"]) -> "GroundTruth":
        """Only the objects under `mask`, each in its own slot, with zeros in all other slots."""
        return jax.tree.map(lambda leaf: masked(leaf, self.mask & mask), self)
