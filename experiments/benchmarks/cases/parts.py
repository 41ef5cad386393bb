"""The parts that a loss is built from, on YOLOv8's usual batch; and letterboxing."""

from functools import partial

import jax
import numpy as np

import jaxdet
from experiments.benchmarks import heads, inputs
from experiments.benchmarks.case import Case, Peer
from experiments.benchmarks.inputs import Load, normal
from experiments.benchmarks.pytorch import evaluated, finished, targets, tensor
from experiments.benchmarks.ways import ALL_WAYS, WITHOUT_GRAD

LOAD = Load()
FRAME = 640, 640


def assigned(rng):
    """Logits, boxes, their task-aligned assignment and the truth."""
    candidates, truth = heads.yolo_v8_candidates(rng, LOAD)
    assignment = jax.device_get(jaxdet.TaskAlignedMatcher()(candidates, truth))
    return normal(rng, *candidates.scores.shape, mean=-4), candidates.boxes, assignment, truth


def own_loss(logits, boxes, assignment, truth):
    candidates = jaxdet.Candidates(boxes=boxes, scores=jaxdet.LazyScores(jax.nn.sigmoid, logits))
    matched = jaxdet.supervise(assignment, candidates, truth)
    box = matched.over_positives(lambda target, box: 1 - jaxdet.giou(box, target.box), boxes)
    classes = matched.over_classes(jaxdet.sigmoid_loss, logits)
    return matched.loss(box=jaxdet.Term(box, matched.positives), classes=jaxdet.Term(classes, matched.positives)).total


def pytorch_own_loss(logits, boxes, assignment, truth):
    import torch
    from torchvision.ops import generalized_box_iou_loss

    index, positive, quality = map(tensor, (assignment.index, assignment.positive, assignment.quality))
    objects, labels = tensor(truth.boxes), tensor(truth.labels)

    def loss(logits, boxes):
        image, row = positive.nonzero(as_tuple=True)
        slot, wanted = index[image, row], torch.zeros_like(logits)
        wanted[image, row, labels[image, slot]] = quality[image, row]
        box = generalized_box_iou_loss(boxes[image, row], objects[image, slot], reduction="sum")
        return (box + torch.nn.functional.binary_cross_entropy_with_logits(logits, wanted, reduction="sum")) / len(row)

    return evaluated(loss, logits, boxes, gradient=True)


def coverage(boxes, assignment, truth):
    return assignment.coverage(boxes, truth)


def proposals(rng):
    return inputs.boxes(rng, LOAD.images, 2000), inputs.truth(rng, Load(classes=20), 640)


def torchvision_class_overlaps(boxes, truth):
    import torch
    from torchvision.ops import box_iou

    def one_image(boxes, own):
        overlaps = box_iou(boxes, own["boxes"])
        return boxes.new_zeros(len(boxes), 20).scatter_reduce(1, own["labels"].expand_as(overlaps), overlaps, "amax")

    boxes, objects = tensor(boxes), targets(truth)
    return finished(lambda: torch.stack(list(map(one_image, boxes, objects))))


def maps(rng):
    anchors = heads.points(LOAD)
    return [normal(rng, LOAD.images, *grid, LOAD.classes) for grid in anchors.grid_sizes], anchors


def pytorch_levels(maps, anchors):
    import torch

    maps = list(map(tensor, maps))
    return finished(lambda: torch.cat([own.flatten(1, 2) for own in maps], 1))


def layers(rng):
    return normal(rng, LOAD.images, 300, LOAD.classes), normal(rng, LOAD.images, 5, 300, LOAD.classes)


def pytorch_layers(last, earlier):
    import torch

    last, earlier = tensor(last), tensor(earlier)
    return finished(lambda: torch.stack([*earlier.unbind(1), last]))


def photograph(rng):
    return (rng.integers(256, size=(1080, 1920, 3), dtype=np.uint8),)


def pytorch_letterbox(picture):
    from torch.nn.functional import interpolate, pad

    picture = tensor(picture.astype(np.float32)).byte().movedim(-1, 0)[None].cpu()
    return lambda: pad(interpolate(picture, (360, 640), mode="bilinear", antialias=True) / 255, (0, 0, 0, 280))


def boxes_and_sizes(rng):
    return inputs.boxes(rng, LOAD.images, 300), rng.integers(640, 2000, (LOAD.images, 2))


CASES = [
    Case(
        "supervise, two sums and gradient",
        assigned,
        jax.value_and_grad(own_loss, (0, 1)),
        [Peer("PyTorch", pytorch_own_loss)],
        tolerance=1e-4,
        ways=("plain",),
    ),
    Case("Assignment.coverage", lambda rng: assigned(rng)[1:], coverage, ways=WITHOUT_GRAD),
    Case(
        "class_overlaps 16×2,000",
        proposals,
        partial(jaxdet.class_overlaps, classes=20),
        [Peer("torchvision", torchvision_class_overlaps)],
        ways=WITHOUT_GRAD,
    ),
    Case("flatten_levels", maps, jaxdet.flatten_levels, [Peer("PyTorch", pytorch_levels)], ways=ALL_WAYS),
    Case("stack_layers", layers, jaxdet.stack_layers, [Peer("PyTorch", pytorch_layers)], ways=ALL_WAYS),
    Case(
        "letterbox 1080×1920",
        photograph,
        partial(jaxdet.letterbox, image_size=FRAME),
        [Peer("PyTorch", pytorch_letterbox, lambda frames: frames[0].movedim(0, -1))],
        tolerance=2 / 255,  # Each of the two passes rounds to a byte.
        on_host=True,
    ),
    *(
        Case(move.__name__, boxes_and_sizes, partial(move, image_size=FRAME), on_host=True)
        for move in (jaxdet.letterbox_boxes, jaxdet.unletterbox_boxes)
    ),
]
