"""Box coders: what a network predicts in place of a box.

With `Anchors`, boxes and deltas are `[..., N, 4]`. With bare anchor boxes, or a `Target`'s one anchor, all are
`[..., 4]` and broadcast.
"""

import math
from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from jaxdet._arrays.annotations import Scalar, Secondary
from jaxdet._arrays.compiled import compiled_with
from jaxdet._arrays.record import Record
from jaxdet.boxes.geometry import centres, corners, from_centres, sides, upright
from jaxdet.structures.candidates import Anchor, Anchors, AnyAnchors, as_anchors

Rows = Float[Array, "*#batch N 4"]

_LEAST_SCALE = 1e-12  # Stands in for a side of 0, whose logarithm is not finite.


class Coder(Protocol):
    """Any object with this pair of inverse methods."""

    def encode(self, boxes: Any, anchors: AnyAnchors) -> Array:
        """The deltas that decode to `boxes`."""

    def decode(self, deltas: Array, anchors: AnyAnchors) -> Any:
        """The boxes that `deltas` stand for."""


def coding[F: Callable[..., Any]](**elementwise: Any) -> Callable[[F], F]:
    """`compiled`, for a coder's method, whose arguments have these annotations where the anchors are bare."""

    def if_bare(arguments: dict[str, Any]) -> dict[str, Any]:
        is_bare = isinstance(arguments["anchors"], Anchor) or not isinstance(arguments["anchors"], Anchors)
        return elementwise if is_bare else {}

    return compiled_with(if_bare)


_coding = coding(**dict.fromkeys(("boxes", "deltas", "anchors"), Float[Array, "*#batch 4"]))


class DeltaCoder(Record):
    """R-CNN's deltas: the centre's shift over the anchor's sides, and the logarithm of the sides' ratios.

    Attributes:
        weights: multiply `(x, y, w, h)`. `(10, 10, 5, 5)` is SSD's variances of 0.1 and 0.2.
        max_log_scale: decoding lets a side grow by at most the exponential of this, so that it stays finite. The
            default is Detectron's and torchvision's, 62.5 times. Raise it where anchors are far smaller than objects.
        offset: added to the centre's shift. YOLOX's 0.5 measures it from the anchor's top left corner.

    >>> jaxdet.DeltaCoder().encode(jnp.array([2, 0, 6, 4]), jnp.array([0, 0, 4, 4])).tolist()
    [0.5, 0.0, 0.0, 0.0]
    """

    weights: tuple[float, ...] | Secondary[Real[Array, "4"]] = (1.0, 1.0, 1.0, 1.0)
    max_log_scale: Scalar = math.log(1000 / 16)
    offset: Scalar = 0.0

    @_coding
    def encode(self, boxes: Rows, anchors: AnyAnchors) -> Rows:
        """The deltas that decode to `boxes`."""
        (x, y), (ax, ay, aw, ah) = centres(boxes), _frame(anchors)
        deltas = (x - ax) / aw + self.offset, (y - ay) / ah + self.offset, *_log_scales(boxes, aw, ah)
        return jnp.stack([delta * self.weights[axis] for axis, delta in enumerate(deltas)], -1)

    @_coding
    def decode(self, deltas: Rows, anchors: AnyAnchors) -> Rows:
        """The boxes that `deltas` stand for."""
        dx, dy, dw, dh = (delta / self.weights[axis] for axis, delta in enumerate(corners(deltas)))
        ax, ay, aw, ah = _frame(anchors)
        return from_centres(
            ax + (dx - self.offset) * aw,
            ay + (dy - self.offset) * ah,
            _grown(aw, dw, self.max_log_scale),
            _grown(ah, dh, self.max_log_scale),
        )


class DistanceCoder(Record):
    """FCOS's distances from the anchor's centre to the left, top, right and bottom sides.

    Attributes:
        relative: measure in the anchor's own sides, which for a point is its stride. Otherwise, in pixels.

    >>> jaxdet.DistanceCoder().encode(jnp.array([0, 0, 20, 12]), jnp.array([0, 0, 8, 8])).tolist()
    [0.5, 0.5, 2.0, 1.0]
    """

    relative: bool = True

    @_coding
    def encode(self, boxes: Rows, anchors: AnyAnchors) -> Rows:
        """The distances that decode to `boxes`. They are negative where the centre lies outside."""
        (x1, y1, x2, y2), (x, y, across, down) = corners(boxes), self._frame(anchors)
        return jnp.stack([(x - x1) / across, (y - y1) / down, (x2 - x) / across, (y2 - y) / down], -1)

    @_coding
    def decode(self, deltas: Rows, anchors: AnyAnchors) -> Rows:
        """The boxes that the distances stand for."""
        (left, top, right, bottom), (x, y, across, down) = corners(deltas), self._frame(anchors)
        return jnp.stack([x - left * across, y - top * down, x + right * across, y + bottom * down], -1)

    def _frame(self, anchors: AnyAnchors) -> tuple[Any, ...]:
        return _frame(anchors) if self.relative else (*_frame(anchors)[:2], 1, 1)


class YoloCoder(Record):
    """YOLOv2's and v3's: the logit of the centre's place in the cell, and the logarithm of the sides over the prior's.

    It needs `Anchors` with strides. A centre that the cell cannot reach is encoded as the nearest that it can.

    Attributes:
        reach: the width, in cells, that the sigmoid spans. YOLOv4 sets it a little above 1.
        max_log_scale: decoding lets a side grow by at most the exponential of this. Darknet has no limit, so the
            default is one that no image reaches.
    """

    reach: Scalar = 1.0
    max_log_scale: Scalar = math.log(1e5)

    @_coding
    def encode(self, boxes: Rows, anchors: AnyAnchors) -> Rows:
        """The deltas that decode to `boxes`."""
        (x, y), (ax, ay, aw, ah), span = centres(boxes), _frame(anchors), self._span(anchors)
        edge = jnp.finfo(boxes.dtype).eps
        places = (jnp.clip(shift / span + 0.5, edge, 1 - edge) for shift in (x - ax, y - ay))
        return jnp.stack([*(jnp.log(p) - jnp.log1p(-p) for p in places), *_log_scales(boxes, aw, ah)], -1)

    @_coding
    def decode(self, deltas: Rows, anchors: AnyAnchors) -> Rows:
        """The boxes that `deltas` stand for."""
        (tx, ty, tw, th), (ax, ay, aw, ah), span = corners(deltas), _frame(anchors), self._span(anchors)
        x, y = ax + (jax.nn.sigmoid(tx) - 0.5) * span, ay + (jax.nn.sigmoid(ty) - 0.5) * span
        return from_centres(x, y, _grown(aw, tw, self.max_log_scale), _grown(ah, th, self.max_log_scale))

    def _span(self, anchors: AnyAnchors) -> Array:
        if (strides := as_anchors(anchors).strides) is None:
            raise ValueError("anchors: expected Anchors with strides for YoloCoder, got none")
        return strides * self.reach


def _frame(anchors: AnyAnchors) -> tuple[Array, ...]:
    """The anchors' centres and sides. A side of 0, as a padded or flat proposal has, counts as 1."""
    boxes = upright(as_anchors(anchors).boxes, "anchors")
    return *centres(boxes), *(jnp.where(side == 0, 1, side) for side in sides(boxes))


def _log_scales(boxes: Array, *frame: Array) -> list[Array]:
    return [
        jnp.log(jnp.where(own == 0, _LEAST_SCALE, own / unit)) for own, unit in zip(sides(boxes), frame, strict=True)
    ]


def _grown(side: Array, log_scale: Array, limit: Scalar) -> Array:
    return side * jnp.exp(jnp.minimum(log_scale, limit))
