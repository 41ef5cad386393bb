"""The area that two rotated boxes share, in closed form.

In one box's frame that box is the rectangle |x| ≤ a, |y| ≤ b. Clamping the other's outline into the rectangle gives the
outline of the intersection, so the area is the integral of clamp(x) d clamp(y) round the other box. No polygon is built
and nothing is sorted, so edges that coincide are no special case.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdet._arrays.numerics import add_up
from jaxdet._arrays.wrapper import library
from jaxdet.boxes.frames import Frame


def shared_area(first: Frame, second: Frame) -> Any:
    """Its rounding error is in proportion to the first box's area. It takes NumPy's arrays too."""
    xp, box, back = library(first, second), first.seen(second), second.seen(first)
    a, b, (across, down) = first.width / 2, first.height / 2, box.reach

    def clamp(value: Any, low: Any, high: Any) -> Any:
        value = xp.where(value < low, low, value)
        return xp.where(value > high, high, value)

    def along_edge(x: Array, y: Array, start: Array, end: Array, run: Array, rise: Array) -> Array:
        """∫ clamp(x) dy from `start` to `end`, on the line through (x, y) with dx/dy = run = 1 / rise > 0."""
        enters, leaves = clamp(y - (a + x) * rise, start, end), clamp(y + (a - x) * rise, start, end)
        middle = clamp(x + ((enters + leaves) / 2 - y) * run, -a, a)
        return a * ((end - leaves) - (enters - start)) + middle * (leaves - enters)

    # Mirrored if need be, the box's top edge falls to its right corner, whichever way it is turned.
    least = xp.finfo(box.cos.dtype).eps ** 2
    cos, sin = (xp.where(abs(own) < least, least, abs(own)) for own in (box.cos, box.sin))
    x, y, steep, flat = xp.where(box.cos * box.sin < 0, -box.x, box.x), box.y, sin / cos, cos / sin
    drop = (box.width * abs(box.sin) - box.height * abs(box.cos)) / 2

    def right_half(x: Array, y: Array) -> Array:
        top, corner, bottom = (clamp(own, -b, b) for own in (y - down, y + drop, y + down))
        upper = along_edge(x + across, y + drop, top, corner, flat, steep)
        return upper + along_edge(x + across, -(y + drop), -bottom, -corner, steep, flat)

    areas = first.width * first.height, box.width * box.height
    smaller = xp.where(areas[0] < areas[1], *areas)
    area = clamp(right_half(x, y) + right_half(-x, -y), 0, smaller)  # The left half is the right one of a half turn.

    # Boxes that are apart or nested get exact answers, so that rounding decides no tie.
    (apart, nested), (apart_too, nested_too) = _placing(box, first), _placing(back, second)
    return xp.where(apart | apart_too, 0 * area, xp.where(nested | nested_too, smaller, area))


def at_most_shared(first: Frame, second: Frame) -> Array:
    """A bound on `shared_area`, from the upright boxes round the two, at a tenth of its cost."""
    (across, down), (wide, high) = first.reach, second.reach
    width, height = across + wide - abs(first.x - second.x), down + high - abs(first.y - second.y)
    smaller = jnp.minimum(first.width * first.height, second.width * second.height)
    return jnp.where((width > 0) & (height > 0), jnp.minimum(width * height, smaller), 0)


intersection = jax.custom_jvp(shared_area)
"""`shared_area`, with a derivative that needs no division by the sine of a small angle."""


@intersection.defjvp
def _intersection_jvp(boxes: tuple[Frame, Frame], tangents: tuple[Frame, Frame]) -> tuple[Array, Array]:
    area = intersection(*boxes)
    return area, jnp.where(area > 0, _swept(*boxes, tangents[0]) + _swept(*boxes[::-1], tangents[1]), 0)


def _swept(box: Frame, other: Frame, moved: Frame) -> Array:
    """The area that the edges of a box gain as it moves, over their parts that lie inside the other."""
    own, gains = other.seen(box), []
    u, v = moved.x * box.cos + moved.y * box.sin, moved.y * box.cos - moved.x * box.sin
    for (x, y), depth, length, shift, growth in (
        ((own.cos, own.sin), box.width, box.height, u, moved.width),
        ((-own.sin, own.cos), box.height, box.width, v, moved.height),
    ):
        for side in 1, -1:  # The edge faces along side·(x, y), and runs a quarter turn on from that.
            across = _within(own.x + side * x * depth / 2, -side * y, other.width / 2, length / 2)
            down = _within(own.y + side * y * depth / 2, side * x, other.height / 2, length / 2)
            start, end = jnp.maximum(across[0], down[0]), jnp.minimum(across[1], down[1])
            inside = jnp.maximum(end - start, 0) * across[2] * down[2]
            gains.append(inside * (side * shift + growth / 2 - (start + end) / 2 * moved.angle))
    return add_up(gains)


def _within(middle: Array, step: Array, limit: Array, half: Array) -> tuple[Array, Array, Array]:
    """The range of t in ±half over which |middle + t·step| ≤ limit, and its weight.

    An edge that lies on the limit weighs a half, as a tie does in the gradient of an upright IoU.
    """
    is_parallel = abs(step) < jnp.finfo(step.dtype).eps ** 2
    ends = [(end - middle) / jnp.where(is_parallel, 1, step) for end in (-limit, limit)]
    start, end = jnp.where(is_parallel, -half, jnp.minimum(*ends)), jnp.where(is_parallel, half, jnp.maximum(*ends))
    weight = jnp.where(is_parallel, (1 + jnp.sign(limit - abs(middle))) / 2, 1)
    return start.clip(-half, half), end.clip(-half, half), weight


def _placing(seen: Frame, own: Frame) -> tuple[Array, Array]:
    """Whether a box, `seen` in the frame of another, lies beyond one of that one's sides, and whether within all."""
    (across, down), x, y = seen.reach, abs(seen.x) - own.width / 2, abs(seen.y) - own.height / 2
    return (x >= across) | (y >= down), (x <= -across) & (y <= -down)
