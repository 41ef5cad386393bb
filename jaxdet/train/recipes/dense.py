"""What the recipes that predict on a pyramid of anchors or points share."""

import math
from abc import ABC
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from jaxtyping import Array

from jaxdet.anchors import point_anchors, pyramid_anchors
from jaxdet.matchers.assignment import Matcher
from jaxdet.matchers.atss import ATSSMatcher
from jaxdet.matchers.bipartite import BipartiteMatcher
from jaxdet.matchers.costs import FocalCost, GIoUCost, L1Cost
from jaxdet.matchers.fcos import FCOSMatcher
from jaxdet.matchers.hungarian import HungarianMatcher
from jaxdet.matchers.max_iou import MaxIoUMatcher
from jaxdet.matchers.ota import OTAMatcher, SimOTAMatcher
from jaxdet.matchers.task_aligned import TaskAlignedMatcher
from jaxdet.structures.candidates import Anchors
from jaxdet.train.networks import DenseNetwork
from jaxdet.train.recipe import Recipe

_SIZES = 1.5, 2.1  # In strides.
_REACH = 2.0  # In strides. The papers' 8 suits images ten times the size of these.


@dataclass(frozen=True)
class Dense(Recipe, ABC):
    """A point in each cell of each level, or anchors of two sizes and several shapes."""

    anchor_free: ClassVar[bool]

    matcher: Literal["max-iou", "bipartite", "fcos", "atss", "simota", "ota", "task-aligned", "hungarian"] | None = None
    """The assigner. By default, the detector's own."""
    max_aspect: Literal[2, 4, 8, 16] | None = None
    """The longer side over the shorter, of the most slender anchors. By default, that of the most slender class."""

    @property
    def ratios(self) -> tuple[float, ...]:
        """The anchors' heights / widths, each twice the last."""
        doublings = int(math.log2(self.max_aspect))
        return tuple(2.0**power for power in range(-doublings, doublings + 1))

    @property
    def anchors(self) -> Anchors:
        if self.anchor_free:
            return point_anchors(self.image_size, self.strides)
        sizes = [[size * stride for size in _SIZES] for stride in self.strides]
        return pyramid_anchors(self.image_size, self.strides, sizes, self.ratios)

    def network(self, key: Array, *biases: Sequence[float]) -> DenseNetwork:
        """One that gives each candidate parts that start at these values."""
        per_cell = 1 if self.anchor_free else len(_SIZES) * len(self.ratios)
        return DenseNetwork(key, self.blueprint, per_cell, biases)

    def matching(self, default: str | None = None) -> dict[str, Any]:
        """The loss's `matcher` argument, if one was chosen."""
        matchers: dict[str, Matcher] = {
            "max-iou": MaxIoUMatcher(0.5, 0.4),
            "bipartite": BipartiteMatcher(),
            "fcos": FCOSMatcher(radius=1.5, reach=_REACH * self.max_aspect / 2),  # Slender objects need fine grids.
            "atss": ATSSMatcher(anchor_scale=_REACH if self.anchor_free else 1.0),
            "simota": SimOTAMatcher(),
            "ota": OTAMatcher(),
            "task-aligned": TaskAlignedMatcher(),
            "hungarian": HungarianMatcher((FocalCost(), L1Cost(), GIoUCost())),
        }
        return {"matcher": matchers[name]} if (name := self.matcher or default) else {}
