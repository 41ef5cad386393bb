import jax
import numpy as np
import pytest
from hypothesis import given

import jaxdet
from tests.helpers import A, B, D, chosen, random_boxes, rngs
from tests.reference import boxes as reference


def row_of_boxes(n, step):
    return np.float32([[step * i, 0, step * i + 10, 10] for i in range(n)])


@pytest.mark.parametrize(
    ("labels", "floor", "expected"),
    [([0, 0, 1, 0], None, [0, 2, 3]), (None, None, [0, 3]), ([0, 0, 1, 0], 0.5, [0, 2]), (None, 0.5, [0])],
)
def test_worked_example(labels, floor, expected):
    assert chosen(jaxdet.nms([A, B, A, D], [0.9, 0.8, 0.85, 0.4], labels=labels, score_threshold=floor)) == expected


def test_a_score_is_kept_at_its_threshold_and_an_overlap_too():
    assert chosen(jaxdet.nms([A, A], [0.5, 0.5], iou_threshold=1, score_threshold=0.5)) == [0, 1]
    assert chosen(jaxdet.nms([A, [0, 0, 2, 1]], [0.5, 0.5], iou_threshold=0.5)) == [0, 1]


def test_no_box_overlaps_itself_by_more_than_one():
    boxes = random_boxes(np.random.default_rng(0), 100).repeat(2, 0)
    assert jaxdet.nms(boxes, np.ones(200), iou_threshold=1).mask.all()


@pytest.mark.parametrize("scores", [[0.5, 0.5, 0.5], [-0.0, 0.0, 0.0], [-np.inf] * 3, [np.inf] * 3])
def test_ties_go_to_the_lower_index(scores):
    assert chosen(jaxdet.nms(np.float32([A, A, A]), np.float32(scores))) == [0]


def test_classes_are_compared_and_not_offset():
    boxes = np.float16([[990, 990, 1000, 1000], [991, 990, 1001, 1000], [990, 990, 1000, 1000], [996, 990, 1006, 1000]])
    assert chosen(jaxdet.nms(boxes, np.float16([0.9, 0.8, 0.7, 0.6]), labels=[79, 79, 78, 79])) == [0, 2, 3]


def test_boxes_with_no_area_all_stay_once():
    assert chosen(jaxdet.nms([[3, 3, 3, 4], [3, 3, 3, 4]], [0.9, 0.8])) == [0, 1]


def test_nan_is_dropped_and_a_negative_score_is_not():
    assert chosen(jaxdet.nms([A, [0, 0, 2, np.nan], A, D], [np.nan, 0.9, -2, -1])) == [3, 2]


@pytest.mark.parametrize(("cap", "truncated"), [(0, True), (300, True), (399, True), (400, False), (500, False)])
def test_a_cap_says_when_it_cut(cap, truncated):
    kept = jaxdet.nms(row_of_boxes(400, 20), -np.arange(400), max_outputs=cap)
    assert (chosen(kept), kept.mask.shape, kept.truncated) == (list(range(min(cap, 400))), (cap,), truncated)


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_a_long_chain_keeps_every_other_box(platform):
    with jaxdet.tuned_for(platform):
        assert chosen(jaxdet.nms(row_of_boxes(400, 2), -np.arange(400))) == list(range(0, 400, 2))


def test_vmap_over_thresholds():
    kept = jax.vmap(lambda t: jaxdet.nms(row_of_boxes(90, 2), -np.arange(90), iou_threshold=t))(np.array([0, 0.5, 1]))
    assert kept.mask.sum(1).tolist() == [18, 45, 90]


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
@given(rng=rngs)
def test_against_reference(platform, rng):
    boxes, scores = random_boxes(rng, 150, side=12, whole=True), rng.integers(-5, 20, 150)
    labels, mask, threshold = rng.integers(2, size=150), rng.random(150) < 0.9, rng.choice([0, 0.25, 0.5, 0.75])
    with jaxdet.tuned_for(platform):
        kept = jaxdet.nms(boxes, scores, iou_threshold=threshold, labels=labels, mask=mask, score_threshold=-2)
    assert chosen(kept) == reference.nms(boxes, scores, threshold, labels, np.flatnonzero(mask & (scores >= -2)))


@pytest.mark.peer
@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_equals_torchvision(platform):
    import torch
    from torchvision.ops import batched_nms

    rng = np.random.default_rng(0)
    boxes, scores, labels = random_boxes(rng, 6000), np.float32(rng.permutation(6000)), rng.integers(3, size=6000)
    with jaxdet.tuned_for(platform):
        kept = jaxdet.nms(boxes, scores, labels=labels)
    assert chosen(kept) == batched_nms(*map(torch.tensor, (boxes, scores, labels)), 0.5).tolist()
