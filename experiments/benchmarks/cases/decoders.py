"""From each family's outputs to boxes and scores, on 4 images of 20 classes."""

from functools import partial

import numpy as np

import jaxdet
from experiments.benchmarks import heads
from experiments.benchmarks.case import Case, Peer
from experiments.benchmarks.cases import detr, one_stage, two_stage, yolo_v1
from experiments.benchmarks.inputs import Load, normal
from experiments.benchmarks.pytorch import finished, tensor
from experiments.benchmarks.ways import ALL_WAYS, WITHOUT_GRAD

LOAD = Load(images=4, classes=20)


def case(decode, draw, arguments, *peers, ways=ALL_WAYS, **options):
    """`draw` makes a loss's inputs, of which the decoder takes the `arguments`."""
    return Case(decode.__name__, lambda rng: draw(rng, LOAD)[arguments], partial(decode, **options), peers, ways=ways)


def torchvision_decoder(weights, activation):
    def prepare(logits, deltas, anchors):
        from torchvision.models.detection._utils import BoxCoder

        logits, deltas, boxes = tensor(logits), tensor(deltas), [tensor(anchors.boxes)] * len(logits)
        return finished(lambda: (BoxCoder(weights).decode(deltas, boxes).view_as(deltas), activation(logits)))

    return Peer("torchvision", prepare)


def ultralytics_decoder(logits, distance_logits, anchors):
    from ultralytics.nn.modules import DFL
    from ultralytics.utils.tal import dist2bbox

    logits, bins = (tensor(x.reshape(*x.shape[:2], -1).swapaxes(1, 2).copy()) for x in (logits, distance_logits))
    boxes, strides = np.asarray(anchors.boxes), tensor(anchors.strides)
    points, mean = tensor((boxes[:, :2] + boxes[:, 2:]).T / 2) / strides, DFL().to(strides.device)
    return finished(lambda: (dist2bbox(mean(bins), points[None], xywh=False, dim=1) * strides, logits.sigmoid()))


def on_priors(rng, load):
    return heads.yolo_head(rng, load, heads.priors(load))


def last_layer(rng, load):
    return tuple(own[:, 0] for own in detr.draw(rng, load, layers=1, queries=300)[:2])


def linear_heads(rng, load):
    rois, images = two_stage.proposals(rng, load)[1], load.images
    return (
        normal(rng, images, 2000, 128),
        rois,
        normal(rng, images, 129, 20),
        normal(rng, images, 20, 129, 4, deviation=0.01),
    )


CASES = [
    case(jaxdet.yolo_v1_decode, yolo_v1.draw, np.s_[:1], image_size=yolo_v1.SIZE),
    case(jaxdet.yolo_v1_encode, yolo_v1.draw, np.s_[1:], ways=WITHOUT_GRAD, image_size=yolo_v1.SIZE, classes=20),
    case(jaxdet.yolo_v1_from_darknet, lambda rng, load: (normal(rng, load.images, 1470),), np.s_[:]),
    case(
        jaxdet.ssd_decode,
        one_stage.ssd_head,
        np.s_[:3],
        torchvision_decoder((10.0, 10.0, 5.0, 5.0), lambda logits: logits.softmax(-1)[..., :-1]),
    ),
    case(
        jaxdet.retinanet_decode,
        one_stage.retinanet_head,
        np.s_[:3],
        torchvision_decoder((1.0,) * 4, lambda logits: logits.sigmoid()),
    ),
    case(jaxdet.fcos_decode, one_stage.fcos_head, np.s_[:4]),
    *(
        case(decode, on_priors, np.s_[:2])
        for decode in (jaxdet.yolo_v2_decode, jaxdet.yolo_v3_decode, jaxdet.yolox_decode)
    ),
    case(
        jaxdet.yolo_v8_decode,
        heads.yolo_v8_head,
        np.s_[:3],
        Peer("Ultralytics", ultralytics_decoder, lambda results: [own.transpose(1, 2) for own in results]),
    ),
    case(jaxdet.fast_rcnn_decode, two_stage.roi_head, np.s_[:3]),
    case(jaxdet.rcnn_decode, linear_heads, np.s_[:]),
    case(jaxdet.detr_decode, last_layer, np.s_[:], image_size=detr.SIZE),
]
