import jax
import numpy as np
import pytest
from hypothesis import given

import jaxdet
from jaxdet import BipartiteMatcher, Candidates, MaxIoUMatcher, PriorMatcher
from tests.helpers import A, D, close, objects_of, one_image, random_boxes, random_truth, rngs, targets
from tests.reference import matchers as reference

PLATFORMS = pytest.mark.parametrize("platform", ["cpu", "gpu"])


def with_ious(rows):
    """Two anchors and two objects, side by side, whose IoUs are `rows`."""

    def strip(first, second):
        # Objects are 0..1 and -1..0. An anchor that covers a of one and b of the other has IoUs a/(1+b) and b/(1+a).
        a = first * (1 + second) / (1 - first * second)
        return [-second * (1 + a), 0, a, 1]

    anchors, truth = np.float32([strip(*row) for row in rows]), one_image([[0, 0, 1, 1], [-1, 0, 0, 1]])
    close(jaxdet.iou_matrix(anchors, truth.boxes), rows)
    return Candidates(anchors=anchors), truth


@pytest.mark.parametrize("matcher", [MaxIoUMatcher(), BipartiteMatcher()])
def test_an_object_that_overlaps_nothing_claims_nothing(matcher):
    truth = one_image([[50, 50, 60, 60]])
    loss = jaxdet.retinanet_loss(np.zeros((2, 1)), np.zeros((2, 4)), [A, D], truth, matcher=matcher)
    assert (targets(loss.assignment), loss.unmatched) == (["-", "-"], 1)


def test_bipartite_overwrites_nobody():
    assert targets(BipartiteMatcher()(*with_ious([[0.4, 0.3], [0.1, 0.2]]))) == [0, 1]


def test_a_rescued_anchor_still_takes_its_own_best_object():
    candidates, truth = with_ious([[0.1, 0.5], [0.05, 0.9]])
    assignment = MaxIoUMatcher()(candidates, truth)
    assert (targets(assignment), assignment.counts(truth).tolist()) == ([1, 1], [0, 2])


def test_thresholds():
    candidates, truth = Candidates(boxes=[[0, 0, 8, height] for height in (4, 2, 1, 0.5)]), one_image([[0, 0, 8, 8]])
    assert targets(MaxIoUMatcher(0.5, 0.25, False, negative_floor=0.125)(candidates, truth)) == [0, None, "-", None]


@PLATFORMS
@pytest.mark.parametrize("rescue", [True, False])
@given(rng=rngs)
def test_max_iou_against_reference(platform, rescue, rng):
    anchors, truth = random_boxes(rng, 30, side=6, whole=True), random_truth(rng, side=6)
    truth = truth.replace(boxes=truth.boxes.round())
    with jaxdet.tuned_for(platform):
        assignment = MaxIoUMatcher(0.5, 0.25, rescue)(Candidates(anchors=anchors), truth)
    assert targets(assignment) == reference.max_iou(anchors, objects_of(truth), 0.5, 0.25, rescue)


@PLATFORMS
@given(rng=rngs)
def test_bipartite_against_reference(platform, rng):
    anchors, truth = random_boxes(rng, 12, side=5, whole=True), random_truth(rng, slots=14, side=5)
    truth = truth.replace(boxes=truth.boxes.round())
    with jaxdet.tuned_for(platform):
        assignment = BipartiteMatcher()(Candidates(anchors=anchors), truth)
    assert targets(assignment) == reference.bipartite(anchors, objects_of(truth), 0.5)


@given(rng=rngs)
def test_prior_against_reference(rng):
    anchors = jax.device_get(jaxdet.prior_anchors((32, 40), (8, 16), [[(3, 5), (8, 4)], [(9, 19), (21, 11)]]))
    boxes, truth = random_boxes(rng, len(anchors.boxes)), random_truth(rng, slots=14)
    expected = reference.prior(anchors.boxes, anchors.strides, boxes, objects_of(truth), 0.3)
    assert targets(PriorMatcher(0.3)(Candidates(anchors=anchors, boxes=boxes), truth)) == expected


@pytest.mark.parametrize("matcher", [MaxIoUMatcher(), BipartiteMatcher()])
def test_memory_does_not_grow_as_objects_times_anchors(matcher):
    candidates = Candidates(anchors=np.zeros((200_000, 4), np.float32))
    program = jax.jit(matcher).lower(candidates, one_image(np.zeros((5000, 4)))).compile()
    assert program.memory_analysis().temp_size_in_bytes < 200e6


@pytest.mark.peer
def test_equal_to_torchvision():
    import torch
    from torchvision.models.detection._utils import Matcher, SSDMatcher
    from torchvision.ops import box_iou

    anchors = np.asarray(jaxdet.ssd_anchors().boxes).round()
    truth = one_image(np.round(random_boxes(np.random.default_rng(3), 12, side=300)))
    overlaps = box_iou(torch.tensor(truth.boxes), torch.tensor(anchors))
    for ours, theirs in (MaxIoUMatcher(), Matcher(0.7, 0.3, True)), (BipartiteMatcher(), SSDMatcher(0.5)):
        expected = [{-1: "-", -2: None}.get(code, code) for code in theirs(overlaps).tolist()]
        assert targets(ours(Candidates(anchors=anchors), truth)) == expected
