"""The `rt-detr` recipe."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxdet._arrays.batching import per_image
from jaxdet.denoising import Denoising, denoising_queries
from jaxdet.detectors.detr import detr_decode
from jaxdet.detectors.rt_detr import rt_detr_loss
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.train.layers import Readout
from jaxdet.train.networks import RARE
from jaxdet.train.pyramid import Blueprint, Pyramid
from jaxdet.train.recipes.detr import Detr
from jaxdet.train.transformer import Layer, decoded, shifted, spots_of

_FIRST_SIDE, _LEAST_SIDE = 0.2, 0.01  # Of the image.


class Network(eqx.Module):
    """The small DETR decoder, whose queries are the cells that the encoder scores highest."""

    pyramid: Pyramid
    logits: Readout
    shift: Readout
    labels: Float[Array, "classes width"]
    layers: list[Layer]

    def __init__(self, key: Array, blueprint: Blueprint, layers: int, classes: int) -> None:
        keys, logits = jax.random.split(key, 4 + layers), jnp.full(classes, RARE, jnp.float32)
        self.pyramid = blueprint.build(keys[0])
        self.logits = Readout(keys[1], blueprint.width, logits)
        self.shift = Readout(keys[2], blueprint.width, jnp.zeros(4, jnp.float32))
        self.labels = 0.1 * jax.random.normal(keys[3], (classes, blueprint.width))
        self.layers = [Layer(key, blueprint.width, logits + 0) for key in keys[4:]]

    def __call__(self, images: Array, queries: int, noisy: Denoising | None = None) -> tuple[Any, Any]:
        """The logits and boxes of the encoder's chosen cells, and of every layer with any `noisy` queries first."""

        def one_image(features: Array, noisy: Denoising | None) -> tuple[Any, Any]:
            pixels, spots = jax.lax.collapse(features, 0, 2), spots_of(features)
            turn, rank = np.divmod(np.arange(queries), len(pixels))  # A cell that comes up again starts smaller.
            chosen = jax.lax.top_k(self.logits(pixels).max(-1), min(queries, len(pixels)))[1][rank]
            sides = jnp.asarray(np.outer(_FIRST_SIDE / (1 + turn), [1, 1]), spots.dtype)
            x, starts = pixels[chosen], jnp.concatenate([spots[chosen], sides], 1)
            encoder = self.logits(x), shifted(starts, self.shift(x))
            boxes = jax.lax.stop_gradient(encoder[1])
            if noisy is None:
                return encoder, decoded(self.layers, x, boxes, features)
            x = jnp.concatenate([self.labels[noisy.labels], x])
            boxes = jnp.concatenate([noisy.boxes.at[:, 2:].max(_LEAST_SIDE), boxes])
            return encoder, decoded(self.layers, x, boxes, features, noisy.attention_mask)

        return per_image(one_image, 1, self.pyramid(images)[0], noisy)


@dataclass(frozen=True)
class RtDetr(Detr):
    """RT-DETR: queries chosen by the encoder, IoUs as class targets, denoising, and no NMS."""

    name = "rt-detr"

    query_grid: int | None = None
    """The queries number the square of this. By default there are four for each object of the fullest image."""
    denoising: int | None = None
    """Noisy copies of the objects to train on, or 0 for none. By default two for each object, up to 200."""

    def build(self, key: Array, classes: int) -> Any:
        return Network(key, self.blueprint, self.layers, classes)

    def loss(self, model: Any, images: Array, truth: GroundTruth, key: Array, **options: Any) -> Loss:
        queries, copies, size = self.query_grid**2, self.denoising, self.image_size
        draw = partial(denoising_queries, image_size=size, classes=len(model.labels), own_queries=queries)
        noisy = draw(key, truth, queries=copies) if copies else None
        encoder, layers = model(images, queries, noisy)

        def of_layers(logits: Array, boxes: Array, **matcher: Any) -> Loss:
            earlier: dict[str, Any] = {"aux_logits": logits[:, :-1], "aux_boxes": boxes[:, :-1]}
            return rt_detr_loss(logits[:, -1], boxes[:, -1], truth, image_size=size, **earlier, **matcher, **options)

        own = (
            jnp.concatenate([first[:, None], rest[:, :, copies:]], 1)
            for first, rest in zip(encoder, layers, strict=True)
        )
        if noisy is None:
            return of_layers(*own)
        restored = of_layers(*(rows[:, :, :copies] for rows in layers), matcher=noisy.assignment)
        return Loss.combine(matched=of_layers(*own), denoising=restored)

    def detect(self, model: Any, images: Array) -> Detections:
        logits, boxes = model(images, self.query_grid**2)[1]
        found = detr_decode(logits[:, -1], boxes[:, -1], image_size=self.image_size, softmax=False)
        return self.select(*found, iou_threshold=None)
