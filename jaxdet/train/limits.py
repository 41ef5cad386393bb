"""The values that flags may have, alone and together."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxdet._errors import UserError
from jaxdet.data.synthetic import SyntheticScenes
from jaxdet.train.plan import Plan
from jaxdet.train.pyramid import FINEST_STRIDE
from jaxdet.train.recipes.detr import Detr
from jaxdet.train.recipes.rt_detr import RtDetr
from jaxdet.train.recipes.yolo_v3 import YoloV3
from jaxdet.train.transformer import HEADS

RANGES: dict[str, tuple[float, float]] = {
    "--steps": (1, 10**9),
    "--seed": (0, 2**32 - 1),
    "--batch-size": (1, 2**16),
    "--backbone-rate": (0, 1),
    "--evaluate-every": (0, 10**9),
    "--frozen-share": (0, 1),
    "--frozen-stages": (0, 5),
    "--tile-zoom": (0, 1),
    "--tile-overlap": (0, 2048),
    "--augment.crop": (0, 0.9),
    "--augment.mosaic": (0, 1),
    "--checkpoint-every": (1, 10**9),
    "--image-size": (FINEST_STRIDE, 4096),
    "--width": (4, 4096),
    "--levels": (1, 9),
    "--leak": (0, 1),
    "--max-detections": (1, 20_000),
    "--score-threshold": (0, 1),
    "--scenes.image-size": (FINEST_STRIDE, 4096),
    "--scenes.max-objects": (1, 1000),
    "--scenes.max-size": (1e-3, 1),
    "--scenes.max-aspect": (1e-3, 1e3),
    "--scenes.crowding": (0, 1),
    "--scenes.noise": (0, 1),
    "--augment.horizontal": (0, 0.9),
    "--augment.vertical": (0, 0.9),
    "--augment.scale": (0, 0.9),
    "--augment.shift": (0, 0.9),
    "--augment.aspect": (0, 0.9),
    "--augment.color": (0, 0.9),
    "--bins": (2, 64),
    "--boxes-per-cell": (1, 16),
    "--denoising": (0, 4096),
    "--keypoints": (1, 10**6),
    "--lambda-coord": (0, 10**6),
    "--lambda-noobj": (0, 10**6),
    "--layers": (1, 12),
    "--max-aspect": (2, 16),
    "--negative-ratio": (0, math.inf),
    "--pool": (1, 10**6),
    "--proposals": (4, 4096),
    "--query-grid": (1, 64),
    "--rotate": (0, 180),
}


def require(condition: bool, message: str) -> None:
    """Stop with `message` unless the condition holds."""
    if not condition:
        raise UserError(message)


def at_most_allowed(flag: str, value: int) -> int:
    """The value, or the flag's upper limit if that is less."""
    return min(value, int(RANGES[flag][1]))


def check_ranges(flags: Mapping[str, Any], ranges: Mapping[str, tuple[float, float]] = RANGES) -> None:
    """Stop unless each of the flags that has a value and a range lies in it."""
    for flag, (low, high) in ranges.items():
        values = () if flags.get(flag) is None else flags[flag]
        for value in values if isinstance(values, tuple) else (values,):
            require(low <= value <= high, f"{flag} must be from {low:,} to {high:,}, got {value}")


def check(plan: Plan) -> None:
    """Stop at the first flag that is out of range, or that does not go with another."""
    recipe, scenes = plan.recipe, plan.scenes
    least_and_most = {
        "--scenes.min-objects": (0, scenes.max_objects),
        "--scenes.min-size": (1e-3, scenes.max_size),
        "--scenes.min-aspect": (1e-3, scenes.max_aspect),
    }
    check_ranges(plan.flags(), RANGES | least_and_most)
    require(
        plan.learning_rate is None or plan.learning_rate > 0,
        f"--learning-rate must be above 0, got {plan.learning_rate}",
    )
    if plan.data is None:
        require(not (plan.images or plan.split or plan.eval_split), "--images, --split and --eval-split need --data")
        require(not recipe.tile_zoom, "--tile-zoom needs --data")
    else:
        require(scenes == SyntheticScenes(), "the --scenes flags cannot go with --data")
    if recipe.tile_zoom:
        require(recipe.shape != "instance_masks", f"{recipe.name} cannot join masks over tiles; leave out --tile-zoom")
        fits = not (recipe.tile_overlap and recipe.image_size) or 2 * recipe.tile_overlap <= min(recipe.image_size)
        require(fits, f"--tile-overlap must be at most half of the tiles' shorter side, got {recipe.tile_overlap}")
    if isinstance(recipe, Detr):
        require(recipe.width % HEADS == 0, f"--width must be a multiple of {HEADS}, got {recipe.width}")
    if isinstance(recipe, RtDetr):
        require(recipe.denoising != 1, "--denoising must be 0, or else 2 or more, got 1")
    if isinstance(recipe, YoloV3) and recipe.priors is not None and recipe.levels is not None:
        sound = len(recipe.priors) > 0 and len(recipe.priors) % recipe.levels == 0 and np.min(recipe.priors) > 0
        require(sound, f"--priors needs positive sizes, and as many for each of the {recipe.levels} levels")
