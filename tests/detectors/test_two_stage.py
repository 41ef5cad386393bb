"""The RPN, Fast R-CNN and R-CNN."""

import math

import jax
import numpy as np
import pytest
from hypothesis import given, settings

import jaxdet
from tests.helpers import A, B, D, chosen, close, one_image, random_boxes, random_truth, rngs, same_loss, targets
from tests.reference import boxes as reference_boxes
from tests.reference import losses as reference

ANCHORS = jax.device_get(jaxdet.pyramid_anchors((32, 32), (8, 16), (10, 20), (0.5, 2)))
N, KEY, FEW = len(ANCHORS.boxes), jax.random.key(0), settings(max_examples=8)


def normal(rng, *shape):
    return np.float32(rng.normal(size=shape))


@FEW
@given(rngs)
def test_rpn_loss_against_reference(rng):
    logits, deltas, truth = normal(rng, N), normal(rng, N, 4), random_truth(rng)
    loss = jaxdet.rpn_loss(logits, deltas, ANCHORS, truth, key=KEY, samples=8)
    sample = {i: slot for i, slot in enumerate(targets(loss.assignment)) if slot is not None}
    errors = [deltas[i] - reference.deltas(truth.boxes[s], ANCHORS.boxes[i]) for i, s in sample.items() if s != "-"]
    assert len(sample) == 8 >= 2 * len(errors)
    close(loss.terms["objectness"], np.mean([reference.cross_entropy(logits[i], s != "-") for i, s in sample.items()]))
    close(loss.terms["box"], sum(map(reference.smooth_l1, errors)) / 8)


@FEW
@given(rngs)
def test_proposals_against_reference(rng):
    logits, deltas = normal(rng, N), normal(rng, N, 4) / 2
    options = {"per_level": 12, "max_proposals": 15, "iou_threshold": 0.3, "min_size": 5}
    found = jaxdet.rpn_proposals(logits, deltas, ANCHORS, image_size=(32, 32), **options)
    boxes, level = np.asarray(jaxdet.DeltaCoder().decode(deltas, ANCHORS)).clip(0, 32), ANCHORS.strides
    ranked = [i for i in np.argsort(-logits) if min(boxes[i, 2:] - boxes[i, :2]) >= 5]
    best = [i for stride in (8, 16) for i in [i for i in ranked if level[i] == stride][:12]]
    kept = reference_boxes.nms(boxes, logits, 0.3, level, best)
    assert (chosen(found), found.truncated) == (kept[:15], len(best) < len(ranked) or len(kept) > 15)
    close(np.asarray(found.boxes)[found.mask], boxes[kept[:15]])


def test_no_gradient_passes_through_proposals():
    def total(x):
        found = jaxdet.rpn_proposals(x[:, 0], x, ANCHORS, image_size=(32, 32), max_proposals=4)
        return found.boxes.sum() + found.scores.sum() + jaxdet.sample_rois(KEY, x, one_image([A]))[0].sum()

    assert not jax.grad(total)(normal(np.random.default_rng(0), N, 4)).any()


def test_sampled_rois_include_the_truth_and_point_at_its_own_slots():
    truth = one_image([D, A]).replace(mask=np.array([False, True]))
    rois, assignment = jaxdet.sample_rois(KEY, [B, D, A], truth, samples=8, mask=np.array([True, True, False]))
    assert targets(assignment) == [1, 1, "-"] + [None] * 5
    close(sorted(rois[:3].tolist()), [A, B, D])


@pytest.mark.parametrize("per_class", [True, False])
def test_fast_rcnn_by_hand(per_class):
    deltas = np.float32(np.full((3, 2, 4), 0.5) * [[9], [1]])
    assignment = jaxdet.Assignment.from_index([0, 0, 0], [True, False, False], negative=[False, True, False])
    inputs = np.zeros((3, 3)), deltas if per_class else deltas[:, 1], [A, D, D]
    loss = jaxdet.fast_rcnn_loss(*inputs, one_image([A], [1]), assignment=assignment)
    close([loss.terms["classification"], loss.terms["box"]], [math.log(3), 0.25])
    boxes, scores = jaxdet.fast_rcnn_decode(*inputs)
    close((boxes[0, 1] if per_class else boxes[0])[2], 1.1 + math.exp(0.1))
    close(scores, np.full((3, 2), 1 / 3))


def test_crops_have_their_context():
    ramp = np.tile(np.arange(40.0) + 0.5, (40, 1))[..., None]
    close(jaxdet.rcnn_crops(ramp, [[10, 10, 18, 18]], output_size=6, context=1)[0, 0, :, 0], [9, 11, 13, 15, 17, 19])


def test_svms_learn_from_exact_boxes_and_from_those_far_from_their_class():
    margins = np.float32([[0.5, 0], [9, 1], [2, -3]])
    loss = jaxdet.rcnn_loss(margins, [A, B, D], one_image([A]))
    close([loss.terms["positive"], loss.terms["negative"]], [2 * 0.5 / 3, (1 + 2 + 3) / 3])


def test_the_mean_of_the_deltas_is_not_shrunk():
    fitted = jaxdet.rcnn_regressors(np.zeros((100, 3)), np.full((100, 4), 0.2), np.zeros(100, int), classes=1)
    close(fitted[0, -1], [0.2] * 4)


@FEW
@given(rngs)
def test_class_overlaps_against_reference(rng):
    boxes, truth, expected = random_boxes(rng, 9), random_truth(rng), np.zeros((9, 3))
    for box, label in zip(truth.boxes[truth.mask], truth.labels[truth.mask], strict=True):
        expected[:, label] = np.maximum(expected[:, label], [reference_boxes.iou(own, box) for own in boxes])
    close(jaxdet.class_overlaps(boxes, truth, classes=3), expected)


@FEW
@given(rngs)
def test_ridge_regression_against_least_squares(rng):
    features, deltas, labels = normal(rng, 30, 5), normal(rng, 30, 4) / 4, rng.integers(2, size=30)
    fitted, inputs = jaxdet.rcnn_regressors(features, deltas, labels, classes=3, ridge=4), np.c_[features, np.ones(30)]
    for label in range(3):
        own = deltas[labels == label]
        mean = own.sum(0) / max(len(own), 1)
        rows, wanted = np.r_[inputs[labels == label], 2 * np.eye(6)], np.r_[own - mean, np.zeros((6, 4))]
        close(fitted[label], np.linalg.lstsq(rows, wanted)[0] + np.eye(6)[:, 5:] * mean)
    rois, svms = random_boxes(rng, 30) + np.float32([0, 0, 1, 1]), normal(rng, 6, 3)
    boxes, margins = jaxdet.rcnn_decode(features, rois, svms, fitted)
    close(margins, inputs @ svms)
    close(jaxdet.DeltaCoder().encode(boxes[:, 1], rois), inputs @ fitted[1])


@pytest.mark.peer
def test_losses_equal_torchvision():
    import torch
    from torchvision.models.detection import _utils, roi_heads, rpn

    rng = np.random.default_rng(0)
    truth = random_truth(rng, 2)
    rois, assignment = jaxdet.sample_rois(KEY, random_boxes(rng, 2, 60), truth, samples=16)

    def encoded(assignment, anchors, weights):
        boxes = torch.tensor(np.asarray(assignment.gather(truth).boxes)) + torch.tensor(
            np.asarray(~assignment.positive)
        )[..., None] * torch.tensor([0, 0, 1, 1])
        return [
            _utils.BoxCoder(weights).encode_single(*pair)
            for pair in zip(boxes, torch.tensor(np.array(anchors)), strict=True)
        ]

    def their_head(logits, deltas):
        labels = torch.tensor(np.where(assignment.positive, assignment.gather(truth).labels + 1, 0)).long()
        deltas = torch.nn.functional.pad(deltas.reshape(32, 12), (4, 0))
        wanted = encoded(assignment, rois, (10.0, 10.0, 5.0, 5.0))
        return sum(roi_heads.fastrcnn_loss(logits.roll(1, -1).reshape(32, 4), deltas, list(labels), wanted))

    def our_head(logits, deltas):
        return jaxdet.fast_rcnn_loss(logits, deltas, rois, truth, assignment=assignment, beta=1 / 9).total

    same_loss(our_head, their_head, normal(rng, 2, 16, 4), normal(rng, 2, 16, 3, 4))

    def our_rpn(logits, deltas):
        return jaxdet.rpn_loss(logits, deltas, ANCHORS, truth, key=KEY, samples=256, beta=1 / 9)

    def their_rpn(logits, deltas):
        labels = torch.tensor(np.select([used.positive, used.negative], [1, 0], -1)).float()
        network = rpn.RegionProposalNetwork(None, None, 0.7, 0.3, 256, 0.5, {}, {}, 0.7)
        return sum(
            network.compute_loss(
                logits, deltas.reshape(-1, 4), list(labels), encoded(used, [ANCHORS.boxes] * 2, (1.0,) * 4)
            )
        )

    used = our_rpn(*(inputs := (normal(rng, 2, N), normal(rng, 2, N, 4)))).assignment
    same_loss(lambda *x: our_rpn(*x).total, their_rpn, *inputs)
