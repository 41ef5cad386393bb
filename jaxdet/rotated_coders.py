"""Coders of rotated boxes: an upright coder's four numbers along turned axes, and then an angle in radians.

Shapes are those of the upright coders, with 5 for 4. Anchors may be of either kind. A box has the same code however
it is written.
"""

import math

import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from jaxdet._arrays.annotations import Scalar, Secondary
from jaxdet._arrays.record import Record
from jaxdet.boxes.frames import Frame
from jaxdet.boxes.geometry import AnyBox, centres, frame, from_centres, rotated, sides
from jaxdet.boxes.rotated import RotatedBoxes
from jaxdet.coders import DeltaCoder, DistanceCoder, coding
from jaxdet.structures.candidates import AnyAnchors, as_anchors
from jaxdet.typing import AnyBoxes

Rows = Float[Array, "*#batch N 5"]

_coding = coding(boxes=AnyBox, deltas=Float[Array, "*#batch 5"], anchors=AnyBox)


class RotatedDeltaCoder(Record):
    """`DeltaCoder`'s deltas along the anchor's own axes, and the turn from the anchor to the box (Ding et al. 2019).

    A box is encoded in the form that is nearest to its anchor's angle, so the turn is at most 45° either way.

    Attributes:
        weights: multiply `(x, y, w, h, angle)`.
        max_log_scale: decoding lets a side grow by at most the exponential of this.

    >>> box = jaxdet.RotatedBoxes([4, 2, 4, 4, 0.25])
    >>> jaxdet.RotatedDeltaCoder().encode(box, jnp.array([0, 0, 4, 4])).tolist()
    [0.5, 0.0, 0.0, 0.0, 0.25]
    """

    weights: tuple[float, ...] | Secondary[Real[Array, "5"]] = (1.0, 1.0, 1.0, 1.0, 1.0)
    max_log_scale: Scalar = math.log(1000 / 16)

    @_coding
    def encode(self, boxes: AnyBoxes, anchors: AnyAnchors) -> Rows:
        """The deltas that decode to `boxes`."""
        anchor = frame(as_anchors(anchors).boxes)
        box = rotated(boxes).near(anchor.angle).frame
        deltas = self._upright.encode(_along(anchor, box), _at_origin(anchor))
        return _with_angle(deltas, (box.angle - anchor.angle) * self.weights[4])

    @_coding
    def decode(self, deltas: Rows, anchors: AnyAnchors) -> RotatedBoxes:
        """The boxes that `deltas` stand for."""
        anchor = frame(as_anchors(anchors).boxes)
        box = self._upright.decode(deltas[..., :4], _at_origin(anchor))
        return _placed(anchor, box, anchor.angle + deltas[..., 4] / self.weights[4])

    @property
    def _upright(self) -> DeltaCoder:
        return DeltaCoder(self.weights[:4], self.max_log_scale)


class RotatedDistanceCoder(Record):
    """`DistanceCoder`'s distances from the anchor's centre, along the box's own axes, and the box's angle.

    A box is encoded as `long_edge` writes it, so the angle is from −45° up to 135°, as in Ultralytics.

    Attributes:
        relative: measure in the anchor's own sides, which for a point is its stride. Otherwise, in pixels.

    >>> box = jaxdet.RotatedBoxes([4, 4, 32, 16, 0.25])
    >>> jaxdet.RotatedDistanceCoder().encode(box, jnp.array([0, 0, 8, 8])).tolist()
    [2.0, 1.0, 2.0, 1.0, 0.25]
    """

    relative: bool = True

    @_coding
    def encode(self, boxes: AnyBoxes, anchors: AnyAnchors) -> Rows:
        """The distances that decode to `boxes`. They are negative where the centre lies outside."""
        box = rotated(boxes).long_edge().frame
        axes = _turned(anchors, box.angle)
        return _with_angle(DistanceCoder(self.relative).encode(_along(axes, box), _at_origin(axes)), box.angle)

    @_coding
    def decode(self, deltas: Rows, anchors: AnyAnchors) -> RotatedBoxes:
        """The boxes that the distances and angles stand for."""
        axes = _turned(anchors, deltas[..., 4])
        return _placed(axes, DistanceCoder(self.relative).decode(deltas[..., :4], _at_origin(axes)), axes.angle)


def _turned(anchors: AnyAnchors, angle: Array) -> Frame:
    boxes = as_anchors(anchors).boxes
    return Frame.of(*centres(boxes), *sides(boxes), angle)


def _at_origin(axes: Frame) -> Float[Array, "*batch 4"]:
    """A box as its own axes see it."""
    return from_centres(jnp.zeros_like(axes.x), jnp.zeros_like(axes.y), axes.width, axes.height)


def _along(axes: Frame, box: Frame) -> Float[Array, "*batch 4"]:
    """An upright box with this one's sides, at its place along those axes."""
    return from_centres(*axes.local(box.x, box.y), box.width, box.height)


def _placed(axes: Frame, box: Float[Array, "*batch 4"], angle: Array) -> RotatedBoxes:
    """The inverse of `_along`."""
    return RotatedBoxes.of(*axes.placed(*centres(box)), *sides(box), angle)


def _with_angle(deltas: Array, angle: Array) -> Array:
    return jnp.stack(jnp.broadcast_arrays(*jnp.unstack(deltas, axis=-1), angle), -1)
