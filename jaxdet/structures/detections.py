"""What selection and post-processing return."""

from dataclasses import KW_ONLY

from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.record import Record
from jaxdet.structures.indexing import ByImage


class Selection(Record):
    """K slots that point into a larger set.

    Attributes:
        index: `[..., K]`, safe to gather with: it is 0 under a false mask.
        mask: `[..., K]`, true for the slots in use.
        truncated: `[...]`, true where K slots were too few.
    """

    index: Int[Array, "*#batch K"]
    mask: Bool[Array, "*#batch K"]
    truncated: Bool[Array, " *#batch"]


class Detections(Record, ByImage):
    """Scored boxes in K slots an image. `detections[i]` is image i's.

    Attributes:
        boxes: `[..., K, 4]`.
        scores: `[..., K]`.
        labels: `[..., K]`, in `0..C-1`.
        mask: `[..., K]`, true for real detections.
        index: `[..., K]`, the candidate that each came from.
        truncated: `[...]`, true where a cap cut the result.
    """

    boxes: Float[Array, "*#batch K 4"]
    scores: Float[Array, "*#batch K"]
    labels: Int[Array, "*#batch K"]
    mask: Bool[Array, "*#batch K"]
    _: KW_ONLY
    index: Int[Array, "*#batch K"] | None = None
    truncated: Bool[Array, " *#batch"] | None = None
