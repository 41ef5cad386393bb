"""Geometry, overlaps, coders and anchors."""

from functools import partial

import numpy as np

import jaxdet
from experiments.benchmarks import heads, inputs
from experiments.benchmarks.case import Case, Peer
from experiments.benchmarks.pytorch import finished, tensor, torch_peer, torchvision_op
from experiments.benchmarks.ways import ALL_WAYS

SIZE = 480, 640
POINTS = heads.points(inputs.Load())


def batch(rng):
    return (inputs.boxes(rng, 16, 8400),)


def pairs(rng):
    return (boxes := batch(rng)[0]), inputs.jittered(rng, boxes, 0.4)


def two_sets(rows, columns, *images):
    return lambda rng: (inputs.boxes(rng, *images, rows), inputs.boxes(rng, *images, columns))


def powerboxes_iou(a, b):
    from powerboxes import parallel_iou_distance

    return lambda: parallel_iou_distance(a, b)


def iou_matrix_case(rows, columns):
    peers = [torchvision_op("box_iou"), Peer("powerboxes", powerboxes_iou, lambda distance: 1 - distance)]
    return Case(f"iou_matrix {rows:,}×{columns:,}", two_sets(rows, columns), jaxdet.iou_matrix, peers)


def ultralytics_overlap(**kind):
    def bind():
        from ultralytics.utils.metrics import bbox_iou

        return lambda a, b: bbox_iou(a, b, xywh=False, **kind)[..., 0]

    return [torch_peer("Ultralytics", bind)]


def on_boxes(function, *arguments, peers=()):
    return Case(function.__name__, batch, lambda boxes: function(boxes, *arguments), peers, ways=ALL_WAYS)


def torchvision_coder(method):
    def prepare(values, anchors):
        from torchvision.models.detection._utils import BoxCoder

        rows, references = tensor(values.reshape(-1, 4)), tensor(np.tile(anchors.boxes, (len(values), 1)))
        return finished(lambda: getattr(BoxCoder((1.0,) * 4), f"{method}_single")(rows, references).view(values.shape))

    return [Peer("torchvision", prepare)]


def coder_cases(coder, peers=lambda method: []):
    draws = {
        "encode": lambda rng: (*batch(rng), POINTS),
        "decode": lambda rng: (inputs.normal(rng, 16, 8400, 4), POINTS),
    }
    return [
        Case(f"{type(coder).__name__}.{method}", draw, getattr(coder, method), peers(method), ways=ALL_WAYS)
        for method, draw in draws.items()
    ]


def generator(function, *arguments):
    return Case(function.__name__, lambda _: arguments, function, on_host=True)


MATRICES = {jaxdet.giou: "generalized_box_iou", jaxdet.diou: "distance_box_iou", jaxdet.ciou: "complete_box_iou"}
OVERLAPS = {jaxdet.iou: {}, jaxdet.giou: {"GIoU": True}, jaxdet.diou: {"DIoU": True}, jaxdet.ciou: {"CIoU": True}}

CASES = [
    on_boxes(jaxdet.convert_boxes, "xyxy", "cxcywh", peers=[torchvision_op("box_convert", "xyxy", "cxcywh")]),
    on_boxes(jaxdet.box_area, peers=[torchvision_op("box_area")]),
    on_boxes(jaxdet.clip_boxes, SIZE, peers=[torchvision_op("clip_boxes_to_image", SIZE)]),
    *(on_boxes(function, SIZE) for function in (jaxdet.scale_boxes, jaxdet.normalize_boxes, jaxdet.denormalize_boxes)),
    *(Case(f.__name__, pairs, f, ultralytics_overlap(**kind), ways=ALL_WAYS) for f, kind in OVERLAPS.items()),
    Case("ioa", pairs, jaxdet.ioa, ways=ALL_WAYS),
    Case(
        "iou_matrix 16×100×1,000",
        two_sets(100, 1000, 16),
        jaxdet.iou_matrix,
        [torchvision_op("box_iou")],
        ways=ALL_WAYS,
    ),
    *(iou_matrix_case(*shape) for shape in [(100, 8732), (2000, 2000), (200_000, 7), (5, 5)]),
    *(
        Case(
            f"iou_matrix 100×8,732, {overlap.__name__}",
            two_sets(100, 8732),
            partial(jaxdet.iou_matrix, overlap=overlap),
            [torchvision_op(theirs)],
        )
        for overlap, theirs in MATRICES.items()
    ),
    *coder_cases(jaxdet.DeltaCoder(), torchvision_coder),
    *coder_cases(jaxdet.DistanceCoder()),
    *coder_cases(jaxdet.YoloCoder()),
    Case(
        "grid_cells",
        lambda rng: (np.float32(rng.uniform(300, 600, (16, 2))),),
        lambda sizes: jaxdet.grid_cells(sizes, (13, 13), per_cell=5),
        ways=ALL_WAYS,
    ),
    generator(jaxdet.point_anchors, (640, 640)),
    generator(jaxdet.prior_anchors, (416, 416), heads.STRIDES, np.reshape(heads.YOLO_PRIORS, (3, 3, 2))),
    generator(jaxdet.pyramid_anchors, (896, 896), (4, 8, 16, 32, 64), (32, 64, 128, 256, 512)),
    generator(jaxdet.ssd_anchors),
    Case(
        "kmeans_priors of 10,000 boxes", lambda rng: (inputs.boxes(rng, 10_000), 9), jaxdet.kmeans_priors, on_host=True
    ),
]
