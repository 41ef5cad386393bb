"""A rotated box as its own system of coordinates. All of it runs on NumPy's arrays as well as on JAX's."""

from typing import Any, NamedTuple

from jaxtyping import Array

from jaxdet._arrays.wrapper import library, stored


class Frame(NamedTuple):
    """Rotated boxes taken apart. Their own axes are u, along the width, and v, along the height."""

    x: Array
    y: Array
    width: Array
    height: Array
    angle: Array
    cos: Array
    sin: Array

    @classmethod
    def of(cls, x: Any, y: Any, width: Any, height: Any, angle: Any) -> "Frame":
        """A negative side counts as 0."""
        xp = library(angle)
        width, height = (xp.where(side < 0, 0, side) for side in (width, height))
        return stored(cls(x, y, width, height, angle, xp.cos(angle), xp.sin(angle)))  # Sines once a box, not a pair.

    def local(self, x: Array, y: Array) -> tuple[Array, Array]:
        """u and v of a point."""
        x, y = x - self.x, y - self.y
        return x * self.cos + y * self.sin, y * self.cos - x * self.sin

    def placed(self, u: Any, v: Any) -> tuple[Array, Array]:
        """The inverse of `local`."""
        return self.x + (u * self.cos - v * self.sin), self.y + (u * self.sin + v * self.cos)

    def seen(self, other: "Frame") -> "Frame":
        """Another box in these coordinates.

        A small angle between the two goes by its series, which is exact where the products' difference would cancel.
        """
        xp, angle = library(self, other), other.angle - self.angle
        is_small, square = abs(angle) < xp.finfo(angle.dtype).eps ** 0.25, angle * angle
        cos = xp.where(is_small, 1 - square / 2, other.cos * self.cos + other.sin * self.sin)
        sin = xp.where(is_small, angle * (1 - square * (1 / 6)), other.sin * self.cos - other.cos * self.sin)
        return Frame(*self.local(other.x, other.y), other.width, other.height, angle, cos, sin)

    @property
    def reach(self) -> tuple[Array, Array]:
        """How far it extends from its centre along x and along y."""
        cos, sin, width, height = abs(self.cos), abs(self.sin), self.width / 2, self.height / 2
        return width * cos + height * sin, width * sin + height * cos
