"""DETR's matching."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import add_up, indices, masked
from jaxdet._arrays.platform import by_platform
from jaxdet._arrays.record import Record
from jaxdet._arrays.sparse import map_wanted
from jaxdet.matchers.assignment import Assignment, conclude, match_images
from jaxdet.matchers.costs import ClassCost, Cost, CostMatrix, GIoUCost, L1Cost, PairCost
from jaxdet.solvers.assignment import linear_assignment
from jaxdet.structures.candidates import Candidates
from jaxdet.structures.truth import GroundTruth


class HungarianMatcher(Record):
    """One candidate for each object, at the least total cost (Carion et al. 2020).

    Attributes:
        costs: the parts to add up. One of your own may forbid a pair by an infinite cost.
        groups: split the candidates into so many equal runs, and match each to all the objects (Chen et al. 2023).
    """

    costs: tuple[Cost, ...] = (ClassCost(), L1Cost(), GIoUCost())
    groups: int = 1

    @compiled
    def cost(self, candidates: Candidates, truth: GroundTruth) -> CostMatrix:
        """`[..., M, N]`, with gradients. It is 0 for padding on either side."""
        if not self.costs:
            raise ValueError("costs: expected one or more, got none")
        boxes = None if candidates.boxes is None else masked(candidates.boxes, candidates.mask)
        real = candidates.replace(boxes=boxes)
        parts, shape = [part(real, truth) for part in self.costs], (truth.mask.shape[-1], candidates.places.shape[-2])
        for number, part in enumerate(parts):
            if part.shape[-2:] != shape:
                raise ValueError(
                    f"costs[{number}]: expected a result of shape [..., {shape[0]}, {shape[1]}], got {part.shape}"
                )
        return jnp.where(truth.mask[..., None] & candidates.usable[..., None, :], add_up(parts), 0)

    @compiled
    def __call__(self, candidates: Candidates, truth: GroundTruth) -> Assignment:
        check_at_least(1, groups=self.groups)
        (n, _), m = candidates.places.shape[-2:], truth.mask.shape[-1]
        if n % self.groups:
            raise ValueError(f"candidates: expected a multiple of {self.groups}, the number of groups, got {n}")

        by_pairs = all(isinstance(part, PairCost) for part in self.costs)

        def one_image(candidates: Candidates, truth: GroundTruth, cost: Array | None) -> Assignment:
            def row(one: GroundTruth) -> Array:
                return self.cost(candidates, jax.tree.map(lambda leaf: leaf[None], one))[0]

            if cost is None:
                cost = map_wanted(row, truth.learnable, by_platform(cpu=8, accelerator=m), truth, data=candidates)
            size = n // self.groups
            costs = cost.reshape(m, self.groups, size).swapaxes(0, 1)
            usable = candidates.usable.reshape(self.groups, size)
            chosen = linear_assignment(costs, row_mask=truth.learnable, column_mask=usable)
            places = masked(chosen.index + size * indices(self.groups)[:, None], chosen.mask, n)
            slot = jnp.full(n, -1, jnp.int32).at[places].set(indices(m)[None], mode="drop")
            return conclude(slot, slot >= 0, candidates, truth)

        cost = None if self.costs and by_pairs else self.cost(candidates, truth)
        return match_images(one_image, candidates, truth, cost)
