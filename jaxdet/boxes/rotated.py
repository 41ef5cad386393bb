"""Boxes that are turned about their centres."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet._arrays.annotations import Secondary
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.wrapper import Wrapper, library, on_host_or, stored
from jaxdet.boxes.frames import Frame

Convention = Literal["torchvision", "torchvision-xywhr", "opencv", "mmrotate-oc", "mmrotate-le90", "mmrotate-le135"]

_QUARTER = math.pi / 2
_SLACK = 1e-5  # A range of angles starts so much early, lest rounding decide how a box at 45° is written.


class _Rules(NamedTuple):
    """Radians clockwise for each unit of angle; where the angles start, if anywhere; and whether w is the long side."""

    unit: float
    start: float | None = None
    long_edge: bool = False


_CONVENTIONS = {
    "torchvision": _Rules(-math.pi / 180),
    "torchvision-xywhr": _Rules(-math.pi / 180),
    "opencv": _Rules(math.pi / 180, -_QUARTER),
    "mmrotate-oc": _Rules(1, -_QUARTER),
    "mmrotate-le90": _Rules(1, -_QUARTER, long_edge=True),
    "mmrotate-le135": _Rules(1, -_QUARTER / 2, long_edge=True),
}
_anywhere = on_host_or(compiled)


class RotatedBoxes(Wrapper):
    """Rectangles at any angle. They go where `[..., 4]` boxes do, and are indexed as those are: `boxes[mask]`.

    With its sides swapped and a quarter turn added, a box is the same box, and has the same overlaps and losses. Given
    NumPy arrays, the methods run on the host and keep float64.

    Attributes:
        array: `[..., 5]`: cx, cy, w, h, and the angle in radians. It runs clockwise on the screen, where y points down.

    >>> boxes = jaxdet.RotatedBoxes(jnp.array([[0, 0, 2, 2, 0], [0, 0, 2, 2, jnp.pi / 4]]))
    >>> round(float(jaxdet.iou(boxes[0], boxes[1])), 4)
    0.7071
    """

    array: Float[Array, "*#batch 5"]

    @staticmethod
    def of(x: Any, y: Any, width: Any, height: Any, angle: Any) -> "RotatedBoxes":
        """From the five numbers as separate arrays, which broadcast."""
        columns = x, y, width, height, angle
        xp, like = library(columns), sum(columns)  # Unlike broadcasting, `where` also gives them all one sharding.
        return RotatedBoxes(xp.stack([xp.where(True, column, like) for column in columns], -1))

    @staticmethod
    @_anywhere
    def from_corners(points: Float[Array, "*#batch 4 2"]) -> "RotatedBoxes":
        """The smallest rectangle round any four points `[..., 4, 2]`, in any order, written as `long_edge` writes it.

        >>> jaxdet.RotatedBoxes.from_corners([[0, 0], [4, 0], [4, 2], [1, 1]]).array.tolist()
        [2.0, 1.0, 4.0, 2.0, 0.0]
        """
        xp = library(points)
        xs, ys = (xp.unstack(own, axis=-1) for own in xp.unstack(_floats(points, "points", 4, 2), axis=-1))

        def span(values: Sequence[Array]) -> tuple[Array, Array]:
            low, high = functools.reduce(xp.minimum, values), functools.reduce(xp.maximum, values)
            return (low + high) / 2, high - low

        def along(i: int, j: int) -> Frame:
            """The box round the points that has a side parallel to the line through two of them."""
            run, rise = xs[j] - xs[i], ys[j] - ys[i]
            run = xp.where((run == 0) & (rise == 0), 1, run)
            length = xp.hypot(run, rise)
            axes = Frame(xs[0], ys[0], run, run, run, run / length, rise / length)  # Only its place and axes are read.
            (u, width), (v, height) = map(span, zip(*stored(list(map(axes.local, xs, ys))), strict=True))
            return stored(Frame(*axes.placed(u, v), width, height, *axes[4:]))  # Lest a gradient see other ties.

        def smaller(a: Frame, b: Frame) -> Frame:
            return jax.tree.map(functools.partial(xp.where, b.width * b.height < a.width * a.height), b, a)

        best = functools.reduce(smaller, itertools.starmap(along, itertools.combinations(range(4), 2)))
        best = Frame.of(*best[:4], xp.arctan2(best.sin, best.cos))
        return RotatedBoxes.of(*best[:5]).long_edge()

    @staticmethod
    @_anywhere
    def from_upright(boxes: Float[Array, "*#batch 4"]) -> "RotatedBoxes":
        """`(x1, y1, x2, y2)` boxes, at an angle of 0."""
        x1, y1, x2, y2 = library(boxes).unstack(_floats(boxes, "boxes", 4), axis=-1)
        return RotatedBoxes.of((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, 0)

    @staticmethod
    @_anywhere
    def from_convention(array: Float[Array, "*#batch 5"], convention: Convention) -> "RotatedBoxes":
        """From `[..., 5]` as another library writes it. `to_convention` has the table."""
        x, y, width, height, angle = RotatedBoxes(array).columns
        own = Frame.of(x, y, width, height, angle * _rules(convention).unit)
        x, y = own.placed(width / 2, height / 2) if convention == "torchvision-xywhr" else (x, y)
        return RotatedBoxes.of(x, y, width, height, own.angle)

    @_anywhere
    def to_convention(self, convention: Convention) -> Float[Array, "*batch 5"]:
        """As another library writes them.

        | `convention` | x and y | Angle | Range |
        | --- | --- | --- | --- |
        | `torchvision`, its `cxcywhr` | Centre | Degrees anticlockwise | Any |
        | `torchvision-xywhr` | First corner | Degrees anticlockwise | Any |
        | `opencv` | Centre | Degrees clockwise | [−90°, 0°) |
        | `mmrotate-oc` | Centre | Radians clockwise | [−90°, 0°) |
        | `mmrotate-le90` | Centre | Radians clockwise | [−90°, 90°), with w ≥ h |
        | `mmrotate-le135`, which is Ultralytics' too | Centre | Radians clockwise | [−45°, 135°), with w ≥ h |

        >>> jaxdet.RotatedBoxes([5, 5, 4, 2, 0]).to_convention("opencv").tolist()
        [5.0, 5.0, 2.0, 4.0, -90.0]
        """
        unit, start, long_edge = _rules(convention)
        own = (self if start is None else self._written(start, long_edge)).frame
        x, y = own.placed(-own.width / 2, -own.height / 2) if convention == "torchvision-xywhr" else own[:2]
        return RotatedBoxes.of(x, y, own.width, own.height, own.angle / unit).array

    @property
    def columns(self) -> tuple[Array, ...]:
        """cx, cy, w, h and the angle, as five arrays."""
        return library(self).unstack(_floats(self.array, "array", 5), axis=-1)

    @property
    def frame(self) -> Frame:
        """The same with the angle's cosine and sine, and the way to and from each box's own axes."""
        return Frame.of(*self.columns)

    @property
    @_anywhere
    def corners(self) -> Float[Array, "*batch 4 2"]:
        """`[..., 4, 2]`, clockwise from the corner that is the top left one at an angle of 0."""
        xp, own = library(self), self.frame
        points = (own.placed(u * own.width / 2, v * own.height / 2) for u, v in ((-1, -1), (1, -1), (1, 1), (-1, 1)))
        return xp.stack([xp.stack(point, -1) for point in points], -2)

    @property
    @_anywhere
    def enclosing(self) -> Float[Array, "*batch 4"]:
        """The smallest upright box round each, as `(x1, y1, x2, y2)`."""
        own = self.frame
        across, down = own.reach
        return library(self).stack([own.x - across, own.y - down, own.x + across, own.y + down], -1)

    @_anywhere
    def long_edge(self) -> "RotatedBoxes":
        """The same boxes in the one form that has w ≥ h and an angle in [−45°, 135°). A square's is under 45°."""
        return self._written(-_QUARTER / 2, long_edge=True)

    @_anywhere
    def near(self, angle: Secondary[Float[Array, " *#batch"]] | float) -> "RotatedBoxes":
        """The same boxes in the one form whose angle is within 45° of `angle`."""
        return self._written(angle - _QUARTER / 2, long_edge=False)

    @_anywhere
    def mapped(self, matrix: Float[Array, "*#batch 2 2"], offset: Float[Array, "*#batch 2"]) -> "RotatedBoxes":
        """Their images under `matrix @ (x, y) + offset`. Where that is a parallelogram, the smallest box round it."""
        xp, own, matrix, offset = (
            library(self),
            self.frame,
            _floats(matrix, "matrix", 2, 2),
            _floats(offset, "offset", 2),
        )

        def moved(x: Array, y: Array) -> tuple[Array, Array]:
            return matrix[..., 0, 0] * x + matrix[..., 0, 1] * y, matrix[..., 1, 0] * x + matrix[..., 1, 1] * y

        (x, y), (ux, uy), (vx, vy) = moved(own.x, own.y), moved(own.cos, own.sin), moved(-own.sin, own.cos)
        u, v, shear, spread = xp.hypot(ux, uy), xp.hypot(vx, vy), abs(ux * vx + uy * vy), abs(ux * vy - uy * vx)
        along_u = own.width * u >= own.height * v  # The smallest lies along the longer side.
        width = xp.where(along_u, own.width * u + own.height * shear / u, own.width * spread / v)
        height = xp.where(along_u, own.height * spread / u, own.height * v + own.width * shear / v)
        angle = xp.arctan2(xp.where(along_u, uy, -vx), xp.where(along_u, ux, vy))
        return RotatedBoxes.of(x + offset[..., 0], y + offset[..., 1], width, height, angle)

    def refusal(self, name: str = "boxes") -> ValueError:
        return ValueError(
            f"{name}: expected upright boxes, which are all that this function takes, got RotatedBoxes; "
            "their `array` holds their numbers, and `enclosing` the upright boxes round them"
        )

    def _written(self, start: Any, long_edge: bool) -> "RotatedBoxes":
        """With the angle in the quarter turn from `start`; or in the half turn, where that makes w the long side."""
        xp, (x, y, width, height, angle) = library(self, start), self.columns
        turns = xp.floor((angle - start + _SLACK) / _QUARTER)
        if long_edge:
            turns = xp.where(xp.where(turns % 2 == 1, height < width, width < height), turns - 1, turns)
        swapped = turns % 2 == 1
        width, height = xp.where(swapped, height, width), xp.where(swapped, width, height)
        return RotatedBoxes.of(x, y, width, height, angle - turns * _QUARTER)


# For a union with an array. A type checker sees `Any`, so that code written for upright boxes needs no casts.
if TYPE_CHECKING:
    OrRotated = Any
else:
    OrRotated = RotatedBoxes


def _rules(convention: Convention) -> _Rules:
    if convention not in get_args(Convention):
        raise ValueError(f"convention: expected one of {', '.join(map(repr, _CONVENTIONS))}, got {convention!r}")
    return _CONVENTIONS[convention]


def _floats(values: Any, name: str, *axes: int) -> Any:
    """What `compiled` does to an argument, for the host."""
    array = library(values).asarray(values)
    if array.shape[-len(axes) :] != axes:
        raise ValueError(f"{name}: expected shape [..., {', '.join(map(str, axes))}], got {array.shape}")
    return array if jnp.issubdtype(array.dtype, jnp.floating) else array.astype(float)
