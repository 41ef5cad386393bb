"""Selective Search is slow, so the recipes that need it train on a fixed pool of images that it has searched."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxdet.data.augment import random_flip
from jaxdet.structures.truth import GroundTruth
from jaxdet.train import selective_search
from jaxdet.train.devices import own_rows
from jaxdet.train.plan import Plan
from jaxdet.train.recipes.proposed import Proposed, Regions
from jaxdet.train.sources import Source


def prepared(source: Source) -> Source:
    """The source to train on, whose images are as the recipe's `prepare` leaves them."""
    if not isinstance(source.plan.recipe, Proposed):
        return source
    selective_search.segmentation()
    return _Pool(source, source.plan.recipe)


@dataclass(frozen=True)
class _Pool:
    """The first steps fill the pool, a batch each; later ones sample it. Each step flips its images anew."""

    source: Source
    recipe: Proposed
    items: list[Any] = field(default_factory=list)

    @property
    def plan(self) -> Plan:
        return self.source.plan

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.source.class_names

    def feed(self, start: int) -> Iterator[tuple[Regions, GroundTruth]]:
        plan, draw, rows = self.plan, jax.jit(self.source.draw), own_rows(self.plan.batch_size)
        size, batches = rows.stop - rows.start, -(-self.recipe.pool // plan.batch_size)
        fresh = self.source.feed(len(self.items) // size)
        for step in itertools.count(start):
            for filling in range(len(self.items) // size, min(step + 1, batches)):
                images, truth = draw(plan.keys(2**30 + filling)[rows], next(fresh))  # Keys that no step has.
                batch = jax.device_get((self.recipe.prepare(images), truth))
                self.items.extend(jax.tree.map(itemgetter(row), batch) for row in range(size))
            # Each row of a batch draws on that row of earlier ones, so that the number of processes changes nothing.
            earlier = np.random.default_rng([plan.seed, step]).integers(batches, size=plan.batch_size)[rows]
            places = (step if step < batches else earlier) * size + np.arange(size)
            yield jax.tree.map(lambda *leaves: np.stack(leaves), *(self.items[place] for place in places))

    def draw(self, key: Array, fed: tuple[Regions, GroundTruth]) -> tuple[Regions, GroundTruth]:
        (pixels, boxes, mask), truth = fed
        proposals = random_flip(key, pixels, GroundTruth(boxes, mask.astype(jnp.int32), mask))[1]
        pixels, truth = random_flip(key, pixels, truth)
        return Regions(pixels, proposals.boxes, mask), truth
