import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxdet
from jaxdet import Detections, Voc
from tests.helpers import A, B, D, close, found, one_image, random_boxes, rngs
from tests.reference import voc as reference


def ap(detections, truth, **options):
    return jaxdet.evaluate(detections, truth, protocol=Voc(**options)).summary["AP"]


def test_worked_example():
    detections, truth = found([A, B, [6, 0, 8, 2], D], [0.9, 0.8, 0.7, 0.6]), one_image([A, D])
    assert ap(detections, truth) == 3 / 4
    close(ap(detections, truth, eleven_point=True), (6 + 5 / 2) / 11)
    assert ap(found([], []), truth) == 0


def test_a_hit_counts_at_the_threshold():
    assert ap(found([[0, 0, 2, 1]], [1]), one_image([A])) == 1


def test_inclusive_pixels():
    detections, truth = found([[1, 1, 4, 4]], [1]), one_image([[1, 1, 3, 3]])
    assert (ap(detections, truth, inclusive_pixels=True), ap(detections, truth)) == (1, 0)


def test_a_detection_sees_only_its_best_object():
    assert (
        ap(found([[0, 0, 10, 10], [0.5, 0, 10.5, 10]], [0.9, 0.8]), one_image([[0, 0, 10, 10], [2, 0, 12, 10]])) == 0.5
    )


def test_difficult_objects_are_neither_wanted_nor_punished():
    assert ap(found([A, B, D], [0.9, 0.8, 0.7]), one_image([A, D], difficult=[True, False])) == 1


def test_a_class_with_no_truth_is_left_out_of_the_mean():
    report = jaxdet.evaluate(found([A, D], [0.9, 0.8], [0, 2]), one_image([D], [2]), protocol=Voc(0.75))
    assert report.summary == {"AP": 1, "AP75": 1}
    np.testing.assert_array_equal(report.per_class["AP"], [np.nan, np.nan, 1])
    assert np.isnan(ap(found([], []), one_image(np.zeros((0, 4)))))


@pytest.mark.parametrize(
    ("detections", "message"),
    [
        (found([A], [np.nan]), "detections.scores: expected numbers, got nan in image 0"),
        (found([A], [1], [-1]), r"detections.labels: expected 0\.\.999,999, got -1"),
        (found([A], [1], [0.5]), "detections.labels: expected int64, got float64"),
        (found([A, B], [1]), r"detections.boxes: expected shape \(1, 4\)"),
        (found([A], [1]).replace(mask=np.ones((1, 1), bool)), "detections: expected the truth's batch axes"),
        ([A], "detections: expected Detections, got list"),
    ],
)
def test_bad_detections_are_refused(detections, message):
    with pytest.raises(ValueError, match=message):
        ap(detections, one_image([A]))


@given(rngs, st.sampled_from([0.0, 0.25, 0.5]), st.booleans(), st.booleans())
def test_against_reference(rng, threshold, eleven_point, inclusive):
    def draw(slots):
        shape = (5, slots)
        return random_boxes(rng, *shape, side=5, whole=True), rng.integers(2, size=shape), rng.random(shape) < 0.8

    truth, (boxes, labels, mask) = jaxdet.GroundTruth(*draw(8), difficult=rng.random((5, 8)) < 0.2), draw(20)
    scores = rng.integers(10, size=mask.shape)
    report = jaxdet.evaluate(
        Detections(boxes, scores, labels, mask), truth, protocol=Voc(threshold, eleven_point, inclusive)
    )
    for label, value in enumerate(report.per_class["AP"]):
        detections = [(i, boxes[i, j], scores[i, j]) for i, j in np.argwhere(mask & (labels == label))]
        rows = np.argwhere(truth.mask & (truth.labels == label))
        objects = [(i, truth.boxes[i, j], truth.difficult[i, j]) for i, j in rows]
        close(value, reference.average_precision(detections, objects, threshold, eleven_point, inclusive), 1e-12)


@pytest.mark.parametrize(
    ("name", "threshold", "expected", "digits"),
    [
        ("voc-cats", 0.5, [0.8864, 0.8958], 4),
        ("voc-cats", 0.75, [0.4924, 0.5097], 4),
        ("voc-100", 0.5, [0.607511, 0.613875], 6),
    ],
)
def test_published_figures(public_data, name, threshold, expected, digits):
    dataset = jaxdet.read_dataset(public_data / name)
    detections, rules = jaxdet.read_detections(public_data / name / "results", dataset), {"inclusive_pixels": True}
    figures = [ap(detections, dataset, iou_threshold=threshold, eleven_point=e, **rules) for e in (True, False)]
    assert np.round(figures, digits).tolist() == expected
