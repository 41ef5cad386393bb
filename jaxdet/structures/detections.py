"""What selection and post-processing return."""

from dataclasses import KW_ONLY

from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.record import Record
from jaxdet.boxes.rotated import OrRotated
from jaxdet.structures.indexing import ByImage, rows_at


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
        boxes: `[..., K, 4]`, or rotated.
        scores: `[..., K]`.
        labels: `[..., K]`, in `0..C-1`.
        mask: `[..., K]`, true for real detections.
        index: `[..., K]`, the candidate that each came from.
        truncated: `[...]`, true where a cap cut the result.
        instance_masks: `[..., K, h, w]`, boolean. Each covers the whole image, at any resolution.
        keypoints: `[..., K, points, 3]`: x and y in the boxes' unit, then a score.
    """

    boxes: Float[Array, "*#batch K 4"] | OrRotated
    scores: Float[Array, "*#batch K"]
    labels: Int[Array, "*#batch K"]
    mask: Bool[Array, "*#batch K"]
    _: KW_ONLY
    index: Int[Array, "*#batch K"] | None = None
    truncated: Bool[Array, " *#batch"] | None = None
    instance_masks: Bool[Array, "*#batch K mask_height mask_width"] | None = None
    keypoints: Float[Array, "*#batch K keypoints 3"] | None = None

    def gather[T](self, per_candidate: T) -> T:
        """Each detection's own row of every array in a pytree: `[..., N, *rest]` becomes `[..., K, *rest]`.

        It brings along whatever else a network predicts, such as keypoints. Rows under a false mask are zero.

        >>> found = jaxdet.postprocess(jnp.array([[0, 0, 2, 2], [3, 0, 5, 2]]), jnp.array([[0.1], [0.9]]))
        >>> found.gather(jnp.array([10, 20]))[:3].tolist()
        [20, 10, 0]
        """
        if self.index is None:
            raise ValueError("detections.index: expected the candidates' numbers, as postprocess gives, got None")
        return rows_at(self.index, self.mask, per_candidate, "per_candidate", "N")
