"""Where a run's images come from: synthetic scenes, or files."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from jaxdet.data.batches import Batch
from jaxdet.data.dataset import Dataset
from jaxdet.data.read import read_dataset
from jaxdet.structures.truth import GroundTruth
from jaxdet.train.defaults import fitted, image_size_for
from jaxdet.train.devices import own_rows
from jaxdet.train.recipe import Recipe, require
from jaxdet.train.split_record import Split, as_recorded
from jaxdet.train.survey import Survey, learnable

HELD_OUT_SCENES = 1024
_EVALUATION_BATCH = 32


@dataclass(frozen=True)
class SceneSource:
    """New scenes at every step. The evaluation's are the same for all seeds, and from a key that no step uses."""

    recipe: Recipe
    survey: Survey

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.recipe.scenes.class_names

    def feed(self, start: int) -> Iterator[None]:
        return itertools.repeat(None)

    def draw(self, key: Array, fed: None) -> tuple[Array, GroundTruth]:
        return self.recipe.scenes(key)

    def held_out(self) -> Iterator[Batch]:
        keys = jax.random.split(jax.random.fold_in(jax.random.key(0), 2**31), HELD_OUT_SCENES)
        for index in np.arange(HELD_OUT_SCENES).reshape(-1, _EVALUATION_BATCH)[
            jax.process_index() :: jax.process_count()
        ]:
            images, truth = jax.device_get(self.recipe.scenes(keys[index]))
            yield Batch(images, truth, np.ones(len(index), bool), index, np.ones((len(index), 2)), truth)


@dataclass(frozen=True)
class FileSource:
    """Shuffled and augmented pictures."""

    recipe: Recipe
    survey: Survey
    training: Dataset
    evaluation: Dataset
    split: Split

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.training.class_names

    def feed(self, start: int) -> Iterator[tuple]:
        recipe = self.recipe
        order: dict[str, Any] = {
            "seed": recipe.seed,
            "epochs": None,
            "start": start,
            "rows": own_rows(recipe.batch_size),
        }
        batches = self.training.batches(recipe.batch_size, image_size=recipe.image_size, **order)
        return ((batch.images, batch.truth) for batch in batches)

    def draw(self, key: Array, fed: Any) -> tuple[Array, GroundTruth]:
        return self.recipe.augment(key, *fed)

    def held_out(self) -> Iterator[Batch]:
        size = self.recipe.batch_size
        return self.evaluation.batches(size, image_size=self.recipe.image_size, rows=own_rows(size))


def open_source(recipe: Recipe, recorded: Split | None = None) -> SceneSource | FileSource:
    """The source that the flags ask for, holding the recipe as fitted to it. A run that resumes gives its split."""
    if recipe.data is None:
        scenes = recipe.scenes.replace(image_size=recipe.image_size or recipe.scenes.image_size)
        survey = Survey.of_scenes(scenes)
        return SceneSource(fitted(replace(recipe, scenes=scenes, image_size=scenes.image_size), survey), survey)
    training, evaluation = _read(recipe)
    for dataset in training, evaluation:
        dataset.check_images()
    split = Split.of(training, evaluation)
    if recorded:
        training, evaluation = as_recorded(recorded, split, training, evaluation)
    for part, dataset in {"train": training, "evaluate": evaluation}.items():
        has_objects = any(learnable(sample).any() for sample in dataset.samples)
        require(has_objects, f"{recipe.data}: there are no objects to {part} on")
    recipe = replace(recipe, image_size=recipe.image_size or image_size_for(training, evaluation))
    survey = Survey.of_files(training, evaluation, recipe.image_size)
    return FileSource(fitted(recipe, survey), survey, training, evaluation, recorded or split)


def _read(recipe: Recipe) -> tuple[Dataset, Dataset]:
    read = partial(read_dataset, recipe.data, images=recipe.images)
    training = read(split=recipe.split)
    if recipe.eval_split is None:
        require(len(training) > 1, f"{recipe.data}: needs 2 images or more, so that one can be held out")
        return training.split()
    evaluation = read(split=recipe.eval_split, classes=training.class_names)
    files = {(sample.image, sample.name) for sample in evaluation.samples}
    others = [place for place, sample in enumerate(training.samples) if (sample.image, sample.name) not in files]
    shared = len(training) - len(others)
    require(
        recipe.split is None or not shared,
        f"splits {recipe.split!r} and {recipe.eval_split!r} share {shared} images; evaluate on unseen ones",
    )
    return training.subset(others), evaluation
