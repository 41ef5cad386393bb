"""The mask losses at 640 px, and the functions that they are made of."""

import itertools
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from unittest import mock

import numpy as np

import jaxdet
from experiments.benchmarks import heads, inputs
from experiments.benchmarks.case import Case
from experiments.benchmarks.cases.one_stage import channels_first, channels_last, ultralytics_setting
from experiments.benchmarks.inputs import Load, normal
from experiments.benchmarks.pytorch import tensor, torch_peer, torchvision_op
from experiments.benchmarks.sweeps import LossPeer, loss_cases
from experiments.benchmarks.ways import ALL_WAYS, WITHOUT_GRAD

LOADS = {"2 images of 60 objects": Load(images=2, objects=60)}
FEW, GROWING = Load(images=2, classes=5), Load(images=2)


def size_of(anchors):
    return [heads.STRIDES[0] * cells for cells in anchors.grid_sizes[0]]


def yolo_head(rng, load, apart=False):
    """32 prototypes at stride 4. No box ends on their grid, where the peer's rounding would decide on a pixel."""
    *detection, anchors, truth = heads.yolo_v8_head(rng, load, apart)
    side, truth = int(heads.side_of(anchors)), truth.replace(boxes=truth.boxes.round() + np.float32(0.5))
    prototypes = normal(rng, load.images, side // 4, side // 4, 32)
    coefficients = normal(rng, *detection[0].shape[:2], 32, deviation=0.2)
    return *detection, coefficients, prototypes, anchors, inputs.with_masks(truth, side, stride=4)


def yolo_loss(logits, distance_logits, coefficients, prototypes, anchors, truth):
    boxes = jaxdet.yolo_v8_loss(logits, distance_logits, anchors, truth)
    found = {"assignment": boxes.assignment, "image_size": size_of(anchors)}
    return boxes + jaxdet.yolo_mask_loss(coefficients, prototypes, anchors, truth, **found)


def ultralytics(logits, distance_logits, coefficients, prototypes, anchors, truth):
    from ultralytics.utils.loss import v8SegmentationLoss

    model, maps, batch = ultralytics_setting(logits, distance_logits, anchors, truth)
    model.args.overlap_mask, batch["masks"] = False, tensor(truth.instance_masks[truth.mask])
    criterion = v8SegmentationLoss(model)

    def loss(logits, bins, coefficients, prototypes):
        outputs = {"scores": logits, "boxes": bins, "mask_coefficient": coefficients, "proto": prototypes}
        return criterion(outputs | {"feats": maps}, batch)[0].sum() / len(logits)

    return loss, *map(channels_first, (logits, distance_logits, coefficients)), channels_ahead(prototypes)


def channels_ahead(maps):
    return np.ascontiguousarray(np.moveaxis(maps, -1, -3))


def yolo_gradients(logits, bins, coefficients, prototypes):
    return *channels_last(logits, bins), coefficients.transpose(1, 2), prototypes.movedim(1, -1)


def positive_rois(rng, load):
    """The 128 that Mask R-CNN allows an image, each near an object."""
    truth = inputs.truth(rng, load, 640)
    index = rng.integers(truth.mask.sum(1, keepdims=True).clip(1), size=(load.images, round(128 * load.zoom)))
    rois = inputs.jittered(rng, np.take_along_axis(truth.boxes, index[..., None], 1), 0.15).clip(0, 640)
    positive = np.take_along_axis(truth.mask, index, 1)
    return rois, truth, jaxdet.Assignment(np.int32(index), positive, ~positive, np.float32(positive))


def mask_head(rng, load, per_class=True):
    """The truth's masks have the image's own size, as torchvision needs."""
    rois, truth, assignment = positive_rois(rng, load)
    logits = normal(rng, *rois.shape[:2], 28, 28, *[load.classes] * per_class)
    return logits, rois, inputs.with_masks(truth, 640, stride=1), assignment


def mask_rcnn_loss(logits, rois, truth, assignment):
    return jaxdet.mask_rcnn_loss(logits, rois, truth, assignment=assignment, image_size=(640, 640), aligned=False)


def each_image(arrays, chosen):
    return [tensor(own[flags]) for own, flags in zip(arrays, chosen, strict=True)]


def torchvision(logits, rois, truth, assignment):
    from torchvision.models.detection.roi_heads import maskrcnn_loss

    per_class = logits.ndim == 5
    rois, index = (each_image(own, assignment.positive) for own in (rois, assignment.index))
    masks, labels = (each_image(own, truth.mask) for own in (truth.instance_masks, truth.labels * per_class))
    logits = channels_ahead(logits) if per_class else logits[:, :, None]
    return lambda logits: maskrcnn_loss(logits.flatten(0, 1), rois, masks, labels, index), logits


def queries(rng, load, stride=1):
    """100 of them, with masks at stride 4. The truth's have the image's own size, as Transformers prepares them."""
    truth, shape = inputs.truth(rng, load, 640), (load.images, round(100 * load.zoom))
    logits, mask_logits = normal(rng, *shape, load.classes + 1), normal(rng, *shape, 160, 160, mean=-2, deviation=2)
    return logits, mask_logits, inputs.with_masks(truth, 640, stride), inputs.keys(rng, load.images)


def mask2former_loss(logits, mask_logits, truth, keys, **options):
    return jaxdet.mask2former_loss(logits, mask_logits, truth, key=keys, **options)


def transformers(logits, mask_logits, truth, keys, points=12_544):
    """Its own draws are still made and timed, but then give way to our points."""
    import torch
    from transformers.models.mask2former.modeling_mask2former import Mask2FormerLoss

    weights = {"class_weight": 2.0, "mask_weight": 5.0, "dice_weight": 5.0, "no_object_weight": 0.1}
    sampling = {"train_num_points": points, "oversample_ratio": 3.0, "importance_sample_ratio": 0.75}
    labels, masks = (
        each_image(truth.labels, truth.mask),
        [m.float() for m in each_image(truth.instance_masks, truth.mask)],
    )
    criterion = Mask2FormerLoss(SimpleNamespace(num_labels=logits.shape[-1] - 1, **weights, **sampling), {})
    drawn = np.asarray(jaxdet.random_points(keys, truth, 5 * points - 3 * points // 4))
    to_match, *for_masks = np.split(drawn, [points, 4 * points], 1)
    ours = [*tensor(to_match[:, None]), *(tensor(own[truth.mask.nonzero()[0]]) for own in for_masks)]
    rand, replayed, criterion = torch.rand, itertools.cycle(ours), criterion.to(ours[0].device)

    def loss(logits, mask_logits):
        with mock.patch.object(torch, "rand", lambda *shape, device: (rand(*shape, device=device), next(replayed))[1]):
            terms = criterion(mask_logits, logits, masks, labels)
        return 2 * terms["loss_cross_entropy"] + 5 * terms["loss_mask"] + 5 * terms["loss_dice"]

    return loss, logits, mask_logits


def soft_masks(rng, n=100):
    return tuple(1 / (1 + np.exp(-normal(rng, n, 160, 160))) for _ in range(2))


def scored_masks(rng):
    boxes, scores = inputs.clustered(rng, 500)
    truth = jaxdet.GroundTruth.from_lists([boxes], [np.zeros(500, int)], max_objects=500)
    return inputs.with_masks(truth, 1024, stride=8).instance_masks[0], scores


def at_points(rng):
    return normal(rng, 16, 160, 160), rng.random((16, 37_632, 2), np.float32)


def grid_sample():
    from transformers.models.mask2former.modeling_mask2former import sample_point

    return lambda masks, points: sample_point(masks[:, None], points, align_corners=False)[:, 0]


def costs(logits, mask_logits, truth, keys):
    points = jaxdet.random_points(keys, truth, 12_544)
    return jaxdet.MaskCost()(jaxdet.Candidates(mask_logits=mask_logits, mask_points=points), truth)


def crops(_, rois, truth, assignment):
    return jaxdet.crop_masks(truth.instance_masks, rois, index=assignment.index, image_size=(640, 640))


def detected(rng, *row):
    return normal(rng, 100, *row), inputs.boxes(rng, 100)


YOLO = LossPeer("Ultralytics", ultralytics, yolo_gradients)
PER_CLASS = LossPeer("torchvision", torchvision, lambda logits: [logits.movedim(2, -1)])
FOR_ALL = LossPeer("torchvision", torchvision, lambda logits: [logits[:, :, 0]])
TRANSFORMERS = LossPeer("Transformers", transformers)
_, SMALL_TRUTH = loss_cases(
    "mask2former_loss", partial(queries, stride=4), mask2former_loss, TRANSFORMERS, heads=2, loads={}, tolerance=1e-4
)
WHOLE = {"image_size": (640, 640)}
CASES = [
    *loss_cases(
        "yolo_mask_loss with YOLOv8's",
        yolo_head,
        yolo_loss,
        YOLO,
        heads=4,
        loads=LOADS,
        draw_to_check=partial(yolo_head, apart=True),
        tolerance=1e-4,
    ),
    *loss_cases(
        "mask_rcnn_loss", mask_head, mask_rcnn_loss, PER_CLASS, heads=1, loads=LOADS, growing=GROWING, tolerance=1e-4
    ),
    *loss_cases(
        "mask_rcnn_loss, one mask for all classes,",
        partial(mask_head, per_class=False),
        mask_rcnn_loss,
        FOR_ALL,
        heads=1,
        loads={},
        growing=GROWING,
        tolerance=1e-4,
    )[1:],
    *loss_cases(
        "mask2former_loss",
        queries,
        mask2former_loss,
        TRANSFORMERS,
        heads=2,
        loads=LOADS,
        growing=GROWING,
        tolerance=1e-4,
    ),
    replace(SMALL_TRUTH, name=f"{SMALL_TRUTH.name}: true masks at stride 4", ways=(), growth={}, usual=False),
    Case("MaskCost at random_points", partial(queries, load=FEW), costs, ways=WITHOUT_GRAD),
    Case("crop_masks", partial(mask_head, load=FEW), crops, ways=WITHOUT_GRAD),
    Case(
        "sample_mask",
        at_points,
        jaxdet.sample_mask,
        [torch_peer("Transformers", grid_sample)],
        tolerance=1e-4,
        ways=ALL_WAYS,
    ),
    Case(
        "uncertain_points",
        lambda rng: (normal(rng, 2, 8, 160, 160), at_points(rng)[1][:2]),
        partial(jaxdet.uncertain_points, k=9408),
        ways=WITHOUT_GRAD,
    ),
    *(Case(own.__name__, soft_masks, own, ways=ALL_WAYS) for own in (jaxdet.mask_iou, jaxdet.dice, jaxdet.dice_loss)),
    Case("mask_iou_matrix 100×100", soft_masks, jaxdet.mask_iou_matrix, ways=("plain", "grad")),
    Case("matrix_nms of 500 masks", scored_masks, jaxdet.matrix_nms, ways=("plain",)),
    Case(
        "mask_boxes",
        lambda rng: scored_masks(rng)[:1],
        jaxdet.mask_boxes,
        [torchvision_op("masks_to_boxes")],
        answer=lambda boxes: boxes - np.float32([0, 0, 1, 1]),
        ways=("plain",),
    ),
    Case(
        "mask_rcnn_decode and paste_masks",
        lambda rng: (*detected(rng, 28, 28, 80), rng.integers(80, size=100)),
        partial(jaxdet.mask_rcnn_decode, **WHOLE),
        ways=("plain",),
    ),
    Case(
        "yolo_mask_decode with resize_masks",
        lambda rng: (normal(rng, 100, 32), normal(rng, 160, 160, 32), inputs.boxes(rng, 100)),
        partial(jaxdet.yolo_mask_decode, **WHOLE),
        ways=("plain",),
    ),
    Case(
        "mask2former_decode",
        lambda rng: queries(rng, FEW)[:2],
        partial(jaxdet.mask2former_decode, **WHOLE),
        ways=ALL_WAYS,
    ),
]
