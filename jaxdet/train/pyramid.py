"""From images to a feature pyramid: a backbone, and a neck that joins its levels."""

from typing import ClassVar, NamedTuple, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdet.train.layers import Conv, Features, normalized
from jaxdet.train.resnet import Normalization, ResNet

FINEST_STRIDE = 8


class Backbone(Protocol):
    """From normalised images to a map at each of its `strides`, which double from 8 up, with so many `channels`."""

    @property
    def strides(self) -> tuple[int, ...]: ...

    @property
    def channels(self) -> tuple[int, ...]: ...

    @property
    def normalization(self) -> Normalization: ...

    def __call__(self, x: Features) -> list[Features]: ...


class Small(eqx.Module):
    """The backbone that is trained from scratch: two convolutions for each level."""

    normalization: ClassVar[Normalization] = (0.5,) * 3, (0.25,) * 3

    stem: list[Conv]
    down: list[Conv]
    mix: list[Conv]
    leak: float = eqx.field(static=True)

    def __init__(self, keys: Array, width: int, levels: int, leak: float) -> None:
        self.stem = [Conv(keys[0], 3, width // 4, stride=2), Conv(keys[1], width // 4, width // 2, stride=2)]
        self.down = [Conv(keys[2 + level], width if level else width // 2, width, stride=2) for level in range(levels)]
        self.mix, self.leak = [Conv(key, width, width) for key in keys[2 + levels :]], leak

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(FINEST_STRIDE << level for level in range(len(self.mix)))

    @property
    def channels(self) -> tuple[int, ...]:
        return tuple(len(conv.bias) for conv in self.mix)

    def __call__(self, x: Features) -> list[Features]:
        for conv in self.stem:
            x = jax.nn.relu(conv(x))
        levels: list[Features] = []
        for down, mix in zip(self.down, self.mix, strict=True):
            # The ReLUs of a level that seldom has an object would all die, and cut off every level above it.
            x = jax.nn.leaky_relu(down(x), self.leak) if levels and self.leak else jax.nn.relu(down(x))
            levels.append(x := x + jax.nn.relu(mix(x)))
        return levels


class Neck(eqx.Module):
    """`width` channels on each level, informed by the coarser ones (Lin et al. 2017).

    A backbone that was made for another task has its channels narrowed, any missing levels added, and a further layer.
    """

    narrow: list[Conv]
    coarser: list[Conv]
    mix: list[Conv]
    smooth: list[Conv]

    def __init__(self, keys: Array, backbone: Backbone, width: int) -> None:
        """It has a level for each key."""
        self.smooth = [Conv(key, width, width) for key in keys]
        self.narrow, self.coarser, self.mix = [], [], []
        if backbone.channels != (width,) * len(keys):
            more = iter(jax.random.split(jax.random.fold_in(keys[0], 1), len(backbone.strides) + 2 * len(keys)))
            self.narrow = [Conv(next(more), channels, width, size=1) for channels in backbone.channels]
            self.coarser = [Conv(next(more), width, width, stride=2) for _ in range(len(backbone.strides), len(keys))]
            self.mix = [Conv(next(more), width, width) for _ in keys]

    def __call__(self, levels: list[Features]) -> list[Features]:
        levels = [conv.linear(normalized(x)) / 2 for conv, x in zip(self.narrow, levels, strict=False)] or list(levels)
        for conv in self.coarser:
            levels.append(conv(levels[-1]) / 2)
        for level in reversed(range(len(levels) - 1)):
            _, rows, columns, _ = levels[level].shape
            levels[level] += levels[level + 1].repeat(2, axis=1).repeat(2, axis=2)[:, :rows, :columns]
        levels = [x + jax.nn.relu(conv(x)) for conv, x in zip(self.mix, levels, strict=False)] or levels
        return [normalized(jax.nn.relu(conv(x))) for conv, x in zip(self.smooth, levels, strict=False)]


class Pyramid(eqx.Module):
    """From images in 0..1 to a map for each level, at strides 8, 16 and so on."""

    backbone: Backbone
    neck: Neck

    def __call__(self, images: Features) -> list[Features]:
        # A number that all channels share stays a scalar, since a CPU does not vectorise along an axis of three.
        mean, deviation = (
            own[0] if len(set(own)) == 1 else jnp.array(own, images.dtype) for own in self.backbone.normalization
        )
        return self.neck(self.backbone((images - mean) * (1 / deviation)))


class Blueprint(NamedTuple):
    """A pyramid's channels and levels, the slope below zero of `Small`'s ReLUs, and the arguments of any `ResNet`."""

    width: int
    levels: int
    leak: float
    resnet: tuple[str, Normalization, int] | None = None

    def build(self, key: Array) -> Pyramid:
        """The one place where a backbone is made."""
        keys, own = jax.random.split(key, 2 + 3 * self.levels), 2 + 2 * self.levels
        backbone: Backbone = (
            ResNet(*self.resnet) if self.resnet else Small(keys[:own], self.width, self.levels, self.leak)
        )
        return Pyramid(backbone, Neck(keys[own:], backbone, self.width))
