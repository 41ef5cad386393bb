"""DETR's loss, on 6 layers of 100 queries."""

from types import SimpleNamespace

import numpy as np

import jaxdet
from experiments.benchmarks import inputs
from experiments.benchmarks.pytorch import targets
from experiments.benchmarks.sweeps import LossPeer, loss_cases

SIZE = 640, 640


def fractions(boxes):
    low, high = np.split(boxes / SIZE[0], 2, -1)
    return np.concatenate([(low + high) / 2, high - low], -1)


def draw(rng, load, layers=6, queries=100):
    truth, shape = inputs.truth(rng, load, SIZE[0]), (load.images, layers, round(queries * load.zoom))
    return inputs.normal(rng, *shape, load.classes + 1), fractions(inputs.boxes(rng, *shape)), truth


def loss(logits, boxes, truth, **options):
    earlier = {"aux_logits": logits[..., :-1, :, :], "aux_boxes": boxes[..., :-1, :, :]}
    return jaxdet.detr_loss(logits[..., -1, :, :], boxes[..., -1, :, :], truth, image_size=SIZE, **earlier, **options)


def their_labels(truth):
    objects = targets(truth.replace(boxes=fractions(truth.boxes)))
    return [{"class_labels": own["labels"], "boxes": own["boxes"]} for own in objects]


def transformers(logits, boxes, truth, deformable=False):
    from transformers.loss.loss_deformable_detr import DeformableDetrForObjectDetectionLoss
    from transformers.loss.loss_for_object_detection import ForObjectDetectionLoss

    costs = {"class_cost": 2 if deformable else 1, "bbox_cost": 5, "giou_cost": 2}
    weights = {"bbox_loss_coefficient": 5, "giou_loss_coefficient": 2, "eos_coefficient": 0.1, "focal_alpha": 0.25}
    sizes = {"num_labels": logits.shape[-1] - (not deformable), "decoder_layers": logits.shape[1]}
    config, labels = SimpleNamespace(auxiliary_loss=True, **sizes, **costs, **weights), their_labels(truth)
    theirs = DeformableDetrForObjectDetectionLoss if deformable else ForObjectDetectionLoss

    def total(logits, boxes):
        return theirs(logits[-1], labels, logits.device, boxes[-1], config, logits, boxes)[0]

    return total, *(np.ascontiguousarray(own.swapaxes(0, 1)) for own in (logits, boxes))


PEER = LossPeer("Transformers", transformers, lambda *gradients: [own.transpose(0, 1) for own in gradients])
CASES = loss_cases("detr_loss", draw, loss, PEER, heads=2, tolerance=1e-4)
