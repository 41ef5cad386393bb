"""What the recipes that take their proposals from Selective Search share."""

from abc import ABC
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8

from jaxdet.train import selective_search
from jaxdet.train.recipe import Recipe


class Regions(NamedTuple):
    """Images with their proposals."""

    pixels: UInt8[Array, "batch H W 3"]
    boxes: Float[Array, "batch N 4"]
    mask: Bool[Array, "batch N"]

    @property
    def images(self) -> Float[Array, "batch H W 3"]:
        return self.pixels.astype(jnp.float32) / 255


@dataclass(frozen=True)
class Proposed(Recipe, ABC):
    """The search is slow, so it runs on a fixed pool of images that the steps then draw from."""

    proposals: int | None = None
    """The most that are kept for each image. By default 64 (512 for files), or 8 an object if that is more."""
    pool: int | None = None
    """How many images to search and keep in memory. By default 8,192 scenes, or every picture and at least 1,024."""

    @property
    def guesses(self) -> tuple[int, str]:
        return self.proposals, "proposals"

    def prepare(self, images: Any) -> Regions:
        pixels: Any = (255 * np.asarray(images)).round().clip(0, 255).astype(np.uint8)
        proposals: Any = selective_search.propose(pixels, self.proposals)
        return Regions(pixels, *proposals)
