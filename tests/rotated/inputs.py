"""Rotated boxes for the tests, as `[..., 5]` arrays."""

import numpy as np

from jaxdet import RotatedBoxes


def random_rotated(rng, *shape, side=32):
    parts = rng.uniform(0, side, (*shape, 2)), rng.uniform(3, 24, (*shape, 2)), rng.uniform(-7, 7, (*shape, 1))
    return np.concatenate(parts, -1).astype(np.float32)


def swapped(boxes):
    """The same boxes, written the other way."""
    return RotatedBoxes(np.asarray(boxes.array)[..., [0, 1, 3, 2, 4]] + np.float32([0, 0, 0, 0, np.pi / 2]))


def hard_pairs(rng, n, max_aspect=200):
    """Shared edges and corners, equal and square angles, near copies, slivers, and centres out to 1e4."""

    def some(*values):
        return np.choose(rng.integers(len(values), size=n), values)

    def small():
        return rng.normal(size=n) * 10 ** rng.uniform(-8, -1, n)

    width = 10 ** rng.uniform(0, 2.5, n)
    height, angle = (
        width / some(1, 2, max_aspect ** rng.random(n), max_aspect),
        some(0, np.pi / 4, np.pi / 2, rng.uniform(-4, 4, n)),
    )
    a = np.float32([*(rng.uniform(-1, 1, (2, n)) * some(0, 10, 1e4)), width, height, angle])
    sides = [side * some(1, 1, 0.5, 1 + small(), rng.uniform(0.7, 1.5, n)) for side in a[2:4]]
    u, v = (
        some(0, (p - q) / 2, (p + q) / 2, p * small(), p * rng.uniform(-1, 1, n))
        for p, q in zip(a[2:4], sides, strict=True)
    )
    cos, sin, quarters = np.cos(a[4]), np.sin(a[4]), some(0, 0, 1, 2, -3)
    turn = some(0, 0, small(), rng.normal(size=n) * height / width, rng.uniform(-4, 4, n)) + quarters * np.pi / 2
    b = [a[0] + u * cos - v * sin, a[1] + u * sin + v * cos, *np.where(quarters % 2, sides[::-1], sides), a[4] + turn]
    return a.T, np.float32(b).T
