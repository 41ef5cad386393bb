import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given

import jaxdet
from tests.helpers import A, B, D, close, random_boxes, rngs, same_loss
from tests.reference import boxes as reference

FORMS = {"xyxy": [1, 2, 5, 10], "xywh": [1, 2, 4, 8], "cxcywh": [3, 6, 4, 8], "yxyx": [2, 1, 10, 5]}
OVERLAPS = "iou", "ioa", "giou", "diou", "ciou"


@pytest.mark.parametrize(("source", "target"), list(itertools.product(FORMS, repeat=2)))
def test_conversions(source, target):
    assert jaxdet.convert_boxes(FORMS[source], source, target).tolist() == FORMS[target]


def test_worked_example_as_centre_and_size():
    assert jaxdet.convert_boxes(A, "xyxy", "cxcywh").tolist() == [1, 1, 2, 2]


def test_a_small_size_far_from_the_origin_is_not_rounded():
    assert jaxdet.convert_boxes([1e6, 1e6, 1e-3, 1e-3], "xywh", "cxcywh")[2] == np.float32(1e-3)


def test_unknown_format_is_named():
    with pytest.raises(ValueError, match=r"target: expected one of .*'yxyx', got 'ltrb'"):
        jaxdet.convert_boxes(A, "xyxy", "ltrb")


def test_each_image_may_have_its_own_size():
    boxes, sizes = np.array([[4.0, 4, 30, 30]]), np.array([[8, 16], [40, 20]])
    assert jaxdet.clip_boxes(boxes, sizes).tolist() == [[[4, 4, 16, 8]], [[4, 4, 20, 30]]]
    close(jaxdet.denormalize_boxes(jaxdet.normalize_boxes(boxes, sizes), sizes), [boxes, boxes])


@pytest.mark.parametrize(
    ("name", "a", "b", "expected"),
    [
        ("iou", A, A, 1),
        ("iou", A, D, 0),
        ("iou", A, B, 81 / 119),
        ("iou", A, [5, 0, 3, 2], 0),
        ("iou", [0, 0, 9, 9], [5, 5, 3, 3], 0),
        ("iou", [3, 7, 3, 7], [3, 7, 3, 7], 0),
        ("iou", [5, 5, 5, 5], [0, 0, 10, 10], 0),
        ("iou", [0, 0, 0.001, 0.001], [0, 0, 0.001, 0.001], 1),
        ("ioa", A, [1, 0, 9, 9], 0.5),
        ("giou", A, D, -0.2),
        ("diou", [0, 0, 100, 100], [0, 0, 50, 50], 0.1875),
        ("ciou", [1, 1, 4, 8], [1, 1, 4, 8], 1),
        ("ciou", [0, 0, 4, 2], [1, 0, 3, 4], 0.26833),
    ],
)
def test_by_hand(name, a, b, expected):
    a, b = np.float32(a), np.float32(b)
    close(getattr(jaxdet, name)(a, b), expected)
    for other in OVERLAPS:
        value, gradients = jax.value_and_grad(getattr(jaxdet, other), (0, 1))(a, b)
        assert np.isfinite([value, *np.ravel(gradients)]).all()


def test_half_precision_does_not_overflow():
    box = jnp.array([0, 0, 300, 300], jnp.float16)
    assert jaxdet.iou(box, box) == 1


@pytest.mark.parametrize("name", OVERLAPS)
def test_nan_in_any_coordinate_shows(name):
    boxes = np.where(np.eye(4, dtype=bool), np.nan, A)
    assert np.isnan([getattr(jaxdet, name)(boxes, B), getattr(jaxdet, name)(B, boxes)]).all()


@pytest.mark.parametrize("name", OVERLAPS)
def test_a_perfect_box_is_a_stationary_point(name):
    if name != "ioa":
        close(jax.grad(getattr(jaxdet, name))(np.float32(B), np.float32(B)), np.zeros(4))
    assert getattr(jaxdet, name)(B, B) == 1


@pytest.mark.parametrize("name", OVERLAPS)
@given(rng=rngs)
def test_against_reference(name, rng):
    a, b = random_boxes(rng, 6, side=6, whole=True), random_boxes(rng, 7, side=6, whole=rng.random() < 0.5)
    expected = [[getattr(reference, name)(p, q) for q in b.tolist()] for p in a.tolist()]
    close(jaxdet.iou_matrix(a, b, overlap=getattr(jaxdet, name)), expected)


def test_ciou_gradient_holds_alpha_constant():
    a, b = np.array([0.3, 0.1, 4, 2]), np.array([1.0, 0, 3, 4])
    alpha = reference.shape_gap(a, b) / (1 - reference.iou(a, b) + reference.shape_gap(a, b))

    def held(a):
        return reference.diou(a, b) - alpha * reference.shape_gap(a, b)

    close(jax.grad(jaxdet.ciou)(a, b), [(held(a + step) - held(a - step)) / 2e-6 for step in 1e-6 * np.eye(4)])


@pytest.mark.peer
@pytest.mark.parametrize(("name", "theirs"), [("giou", "generalized"), ("diou", "distance"), ("ciou", "complete")])
def test_values_and_gradients_equal_torchvision(name, theirs):
    import torch
    from torchvision import ops

    a, b = random_boxes(np.random.default_rng(0), 2, 200)
    ours = partial(jaxdet.iou_loss, overlap=getattr(jaxdet, name))
    tensors = torch.tensor(np.array([a, b]), requires_grad=True)
    loss = getattr(ops, f"{theirs}_box_iou_loss")(*tensors)
    loss.sum().backward()
    close(ours(a, b), loss.detach())
    close(jax.grad(lambda a, b: ours(a, b).sum(), (0, 1))(a, b), tensors.grad)


@pytest.mark.peer
def test_the_iou_matrix_and_its_gradients_equal_torchvision():
    import torch
    from torchvision.ops import box_iou

    a, b = random_boxes(np.random.default_rng(0), 2, 200)
    close(jaxdet.iou_matrix(a, b), box_iou(torch.tensor(a), torch.tensor(b)))
    same_loss(lambda *x: (jaxdet.iou_matrix(*x) ** 2).mean(), lambda *x: (box_iou(*x) ** 2).mean(), a, b)
