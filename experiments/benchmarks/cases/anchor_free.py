"""Today's assigners and YOLOv8's loss, on 16 images of 8,400 points and 80 classes."""

import dataclasses
import os
from functools import partial
from types import SimpleNamespace

import jax
import numpy as np

import jaxdet
from experiments.benchmarks import inputs
from experiments.benchmarks.harness import Case, Peer
from experiments.benchmarks.pytorch import finished, targets, tensor, value_and_grad

os.environ.setdefault("YOLO_OFFLINE", "1")
STRIDES = 8, 16, 32
V8_MATCHER = jaxdet.TaskAlignedMatcher(k=10, alpha=0.5, overlap=jaxdet.ciou)


def draw_head(rng, batch=16, side=640, classes=80, apart=False):
    """With `apart`, no objects touch: Ultralytics can give a contested point to an object that never claimed it."""
    anchors = jaxdet.point_anchors((side, side), STRIDES)
    shape, truth = (batch, len(anchors.boxes)), inputs.truth(rng, batch, classes=classes, side=side)
    logits = rng.standard_normal((*shape, classes), np.float32) - 4
    distance_logits = rng.standard_normal((*shape, 4, 16), np.float32) - np.arange(16, dtype=np.float32) / 3
    if apart:
        cells = rng.permuted(np.tile(np.arange(16), (batch, 7)), axis=1)[:, :100]
        corner = np.stack([cells % 4, cells // 4], -1) * side / 4
        size = rng.uniform(0.3, 0.95, corner.shape) * side / 4
        repeated = np.tril(cells[:, :, None] == cells[:, None], -1).any(-1)
        first = np.argsort(repeated, axis=1, kind="stable")
        boxes = np.take_along_axis(np.float32(np.concatenate([corner, corner + size], -1)), first[..., None], 1)
        truth = truth.replace(boxes=boxes, mask=truth.mask & (np.arange(100) < 16))
    return logits, distance_logits, anchors, truth


def draw_candidates(rng, **options):
    logits, distance_logits, anchors, truth = draw_head(rng, **options)
    boxes, scores = jax.device_get(jaxdet.yolo_v8_decode(logits, distance_logits, anchors))
    return jaxdet.Candidates(anchors=anchors, boxes=boxes, scores=scores), truth


def slots(assignment):
    return np.where(assignment.positive, assignment.index, -1)


def ultralytics_matching(candidates, truth):
    from ultralytics.utils.tal import TaskAlignedAssigner

    assigner = TaskAlignedAssigner(10, candidates.scores.shape[-1], 0.5, 6.0, list(STRIDES))
    most, anchors = truth.mask.sum(1).max(), np.asarray(candidates.anchors.boxes)
    objects = (
        truth.labels[:, :most, None],
        (truth.boxes * truth.mask[..., None])[:, :most],
        np.float32(truth.mask[:, :most, None]),
    )
    arguments = list(
        map(tensor, (candidates.scores, candidates.boxes, (anchors[:, :2] + anchors[:, 2:]) / 2, *objects))
    )
    return finished(lambda: assigner(*arguments))


def ultralytics_total(classes, anchors, truth):
    """A function of channels-first class and distance logits."""
    import torch
    from ultralytics.utils.loss import v8DetectionLoss

    head, weight = SimpleNamespace(stride=torch.tensor(STRIDES), nc=classes, reg_max=16), tensor(np.float32(0))
    gains = SimpleNamespace(box=7.5, cls=0.5, dfl=1.5)
    criterion = v8DetectionLoss(SimpleNamespace(parameters=lambda: iter([weight]), args=gains, model=[head]))
    maps, side = [weight.expand(1, 1, *grid) for grid in anchors.grid_sizes], anchors.grid_sizes[0][0] * STRIDES[0]
    boxes = jaxdet.convert_boxes(truth.boxes[truth.mask] / side, "xyxy", "cxcywh")
    batch = {"batch_idx": truth.mask.nonzero()[0], "cls": truth.labels[truth.mask], "bboxes": boxes}
    batch = {name: tensor(np.float32(column)) for name, column in batch.items()}
    return lambda logits, bins: (
        criterion({"scores": logits, "boxes": bins, "feats": maps}, batch)[0].sum() / len(logits)
    )


def ultralytics_loss(logits, distance_logits, anchors, truth):
    heads = (np.ascontiguousarray(x.reshape(*x.shape[:2], -1).swapaxes(1, 2)) for x in (logits, distance_logits))
    return value_and_grad(ultralytics_total(logits.shape[-1], anchors, truth), *heads)


def channels_last(result):
    value, (logits, bins) = result
    return value, logits.transpose(1, 2), bins.transpose(1, 2).unflatten(2, (4, 16))


def pytorch_atss(candidates, truth):
    from experiments.benchmarks.baselines.assigners import atss

    anchors, objects = tensor(candidates.anchors.boxes), targets(truth)
    return finished(lambda: [atss(anchors, list(candidates.anchors.level_sizes), own["boxes"]) for own in objects])


def pytorch_sim_ota(candidates, truth):
    from experiments.benchmarks.baselines.assigners import sim_ota

    anchors, strides, *heads = map(
        tensor, (candidates.anchors.boxes, candidates.anchors.strides, candidates.boxes, candidates.scores)
    )
    rows = list(zip(*heads, targets(truth), strict=True))
    return finished(
        lambda: [sim_ota(anchors, strides, boxes, scores, own["boxes"], own["labels"]) for boxes, scores, own in rows]
    )


def draw_atss(rng):
    """Squares of about 8 strides. Exactly equal ones would tie in IoU, and rounding would then decide."""
    anchors, truth = jaxdet.pyramid_anchors((640, 640), STRIDES, (64, 128, 256), [1]), inputs.truth(rng, 16, classes=80)
    return jaxdet.Candidates(
        anchors=anchors.replace(boxes=inputs.jittered(rng, np.asarray(anchors.boxes), 0.01))
    ), truth


def soft_targets(assignment):
    return np.where(assignment.quality > 1e-4, assignment.index, -1), assignment.quality


def their_soft_targets(result):
    quality = result[2].amax(-1)
    return result[4].masked_fill(quality <= 1e-4, -1), quality


CASES = [
    Case(
        "TaskAlignedMatcher 16×8,400×80",
        draw_candidates,
        V8_MATCHER,
        [Peer("Ultralytics", 10, ultralytics_matching, their_soft_targets)],
        answer=soft_targets,
        draw_to_check=partial(draw_candidates, apart=True),
        tolerance=1e-4,
    ),
    Case(
        "yolo_v8_loss and gradient 16×8,400×80",
        draw_head,
        jax.value_and_grad(lambda *inputs: jaxdet.yolo_v8_loss(*inputs).total, (0, 1)),
        [Peer("Ultralytics", 5, ultralytics_loss, channels_last)],
        draw_to_check=partial(draw_head, apart=True),
        tolerance=1e-4,
    ),
    Case(
        "ATSSMatcher 16×8,400",
        draw_atss,
        jaxdet.ATSSMatcher(),
        [Peer("PyTorch", 5, pytorch_atss)],
        lambda a: list(slots(a)),
    ),
    Case(
        "SimOTAMatcher 16×8,400×80",
        draw_candidates,
        jaxdet.SimOTAMatcher(),
        [Peer("PyTorch", 5, pytorch_sim_ota)],
        lambda assignment: list(slots(assignment)),
    ),
]
CASES = [dataclasses.replace(case, gpu_target=3) for case in CASES]
