import pickle

import numpy as np
import pytest
from hypothesis import given

import jaxdet
from experiments.benchmarks.cases import evaluation
from jaxdet import Accumulator, Coco, Detections, GroundTruth
from tests.helpers import A, B, D, at, close, found, one_image, random_boxes, rngs
from tests.reference import coco as reference

COCO_100 = [0.504580699, 0.696972725, 0.572981667, 0.585625721, 0.519399695, 0.501397899]
COCO_100 += [0.386812780, 0.593679576, 0.595352983, 0.639810963, 0.566420598, 0.564290598]


def summary(detections, truth, **options):
    return jaxdet.evaluate(detections, truth, protocol=Coco(**options)).summary


def two_images(scores, real_detections, real_objects):
    boxes, labels = np.array([[A], [A]]), np.zeros((2, 1), int)
    return Detections(boxes, np.c_[scores], labels, np.c_[real_detections] > 0), GroundTruth(
        boxes, labels, np.c_[real_objects] > 0
    )


def scene(rng, images=6):
    """Whole numbers on a small grid: ties in IoU and score, IoUs on thresholds, and areas on the ranges' ends."""

    def draw(slots):
        shape = (images, slots)
        return (
            np.float64(random_boxes(rng, *shape, side=4, whole=True)) * 16,
            rng.integers(2, size=shape),
            rng.random(shape) < 0.8,
        )

    truth, (boxes, labels, mask) = GroundTruth(*draw(9), crowd=rng.random((images, 9)) < 0.15), draw(30)
    area = rng.choice([100, 32**2, 2000, 96**2, 1e4], (images, 9))
    return Detections(boxes, rng.integers(9, size=mask.shape) / 9, labels, mask), truth.replace(area=area)


def test_an_image_with_no_detections_counts():
    close(summary(*two_images([0.9, 0], [1, 0], [1, 1]))["AP"], 51 / 101, 1e-12)


def test_a_false_positive_on_an_empty_image_counts():
    assert summary(*two_images([0.9, 0.8], [1, 1], [0, 1]))["AP"] == 0.5


def test_tied_scores_rank_by_image():
    assert [summary(*two_images([0.5, 0.5], [1, 1], real))["AP"] for real in ([1, 0], [0, 1])] == [1, 0.5]


def test_caps_need_not_include_100():
    figures = summary(found([A, D], [0.9, 0.8]), one_image([A, D]), max_detections=(1, 10, 50))
    assert (figures["AP"], figures["AR1"], figures["AR50"]) == (1, 0.5, 1)
    assert np.isnan(figures["APl"])


def test_detections_in_a_crowd_are_ignored():
    detections = found([[10, 10, 20, 20], [30, 30, 40, 40], [200, 0, 210, 10]], [0.9, 0.8, 0.7])
    report = jaxdet.evaluate(detections, one_image([[0, 0, 100, 100], [200, 0, 210, 10]], crowd=[True, False]))
    assert (report.summary["AP"], report.true_positive.tolist(), report.false_positive.any()) == (1, [0, 0, 1], False)


def test_the_given_area_decides_the_size():
    figures = summary(found([[0, 0, 40, 40]], [1]), one_image([[0, 0, 40, 40]], area=[900]))
    assert figures["APs"] == 1
    assert np.isnan(figures["APm"])


def test_a_detection_may_take_its_second_best_object():
    detections = found([[0, 0, 10, 10], [0.5, 0, 10.5, 10]], [0.9, 0.8])
    truth = one_image([[0, 0, 10, 10], [2, 0, 12, 10]])
    assert summary(detections, truth)["AP50"] == 1


@given(rngs)
def test_against_reference(rng):
    (detections, truth), thresholds = scene(rng), (0.25, 0.5, 0.75)
    figures = jaxdet.evaluate(detections, truth, protocol=Coco(thresholds, (2, 8)), class_names="ab").per_class
    for label in range(2):
        ours, theirs = (part.mask & (part.labels == label) for part in (detections, truth))
        images = [
            (
                [(detections.boxes[i, j], detections.scores[i, j]) for j in np.flatnonzero(ours[i])],
                [(truth.boxes[i, j], truth.crowd[i, j], truth.area[i, j]) for j in np.flatnonzero(theirs[i])],
            )
            for i in range(6)
        ]
        for names, *limits in (
            (("AP", "AR8"), 0, np.inf, 8),
            (("APm", "ARm"), 32**2, 96**2, 8),
            ((None, "AR2"), 0, np.inf, 2),
        ):
            expected = np.mean([reference.score(images, threshold, *limits) for threshold in thresholds], 0)
            close(
                [figures[name][label] for name in names if name], expected[[name is not None for name in names]], 1e-12
            )


def test_coco_100(public_data):
    dataset = jaxdet.read_dataset(public_data / "coco-100/instances_val2014_100.json")
    detections = jaxdet.read_detections(public_data / "coco-100/instances_val2014_fakebbox100_results.json", dataset)
    np.testing.assert_allclose(list(jaxdet.evaluate(detections, dataset).summary.values()), COCO_100, rtol=0, atol=1e-9)


def test_accumulators_merge_drop_padding_and_count_an_image_once():
    whole, parts = scene(np.random.default_rng(0), 7), [Accumulator(), Accumulator()]
    for accumulator, ids, mask in (
        (parts[0], [4, 5, 6], [1, 1, 1]),
        (parts[1], [2, 3, 4], [1, 1, 1]),
        (parts[0], [0, 1, 2], [1, 1, 0]),
    ):
        accumulator.update(*at(whole, ids), mask=np.array(mask, bool), image_ids=ids)
    merged = parts[0].merge(pickle.loads(pickle.dumps(parts[1]))).all_gather()
    np.testing.assert_equal(merged.report().summary, jaxdet.evaluate(*whole).summary)


def test_an_accumulator_needs_no_ids_and_may_be_empty():
    whole, accumulator = scene(np.random.default_rng(1)), Accumulator(jaxdet.Voc())
    assert np.isnan(accumulator.report().summary["AP"])
    for rows in slice(0, 4), 4, 5:
        accumulator.update(*at(whole, rows))
    assert accumulator.report().summary == jaxdet.evaluate(*whole, protocol=jaxdet.Voc()).summary
    with pytest.raises(ValueError, match="others: expected the protocol"):
        accumulator.merge(Accumulator())


def test_the_report_of_the_worked_example():
    report = jaxdet.evaluate(
        found([D, A, B, [6, 0, 8, 2]], [0.6, 0.9, 0.8, 0.7]), one_image([A, D]), protocol=jaxdet.Voc()
    )
    assert (report.true_positive.tolist(), report.false_positive.tolist()) == ([1, 1, 0, 0], [0, 0, 1, 1])
    close(report.curve(0), [[0.9, 0.8, 0.7, 0.6], [1, 1 / 2, 1 / 3, 1 / 2], [0.5, 0.5, 0.5, 1]])
    close(report.best_f1, [0.9, 2 / 3, 1, 0.5])
    close(list(report.errors.values()), [0, 0, 1 / 12, 1 / 12, 0])


@pytest.mark.parametrize(
    ("kind", "box", "label", "confusion"),
    [
        ("class", D, 1, [[1, 1, 0], [0, 0, 0], [0, 0, 0]]),
        ("location", [4, 0, 6, 2], 0, [[1, 0, 1], [0, 0, 0], [1, 0, 0]]),
        ("missed", [9, 9, 11, 11], 1, [[1, 0, 1], [0, 0, 0], [0, 1, 0]]),
    ],
)
def test_each_error_is_told_apart(kind, box, label, confusion):
    report = jaxdet.evaluate(
        found([A, box], [0.9, 0.8], [0, label]), one_image([A, D]), protocol=jaxdet.Voc(), class_names="ab"
    )
    assert report.errors == dict.fromkeys(report.errors, 0) | {kind: 0.5}
    assert report.confusion(0.5).tolist() == confusion


def test_what_a_cap_cuts_is_not_missed():
    boxes = [[3 * i, 0, 3 * i + 2, 2] for i in range(4)]
    report = jaxdet.evaluate(found(boxes[:3], [0.9, 0.8, 0.7]), one_image(boxes), protocol=Coco(max_detections=(2,)))
    assert (report.over_cap, report.summary["AP"]) == (1, pytest.approx(51 / 101))
    close([report.errors["cap"], report.errors["missed"]], [(76 - 51) / 101, (67 - 51) / 101])
    assert "cap" not in jaxdet.evaluate(found(boxes, [1] * 4), one_image(boxes)).errors


def test_slices():
    boxes = [[0, 0, 50, 50], [10, 0, 60, 50], [100, 0, 110, 10], [200, 0, 300, 100]]
    slices = jaxdet.evaluate(found(boxes[1:3], [0.9, 0.8]), one_image(boxes), protocol=jaxdet.Voc()).slices
    np.testing.assert_equal(slices, {"small": 1, "crowded": np.nan, "overlapped": 0.5})


def test_class_names_stay_text_in_the_table():
    assert "a\\x1b[2J\\nb" in str(jaxdet.evaluate(found([A], [1]), one_image([A]), class_names=["a\x1b[2J\nb"]))


@pytest.mark.peer
@pytest.mark.parametrize("seed", range(6))
def test_equal_to_pycocotools(seed, tmp_path):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    rng = np.random.default_rng(seed)
    arrays = scene(rng, 30) if seed % 2 else evaluation.draw(rng, images=40, classes=2, slots=260)
    files = evaluation.write_files(*arrays, tmp_path, tenths=seed == 5)
    theirs = COCOeval(truth := COCO(files[0]), truth.loadRes(str(files[1])), "bbox")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    ours = [evaluation.from_files(*files)] + ([evaluation.from_arrays(*arrays)] if seed != 5 else [])
    for figures in ours:
        np.testing.assert_allclose(np.nan_to_num(figures, nan=-1), theirs.stats, rtol=0, atol=1e-9)
