"""FCOS, YOLOX, YOLOv8 and DETR."""

import math
from functools import partial
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from hypothesis import given, settings

import jaxdet
from experiments.benchmarks import heads
from experiments.benchmarks.cases import detr, one_stage
from experiments.benchmarks.inputs import Load
from experiments.benchmarks.pytorch import targets as torch_targets
from tests.helpers import close, fixed, one_image, random_truth, rngs, same_loss, targets
from tests.reference import boxes as geometry
from tests.reference import losses as reference

POINTS = jax.device_get(jaxdet.point_anchors((32, 32), (8, 16)))
N, FEW, LOG2 = len(POINTS.boxes), settings(max_examples=6), math.log(2)
CELL, WHOLE = jaxdet.point_anchors((8, 8), [8]), one_image([[0, 0, 8, 8]])


def normal(rng, *shape):
    return np.float32(rng.normal(size=shape))


def rows_of(loss, truth):
    """For each candidate: its object's box (or None), and its class targets."""
    for slot, quality in zip(targets(loss.assignment), loss.assignment.quality.tolist(), strict=True):
        yield (
            (None, np.zeros(3))
            if slot == "-"
            else (truth.boxes[slot].tolist(), quality * np.eye(3)[truth.labels[slot]])
        )


def distances_to(box, i):
    x, y = geometry.centre(POINTS.boxes[i])
    return np.array([x - box[0], y - box[1], box[2] - x, box[3] - y]) / POINTS.strides[i]


def box_from(distances, i):
    return np.tile(geometry.centre(POINTS.boxes[i]), 2) + distances * POINTS.strides[i] * [-1, -1, 1, 1]


def assert_sums(loss, expected):
    close([loss.parts[name].sum for name in expected], list(expected.values()), 1e-4)


def test_by_hand():
    fcos = jaxdet.fcos_loss([[0]], [[0.25] * 4], [0], CELL, WHOLE).terms
    close([fcos[name] for name in ("classification", "box", "centerness")], [LOG2 / 16, 0.75, LOG2])
    close(jaxdet.yolox_loss([[0.5, 0.5, 0, -LOG2, 0, 0]], CELL, WHOLE).total, 5 * 0.75 + 2 * LOG2)
    close(jaxdet.yolo_v8_loss([[0]], np.zeros((1, 4, 2)), CELL, WHOLE).total, 0.5 * LOG2 + 1.5 * LOG2)
    boxes = [[0.5, 0.5, 1, 0.5], [0.1, 0.1, 0.1, 0.1]]
    close(jaxdet.detr_loss(np.zeros((2, 2)), boxes, WHOLE, image_size=(8, 8)).total, LOG2 + 5 * 0.5 + 2 * 0.5)


def test_a_distance_beyond_the_bins_is_clipped():
    loss = jaxdet.yolo_v8_loss([[0]], np.zeros((1, 4, 16)), CELL, one_image([[0, 0, 600, 600]]), matcher=fixed([0]))
    close(loss.terms["distribution"], 1.5 * math.log(16))


def test_an_object_that_teaches_nothing_is_unmatched():
    anchors, truth = jaxdet.point_anchors((640, 640)), one_image([[204, 303, 404, 305]])
    loss = jaxdet.yolo_v8_loss(np.zeros((8400, 1)), np.zeros((8400, 4, 16)), anchors, truth)
    assert (loss.positives, loss.unmatched) == (10, 1)


@pytest.mark.parametrize("decode", [jaxdet.yolox_decode, jaxdet.yolo_v3_decode])
def test_any_side_of_an_image_can_be_decoded(decode):
    boxes, _ = decode([[0, 0, math.log(600 / 8), math.log(8000 / 8), 0, 0]], CELL)
    close(boxes[0, 2:] - boxes[0, :2], [600, 8000])


@pytest.mark.parametrize("unsound", [0, 1e-13, 1e30, np.inf])
def test_a_query_that_no_box_term_reads_has_no_box_gradient(unsound):
    boxes = np.float32([[0.5, 0.5, 0.9, 0.9], [unsound] * 4])
    gradient = jax.grad(lambda x: jaxdet.detr_loss(np.zeros((2, 2)), x, WHOLE, image_size=(8, 8)).total)(boxes)
    assert gradient[1].tolist() == [0] * 4
    assert gradient[0].any()


def test_fcos_can_weigh_boxes_as_its_authors_do():
    anchors, truth = jaxdet.point_anchors((8, 16), [8]), one_image([[0, 0, 24, 8]])
    inputs = np.zeros((2, 1)), np.full((2, 4), 0.5), np.zeros(2), anchors, truth
    centerness, apart = np.sqrt([4 / 20, 1]), np.array([2 / 3, 1 / 3])
    inputs[1][1, 0] = 1.5
    close(jaxdet.fcos_loss(*inputs).terms["box"], apart.mean())
    close(jaxdet.fcos_loss(*inputs, weigh_by_centerness=True).terms["box"], centerness @ apart / centerness.sum())


@FEW
@given(rngs)
def test_fcos_against_reference(rng):
    logits, distances, central, truth = normal(rng, N, 3), abs(normal(rng, N, 4)), normal(rng, N), random_truth(rng)
    loss = jaxdet.fcos_loss(logits, distances, central, POINTS, truth, matcher=jaxdet.FCOSMatcher(reach=1.5))
    expected = dict.fromkeys(loss.parts, 0)
    for i, (box, wanted) in enumerate(rows_of(loss, truth)):
        expected["classification"] += reference.focal(logits[i], wanted).sum()
        if box:
            sides = distances_to(box, i).reshape(2, 2)
            expected["box"] += 1 - geometry.giou(box_from(distances[i], i), box)
            expected["centerness"] += reference.cross_entropy(central[i], np.sqrt((sides.min(0) / sides.max(0)).prod()))
    assert_sums(loss, expected)
    close(
        jaxdet.fcos_decode(logits, distances, central[:, None], POINTS)[1] ** 2,
        reference.sigmoid(logits) * reference.sigmoid(central)[:, None],
    )


@FEW
@given(rngs)
def test_yolox_against_reference(rng):
    output, truth = normal(rng, N, 8), random_truth(rng)
    loss = jaxdet.yolox_loss(output, POINTS, truth)
    expected = dict.fromkeys(loss.parts, 0)
    for i, (box, wanted) in enumerate(rows_of(loss, truth)):
        expected["objectness"] += reference.cross_entropy(output[i, 4], bool(box))
        if box:
            centre = POINTS.boxes[i, :2] + output[i, :2] * POINTS.strides[i]
            size = np.exp(output[i, 2:4]) * POINTS.strides[i]
            overlap = geometry.iou([*(centre - size / 2), *(centre + size / 2)], box)
            close(wanted.sum(), overlap)
            expected["box"] += 1 - overlap**2
            expected["l1"] += abs(output[i, :4] - reference.deltas(box, POINTS.boxes[i]) - [0.5, 0.5, 0, 0]).sum()
            expected["classification"] += reference.cross_entropy(output[i, 5:], wanted).sum()
    assert_sums(loss, expected)


@FEW
@given(rngs)
def test_yolo_v8_against_reference(rng):
    logits, bins, truth = normal(rng, N, 3), normal(rng, N, 4, 3), random_truth(rng)
    loss = jaxdet.yolo_v8_loss(logits, bins, POINTS, truth)
    expected, odds = dict.fromkeys(loss.parts, 0), np.exp(bins) / np.exp(bins).sum(-1, keepdims=True)
    for i, (box, wanted) in enumerate(rows_of(loss, truth)):
        expected["classification"] += reference.cross_entropy(logits[i], wanted).sum()
        if box:
            nearness = np.maximum(1 - abs(distances_to(box, i).clip(0, 1.99)[:, None] - np.arange(3)), 0)
            expected["box"] += wanted.sum() * (1 - geometry.ciou(box_from(odds[i] @ np.arange(3), i), box))
            expected["distribution"] -= wanted.sum() * (nearness * np.log(odds[i])).sum() / 4
    assert_sums(loss, expected)


@pytest.mark.parametrize("softmax", [True, False])
@FEW
@given(rng=rngs)
def test_detr_against_reference(softmax, rng):
    logits, boxes, truth = normal(rng, 12, 3 + softmax), np.float32(rng.uniform(0.2, 0.6, (12, 4))), random_truth(rng)
    options = {} if softmax else {"class_loss": jaxdet.varifocal_loss, "iou_targets": True}
    loss = jaxdet.detr_loss(logits, boxes, truth, image_size=(32, 40), **options)
    expected, unit = dict.fromkeys(loss.parts, 0), np.array([40, 32, 40, 32])
    for i, (box, wanted) in enumerate(rows_of(loss, truth)):
        guess = np.r_[boxes[i, :2] - boxes[i, 2:] / 2, boxes[i, :2] + boxes[i, 2:] / 2] * unit
        if softmax:
            expected["classification"] += (1 if box else 0.1) * reference.softmax_loss(
                logits[i], wanted.argmax() if box else 3
            )
        else:
            own, wanted = wanted > 0, wanted * (geometry.iou(guess, box) if box else 0)
            weights = np.where(own, wanted, 0.75 * reference.sigmoid(logits[i]) ** 2)
            expected["classification"] += weights @ reference.cross_entropy(logits[i], wanted)
        if box:
            expected["l1"] += abs(boxes[i] - np.r_[geometry.centre(box), np.subtract(box[2:], box[:2])] / unit).sum()
            expected["giou"] += 1 - geometry.giou(guess, box)
    assert_sums(loss, expected)
    objects = truth.mask.sum()
    close(list(loss.normalizers.values()), [objects + 0.1 * (12 - objects) if softmax else objects] + [objects] * 2)


@pytest.mark.parametrize("matcher", [jaxdet.HungarianMatcher(groups=2), fixed([[0, -1, 1, -1], [-1, 1, -1, -1]])])
def test_layers_add_up(matcher):
    rng = np.random.default_rng(0)
    logits, boxes, truth = normal(rng, 2, 3, 4, 4), np.float32(rng.random((2, 3, 4, 4))), random_truth(rng, 2, slots=2)
    loss = partial(jaxdet.detr_loss, truth=truth, image_size=(32, 32), matcher=matcher, image_weights=[1, 2])
    together = loss(logits[:, -1], boxes[:, -1], aux_logits=logits[:, :-1], aux_boxes=boxes[:, :-1])
    alone = [loss(logits[:, layer], boxes[:, layer]) for layer in range(3)]
    close(together.total, sum(one.total for one in alone))
    close(together.terms["aux1/giou"], alone[1].terms["giou"])
    np.testing.assert_array_equal(together.assignment.index, alone[2].assignment.index)
    np.testing.assert_array_equal(together.component("aux0").assignment.index, alone[0].assignment.index)


@pytest.mark.peer
@pytest.mark.parametrize("deformable", [False, True])
def test_detr_equals_transformers(deformable):
    logits, boxes, truth = detr.draw(np.random.default_rng(0), Load(images=4, classes=5), layers=3, queries=40)
    costs = jaxdet.FocalCost(), jaxdet.L1Cost(), jaxdet.GIoUCost()
    options = {"class_loss": jaxdet.focal_loss, "matcher": jaxdet.HungarianMatcher(costs)} if deformable else {}
    logits = logits[..., : 6 - deformable]
    theirs, *layers_first = detr.transformers(logits, boxes, truth, deformable)

    def ours(*outputs):
        return detr.loss(*(own.swapaxes(0, 1) for own in outputs), truth, **options).total

    same_loss(ours, theirs, *layers_first, tolerance=1e-4)


@pytest.mark.peer
@pytest.mark.parametrize("model", ["rt_detr", "deimv2"])
def test_the_soft_target_recipes_equal_transformers(model):
    """As docs/detectors.md gives them. Small boxes make many matches of IoU 0."""
    import torch
    import transformers
    from transformers.loss import loss_deimv2, loss_rt_detr

    logits, boxes, truth = detr.draw(np.random.default_rng(0), Load(images=4, classes=5), layers=1, queries=40)
    logits, boxes, labels = logits[:, 0, :, :5], boxes[:, 0], detr.their_labels(truth)
    if model == "rt_detr":
        peer, class_loss = loss_rt_detr.RTDetrLoss(transformers.RTDetrConfig(num_labels=5)), jaxdet.varifocal_loss
    else:
        config = transformers.Deimv2Config(num_labels=5, focal_loss_gamma=1.5)  # DEIM's own. The default is 2.
        peer, class_loss = loss_deimv2.Deimv2Loss(config), jaxdet.matchability_loss
    matcher = jaxdet.HungarianMatcher((jaxdet.FocalCost(), jaxdet.L1Cost(), jaxdet.GIoUCost()))
    options = {"image_size": detr.SIZE, "matcher": matcher, "iou_targets": True, "class_loss": class_loss}
    corners = jaxdet.detr_decode(logits, boxes, image_size=detr.SIZE)[0]
    assert (
        jaxdet.detr_loss(logits, boxes, truth, **options).assignment.coverage(corners, truth).best_iou[truth.mask] == 0
    ).any()

    def theirs(logits, boxes):
        outputs, objects = {"logits": logits, "pred_boxes": boxes}, torch.tensor(float(truth.mask.sum()))
        arguments = outputs, labels, peer.matcher(outputs, labels), objects
        (classes,) = (peer.loss_labels_vfl if model == "rt_detr" else peer.loss_labels_mal)(*arguments).values()
        places = peer.loss_boxes(*arguments)
        return classes + 5 * places["loss_bbox"] + 2 * places["loss_giou"]

    same_loss(lambda *x: jaxdet.detr_loss(*x, truth, **options).total, theirs, logits, boxes, tolerance=1e-4)


@pytest.mark.peer
def test_yolo_v8_equals_ultralytics():
    logits, bins, anchors, truth = heads.yolo_v8_head(np.random.default_rng(1), Load(images=3, classes=4), apart=True)
    theirs, *_ = one_stage.ultralytics_loss(logits, bins, anchors, truth)
    same_loss(
        lambda *heads: jaxdet.yolo_v8_loss(*heads, anchors, truth).total,
        lambda logits, bins: theirs(logits.transpose(1, 2), bins.flatten(2).transpose(1, 2)),
        logits,
        bins,
        tolerance=1e-4,
    )


@pytest.mark.peer
def test_fcos_equals_torchvision():
    import torch
    from torchvision.models.detection import fcos

    rng, anchors = np.random.default_rng(0), jaxdet.point_anchors((256, 256), (8, 16, 32))
    truth, n = random_truth(rng, 2, slots=4, side=256), len(anchors.boxes)
    model = SimpleNamespace(head=fcos.FCOSHead(32, 1, 3), center_sampling_radius=1.5)
    boxes = [torch.tensor(np.asarray(anchors.boxes))] * 2

    def theirs(*heads):
        outputs = dict(zip(("cls_logits", "bbox_regression", "bbox_ctrness"), heads, strict=True))
        return sum(
            fcos.FCOS.compute_loss(model, torch_targets(truth), outputs, boxes, list(anchors.level_sizes)).values()
        )

    def ours(*heads):
        return jaxdet.fcos_loss(*heads, anchors, truth, matcher=jaxdet.FCOSMatcher(radius=1.5)).total

    same_loss(ours, theirs, normal(rng, 2, n, 3), abs(normal(rng, 2, n, 4)) * 3, normal(rng, 2, n, 1), tolerance=1e-4)
