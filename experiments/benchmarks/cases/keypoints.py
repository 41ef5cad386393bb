"""The keypoint losses at 640 px, for COCO's 17 points."""

from functools import partial

import numpy as np

import jaxdet
from experiments.benchmarks import heads, inputs
from experiments.benchmarks.case import Case
from experiments.benchmarks.cases.masks import LOADS, channels_ahead, each_image, positive_rois
from experiments.benchmarks.cases.one_stage import channels_first, channels_last, ultralytics_setting
from experiments.benchmarks.inputs import Load, normal
from experiments.benchmarks.pytorch import tensor
from experiments.benchmarks.sweeps import LossPeer, loss_cases
from experiments.benchmarks.ways import ALL_WAYS

PEOPLE, FEW = Load(classes=1), Load(images=2, classes=1)


def yolo_head(rng, load, apart=False, points=17):
    *detection, anchors, truth = heads.yolo_v8_head(rng, load, apart)
    output = normal(rng, *detection[0].shape[:2], points, 3)
    return *detection, output, anchors, inputs.with_keypoints(rng, truth, points)


def yolo_loss(logits, distance_logits, output, anchors, truth):
    boxes = jaxdet.yolo_v8_loss(logits, distance_logits, anchors, truth)
    return boxes + jaxdet.yolo_pose_loss(output, anchors, truth, assignment=boxes.assignment)


def ultralytics(logits, distance_logits, output, anchors, truth):
    from ultralytics.utils.loss import v8PoseLoss

    model, maps, batch = ultralytics_setting(logits, distance_logits, anchors, truth)
    model.args.pose, model.args.kobj, model.model[0].kpt_shape = 12.0, 1.0, list(output.shape[2:])
    batch["keypoints"] = tensor(truth.keypoints[truth.mask] / np.float32([*[heads.side_of(anchors)] * 2, 1]))
    criterion = v8PoseLoss(model)

    def loss(logits, bins, output):
        return criterion({"scores": logits, "boxes": bins, "kpts": output, "feats": maps}, batch)[0].sum() / len(logits)

    return loss, *map(channels_first, (logits, distance_logits, output))


def yolo_gradients(logits, bins, output):
    return *channels_last(logits, bins), output.transpose(1, 2).unflatten(2, (-1, 3))


def heatmaps(rng, load):
    rois, truth, assignment = positive_rois(rng, load)
    return normal(rng, *rois.shape[:2], 56, 56, 17), rois, inputs.with_keypoints(rng, truth, 17), assignment


def keypoint_rcnn_loss(logits, rois, truth, assignment):
    return jaxdet.keypoint_rcnn_loss(logits, rois, truth, assignment=assignment)


def torchvision(logits, rois, truth, assignment):
    from torchvision.models.detection.roi_heads import keypointrcnn_loss

    rois, index = (each_image(own, assignment.positive) for own in (rois, assignment.index))
    keypoints = each_image(truth.keypoints, truth.mask)
    return lambda logits: keypointrcnn_loss(logits.flatten(0, 1), rois, keypoints, index), channels_ahead(logits)


def pairs(rng, n=20_000):
    keypoints = np.concatenate([normal(rng, n, 17, 2, deviation=20), np.float32(rng.integers(3, size=(n, 17, 1)))], -1)
    return keypoints[..., :2] + normal(rng, n, 17, 2, deviation=5), keypoints, np.full(n, 2000, np.float32)


def queries(rng):
    truth = inputs.with_keypoints(rng, inputs.truth(rng, PEOPLE, 640), 17)
    return jaxdet.Candidates(keypoints=rng.uniform(0, 640, (16, 100, 17, 2)).astype(np.float32)), truth


YOLO = LossPeer("Ultralytics", ultralytics, yolo_gradients)
HEATMAPS = LossPeer("torchvision", torchvision, lambda logits: [logits.movedim(2, -1)])
CASES = [
    *loss_cases(
        "yolo_pose_loss with YOLOv8's",
        yolo_head,
        yolo_loss,
        YOLO,
        heads=3,
        typical=PEOPLE,
        loads=LOADS,
        draw_to_check=partial(yolo_head, apart=True),
        tolerance=1e-4,
    ),
    *loss_cases(
        "keypoint_rcnn_loss with keypoint_rcnn_targets",
        heatmaps,
        keypoint_rcnn_loss,
        HEATMAPS,
        heads=1,
        typical=Load(images=4, classes=1),
        loads={},
        tolerance=1e-4,
    ),
    *(Case(own.__name__, pairs, own, ways=ALL_WAYS) for own in (jaxdet.oks, jaxdet.oks_loss)),
    Case("OKSCost", queries, jaxdet.OKSCost(), ways=("plain", "vmap")),
    Case("yolo_pose_decode", lambda rng: yolo_head(rng, FEW)[2:4], jaxdet.yolo_pose_decode, ways=ALL_WAYS),
    Case("keypoint_rcnn_decode", lambda rng: heatmaps(rng, FEW)[:2], jaxdet.keypoint_rcnn_decode, ways=ALL_WAYS),
]
