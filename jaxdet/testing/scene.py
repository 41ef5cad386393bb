"""A small batch that holds every kind of input, and its awkward variants. All are built on the host."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxdet._arrays.record import Record
from jaxdet.boxes.rotated import RotatedBoxes
from jaxdet.structures.candidates import Anchors, Candidates
from jaxdet.structures.truth import GroundTruth

BATCH, SLOTS, CLASSES, RAW, SIDE = 4, 6, 3, 24, 32
PREDICTIONS = "boxes", "scores", "raw", "images"

_AWKWARD_BOXES = [
    [4, 4, 20, 20],
    [4, 4, 20, 20],
    [3, 7, 3, 7],
    [0, 0, 1e-6, 1e-6],
    [25, 0, 13, 12],
    [0, 0, 1e6, 1e6],
    [9e5, 9e5, 1e6, 1e6],
    [5, 5, 5, 30],
    [0, 0, 1e-6, 1e6],
]


class Scene(Record):
    """Inputs for a function under test. All but `anchors` have the batch axes.

    Attributes:
        key: raw random keys, one for each image.
        truth: with holes in its mask, a crowd, and an empty image.
        anchors: N, shared by the batch.
        boxes: `[..., N, 4]`, near the anchors.
        scores: `[..., N, 3]`, probabilities.
        raw: `[..., N, 24]`, normal numbers from which to cut logits and deltas.
        images: `[..., 32, 32, 2]`.
        mask: `[..., N]`.
        class_weights: `[..., 3]`.
        image_weights: `[...]`.
    """

    image_size: ClassVar[tuple[int, int]] = SIDE, SIDE

    key: Any
    truth: Any
    anchors: Any
    boxes: Any
    scores: Any
    raw: Any
    images: Any
    mask: Any
    class_weights: Any = None
    image_weights: Any = None

    @classmethod
    def random(cls, grids: tuple[tuple[int, int], ...], slots: int = SLOTS) -> "Scene":
        """A seeded scene whose anchors are the cells of the given `(rows, columns)` grids."""
        rng, anchors = np.random.default_rng(0), _cells(grids)
        n, corner = len(anchors.boxes), rng.uniform(0, 16, (BATCH, slots, 2))
        mask = np.array([[1, 0, 1, 1, 0, 1], [1, 1, 1, 0, 0, 0], [0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 1, 0]], bool)
        crowd = np.arange(BATCH * SLOTS).reshape(BATCH, SLOTS) == 3
        boxes: Any = np.concatenate([corner, corner + rng.uniform(7, 16, corner.shape)], -1)
        labels: Any = rng.integers(CLASSES, size=(BATCH, slots), dtype=np.int32)
        scene = cls(
            key=rng.integers(2**32, size=(BATCH, 2), dtype=np.uint32),
            truth=GroundTruth(boxes, labels, mask[:, :slots], crowd=crowd[:, :slots]),  # type: ignore[arg-type]
            anchors=anchors,
            boxes=np.asarray(anchors.boxes) + rng.uniform(-3, 3, (BATCH, n, 4)),
            scores=rng.uniform(0.02, 0.98, (BATCH, n, CLASSES)),
            raw=rng.normal(0, 0.7, (BATCH, n, RAW)),
            images=rng.uniform(0, 1, (BATCH, SIDE, SIDE, 2)),
            mask=rng.uniform(size=(BATCH, n)) < 0.85,
            class_weights=rng.uniform(0.5, 2, (BATCH, CLASSES)),
            image_weights=rng.uniform(0.5, 2, BATCH),
        )
        return scene.astype(np.float32)

    @property
    def candidates(self) -> Candidates:
        """What a matcher takes."""
        fields = {name: getattr(self, name) for name in ("anchors", "boxes", "scores", "mask", "image_size")}
        return Candidates(**fields)

    @property
    def shaped_truth(self) -> GroundTruth:
        """The truth with a 16×16 mask and 2 keypoints for each object, which follow from its box and its label."""
        low, high = jnp.real(self.truth.boxes[..., :2]), jnp.real(self.truth.boxes[..., -2:])
        centres = jnp.expand_dims(jnp.arange(1, SIDE, 2, dtype=low.dtype), range(low.ndim))
        across, down = jnp.unstack((low[..., None] + 1 < centres) & (centres < high[..., None]), axis=-2)
        masks = (down[..., None] & across[..., None, :]) | ~self.truth.mask.astype(bool)[..., None, None]
        places = jnp.stack([0.7 * low + 0.3 * high, 0.4 * low + 0.6 * high], -2)
        labelled = jnp.stack([self.truth.labels != 1, self.truth.labels != 2], -1)[..., None].astype(low.dtype)
        return self.truth.replace(instance_masks=masks, keypoints=jnp.concatenate([places, labelled], -1))

    @property
    def rotated_truth(self) -> GroundTruth:
        """The truth with each box turned by an angle that follows from its label."""
        x, y, width, height, _ = RotatedBoxes.from_upright(jnp.asarray(self.truth.boxes)).columns
        return self.truth.replace(
            boxes=RotatedBoxes.of(x, y, width, height, 1.3 * self.truth.labels.astype(x.dtype) - 1)
        )

    @property
    def weights(self) -> dict[str, Any]:
        """The three keywords that every loss takes."""
        return {name: getattr(self, name) for name in ("mask", "class_weights", "image_weights")}

    @property
    def predictions(self) -> dict[str, Any]:
        """The fields that gradients are taken in."""
        return {name: getattr(self, name) for name in PREDICTIONS}

    def astype(self, dtype: Any) -> "Scene":
        """With every float in another type."""
        return jax.tree.map(lambda leaf: leaf.astype(dtype) if leaf.dtype.kind == "f" else leaf, self)

    def poisoned(self, value: float, *, candidates: bool) -> "Scene":
        """With `value`, and labels of -1, under the truth's false mask and, if asked, the candidates'."""
        truth = self.truth
        boxes, labels = _under(truth.mask, truth.boxes, value), _under(truth.mask, truth.labels, -1)
        names = ("boxes", "scores", "raw") if candidates else ()
        changes = {name: _under(self.mask, getattr(self, name), value) for name in names}
        return self.replace(truth=truth.replace(boxes=boxes, labels=labels, crowd=truth.crowd | ~truth.mask), **changes)

    def spaced(self) -> "Scene":
        """With two more empty slots before each object."""
        truth = jax.tree.map(lambda leaf: leaf.repeat(3, axis=1), self.truth)
        return self.replace(truth=truth.replace(mask=truth.mask & (np.arange(3 * SLOTS) % 3 == 2)))

    def awkward(self, seed: int) -> "Scene":
        """With identical, disjoint, tiny, huge, empty and inverted boxes, certain scores and logits of ±1e4."""
        rng, table = np.random.default_rng(seed), np.array(_AWKWARD_BOXES)
        return self.replace(
            truth=self.truth.replace(boxes=rng.choice(table, self.truth.mask.shape)),
            boxes=rng.choice(table, self.mask.shape),
            scores=rng.choice([0.0, 1.0], self.scores.shape),
            raw=rng.choice([-1e4, 0, 1e4], self.raw.shape),
        ).astype(np.float32)


def _under(mask: np.ndarray, values: np.ndarray, fill: float) -> np.ndarray:
    values = values.copy()
    values[~mask] = fill
    return values


def _cells(grids: tuple[tuple[int, int], ...]) -> Anchors:
    boxes: Any = []
    for rows, columns in grids:
        y, x = np.indices((rows, columns)).reshape(2, -1)
        boxes.append(np.stack([x, y, x + 1, y + 1], -1) * SIDE / max(rows, 1))
    sizes, boxes = tuple(map(len, boxes)), np.concatenate(boxes)
    return Anchors(boxes, strides=boxes[:, 2] - boxes[:, 0], level_sizes=sizes, grid_sizes=grids)
