"""What a run says before it trains: what it will use, and what is unused or doubtful."""

from collections.abc import Iterator

import numpy as np

from jaxdet.data.dataset import Dataset
from jaxdet.data.errors import abridged
from jaxdet.train.census import Census, learnable
from jaxdet.train.plan import Plan
from jaxdet.train.recipe import USUAL_DETECTIONS, Recipe
from jaxdet.train.recipes.proposed import Proposed
from jaxdet.train.sources import HELD_OUT_SCENES, FileSource, SceneSource

_SHOWN = 10
_LEAST_VISIBLE = 4  # In pixels.


def briefing(source: SceneSource | FileSource) -> Iterator[str]:
    """The lines to print."""
    height, width = source.plan.recipe.image_size
    if isinstance(source, FileSource):
        counts = f"{len(source.training):,} images and evaluating on {len(source.evaluation):,}"
    else:
        counts = f"new synthetic scenes and evaluating on {HELD_OUT_SCENES:,} others"
    yield f"Training on {counts}, at {width}×{height}"
    yield from _tiles(source.plan.recipe, source.census)
    yield from _caps(source.plan.recipe, source.census.fullest)
    if isinstance(source, FileSource):
        yield from _left_out(source.training, source.evaluation)
        if source.plan.recipe.shape == "keypoints" and not source.training.mirrored_keypoints:
            yield "Pictures are not flipped, since neither flip_idx nor the keypoints' names pair left with right"
        yield from _unseen(source.plan, len(source.training))
        flag = "--tile-zoom" if source.plan.recipe.tile_zoom else "--image-size"
        doubts = _doubtful_classes(source.training, source.evaluation, source.census, flag)
        yield from _warnings(list(doubts), "like these")
        copies = [f"{copy} is held out, but is a copy of {trained_on}" for copy, trained_on in source.split.copies]
        yield from _warnings(copies, "copies of training pictures")
        faults = dict.fromkeys(source.training.faults + source.evaluation.faults)
        yield from _warnings(list(abridged(faults)), "that jaxdet inspect lists")


def _warnings(problems: list[str], others: str) -> Iterator[str]:
    yield from (f"warning: {problem}" for problem in problems[:_SHOWN])
    if len(problems) > _SHOWN:
        yield f"warning: and {len(problems) - _SHOWN:,} more {others}"


def _tiles(recipe: Recipe, census: Census) -> Iterator[str]:
    if recipe.tile_zoom:
        yield f"Pictures are scaled by {recipe.tile_zoom:g}, and cut into tiles that share {recipe.tile_overlap} px"
        if large := int((census.sides.max(1) > recipe.tile_overlap).sum()):
            yield f"warning: {large:,} objects are larger than that, and may be found in pieces; see --tile-overlap"


def _caps(recipe: Recipe, fullest: int) -> Iterator[str]:
    caps = [(recipe.max_detections, "detections"), *([recipe.guesses] if recipe.guesses else [])]
    if recipe.max_detections > USUAL_DETECTIONS:
        room = " from ".join(f"{count:,} {name}" for count, name in caps)
        yield (
            f"The fullest image holds {fullest:,} objects. Each gets up to {room}, "
            f"and AP counts them all, where COCO's rules stop at {USUAL_DETECTIONS} of a class"
        )
    for count, name in caps:
        if count < fullest:
            yield f"warning: {count:,} {name} cannot find all {fullest:,} objects of the fullest image"


def _left_out(training: Dataset, evaluation: Dataset) -> Iterator[str]:
    samples = training.samples + evaluation.samples
    used = {str(sample.source) for sample in samples}
    for name, part in training.origin.splits.items():
        if part.sources.isdisjoint(used):
            yield f"Split {name!r}, of {part.images:,} images, is not used"
    if unlabelled := sum(sample.source == sample.image for sample in samples):
        yield f"warning: {unlabelled:,} pictures have no label file, and count as holding no objects"


def _unseen(plan: Plan, pictures: int) -> Iterator[str]:
    limits = {"--steps": plan.steps * plan.batch_size}
    if isinstance(plan.recipe, Proposed):
        limits["--pool"] = plan.recipe.pool
    for flag, seen in limits.items():
        if seen < pictures:
            yield f"warning: {flag} leaves room for only {seen:,} of the {pictures:,} training images"


def _doubtful_classes(training: Dataset, evaluation: Dataset, census: Census, flag: str) -> Iterator[str]:
    sizes = dict(zip(np.unique(census.labels).tolist(), census.in_each_class(50, census.sizes), strict=True))
    evaluated = {label for sample in evaluation.samples for label in sample.labels[learnable(sample)].tolist()}
    for label, name in enumerate(training.class_names):
        if label in evaluated and label not in sizes:
            yield f"class {name!r} has no training objects, so its AP will be 0"
        if label in sizes and label not in evaluated:
            yield f"class {name!r} has no held-out objects, so the AP leaves it out"
        if label in sizes and sizes[label] < _LEAST_VISIBLE:
            yield f"class {name!r} shrinks to about {sizes[label]:.1f} px, too small to find; raise {flag}"
