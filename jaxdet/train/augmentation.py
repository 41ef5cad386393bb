"""The augmentation flags."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdet._arrays.batching import per_image
from jaxdet._arrays.random import split_each
from jaxdet.data.augment import (
    draw_rotation,
    draw_scale_shift,
    mosaic,
    random_color,
    random_crop,
    random_flip,
    random_scale_shift,
)
from jaxdet.structures.truth import GroundTruth


@dataclass(frozen=True)
class Augmentation:
    """What is done to pictures from files."""

    horizontal: float = 0.5
    """The chance of a flip from left to right."""
    vertical: float = 0.0
    """The chance of a flip from top to bottom. It suits microscopy and aerial views."""
    scale: float = 0.2
    """The zoom is within 1 ± this."""
    shift: float = 0.2
    """The move is within ± this share of the image."""
    aspect: float = 0.1
    """Width / height changes by up to this share."""
    color: float = 0.15
    """Brightness, contrast and saturation change by up to this share, and the hue by a tenth of it."""
    crop: float = 0.0
    """A window is enlarged to fill the picture, and its sides are shorter by up to this share."""
    mosaic: float = 0.0
    """The chance that four pictures are joined into one."""

    @property
    def pictures(self) -> int:
        """How many it takes to make one image. Above 1, they have an axis of their own after the batch's."""
        return 4 if self.mosaic else 1

    def __call__(
        self,
        key: Array,
        images: Array,
        truth: GroundTruth,
        mirrored_keypoints: tuple[int, ...] | None = None,
        max_angle: float = 0.0,
    ) -> tuple[Array, GroundTruth]:
        """Keypoints whose mirror partners are not known are never flipped."""
        keys = split_each(key, 7 if self.crop or self.mosaic else 3 + (max_angle > 0))
        if self.mosaic:
            images, truth = per_image(self._joined, 1, keys[4], keys[5], images, truth)
        if self.crop:
            images, truth = random_crop(keys[6], images, truth, min_side=1 - self.crop)
        images = random_color(
            keys[0], images, brightness=self.color, contrast=self.color, saturation=self.color, hue=self.color / 10
        )
        if truth.keypoints is None or mirrored_keypoints:
            chances: dict[str, Any] = {"horizontal": self.horizontal, "vertical": self.vertical}
            images, truth = random_flip(keys[1], images, truth, **chances, mirrored_keypoints=mirrored_keypoints)
        moves = {"scale": self.scale, "shift": self.shift, "aspect": self.aspect}
        if not max_angle:
            return random_scale_shift(keys[2], images, truth, **moves)
        angle = draw_rotation(keys[3], images, max_angle=max_angle).angle
        transform = draw_scale_shift(keys[2], images, **moves).replace(angle=angle)  # So as to resample once.
        return transform.images(images), transform.truth(truth)

    def _joined(self, coin: Array, key: Array, images: Array, truth: GroundTruth) -> tuple[Array, GroundTruth]:
        """Four pictures' mosaic or else the first of them, with as many slots."""
        first = jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), truth.keep((jnp.arange(4) == 0)[:, None]))
        joins = jax.random.uniform(coin) < self.mosaic
        return jax.tree.map(lambda a, b: jnp.where(joins, a, b), mosaic(key, images, truth), (images[0], first))
