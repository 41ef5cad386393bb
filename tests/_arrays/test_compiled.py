import dataclasses
import gc
import os
import pickle
import subprocess
import sys
import weakref
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import jaxdet
import jaxdet.typing
from tests.helpers import A, B, close, one_image, random_boxes, random_truth


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxdet.iou(np.zeros((2, 3)), A), r"a: expected shape \[..., 4\], got \(2, 3\)"),
        (lambda: jaxdet.iou(np.zeros((2, 4)), np.zeros((3, 4))), r"b: expected .* broadcast with \(2,\), got \(3, 4\)"),
        (lambda: jaxdet.iou(None, A), "a: expected an array"),
        (lambda: jaxdet.nms([A], [1, 2]), r"scores: expected shape \[..., N\] with N = 1 as in boxes, got \(2,\)"),
        (lambda: jaxdet.nms([A], [1], labels=[0.0]), "labels: expected integers, got float32"),
        (lambda: jaxdet.nms([A], [1], mask=[1]), "mask: expected booleans, got int32"),
        (lambda: jaxdet.nms([A], [1], iou_threshold=[0.5]), r"iou_threshold: expected shape \[\], got \(1,\)"),
        (lambda: jaxdet.nms([A], [1], max_outputs=-1), "max_outputs: expected whole numbers of at least 0, got -1"),
        (lambda: jaxdet.Assignment.from_index([0], [True]).gather([7]), r"per_object: expected .* M, got \(\)"),
        (lambda: jaxdet.clip_boxes([A], 64), r"image_size: expected shape \[..., 2\], got \(\)"),
        (lambda: jaxdet.yolo_v1_loss(np.zeros((1, 1, 11)), [A], image_size=(1, 1)), "truth: expected GroundTruth"),
    ],
)
def test_errors_name_argument_expectation_and_fact(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_callable_may_close_over_tracers():
    def total(weight):
        return jaxdet.iou_matrix([A], [B], overlap=lambda a, b: weight * jaxdet.iou(a, b)).sum()

    close(jax.jit(jax.vmap(jax.grad(total)))(jnp.arange(2.0)), [81 / 119] * 2)


def test_a_callable_may_be_a_pytree_or_unhashable():
    @dataclasses.dataclass
    class Scaled:
        weight: np.ndarray

        def __call__(self, a, b):
            return self.weight * jaxdet.iou(a, b)

    partial = jax.tree_util.Partial(lambda f, weight, a, b: weight * f(a, b), jaxdet.iou, 3.0)
    overlaps = Scaled(np.ones(1)), Scaled(np.full(1, 2)), partial
    assert [jaxdet.iou_matrix([A], [A], overlap=overlap).item() for overlap in overlaps] == [1, 2, 3]


@dataclasses.dataclass
class Plain:
    settings: dict

    def __call__(self, a, b):
        return self.settings["weight"] * jaxdet.iou(a, b)


class Bare:
    __init__, __call__ = Plain.__init__, Plain.__call__


@pytest.mark.parametrize("kind", [Plain, Bare])
@pytest.mark.parametrize("wrap", [lambda own: own, lambda own: own.__call__, partial])
def test_a_changed_field_gives_the_new_result(kind, wrap):
    own = kind({"weight": 1.0})
    overlap, results = wrap(own), []
    for change in (
        lambda: None,
        lambda: own.settings.update(weight=2.0),
        lambda: setattr(own, "settings", {"weight": 3}),
    ):
        change()
        results.append(jaxdet.iou_matrix([A], [A], overlap=overlap).item())
    assert results == [1, 2, 3]


def test_a_matcher_that_holds_functions_passes_through_jit_and_pickle():
    candidates = jaxdet.Candidates(anchors=np.float32([A]), boxes=np.float32([B]), scores=np.ones((1, 1), np.float32))
    for matcher in jaxdet.TaskAlignedMatcher(overlap=jaxdet.ciou), jaxdet.TaskAlignedMatcher():
        matcher = pickle.loads(pickle.dumps(matcher))
        quality = jax.jit(lambda matcher: matcher(candidates, one_image([A])).quality)(matcher)
        close(quality, matcher.overlap(B, A))
    own_cost = jaxdet.HungarianMatcher((lambda *_: jnp.zeros((1, 1)), jaxdet.GIoUCost(3.0)))
    assert jax.tree.leaves(own_cost) == [3]
    assert pickle.loads(pickle.dumps(jaxdet.iou)) is jaxdet.iou


@pytest.mark.parametrize("inside_a_matcher", [False, True])
def test_a_program_is_freed_with_its_function(inside_a_matcher):
    def overlap(a, b):
        return jaxdet.iou(a, b)

    options = {"matcher": jaxdet.TaskAlignedMatcher(overlap=overlap)} if inside_a_matcher else {"overlap": overlap}
    jaxdet.yolo_v8_loss([[0]], np.zeros((1, 4, 2)), jaxdet.point_anchors((8, 8), [8]), one_image([A]), **options)
    programs, watched = len(jax.devices()[0].client.live_executables()), weakref.ref(overlap)
    del overlap, options
    gc.collect(), gc.collect()
    assert watched() is None
    assert len(jax.devices()[0].client.live_executables()) < programs


def test_annotations_may_be_text_or_absent():
    @jaxdet.compiled
    def repeated(boxes: "jaxdet.typing.Boxes", times: "int", kind="sum"):
        return getattr(jnp.tile(boxes, times), kind)()

    assert repeated([A], 3, "sum") == 12
    with pytest.raises(ValueError, match="boxes: expected shape"):
        repeated([A[:3]], 3)


def lookalikes(count=200):
    """Dataclasses that differ in their code alone. So many that some meet in a cache, whatever their hashes are."""

    def numbered(number):
        @jax.tree_util.register_dataclass
        @dataclasses.dataclass
        class Numbered:
            value: np.ndarray

            def __call__(self, a, b):
                return self.value * jnp.ones(number)

        return Numbered(np.ones(1, np.float32))

    return [numbered(number) for number in range(count)]


@pytest.mark.parametrize("wrap", [lambda call: call, partial(jax.tree_util.Partial, lambda call, a, b: call(a, b))])
def test_callables_with_like_fields_each_run_their_own_code(wrap):
    calls = [partial(jaxdet.iou_matrix, [A], [A], overlap=wrap(overlap)) for overlap in lookalikes()]
    assert [jax.eval_shape(call).size for call in calls] == list(range(len(calls)))


def test_trees_with_like_fields_each_keep_their_class():
    assignment, trees = jaxdet.Assignment.from_index([0], [True]), lookalikes()
    assert [type(jax.eval_shape(assignment.gather, tree)) for tree in trees] == list(map(type, trees))


def test_a_fixed_assignment_is_a_matcher():
    def total(index):
        fixed = jaxdet.Assignment.from_index(index, jnp.array([True, False]))
        truth = one_image([[0, 0, 1, 1], [0, 0, 0.5, 0.5]])
        return jaxdet.yolo_v1_loss(jnp.zeros((1, 1, 11)), truth, image_size=(1, 1), matcher=lambda *_: fixed).total

    close(jax.jit(jax.vmap(total))(jnp.array([[0, 0], [1, 0]])), [13.5, 6.625])


def test_float64_truth_does_not_widen_a_float32_loss():
    with jax.enable_x64():
        truth = jaxdet.GroundTruth.from_lists([[B]], [[0]])
        assert (
            jaxdet.yolo_v1_loss(np.zeros((1, 1, 11), np.float32), truth, image_size=(3.0, 3.0)).total.dtype
            == np.float32
        )


@pytest.mark.parametrize("spec", [P("a", "b"), P(("a", "b")), P(None, "b"), P("a", None, "b"), P()])
def test_any_explicit_sharding_works_with_no_mesh_in_context(spec, four_devices):
    rng = np.random.default_rng(0)
    boxes, scores = random_boxes(rng, 4, 2, 10), np.float32(rng.random((1, 2, 10)))
    mesh = jax.make_mesh((2, 2), ("a", "b"), devices=four_devices)
    placed = jax.device_put(boxes, NamedSharding(mesh, spec))
    np.testing.assert_array_equal(jaxdet.nms(placed, scores).index, jaxdet.nms(boxes, scores).index)


def test_importing_needs_no_extra_and_changes_no_setting():
    program = """
import sys, jaxdet
assert "jax" not in sys.modules
import jax, optax
before = dict(jax.config.values)
from jaxdet import *
assert dict(jax.config.values) == before
assert not {"equinox", "orbax", "tyro", "rich", "PIL", "matplotlib", "yaml", "defusedxml"} & set(sys.modules)
assert not jax._src.xla_bridge.backends_are_initialized()
"""
    subprocess.run([sys.executable, "-c", program], check=True, env=os.environ)


@pytest.mark.parametrize("spec", [P("data"), P()])
def test_computed_thresholds_work_under_explicit_axes(spec, four_devices):
    def positives(boxes, truth, step):
        def claim(candidates, one):
            overlap = jaxdet.iou(candidates.boxes, one.boxes)
            return overlap > 0.1 * step, overlap

        candidates = jaxdet.Candidates(boxes=boxes)
        ours, theirs = jaxdet.BipartiteMatcher(0.1 * step), partial(jaxdet.Assignment.from_claims, claim)
        return [matcher(candidates, truth).positive for matcher in (ours, theirs)]

    rng = np.random.default_rng(0)
    inputs = random_boxes(rng, 4, 10), random_truth(rng, 4)
    expected = jax.jit(positives)(*inputs, 2)
    with jax.set_mesh(jax.make_mesh((4,), ("data",), devices=four_devices)):
        np.testing.assert_array_equal(jax.jit(positives)(*jax.device_put(inputs, spec), 2), expected)
