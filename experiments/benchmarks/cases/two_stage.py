"""The RPN, Fast R-CNN's head and R-CNN. Random samples are compared by their size."""

from functools import partial

import jax
import numpy as np

import jaxdet
from experiments.benchmarks import heads, inputs
from experiments.benchmarks.case import Case, Peer
from experiments.benchmarks.inputs import Load, normal
from experiments.benchmarks.pytorch import finished, targets, tensor
from experiments.benchmarks.sweeps import LossPeer, loss_cases
from experiments.benchmarks.ways import ALL_WAYS, WITHOUT_GRAD

SIDE = 896


def rpn_head(rng, load):
    return *heads.anchor_head(rng, load, heads.rpn_anchors(load)), inputs.keys(rng, load.images)


def rpn_loss(logits, deltas, anchors, truth, keys):
    return jaxdet.rpn_loss(logits, deltas, anchors, truth, key=keys, beta=1 / 9)


def torchvision_rpn():
    from torchvision.models.detection.rpn import RegionProposalNetwork

    caps = ({"training": cap} for cap in (2000, 1000))
    return RegionProposalNetwork(None, None, 0.7, 0.3, 256, 0.5, *caps, 0.7)


def torchvision_rpn_loss(logits, deltas, anchors, truth, keys):
    rpn, boxes, objects = torchvision_rpn(), [tensor(anchors.boxes)] * len(logits), targets(truth)

    def loss(logits, deltas):
        labels, matched = rpn.assign_targets_to_anchors(boxes, objects)
        return sum(
            rpn.compute_loss(logits.view(-1, 1), deltas.view(-1, 4), labels, rpn.box_coder.encode(matched, boxes))
        )

    return loss, logits, deltas


def roughly(result):
    """Two samples give losses that differ by some hundredths, and gradients in equally many logits."""
    if isinstance(result, tuple):
        return roughly(result[0]), int((result[1][0] != 0).sum())
    return result


def distinct_logits(rng):
    """Far enough apart that torchvision's sigmoid does not tie them."""
    logits, deltas, anchors, *_ = rpn_head(rng, Load())
    ladder = np.linspace(-9, 1, logits.shape[1], dtype=np.float32)
    return rng.permuted(np.tile(ladder, (len(logits), 1)), axis=1), deltas, anchors


def torchvision_proposals(logits, deltas, anchors):
    rpn, boxes = torchvision_rpn(), [tensor(anchors.boxes)] * len(logits)
    logits, deltas = tensor(logits), tensor(deltas.reshape(-1, 4))

    def propose():
        decoded = rpn.box_coder.decode(deltas, boxes).view(len(logits), -1, 4)
        return rpn.filter_proposals(decoded, logits, [(SIDE, SIDE)] * len(logits), list(anchors.level_sizes))[0]

    return finished(propose)


def proposals(rng, load=Load(), n=2000):
    """A tenth of them lie on objects."""
    truth, boxes = inputs.truth(rng, load, SIDE), inputs.boxes(rng, load.images, round(n * load.zoom), side=SIDE)
    for own, objects, mask in zip(boxes, truth.boxes, truth.mask, strict=True):
        if mask.any():
            own[::10] = inputs.jittered(rng, rng.choice(objects[mask], len(own[::10])), 0.15)
    return inputs.keys(rng, load.images), boxes, truth


def torchvision_sampling(keys, boxes, truth):
    from torchvision.models.detection.roi_heads import RoIHeads

    head, boxes, objects = (
        RoIHeads(None, None, None, 0.5, 0.5, 512, 0.25, None, 0, 0, 0),
        tensor(boxes),
        targets(truth, 1),
    )
    return finished(lambda: head.select_training_samples(list(boxes), objects)[2])


def roi_head(rng, load):
    _, rois, truth = proposals(rng, load, 512)
    assignment = jax.device_get(jaxdet.MaxIoUMatcher(0.5, 0.5, False)(jaxdet.Candidates(boxes=rois), truth))
    shape = rois.shape[:2]
    return normal(rng, *shape, load.classes + 1), normal(rng, *shape, load.classes, 4), rois, truth, assignment


def fast_rcnn_loss(logits, deltas, rois, truth, assignment):
    return jaxdet.fast_rcnn_loss(logits, deltas, rois, truth, assignment=assignment, beta=1 / 9)


def torchvision_head_loss(logits, deltas, rois, truth, assignment):
    from torchvision.models.detection import _utils, roi_heads

    rows, coder = np.arange(len(rois))[:, None], _utils.BoxCoder((10.0, 10.0, 5.0, 5.0))
    labels = list(tensor((truth.labels[rows, assignment.index] + 1) * assignment.positive))
    wanted, rois = list(tensor(truth.boxes[rows, assignment.index])), list(tensor(rois))

    def loss(logits, deltas):
        return sum(
            roi_heads.fastrcnn_loss(logits.flatten(0, 1), deltas.flatten(0, 1), labels, coder.encode(wanted, rois))
        )

    return loss, np.roll(logits, 1, -1), np.pad(deltas, [(0, 0), (0, 0), (1, 0), (0, 0)]).reshape(*logits.shape[:2], -1)


def background_last(logits, deltas):
    return logits.roll(-1, -1), deltas.unflatten(-1, (-1, 4))[:, :, 1:]


def svm_head(rng, load):
    _, rois, truth = proposals(rng, load)
    return normal(rng, *rois.shape[:2], load.classes), rois, truth


CASES = [
    *loss_cases(
        "rpn_loss",
        rpn_head,
        rpn_loss,
        LossPeer("torchvision", torchvision_rpn_loss, summary=roughly),
        heads=2,
        answer=roughly,
        tolerance=0.2,
    ),
    Case(
        "rpn_proposals, 5 levels, 2,000 → 1,000",
        distinct_logits,
        partial(jaxdet.rpn_proposals, image_size=(SIDE, SIDE)),
        [Peer("torchvision", torchvision_proposals)],
        answer=lambda found: [boxes[mask] for boxes, mask in zip(found.boxes, found.mask, strict=True)],
        ways=WITHOUT_GRAD,
    ),
    Case(
        "sample_rois 16×2,000 → 512",
        proposals,
        partial(jaxdet.sample_rois, samples=512),
        [Peer("torchvision", torchvision_sampling, lambda labels: [(own > 0).sum() for own in labels])],
        answer=lambda sample: list(sample[1].positive.sum(1)),
        ways=WITHOUT_GRAD,
        growth={"slots": (proposals, partial(proposals, load=Load(slots=1000)))},
    ),
    *loss_cases(
        "fast_rcnn_loss",
        roi_head,
        fast_rcnn_loss,
        LossPeer("torchvision", torchvision_head_loss, background_last),
        heads=2,
        tolerance=1e-4,  # The coder's weight of 10 and a β of 1/9 magnify float32's rounding of a centre 90 times.
    ),
    *loss_cases("rcnn_loss", svm_head, jaxdet.rcnn_loss, heads=1),
    Case(
        "rcnn_regressors 2×4,000×128, 20 classes",
        lambda rng: (normal(rng, 2, 4000, 128), normal(rng, 2, 4000, 4), rng.integers(20, size=(2, 4000))),
        partial(jaxdet.rcnn_regressors, classes=20),
        ways=ALL_WAYS,
    ),
]
