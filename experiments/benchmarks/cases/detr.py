"""DETR's loss against Transformers'."""

from types import SimpleNamespace

import jax
import numpy as np

import jaxdet
from experiments.benchmarks import inputs
from experiments.benchmarks.harness import Case, Peer
from experiments.benchmarks.pytorch import targets, value_and_grad

SIDE = 640


def draw(rng, layers=6, batch=16, queries=100, classes=91):
    logits = rng.standard_normal((layers, batch, queries, classes + 1), np.float32)
    boxes = jaxdet.convert_boxes(inputs.boxes(rng, layers, batch, queries) / SIDE, "xyxy", "cxcywh")
    return logits, np.asarray(boxes), inputs.truth(rng, batch, classes=classes)


def total(logits, boxes, truth, **options):
    earlier = {"aux_logits": logits[:-1].swapaxes(0, 1), "aux_boxes": boxes[:-1].swapaxes(0, 1)}
    return jaxdet.detr_loss(logits[-1], boxes[-1], truth, image_size=(SIDE, SIDE), **earlier, **options).total


def their_total(layers, classes, truth, deformable=False):
    """A function of the logits and the boxes."""
    from transformers.loss import loss_deformable_detr, loss_for_object_detection

    costs = {"class_cost": 2 if deformable else 1, "bbox_cost": 5, "giou_cost": 2}
    weights = {"bbox_loss_coefficient": 5, "giou_loss_coefficient": 2, "eos_coefficient": 0.1, "focal_alpha": 0.25}
    config = SimpleNamespace(num_labels=classes, auxiliary_loss=True, decoder_layers=layers, **costs, **weights)
    fractions = truth.replace(boxes=jaxdet.convert_boxes(truth.boxes / SIDE, "xyxy", "cxcywh"))
    labels = [{"class_labels": own["labels"], "boxes": own["boxes"]} for own in targets(fractions)]
    loss = (
        loss_deformable_detr.DeformableDetrForObjectDetectionLoss
        if deformable
        else loss_for_object_detection.ForObjectDetectionLoss
    )
    return lambda logits, boxes: loss(logits[-1], labels, logits.device, boxes[-1], config, logits, boxes)[0]


def transformers(logits, boxes, truth):
    return value_and_grad(their_total(len(logits), logits.shape[-1] - 1, truth), logits, boxes)


CASES = [
    Case(
        "detr_loss and gradient, 6 layers, 100 queries",
        draw,
        jax.value_and_grad(total, (0, 1)),
        [Peer("Transformers", 5, transformers)],
        tolerance=1e-4,
    )
]
