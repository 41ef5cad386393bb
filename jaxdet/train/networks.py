"""The heads that recipes share."""

from collections.abc import Sequence
from itertools import accumulate, cycle

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet._arrays.batching import regrouped
from jaxdet.train.layers import Conv, Features, Readout, normalized
from jaxdet.train.pyramid import Blueprint, Pyramid

RARE = -4.6  # The logit of 1%: where a sigmoid for an object starts, so that background does not swamp the first steps.


class DenseNetwork(eqx.Module):
    """The pyramid with a readout on each level: a row of numbers for each anchor, in the anchors' order.

    On a pretrained backbone the levels share one readout, as they share the neck's last layers.
    """

    pyramid: Pyramid
    readouts: list[Readout]
    sizes: tuple[int, ...] = eqx.field(static=True)

    def __init__(self, key: Array, blueprint: Blueprint, per_cell: int, biases: Sequence[Sequence[float]]) -> None:
        """`biases` has the starting values of each part of a row, such as the logits and the deltas."""
        key, *keys = jax.random.split(key, 2 if blueprint.resnet else 1 + blueprint.levels)
        bias = jnp.array([value for part in biases for value in part] * per_cell, jnp.float32)
        self.pyramid, self.readouts = blueprint.build(key), [Readout(key, blueprint.width, bias) for key in keys]
        self.sizes = tuple(map(len, biases))

    def __call__(self, images: Features) -> list[Float[Array, "batch N _"]]:
        return self.read(self.pyramid(images))

    def read(self, features: list[Features]) -> list[Float[Array, "batch N _"]]:
        """The parts, from the pyramid's features."""
        rows = [regrouped(readout(x), 3, -1, sum(self.sizes)) for x, readout in zip(features, cycle(self.readouts))]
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
