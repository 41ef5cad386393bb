import jax
import numpy as np
import pytest
from hypothesis import given, settings
from scipy.optimize import linear_sum_assignment

import jaxdet
from jaxdet import ATSSMatcher, Candidates, FCOSMatcher, HungarianMatcher, OTAMatcher, SimOTAMatcher, TaskAlignedMatcher
from tests.helpers import A, B, close, objects_of, one_image, random_truth, rngs, targets
from tests.reference import boxes as reference_boxes
from tests.reference import losses as reference_losses
from tests.reference import matchers as reference

POINTS = jax.device_get(jaxdet.point_anchors((32, 40), (4, 8, 16)))
N, FEW = len(POINTS.boxes), settings(max_examples=10)
PLATFORMS = pytest.mark.parametrize("platform", ["cpu", "gpu"])


def scene(rng):
    boxes, scores = POINTS.boxes + rng.uniform(0, 8, (N, 4)) * [-1, -1, 1, 1], rng.uniform(0.05, 0.95, (N, 3))
    return Candidates(
        anchors=POINTS, boxes=np.float32(boxes), scores=np.float32(scores), image_size=(32, 40)
    ), random_truth(rng, slots=6)


@pytest.mark.parametrize("strides", [(8,), (8, 16)])
@pytest.mark.parametrize(
    ("matcher", "served"),
    [(TaskAlignedMatcher(), True), (SimOTAMatcher(), True), (FCOSMatcher(), False), (ATSSMatcher(), False)],
)
def test_an_object_with_no_point_inside(matcher, served, strides):
    anchors, truth = jaxdet.point_anchors((32, 32), strides), one_image([[5, 5, 11, 11]])
    anchors = anchors.replace(boxes=anchors.boxes + 100 * (anchors.strides[:, None] > 8))
    candidates = Candidates(anchors=anchors, boxes=anchors.boxes, scores=np.full((len(anchors.boxes), 1), 0.5))
    assert (matcher(candidates, truth).counts(truth) > 0) == served


def test_a_contested_point_goes_only_to_a_claimant():
    anchors = jaxdet.point_anchors((8, 8), [8])
    candidates = Candidates(anchors=anchors, boxes=[[90, 90, 99, 99]], scores=[[0.5]])
    assert targets(TaskAlignedMatcher()(candidates, one_image([[50, 50, 70, 70], [0, 0, 9, 9], [0, 0, 8, 8]]))) == [1]


def test_top_k_takes_no_ineligible_point():
    anchors, truth = jaxdet.point_anchors((8, 64), [8]), one_image([[0, 0, 16, 8]])
    candidates = Candidates(anchors=anchors, boxes=truth.boxes.repeat(8, 0), scores=np.linspace(0.1, 0.9, 8)[:, None])
    assert targets(TaskAlignedMatcher(k=5)(candidates, truth)) == [0, 0, *"------"]
    assert targets(TaskAlignedMatcher(k=5, one_to_one=True)(candidates, truth)) == ["-", 0, *"------"]


@pytest.mark.parametrize(
    ("widths", "expected"), [([1, 5, 5, 5], ["-"] * 4), ([1, 1, 1, 5], [*"---", 0]), ([3] * 4, [0] * 4)]
)
def test_atss_uses_the_sample_deviation(widths, expected):
    anchors = [[0, 0, width, 10] for width in widths]
    assert targets(ATSSMatcher()(Candidates(anchors=np.float32(anchors)), one_image([[0, 0, 10, 10]]))) == expected


@PLATFORMS
@FEW
@given(rng=rngs)
def test_against_references(platform, rng):
    candidates, truth = scene(rng)
    objects, guesses = objects_of(truth), (candidates.boxes, candidates.scores)
    jittered = np.float32(POINTS.boxes + rng.uniform(0, 4, (N, 4)) * [-1, -1, 1, 1])
    with jaxdet.tuned_for(platform):
        fcos, sim_ota = FCOSMatcher(1.5, 2.0)(candidates, truth), SimOTAMatcher()(candidates, truth)
        atss = ATSSMatcher(k=4)(Candidates(anchors=POINTS.replace(boxes=jittered)), truth)
        aligned = TaskAlignedMatcher(k=5, beta=2.0)(candidates, truth)
    assert targets(fcos) == reference.fcos(POINTS.boxes, POINTS.strides, objects, 1.5, 2)
    assert targets(atss) == reference.atss(jittered, POINTS.strides, objects, 4)
    assert targets(sim_ota) == reference.sim_ota(POINTS.boxes, POINTS.strides, *guesses, objects, truth.labels)
    expected, quality = reference.task_aligned(POINTS.boxes, *guesses, objects, truth.labels, 5, 8)
    assert targets(aligned) == expected
    close(aligned.quality, quality, 1e-4)


@FEW
@given(rngs)
def test_ota_against_reference(rng):
    candidates, truth = scene(rng)
    objects = objects_of(truth)
    plan = reference.ota_plan(
        POINTS.boxes, POINTS.strides, candidates.boxes, candidates.scores, objects, truth.labels, 0.2
    )
    suppliers, found = [*objects, "-"], targets(OTAMatcher(temperature=0.2, iterations=2000)(candidates, truth))
    close(plan[[suppliers.index(own) for own in found], range(N)], plan.max(0), 1e-3)


@FEW
@given(rngs)
def test_hungarian_against_reference(rng):
    candidates, truth = scene(rng)
    matcher = HungarianMatcher((jaxdet.ClassCost(), jaxdet.FocalCost(), jaxdet.L1Cost(), jaxdet.GIoUCost()))

    def fractions(box):
        return np.array([*reference_boxes.centre(box), box[2] - box[0], box[3] - box[1]]) / [40, 32, 40, 32]

    def cost(slot, i):
        p, box, guess = candidates.scores[i, truth.labels[slot]], truth.boxes[slot], candidates.boxes[i]
        focal = reference_losses.focal(np.log(p / (1 - p)), np.array([1, 0])) @ [1, -1]
        return -p + 2 * focal + 5 * abs(fractions(box) - fractions(guess)).sum() - 2 * reference_boxes.giou(box, guess)

    slots = np.flatnonzero(truth.mask)
    costs = np.reshape([[cost(slot, i) for i in range(N)] for slot in slots], (-1, N))
    close(matcher.cost(candidates, truth)[slots], costs)
    winners = dict(zip(linear_sum_assignment(costs)[1], slots, strict=True))
    assert targets(matcher(candidates, truth)) == [winners.get(i, "-") for i in range(N)]


def test_groups_and_a_cost_of_ones_own():
    def not_the_first(candidates, truth):
        return np.where(np.arange(4) == 0, np.inf, np.zeros((1, 4)))

    matcher = HungarianMatcher((jaxdet.GIoUCost(), not_the_first), groups=2)
    assert targets(matcher(Candidates(boxes=[A, B, A, B]), one_image([A]))) == ["-", 0, 0, "-"]


@pytest.mark.parametrize("matcher", [FCOSMatcher(), ATSSMatcher(), SimOTAMatcher(), TaskAlignedMatcher()])
def test_memory_does_not_grow_as_objects_times_points(matcher):
    anchors = jaxdet.point_anchors((3136, 3136))
    candidates = Candidates(anchors=anchors, boxes=anchors.boxes, scores=np.zeros((len(anchors.boxes), 8), np.float32))
    program = jax.jit(matcher).lower(candidates, one_image(np.zeros((5000, 4)))).compile()
    assert program.memory_analysis().temp_size_in_bytes < 200e6


def test_there_is_one_source_of_scores():
    lazy = Candidates(scores=jaxdet.LazyScores(jax.nn.sigmoid, np.zeros((2, 1), np.float32)))
    assert lazy.scores.tolist() == [[0.5], [0.5]]
    assert lazy.replace(scores=np.ones((2, 1))).scores.tolist() == [[1], [1]]
    with pytest.raises(TypeError, match="logits"):
        Candidates(scores=np.ones((2, 1)), logits=np.zeros((2, 1)))


@pytest.mark.parametrize("matcher", [TaskAlignedMatcher(), SimOTAMatcher(), HungarianMatcher()])
def test_lazy_scores_match_as_their_array_does(matcher):
    candidates, truth = scene(np.random.default_rng(0))
    lazy = candidates.replace(scores=jaxdet.LazyScores(jax.numpy.square, np.sqrt(candidates.scores)))
    assert targets(matcher(lazy, truth)) == targets(matcher(candidates, truth))


def test_atss_takes_k_cells_on_each_level():
    anchors = jax.device_get(jaxdet.pyramid_anchors((64, 64), (8, 16), ([20, 25, 31], [40, 50, 63])))
    anchors = anchors.replace(boxes=anchors.boxes + np.float32(np.random.default_rng(0).uniform(0, 0.1, (720, 4))))
    truth = one_image([[13, 10, 46, 49]])
    found = targets(ATSSMatcher()(Candidates(anchors=anchors), truth))
    assert found == reference.atss(anchors.boxes, anchors.strides, objects_of(truth), 81)
    assert found.count(0) > 20


def test_otas_positives_lie_inside_their_object():
    truth = one_image([[9, 2, 15, 30], [21, 21, 21.5, 21.5]])  # The second holds no point.
    boxes = np.tile(truth.boxes[0], (N, 1))
    assignment = OTAMatcher()(Candidates(anchors=POINTS, boxes=boxes, scores=np.full((N, 1), 0.5)), truth)
    own = [reference.inside(POINTS.boxes[i], truth.boxes[0]) for i, slot in enumerate(targets(assignment)) if slot == 0]
    assert len(own) > 5
    assert all(own)
    assert assignment.counts(truth)[1] > 0


def test_coverage_by_hand():
    assignment = jaxdet.Assignment.from_index([1, 1, 0], [True, True, False], quality=[0.5, 0.25, 1])
    coverage = assignment.coverage([[0, 0, 2, 1], [0, 0, 1, 1], A], one_image([B, A]))
    close([coverage.positives, coverage.quality, coverage.best_iou], [[0, 2], [0, 0.75], [0, 0.5]])
