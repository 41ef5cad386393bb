"""Decisions on the accelerator's schedule, with a GPU's arithmetic: an inexact division, and values computed twice."""

import itertools
from contextlib import contextmanager

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src.lax import lax as operations

import jaxdet as jd
from jaxdet._arrays.numerics import exact_divide
from jaxdet._cpu.selection import argmax, is_largest
from jaxdet.matchers import max_iou
from tests.helpers import chosen, one_image, targets

pytestmark = [
    pytest.mark.xdist_group("rounding"),
    pytest.mark.skipif(jax.default_backend() != "cpu", reason="it adds a GPU's errors to a CPU's exact results"),
]

SIDES = np.arange(1, 101, dtype=np.float32)
# Pairs whose IoU is exactly a half, with 100 different unions. No two pairs touch.
WHOLES = np.stack([0 * SIDES, 4 * SIDES, SIDES, 4 * SIDES + 2], -1)
HALVES = WHOLES - np.float32([0, 0, 0, 1])


def nudged(values, ulps):
    """Floats moved away from zero. Zero, infinities and integers stay."""
    if not jnp.issubdtype(values.dtype, jnp.floating):
        return values
    moved = (values.view(f"int{8 * values.dtype.itemsize}") + ulps).view(values.dtype)
    return jnp.where(jnp.isfinite(values) & (values != 0), moved, values)


@contextmanager
def replaced(operation, inexact):
    """JAX has no public hook for this, so each class's first test shows that it took hold."""
    with pytest.MonkeyPatch.context() as patch, jd.tuned_for("gpu"):
        patch.setattr(operations, operation, inexact)
        jax.clear_caches()
        yield
    jax.clear_caches()


@pytest.fixture(scope="class", params=[-1, 1])
def ulps(request):
    return request.param


@pytest.fixture(scope="class")
def inexact_division(ulps):
    """A GPU multiplies by a reciprocal, so only a quotient by a power of two is sure to be right."""

    def divide(a, b):
        quotient = jax.lax.div(a, b)
        if not jnp.issubdtype(quotient.dtype, jnp.floating):
            return quotient
        return jnp.where(abs(jnp.frexp(b)[0]) == 0.5, quotient, nudged(quotient, ulps))

    with replaced("div", divide):
        yield


@pytest.fixture(scope="class")
def inexact_maximum(ulps):
    """The reduction sees its own copy of the values, rounded another way."""

    def maximum(values, *args, **kwargs):
        return jax.lax.reduce_max(nudged(values, ulps), *args, **kwargs)

    with replaced("reduce_max", maximum):
        yield


@pytest.mark.usefixtures("inexact_division")
class TestDivision:
    def test_a_plain_quotient_is_off(self, ulps):
        assert jnp.float32(21) / 7 == np.nextafter(np.float32(3), np.float32(3 + ulps))

    def test_exact_divide_is_correctly_rounded(self):
        whole = np.float32(np.indices((300, 300)).reshape(2, -1) + 1)
        any_size = np.float32(np.exp(np.random.default_rng(0).uniform(-20, 20, (2, 10_000))))
        a, b = np.concatenate([whole, any_size], 1)
        np.testing.assert_array_equal(jax.jit(exact_divide)(a, b), a / b)

    @pytest.mark.parametrize("bins", [3, 7])
    def test_roi_pools_bins_keep_their_edges(self, bins):
        """The two channels find each bin's last row and its first. torchvision's edges come from a float32 step."""
        rows, boxes = np.arange(110, dtype=np.float32), np.outer(SIDES - 1, [0, 0, 0, 1])
        crops = jd.roi_pool(np.stack([rows, -rows], -1)[:, None], boxes, output_size=(bins, 1))[:, :, 0]
        borders = np.outer(SIDES / np.float32(bins), np.arange(bins + 1, dtype=np.float32))
        np.testing.assert_array_equal(crops[..., 0], np.ceil(borders[:, 1:]) - 1)
        np.testing.assert_array_equal(-crops[..., 1], np.floor(borders[:, :-1]))

    def test_a_half_reaches_the_max_iou_matchers_thresholds(self):
        candidates, truth = jd.Candidates(boxes=HALVES), one_image(WHOLES)
        assert targets(jd.MaxIoUMatcher(0.5, 0.5, rescue=False)(candidates, truth)) == list(range(100))
        assert targets(jd.MaxIoUMatcher(0.6, 0.5, rescue=False)(candidates, truth)) == [None] * 100

    def test_a_half_reaches_the_bipartite_matchers_threshold(self):
        assignment = jd.BipartiteMatcher(0.5)(jd.Candidates(boxes=np.r_[WHOLES, HALVES]), one_image(WHOLES))
        assert targets(assignment) == 2 * list(range(100))

    def test_a_half_does_not_pass_the_prior_matchers_threshold(self):
        anchors = jd.prior_anchors((400, 400), [40], [[(8, 8)]])
        assignment = jd.PriorMatcher(0.5)(jd.Candidates(anchors=anchors, boxes=HALVES), one_image(WHOLES))
        assert None not in targets(assignment)

    def test_a_box_half_inside_a_crowd_is_a_negative(self):
        assignment = jd.MaxIoUMatcher()(jd.Candidates(boxes=WHOLES), one_image(HALVES, crowd=[True] * 100))
        assert targets(assignment) == ["-"] * 100

    def test_a_half_does_not_suppress(self):
        boxes, scores = np.r_[WHOLES, HALVES], np.linspace(0.9, 0.1, 200, dtype=np.float32)
        for threshold, kept in (0.5, 200), (np.nextafter(np.float32(0.5), np.float32(0)), 100):
            assert chosen(jd.nms(boxes, scores, iou_threshold=threshold, max_outputs=200)) == list(range(kept))
            found = jd.postprocess(boxes, scores[:, None], iou_threshold=threshold, max_detections=200)
            assert found.mask.sum() == kept

    def test_a_centre_on_a_border_is_in_the_later_cell(self):
        anchors, size = jd.grid_cells((7, 700), (1, 100)), (7, 700)
        truth = one_image([[7 * i - 1, 0, 7 * i + 1, 7] for i in range(1, 100)])
        assignment = jd.GridMatcher()(jd.Candidates(anchors=anchors, boxes=anchors.boxes, image_size=size), truth)
        assert targets(assignment) == ["-", *range(99)]

    @pytest.mark.parametrize("stride", [8, 7])
    def test_a_centre_on_a_border_has_its_region_round_the_later_cell(self, stride):
        anchors = jd.point_anchors((stride, 100 * stride), [stride])
        truth = one_image([[stride * i - 1, 0, stride * i + 1, stride] for i in range(1, 100)])
        candidates = jd.Candidates(anchors=anchors, boxes=anchors.boxes, scores=np.full((100, 1), 0.5, np.float32))
        assert targets(jd.SimOTAMatcher(region=1)(candidates, truth)) == ["-", *range(99)]


@pytest.mark.usefixtures("inexact_maximum")
class TestLargest:
    VALUES = np.float32([[0.3, 0.7, 0.1, 0.7, 0.2], [0.9, 0.1, 0.2, 0.3, 0.4]])

    def test_comparing_with_the_maximum_finds_nothing(self):
        assert not (jnp.max(self.VALUES) == self.VALUES).any()

    def test_argmax(self):
        assert argmax(jnp.asarray(self.VALUES)).tolist() == [1, 0]

    @pytest.mark.parametrize(("n", "k"), [(50, 1), (50, 13), (9000, 40)])
    def test_best_k(self, n, k):
        values = np.float32(np.random.default_rng(0).permutation(n) / 7)
        np.testing.assert_array_equal(np.flatnonzero(jd.best_k(values, k)), np.sort(values.argsort()[-k:]))

    def test_is_largest(self, ulps):
        values = jnp.asarray(self.VALUES[1])
        assert is_largest(values, nudged(values, ulps)).tolist() == [True, False, False, False, False]

    def test_the_rescue_of_an_objects_best_candidate(self, ulps, monkeypatch):
        shifts = itertools.cycle([0, ulps])  # Each IoU differs from the one computed before it.
        monkeypatch.setattr(max_iou, "iou", lambda a, b: nudged(jd.iou(a, b), next(shifts)))
        boxes = np.float32([[0, 0, 1, 1], [0, 0, 3, 1], [0, 0, 2, 1]])
        assert targets(jd.MaxIoUMatcher()(jd.Candidates(boxes=boxes), one_image([[0, 0, 11, 1]]))) == ["-", 0, "-"]

    def test_those_that_take_the_best_in_turn(self):
        boxes = np.float32([[0, 0, 1, 1], [0, 0, 3, 1], [20, 0, 22, 1]])
        assignment = jd.BipartiteMatcher()(jd.Candidates(boxes=boxes), one_image([[0, 0, 11, 1]]))
        assert targets(assignment) == ["-", 0, "-"]
        found = jd.soft_nms(boxes, np.float32([0.3, 0.9, 0.6]), max_outputs=3)
        np.testing.assert_array_equal(found.boxes, boxes[[1, 2, 0]])
