"""The losses of YOLOv10's and YOLO26's two heads, of GFL and of CenterNet."""

from functools import partial

import numpy as np

import jaxdet
from experiments.benchmarks import heads
from experiments.benchmarks.case import Case
from experiments.benchmarks.cases.one_stage import channels_first, ultralytics_setting
from experiments.benchmarks.inputs import Load, normal
from experiments.benchmarks.sweeps import LossPeer, loss_cases
from experiments.benchmarks.ways import ALL_WAYS, WITHOUT_GRAD


def yolo_v10_heads(rng, load, apart=False):
    return *heads.yolo_v8_head(rng, load)[:2], *heads.yolo_v8_head(rng, load, apart)


def yolo26_heads(rng, load, apart=False):
    *both, anchors, truth = yolo_v10_heads(rng, load, apart)
    both[1::2] = [4 * np.exp(bins[..., 0] / 4) for bins in both[1::2]]
    return *both, anchors, truth


def yolo26_loss(*arguments):
    return jaxdet.yolo26_loss(
        *arguments, image_size=[heads.STRIDES[0] * cells for cells in arguments[-2].grid_sizes[0]]
    )


def ultralytics(name, *arguments):
    from ultralytics.utils import loss

    *both, anchors, truth = arguments
    model, maps, batch = ultralytics_setting(*both[:2], anchors, truth)
    criterion = getattr(loss, name)(model)

    def total(*both):
        many, one = ({"scores": logits, "boxes": boxes, "feats": maps} for logits, boxes in (both[:2], both[2:]))
        return criterion({"one2many": many, "one2one": one}, batch)[0].sum() / len(both[0])

    return total, *map(channels_first, both)


def two_head_cases(name, draw, loss, theirs, sides):
    def restore(*gradients):
        rows = [own.transpose(1, 2) for own in gradients]
        return [own.unflatten(2, sides) if number % 2 else own for number, own in enumerate(rows)]

    peer = LossPeer("Ultralytics", partial(ultralytics, theirs), restore)
    return loss_cases(name, draw, loss, peer, heads=4, draw_to_check=partial(draw, apart=True), tolerance=1e-4)


def heatmap_head(rng, load=Load()):
    """128 × 128 cells."""
    return heads.anchor_head(rng, load, jaxdet.point_anchors((load.side(512),) * 2, [4]), load.classes, mean=-4)


def heat(rng):
    return normal(rng, 4, 8400, 20, mean=-4), np.minimum(abs(normal(rng, 4, 8400, 20, deviation=0.3)), 1)


FEW = Load(images=4, classes=20)
CASES = [
    *two_head_cases("yolo_v10_loss", yolo_v10_heads, jaxdet.yolo_v10_loss, "E2EDetectLoss", (4, 16)),
    *two_head_cases("yolo26_loss", yolo26_heads, yolo26_loss, "E2ELoss", (4,)),
    *loss_cases("gfl_loss", heads.yolo_v8_head, jaxdet.gfl_loss, heads=2),
    *loss_cases("centernet_loss", heatmap_head, jaxdet.centernet_loss, heads=2),
    Case("yolo26_decode", lambda rng: yolo26_heads(rng, FEW)[2:5], jaxdet.yolo26_decode, ways=ALL_WAYS),
    Case("centernet_decode", lambda rng: heatmap_head(rng, FEW)[:3], jaxdet.centernet_decode, ways=ALL_WAYS),
    Case(
        "gaussian_heatmap",
        lambda rng: heatmap_head(rng)[2:],
        partial(jaxdet.gaussian_heatmap, classes=80),
        ways=WITHOUT_GRAD,
    ),
    Case("heatmap_loss", heat, jaxdet.heatmap_loss, ways=ALL_WAYS),
]
