"""The network with a head: YOLOv1's, or one on anchors. All have three classes."""

from collections.abc import Callable
from typing import NamedTuple

import jaxdet
from experiments.studies.network import Network

CLASSES, RARE = 3, -4.6  # A sigmoid for an object starts at 1%.


class Detector(NamedTuple):
    """`loss(output, truth, **weights)` and `decode(output)` take the network's output."""

    network: Network
    loss: Callable[..., jaxdet.Loss]
    decode: Callable[..., tuple]


def yolo_v1(*, side=64, stride=8, root_sizes=True, classes_per_box=False):
    layout = {"image_size": (side, side), "root_sizes": root_sizes, "classes_per_box": classes_per_box}
    box, scores = [0.5, 0.5, *[0.5 if root_sizes else 0.25] * 2, 0], [1 / CLASSES] * CLASSES

    def grid(output):
        return output.reshape(len(output), side // stride, side // stride, -1)

    return Detector(
        Network((stride,), (box + scores) * 2 if classes_per_box else box * 2 + scores),
        lambda output, truth, **weights: jaxdet.yolo_v1_loss(grid(output), truth, **layout, **weights),
        lambda output: jaxdet.yolo_v1_decode(grid(output), **layout),
    )


def on_anchors(image_size, sizes, ratios, *, softmax=False, levels=2, **options):
    """SSD's head or else RetinaNet's. `sizes` maps each stride to its anchors' sizes, and `options` go to the loss."""
    anchors = jaxdet.pyramid_anchors(image_size, list(sizes), list(sizes.values()), ratios)
    loss, decode = (jaxdet.ssd_loss, jaxdet.ssd_decode) if softmax else (jaxdet.retinanet_loss, jaxdet.retinanet_decode)
    bias, coder = [0] * 4 + [RARE] * CLASSES + [0] * softmax, jaxdet.DeltaCoder((10, 10, 5, 5))
    box_weight = 1.0 if softmax else 0.25  # As the focal loss's α weighs the classes.

    def parts(output):
        rows = output.reshape(len(output), -1, len(bias))
        return rows[..., 4:], rows[..., :4], anchors

    return Detector(
        Network(tuple(sizes), bias * len(ratios) * len(next(iter(sizes.values()))), levels),
        lambda output, truth: loss(*parts(output), truth, coder=coder, box_weight=box_weight, **options),
        lambda output: decode(*parts(output), coder=coder),
    )
