"""Where a run's images come from: synthetic scenes, or files."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import jax
import numpy as np
from jaxtyping import Array

from jaxdet.data.batches import Batch, loader
from jaxdet.data.dataset import Dataset
from jaxdet.data.read import read_dataset
from jaxdet.data.transform import Transform
from jaxdet.metrics.coco import Coco
from jaxdet.structures.ragged import slots_for
from jaxdet.structures.truth import GroundTruth
from jaxdet.train.census import Census, learnable
from jaxdet.train.defaults import with_defaults
from jaxdet.train.devices import own_rows
from jaxdet.train.framing import framed
from jaxdet.train.limits import require
from jaxdet.train.plan import Plan
from jaxdet.train.pretrained import load_resnet
from jaxdet.train.recipes.yolo_v8_pose import YoloV8Pose
from jaxdet.train.split_record import Split, as_recorded
from jaxdet.train.tiling import crop_batches

HELD_OUT_SCENES = 1024
_EVALUATION_BATCH = 32
_GLANCE = 128  # Images, or about so many tiles.


class Source(Protocol):
    """What the loop trains on."""

    @property
    def plan(self) -> Plan:
        """With every default chosen."""

    @property
    def class_names(self) -> tuple[str, ...]: ...

    def feed(self, start: int) -> Iterator[Any]:
        """This process's rows of what the host hands to each step from `start` on."""

    def draw(self, key: Array, fed: Any) -> tuple[Any, GroundTruth]:
        """An image and its truth for each key. It runs inside the compiled step."""


@dataclass(frozen=True)
class SceneSource:
    """New scenes at every step. The evaluation's are the same for all seeds, and from a key that no step uses."""

    plan: Plan
    census: Census

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.plan.scenes.class_names

    def feed(self, start: int) -> Iterator[None]:
        return itertools.repeat(None)

    def draw(self, key: Array, fed: None) -> tuple[Array, GroundTruth]:
        return self.plan.scenes(key, rotated=self.plan.recipe.rotated, **self.plan.recipe.asked)

    def protocol(self, **asked: bool) -> Coco:
        """As `Dataset.protocol`."""
        return Dataset(self.class_names, ()).protocol(**asked)

    def held_out(self, glance: bool = False) -> Iterator[Batch]:
        """This process's share of the evaluation images, or of a few of them for a `glance`."""
        keys = jax.random.split(jax.random.fold_in(jax.random.key(0), 2**31), HELD_OUT_SCENES)
        for index in np.arange(_GLANCE if glance else HELD_OUT_SCENES).reshape(-1, _EVALUATION_BATCH)[
            jax.process_index() :: jax.process_count()
        ]:
            images, truth = jax.device_get(self.draw(keys[index], None))
            yield Batch(images, truth, np.ones(len(index), bool), index, np.ones((len(index), 2)), truth)


@dataclass(frozen=True)
class FileSource:
    """Shuffled and augmented pictures."""

    plan: Plan
    census: Census
    training: Dataset
    evaluation: Dataset
    split: Split

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.training.class_names

    def feed(self, start: int) -> Iterator[tuple]:
        plan, recipe, each = self.plan, self.plan.recipe, self.plan.augment.pictures
        rows = own_rows(plan.batch_size)
        rows, size = slice(each * rows.start, each * rows.stop), each * plan.batch_size
        order: dict[str, Any] = {"rows": rows, "seed": plan.seed, "start": start, **recipe.asked}
        if recipe.tile_zoom:
            return crop_batches(
                self.training, recipe.image_size, recipe.tile_zoom, size=size, steps=plan.steps, **order
            )
        batches = self.training.batches(size, epochs=None, **self._sizes, **order)
        return ((batch.images, batch.truth) for batch in batches)

    def draw(self, key: Array, fed: Any) -> tuple[Array, GroundTruth]:
        (images, truth, *corners), recipe, augment = fed, self.plan.recipe, self.plan.augment
        truth = Transform(recipe.image_size, offset=-corners[0]).truth(truth) if corners else truth
        if augment.pictures > 1:
            images, truth = jax.tree.map(lambda own: own.reshape(-1, augment.pictures, *own.shape[1:]), (images, truth))
        return augment(key, images, truth, self.training.mirrored_keypoints, recipe.max_angle)

    def protocol(self, **asked: bool) -> Coco:
        """That of the evaluation images."""
        return self.evaluation.protocol(**asked)

    def held_out(self, glance: bool = False) -> Iterator[Batch]:
        """This process's share of the evaluation images, or of an even spread of a few of them for a `glance`."""
        recipe, samples, size = self.plan.recipe, self.evaluation.samples, self.plan.batch_size
        tiles = sum(math.prod(recipe.shown_size(sample.size)) / math.prod(recipe.image_size) for sample in samples)
        places = np.arange(0, len(samples), math.ceil(tiles / _GLANCE) if glance else 1)
        if not recipe.tile_zoom:
            batches = self.evaluation.subset(places).batches(size, rows=own_rows(size), **self._sizes, **recipe.asked)
            return (batch.replace(index=places[batch.index]) for batch in batches)
        return map(self._whole_picture, places[jax.process_index() :: jax.process_count()])

    def _whole_picture(self, place: int) -> Batch:
        recipe, sample = self.plan.recipe, self.evaluation.samples[place]
        keypoints = self.evaluation.keypoint_count() if recipe.shape == "keypoints" else None
        frame, slots = recipe.shown_size(sample.size), slots_for([len(sample.labels)], None)
        return loader(self.evaluation.samples, frame, slots, None, keypoints, cache_bytes=0)(
            np.array([place], np.int32)
        )

    @property
    def _sizes(self) -> dict[str, Any]:
        return {"image_size": self.plan.recipe.image_size, "mask_size": self.plan.recipe.mask_size}


def open_source(plan: Plan, recorded: Split | None = None) -> SceneSource | FileSource:
    """The source that the plan asks for, holding the plan as fitted to it. A run that resumes gives its split."""
    if plan.recipe.backbone and not plan.recipe.architecture:
        architecture, resnet = load_resnet(plan.recipe.backbone, plan.recipe.frozen_stages)
        plan = replace(plan, recipe=replace(plan.recipe, architecture=architecture, normalization=resnet.normalization))
    if plan.data is None:
        plan = _with_keypoints(_sized(plan), len(plan.scenes.mirrored_keypoints))
        plan = replace(plan, scenes=plan.scenes.replace(image_size=plan.recipe.image_size))
        census = Census.of_scenes(plan.scenes)
        return SceneSource(with_defaults(plan, census), census)
    training, evaluation = _read(plan)
    for dataset in training, evaluation:
        dataset.check_images()
    if plan.recipe.shape == "keypoints":
        _check_keypoints(plan, training, evaluation)
        plan = _with_keypoints(plan, training.keypoint_count())
    split = Split.of(training, evaluation, plan.recipe.shape)
    if recorded:
        training, evaluation = as_recorded(recorded, split, training, evaluation)
    for part, dataset in {"train": training, "evaluate": evaluation}.items():
        has_objects = any(learnable(sample).any() for sample in dataset.samples)
        require(has_objects, f"{plan.data}: there are no objects to {part} on")
    plan = replace(plan, recipe=framed(plan.recipe, training, evaluation))
    census = Census.of_files(training, evaluation, plan.recipe.image_size, plan.recipe.tile_zoom)
    return FileSource(with_defaults(plan, census), census, training, evaluation, recorded or split)


def _sized(plan: Plan) -> Plan:
    return replace(plan, recipe=replace(plan.recipe, image_size=plan.recipe.image_size or plan.scenes.image_size))


def _with_keypoints(plan: Plan, count: int) -> Plan:
    return replace(plan, recipe=replace(plan.recipe, keypoints=count)) if isinstance(plan.recipe, YoloV8Pose) else plan


def _check_keypoints(plan: Plan, training: Dataset, evaluation: Dataset) -> None:
    count, mirror = training.keypoint_count(), training.mirrored_keypoints
    require(evaluation.keypoint_count() == count, f"{plan.data}: its splits differ in their number of keypoints")
    is_sound = mirror is None or sorted(mirror) == list(range(count))
    require(is_sound, f"{plan.data}: its flip_idx must hold each of 0 to {count - 1} once, got {list(mirror or ())}")
    for part, dataset in {"train": training, "evaluate": evaluation}.items():
        is_labelled = any(sample.keypoints(count)[..., 2].any() for sample in dataset.samples)
        require(is_labelled, f"{plan.data}: there are no labelled keypoints to {part} on")


def _read(plan: Plan) -> tuple[Dataset, Dataset]:
    read = partial(read_dataset, plan.data, images=plan.images, rotated=plan.recipe.rotated)
    training = read(split=plan.split)
    if plan.eval_split is None:
        require(len(training) > 1, f"{plan.data}: needs 2 images or more, so that one can be held out")
        return training.split()
    evaluation = read(split=plan.eval_split, classes=training.class_names)
    files = {(sample.image, sample.name) for sample in evaluation.samples}
    others = [place for place, sample in enumerate(training.samples) if (sample.image, sample.name) not in files]
    shared = len(training) - len(others)
    require(
        plan.split is None or not shared,
        f"splits {plan.split!r} and {plan.eval_split!r} share {shared} images; evaluate on unseen ones",
    )
    return training.subset(others), evaluation
