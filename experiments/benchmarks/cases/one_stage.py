"""The losses of the one-stage detectors that predict on a pyramid."""

from functools import partial
from types import SimpleNamespace

import jax
import numpy as np

import jaxdet
from examples.nwd_yolo_loss import nwd_yolo_loss
from experiments.benchmarks import heads
from experiments.benchmarks.case import Case
from experiments.benchmarks.heads import STRIDES, anchor_head, yolo_head, yolo_v8_head
from experiments.benchmarks.inputs import Load, normal
from experiments.benchmarks.pytorch import targets, tensor
from experiments.benchmarks.sweeps import LossPeer, loss_cases


def ssd_head(rng, load):
    return anchor_head(rng, load, heads.default_boxes(load), load.classes + 1)


def ssd_head_to_check(rng, load):
    """When its negatives run out, torchvision counts positives a second time."""
    logits, deltas, anchors, truth = ssd_head(rng, load.uncrowded())
    return logits, deltas, anchors, heads.without_rivals(anchors, truth)


def retinanet_head(rng, load):
    return anchor_head(rng, load, heads.retinanet_anchors(load), load.classes, mean=-4)


def fcos_head(rng, load):
    logits, deltas, anchors, truth = anchor_head(rng, load, heads.points(load), load.classes, mean=-4)
    # Off whole pixels, no point is exactly on a level's limit, which torchvision leaves to neither level.
    truth = truth.replace(boxes=truth.boxes + rng.uniform(0.1, 0.9, truth.boxes.shape).astype(np.float32))
    return logits, 3 * np.exp(deltas), normal(rng, *logits.shape[:2], 1), anchors, truth


def torchvision_ssd(logits, deltas, anchors, truth):
    from torchvision.models.detection import _utils, ssd
    from torchvision.ops import box_iou

    model = SimpleNamespace(box_coder=_utils.BoxCoder((10.0, 10.0, 5.0, 5.0)), neg_to_pos_ratio=3)
    matcher, boxes, objects = _utils.SSDMatcher(0.5), tensor(anchors.boxes), targets(truth, first_label=1)
    nothing = tensor(np.full(len(boxes), -1))

    def loss(logits, deltas):
        matched = [matcher(box_iou(own["boxes"], boxes)) if len(own["boxes"]) else nothing for own in objects]
        outputs = {"cls_logits": logits, "bbox_regression": deltas}
        return sum(ssd.SSD.compute_loss(model, objects, outputs, [boxes] * len(logits), matched).values())

    return loss, np.roll(logits, 1, -1), deltas


def torchvision_retinanet(logits, deltas, anchors, truth):
    from torchvision.models.detection import _utils, retinanet

    model = SimpleNamespace(head=retinanet.RetinaNetHead(4, 9, 1), proposal_matcher=_utils.Matcher(0.5, 0.4, True))
    boxes, objects = [tensor(anchors.boxes)] * len(logits), targets(truth)

    def loss(logits, deltas):
        outputs = {"cls_logits": logits, "bbox_regression": deltas}
        return sum(retinanet.RetinaNet.compute_loss(model, objects, outputs, boxes).values())

    return loss, logits, deltas


def torchvision_fcos(logits, distances, centerness, anchors, truth):
    from torchvision.models.detection import fcos

    model = SimpleNamespace(head=fcos.FCOSHead(32, 1, 1), center_sampling_radius=1.5)
    boxes, objects = [tensor(anchors.boxes)] * len(logits), targets(truth)

    def loss(*outputs):
        outputs = dict(zip(("cls_logits", "bbox_regression", "bbox_ctrness"), outputs, strict=True))
        return sum(fcos.FCOS.compute_loss(model, objects, outputs, boxes, list(anchors.level_sizes)).values())

    return loss, logits, distances, centerness


def ultralytics_setting(logits, distances, anchors, truth):
    """A stand-in for its model, the maps that it takes the grids from, and the truth as its batch."""
    import torch

    bins, weight = distances[0, 0].size // 4, tensor(np.float32(0))
    head = SimpleNamespace(stride=torch.tensor(STRIDES), nc=logits.shape[-1], reg_max=bins)
    model = SimpleNamespace(
        parameters=lambda: iter([weight]), args=SimpleNamespace(box=7.5, cls=0.5, dfl=1.5), model=[head]
    )
    maps = [weight.expand(1, 1, *grid) for grid in anchors.grid_sizes]
    low, high = np.split(truth.boxes[truth.mask] / heads.side_of(anchors), 2, -1)
    batch = {
        "batch_idx": truth.mask.nonzero()[0],
        "cls": truth.labels[truth.mask],
        "bboxes": np.c_[(low + high) / 2, high - low],
    }
    return model, maps, {name: tensor(np.float32(column)) for name, column in batch.items()}


def channels_first(rows):
    return np.ascontiguousarray(rows.reshape(*rows.shape[:2], -1).swapaxes(1, 2))


def ultralytics_loss(logits, distance_logits, anchors, truth):
    from ultralytics.utils.loss import v8DetectionLoss

    model, maps, batch = ultralytics_setting(logits, distance_logits, anchors, truth)
    criterion = v8DetectionLoss(model)

    def loss(logits, bins):
        return criterion({"scores": logits, "boxes": bins, "feats": maps}, batch)[0].sum() / len(logits)

    return loss, channels_first(logits), channels_first(distance_logits)


def channels_last(logits, bins):
    return logits.transpose(1, 2), bins.transpose(1, 2).unflatten(2, (4, 16))


def darknet_cases(loss):
    def draw(rng, load):
        return yolo_head(rng, load, heads.priors(load))

    return loss_cases(loss.__name__, draw, partial(loss, image_size=(416, 416)), heads=1)


def with_gradient(loss):
    """In the first two inputs."""
    return jax.value_and_grad(lambda *inputs: loss(*inputs).total, (0, 1))


SSD_PEER = LossPeer("torchvision", torchvision_ssd, lambda logits, deltas: (logits.roll(-1, -1), deltas))
VOC_BATCH = Load(images=12, classes=20)

CASES = [
    *loss_cases("ssd_loss", ssd_head, jaxdet.ssd_loss, SSD_PEER, heads=2, draw_to_check=ssd_head_to_check),
    Case(
        "ssd_loss and gradient: 12 images, 20 classes",
        partial(ssd_head, load=VOC_BATCH),
        with_gradient(jaxdet.ssd_loss),
        [SSD_PEER.peer(gradient=True)],
        draw_to_check=partial(ssd_head_to_check, load=VOC_BATCH),
        usual=False,
    ),
    *loss_cases(
        "retinanet_loss",
        retinanet_head,
        partial(jaxdet.retinanet_loss, beta=0, normalize_per_image=True),
        LossPeer("torchvision", torchvision_retinanet),
        heads=2,
    ),
    *loss_cases(
        "fcos_loss",
        fcos_head,
        partial(jaxdet.fcos_loss, matcher=jaxdet.FCOSMatcher(radius=1.5)),
        LossPeer("torchvision", torchvision_fcos),
        heads=3,
        draw_to_check=lambda rng, load: fcos_head(rng, load.uncrowded()),  # torchvision rounds the areas that it ranks.
        tolerance=1e-4,
    ),
    *darknet_cases(jaxdet.yolo_v2_loss),
    *darknet_cases(jaxdet.yolo_v3_loss),
    *loss_cases("yolox_loss", lambda rng, load: yolo_head(rng, load, heads.points(load)), jaxdet.yolox_loss, heads=1),
    *loss_cases(
        "yolo_v8_loss",
        yolo_v8_head,
        jaxdet.yolo_v8_loss,
        LossPeer("Ultralytics", ultralytics_loss, channels_last),
        heads=2,
        draw_to_check=partial(yolo_v8_head, apart=True),
        tolerance=1e-4,
    ),
    Case("nwd_yolo_loss and gradient", partial(yolo_v8_head, load=Load()), with_gradient(nwd_yolo_loss)),
]
