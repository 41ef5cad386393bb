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
    """From normalised images to a map at each of its `strides`, each twice the last, with so many `channels`."""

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
    """Each of `Small`'s levels, informed by the coarser ones."""

    smooth: list[Conv]

    def __init__(self, keys: Array, width: int) -> None:
        """It has a level for each key."""
        self.smooth = [Conv(key, width, width) for key in keys]

    def __call__(self, levels: list[Features]) -> list[Features]:
        return [normalized(jax.nn.relu(conv(x))) for conv, x in zip(self.smooth, _top_down(levels), strict=True)]


class Adapter(eqx.Module):
    """The neck for a backbone that was made for another task, with maps from stride 4 up.

    It narrows them to `width` channels, folds the finest into the next, and adds any missing levels. Its last two
    layers serve all levels, so that each learns from objects of every size.
    """

    narrow: list[Conv]
    coarser: list[Conv]
    mix: Conv
    smooth: Conv
    levels: int = eqx.field(static=True)

    def __init__(self, key: Array, backbone: Backbone, width: int, levels: int) -> None:
        keys, (finest, *others) = iter(jax.random.split(key, len(backbone.strides) + levels + 2)), backbone.channels
        self.narrow = [Conv(next(keys), 4 * finest, width, size=1)]
        self.narrow += [Conv(next(keys), channels, width, size=1) for channels in others]
        self.coarser = [Conv(next(keys), width, width, stride=2) for _ in range(len(others), levels)]
        self.mix, self.smooth, self.levels = Conv(next(keys), width, width), Conv(next(keys), width, width), levels

    def __call__(self, maps: list[Features]) -> list[Features]:
        maps = [_folded(normalized(maps[0])), *map(normalized, maps[1:])]
        details, *levels = (conv.linear(x) / 2 for conv, x in zip(self.narrow, maps, strict=True))
        levels[0] += details
        for conv in self.coarser:
            levels.append(conv(levels[-1]) / 2)
        levels = [x + jax.nn.relu(self.mix(x)) for x in _top_down(levels)[: self.levels]]
        return [normalized(jax.nn.relu(self.smooth(x))) for x in levels]


def _top_down(levels: list[Features]) -> list[Features]:
    """Each level with all the coarser ones added to it (Lin et al. 2017)."""
    levels = list(levels)
    for level in reversed(range(len(levels) - 1)):
        _, rows, columns, _ = levels[level].shape
        levels[level] += levels[level + 1].repeat(2, axis=1).repeat(2, axis=2)[:, :rows, :columns]
    return levels


def _folded(x: Features) -> Features:
    """At twice the stride, with each square of four cells side by side in the channels."""
    x = jnp.pad(x, [(0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0)])
    return jnp.concatenate([x[:, row::2, column::2] for row in range(2) for column in range(2)], -1)


class Pyramid(eqx.Module):
    """From images in 0..1 to a map for each level, at strides 8, 16 and so on."""

    backbone: Backbone
    neck: Neck | Adapter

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
        if self.resnet:
            resnet = ResNet(*self.resnet)
            return Pyramid(resnet, Adapter(key, resnet, self.width, self.levels))
        keys, own = jax.random.split(key, 2 + 3 * self.levels), 2 + 2 * self.levels
        return Pyramid(Small(keys[:own], self.width, self.levels, self.leak), Neck(keys[own:], self.width))
