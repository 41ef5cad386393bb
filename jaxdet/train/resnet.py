"""ResNet (He et al. 2016) as a backbone, with the strides on the 3×3 convolutions as timm and torchvision have them."""

import functools
import itertools
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet.train.layers import Features, convolved

ARCHITECTURES = {  # Blocks in each stage, and whether they are bottlenecks.
    "resnet18": ((2, 2, 2, 2), False),
    "resnet26": ((2, 2, 2, 2), True),
    "resnet34": ((3, 4, 6, 3), False),
    "resnet50": ((3, 4, 6, 3), True),
}
Normalization = tuple[tuple[float, ...], tuple[float, ...]]
"""The mean and the deviation of red, green and blue in 0..1."""


class NormalizedConv(eqx.Module):
    """A convolution and its batch normalisation, whose statistics are frozen into `scale` and the start of `bias`."""

    kernel: Float[Array, "size size inputs outputs"]
    scale: Float[Array, " outputs"]
    bias: Float[Array, " outputs"]
    stride: int = eqx.field(static=True)

    def __init__(self, inputs: int, outputs: int, size: int, stride: int = 1) -> None:
        self.kernel, self.stride = jnp.zeros((size, size, inputs, outputs), jnp.float32), stride
        self.scale, self.bias = jnp.ones(outputs, jnp.float32), jnp.zeros(outputs, jnp.float32)

    def __call__(self, x: Features) -> Features:
        return convolved(x, self.kernel, self.stride) * jax.lax.stop_gradient(self.scale) + self.bias


class Block(eqx.Module):
    convs: list[NormalizedConv]
    shortcut: NormalizedConv | None

    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        outputs = 4 * width if bottleneck else width
        if bottleneck:
            shapes = [(inputs, width, 1, 1), (width, width, 3, stride), (width, outputs, 1, 1)]
        else:
            shapes = [(inputs, width, 3, stride), (width, width, 3, 1)]
        self.convs = list(itertools.starmap(NormalizedConv, shapes))
        self.shortcut = NormalizedConv(inputs, outputs, 1, stride) if inputs != outputs else None

    def __call__(self, x: Features) -> Features:
        y = x
        for conv in self.convs[:-1]:
            y = jax.nn.relu(conv(y))
        return jax.nn.relu(self.convs[-1](y) + (self.shortcut(x) if self.shortcut else x))


class ResNet(eqx.Module):
    """It is built with blank weights. The stem is stage 0, and the first `frozen` stages do not learn."""

    strides: ClassVar[tuple[int, ...]] = (4, 8, 16, 32)

    stem: NormalizedConv
    stages: list[list[Block]]
    channels: tuple[int, ...] = eqx.field(static=True)
    normalization: Normalization = eqx.field(static=True)
    frozen: int = eqx.field(static=True)

    def __init__(self, architecture: str, normalization: Normalization, frozen: int) -> None:
        depths, bottleneck = ARCHITECTURES[architecture]
        outputs = [width * (4 if bottleneck else 1) for width in (64, 128, 256, 512)]
        self.stem = NormalizedConv(3, 64, 7, 2)
        self.stages = [
            [
                Block([64, *outputs][stage], 64 << stage, 2 if stage else 1, bottleneck),
                *(Block(outputs[stage], 64 << stage, 1, bottleneck) for _ in range(depth - 1)),
            ]
            for stage, depth in enumerate(depths)
        ]
        self.channels, self.normalization, self.frozen = tuple(outputs), normalization, frozen

    def __call__(self, x: Features) -> list[Features]:
        levels = []
        for stage, layers in enumerate([[self.stem, jax.nn.relu, _max_pool], *self.stages]):
            for layer in layers:  # type: ignore[attr-defined]
                x = layer(x)
            levels.append(x := jax.lax.stop_gradient(x) if stage < self.frozen else x)
        return levels[1:]

    def learning(self) -> "ResNet":
        """A tree of its own shape, which is true for each weight that learns."""

        def marks(stage: int, part: object) -> object:
            return jax.tree.map_with_path(lambda path, _: stage >= self.frozen and path[-1].name != "scale", part)

        stem, *stages = itertools.starmap(marks, enumerate([self.stem, *self.stages]))
        return eqx.tree_at(lambda own: (own.stem, own.stages), self, (stem, stages))


def _max_pool(x: Features) -> Features:
    """3×3 with a stride of 2, of values from 0 up."""
    x = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    _, rows, columns, _ = x.shape
    return functools.reduce(
        jnp.maximum, (x[:, i : rows - 2 + i : 2, j : columns - 2 + j : 2] for i in range(3) for j in range(3))
    )
