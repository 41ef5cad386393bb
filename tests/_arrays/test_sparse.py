"""The shortcuts that only large or crowded inputs take."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxdet as jd
from jaxdet._arrays.platform import scheduled
from jaxdet._arrays.ranking import top_k
from jaxdet._arrays.sparse import map_wanted, on_fewer_rows
from tests.helpers import close, random_boxes

SEEDS = st.integers(0, 2**32 - 1)
best_five = jax.jit(scheduled(lambda keys: top_k(keys, 5)))
doubled = jax.jit(scheduled(lambda values, wanted: map_wanted(lambda row: 2 * row, wanted, 4, values, data=())))


@given(SEEDS, st.sampled_from([1, 3, 2000]), st.sampled_from([0, 0.002, 1]))
def test_top_k_by_tiles_equals_a_stable_sort(seed, levels, eligible):
    rng = np.random.default_rng(seed)
    keys = np.float32(np.where(rng.random(1007) < eligible, rng.integers(levels, size=1007), -np.inf))
    keys[-1] = rng.choice([keys[-1], keys.max(), levels])  # In the remainder.
    np.testing.assert_array_equal(best_five(keys)[1], np.argsort(-keys, kind="stable")[:5])


@given(SEEDS, st.sampled_from([0, 0.3, 1]))
def test_only_wanted_rows_are_replaced(seed, share):
    values, wanted = np.arange(1, 14, dtype=np.float32), np.random.default_rng(seed).random(13) < share
    np.testing.assert_array_equal(doubled(values, wanted), np.where(wanted, 2 * values, 0))


@pytest.mark.parametrize(
    ("platform", "real", "rows"),
    [("cpu", [0, 16], 16), ("cpu", [17], 128), ("gpu", [3, 32], 32), ("gpu", [65, 0], 200)],
)
def test_the_fewest_rows_that_hold_the_wanted_ones_are_used(platform, real, rows):
    def first_and_count(wanted):
        return on_fewer_rows(lambda chosen: (chosen[0], jnp.int32(len(chosen))), wanted)

    with jd.tuned_for(platform):
        first, used = jax.vmap(first_and_count)(np.arange(200)[::-1] < np.array(real)[:, None])
    assert (first.tolist(), used.tolist()) == ([-count % 200 for count in real], [rows] * len(real))


def crowded_scene():
    """Three images with 3, 20 and 65 of 70 slots in use."""
    rng, anchors = np.random.default_rng(0), jd.point_anchors((64, 64), [8])
    mask = rng.permuted(np.arange(70) < [[3], [20], [65]], axis=1)
    boxes = random_boxes(rng, 3, 70, side=64)
    truth = jd.GroundTruth(boxes, rng.integers(3, size=(3, 70)), mask)
    predictions = np.float32(np.asarray(anchors.boxes) + rng.uniform(-3, 3, (3, 64, 4)))
    return jd.Candidates(anchors=anchors, boxes=predictions, scores=np.float32(rng.random((3, 64, 3)))), truth


@pytest.mark.parametrize(
    "matcher", [jd.GridMatcher(), jd.OTAMatcher(3), jd.HungarianMatcher()], ids=lambda m: type(m).__name__
)
@pytest.mark.thorough
def test_blocks_of_objects_give_what_all_at_once_do(matcher):
    results = []
    for platform in "cpu", "gpu":
        with jd.tuned_for(platform):
            results.append(matcher(*crowded_scene()))
    assert (results[0].positive.sum(1) >= np.array([3, 14, 25])).all()
    jax.tree.map(np.testing.assert_array_equal, *results)


def test_a_cost_of_ones_own_sees_every_slot():
    candidates, truth = crowded_scene()
    matrix = jd.HungarianMatcher().cost(candidates, truth)
    own = jd.HungarianMatcher((lambda *_: matrix,))(candidates, truth)
    np.testing.assert_array_equal(own.index, jd.HungarianMatcher()(candidates, truth).index)


def test_yolox_looks_up_the_scores_that_it_shows():
    (candidates, truth), output = crowded_scene(), np.float32(np.random.default_rng(1).normal(size=(3, 64, 8)))

    def from_the_array(candidates, truth):
        return jd.SimOTAMatcher()(candidates.replace(scores=candidates.scores), truth)

    looked_up, read = (
        jd.yolox_loss(output, candidates.anchors, truth, **own) for own in ({}, {"matcher": from_the_array})
    )
    np.testing.assert_array_equal(looked_up.assignment.index, read.assignment.index)
    close(looked_up.total, read.total)


def test_second_derivatives_of_a_dense_loss():
    (candidates, truth), rng = crowded_scene(), np.random.default_rng(1)
    logits, direction = rng.normal(size=(2, 3, 64, 3))
    with jax.enable_x64():
        slope = jax.grad(lambda x: jd.retinanet_loss(x, np.zeros((3, 64, 4)), candidates.anchors, truth).total)
        along = jax.jit(jax.value_and_grad(lambda x: jnp.vdot(slope(x), direction)))
        difference = (along(logits + 1e-6 * direction)[0] - along(logits - 1e-6 * direction)[0]) / 2e-6
        close(np.vdot(along(logits)[1], direction), difference)
