"""Small convolutional networks on batches of NHWC images. No layer mixes images, so batches can be split freely."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Features = Float[Array, "batch rows columns channels"]

FINEST_STRIDE = 8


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
        x = jax.lax.conv_general_dilated(x, kernel, (self.stride,) * 2, padding, dimension_numbers=layout)
        return x + self.bias


class Readout(eqx.Module):
    """The last layer: linear in the channels, and at first close to its bias."""

    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]

    def __init__(self, key: Array, inputs: int, bias: Float[Array, " outputs"]) -> None:
        self.weight = 0.01 * jax.random.normal(key, (inputs, len(bias)), jnp.float32)
        self.bias = bias

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return x @ self.weight + self.bias


class Backbone(eqx.Module):
    """A feature pyramid with `width` channels at strides 8, 16 and so on, each level informed by the coarser ones."""

    stem: list[Conv]
    down: list[Conv]
    mix: list[Conv]
    smooth: list[Conv]

    def __init__(self, key: Array, width: int, levels: int) -> None:
        keys = iter(jax.random.split(key, 2 + 3 * levels))
        self.stem = [Conv(next(keys), 3, width // 4, stride=2), Conv(next(keys), width // 4, width // 2, stride=2)]
        self.down = [Conv(next(keys), width if level else width // 2, width, stride=2) for level in range(levels)]
        self.mix = [Conv(next(keys), width, width) for _ in range(levels)]
        self.smooth = [Conv(next(keys), width, width) for _ in range(levels)]

    def __call__(self, images: Features) -> list[Features]:
        x = 4 * (images - 0.5)
        for conv in self.stem:
            x = jax.nn.relu(conv(x))
        levels = []
        for down, mix in zip(self.down, self.mix, strict=True):
            x = jax.nn.relu(down(x))
            levels.append(x := x + jax.nn.relu(mix(x)))
        for level in reversed(range(len(levels) - 1)):
            _, rows, columns, _ = levels[level].shape
            levels[level] += levels[level + 1].repeat(2, axis=1).repeat(2, axis=2)[:, :rows, :columns]
        return [normalized(jax.nn.relu(smooth(x))) for smooth, x in zip(self.smooth, levels, strict=True)]


def normalized(x: Array) -> Array:
    """Channels of unit root mean square."""
    return x * jax.lax.rsqrt((x**2).mean(-1, keepdims=True) + 1e-3)
