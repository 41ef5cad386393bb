"""The augmentation flags."""

from dataclasses import dataclass
from typing import Any

from jaxtyping import Array

from jaxdet._arrays.random import split_each
from jaxdet.data.augment import draw_rotation, draw_scale_shift, random_color, random_flip, random_scale_shift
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

    def __call__(
        self,
        key: Array,
        images: Array,
        truth: GroundTruth,
        mirrored_keypoints: tuple[int, ...] | None = None,
        max_angle: float = 0.0,
    ) -> tuple[Array, GroundTruth]:
        """Keypoints whose mirror partners are not known are never flipped."""
        keys = split_each(key, 3 + (max_angle > 0))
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
