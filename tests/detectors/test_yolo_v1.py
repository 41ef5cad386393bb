import jax
import numpy as np
import pytest
from hypothesis import given

import jaxdet
from tests.helpers import at, chosen, close, one_image, random_truth, rngs, targets
from tests.reference import yolo_v1 as reference

UNIT = {"image_size": (1, 1)}


def case(first, second, truth):
    output = np.zeros((2, 2, 12), np.float32)
    output[0, 0] = [*first, 0.6, *second, 0.4, 0.8, 0.1]
    x, y, w, h = truth
    return output, one_image([[x / 2 - w / 2, y / 2 - h / 2, x / 2 + w / 2, y / 2 + h / 2]])


@pytest.mark.parametrize(
    ("first", "second", "truth", "responsible", "iou", "total"),
    [
        ((0.5, 0.5, 0.4, 0.5), (0.1, 0.1, 0.2, 0.2), (0.5, 0.5, 0.25, 0.25), 0, 0.64, 0.1816),
        ((0.1, 0.1, 0.1, 0.1), (0.5, 0.5, 0.1, 0.1), (0.9, 0.9, 0.04, 0.04), 1, 0, 2.09),
        ((0.5, 0.5, -0.5, -0.5), (0.5, 0.5, 0.4, 0.5), (0.5, 0.5, 0.25, 0.25), 0, 1, 10.29),
        ((0.5, 0.5, 0.5, 0.5), (0.5, 0.5, 0.5, 0.5), (0.5, 0.5, 0.25, 0.25), 0, 1, 0.29),
    ],
)
def test_by_hand(first, second, truth, responsible, iou, total):
    loss = jaxdet.yolo_v1_loss(*case(first, second, truth), **UNIT)
    assert targets(loss.assignment) == [0 if i == responsible else "-" for i in range(8)]
    close(loss.terms["object"], ((0.6, 0.4)[responsible] - iou) ** 2)
    close(loss.total, total)


def test_gradient_is_the_papers_with_the_iou_held_constant():
    output, truth = case((0.5, 0.5, 0.4, 0.5), (0.1, 0.1, 0.2, 0.2), (0.5, 0.5, 0.25, 0.25))
    gradient = jax.grad(lambda output: jaxdet.yolo_v1_loss(output, truth, **UNIT).total)(output)
    close(gradient[0, 0], [0, 0, -1, 0, -0.08, 0, 0, 0, 0, 0.4, -0.4, 0.2])


@pytest.mark.parametrize(("centre", "cell", "offset"), [(448, 6, 1), (0, 0, 0), *((64 * i, i, 0) for i in range(1, 7))])
def test_centres_on_borders(centre, cell, offset):
    truth = one_image([[centre - 8, centre - 8, centre + 8, centre + 8]])
    grid, _ = jaxdet.yolo_v1_encode(truth, image_size=(448, 448), classes=1)
    close(grid[cell, cell, np.array([0, 1, 4])], [offset, offset, 1])


def test_the_larger_of_two_in_a_cell_supplies_box_and_class():
    truth = one_image([[0.2, 0.2, 0.3, 0.3], [0.125, 0.125, 0.375, 0.375]], [0, 1])
    grid, _ = jaxdet.yolo_v1_encode(truth, classes=2, grid_size=(2, 2), **UNIT)
    close(grid[0, 0], [0.5, 0.5, 0.5, 0.5, 1, 0, 0, 0, 0, 0, 0, 1])
    loss = jaxdet.yolo_v1_loss(grid, truth, **UNIT)
    assert (loss.total, loss.objects, loss.positives, loss.unmatched) == (0, 2, 1, 1)
    assert jaxdet.yolo_v1_loss(np.zeros((2, 2, 14)), truth, classes_per_box=True, **UNIT).unmatched == 0


@pytest.mark.parametrize(
    ("b", "options"),
    [(2, {}), (1, {"root_sizes": False}), (3, {"iou_confidence": False}), (3, {"classes_per_box": True})],
)
@given(rng=rngs)
def test_against_reference(b, options, rng):
    channels = b * 8 if options.get("classes_per_box") else b * 5 + 3
    output, truth = rng.normal(0.4, 0.4, (2, 2, 3, channels)), random_truth(rng, 2)
    sizes, weights = np.array([[32, 32], [40, 48]]), {"lambda_coord": 3.0, "lambda_noobj": 0.2}
    loss = jaxdet.yolo_v1_loss(output, truth, image_size=sizes, boxes_per_cell=b, **weights, **options)
    for i, mask in enumerate(truth.mask):
        terms, unmatched = reference.loss(
            output[i], truth.boxes[i, mask], truth.labels[i, mask], sizes[i], b, **options
        )
        close([loss.parts[name].sum[i] for name in terms], list(terms.values()))
        close(2 * loss.per_image[i], np.dot(list(terms.values()), [3, 1, 0.2, 1]))
        assert loss.unmatched[i] == unmatched


@pytest.mark.parametrize("layout", [{}, {"root_sizes": False, "classes_per_box": True}])
@given(rng=rngs)
def test_decoding_inverts_encoding(layout, rng):
    truth, layout = random_truth(rng), {"image_size": (32, 40), **layout}
    grid, assignment = jaxdet.yolo_v1_encode(truth, classes=3, grid_size=(3, 5), **layout)
    found = jaxdet.postprocess(*jaxdet.yolo_v1_decode(grid, **layout), iou_threshold=None)
    slots = np.asarray(assignment.index)[chosen(found)]
    assert sorted(slots) == np.flatnonzero(assignment.counts(truth)).tolist()
    close(np.asarray(found.boxes)[: len(slots)], truth.boxes[slots], 1e-4)
    assert found.labels.tolist()[: len(slots)] == truth.labels[slots].tolist()


def test_decoding_by_hand():
    output = np.float32([[[0.5, 0.5, 0.5, 1, 0.4, 0.25, 0.5, 0.5, 0.5, 0.6, 0.8, 0.1]]])
    boxes, scores = jaxdet.yolo_v1_decode(output, image_size=(8, 16))
    close(boxes, [[6, 0, 10, 8], [2, 3, 6, 5]])
    close(scores, [[0.32, 0.04], [0.48, 0.06]])
    best = jaxdet.yolo_v1_decode(output, image_size=(8, 16), best_per_cell=True)
    close(np.concatenate(best, -1), [[2, 3, 6, 5, 0.48, 0.06]])
    close(jaxdet.yolo_v1_decode(output, image_size=(8, 16), confidence_threshold=0.6)[1], [[0, 0], [0.48, 0.06]])


def test_darknet_layout():
    grid = jaxdet.yolo_v1_from_darknet(np.arange(26), grid_size=(1, 2))
    assert grid[0, 1].tolist() == [18, 19, 20, 21, 8, 22, 23, 24, 25, 9, 3, 4, 5]


def test_class_weights_weigh_columns():
    output, truth = case((0.5, 0.5, 0.4, 0.5), (0.1, 0.1, 0.2, 0.2), (0.5, 0.5, 0.25, 0.25))
    close(jaxdet.yolo_v1_loss(output, truth, class_weights=[2, 10], **UNIT).terms["classification"], 0.08 + 0.1)


def test_a_masked_predictor_leaves_the_object_to_the_other():
    output, truth = case((0.5, 0.5, 0.4, 0.5), (0.1, 0.1, 0.2, 0.2), (0.5, 0.5, 0.25, 0.25))
    assert targets(jaxdet.yolo_v1_loss(output, truth, mask=np.arange(8) > 0, **UNIT).assignment)[:3] == [None, 0, "-"]


def test_an_image_of_weight_k_counts_as_k_copies():
    rng = np.random.default_rng(0)
    output, truth = rng.normal(size=(3, 2, 2, 13)), random_truth(rng, 3)
    output[1] = np.nan
    weighed = jaxdet.yolo_v1_loss(output, truth, image_size=(32, 32), image_weights=[2, 0, 1])
    close(weighed.total, jaxdet.yolo_v1_loss(*at((output, truth), [0, 0, 2]), image_size=(32, 32)).total)
    assert weighed.objects[1] == weighed.unmatched[1] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"boxes_per_cell": 3}, r"output: expected shape \[..., rows, columns, 3\*5 \+ C\], got \(2, 2, 13\)"),
        ({"classes_per_box": True}, r"output: expected shape \[..., rows, columns, 2\*\(5 \+ C\)\]"),
        ({"boxes_per_cell": 0}, "boxes_per_cell: expected whole numbers of at least 1, got 0"),
        ({"mask": np.ones(4, bool)}, r"mask: expected shape \[..., 8\]"),
        ({"class_weights": np.ones(2)}, r"class_weights: expected shape \[..., 3\]"),
        ({"matcher": lambda candidates, truth: None}, "matcher's result: expected Assignment, got NoneType"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        jaxdet.yolo_v1_loss(np.zeros((2, 2, 13)), one_image([[0, 0, 1, 1]]), **UNIT, **options)


@pytest.mark.peer
def test_equals_the_pytorch_baseline():
    from experiments.benchmarks.cases.yolo_v1 import CASES

    benchmark = next(case for case in CASES if case.usual)
    inputs = benchmark.draw(np.random.default_rng(5))
    value, (gradient,) = benchmark.ours(*inputs)
    their_value, (their_gradient,) = benchmark.peers[0].prepare(*inputs)()
    close(value, their_value.item())
    np.testing.assert_allclose(gradient, their_gradient.cpu(), rtol=0, atol=1e-5 * their_gradient.abs().max().item())
