"""YOLOv1's matching, loss and gradient."""

import dataclasses
from functools import cache, partial

import jax
import numpy as np

import jaxdet
from experiments.benchmarks import inputs
from experiments.benchmarks.harness import Case, Peer
from experiments.benchmarks.pytorch import finished, tensor

SIDE = 448


def draw(rng):
    return rng.uniform(0, 1, (64, 7, 7, 30)).astype(np.float32), inputs.truth(rng, 64, classes=20, side=SIDE)


@cache
def baseline(compile: bool):
    import torch

    from experiments.benchmarks.baselines.yolo_v1 import yolo_v1_loss

    return torch.compile(yolo_v1_loss) if compile else yolo_v1_loss


def pytorch(compile, output, truth):
    import torch

    output = tensor(output, grad=True)
    objects = list(map(tensor, (truth.mask.nonzero()[0], truth.boxes[truth.mask] / SIDE, truth.labels[truth.mask])))
    for column in objects:
        torch._dynamo.mark_dynamic(column, 0)

    def step():
        loss = baseline(compile)(output, *objects)
        return loss, torch.autograd.grad(loss, output)

    return finished(step)


CASES = [
    Case(
        "yolo_v1_loss and gradient 64×7×7×30",
        draw,
        jax.value_and_grad(lambda output, truth: jaxdet.yolo_v1_loss(output, truth, image_size=(SIDE, SIDE)).total),
        [Peer("PyTorch", 5, partial(pytorch, False)), Peer("torch.compile", 2, partial(pytorch, True))],
    )
]
CASES = [dataclasses.replace(case, gpu_target=3) for case in CASES]
