"""A labelled set of images, whatever format it was read from."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaxdet._arrays.checks import check_at_least
from jaxdet._extras import needs_extra
from jaxdet.boxes.rotated import RotatedBoxes
from jaxdet.data.batches import Batch, loader
from jaxdet.data.errors import DataError, Fault
from jaxdet.data.faults import faults_of, picture_refusals
from jaxdet.data.lists import samples_from, with_shapes
from jaxdet.data.rotated import as_rotated, as_upright
from jaxdet.data.sample import BLANK, COLUMNS, Sample, padded_truth
from jaxdet.metrics.coco import Coco
from jaxdet.metrics.keypoints import CocoKeypoints
from jaxdet.metrics.lvis import Lvis
from jaxdet.metrics.tables import ObjectTable, Shape
from jaxdet.structures.ragged import slots_for
from jaxdet.structures.truth import GroundTruth

CACHE_BYTES = 256 << 20


class Part(NamedTuple):
    """A split: how many images it has, and their samples' `source`s as text."""

    images: int
    sources: frozenset[str]


@dataclass(frozen=True)
class Origin:
    """What was found on the way to a data set.

    Attributes:
        format: `COCO`, `VOC`, `YOLO` or `DOTA`.
        splits: all that are there, whichever was read.
        faults: those that belong to no one image, such as unused files.
        keypoint_shape: how many keypoints an object has, and how many numbers each is written with.
        mirrored_keypoints: what each becomes in a mirror, if the files say.
        frequencies: LVIS's, by class name.
        rotated: whether the boxes are rotated ones.
    """

    format: str = ""
    splits: Mapping[str, Part] = field(default_factory=dict)
    faults: tuple[Fault, ...] = ()
    keypoint_shape: tuple[int, int] | None = None
    mirrored_keypoints: tuple[int, ...] | None = None
    frequencies: Mapping[str, str] = field(default_factory=dict)
    rotated: bool = False


@dataclass(frozen=True, repr=False)
class Dataset:
    """Labels in memory, and pictures read as they are needed.

    Attributes:
        class_names: by label.
        samples: one for each image.
        category_ids: by label, the numbers that COCO and YOLO files know the classes by.
        origin: the format, the splits and the unused files that `read_dataset` found.
    """

    class_names: tuple[str, ...]
    samples: tuple[Sample, ...]
    category_ids: tuple[int, ...] | None = None
    origin: Origin = field(default_factory=Origin)

    @classmethod
    def from_lists(
        cls,
        pictures: Sequence[str | PathLike[str]],
        boxes: Sequence[ArrayLike | RotatedBoxes],
        labels: Sequence[Sequence[str] | ArrayLike],
        *,
        class_names: Sequence[str] | None = None,
        crowd: Sequence[ArrayLike] | None = None,
        difficult: Sequence[ArrayLike] | None = None,
        instance_masks: Sequence[Sequence[Any]] | None = None,
        keypoints: Sequence[ArrayLike] | None = None,
        mirrored_keypoints: Sequence[int] | None = None,
    ) -> "Dataset":
        """A data set from labels in any form that you can read yourself.

        Args:
            pictures: a file for each image.
            boxes: `[m, 4]` for each image: `(x1, y1, x2, y2)` in the pixels of the upright picture. Or `RotatedBoxes`.
            labels: `[m]` for each image, as class names or as numbers from 0 up.
            class_names: by label. By default the names in `labels`, sorted, or else the numbers.
            crowd: `[m]` for each image, true for a region that holds many objects.
            difficult: `[m]` for each image, true for an object that VOC's AP passes over.
            instance_masks: m for each image: boolean arrays that cover the picture, or COCO `segmentation`s.
            keypoints: `[m, K, 3]` for each image, in pixels, or `[m, K, 2]` if every point is labelled.
            mirrored_keypoints: for each keypoint, the one that it becomes in a mirror.

        Raises:
            ValueError: naming the entry that is wrong, or the picture that cannot be opened.
        """
        names, samples, ids = samples_from(pictures, boxes, labels, class_names, crowd=crowd, difficult=difficult)
        samples, count = with_shapes(samples, instance_masks, keypoints)
        mirror = None if mirrored_keypoints is None else tuple(map(int, mirrored_keypoints))
        rotated = any(sample.rotated is not None for sample in samples)
        origin = Origin(keypoint_shape=(count, 3) if count else None, mirrored_keypoints=mirror, rotated=rotated)
        return cls(names, samples, ids, origin)

    def __len__(self) -> int:
        return len(self.samples)

    def __repr__(self) -> str:
        objects = sum(len(sample.labels) for sample in self.samples)
        return f"Dataset({len(self)} images, {objects} objects, {len(self.class_names)} classes)"

    def subset(self, indices: Sequence[int] | NDArray) -> "Dataset":
        """The images at these places, with the same classes."""
        return dataclasses.replace(self, samples=tuple(self.samples[index] for index in indices))

    def split(self, fraction: float = 0.2, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """`(rest, held_out)`: the second has a random `fraction` of the images, rounded up. Both keep their order."""
        if not 0 < fraction < 1:
            raise ValueError(f"fraction: expected a number between 0 and 1, got {fraction!r}")
        check_at_least(0, seed=seed)
        held = math.ceil(round(len(self) * fraction, 6))  # In floats, 15 × 0.2 is a little over 3.
        if not 0 < held < len(self):
            raise ValueError(f"fraction: holding out {fraction:g} of {len(self)} images would leave one part empty")
        order = np.random.default_rng(seed).permutation(len(self))
        return self.subset(np.sort(order[held:])), self.subset(np.sort(order[:held]))

    @property
    def truth(self) -> GroundTruth:
        """Every image's objects, padded, in original pixels and float64: what `evaluate` takes."""
        return padded_truth(self.samples, self._slots(), self.origin.rotated)

    @property
    def objects(self) -> ObjectTable:
        """The same with no padding."""
        self.check_sizes()

        def column(name: str) -> NDArray:
            return np.concatenate([getattr(sample, name) for sample in (BLANK, *self.samples)])

        labels, *columns = map(column, COLUMNS)
        image = np.repeat(np.arange(len(self)), [len(sample.labels) for sample in self.samples])
        rotated = column("rotated") if self.origin.rotated else None
        return ObjectTable(image, labels.astype(np.int64), *columns, rotated=rotated)

    def objects_with(self, shape: Shape | None) -> ObjectTable:
        """`objects`, with their `"instance_masks"` or their `"keypoints"`."""
        objects, samples = self.objects, (BLANK, *self.samples)
        if shape == "keypoints":
            count = self.keypoint_count()
            return dataclasses.replace(objects, keypoints=np.concatenate([one.keypoints(count) for one in samples]))
        if shape == "instance_masks":
            masks = np.concatenate([one.masks() for one in samples])
            is_stated = np.array([one.id is not None for one in self.samples], bool)[objects.image]  # By a COCO file.
            return dataclasses.replace(objects, instance_masks=masks, area=np.where(is_stated, objects.area, np.nan))
        return objects

    def keypoint_count(self) -> int:
        """K, or a `DataError` if the labels have no keypoints."""
        if self.origin.keypoint_shape is None:
            raise DataError(
                f"{self.samples[0].source if self.samples else 'the data set'}: has no keypoints. A COCO file's "
                "categories name them, as in person_keypoints_val2017.json, and YOLO's data.yaml gives their kpt_shape"
            )
        return self.origin.keypoint_shape[0]

    @property
    def mirrored_keypoints(self) -> tuple[int, ...] | None:
        """What `random_flip` needs: YOLO's `flip_idx`, or what follows from COCO's names of left and right points."""
        return self.origin.mirrored_keypoints

    def protocol(self, *, instance_masks: bool = False, keypoints: bool = False) -> Coco:
        """The rules by which to score its boxes, masks or keypoints: LVIS's for an LVIS file, and otherwise COCO's."""
        if keypoints:
            return CocoKeypoints(masks=instance_masks)
        if not any(sample.federated for sample in self.samples):
            return Coco(masks=instance_masks)
        lists = [sample.federated for sample in self.samples]
        return Lvis.by_name(self.class_names, lists, self.origin.frequencies, masks=instance_masks)

    @property
    def faults(self) -> list[Fault]:
        """All that is unused, missing or doubtful, and does not stop the labels being read. Each prints as a line."""
        return [*faults_of(self.samples, self.class_names), *self.origin.faults]

    def with_classes(self, classes: Sequence[str]) -> "Dataset":
        """The same objects, labelled by their classes' places in `classes`."""
        if tuple(classes) == self.class_names:
            return self
        if isinstance(classes, str) or len(set(classes)) < len(classes):
            raise ValueError(f"classes: expected a list of distinct names, got {classes!r}")
        places = {name: label for label, name in enumerate(classes)}
        relabel = np.array([places.get(name, -1) for name in self.class_names], np.int32)
        for sample in self.samples:
            for place in np.flatnonzero(relabel[sample.labels] < 0):
                name = self.class_names[sample.labels[place]]
                raise DataError(f"{sample.source}: object {place + 1}: class {name!r} is not among the classes given")
        ids = dict(zip(self.class_names, self.category_ids or (), strict=False))
        category_ids = tuple(map(ids.__getitem__, classes)) if ids.keys() >= set(classes) else None
        return Dataset(tuple(classes), self.relabelled(relabel), category_ids, self.origin)

    def with_boxes(self, *, rotated: bool) -> "Dataset":
        """The same objects as rotated boxes, from their polygons of four points; or as the upright boxes round them."""
        if rotated == self.origin.rotated:
            return self
        self.check_sizes()
        samples = (as_rotated if rotated else as_upright)(self.samples)
        return dataclasses.replace(self, samples=samples, origin=dataclasses.replace(self.origin, rotated=rotated))

    def relabelled(self, labels: ArrayLike) -> tuple[Sample, ...]:
        """The samples, with `labels[i]` for each label i."""
        new = np.asarray(labels, np.int32)
        return tuple(sample._replace(labels=new[sample.labels]) for sample in self.samples)

    def check_sizes(self) -> None:
        """Raise unless every image's boxes are in pixels."""
        for sample in self.samples:
            if sample.size is None:
                raise DataError(f"{sample.source}: has no picture, and YOLO labels need its size to become pixels")

    def check_images(self) -> None:
        """Raise now what `batches` would raise on reaching a picture that is missing, resized or damaged."""
        for refusal in picture_refusals(self.samples):
            raise DataError(refusal)

    def batches(
        self,
        batch_size: int,
        *,
        image_size: tuple[int, int],
        seed: int | None = None,
        epochs: int | None = 1,
        max_objects: int | None = None,
        start: int = 0,
        rows: slice = slice(None),
        instance_masks: bool = False,
        keypoints: bool = False,
        mask_size: tuple[int, int] | None = None,
    ) -> Iterator[Batch]:
        """Batches of one shape, in which no image or object is dropped. Threads read a few batches ahead.

        Args:
            batch_size: B. Epochs run on into each other, so only the very last batch may be part blank.
            image_size: `(height, width)` to letterbox to.
            seed: shuffles each epoch. `None` keeps the order.
            epochs: how many passes; `None` never stops. Up to 256 MB of resized pictures are kept between passes.
            max_objects: the number of slots. By default, the power of two that holds the fullest image.
            start: how many batches to skip, at no cost.
            rows: which of each batch's B rows to load, where several processes share the work.
            instance_masks: give the truth its masks. An object that has none is an error.
            keypoints: give the truth its keypoints.
            mask_size: the masks' `(height, width)`, by default `image_size`. Each slot takes a byte for each pixel.
        """
        with needs_extra("train"):
            import grain

        check_at_least(1, batch_size=batch_size, image_size=image_size, epochs=epochs, mask_size=mask_size)
        slots = self._slots(max_objects)
        if not self.samples:
            return iter(())

        shapes = (mask_size or image_size) if instance_masks else None, self.keypoint_count() if keypoints else None
        load = loader(self.samples, image_size, slots, *shapes, cache_bytes=0 if epochs == 1 else CACHE_BYTES)

        def own_rows(indices: Sequence[int]) -> NDArray[np.int32]:
            return np.array([*indices, *[-1] * (batch_size - len(indices))], np.int32)[rows]

        order = grain.MapDataset.range(len(self))
        order = (order if seed is None else order.shuffle(seed % 2**32)).repeat(epochs)
        batches = order.batch(batch_size, batch_fn=own_rows)[start:].map(load)
        return iter(batches.to_iter_dataset(grain.ReadOptions(num_threads=2, prefetch_buffer_size=2)))

    def _slots(self, max_objects: int | None = None) -> int:
        return slots_for([len(sample.labels) for sample in self.samples], max_objects)
