"""What the recipes that take their proposals from Selective Search share."""

import itertools
from abc import ABC
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8

from jaxdet.data.augment import random_flip
from jaxdet.data.batches import Batch
from jaxdet.structures.truth import GroundTruth
from jaxdet.train import selective_search
from jaxdet.train.devices import own_rows
from jaxdet.train.recipe import MAX_PROPOSALS, Recipe, Source, within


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

    def __post_init__(self) -> None:
        super().__post_init__()
        within(4, MAX_PROPOSALS, proposals=self.proposals)
        within(1, 10**6, pool=self.pool)

    @property
    def guesses(self) -> tuple[int, str]:
        return self.proposals, "proposals"

    def prepare(self, images: Any) -> Regions:
        pixels: Any = (255 * np.asarray(images)).round().clip(0, 255).astype(np.uint8)
        return Regions(pixels, *map(jnp.asarray, selective_search.propose(pixels, self.proposals)))

    def adapted(self, source: Source) -> Source:
        selective_search.segmentation()
        return _Pool(self, source)


@dataclass(frozen=True)
class _Pool:
    """The first steps fill the pool, a batch each; later ones sample it. Each step flips its images anew."""

    recipe: Proposed
    source: Source
    items: list[Any] = field(default_factory=list)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.source.class_names

    def feed(self, start: int) -> Iterator[tuple[Regions, GroundTruth]]:
        recipe, draw, rows = self.recipe, jax.jit(self.source.draw), own_rows(self.recipe.batch_size)
        size, batches = rows.stop - rows.start, -(-recipe.pool // recipe.batch_size)
        fresh = self.source.feed(len(self.items) // size)
        for step in itertools.count(start):
            for filling in range(len(self.items) // size, min(step + 1, batches)):
                images, truth = draw(recipe.keys(2**30 + filling)[rows], next(fresh))  # Keys that no step has.
                batch = jax.device_get((recipe.prepare(images), truth))
                self.items.extend(jax.tree.map(itemgetter(row), batch) for row in range(size))
            # Each row of a batch draws on that row of earlier ones, so that the number of processes changes nothing.
            earlier = np.random.default_rng([recipe.seed, step]).integers(batches, size=recipe.batch_size)[rows]
            places = (step if step < batches else earlier) * size + np.arange(size)
            yield jax.tree.map(lambda *leaves: np.stack(leaves), *(self.items[place] for place in places))

    def draw(self, key: Array, fed: tuple[Regions, GroundTruth]) -> tuple[Regions, GroundTruth]:
        (pixels, boxes, mask), truth = fed
        proposals = random_flip(key, pixels, GroundTruth(boxes, mask.astype(jnp.int32), mask))[1]
        pixels, truth = random_flip(key, pixels, truth)
        return Regions(pixels, proposals.boxes, mask), truth

    def held_out(self) -> Iterator[Batch]:
        return self.source.held_out()
