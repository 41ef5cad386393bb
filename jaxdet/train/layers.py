"""Layers on batches of NHWC images. None mixes images, so batches can be split freely."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Features = Float[Array, "batch rows columns channels"]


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
        return convolved(x, self.kernel.reshape(self.size, self.size, x.shape[-1], -1), self.stride) + self.bias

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


def normalized(x: Array) -> Array:
    """Channels of unit root mean square."""
    return x * jax.lax.rsqrt((x**2).mean(-1, keepdims=True) + 1e-3)


def convolved(x: Features, kernel: Float[Array, "size size inputs outputs"], stride: int) -> Features:
    """With same-size padding, in the kernel's type."""
    padding, layout = [((len(kernel) - 1) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        x.astype(kernel.dtype), kernel, (stride,) * 2, padding, dimension_numbers=layout
    )
