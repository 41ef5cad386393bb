"""YOLOv10, YOLO26, GFL and CenterNet."""

import math
from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given, settings

import jaxdet
from experiments.benchmarks.cases import dense
from experiments.benchmarks.inputs import Load
from tests.detectors.test_modern_losses import (
    CELL,
    POINTS,
    WHOLE,
    N,
    assert_sums,
    box_from,
    distances_to,
    normal,
    rows_of,
)
from tests.helpers import close, fixed, one_image, random_truth, rngs, same_loss
from tests.reference import boxes as geometry
from tests.reference.losses import cross_entropy, sigmoid

FEW, LOG2 = settings(max_examples=5), math.log(2)
GRID = jaxdet.point_anchors((24, 32), [2])


def test_yolo26_by_hand():
    """Its box is the middle quarter of the object."""
    head, known = ([[0]], [[0.25] * 4]), {"matcher": fixed([0]), "one_matcher": fixed([-1])}
    terms = jaxdet.yolo26_loss(*head, *head, CELL, WHOLE, image_size=(8, 16), **known).terms
    close(
        [terms[f"many/{name}"] / 0.8 for name in ("classification", "box", "l1")], [LOG2 / 2, 7.5 * 0.75, 1.5 * 3 / 16]
    )
    close([terms[f"one/{name}"] / 0.2 for name in ("classification", "box", "l1")], [LOG2 / 2, 0, 0])


def test_the_heads_weights_can_be_scheduled():
    head, known = (np.zeros((1, 1)), np.zeros((1, 4, 2))), {"matcher": fixed([0]), "one_matcher": fixed([-1])}

    def total(weights):
        return jaxdet.yolo_v10_loss(*head, *head, CELL, WHOLE, **known, **weights).total

    slopes = jax.jit(jax.grad(total))({"many_weight": 0.8, "one_weight": 0.2})
    close([slopes["many_weight"], slopes["one_weight"]], [0.5 * LOG2 + 1.5 * LOG2, 0.5 * LOG2])


def test_gfl_and_centernet_by_hand():
    def gfl(logits):
        return jaxdet.gfl_loss(logits, np.zeros((1, 4, 2)), CELL, one_image([[0, 0, 8, 12]]), matcher=fixed([0])).total

    # The IoU is 2/3 and the weight 1/2, under the least divisor of 1. Only the class term moves the logit.
    value, slope = jax.jit(jax.value_and_grad(gfl))(np.zeros((1, 1), np.float32))
    close([value, slope.item()], [LOG2 / 36 + 2 / 3 / 2 + LOG2 / 8, -LOG2 / 12 - 1 / 216])
    terms = jaxdet.centernet_loss([[0, 0]], [[0.5, 0.25, 2, 1]], CELL, WHOLE).terms
    close([terms[name] for name in ("heatmap", "offset", "size")], [LOG2 / 2, 0.25, 0.1])


def test_heatmap_loss_by_hand():
    logits, wanted = np.float32([0, 0, -100, 100, 100]), np.float32([1, 0.5, 1, 0, 1])
    close(jaxdet.heatmap_loss(logits, wanted), [LOG2 / 4, LOG2 / 64, 100, 100, 0])
    slope = LOG2 / 4 + 1 / 8
    close(jax.grad(lambda x: jaxdet.heatmap_loss(x, wanted).sum())(logits), [-slope, slope / 16, -1, 1, 0])


@pytest.mark.thorough
@FEW
@given(rngs)
def test_yolo26_against_reference(rng):
    logits, distances, truth = normal(rng, 2, N, 3), abs(normal(rng, 2, N, 4)) + 0.2, random_truth(rng)
    loss = jaxdet.yolo26_loss(logits[0], distances[0], logits[1], distances[1], POINTS, truth, image_size=(32, 32))
    assert (loss.assignment.counts(truth) <= 1).all()
    for head, name in enumerate(("many", "one")):
        expected = dict.fromkeys(loss.component(name).parts, 0)
        for i, (box, wanted) in enumerate(rows_of(loss.component(name), truth)):
            expected["classification"] += cross_entropy(logits[head, i], wanted).sum()
            if box:
                expected["box"] += wanted.sum() * (1 - geometry.ciou(box_from(distances[head, i], i), box))
                expected["l1"] += wanted.sum() * abs(box_from(distances[head, i], i) - box).mean() / 32
        assert_sums(loss.component(name), expected)


@pytest.mark.thorough
@FEW
@given(rngs)
def test_gfl_against_reference(rng):
    logits, bins, truth = normal(rng, N, 3), normal(rng, N, 4, 3), random_truth(rng)
    logits[:2, 0] = -100, 100
    loss = jaxdet.gfl_loss(logits, bins, POINTS, truth, matcher=jaxdet.ATSSMatcher(k=4))
    expected, odds, weights = dict.fromkeys(loss.parts, 0), np.exp(bins) / np.exp(bins).sum(-1, keepdims=True), 0
    for i, (box, wanted) in enumerate(rows_of(loss, truth)):
        guess, weight = box_from(odds[i] @ np.arange(3), i), sigmoid(logits[i]).max()
        wanted = wanted * (geometry.iou(guess, box) if box else 0)
        expected["classification"] += (wanted - sigmoid(logits[i])) ** 2 @ cross_entropy(logits[i], wanted)
        if box:
            nearness = np.maximum(1 - abs(distances_to(box, i).clip(0, 1.99)[:, None] - np.arange(3)), 0)
            expected["box"] += weight * (1 - geometry.giou(guess, box))
            expected["distribution"] -= weight * (nearness * np.log(odds[i])).sum() / 4
            weights += weight
    assert_sums(loss, expected)
    close([loss.normalizers[name] for name in ("classification", "box")], [loss.positives, weights])


def slow_heatmap(truth):
    """The radius is found by trying each. Also each cell's largest object, as `(cx, cy, w, h)` in cells."""
    heat, owners = np.zeros((12, 16, 3)), {}
    for slot in sorted(np.flatnonzero(truth.mask), key=lambda slot: geometry.area(truth.boxes[slot])):
        box, label = (truth.boxes[slot] / 2).tolist(), truth.labels[slot]
        (x, y), radius = geometry.centre(box), 0
        while geometry.iou(np.add(box, np.multiply(radius + 1, [1, 1, -1, -1])), box) >= 0.3:
            radius += 1
        owners[int(y), int(x)] = [x % 1, y % 1, box[2] - box[0], box[3] - box[1]]
        for row, column in np.ndindex(12, 16):
            if max(abs(down := row - int(y)), abs(across := column - int(x))) <= radius:
                value = math.exp(-(down**2 + across**2) / (2 * ((2 * radius + 1) / 6) ** 2))
                heat[row, column, label] = max(heat[row, column, label], value)
    return heat, owners


@FEW
@given(rngs)
def test_centernet_against_reference(rng):
    logits, deltas, truth = normal(rng, 12, 16, 3), normal(rng, 12, 16, 4), random_truth(rng, side=24)
    logits[0, :2, 0] = -100, 100
    heat, owners = slow_heatmap(truth)
    close(jaxdet.gaussian_heatmap(GRID, truth, classes=3), heat.reshape(-1, 3))

    def terms(logits):
        p = sigmoid(logits)
        return np.where(
            heat == 1, (1 - p) ** 2 * cross_entropy(logits, 1), (1 - heat) ** 4 * p**2 * cross_entropy(logits, 0)
        )

    gradient, loss = centernet_with_gradient(logits.reshape(-1, 3), deltas.reshape(-1, 4), truth)
    errors = sum((abs(deltas[cell] - wanted) for cell, wanted in owners.items()), np.zeros(4))
    assert_sums(loss, {"heatmap": terms(logits).sum(), "offset": errors[:2].sum(), "size": errors[2:].sum()})
    assert loss.unmatched == truth.mask.sum() - len(owners)
    slopes = (terms(np.float64(logits) + 1e-6) - terms(np.float64(logits) - 1e-6)) / 2e-6
    close(gradient * max(truth.mask.sum(), 1), slopes.reshape(-1, 3))


@jax.jit
@partial(jax.grad, has_aux=True)
def centernet_with_gradient(logits, deltas, truth):
    loss = jaxdet.centernet_loss(logits, deltas, GRID, truth)
    return loss.total, loss


def test_centernet_finds_each_peak_once():
    truth = one_image([[1, 2, 14, 19], [17, 1, 32, 24], [28, 21, 32, 24]], [0, 0, 2])
    (heat, owners), deltas = slow_heatmap(truth), np.ones((12, 16, 4), np.float32)
    for cell, wanted in owners.items():
        deltas[cell] = wanted
    decoded = jaxdet.centernet_decode(10 * heat.reshape(-1, 3) - 5, deltas.reshape(-1, 4), GRID)
    found = jaxdet.postprocess(*decoded, iou_threshold=None, score_threshold=0.007)
    assert (heat > 0.1).sum() > 3
    close(found.boxes[found.mask], truth.boxes)
    assert found.labels[found.mask].tolist() == [0, 0, 2]


def test_centernet_needs_one_level():
    with pytest.raises(ValueError, match="anchors: expected one level"):
        jaxdet.centernet_loss(np.zeros((N, 3)), np.zeros((N, 4)), POINTS, WHOLE)
    with pytest.raises(ValueError, match="anchors: expected one level"):
        jaxdet.gaussian_heatmap(POINTS, WHOLE, classes=3)


@pytest.mark.peer
@pytest.mark.parametrize(
    ("draw", "loss", "name"),
    [(dense.yolo_v10_heads, jaxdet.yolo_v10_loss, "E2EDetectLoss"), (dense.yolo26_heads, dense.yolo26_loss, "E2ELoss")],
)
def test_two_heads_equal_ultralytics(draw, loss, name):
    """With an empty image and logits of ±100."""
    rng = np.random.default_rng(1)
    *heads, anchors, truth = draw(rng, Load(images=3, classes=4), apart=True)
    truth = truth.replace(mask=truth.mask & np.array([[True], [False], [True]]))
    for logits in heads[::2]:
        logits[:, ::97], logits[:, ::89] = -100, 100
    theirs, *_ = dense.ultralytics(name, *heads, anchors, truth)
    same_loss(
        jax.jit(lambda *heads: loss(*heads, anchors, truth).total),
        lambda *heads: theirs(*(own.flatten(2).transpose(1, 2) for own in heads)),
        *heads,
        tolerance=1e-4,
    )
