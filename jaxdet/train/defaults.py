"""The value that suits the data, for each flag that was left out. Every rule here serves every class, however rare."""

import dataclasses
import math
from typing import Any, Literal

import jax
import numpy as np
from numpy.typing import NDArray

from jaxdet.anchors import kmeans_priors
from jaxdet.train.census import Census
from jaxdet.train.limits import at_most_allowed, check, require
from jaxdet.train.plan import Plan
from jaxdet.train.pyramid import FINEST_STRIDE
from jaxdet.train.recipe import USUAL_DETECTIONS, Recipe
from jaxdet.train.recipes.dense import Dense
from jaxdet.train.recipes.detr import Detr
from jaxdet.train.recipes.faster_rcnn import FasterRcnn
from jaxdet.train.recipes.proposed import Proposed
from jaxdet.train.recipes.rt_detr import RtDetr
from jaxdet.train.recipes.yolo_v1 import YoloV1, level_of
from jaxdet.train.recipes.yolo_v3 import YoloV3
from jaxdet.train.recipes.yolo_v8 import YoloV8

_STEPS = 3000
_STEPS_ON_FILES = {"rcnn": 2000, "yolov8-obb": 2400}
_STEPS_ON_SCENES = {"rcnn": 2000, "fcos": 6000, "yolox": 8000, "yolov8": 12000, "yolo26": 10000}
_STEPS_ON_SCENES |= {"yolov8-seg": 6000, "yolov8-pose": 6000, "yolov8-obb": 9000}
_PRETRAINED_EPOCHS, _PRETRAINED_STEPS = 35, (1600, 20_000)
_LARGEST_ON_A_LEVEL = 3  # In strides. The network sees about twice as far.
_PRIORS_PER_LEVEL = 3
_USUAL_DENOISING = 200
_POOL_BYTES = 4 << 30


def with_defaults(plan: Plan, census: Census) -> Plan:
    """The plan, whose recipe has its image size, with every other default chosen."""
    on_files, devices = census.pictures is not None, jax.device_count()
    steps = (_STEPS_ON_FILES if on_files else _STEPS_ON_SCENES).get(plan.recipe.name, _STEPS)
    is_fine_tuning = on_files and plan.recipe.backbone is not None
    plan = _filled(plan, batch_size=devices * math.ceil((4 if is_fine_tuning else 8 if on_files else 16) / devices))
    if is_fine_tuning:
        steps = int(np.clip(_PRETRAINED_EPOCHS * census.pictures // plan.batch_size, *_PRETRAINED_STEPS))
    plan = _filled(
        plan, steps=steps, learning_rate=0.012 if is_fine_tuning and isinstance(plan.recipe, YoloV8) else 0.006
    )
    plan = _filled(plan, evaluate_every=max(math.ceil(plan.steps / 5), 100))
    is_even = plan.batch_size % devices == 0
    require(is_even, f"--batch-size must be a multiple of the {devices} devices, got {plan.batch_size}")
    plan = dataclasses.replace(plan, recipe=_recipe_with_defaults(plan.recipe, census))
    check(plan)
    return plan


def _recipe_with_defaults(recipe: Recipe, census: Census) -> Recipe:
    on_files, fullest = census.pictures is not None, census.fullest
    if isinstance(recipe, YoloV1):
        recipe = _filled(recipe, stride=_coarsest_stride(census) if on_files else FINEST_STRIDE)
        recipe = _filled(recipe, levels=max(_levels(census), level_of(recipe.stride) + 1))
    detections = USUAL_DETECTIONS * math.ceil(2 * fullest / USUAL_DETECTIONS)
    recipe = _filled(recipe, levels=_levels(census), max_detections=at_most_allowed("--max-detections", detections))
    recipe = _filled(recipe, tile_zoom=0.0, tile_overlap=0)
    recipe = _filled(recipe, leak=0.1 if on_files else 0.0)  # Scenes have objects for every level.
    if isinstance(recipe, Dense):
        recipe = _filled(recipe, max_aspect=_max_aspect(census))
    if isinstance(recipe, RtDetr):
        recipe = _filled(recipe, denoising=min(2 * fullest, _USUAL_DENOISING))

    match recipe:
        case YoloV3(priors=None):
            return _filled(recipe, priors=_priors(census, recipe.strides))
        case YoloV8():
            return _filled(recipe, bins=_bins(census, recipe.strides))
        case Detr():
            return _filled(recipe, query_grid=at_most_allowed("--query-grid", math.ceil(math.sqrt(4 * fullest))))
        case FasterRcnn():
            proposals = at_most_allowed("--proposals", max(192 if on_files else 48, 4 * fullest))
            return _filled(recipe, proposals=proposals)
        case Proposed():
            proposals = at_most_allowed("--proposals", max(512 if on_files else 64, 8 * fullest))
            return _filled(recipe, proposals=proposals, pool=_pool(census, recipe.image_size))
    return recipe


def _filled[T](flags: T, **defaults: Any) -> T:
    left_out = {name: value for name, value in defaults.items() if getattr(flags, name) is None}
    return dataclasses.replace(flags, **left_out)  # type: ignore[type-var]


def _level_for(sizes: NDArray | float) -> NDArray[np.int64]:
    """The finest level that holds objects of these sizes."""
    return np.ceil(np.log2(sizes / (_LARGEST_ON_A_LEVEL * FINEST_STRIDE))).clip(0).astype(int)


def _levels(census: Census) -> int:
    """Enough to see all but the largest objects whole, and nine tenths of every class."""
    extents = np.maximum(census.sizes, census.sides.max(1) / 2)  # A slender object is longer than its area tells.
    large = max(np.percentile(extents, 98), *census.in_each_class(90, extents))
    return at_most_allowed("--levels", 1 + int(_level_for(large)))


def _max_aspect(census: Census) -> int:
    """The power of two that is nearest to the usual shape of the most slender class."""
    aspect = census.in_each_class(50, census.sides.max(1) / census.sides.min(1)).max()
    return at_most_allowed("--max-aspect", max(2 ** round(math.log2(aspect)), 2))


def _coarsest_stride(census: Census) -> Literal[8, 16, 32]:
    """That at which at most 1% of the objects lose their cell, and at most a fifth of any class has to share one."""
    centres = (census.boxes[:, :2] + census.boxes[:, 2:]) / 2
    for stride in 32, 16:
        cells = np.column_stack([census.images, centres // stride])
        _, own_cell, occupants = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
        shares = census.by_class(occupants[own_cell.ravel()] > 1)
        if len(occupants) >= 0.99 * len(cells) and max(map(np.mean, shares)) <= 0.2:
            return stride
    return 8


def _bins(census: Census, strides: tuple[int, ...]) -> int:
    """Enough to reach an object's ends from its middle, on the coarsest level that is sure to have a point in it."""
    thickness = census.sides.min(1).clip(strides[0], strides[-1])
    reach = census.sides.max(1) / 2 / 2 ** np.floor(np.log2(thickness))
    return at_most_allowed("--bins", max(math.ceil(census.in_each_class(90, reach).max()) + 2, 8))


def _priors(census: Census, strides: tuple[int, ...]) -> tuple[tuple[float, float], ...]:
    """K-means for each level on the objects of its size, so that small ones never get a coarse grid's few cells."""
    rng, priors = np.random.default_rng(0), []
    per_class = max(20_000 // len(np.unique(census.labels)), 100)
    chosen = np.concatenate([rng.choice(own, per_class) for own in census.by_class(np.arange(len(census.boxes)))])
    boxes, levels = census.boxes[chosen], _level_for(census.sizes[chosen]).clip(max=len(strides) - 1)
    for level, stride in enumerate(strides):
        own = boxes[levels == level] if level in levels else np.array([[0, 0, 2 * stride, 2 * stride]])
        # Augmentation zooms the objects, and so there are enough shapes even if all objects are alike.
        zoomed = np.concatenate([own * zoom for zoom in np.linspace(0.9, 1.1, _PRIORS_PER_LEVEL)])
        priors += kmeans_priors(zoomed, _PRIORS_PER_LEVEL).round(2).clip(0.01).tolist()
    return tuple(map(tuple, priors))


def _pool(census: Census, image_size: tuple[int, int]) -> int:
    """Every picture, as far as memory allows."""
    if census.pictures is None:
        return 8192
    return at_most_allowed("--pool", max(min(census.pictures, _POOL_BYTES // (3 * math.prod(image_size))), 1024))
