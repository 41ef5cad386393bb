"""From coders and matchers to losses, suppression and crops."""

import math

import jax
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import jaxdet
from experiments.benchmarks import harness
from experiments.benchmarks.cases import rotated as benchmark
from experiments.benchmarks.inputs import Load
from experiments.benchmarks.sweeps import loss_cases
from jaxdet import RotatedBoxes
from tests.helpers import chosen, close, fixed, random_truth, targets
from tests.reference import matchers, roi
from tests.reference import rotated as reference
from tests.rotated.inputs import random_rotated, swapped
from tests.subjects import SUBJECTS

ANCHORS = jaxdet.point_anchors((32, 32), [8, 16])
CODERS = jaxdet.RotatedDeltaCoder((10, 10, 5, 5, 2)), jaxdet.RotatedDistanceCoder()


def scene(seed):
    rng = np.random.default_rng(seed)
    truth = jaxdet.GroundTruth(RotatedBoxes(random_rotated(rng, 4)), rng.integers(3, size=4), np.arange(4) != 1)
    boxes = RotatedBoxes(random_rotated(rng, 20))
    return jaxdet.Candidates(anchors=ANCHORS, boxes=boxes, scores=np.float32(rng.random((20, 3)))), truth


def turned(truth):
    return truth.replace(boxes=swapped(truth.boxes))


def test_the_coders_by_hand():
    box, anchor = RotatedBoxes([4, 12, 8, 32, 0]), np.array([0, 0, 8, 8])
    close(jaxdet.RotatedDistanceCoder().encode(box, anchor), [1, 0.5, 3, 0.5, math.pi / 2])
    leaning = RotatedBoxes([4, 4, 16, 8, math.pi / 2 - 0.1])
    close(jaxdet.RotatedDeltaCoder().encode(box, leaning), [math.cos(0.1) / 2, math.sin(0.1), math.log(2), 0, 0.1])


@pytest.mark.parametrize("coder", CODERS, ids=lambda coder: type(coder).__name__)
def test_a_box_has_one_code_which_decodes_to_it(coder):
    boxes, leaning = map(RotatedBoxes, random_rotated(np.random.default_rng(0), 2, 20))
    for anchors in ANCHORS, leaning:
        code = coder.encode(boxes, anchors)
        close(coder.encode(swapped(boxes), anchors), code, 1e-4)
        close(jax.device_get(coder.decode(code, anchors)).long_edge().array, boxes.long_edge().array, 1e-4)


@pytest.fixture
def on_rotated_boxes(monkeypatch):
    """The upright references, with their geometry replaced."""
    monkeypatch.setattr(matchers, "iou", reference.iou)
    monkeypatch.setattr(matchers, "area", lambda box: box[2] * box[3])
    monkeypatch.setattr(matchers, "centre", lambda box: box[:2])
    monkeypatch.setattr(matchers, "inside", lambda anchor, box: reference.holds(box, anchor[:2]))


def each_scene(matcher):
    for candidates, truth in map(scene, range(6)):
        found = targets(matcher(candidates, truth))
        assert found == targets(matcher(candidates, turned(truth)))
        yield (
            found,
            candidates,
            truth,
            {int(slot): truth.boxes.array[slot].tolist() for slot in np.flatnonzero(truth.mask)},
        )


POINTS = RotatedBoxes.from_upright(np.asarray(ANCHORS.boxes)).array.tolist()


@pytest.mark.usefixtures("on_rotated_boxes")
def test_max_iou_matching_is_the_references():
    for found, _, _, objects in each_scene(jaxdet.MaxIoUMatcher(0.25, 0.1, rescue=False)):
        assert found == matchers.max_iou(POINTS, objects, 0.25, 0.1, rescue=False)


def test_rescue_takes_all_the_anchors_that_hold_an_object_whole():
    truth = jaxdet.GroundTruth(RotatedBoxes([[10, 10, 7, 2, 0.7]]), np.zeros(1, int), np.ones(1, bool))
    anchors = np.float32([[x, 0, x + 20, 20] for x in (-3, 0, 1, 5, 9, 30)])
    assert targets(jaxdet.MaxIoUMatcher()(jaxdet.Candidates(anchors=anchors), truth)) == [0, 0, 0, 0, "-", "-"]


def test_fcos_matching_is_the_upright_references_in_each_objects_own_axes():
    for found, _, _, objects in each_scene(jaxdet.FCOSMatcher(radius=1.0, reach=1.2)):
        claims = []
        for slot, (x, y, width, height, angle) in objects.items():
            points = np.tile((np.array(POINTS)[:, :2] - (x, y)) @ reference.turn(angle), 2)
            own = matchers.fcos(
                points, ANCHORS.strides.tolist(), {0: [-width / 2, -height / 2, width / 2, height / 2]}, 1.0, 1.2
            )
            claims += [(i, slot, -width * height) for i, verdict in enumerate(own) if verdict == 0]
        assert found == matchers.settle(claims, 20)


def test_atss_matching_follows_its_rule():
    for found, _, _, objects in each_scene(jaxdet.ATSSMatcher(k=3)):
        claims = []
        for slot, box in objects.items():
            order = sorted(range(20), key=lambda i, box=box: math.dist(POINTS[i][:2], box[:2]))
            near = [i for i in order if i < 16][:3] + [i for i in order if i >= 16][:3]
            overlaps = np.array([reference.iou(POINTS[i], box) for i in near])
            enough = overlaps >= overlaps.mean() + overlaps.std(ddof=1)
            claims += [
                (i, slot, own)
                for i, own, ok in zip(near, overlaps, enough, strict=True)
                if ok and reference.holds(box, POINTS[i][:2])
            ]
        assert found == matchers.settle(claims, 20)


def test_task_aligned_matching_follows_its_rule():
    for found, candidates, truth, objects in each_scene(jaxdet.TaskAlignedMatcher(k=3, overlap=jaxdet.kld_overlap)):
        claims = []
        for slot, box in objects.items():
            overlaps = np.array([reference.kld_overlap(own, box) for own in candidates.boxes.array])
            grown = [*box[:2], max(box[2], 16), max(box[3], 16), box[4]]
            order = np.argsort(-candidates.scores[:, truth.labels[slot]] * overlaps**6).tolist()
            claims += [(i, slot, overlaps[i]) for i in order if reference.holds(grown, POINTS[i][:2])][:3]
        assert found == matchers.settle(claims, 20)


@pytest.mark.thorough
def test_hungarian_matching_is_scipys_on_the_references_costs():
    def cost(box, scores, wanted, label):
        box = RotatedBoxes(box).near(0).array
        gaps = abs(RotatedBoxes(wanted).near(box[4]).array - box) / [32, 32, 32, 32, math.pi]
        return 5 * gaps.sum() - scores[label] - 2 * reference.giou(box, wanted)

    for found, candidates, truth, objects in each_scene(jaxdet.HungarianMatcher()):
        rows = list(zip(candidates.boxes.array, candidates.scores, strict=True))
        costs = [[cost(*row, box, truth.labels[slot]) for row in rows] for slot, box in objects.items()]
        assert [found.index(slot) for slot in objects] == linear_sum_assignment(costs)[1].tolist()


def test_the_oriented_loss_by_hand():
    """The prediction is a square of two strides, 0.3 radians off a true one."""
    truth = jaxdet.GroundTruth(RotatedBoxes([[4, 4, 16, 16, 0.2]]), np.zeros(1, int), np.ones(1, bool))
    heads = np.zeros((1, 2)), np.zeros((1, 4, 3)), np.array([0.5]), np.array([[0, 0, 8, 8]])
    terms = jaxdet.yolo_obb_loss(*heads, truth, matcher=fixed([0]), overlap=jaxdet.iou, blur=0.0).terms
    octagon = 2 / (1 + math.cos(0.3) + math.sin(0.3))
    expected = {"classification": math.log(2), "distribution": 1.5 * math.log(3), "angle": math.sin(0.6) ** 2}
    assert jax.device_get(terms) == pytest.approx(expected | {"box": 7.5 * (1 - octagon / (2 - octagon))}, rel=1e-5)


LOSSES = {
    "yolo_obb": lambda raw, truth: jaxdet.yolo_obb_loss(
        raw[:, :3], raw[:, :16].reshape(20, 4, 4), raw[:, 16], ANCHORS, truth
    ),
    "retinanet": lambda raw, truth: jaxdet.retinanet_loss(
        raw[:, :3], raw[:, 3:8], ANCHORS, truth, coder=CODERS[0], matcher=jaxdet.ATSSMatcher()
    ),
    "fcos": lambda raw, truth: jaxdet.fcos_loss(
        raw[:, :3], abs(raw[:, 3:8]), raw[:, 8], ANCHORS, truth, coder=CODERS[1]
    ),
}


@pytest.mark.thorough
@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_is_the_same_however_the_truth_is_written(name):
    raw, truth = np.float32(np.random.default_rng(0).normal(size=(20, 17))), scene(0)[1]
    both = jax.jit(jax.value_and_grad(lambda raw, truth: LOSSES[name](raw, truth).total))
    (value, slopes), (again, slopes_again) = both(raw, truth), both(raw, turned(truth))
    assert slopes[:, 7].any()
    close(again, value)
    close(slopes_again, slopes, 1e-4)


@pytest.mark.thorough
def test_fcos_at_an_angle_of_0_is_the_upright_loss():
    rng = np.random.default_rng(0)
    raw, truth = np.float32(rng.normal(size=(20, 17)) * (np.arange(17) != 7)), random_truth(rng)
    upright = jaxdet.fcos_loss(raw[:, :3], abs(raw[:, 3:7]), raw[:, 8], ANCHORS, truth)
    assert upright.positives > 0
    close(LOSSES["fcos"](raw, truth.replace(boxes=RotatedBoxes.from_upright(truth.boxes))).total, upright.total)


@pytest.mark.peer
def test_the_oriented_loss_and_its_gradient_are_ultralytics():
    def draw(rng, load):
        return benchmark.obb_head(rng, load, apart=True)

    small = Load(images=3, classes=4, slots=100, zoom=0.25)
    _, case = loss_cases(
        "obb", draw, jaxdet.yolo_obb_loss, benchmark.ULTRALYTICS, heads=3, typical=small, loads={}, tolerance=2e-5
    )
    assert harness.check(case, jax.jit(case.ours))[0]


@pytest.mark.thorough
def test_every_function_takes_rotated_truth_or_says_that_it_cannot():
    refusals = {}
    for subject in (own for own in SUBJECTS if own.weighted or own.name in ("sample_rois", "gaussian_heatmap")):
        if "rotated" not in subject.name and "obb" not in subject.name:
            truth = subject.scene.truth.replace(boxes=RotatedBoxes.from_upright(subject.scene.truth.boxes))
            try:
                jax.eval_shape(subject.call, subject.scene.replace(truth=truth))
            except ValueError as error:
                refusals[subject.name] = str(error)
    assert {"yolo_v1_loss", "ssd_loss", "retinanet_loss", "fcos_loss", "yolo_v8_loss", "detr_loss"} <= refusals.keys()
    assert all("upright boxes" in message for message in refusals.values())


@pytest.mark.parametrize("platform", ["cpu", pytest.param("gpu", marks=pytest.mark.thorough)])
def test_nms_is_the_references(platform):
    for seed, threshold in enumerate((0.0, 0.2, 0.5)):
        rng = np.random.default_rng(seed)
        boxes, scores, labels = random_rotated(rng, 150, side=100), rng.random(150), rng.integers(2, size=150)
        boxes[100:] = boxes[:50] + rng.normal(0, 0.3, (50, 5))
        with jaxdet.tuned_for(platform):
            kept = jaxdet.nms(RotatedBoxes(boxes), scores, iou_threshold=threshold, labels=labels)
        assert chosen(kept) == reference.nms(boxes, scores, threshold, labels)


def test_postprocess_keeps_crossing_boxes_whole():
    boxes = RotatedBoxes([[5, 5, 20, 2, 0.8], [5, 5, 20, 2, -0.8], [5, 5, 2, 20, 0.8 + math.pi / 2]])
    found = jaxdet.postprocess(boxes, np.array([[0.9], [0.8], [0.7]]), image_size=(10, 10), max_detections=3)
    close(found.boxes[found.mask].array, boxes.array[:2])
    assert chosen(jaxdet.soft_nms(boxes, np.array([0.9, 0.7, 0.8]))) == [0, 1, 2]


@pytest.mark.parametrize("ratio", [1, 2])
def test_roi_align_is_the_references(ratio):
    rng = np.random.default_rng(0)
    features, boxes = np.float32(rng.normal(size=(14, 16, 2))), random_rotated(rng, 6)
    expected = np.zeros((6, 2, 3, 2))
    for box, row, column, down, across in np.ndindex(6, 2, 3, ratio, ratio):
        own = np.array([(column + (across + 0.5) / ratio) / 3 - 0.5, (row + (down + 0.5) / ratio) / 2 - 0.5])
        x, y = (boxes[box, :2] + reference.turn(boxes[box, 4]) @ (own * boxes[box, 2:4])) / 2 - 0.5
        expected[box, row, column] += roi.sample(features, y, x) / ratio**2
    options = {"output_size": (2, 3), "sampling_ratio": ratio}
    close(jaxdet.roi_align(features, RotatedBoxes(boxes), spatial_scale=0.5, **options), expected, 1e-4)
    close(jaxdet.pyramid_roi_align([features], RotatedBoxes(boxes), strides=(2,), **options), expected, 1e-4)
