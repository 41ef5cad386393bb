"""The sums of `Supervision`, and the loops that only large inputs take."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdet as jd
from jaxdet._cpu import chunks
from jaxdet.supervision import sums
from jaxdet.testing import CHECKS
from tests.helpers import A, B, close, fixed, one_image, random_boxes, random_truth
from tests.subjects import SUBJECTS

N = 70


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes the loops run, with several trips each, on inputs that are quick to check."""
    monkeypatch.setattr(sums, "_SMALL_IMAGE", 0)
    monkeypatch.setattr(sums, "_SMALL_BATCH", 0)
    monkeypatch.setattr(chunks, "_CHUNK", 64)
    monkeypatch.setattr(sums, "_CPU_BLOCK", 0)
    monkeypatch.setattr(sums, "_ACCELERATOR_BLOCK", 0)
    jax.clear_caches()
    yield
    jax.clear_caches()


def matched_with(index, truth, **options):
    shape = np.shape(index)
    candidates = jd.Candidates(
        boxes=np.zeros((*shape, 4)), scores=np.zeros((*shape, 3)), mask=options.pop("mask", None)
    )
    return jd.supervise(fixed(index), candidates, truth, **options)


def test_by_hand():
    matched = matched_with([1, -1, -2, 0], one_image([A, B], [0, 2]), class_weights=[1, 10, 100])
    rows = jnp.array([1.0, 2.0, 4.0, 8.0])
    assert matched.over_positives(lambda target, row: {"a": row, "b": target.weight}, rows) == {"a": 9, "b": 101}
    assert matched.over_negatives(lambda _, row: row, rows) == 2
    assert matched.over_candidates(lambda _, row: row, rows) == 11
    assert matched.over_sample(np.array([False, True, True, True]), lambda _, row: row, rows) == 10
    assert matched.over_positives(lambda target, own: own[target.index], own=jnp.array([3.0, 5.0])) == 8
    assert matched.over_classes(lambda logits, targets: logits + targets, jnp.ones((4, 3))) == 3 * 111 + 101
    close(matched.over_positives(lambda target: target.box[0]), 0.2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.over_positives(lambda _, row: row, jnp.zeros(3)), r"rows: expected .* \(2,\), got \(3,\)"),
        (lambda m: m.over_positives(lambda _, row: row, jnp.zeros((2, 4))), "function: expected it to return numbers"),
        (lambda m: m.over_classes(jd.focal_loss, jnp.zeros((2, 4))), r"logits: expected shape \[..., N, 3\]"),
        (lambda m: m.loss(box=jd.Term(jnp.zeros(2), 1)), "box: expected a Term with a sum for each image"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(matched_with([0, -1], one_image([A])))


def costly(box, row, scale, table):
    """Wide enough for an accelerator to loop, and NaN for a row of zeros."""
    return scale * jnp.sin(jnp.outer(row, table)).sum() / jnp.sqrt((row**2).sum()) * box[2]


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
@pytest.mark.parametrize("method", ["over_positives", "over_negatives"])
@pytest.mark.usefixtures("small_blocks")
def test_loops_against_a_python_loop(platform, method):
    rng = np.random.default_rng(0)
    truth = jd.GroundTruth(random_boxes(rng, 3, 2), np.zeros((3, 2), int), np.ones((3, 2), bool))
    index = np.where(rng.random((3, N)) < [[0.6], [0], [1]], rng.integers(2, size=(3, N)), -1)
    inputs = tuple(np.float32(rng.normal(size=shape)) for shape in [(3, N, 2), (), (3, 60)])
    chosen = index >= 0 if method == "over_positives" else index < 0
    inputs[0][~chosen] = 0

    def ours(rows, scale, tables):
        def term(target, row, table):
            return costly(target.box + 1, row, scale, table)

        return (getattr(matched_with(index, truth), method)(term, rows, table=tables) * np.arange(1, 4)).sum()

    def by_image(rows, scale, tables):
        total = 0
        for image, own in enumerate(chosen):
            boxes = truth.boxes[image, index[image, own]] * (method == "over_positives") + 1
            terms = jax.vmap(costly, (0, 0, None, None))(boxes, rows[image, own], scale, tables[image])
            total += (image + 1) * terms.sum()
        return total

    for moving in (0,), (0, 1, 2):
        with jd.tuned_for(platform):
            found = jax.jit(jax.value_and_grad(ours, moving))(*inputs)
        for got, wanted in zip(
            *map(jax.tree.leaves, (found, jax.jit(jax.value_and_grad(by_image, moving))(*inputs))), strict=True
        ):
            np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-4 * abs(wanted).max())


@pytest.mark.thorough
@pytest.mark.usefixtures("small_blocks")
def test_loops_under_vmap_and_with_second_derivatives_and_bfloat16():
    rng, anchors = np.random.default_rng(0), jd.point_anchors((40, 56), [8])
    truth, (x, direction) = random_truth(rng, 2, side=40), np.float32(rng.normal(size=(2, 2, 35, 7)))

    def loss(x, truth):
        return jd.retinanet_loss(x[..., :3], x[..., 3:], anchors, truth, normalize_per_image=True).total

    gradient = jax.jit(jax.grad(loss))(x, truth)
    close(jax.jit(jax.grad(lambda x: jax.vmap(loss)(x, truth).mean()))(x), gradient)
    close(np.float32(jax.jit(jax.grad(loss))(jnp.bfloat16(x), truth)), gradient, 0.02)
    backwards = jax.jit(jax.grad(lambda x: jnp.vdot(jax.grad(loss)(x, truth), direction)))(x)
    step = 1e-3 * direction
    difference = (jax.jit(jax.grad(loss))(x + step, truth) - jax.jit(jax.grad(loss))(x - step, truth)) / 2e-3
    assert np.isclose(backwards, difference, atol=2e-3).mean() > 0.99  # But for kinks.


@pytest.mark.thorough
@pytest.mark.xdist_group("loops")
@pytest.mark.timeout(300)
@pytest.mark.parametrize("name", ["supervise", pytest.param("ssd_loss", marks=pytest.mark.exhaustive)])
@pytest.mark.usefixtures("small_blocks")
def test_the_loops_keep_the_contract(name):
    subject = dataclasses.replace(next(subject for subject in SUBJECTS if subject.name == name))
    for check in CHECKS:
        check(subject)


def test_a_closed_over_batch_is_refused():
    rng = np.random.default_rng(0)
    matched = matched_with([[1, -1, 0], [0, 0, -1]], random_truth(rng, 2, slots=5))
    for per_row in jnp.ones((2, 5, 3)), jnp.ones((2, 3)):
        with pytest.raises(ValueError, match="close over no batched array"):
            matched.over_positives(lambda target, own=per_row: own[target.index].sum())
