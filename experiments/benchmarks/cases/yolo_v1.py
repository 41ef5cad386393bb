"""YOLOv1's loss, on 64 grids of 7×7×30."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

import jaxdet
from experiments.benchmarks import inputs
from experiments.benchmarks.pytorch import tensor
from experiments.benchmarks.sweeps import LossPeer, loss_cases

SIZE = 448, 448
TYPICAL = inputs.Load(images=64, classes=20)


def draw(rng, load):
    truth, side = inputs.truth(rng, load, SIZE[0]), load.side(7, 1)
    # Off whole pixels, no two objects of a cell are equally large, which the baseline does not provide for.
    truth = truth.replace(boxes=truth.boxes + rng.uniform(0, 0.9, truth.boxes.shape).astype(np.float32))
    return rng.random((load.images, side, side, 10 + load.classes), np.float32), truth


@cache
def baseline(compile):
    import torch

    from experiments.benchmarks.baselines.yolo_v1 import yolo_v1_loss

    return torch.compile(yolo_v1_loss) if compile else yolo_v1_loss


def pytorch(output, truth, compile=False):
    import torch

    objects = list(map(tensor, (truth.mask.nonzero()[0], truth.boxes[truth.mask] / SIZE[0], truth.labels[truth.mask])))
    for column in objects:
        torch._dynamo.mark_dynamic(column, 0)
    return lambda output: baseline(compile)(output, *objects), output


_loss, _compiled = (
    partial(jaxdet.yolo_v1_loss, image_size=SIZE),
    LossPeer("torch.compile", partial(pytorch, compile=True)),
)
CASES = loss_cases("yolo_v1_loss", draw, _loss, LossPeer("PyTorch", pytorch), heads=1, typical=TYPICAL)
CASES[1] = replace(CASES[1], peers=[*CASES[1].peers, _compiled.peer(gradient=True)])
