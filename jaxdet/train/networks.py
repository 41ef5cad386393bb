"""Small convolutional networks on batches of NHWC images. No layer mixes images, so batches can be split freely."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet._arrays.batching import regrouped

Features = Float[Array, "batch rows columns channels"]

FINEST_STRIDE = 8
RARE = -4.6  # The logit of 1%: where a sigmoid for an object starts, so that background does not swamp the first steps.


class Conv(eqx.Module):
    """A convolution with same-size padding. Its kernel is kept as a matrix, the form that Muon updates."""

    kernel: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]
    size: int = eqx.field(static=True)
    stride: int = eqx.field(static=True)

    def __init__(self, key: Array, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        self.kernel = jax.nn.initializers.he_uniform()(key, (size * size * inputs, outputs), jnp.float32)
        self.bias = jnp.zeros(outputs, jnp.float32)
        self.size, self.stride = size, stride

    def __call__(self, x: Features) -> Features:
        kernel = self.kernel.reshape(self.size, self.size, x.shape[-1], -1)
        padding = [((self.size - 1) // 2,) * 2] * 2
        layout = "NHWC", "HWIO", "NHWC"
        x = jax.lax.conv_general_dilated(
            x.astype(kernel.dtype), kernel, (self.stride,) * 2, padding, dimension_numbers=layout
        )
        return x + self.bias

    def linear(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        """A convolution of size 1 as the dense layer that it is."""
        return x.astype(self.kernel.dtype) @ self.kernel + self.bias


class Readout(eqx.Module):
    """The last layer: linear in the channels, and at first close to its bias."""

    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]

    def __init__(self, key: Array, inputs: int, bias: Float[Array, " outputs"]) -> None:
        self.weight = 0.01 * jax.random.normal(key, (inputs, len(bias)), jnp.float32)
        self.bias = bias

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return x.astype(self.weight.dtype) @ self.weight + self.bias


class Pyramid(NamedTuple):
    """A backbone's settings: its channels, its levels, and the slope below zero of the ReLUs between them."""

    width: int
    levels: int
    leak: float


class Backbone(eqx.Module):
    """A feature pyramid with `width` channels at strides 8, 16 and so on, each level informed by the coarser ones."""

    stem: list[Conv]
    down: list[Conv]
    mix: list[Conv]
    smooth: list[Conv]
    leak: float = eqx.field(static=True)

    def __init__(self, key: Array, pyramid: Pyramid) -> None:
        width, levels, self.leak = pyramid
        keys = iter(jax.random.split(key, 2 + 3 * levels))
        self.stem = [Conv(next(keys), 3, width // 4, stride=2), Conv(next(keys), width // 4, width // 2, stride=2)]
        self.down = [Conv(next(keys), width if level else width // 2, width, stride=2) for level in range(levels)]
        self.mix = [Conv(next(keys), width, width) for _ in range(levels)]
        self.smooth = [Conv(next(keys), width, width) for _ in range(levels)]

    def __call__(self, images: Features) -> list[Features]:
        x = 4 * (images - 0.5)
        for conv in self.stem:
            x = jax.nn.relu(conv(x))
        levels: list[Features] = []
        for down, mix in zip(self.down, self.mix, strict=True):
            # The ReLUs of a level that seldom has an object would all die, and cut off every level above it.
            x = jax.nn.leaky_relu(down(x), self.leak) if levels and self.leak else jax.nn.relu(down(x))
            levels.append(x := x + jax.nn.relu(mix(x)))
        for level in reversed(range(len(levels) - 1)):
            _, rows, columns, _ = levels[level].shape
            levels[level] += levels[level + 1].repeat(2, axis=1).repeat(2, axis=2)[:, :rows, :columns]
        return [normalized(jax.nn.relu(smooth(x))) for smooth, x in zip(self.smooth, levels, strict=True)]


class DenseNetwork(eqx.Module):
    """The backbone with a readout on each level: a row of numbers for each anchor, in the anchors' order."""

    backbone: Backbone
    readouts: list[Readout]
    sizes: tuple[int, ...] = eqx.field(static=True)

    def __init__(self, key: Array, pyramid: Pyramid, per_cell: int, biases: Sequence[Sequence[float]]) -> None:
        """`biases` has the starting values of each part of a row, such as the logits and the deltas."""
        key, *keys = jax.random.split(key, 1 + pyramid.levels)
        bias = jnp.array([value for part in biases for value in part] * per_cell, jnp.float32)
        self.backbone, self.readouts = Backbone(key, pyramid), [Readout(key, pyramid.width, bias) for key in keys]
        self.sizes = tuple(map(len, biases))

    def __call__(self, images: Features) -> list[Float[Array, "batch N _"]]:
        return self.read(self.backbone(images))

    def read(self, features: list[Features]) -> list[Float[Array, "batch N _"]]:
        """The parts, from the backbone's features."""
        rows = [
            regrouped(readout(x), 3, -1, sum(self.sizes)) for readout, x in zip(self.readouts, features, strict=True)
        ]
        return jnp.split(jnp.concatenate(rows, axis=1), list(accumulate(self.sizes))[:-1], axis=-1)


class RoiHead(eqx.Module):
    """Two hidden layers on each RoI's crop, then C+1 logits and a box for each class."""

    hidden: list[Conv]
    logits: Readout
    deltas: Readout

    def __init__(self, key: Array, inputs: int, width: int, classes: int) -> None:
        keys = jax.random.split(key, 4)
        self.hidden = [Conv(keys[0], inputs, width, size=1), Conv(keys[1], width, width, size=1)]
        self.logits = Readout(keys[2], width, jnp.zeros(classes + 1, jnp.float32))
        self.deltas = Readout(keys[3], width, jnp.zeros(classes * 4, jnp.float32))

    def __call__(self, crops: Float[Array, "batch R h w D"]) -> tuple[Array, Float[Array, "batch R C 4"]]:
        x = self.features(crops)
        return self.logits(x), regrouped(self.deltas(x), 1, -1, 4)

    def features(self, crops: Float[Array, "batch R h w D"]) -> Float[Array, "batch R width"]:
        """The last hidden layer."""
        x = jax.lax.collapse(crops, 2)
        for layer in self.hidden:
            x = jax.nn.relu(layer.linear(x))
        return normalized(x)


class Enlarger(eqx.Module):
    """A hidden layer, and then a readout that makes a square of `factor` × `factor` pixels of each cell."""

    hidden: Conv
    readout: Readout
    factor: int = eqx.field(static=True)

    def __init__(self, key: Array, width: int, factor: int, outputs: int) -> None:
        keys, self.factor = jax.random.split(key), factor
        self.hidden = Conv(keys[0], width, width)
        self.readout = Readout(keys[1], width, jnp.zeros(factor**2 * outputs, jnp.float32))

    def __call__(self, x: Features) -> Features:
        images, rows, columns, _ = x.shape
        x = self.readout(normalized(jax.nn.relu(self.hidden(x))))
        x = x.reshape(images, rows, columns, self.factor, self.factor, -1).swapaxes(2, 3)
        return x.reshape(images, rows * self.factor, columns * self.factor, -1)


def normalized(x: Array) -> Array:
    """Channels of unit root mean square."""
    return x * jax.lax.rsqrt((x**2).mean(-1, keepdims=True) + 1e-3)
