"""The `yolov3` recipe."""

import dataclasses
from dataclasses import dataclass
from typing import Self

import jax
import numpy as np
from jaxtyping import Array

from jaxdet.anchors import kmeans_priors, prior_anchors
from jaxdet.data.dataset import Dataset
from jaxdet.detectors.yolo_v3 import yolo_v3_decode, yolo_v3_loss
from jaxdet.structures.candidates import Anchors
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.train.networks import RARE, DenseNetwork
from jaxdet.train.recipe import Recipe, letterboxed, require

_PER_LEVEL = 3


@dataclass(frozen=True)
class YoloV3(Recipe):
    """YOLOv3: priors from k-means on several levels. Two levels make Tiny YOLO."""

    name = "yolov3"

    priors: tuple[tuple[float, float], ...] | None = None
    """Widths and heights in pixels, smallest first and as many for each level. By default, from k-means."""

    def fitted(self, dataset: Dataset | None) -> Self:
        recipe, priors = super().fitted(dataset), self.priors
        if priors is None:
            if dataset is None:
                truth = jax.device_get(recipe.scenes.boxes(jax.random.key(0), 1024))
                boxes = np.asarray(truth.boxes[truth.mask])
            else:
                boxes = np.concatenate(letterboxed(dataset, recipe.image_size))
            # Augmentation zooms the objects, and so there are enough shapes even if all objects are alike.
            zoomed = np.concatenate([boxes * zoom for zoom in np.linspace(0.9, 1.1, _PER_LEVEL * recipe.levels)])
            sample = np.random.default_rng(0).permutation(zoomed)[:20_000]
            priors = tuple(map(tuple, kmeans_priors(sample, _PER_LEVEL * recipe.levels).round(2).tolist()))
        sound = len(priors) > 0 and len(priors) % recipe.levels == 0 and np.min(priors) > 0
        require(sound, f"--priors needs positive sizes, and as many for each of the {recipe.levels} levels")
        return dataclasses.replace(recipe, priors=priors)

    @property
    def anchors(self) -> Anchors:
        return prior_anchors(self.image_size, self.strides, np.reshape(self.priors, (self.levels, -1, 2)))

    def build(self, key: Array, classes: int) -> DenseNetwork:
        row = [0, 0, 0, 0, RARE, *[0] * classes]
        return DenseNetwork(key, self.width, self.levels, len(self.priors) // self.levels, [row])

    def loss(self, model: DenseNetwork, images: Array, truth: GroundTruth, key: Array) -> Loss:
        return yolo_v3_loss(model(images)[0], self.anchors, truth, image_size=self.image_size)

    def detect(self, model: DenseNetwork, images: Array) -> Detections:
        return self.select(*yolo_v3_decode(model(images)[0], self.anchors))
