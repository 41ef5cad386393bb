"""SSD, RetinaNet and YOLOv2/v3."""

import math
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from hypothesis import given, settings

import jaxdet
from experiments.benchmarks.pytorch import targets as torch_targets
from tests.helpers import A, D, at, close, fixed, one_image, random_truth, rngs, same_loss, targets
from tests.reference import losses as reference
from tests.reference.boxes import area, centre, iou

ANCHORS = jax.device_get(jaxdet.pyramid_anchors((32, 32), (8, 16), (10, 20), (0.5, 2)))
N, LOG2 = len(ANCHORS.boxes), math.log(2)
WEIGHTS = np.float32([0.5, 2, 3])
FEW = settings(max_examples=8)


def heads(rng, columns, *batch):
    return np.float32(rng.normal(0, 2, (*batch, N, columns))), np.float32(rng.normal(size=(*batch, N, 4)))


def box_term(deltas, truth, matched, weights):
    pairs = [(i, truth.boxes[slot]) for i, slot in enumerate(matched) if isinstance(slot, int)]
    return sum(reference.smooth_l1(deltas[i] - reference.deltas(box, ANCHORS.boxes[i], weights)) for i, box in pairs)


def test_by_hand():
    anchors, truth, deltas = [A] + [D] * 5, one_image([A]), np.full((6, 4), 0.5)
    close(list(jaxdet.ssd_loss(np.zeros((6, 2)), deltas, anchors, truth).terms.values()), [0.5, 4 * LOG2])
    close(list(jaxdet.retinanet_loss(np.zeros((6, 1)), deltas, anchors, truth).terms.values()), [0.5, LOG2])


def test_an_ssd_batch_with_no_object():
    empty = jaxdet.GroundTruth.from_lists([[], []], [[], []])
    value, gradients = jax.value_and_grad(lambda x: jaxdet.ssd_loss(*x, ANCHORS, empty).total)(
        heads(np.random.default_rng(0), 4, 2)
    )
    assert value == 0
    assert not any(gradient.any() for gradient in gradients)


@FEW
@given(rngs)
def test_ssd_against_reference(rng):
    (logits, deltas), truth = heads(rng, 4), random_truth(rng)
    loss = jaxdet.ssd_loss(logits, deltas, ANCHORS, truth, class_weights=WEIGHTS)
    matched = targets(loss.assignment)
    labels = {i: truth.labels[slot] for i, slot in enumerate(matched) if slot != "-"}
    hardest = sorted(reference.softmax_loss(logits[i], 3) for i in range(N) if i not in labels)[::-1][: 3 * len(labels)]
    own = sum(WEIGHTS[label] * reference.softmax_loss(logits[i], label) for i, label in labels.items())
    close(loss.terms["classification"], (own + sum(hardest)) / max(len(labels), 1))
    close(loss.terms["box"], box_term(deltas, truth, matched, (10, 10, 5, 5)) / max(len(labels), 1))


@FEW
@given(rngs)
def test_retinanet_against_reference(rng):
    (logits, deltas), truth = heads(rng, 3), random_truth(rng)
    loss = jaxdet.retinanet_loss(logits, deltas, ANCHORS, truth, alpha=0.4, gamma=1.5, class_weights=WEIGHTS)
    matched = targets(loss.assignment)
    wanted = [np.zeros(3) if slot == "-" else np.eye(3)[truth.labels[slot or 0]] for slot in matched]
    rows = [WEIGHTS @ reference.focal(logits[i], wanted[i], 0.4, 1.5) for i in range(N) if matched[i] is not None]
    close(loss.parts["classification"].sum, sum(rows))
    close(loss.parts["box"].sum, box_term(deltas, truth, matched, (1, 1, 1, 1)))


@pytest.mark.parametrize("background", [-4, -12, -25])
def test_confident_positives_do_not_swallow_the_background(background):
    logits = np.full((N, 3), background, np.float32)
    logits[:3, 0] = 1e4
    loss = jaxdet.retinanet_loss(
        logits, np.zeros((N, 4)), ANCHORS, one_image([A]), matcher=fixed([0] * 3 + [-1] * (N - 3))
    )
    np.testing.assert_allclose(
        loss.parts["classification"].sum, (3 * N - 3) * reference.focal(background, 0), rtol=1e-5
    )


def test_gradients_in_the_weights():
    (logits, deltas), truth = heads(np.random.default_rng(0), 3), random_truth(np.random.default_rng(0))

    @jax.jit
    def total(x):
        return jaxdet.retinanet_loss(logits, deltas, ANCHORS, truth, alpha=x[0], gamma=x[1], class_weights=x[2:]).total

    x = np.float32([0.3, 2, *WEIGHTS])
    close(jax.grad(total)(x), [(total(x + step) - total(x - step)) / 0.02 for step in 0.01 * np.eye(5)], 2e-3)


@pytest.mark.parametrize("version", [2, 3])
@FEW
@given(rng=rngs)
def test_yolo_against_reference(version, rng):
    output, truth = np.float32(rng.normal(size=(N, 8))), random_truth(rng)
    loss = getattr(jaxdet, f"yolo_v{version}_loss")(output, ANCHORS, truth, image_size=(32, 32), class_weights=WEIGHTS)
    boxes, scores = jax.device_get(getattr(jaxdet, f"yolo_v{version}_decode")(output, ANCHORS))
    expected = dict.fromkeys(loss.parts, 0)
    for i, slot in enumerate(targets(loss.assignment)):
        place, size, objectness, logits = np.split(output[i], [2, 4, 5])
        confidence = reference.sigmoid(objectness[0])
        close(
            scores[i],
            confidence * (reference.sigmoid(logits) if version == 3 else np.exp(logits) / np.exp(logits).sum()),
        )
        if slot == "-":
            expected["no_object"] += reference.cross_entropy(objectness[0], 0) if version == 3 else confidence**2 / 2
        elif slot is not None:
            box, label = truth.boxes[slot], truth.labels[slot]
            offset = np.array(centre(box)) / ANCHORS.strides[i] % 1
            errors = (
                reference.cross_entropy(place, offset) if version == 3 else (reference.sigmoid(place) - offset) ** 2 / 2
            )
            errors += (size - reference.deltas(box, ANCHORS.boxes[i])[2:]) ** 2 / 2
            expected["location"] += errors.sum() * (2 - area(box) / 32**2)
            if version == 3:
                expected["object"] += reference.cross_entropy(objectness[0], 1)
                expected["classification"] += WEIGHTS @ reference.cross_entropy(logits, np.eye(3)[label])
            else:
                expected["object"] += 5 * (confidence - iou(boxes[i], box)) ** 2 / 2
                expected["classification"] += WEIGHTS[label] * reference.softmax_loss(logits, label)
    close([loss.terms[name] for name in expected], list(expected.values()))


@pytest.mark.parametrize(("loss", "columns"), [(jaxdet.ssd_loss, 4), (jaxdet.retinanet_loss, 3)])
def test_an_image_of_weight_k_counts_as_k_copies(loss, columns):
    rng = np.random.default_rng(0)
    (logits, deltas), truth = heads(rng, columns, 3), random_truth(rng, 3)
    logits[1] = np.nan
    copies = at((logits, deltas, truth), [0, 0, 2])
    close(
        loss(logits, deltas, ANCHORS, truth, image_weights=[2, 0, 1]).total, loss(*copies[:2], ANCHORS, copies[2]).total
    )


@pytest.mark.peer
@pytest.mark.parametrize("family", ["ssd", "retinanet"])
def test_equal_to_torchvision_on_its_own_assignment(family):
    import torch
    from torchvision.models.detection import _utils, retinanet, ssd
    from torchvision.ops import box_iou

    rng, boxes = np.random.default_rng(0), [torch.tensor(ANCHORS.boxes)] * 3
    truth = random_truth(rng, 3, slots=3).replace(mask=np.arange(3) < np.array([[3], [1], [2]]))
    objects = torch_targets(truth, first_label=family == "ssd")
    matcher = _utils.SSDMatcher(0.5) if family == "ssd" else _utils.Matcher(0.5, 0.4, True)
    matched = [matcher(box_iou(own["boxes"], boxes[0])) for own in objects]
    model = SimpleNamespace(box_coder=_utils.BoxCoder((10.0, 10.0, 5.0, 5.0)), neg_to_pos_ratio=3)

    def theirs(logits, deltas):
        outputs = {"cls_logits": logits.roll(int(family == "ssd"), -1), "bbox_regression": deltas}
        if family == "ssd":
            return sum(ssd.SSD.compute_loss(model, objects, outputs, boxes, matched).values())
        return sum(retinanet.RetinaNetHead(4, 1, 3).compute_loss(objects, outputs, boxes, matched).values())

    def ours(logits, deltas):
        options = {} if family == "ssd" else {"beta": 0, "normalize_per_image": True}
        return getattr(jaxdet, f"{family}_loss")(
            logits, deltas, ANCHORS, truth, matcher=fixed(matched), **options
        ).total

    same_loss(ours, theirs, *heads(rng, 4 if family == "ssd" else 3, 3))
