"""The `detr` recipe."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from jaxdet.detectors.detr import detr_decode, detr_loss
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.train.recipe import Recipe
from jaxdet.train.transformer import Transformer


@dataclass(frozen=True)
class Detr(Recipe):
    """DETR: queries matched one to one with the objects, and no NMS."""

    name = "detr"

    query_grid: int | None = None
    """The queries start on a grid of this side. By default there are four for each object of the fullest image."""
    layers: int = 3
    """Decoder layers, each with its own loss."""

    @property
    def guesses(self) -> tuple[int, str]:
        return self.query_grid**2, "queries"

    def build(self, key: Array, classes: int) -> Transformer:
        return Transformer(key, self.blueprint, self.query_grid, self.layers, jnp.zeros(classes + 1, jnp.float32))

    def loss(self, model: Transformer, images: Array, truth: GroundTruth, key: Array) -> Loss:
        logits, boxes = model(images)
        earlier: dict[str, Any] = {"aux_logits": logits[:, :-1], "aux_boxes": boxes[:, :-1]}
        return detr_loss(logits[:, -1], boxes[:, -1], truth, image_size=self.image_size, **earlier)

    def detect(self, model: Transformer, images: Array) -> Detections:
        logits, boxes = model(images)
        return self.select(*detr_decode(logits[:, -1], boxes[:, -1], image_size=self.image_size), iou_threshold=None)
