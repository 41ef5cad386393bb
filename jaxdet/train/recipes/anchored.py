"""What the recipes with anchors of several sizes and ratios share."""

from abc import ABC
from collections.abc import Sequence
from dataclasses import dataclass

from jaxtyping import Array

from jaxdet.anchors import pyramid_anchors
from jaxdet.structures.candidates import Anchors
from jaxdet.train.networks import DenseNetwork
from jaxdet.train.recipe import Recipe

_SIZES, _RATIOS = (1.5, 2.1), (0.5, 1.0, 2.0)  # Sizes are in strides.


@dataclass(frozen=True)
class Anchored(Recipe, ABC):
    """Six anchors in each cell of each level."""

    @property
    def anchors(self) -> Anchors:
        sizes = [[size * stride for size in _SIZES] for stride in self.strides]
        return pyramid_anchors(self.image_size, self.strides, sizes, _RATIOS)

    def network(self, key: Array, logits: Sequence[float]) -> DenseNetwork:
        """One that gives each anchor logits, which start at these values, and deltas."""
        return DenseNetwork(key, self.width, self.levels, len(_SIZES) * len(_RATIOS), [logits, [0] * 4])
