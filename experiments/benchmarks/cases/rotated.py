"""Rotated boxes: overlaps, coders, matchers, suppression, crops, losses and turning an image."""

from functools import partial

import jax
import numpy as np

import jaxdet
from experiments.benchmarks import heads, inputs
from experiments.benchmarks.case import Case, Peer
from experiments.benchmarks.cases.one_stage import channels_first, channels_last, ultralytics_setting
from experiments.benchmarks.inputs import Load, normal
from experiments.benchmarks.pytorch import finished, tensor
from experiments.benchmarks.sweeps import LossPeer, loss_cases
from experiments.benchmarks.ways import ALL_WAYS, WITHOUT_GRAD
from jaxdet import RotatedBoxes

AERIAL = Load(classes=15)
LOADS = {"80 classes": Load(), "4 images of 150 objects": Load(images=4, classes=15, objects=150, slots=256)}
POINTS = heads.points(Load())


def turned(rng, boxes):
    """Upright boxes at any angle, with the long side first as Ultralytics needs."""
    *columns, _ = RotatedBoxes.from_upright(boxes).columns
    return RotatedBoxes.of(*columns, np.float32(rng.uniform(0, np.pi, boxes.shape[:-1]))).long_edge()


def with_angles(rng, truth):
    return truth.replace(boxes=turned(rng, truth.boxes))


def jittered(rng, boxes, spread):
    """Each number moved by up to `spread` of the shorter side, or of a radian."""
    unit = np.concatenate([boxes.array[..., 3:4].repeat(4, -1), np.ones_like(boxes.array[..., 4:])], -1)
    return RotatedBoxes(np.float32(boxes.array + unit * rng.uniform(-spread, spread, boxes.shape)))


def scattered(rng, n):
    """Of 20 to 100 px in an image of 4,000, so that under one pair in a thousand overlaps."""
    sizes = rng.uniform(20, 100, (n, 2))
    return RotatedBoxes(np.float32(np.c_[rng.uniform(0, 4000, (n, 2)), sizes, rng.uniform(0, np.pi, n)]))


def clustered(rng, n):
    """About 20 round each object, as a detector gives them."""
    return jittered(rng, turned(rng, inputs.boxes(rng, n // 20, side=1024))[rng.integers(n // 20, size=n)], 0.2)


def two_sets(draw, rows, columns):
    return lambda rng: ((both := draw(rng, rows + columns))[:rows], both[rows:])


def in_degrees(boxes):
    return np.float64(boxes.array) * [1, 1, 1, 1, 180 / np.pi]


def torchvision_iou(a, b):
    from torchvision.ops import box_iou

    a, b = (tensor(own.to_convention("torchvision")) for own in (a, b))
    return finished(lambda: box_iou(a, b, fmt="cxcywhr"))


def powerboxes_iou(function, a, b):
    import powerboxes

    return partial(getattr(powerboxes, function), in_degrees(a), in_degrees(b))


def ultralytics_probiou(a, b):
    from ultralytics.utils.metrics import probiou

    return finished(partial(probiou, *(tensor(own.array.reshape(-1, 5)) for own in (a, b))))


def pairs(rng):
    return (boxes := turned(rng, inputs.boxes(rng, 16, 8400))), jittered(rng, boxes, 0.4)


def scored(draw, n):
    return lambda rng: (draw(rng, n), np.float32((rng.permutation(n) + 1) / n))


def opencv_nms(boxes, scores):
    import cv2

    rectangles = [((x, y), (width, height), angle) for x, y, width, height, angle in in_degrees(boxes).tolist()]
    return partial(cv2.dnn.NMSBoxesRotated, rectangles, scores, 0, 0.5)


def powerboxes_nms(function, boxes, scores):
    import powerboxes

    def call(*arguments):
        """It panics on a few ordinary inputs, and is then charged only for the time until it did."""
        try:
            return getattr(powerboxes, function)(*arguments)
        except BaseException as error:
            if type(error).__name__ != "PanicException":
                raise

    return partial(call, in_degrees(boxes), np.float64(scores), 0.5, 0.0)


def nms_case(draw, n, **options):
    peers = [Peer("OpenCV", opencv_nms)]
    peers += [Peer(name, partial(powerboxes_nms, own)) for name, own in POWERBOXES_NMS.items()]
    name = f"nms {n:,}, rotated and {draw.__name__}"

    def alike(rng, n):
        """None lies inside another, which OpenCV would take as an IoU of 1."""
        x, y, _, _, angle = draw(rng, n).columns
        return RotatedBoxes.of(x, y, np.float32(70), np.float32(40), angle)

    options["draw_to_check"] = scored(alike, n)
    return Case(name, scored(draw, n), jaxdet.nms, peers, lambda kept: kept.index[kept.mask], **options)


def predictions(rng):
    boxes, scores = inputs.dense_predictions(rng, 16, 8400, 15)
    return RotatedBoxes.of(
        *RotatedBoxes.from_upright(boxes).columns[:4], normal(rng, 16, 8400, mean=0.6, deviation=0.1)
    ), scores


def obb_head(rng, load, apart=False):
    """With `apart`, the objects are shrunk so that they still do not touch once they are turned."""
    logits, distance_logits, anchors, truth = heads.yolo_v8_head(rng, load, apart)
    truth = with_angles(rng, truth)
    boxes = RotatedBoxes(truth.boxes.array * np.float32([1, 1, 0.6, 0.6, 1])) if apart else truth.boxes
    angles = np.float32(rng.uniform(-np.pi / 4, 3 * np.pi / 4, logits.shape[:2]))
    return logits, distance_logits, angles, anchors, truth.replace(boxes=boxes)


def ultralytics(logits, distance_logits, angles, anchors, truth):
    from ultralytics.utils.loss import v8OBBLoss

    model, maps, batch = ultralytics_setting(
        logits, distance_logits, anchors, truth.replace(boxes=truth.boxes.enclosing)
    )
    model.args.angle = 1.0
    batch["bboxes"] = tensor(truth.boxes.array[truth.mask] / np.float32([*[heads.side_of(anchors)] * 4, 1]))
    criterion = v8OBBLoss(model)

    def loss(logits, bins, angles):
        return criterion({"scores": logits, "boxes": bins, "angle": angles, "feats": maps}, batch)[0].sum() / len(
            logits
        )

    return loss, *map(channels_first, (logits, distance_logits, angles))


def coded_head(rng, load, anchors, mean):
    logits, _, anchors, truth = heads.anchor_head(rng, load, anchors(load), load.classes, mean=-4)
    return logits, normal(rng, *logits.shape[:2], 5, mean=mean, deviation=0.2), anchors, with_angles(rng, truth)


def retinanet(*arguments):
    return jaxdet.retinanet_loss(*arguments, coder=jaxdet.RotatedDeltaCoder())


def fcos(logits, distances, *others):
    return jaxdet.fcos_loss(
        logits, distances, logits[..., 0], *others, coder=jaxdet.RotatedDistanceCoder(), overlap=jaxdet.iou
    )


def candidates(rng):
    *outputs, anchors, truth = obb_head(rng, AERIAL)
    boxes, scores = jax.device_get(jaxdet.yolo_obb_decode(*outputs, anchors))
    return jaxdet.Candidates(anchors=anchors, boxes=boxes, scores=scores), truth


def queries(rng):
    found, truth = candidates(rng)
    return jaxdet.Candidates(
        boxes=found.boxes[:, ::28], scores=found.scores[:, ::28], image_size=np.full((16, 2), 640.0)
    ), truth


def coder_cases(coder):
    draws = {"encode": lambda rng: (pairs(rng)[0], POINTS), "decode": lambda rng: (normal(rng, 16, 8400, 5), POINTS)}
    return [
        Case(f"{type(coder).__name__}.{name}", own, getattr(coder, name), ways=ALL_WAYS) for name, own in draws.items()
    ]


def pictures(rng):
    return rng.random((16, 320, 320, 3), np.float32), np.float32(rng.uniform(-np.pi, np.pi, 16))


def pytorch_turn(images, angles):
    from torch.nn.functional import affine_grid, grid_sample

    cos, sin, images = np.cos(angles), np.sin(angles), tensor(images.transpose(0, 3, 1, 2).copy())
    matrices = tensor(np.stack([cos, sin, 0 * cos, -sin, cos, 0 * cos], 1).reshape(-1, 2, 3))
    return finished(lambda: grid_sample(images, affine_grid(matrices, images.shape, False), align_corners=False))


def scenes(rng):
    return inputs.keys(rng, 16), pictures(rng)[0], with_angles(rng, inputs.truth(rng, AERIAL, 320))


def crops(rng):
    return normal(rng, 2, 50, 50, 256), turned(rng, inputs.boxes(rng, 2, 512, side=50))


POWERBOXES_NMS = {"powerboxes": "rotated_nms", "powerboxes, with a tree": "rtree_rotated_nms"}
MATRIX_PEERS = [
    Peer("torchvision", torchvision_iou),
    *(
        Peer(name, partial(powerboxes_iou, own), lambda distance: 1 - distance)
        for name, own in {
            "powerboxes": "rotated_iou_distance",
            "powerboxes, in parallel": "parallel_rotated_iou_distance",
        }.items()
    ),
]
ULTRALYTICS = LossPeer(
    "Ultralytics", ultralytics, lambda logits, bins, angles: (*channels_last(logits, bins), angles[:, 0])
)
MATCHERS = (
    jaxdet.MaxIoUMatcher(),
    jaxdet.ATSSMatcher(anchor_scale=8.0),
    jaxdet.FCOSMatcher(),
    jaxdet.TaskAlignedMatcher(),
)
CASES = [
    Case("iou, rotated", pairs, jaxdet.iou, ways=ALL_WAYS),
    *(
        Case(
            f"iou_matrix {rows:,}×{columns:,}, rotated and {draw.__name__}",
            two_sets(draw, rows, columns),
            jaxdet.iou_matrix,
            MATRIX_PEERS,
            tolerance=1e-4,
            draw_to_check=two_sets(draw, 200, 200),  # torchvision is wrong on about one pair in a million.
            usual=(draw, rows) == (clustered, 1000),
        )
        for draw in (clustered, scattered)
        for rows, columns in [(1000, 1000), (100, 8732)]
    ),
    Case(
        "probiou",
        pairs,
        jaxdet.probiou,
        [Peer("Ultralytics", ultralytics_probiou, lambda own: own.view(16, -1))],
        tolerance=1e-3,
        ways=ALL_WAYS,
    ),
    *(Case(own.__name__, pairs, own, ways=ALL_WAYS) for own in (jaxdet.gwd_overlap, jaxdet.kld_overlap)),
    Case("RotatedBoxes.from_corners", lambda rng: (pairs(rng)[0].corners,), RotatedBoxes.from_corners, ways=ALL_WAYS),
    *coder_cases(jaxdet.RotatedDeltaCoder()),
    *coder_cases(jaxdet.RotatedDistanceCoder()),
    *(Case(f"{type(own).__name__}, rotated", candidates, own, ways=WITHOUT_GRAD, usual=False) for own in MATCHERS),
    Case("HungarianMatcher, rotated", queries, jaxdet.HungarianMatcher(), ways=WITHOUT_GRAD, usual=False),
    *(nms_case(clustered, n, usual=n == 5000) for n in (1000, 5000, 20_000)),
    nms_case(scattered, 5000, usual=False),
    Case("postprocess 16×8,400×15, rotated", predictions, jaxdet.postprocess, ways=WITHOUT_GRAD, usual=False),
    Case("roi_align, rotated", crops, partial(jaxdet.roi_align, output_size=7), ways=ALL_WAYS, usual=False),
    *loss_cases(
        "yolo_obb_loss",
        obb_head,
        jaxdet.yolo_obb_loss,
        ULTRALYTICS,
        heads=3,
        typical=AERIAL,
        loads=LOADS,
        draw_to_check=partial(obb_head, apart=True),
        tolerance=1e-4,
    ),
    *(
        Case(
            f"{own.__name__}_loss, rotated, and gradient",
            draw,
            jax.value_and_grad(lambda *inputs, own=own: own(*inputs).total, (0, 1)),
            usual=False,
        )
        for own, draw in {
            retinanet: partial(coded_head, load=AERIAL, anchors=heads.retinanet_anchors, mean=0),
            fcos: partial(coded_head, load=AERIAL, anchors=heads.points, mean=2),
        }.items()
    ),
    Case("yolo_obb_decode", lambda rng: obb_head(rng, Load(4, 15))[:4], jaxdet.yolo_obb_decode, ways=ALL_WAYS),
    Case("random_rotate with draw_rotation", scenes, jaxdet.random_rotate, ways=WITHOUT_GRAD),
    Case(
        "Transform.images, turned",
        pictures,
        lambda images, angle: jaxdet.Transform((320, 320), angle=angle).images(images),
        [Peer("PyTorch", pytorch_turn, lambda images: images.movedim(1, -1))],
        tolerance=1e-3,
        usual=False,
    ),
]
