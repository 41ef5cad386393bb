"""Unreduced losses, on 4 images of 8,400 candidates and 20 classes."""

import numpy as np

import jaxdet
from experiments.benchmarks import inputs
from experiments.benchmarks.case import Case
from experiments.benchmarks.cases.boxes import pairs
from experiments.benchmarks.pytorch import torch_peer, torchvision_op
from experiments.benchmarks.ways import ALL_WAYS

SHAPE = 4, 8400, 20


def soft_targets(rng):
    return inputs.normal(rng, *SHAPE, mean=-3), rng.random(SHAPE, np.float32) * (rng.random(SHAPE) < 0.01)


def probabilities(rng):
    return (rng.random(SHAPE, np.float32),)


def bins(rng):
    return inputs.normal(rng, 4, 8400, 4, 16), 15 * rng.random((4, 8400, 4), np.float32)


def labelled(rng):
    return inputs.normal(rng, *SHAPE), rng.integers(SHAPE[-1], size=SHAPE[:-1], dtype=np.int32)


def pytorch_sigmoid_loss():
    from torch.nn import BCEWithLogitsLoss

    return BCEWithLogitsLoss(reduction="none")


def pytorch_softmax_loss():
    from torch.nn.functional import cross_entropy

    return lambda logits, labels: cross_entropy(logits.flatten(0, 1), labels.ravel(), reduction="none").view_as(labels)


def pytorch_softmax_scores():
    return lambda logits: logits.softmax(-1)[..., :-1]


def pytorch_distribution_mean():
    """As Ultralytics' loss decodes."""
    import torch

    return lambda logits: logits.softmax(-1) @ torch.arange(16.0, device=logits.device)


def pytorch_smooth_l1():
    from torch.nn import SmoothL1Loss

    return SmoothL1Loss(reduction="none")


def ultralytics_distribution():
    from ultralytics.utils.loss import DFLoss

    return lambda logits, targets: DFLoss(16)(logits.view(-1, 16), targets.view(-1, 4)).view(targets.shape[:-1])


def case(function, draw, *peers, **options):
    name = getattr(function, "__name__", type(function).__name__)
    return Case(name, draw, function, peers, ways=ALL_WAYS, **options)


CASES = [
    case(jaxdet.smooth_l1_loss, soft_targets, torch_peer("PyTorch", pytorch_smooth_l1)),
    case(jaxdet.sigmoid_loss, soft_targets, torch_peer("PyTorch", pytorch_sigmoid_loss)),
    case(jaxdet.softmax_loss, labelled, torch_peer("PyTorch", pytorch_softmax_loss)),
    case(jaxdet.softmax_scores, lambda rng: labelled(rng)[:1], torch_peer("PyTorch", pytorch_softmax_scores)),
    case(jaxdet.distribution_mean, lambda rng: bins(rng)[:1], torch_peer("PyTorch", pytorch_distribution_mean)),
    case(jaxdet.focal_loss, soft_targets, torchvision_op("sigmoid_focal_loss")),
    *(
        case(loss, soft_targets)
        for loss in (jaxdet.quality_focal_loss, jaxdet.varifocal_loss, jaxdet.matchability_loss)
    ),
    case(
        jaxdet.distribution_focal_loss,
        bins,
        torch_peer("Ultralytics", ultralytics_distribution),
        answer=lambda losses: losses.mean(-1),
    ),
    Case(
        "iou_loss, giou",
        pairs,
        lambda boxes, targets: jaxdet.iou_loss(boxes, targets, overlap=jaxdet.giou),
        [torchvision_op("generalized_box_iou_loss")],
        ways=ALL_WAYS,
    ),
    *(case(decay, probabilities) for decay in (jaxdet.GaussianDecay(), jaxdet.LinearDecay())),
]
