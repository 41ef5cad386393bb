import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given

import jaxdet
from jaxdet import RotatedBoxes
from tests.helpers import close, random_boxes, rngs
from tests.reference import rotated as reference
from tests.rotated.inputs import hard_pairs, random_rotated, swapped

OVERLAPS = "iou", "ioa", "giou", "diou", "probiou", "gwd_overlap", "kld_overlap"
CONVENTIONS = "torchvision", "torchvision-xywhr", "opencv", "mmrotate-oc", "mmrotate-le90", "mmrotate-le135"


def in_degrees(*box):
    return RotatedBoxes(np.float32([*box[:4], math.radians(box[4])]))


@jax.jit
def iou_and_slopes(a, b):
    values, pull_back = jax.vjp(lambda a, b: jaxdet.iou(RotatedBoxes(a), RotatedBoxes(b)), a, b)
    return values, pull_back(jnp.ones_like(values))


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ((0, 0, 167, 89, 65), (0, 0, 167, 89, 245), 1),
        ((0, 0, 4, 2, 60), (0, 0, 4, 2, 60), 1),
        ((500, 500, 40, 20, math.degrees(0.1)), (500, 500, 40, 20, math.degrees(0.1)), 1),
        ((0.5, 0.5, 0.002, 0.001, 20), (0.5, 0.5, 0.002, 0.001, 50), 0.62331),
        ((0, 0, 2, 2, 0), (0, 2, 2, 2, 0), 0),
        ((0, 0, 2, 2, 0), (0, 0, 2, 2, 45), 0.70711),
        ((0, 0, 10, 2, 30), (3, 2, 10, 2, 30), 0.39462),
        ((0, 0, 10, 2, -30), (3, 2, 10, 2, -30), 0),
        ((1, 2, 10, 2, 30), (1, 2, 2, 10, 120), 1),
        ((0, 0, 0, 0, 0), (0, 0, 0, 0, 0), 0),
        ((0, 0, -4, -4, 10), (0, 0, 4, 4, 0), 0),
    ],
)
def test_iou_by_hand(a, b, expected):
    assert jaxdet.iou(in_degrees(*a), in_degrees(*b)) == pytest.approx(expected, abs=5e-6 * (expected > 0))


def test_the_other_overlaps_by_hand():
    a, b = RotatedBoxes([0, 0, 6, 2, 0]), RotatedBoxes([3, 0, 6, 2, 0])
    close(jaxdet.diou(a, b), 1 / 3 - 9 / 85)
    close(jaxdet.probiou(a, b), 1 - math.sqrt(1 - math.exp(-3 / 8)))
    close(jaxdet.gwd_overlap(a, b), 1 / (1 + math.log(10)))
    close(jaxdet.kld_overlap(a, b), 1 / (1 + math.log(1.5)))


@given(rngs)
def test_hard_pairs_are_exact_with_finite_gradients(rng):
    a, b = hard_pairs(rng, 64)
    values, slopes = iou_and_slopes(a, b)
    np.testing.assert_allclose(values, list(map(reference.iou, a, b)), rtol=0, atol=1e-5)
    assert np.isfinite(slopes).all()
    assert ((values >= 0) & (values <= 1)).all()
    assert (iou_and_slopes(a, a)[0] == 1).all()


@pytest.mark.peer
@pytest.mark.parametrize(("max_aspect", "dtype", "tolerance"), [(200, np.float32, 1e-5), (10_000, np.float64, 1e-7)])
def test_hard_pairs_are_shapelys(max_aspect, dtype, tolerance):
    """The grid is 1e-8 of the thinnest box, which bounds how well Shapely can check float64."""
    import shapely

    a, b = (own.astype(dtype) for own in hard_pairs(np.random.default_rng(0), 50_000, max_aspect))
    origin = np.float64(a) * [1, 1, 0, 0, 0]
    p, q = (shapely.polygons(RotatedBoxes(own - origin).corners) for own in (a, b))
    shared = shapely.area(
        shapely.intersection(p, q, grid_size=1e-12)
    )  # With no grid, Shapely too errs on shared edges.
    with jax.enable_x64(dtype is np.float64):
        values = iou_and_slopes(a, b)[0]
    np.testing.assert_allclose(values, shared / (shapely.area(p) + shapely.area(q) - shared), rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", [pytest.param(own, marks=[pytest.mark.thorough] * (own != "iou")) for own in OVERLAPS])
def test_an_overlap_and_its_gradient_are_the_references_however_a_box_is_written(name):
    rng, ours, theirs = np.random.default_rng(0), getattr(jaxdet, name), getattr(reference, name)
    a, b = (random_rotated(rng, 24, side=16) for _ in range(2))
    b[:6, 4] = a[:6, 4] + 1e-3
    both = jax.jit(jax.vmap(jax.value_and_grad(ours, (0, 1))))
    values, slopes = both(RotatedBoxes(a), RotatedBoxes(b))
    close(values, list(map(theirs, a, b)))
    close(both(swapped(RotatedBoxes(a)), RotatedBoxes(b))[0], values)
    steps = rng.normal(size=(2, 24, 5)) * 1e-6
    after, before = (np.array(list(map(theirs, a + sign * steps[0], b + sign * steps[1]))) for sign in (1, -1))
    close((np.array([own.array for own in slopes]) * steps).sum((0, 2)) * 1e6, (after - before) / 2e-6, 1e-4)


@given(rngs)
def test_at_an_angle_of_0_it_is_the_upright_iou_with_its_gradient(rng):
    a, b = (random_boxes(rng, 64, side=8, whole=True) + np.float32([0, 0, 1, 1]) for _ in range(2))
    b = np.where(np.asarray(jaxdet.iou(a, b))[:, None] > 0, b, a)  # Boxes that only touch have no one gradient.
    values, (slopes, _) = iou_and_slopes(*(RotatedBoxes.from_upright(own).array for own in (a, b)))
    close(values, jaxdet.iou(a, b))
    close(jaxdet.iou(a, RotatedBoxes.from_upright(b)), values)
    centre, sides = slopes[:, :2] / 2, slopes[:, 2:4]
    close(np.c_[centre - sides, centre + sides], jax.vmap(jax.grad(jaxdet.iou))(a, b))


def test_the_matrix_has_every_pair_and_nan_stays_nan():
    a, b = random_rotated(np.random.default_rng(0), 2, 5, side=16)
    close(jaxdet.iou_matrix(RotatedBoxes(a), RotatedBoxes(b)), [[reference.iou(p, q) for q in b] for p in a])
    assert np.isnan(jaxdet.iou_matrix(RotatedBoxes(np.where(np.eye(5), np.nan, a)), RotatedBoxes(b))).all()


def test_corners_and_the_enclosing_box_by_hand():
    box = RotatedBoxes([10, 20, 4, 2, math.pi / 2])
    close(box.corners, [[11, 18], [11, 22], [9, 22], [9, 18]])
    close(box.enclosing, [9, 18, 11, 22])
    close(RotatedBoxes.from_corners([[0, 0], [3, 3], [1, 1], [2, 2]]).array, [1.5, 1.5, 18**0.5, 0, math.pi / 4])
    assert RotatedBoxes.from_corners(np.ones((4, 2))).array.tolist() == [1, 1, 0, 0, 0]


@given(rngs)
def test_the_rectangle_round_four_points_holds_them_and_none_is_smaller(rng):
    points = rng.uniform(0, 20, (8, 4, 2))
    boxes = RotatedBoxes.from_corners(points)
    assert boxes.dtype == np.float64
    for own, box in zip(points, boxes.array, strict=True):
        assert (abs((own - box[:2]) @ reference.turn(box[4])) <= box[2:4] / 2 + 1e-9).all()
        assert (
            box[2] * box[3]
            <= min(np.ptp(own @ reference.turn(a), axis=0).prod() for a in np.arange(0, 1.6, 0.02)) + 1e-9
        )
    again = RotatedBoxes.from_corners(jnp.asarray(boxes.corners[:, rng.permutation(4)]))
    close(again.corners.mean(1), boxes.array[:, :2])
    close(again.array[:, 2:4], boxes.array[:, 2:4], 1e-4)


@given(rngs)
def test_a_mapped_box_is_the_smallest_round_its_mapped_corners(rng):
    boxes, matrix, offset = (
        RotatedBoxes(np.float64(random_rotated(rng, 8))),
        rng.normal(size=(2, 2)),
        rng.normal(size=2),
    )
    expected = RotatedBoxes.from_corners(boxes.corners @ matrix.T + offset)
    close(boxes.mapped(matrix, offset).long_edge().array, expected.array)
    close(jaxdet.scale_boxes(boxes, (3, 2)).array, boxes.mapped(np.diag([2, 3]), np.zeros(2)).array, 1e-4)


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_a_convention_keeps_the_box_and_its_own_range(convention):
    boxes = RotatedBoxes(np.float64(random_rotated(np.random.default_rng(0), 24)))
    written = boxes.to_convention(convention)
    close(RotatedBoxes.from_convention(written, convention).long_edge().array, boxes.long_edge().array)
    ranges = {
        "opencv": (-90, 0),
        "mmrotate-oc": (-1.571, 0),
        "mmrotate-le90": (-1.571, 1.571),
        "mmrotate-le135": (-0.786, 2.357),
    }
    low, high = ranges.get(convention, (-720, 720))
    assert ((low <= written[:, 4]) & (written[:, 4] < high)).all()
    assert (written[:, 2] >= written[:, 3]).all() == ("-le" in convention)


@pytest.mark.parametrize("sides", [(4, 2), (2, 4), (3, 3)])
def test_a_box_at_a_round_angle_has_one_long_edge_form(sides):
    boxes = RotatedBoxes.of(*np.float32([0, 0, *sides]), np.radians(np.arange(-360, 361, 45, dtype=np.float32)))
    close(swapped(boxes).long_edge().array, boxes.long_edge().array)


@pytest.mark.peer
def test_the_conventions_are_the_peers():
    import cv2
    import torch
    from torchvision.ops import box_convert
    from ultralytics.utils.ops import xyxyxyxy2xywhr

    boxes = RotatedBoxes(random_rotated(np.random.default_rng(0), 50))
    for convention, theirs in ("torchvision", "cxcywhr"), ("torchvision-xywhr", "xywhr"):
        close(
            box_convert(torch.tensor(boxes.to_convention(convention)), theirs, "xyxyxyxy"),
            boxes.corners.reshape(-1, 8),
            1e-4,
        )
    rectangles = [[*centre, *sides, angle] for centre, sides, angle in map(cv2.minAreaRect, boxes.corners)]
    close(boxes.to_convention("opencv"), rectangles, 1e-3)
    close(boxes.to_convention("mmrotate-le135"), xyxyxyxy2xywhr(boxes.corners), 1e-3)


def test_they_are_indexed_as_upright_boxes_are():
    boxes = RotatedBoxes(random_rotated(np.random.default_rng(0), 5, 5))
    for index in 0, (0, 1), np.eye(5, dtype=bool), np.s_[..., None, :], np.s_[:, 1:3]:
        assert (boxes[index].array == boxes.array[index]).all()
    assert len(list(boxes)) == 5
    for index in np.s_[..., 0], np.s_[:, :, :2], np.s_[0, 0, 0]:
        with pytest.raises(ValueError, match="expected upright boxes"):
            boxes[index]


def test_wrong_input_is_named():
    box = RotatedBoxes([0, 0, 2, 2, 0])
    for call, message in {
        lambda: jaxdet.iou(box.array, box): r"a: expected shape \[..., 4\], got \(5,\)",
        lambda: jaxdet.iou(box, RotatedBoxes(np.zeros(4))): r"b: expected shape \[..., 5\], got \(4,\)",
        lambda: jaxdet.nms(box[None], np.zeros(2)): "scores: expected shape .* with N = 1 as in boxes",
        lambda: jaxdet.ciou(box, box): "a: expected upright boxes",
        lambda: RotatedBoxes.from_corners(np.zeros(8)): r"points: expected shape \[..., 4, 2\]",
        lambda: box.to_convention("xywhr"): "convention: expected one of",
        lambda: jaxdet.GroundTruth.from_lists(
            [box[None], [[0, 0, 1, 1]]], [[0], [0]]
        ): r"boxes\[1\]: expected RotatedBoxes",
        lambda: jaxdet.GroundTruth.from_lists([RotatedBoxes([[0, 0, -1, 1, 0]])], [[0]]): "w and h from 0 up",
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
