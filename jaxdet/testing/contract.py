"""The ten points of docs/contract.md, a check each. A check raises `AssertionError` with what it found."""

import dataclasses
import inspect
import math
import re
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import export
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from jaxdet._arrays.batching import regrouped
from jaxdet._arrays.platform import tuned_for
from jaxdet.matchers.assignment import Assignment, Matcher
from jaxdet.matchers.max_iou import MaxIoUMatcher
from jaxdet.supervision.loss import Loss
from jaxdet.supervision.supervise import LEAST_QUALITY
from jaxdet.testing.scene import BATCH, CLASSES, RAW, Scene
from jaxdet.testing.subject import Subject, assert_finite, assert_same


def transforms(subject: Subject) -> None:
    """1. It works under `jit`, `grad`, `jvp` and `scan`, and never calls the host. (`vmap` is in `batching`.)"""
    scene, (_, gradient) = subject.scene, subject.expected
    direction = _direction(scene)

    def slope(_: None, tangent: Any) -> tuple[None, Any]:
        return None, jax.jvp(lambda at: subject.observe(scene.replace(**at))[0], (scene.predictions,), (tangent,))[1]

    program = jax.jit(lambda tangents: jax.lax.scan(slope, None, tangents)[1][0])
    lowered = program.lower(tangents := jax.tree.map(lambda leaf: leaf[None], direction))
    assert "callback" not in lowered.as_text(), "it calls the host"
    assert_same(lowered.compile()(tangents), np.float32(_dot(gradient, direction)), "jvp against grad", 1e-3)


def batching(subject: Subject) -> None:
    """2. A batch gives the results of its images alone, and it may have any number of axes."""
    scene, ((_, view), _) = subject.scene, subject.expected
    alone = jax.jit(jax.vmap(lambda scene: subject.observe(scene)[1], in_axes=(_per_field(scene, 0, None),)))(scene)
    assert_same(alone, view, "images alone against the batch")
    folded = _on_batch(lambda leaf: leaf.reshape(2, BATCH // 2, *leaf.shape[1:]), scene)
    shapes = [leaf.shape for leaf in jax.tree.leaves(jax.eval_shape(subject.observe, folded)[1])]
    assert shapes == [(2, BATCH // 2, *leaf.shape[1:]) for leaf in jax.tree.leaves(view)], f"two batch axes: {shapes}"


def padding(subject: Subject) -> None:
    """3. Neither what lies under a mask nor how much changes a value or a gradient, and no input is too empty."""
    scene = subject.scene
    for value in np.nan, np.inf, -1:
        assert_same(subject.run(scene.poisoned(value, candidates=subject.masks)), subject.expected, f"{value} padding")
    assert_same(subject.run(scene.spaced().poisoned(np.nan, candidates=False)), subject.expected, "more padding")
    nothing = scene.truth.replace(mask=np.zeros_like(scene.truth.mask))
    assert_finite(subject.run(scene.replace(truth=nothing)), "no objects")
    assert_finite(subject.run(scene.replace(mask=np.zeros_like(scene.mask))), "all candidates masked")
    assert_finite(subject.run(Scene.random(subject.grids, slots=0)), "M = 0")
    assert_finite(subject.run(Scene.random(((0, 0),) * len(subject.grids))), "N = 0")


def gradients(subject: Subject) -> None:
    """4. Gradients are finite on awkward input, agree with finite differences, and do not pass through matching."""
    for seed in range(8):
        assert_finite(subject.run(subject.scene.awkward(seed)), "awkward input")
    if subject.returns is Assignment and not subject.relaxed:
        assert not any(leaf.any() for leaf in subject.expected[1].values()), "a gradient passes through the matching"
    elif subject.smooth:
        smooth = subject if subject.smooth is True else dataclasses.replace(subject, call=subject.smooth)
        with jax.enable_x64():
            scene, step = subject.scene.astype(np.float64), 1e-6
            at, direction = scene.predictions, _direction(scene)
            moved = (jax.tree.map(lambda a, b, by=by: a + by * b, at, direction) for by in (step, -step))
            after, before = (float(smooth.run(scene.replace(**changed))[0][0]) for changed in moved)
            slope = _dot(smooth.run(scene)[1], direction)
        assert_same(slope, np.float64(after - before) / (2 * step), "gradient against finite differences", 1e-5)


def dtypes(subject: Subject) -> None:
    """5. Results are float32, or float64 for such input, under `jax_enable_x64` and strict promotion too."""
    for x64, given in (False, jnp.bfloat16), (True, np.float32), (True, np.float64):
        wanted = "float64" if given is np.float64 and subject.widens else "float32"
        scene = subject.scene.astype(given)
        scene = scene.replace(images=scene.images.astype(wanted))  # Pixels and features keep their own type.
        with jax.enable_x64(x64), jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
            result = jax.eval_shape(subject.call, scene)
        found = {leaf.dtype.name for leaf in jax.tree.leaves(result) if not leaf.weak_type}
        assert found <= {wanted, "int32", "bool"}, f"{np.dtype(given)} input, x64 {x64}: got {sorted(found)}"


def accounting(subject: Subject) -> None:
    """6. Crowds, padding and objects with no area are never targets, and every object left out is counted."""
    if subject.returns not in (Loss, Assignment):
        return
    truth = subject.scene.truth
    boxes = truth.boxes.copy()
    boxes[1, 0, 2] = boxes[1, 0, 0]
    view = jax.device_get(subject.run(subject.scene.replace(truth=truth.replace(boxes=boxes)))[0][1])
    assignment = view.get("assignment", view)
    positive, target = assignment["positive"], assignment["target"]
    assert positive.any(), "it finds no positive in an ordinary scene"
    assert (np.asarray(target.learnable) == positive).all(), "a target is padding, a crowd, or has no area"
    assert not (positive & assignment["negative"]).any(), "a candidate is both positive and negative"
    assert ((assignment["quality"] >= 0) & (assignment["quality"] <= positive)).all(), "quality is outside 0..positive"
    if subject.masks:
        mask = subject.scene.mask.repeat(positive.shape[1] // subject.scene.mask.shape[1], axis=1)
        assert not ((positive | assignment["negative"]) & ~mask).any(), "it uses a masked candidate"
    if subject.returns is Loss:
        teaches = assignment["quality"] >= LEAST_QUALITY
        learnt = [len(np.unique(own[mask], axis=0)) for own, mask in zip(target.boxes, teaches, strict=True)]
        objects = truth.countable.sum(1)
        counts = view["objects"], view["positives"], view["unmatched"]
        np.testing.assert_array_equal(counts, (objects, positive.sum(1), objects - learnt), "counts")


def errors(subject: Subject) -> None:
    """7. Wrong shapes and types are named at trace time. NaN reaches a loss's total, and never wins a match."""
    scene, truth, refusals = subject.scene, subject.scene.truth, 0
    for wrong in (
        scene.astype(np.complex64).replace(key=scene.key.astype(np.float32)),
        scene.replace(boxes=scene.boxes[..., :3], truth=truth.replace(boxes=truth.boxes[..., :3])),
        scene.replace(mask=scene.mask.astype(np.int32), truth=truth.replace(labels=truth.labels.astype(np.float32))),
    ):
        try:
            jax.eval_shape(subject.call, wrong)
        except ValueError as error:
            assert re.match(r".+: expected .+, got .+", str(error)), f"unclear error: {error}"  # noqa: PT017
            refusals += 1
    assert refusals, "it refuses no wrong input"

    unknown = jax.tree.map(lambda leaf: leaf * np.nan, {"anchors": scene.anchors, **scene.predictions})
    (_, view), _ = subject.run(scene.replace(**unknown))
    if subject.returns is Assignment:
        assert not view["positive"].any(), "a NaN candidate is a positive"
    if subject.returns is Loss:
        for label in (-1, CLASSES) if subject.classes else (-1,):
            labels = truth.labels.copy()
            labels[0, 0] = label
            assert np.isnan(subject.run(scene.replace(truth=truth.replace(labels=labels)))[0][0]), f"label {label}"
        for name in "boxes", "scores", "raw":
            for channel in np.flatnonzero(subject.expected[1][name].any((0, 1))):
                for candidate in np.flatnonzero(scene.mask[0]):
                    values = getattr(scene, name).copy()
                    values[0, candidate, channel] = np.nan
                    total = subject.run(scene.replace(**{name: values}))[0][0]
                    assert np.isnan(total), f"a NaN in {name}[0, {candidate}, {channel}] does not reach the total"


def ties(subject: Subject) -> None:
    """8. Of two equal objects the earlier is served first, and the other platform's schedule changes nothing."""
    scene, truth = subject.scene, subject.scene.truth
    with tuned_for("gpu" if jax.default_backend() == "cpu" else "cpu"):
        assert_same(subject.run(scene), subject.expected, "the other schedule")
    if subject.returns is Assignment and not subject.solves:
        twins = jax.tree.map(lambda leaf: leaf[:, :1].repeat(leaf.shape[1], 1), truth)
        counts = jax.jit(lambda scene: subject.call(scene).counts(scene.truth))(scene.replace(truth=twins))
        assert (np.diff(counts) <= 0).all(), f"equal objects got {counts.tolist()} positives"


def sharding(subject: Subject) -> None:
    """9. Sharded input gives the same values and gradients, and it lowers for GPU and TPU with a symbolic batch."""
    scene, size = subject.scene, math.gcd(BATCH, jax.device_count())
    specs = _per_field(scene, P("data"), P())
    for kind in AxisType.Auto, AxisType.Explicit:
        mesh = jax.make_mesh((size,), ("data",), axis_types=(kind,))
        placed = jax.device_put(scene, jax.tree.map(lambda spec, mesh=mesh: NamedSharding(mesh, spec), specs))
        with jax.set_mesh(mesh):
            program = jax.jit(subject.differentiate).lower(placed).compile()
            assert_same(program(placed), subject.expected, f"{kind.name} mesh axes")
    _assert_no_traffic(program)

    manual = jax.shard_map(lambda scene: subject.observe(scene, "data"), in_specs=(specs,), out_specs=(P(), P("data")))
    with jax.set_mesh(mesh):
        program = jax.jit(lambda scene: subject.differentiate(scene, manual)).lower(placed).compile()
        assert_same(program(placed), subject.expected, "shard_map")
        _assert_no_traffic(program)
        jax.eval_shape(jax.vmap(subject.call, in_axes=(_per_field(scene, 0, None),)), placed)

    (batch,) = export.symbolic_shape("batch")
    symbolic = _on_batch(lambda leaf: jax.ShapeDtypeStruct((batch, *leaf.shape[1:]), leaf.dtype), scene)
    export.export(jax.jit(subject.call), platforms=("cuda", "tpu"))(symbolic)


def weights(subject: Subject) -> None:
    """10. An image of weight k counts as k copies, and each class's weight scales a share of the loss."""
    if not subject.weighted:
        return
    scene = subject.scene

    def total(scene: Scene, **changes: Any) -> np.ndarray:
        return np.asarray(subject.run(scene.replace(**changes))[0][0])

    ones = {name: np.ones_like(getattr(scene, name)) for name in ("class_weights", "image_weights")}
    plain = jax.jit(subject.observe)(scene.replace(class_weights=None, image_weights=None))[0]
    assert_same(total(scene, **ones), plain, "weights of 1 against none")

    copies = _on_batch(lambda leaf: leaf[[0, 0, 0, 3]], scene)
    spoilt = scene.replace(mask=scene.mask & np.array([[1], [0], [0], [1]], bool)).poisoned(np.nan, candidates=True)
    value, gradient = subject.run(spoilt.replace(mask=scene.mask, image_weights=np.array([3, 0, 0, 1], np.float32)))
    assert_same(value[0], total(copies, image_weights=ones["image_weights"]), "image weights against copies")
    assert not any(leaf[1:3].any() for leaf in gradient.values()), "an image of weight 0 has a gradient"

    def sums(class_weights: np.ndarray) -> np.ndarray:
        parts = subject.run(scene.replace(class_weights=np.float32(class_weights)))[0][1]["parts"]
        return np.array([own.sum() for own, _ in parts.values()])

    base = sums(0 * scene.class_weights)
    shares = [sums(scene.class_weights * row) - base for row in np.eye(CLASSES)]
    assert all(share.any() for share in shares[: CLASSES if subject.classes else 1]), "a class's weight has no effect"
    assert_same(sums(2 * scene.class_weights), base + 2 * sum(shares), "twice the class weights", 1e-4)


CHECKS: tuple[Callable[[Subject], None], ...] = (
    transforms,
    batching,
    padding,
    gradients,
    dtypes,
    accounting,
    errors,
    ties,
    sharding,
    weights,
)


def check_contract(subject: Subject) -> None:
    """Run all ten checks."""
    for check in CHECKS:
        check(subject)


def check_matcher(matcher: Matcher, **options: Any) -> None:
    """Run all ten checks on a matcher. `options` are those of `Subject`."""
    check_contract(Subject("matcher", lambda scene: matcher(scene.candidates, scene.truth), **options))


def check_loss(
    loss: Callable[..., Loss], *rows: tuple[int, ...], shapes: bool = False, rotated: bool = False, **options: Any
) -> None:
    """Run all ten checks on a loss, with 3 classes.

    Args:
        loss: takes a head's arrays first. By name it is then given `truth`, `mask`, `class_weights`, `image_weights`,
            and whichever it takes of `anchors`, `image_size`, `key`, `rois` and `assignment`.
        rows: the shape of one candidate's row in each of those arrays, such as `(3,), (4,)` for logits and deltas.
        shapes: whether the truth has `instance_masks`, and 2 `keypoints` for each object.
        rotated: whether its boxes are rotated instead.
        options: those of `Subject`. Finite differences are left out unless you pass `smooth=True`, since they disagree
            with any loss that holds a target constant.
    """
    ends, names = np.cumsum([math.prod(shape) for shape in rows]), inspect.signature(loss).parameters
    if not rows or ends[-1] > RAW:
        raise ValueError(f"rows: expected shapes of 1 to {RAW} numbers in all, got {rows}")

    def call(scene: Scene) -> Loss:
        parts = zip(jnp.split(scene.raw, ends, axis=-1), rows, strict=False)
        heads = (regrouped(part, 1, *shape) for part, shape in parts)
        given = {
            "anchors": scene.anchors,
            "image_size": scene.image_size,
            "key": scene.key,
            "rois": scene.anchors.boxes,
        }
        if "assignment" in names:
            given["assignment"] = MaxIoUMatcher(0.3, 0.2)(scene.candidates, scene.truth)
        truth = scene.rotated_truth if rotated else scene.shaped_truth if shapes else scene.truth
        return loss(*heads, truth=truth, **scene.weights, **{name: given[name] for name in given if name in names})

    check_contract(Subject("loss", call, **{"smooth": False, "weighted": True, **options}))


def _assert_no_traffic(program: Any) -> None:
    """Devices may add up scalars, outside loops, and exchange nothing else."""
    for line in program.as_text().splitlines():
        if found := re.search(
            r"= (.*?) (all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter)\S*\(", line
        ):
            scalar_sum = found[2] == "all-reduce" and not re.search(r"\[\d", found[1]) and "while" not in line
            assert scalar_sum, f"devices exchange data: {line.strip()[:300]}"


def _on_batch(function: Callable[[Any], Any], scene: Scene) -> Scene:
    return jax.tree.map(function, scene.replace(anchors=None)).replace(anchors=scene.anchors)


def _per_field(scene: Scene, batched: Any, shared: Any) -> Scene:
    return Scene(**{name: shared if name == "anchors" else batched for name in vars(scene)})


def _direction(scene: Scene) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(1)
    return {name: rng.normal(size=leaf.shape).astype(leaf.dtype) for name, leaf in scene.predictions.items()}


def _dot(a: dict[str, Any], b: dict[str, Any]) -> np.float64:
    return np.sum([np.vdot(np.float64(a[name]), b[name]) for name in a])
