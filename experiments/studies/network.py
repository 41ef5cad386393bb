"""The small network of every study. It is all matrix products, which stay fast under `vmap`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

WIDTH = 32


class Network(NamedTuple):
    """A feature pyramid from stride 4 up, with a readout on some levels.

    Attributes:
        strides: the levels that predict.
        bias: what each cell's outputs start at.
        levels: how many the pyramid has above the stem.
    """

    strides: tuple[int, ...]
    bias: list[float]
    levels: int = 2

    def init(self, key):
        inputs = {"stem": 48} | {f"down {level}": 4 * WIDTH for level in range(self.levels)}
        inputs |= {f"mix {level}": 9 * WIDTH for level in range(self.levels)}
        inputs |= {f"smooth {stride}": 9 * WIDTH for stride in self.strides}
        keys = iter(jax.random.split(key, len(inputs) + len(self.strides)))
        kernels = {name: jax.nn.initializers.he_uniform()(next(keys), (n, WIDTH)) for name, n in inputs.items()}
        readouts = [0.01 * jax.random.normal(next(keys), (WIDTH, len(self.bias))) for _ in self.strides]
        return {
            "kernels": kernels,
            "biases": {name: jnp.zeros(WIDTH) for name in inputs},
            "readouts": [(weights, jnp.array(self.bias, jnp.float32)) for weights in readouts],
        }

    def __call__(self, weights, images):
        """`[batch, cells, len(bias)]`, in the order of jaxdet's anchors."""

        def layer(name, x):
            return jax.nn.relu(x @ weights["kernels"][name] + weights["biases"][name])

        pyramid = [x := layer("stem", _blocks(4 * (images - 0.5), 4))]
        for level in range(self.levels):
            x = layer(f"down {level}", _blocks(x, 2))
            pyramid.append(x := x + layer(f"mix {level}", _neighbours(x)))
        for level in reversed(range(self.levels)):
            pyramid[level] += pyramid[level + 1].repeat(2, 1).repeat(2, 2)
        rows = []
        for stride, (readout, bias) in zip(self.strides, weights["readouts"], strict=True):
            x = layer(f"smooth {stride}", _neighbours(pyramid[stride.bit_length() - 3]))
            x *= jax.lax.rsqrt((x**2).mean(-1, keepdims=True) + 1e-3)
            rows.append(x.reshape(len(x), -1, WIDTH) @ readout + bias)
        return jnp.concatenate(rows, 1)


def _blocks(x, side):
    """Each `side` × `side` block as one pixel."""
    batch, height, width, _ = x.shape
    grid = batch, height // side, width // side
    return x.reshape(batch, grid[1], side, grid[2], -1).swapaxes(2, 3).reshape(*grid, -1)


def _neighbours(x):
    """Each pixel's 3 × 3 surroundings as its channels."""
    _, height, width, _ = x.shape
    x = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    return jnp.concatenate([x[:, y : y + height, across : across + width] for y in range(3) for across in range(3)], -1)
