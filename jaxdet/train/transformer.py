"""A small DETR decoder.

Each query carries a box that every layer refines (Liu et al. 2022), and its attention to the image is drawn towards
that box (Gao et al. 2021). Both cut the training that the original needs by an order of magnitude.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet._arrays.batching import per_image
from jaxdet.anchors import grid_cells
from jaxdet.boxes.geometry import centres
from jaxdet.train.layers import Conv, Readout, normalized
from jaxdet.train.pyramid import Blueprint, Pyramid

HEADS = 4
_FREQUENCIES = 4


class Attention(eqx.Module):
    ask: Conv
    offer: Conv
    merge: Conv

    def __init__(self, key: Array, width: int) -> None:
        keys = jax.random.split(key, 3)
        self.ask, self.offer, self.merge = (
            Conv(key, width, n * width, size=1) for key, n in zip(keys, (1, 2, 1), strict=True)
        )

    def __call__(self, queries: Array, items: Array, bias: Array | float = 0.0) -> tuple[Array, Array]:
        """For one image, what each query reads, and its `[heads, queries, items]` weights."""
        keys, values = jnp.split(self.offer.linear(items).reshape(len(items), HEADS, -1), 2, axis=-1)
        asked = self.ask.linear(queries).reshape(len(queries), HEADS, -1)
        weights = jax.nn.softmax(jnp.einsum("qhd,ihd->hqi", asked, keys) / keys.shape[-1] + bias)
        return self.merge.linear(jnp.einsum("hqi,ihd->qhd", weights, values).reshape(queries.shape)) / 2, weights


class Layer(eqx.Module):
    place: Conv
    look: Attention
    found: Conv
    confer: Attention
    think: list[Conv]
    logits: Readout
    shift: Readout

    def __init__(self, key: Array, width: int, logits: Array) -> None:
        keys = jax.random.split(key, 8)
        self.place, self.found = Conv(keys[0], 8 * _FREQUENCIES, width, size=1), Conv(keys[1], 2 * HEADS, width, size=1)
        self.look, self.confer = Attention(keys[2], width), Attention(keys[3], width)
        self.think = [Conv(keys[4], width, 2 * width, size=1), Conv(keys[5], 2 * width, width, size=1)]
        self.logits, self.shift = Readout(keys[6], width, logits), Readout(keys[7], width, jnp.zeros(4, jnp.float32))

    def __call__(self, x: Array, boxes: Array, pixels: Array, spots: Array, allowed: Array | None) -> tuple[Array, ...]:
        """One image's queries, logits and boxes after this layer. `spots` are where the `pixels` lie, in 0..1."""
        offsets = (spots[None] - boxes[:, None, :2]) / boxes[:, None, 2:]
        focus = 2.0 ** jnp.arange(HEADS, dtype=boxes.dtype)[:, None, None]
        read, weights = self.look(x, pixels, -focus * (offsets**2).sum(-1))
        x += read + self.found.linear(jnp.einsum("hqi,qic->qhc", weights, offsets).reshape(len(x), -1))
        angles = (boxes[..., None] * jnp.pi * 2.0 ** jnp.arange(_FREQUENCIES, dtype=boxes.dtype)).reshape(len(x), -1)
        placed = normalized(x + self.place.linear(jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], -1)))
        x += self.confer(placed, placed, 0.0 if allowed is None else jnp.where(allowed, 0, -jnp.inf))[0]
        x = normalized(x + self.think[1].linear(jax.nn.relu(self.think[0].linear(normalized(x)))) / 2)
        return x, self.logits(x), shifted(boxes, self.shift(x))


def shifted(boxes: Float[Array, "N 4"], shift: Float[Array, "N 4"]) -> Float[Array, "N 4"]:
    """Boxes in `(cx, cy, w, h)`, moved and stretched."""
    centre, size = boxes[:, :2] + shift[:, :2] * boxes[:, 2:], boxes[:, 2:] * jnp.exp(shift[:, 2:].clip(-2, 2))
    return jnp.concatenate([centre, size], -1)


def decoded(
    layers: list[Layer],
    x: Array,
    boxes: Array,
    features: Float[Array, "rows columns width"],
    allowed: Array | None = None,
) -> tuple[Float[Array, "layers N _"], Float[Array, "layers N 4"]]:
    """Every layer's logits and boxes for one image. `allowed` says which queries may attend to which."""
    outputs = []
    for layer in layers:
        x, logits, boxes = layer(x, boxes, jax.lax.collapse(features, 0, 2), spots_of(features), allowed)
        outputs.append((logits, boxes))
        boxes = jax.lax.stop_gradient(boxes)
    return jax.tree.map(lambda *rows: jnp.stack(rows), *outputs)


def spots_of(features: Float[Array, "rows columns width"]) -> Float[Array, "cells 2"]:
    """The cells' centres, in 0..1."""
    return jnp.stack(centres(grid_cells((1, 1), (features.shape[0], features.shape[1])).boxes), -1)


class Transformer(eqx.Module):
    """From images to every layer's logits and boxes."""

    pyramid: Pyramid
    queries: Float[Array, "N width"]
    boxes: Float[Array, "N 4"]
    layers: list[Layer]

    def __init__(self, key: Array, blueprint: Blueprint, side: int, layers: int, logits: Array) -> None:
        """The `side`² queries start on a grid. `logits` are their starting values."""
        keys, (x, y) = jax.random.split(key, 2 + layers), centres(grid_cells((1, 1), (side, side)).boxes)
        self.pyramid = blueprint.build(keys[0])
        self.queries = 0.1 * jax.random.normal(keys[1], (side**2, blueprint.width))
        self.boxes = jax.scipy.special.logit(jnp.stack([x, y, *[jnp.full_like(x, 1.2 / (side + 1))] * 2], -1))
        self.layers = [Layer(key, blueprint.width, logits) for key in keys[2:]]

    def __call__(self, images: Array) -> tuple[Float[Array, "batch layers N _"], Float[Array, "batch layers N 4"]]:
        def decode(features: Array) -> tuple[Array, Array]:
            return decoded(self.layers, self.queries, jax.nn.sigmoid(self.boxes.astype(jnp.float32)), features)

        return per_image(decode, 1, self.pyramid(images)[0])
