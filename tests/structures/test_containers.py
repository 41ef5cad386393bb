import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export

import jaxdet
from jaxdet import Assignment, Candidates, GroundTruth
from tests.helpers import A, B, D, one_image, targets


def claim_all(candidates, one):
    overlap = jaxdet.iou(candidates.places, one.boxes)
    return overlap >= 0, overlap


def test_lists_are_padded_to_a_power_of_two():
    truth = GroundTruth.from_lists([[A, B, D], []], [[2, 0, 1], []], crowd=[[0, 1, 0], []], area=[[1, 2, 3.5], []])
    assert truth.boxes[0].tolist() == [A, B, D, [0, 0, 0, 0]]
    assert truth.mask.tolist() == [[True, True, True, False], [False] * 4]
    assert (truth.labels[0].tolist(), truth.crowd.sum(), truth.area.sum()) == ([2, 0, 1, 0], 1, 6.5)


@pytest.mark.parametrize(
    ("boxes", "labels", "options", "message"),
    [
        ([[A, B]], [[0, 1]], {"max_objects": 1}, "max_objects: expected at least 2 to hold image 0, got 1"),
        ([[A, [5, 0, 3, 2]]], [[0, 1]], {}, r"boxes\[0\]\[1\]: expected finite .* got \[5, 0, 3, 2\]"),
        ([[[0, 0, np.nan, 1]]], [[0]], {}, r"boxes\[0\]\[0\]: expected finite"),
        ([A], [[0]], {}, r"boxes\[0\]: expected shape \[m, 4\]"),
        ([[A, [1, 2]]], [[0, 0]], {}, r"boxes\[0\]: expected a rectangular array"),
        ([[A]], [[-1]], {}, r"labels\[0\]\[0\]: expected a whole number from 0 up, got -1"),
        ([[A]], [[0.5]], {}, "expected a whole number from 0 up, got 0.5"),
        ([[A]], [["cat"]], {}, r"labels\[0\]: expected numbers"),
        ([[A]], [[0, 1]], {}, r"labels\[0\]: expected shape \(1,\)"),
        ([[A]], [], {}, "labels: expected 1 lists"),
    ],
)
def test_bad_lists_are_refused(boxes, labels, options, message):
    with pytest.raises(ValueError, match=message):
        GroundTruth.from_lists(boxes, labels, **options)


def test_containers_are_indexed_by_image():
    truth = GroundTruth.from_lists([[A, B], [D], []], [[2, 0], [1], []], crowd=[[0, 1], [0], []])
    assert (truth[1].boxes.tolist(), truth[0].crowd.tolist(), truth[1].area) == ([D, [0] * 4], [False, True], None)
    assert truth[np.array([True, False, True])].mask.sum(1).tolist() == truth[..., ::2].mask.sum(1).tolist() == [2, 0]
    assert [int(one.mask.sum()) for one in jax.device_put(truth)] == [2, 1, 0]
    assert jax.jit(lambda image: truth[image].labels)(1).tolist() == [1, 0]
    for index in 3, (0, 0):
        with pytest.raises(IndexError):
            jax.device_put(truth)[index]


def test_fields_that_images_share_are_indexed_too():
    detections = jaxdet.Detections(
        np.array([A]), np.array([[0.9], [0.8]]), np.array([[3]]), np.ones(1, bool), truncated=np.array([False, True])
    )
    one = detections[-1]
    assert (one.boxes.tolist(), one.scores.tolist(), one.labels.tolist(), one.truncated) == ([A], [0.8], [3], True)


def test_containers_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        one_image([A]).mask = None


def test_containers_survive_a_serialised_export():
    def function(truth):
        return jaxdet.grid_cells((4, 4), (2, 2)), jaxdet.nms(truth.boxes, truth.labels)

    truth = one_image([A, B, D], [0, 1, 0])
    anchors, kept = export.deserialize(export.export(jax.jit(function))(truth).serialize()).call(truth)
    assert (anchors.grid_sizes, kept.index.tolist()) == (((2, 2),), [1, 2, 0])


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_a_contested_candidate_goes_to_a_claimant(platform):
    def claim(candidates, one):
        return np.ones(1, bool) & (one.labels > 0), jaxdet.iou(candidates.boxes, one.boxes)

    with jaxdet.tuned_for(platform):
        assignment = Assignment.from_claims(claim, Candidates(boxes=[A]), one_image([A, D, D], [0, 1, 1]))
    assert targets(assignment) == [1]


def test_crowds_and_empty_boxes_are_never_targets():
    candidates = Candidates(anchors=[[0, 0, 4, 4], [8, 0, 12, 4], [7, 0, 11, 4]])
    truth = one_image([[0, 0, 10, 10], [1, 1, 1, 3]], crowd=[True, False])
    assert targets(Assignment.from_claims(claim_all, candidates, truth)) == [None, "-", None]


def test_gather_and_counts():
    assignment = Assignment.from_index([[2, 7, 2, 0]], [[True, False, True, True]])
    gathered = assignment.gather({"points": np.array([[[1, 2], [np.nan, 0], [5, 6]]])})
    assert gathered["points"].tolist() == [[[5, 6], [0, 0], [5, 6], [1, 2]]]
    assert assignment.counts(one_image([A, B, D])).tolist() == [[1, 0, 2]]
    with pytest.raises(ValueError, match=r"per_object: expected the batch axes \(1,\) and then M, got \(3,\)"):
        assignment.gather(np.zeros(3))


def test_a_matcher_says_what_it_lacks():
    with pytest.raises(ValueError, match=r"candidates\.boxes: GridMatcher needs it"):
        jaxdet.GridMatcher()(Candidates(anchors=jaxdet.grid_cells((4, 4), (2, 2))), one_image([A]))


def test_an_assignment_gives_one_image():
    assignment = Assignment.from_index([[1, 0], [0, 2]], [[True, False], [False, True]])
    assert [targets(assignment[image]) for image in (0, 1)] == [[1, "-"], ["-", 2]]


def test_class_scores_of_all_rows_or_some():
    logits = np.float32(np.arange(6).reshape(3, 2))
    candidates = Candidates(
        boxes=np.zeros((3, 4), np.float32), scores=jaxdet.LazyScores(lambda x: x / 10, jnp.array(logits))
    )
    np.testing.assert_allclose(candidates.class_scores(jnp.array([1, 0]), None), logits.T[::-1] / 10)
    np.testing.assert_allclose(candidates.class_scores(jnp.array([1, 0]), None, jnp.array([0, 2])), [0.1, 0.4])
