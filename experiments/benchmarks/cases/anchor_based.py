"""SSD, RetinaNet and the RPN, against torchvision's own methods."""

import dataclasses
from functools import cache
from types import SimpleNamespace

import jax
import numpy as np

import jaxdet
from experiments.benchmarks import inputs
from experiments.benchmarks.harness import Case, Peer
from experiments.benchmarks.pytorch import finished, targets, tensor, value_and_grad

BATCH = 16


@cache
def retinanet_anchors():
    strides = 8, 16, 32, 64, 128
    return jaxdet.pyramid_anchors((640, 640), strides, [4 * stride * 2 ** (np.arange(3) / 3) for stride in strides])


@cache
def rpn_anchors():
    """200,508 of them."""
    return jaxdet.pyramid_anchors((896, 896), (4, 8, 16, 32, 64), (32, 64, 128, 256, 512))


def head(rng, anchors, columns, bias=0.0):
    logits = rng.standard_normal((BATCH, len(anchors.boxes), *columns), np.float32)
    logits += bias
    return logits, 0.2 * rng.standard_normal((BATCH, len(anchors.boxes), 4), np.float32), anchors


def ssd_case(classes):
    def draw(rng):
        """No two objects want one anchor most, since there torchvision lets the later overwrite the earlier."""
        anchors, truth = jaxdet.ssd_anchors(), inputs.truth(rng, BATCH, classes=classes, side=300)
        best = np.asarray(jaxdet.iou_matrix(truth.boxes, anchors.boxes)).argmax(-1)
        repeated = np.tril(best[:, :, None] == best[:, None], -1).any(-1)
        return *head(rng, anchors, [classes + 1]), truth.replace(mask=truth.mask & ~repeated)

    def torchvision(logits, deltas, anchors, truth):
        from torchvision.models.detection import _utils, ssd
        from torchvision.ops import box_iou

        model = SimpleNamespace(box_coder=_utils.BoxCoder((10.0, 10.0, 5.0, 5.0)), neg_to_pos_ratio=3)
        matcher, boxes, objects = _utils.SSDMatcher(0.5), tensor(anchors.boxes), targets(truth, first_label=1)

        def loss(logits, deltas):
            matched = [matcher(box_iou(own["boxes"], boxes)) for own in objects]
            outputs = {"cls_logits": logits, "bbox_regression": deltas}
            return sum(ssd.SSD.compute_loss(model, objects, outputs, [boxes] * BATCH, matched).values())

        return value_and_grad(loss, np.roll(logits, 1, -1), deltas)

    def background_last(result):
        value, (logits, deltas) = result
        return value, logits.roll(-1, -1), deltas

    ours = jax.value_and_grad(lambda *inputs: jaxdet.ssd_loss(*inputs).total, (0, 1))
    return Case(
        f"ssd_loss and gradient, {classes} classes", draw, ours, [Peer("torchvision", 4, torchvision, background_last)]
    )


def torchvision_retinanet(logits, deltas, anchors, truth):
    from torchvision.models.detection import _utils, retinanet

    model = SimpleNamespace(head=retinanet.RetinaNetHead(4, 9, 80), proposal_matcher=_utils.Matcher(0.5, 0.4, True))
    boxes, objects = [tensor(anchors.boxes)] * BATCH, targets(truth)

    def loss(logits, deltas):
        outputs = {"cls_logits": logits, "bbox_regression": deltas}
        return sum(retinanet.RetinaNet.compute_loss(model, objects, outputs, boxes).values())

    return value_and_grad(loss, logits, deltas)


def torchvision_max_iou(anchors, truth):
    from torchvision.models.detection._utils import Matcher
    from torchvision.ops import box_iou

    matcher, boxes, objects = Matcher(0.7, 0.3, True), tensor(anchors.boxes), targets(truth)
    return finished(lambda: [matcher(box_iou(own["boxes"], boxes)) for own in objects])


def torchvision_proposals(logits, deltas, anchors):
    from torchvision.models.detection.rpn import RegionProposalNetwork

    caps = ({"training": cap} for cap in (2000, 1000))
    rpn = RegionProposalNetwork(None, None, 0.7, 0.3, 256, 0.5, *caps, 0.7)
    logits, deltas, boxes = tensor(logits), tensor(deltas.reshape(-1, 4)), [tensor(anchors.boxes)] * BATCH

    def propose():
        decoded = rpn.box_coder.decode(deltas, boxes).view(BATCH, -1, 4)
        return rpn.filter_proposals(decoded, logits, [(896, 896)] * BATCH, list(anchors.level_sizes))[0]

    return finished(propose)


def distinct_logits(rng):
    """Far enough apart that torchvision's sigmoid does not tie them."""
    _, deltas, anchors = head(rng, rpn_anchors(), [])
    return (
        rng.permuted(np.tile(np.linspace(-9, 1, deltas.shape[1], dtype=np.float32), (BATCH, 1)), axis=1),
        deltas,
        anchors,
    )


def whole_pixels(truth):
    """IoUs of whole-pixel boxes round alike in both libraries, so that both find the same ties for an object's best."""
    return truth.replace(boxes=truth.boxes.round())


def snapped(anchors):
    return anchors.replace(boxes=anchors.boxes.round())


CASES = [
    ssd_case(20),
    ssd_case(80),
    Case(
        "retinanet_loss and gradient, 640 px, 80 classes",
        lambda rng: (
            *head(rng, snapped(retinanet_anchors()), [80], -4),
            whole_pixels(inputs.truth(rng, BATCH, classes=80)),
        ),
        jax.value_and_grad(
            lambda *inputs: jaxdet.retinanet_loss(*inputs, beta=0, normalize_per_image=True).total, (0, 1)
        ),
        [Peer("torchvision", 5, torchvision_retinanet)],
    ),
    Case(
        "MaxIoUMatcher, 200,000 anchors",
        lambda rng: (snapped(rpn_anchors()), whole_pixels(inputs.truth(rng, BATCH, classes=80, side=896))),
        lambda anchors, truth: jaxdet.MaxIoUMatcher()(jaxdet.Candidates(anchors=anchors), truth),
        [Peer("torchvision", 10, torchvision_max_iou)],
        answer=lambda found: list(np.select([found.positive, found.negative], [found.index, -1], -2)),
    ),
    Case(
        "rpn_proposals, 5 levels, 2,000 → 1,000",
        distinct_logits,
        lambda *inputs: jaxdet.rpn_proposals(*inputs, image_size=(896, 896)),
        [Peer("torchvision", 4, torchvision_proposals)],
        answer=lambda found: [boxes[mask] for boxes, mask in zip(found.boxes, found.mask, strict=True)],
    ),
]
CASES = [dataclasses.replace(case, gpu_target=3) for case in CASES]
