"""Evaluation fed batch by batch."""

import dataclasses
import pickle
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaxdet.metrics.coco import Coco
from jaxdet.metrics.evaluate import checked, score
from jaxdet.metrics.lvis import Lvis
from jaxdet.metrics.report import Report
from jaxdet.metrics.tables import DetectionTable, ObjectTable, Table, tables
from jaxdet.metrics.voc import Voc
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth

_NO_ID = -1


class _Part(NamedTuple):
    """The tables' `image` columns point into `ids`."""

    ids: NDArray[np.int64]
    found: DetectionTable
    objects: ObjectTable


class Accumulator:
    """Collects a validation loop's real boxes on the host, and scores them at the end. It can be pickled.

    >>> truth = jaxdet.GroundTruth.from_lists([[[0, 0, 2, 2]]], [[0]])
    >>> accumulator = jaxdet.Accumulator()
    >>> accumulator.update(jaxdet.postprocess(jnp.array([[[0, 0, 2, 2]]]), jnp.array([[[0.9]]])), truth)
    >>> accumulator.report().summary["AP"]
    1.0
    """

    def __init__(self, protocol: Coco | Voc = Coco(), *, class_names: Sequence[str] | None = None) -> None:
        self.protocol, self.class_names = checked(protocol), class_names
        self._parts: list[_Part] = []

    def update(
        self,
        detections: Detections,
        truth: GroundTruth,
        *,
        mask: ArrayLike | None = None,
        image_ids: ArrayLike | None = None,
    ) -> None:
        """Add a batch.

        Args:
            detections: `[..., K]`.
            truth: `[..., M]`, with the same batch axes.
            mask: `[...]`, false for the images that pad the last batch.
            image_ids: `[...]`, from 0 up. With them, an image that comes twice counts once, and equal scores rank by
                id, so that the result does not depend on how images were shared out. `Lvis` needs them, as each
                image's place in its data set.
        """
        batch = np.shape(truth.mask)[:-1]
        mask, ids = np.asarray(True if mask is None else mask), np.asarray(_NO_ID if image_ids is None else image_ids)
        for name, values, kinds in ("mask", mask, "b"), ("image_ids", ids, "iu"):
            if values.shape not in ((), batch) or values.dtype.kind not in kinds:
                raise ValueError(f"{name}: expected one for each image of {batch}, got {values.dtype} {values.shape}")
        if image_ids is not None and (ids.shape != batch or ((ids < 0) & mask).any()):
            raise ValueError(f"image_ids: expected a number from 0 up for each image, got {ids}")
        if image_ids is None and isinstance(self.protocol, Lvis):
            raise ValueError("image_ids: expected each image's place in the data set, which Lvis needs, got None")
        real = (part.replace(mask=np.asarray(part.mask) & mask[..., None]) for part in (detections, truth))
        found, objects = tables(*real, shape=self.protocol.shape)  # type: ignore[arg-type]
        self._parts.append(
            _Part(np.where(np.broadcast_to(mask, batch), ids, _NO_ID).ravel().astype(np.int64), found, objects)
        )

    def merge(self, *others: "Accumulator") -> Self:
        """A new accumulator with this one's images and then the others'."""
        merged = type(self)(self.protocol, class_names=self.class_names)
        everyone: list[Accumulator] = [self, *others]
        for one in everyone:
            if one.protocol != self.protocol:
                raise ValueError(f"others: expected the protocol {self.protocol}, got {one.protocol}")
            merged._parts += one._parts
        return merged

    def all_gather(self) -> Self:
        """Every JAX process's accumulator, merged. All processes must call it."""
        from jax.experimental.multihost_utils import process_allgather

        own = np.frombuffer(pickle.dumps(self._whole()), np.uint8)  # As bytes, since JAX would narrow float64.
        sizes = process_allgather(np.array([len(own)]), tiled=True)
        merged = type(self)(self.protocol, class_names=self.class_names)
        for data, size in zip(
            process_allgather(np.pad(own, (0, max(sizes) - len(own)))[None], tiled=True), sizes, strict=True
        ):
            merged._parts.append(pickle.loads(data[:size].tobytes()))
        return merged

    def report(self) -> Report:
        """The result so far."""
        ids, found, objects = self._whole()
        ids = np.where(ids == _NO_ID, ids.max(initial=0) + 1 + np.arange(len(ids)), ids)
        _, first, number = np.unique(ids, return_index=True, return_inverse=True)
        is_first = first[number] == np.arange(len(ids))

        def once[T: Table](table: T) -> T:
            table = table[np.flatnonzero(is_first[table.image])]
            return dataclasses.replace(table, image=(ids if isinstance(self.protocol, Lvis) else number)[table.image])

        return score(once(found), once(objects), self.protocol, self.class_names)

    def _whole(self) -> _Part:
        boxes, labels, mask = np.zeros((0, 0, 4)), np.zeros((0, 0), int), np.zeros((0, 0), bool)
        nothing = tables(Detections(boxes, labels, labels, mask), GroundTruth(boxes, labels, mask))  # type: ignore[arg-type]
        ids, found, objects = zip(_Part(np.zeros(0, np.int64), *nothing), *self._parts, strict=True)
        offsets = np.cumsum([0, *map(len, ids)])

        def joined[T: Table](parts: Sequence[T]) -> T:
            return parts[0].joined(
                [dataclasses.replace(p, image=p.image + by) for p, by in zip(parts, offsets, strict=False)]
            )

        return _Part(np.concatenate(ids), joined(found), joined(objects))
