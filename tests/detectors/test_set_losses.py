"""Deformable DETR, RT-DETR, D-FINE, DEIM and RF-DETR."""

import math
from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given, settings

import jaxdet
from experiments.benchmarks.cases import sets
from experiments.benchmarks.inputs import Load
from tests.helpers import close, fixed, one_image, random_truth, rngs, same_loss, targets
from tests.reference import sets as reference
from tests.reference.losses import sigmoid

LOG2, WHOLE, SIZE = math.log(2), one_image([[0, 0, 8, 8]]), {"image_size": (8, 8)}
HALF = np.float32([[0.5, 0.5, 1, 0.5], [0.1, 0.1, 0.1, 0.1]])  # The first has an IoU of 0.5, and an L1 error of 0.5.
COSTS = jaxdet.FocalCost(), jaxdet.L1Cost(), jaxdet.GIoUCost()
BY_HAND = {  # The class term of a match and a negative, both at p = 1/2, in units of log 2.
    "deformable_detr": 2 * (0.25 + 0.75) / 4,
    "rt_detr": 0.5 + 0.75 / 4,
    "deim": 1 + 0.5**1.5,
    "rf_detr": 1 + 0.25,
}


def thorough_but(*quick):
    return [pytest.param(name, marks=[pytest.mark.thorough] * (name not in quick)) for name in reference.CLASS_LOSSES]


@pytest.mark.parametrize("family", BY_HAND)
def test_by_hand(family):
    loss = getattr(jaxdet, f"{family}_loss")(np.zeros((2, 1)), HALF, WHOLE, **SIZE, matcher=fixed([0, -1]))
    close([loss.terms[name] for name in ("classification", "l1", "giou")], [BY_HAND[family] * LOG2, 2.5, 1])


def test_rf_detr_holds_its_target_and_not_its_weight():
    def total(logits):
        return jaxdet.rf_detr_loss(logits, HALF, WHOLE, **SIZE, matcher=fixed([0, -1])).terms["classification"]

    run = jax.jit(jax.value_and_grad(total))
    close(run(np.zeros((2, 1), np.float32))[1].ravel(), [0.5 - 0.5, LOG2 / 4 + 1 / 8])
    value, gradient = run(np.float32([[-100], [100]]))
    close([value, *gradient.ravel()], [0.01 * 100 + 100, -0.01, 1])


def test_edges_by_hand():
    certain = np.float32(100 * np.eye(5)[[0, 1, 3, 4]])[None]
    edges = jaxdet.Edges(certain, np.float32([[10, 10, 4, 2]]))
    close(jaxdet.convert_boxes(edges.boxes(), "cxcywh", "xyxy"), [[12, 10, 14, 13]])
    close(edges.positions(jaxdet.convert_boxes([[7, 9, 12.5, 99]], "xyxy", "cxcywh")), [[2.5, 2, 2.25, 4]])
    close(jaxdet.Edges(np.zeros((1, 4, 33)), HALF[:1]).shifts(), reference.shifts(33))
    with pytest.raises(ValueError, match="odd number of bins"):
        jaxdet.Edges(np.zeros((1, 4, 32)), HALF[:1]).boxes()


def test_d_fine_by_hand():
    """The student is uniform, and the teacher, once softened, is sure of one bin."""
    teacher = np.broadcast_to(np.float32([0, 0, 500, 0, 0]), (2, 4, 5))
    edges = jaxdet.Edges(teacher, HALF, aux_logits=np.zeros((1, 2, 4, 5)))
    earlier = {"aux_logits": np.zeros((1, 2, 1)), "aux_boxes": HALF[None]}
    loss = partial(jaxdet.d_fine_loss, np.zeros((2, 1)), HALF, WHOLE, **SIZE, **earlier, matcher=fixed([0, -1]))
    terms, names = loss(edges=edges).terms, ("localization", "distillation", "background_distillation")
    close([terms[f"aux0/{name}"] / math.log(5) for name in names], [0.15 * 0.5 * 4, *[1.5 * 25 * 0.5 / 2] * 2])
    close([terms[name] for name in names[1:]], 0)
    with pytest.raises(ValueError, match=r"edges\.aux_logits: expected some of the 1 earlier"):
        loss(edges=edges.replace(aux_logits=None))


@pytest.mark.parametrize("family", thorough_but("d_fine"))
@settings(max_examples=5)
@given(rng=rngs)
def test_against_reference(family, rng):
    """Three layers, of which the second has no distributions."""
    truth, (logits, bins) = (
        random_truth(rng, slots=4),
        (np.float32(rng.normal(0, 2, s)) for s in [(3, 10, 3), (2, 10, 4, 7)]),
    )
    *boxes, references = np.float32(rng.uniform(0.2, 0.6, (4, 10, 4)))
    options, refines = {}, family in ("d_fine", "deim")
    if refines:
        options["edges"] = jaxdet.Edges(bins[1], references, aux_logits=bins[:1])
    if family == "rf_detr":
        options["matcher"] = jaxdet.HungarianMatcher(COSTS, groups=2)
    earlier = {"aux_logits": logits[:2], "aux_boxes": np.array(boxes[:2])}
    loss = getattr(jaxdet, f"{family}_loss")(logits[2], boxes[2], truth, image_size=(32, 40), **earlier, **options)

    layers = loss.component("aux0"), loss.component("aux1"), loss
    matches = [[None if slot == "-" else slot for slot in targets(own.assignment)] for own in layers]
    low, high = np.split(truth.boxes / [40, 32, 40, 32], 2, -1)
    wanted, expected = np.c_[(low + high) / 2, high - low], 0
    for layer, own in enumerate(matches):
        shared = reference.union(matches) if refines else own
        objects, pairs = (max(sum(slot is not None for slot in slots), 1) for slots in (own, shared))
        assert objects == max(truth.mask.sum() * (2 if family == "rf_detr" else 1), 1)
        expected += reference.class_term(family, logits[layer], boxes[layer], own, wanted, truth.labels) / objects
        expected += reference.box_terms(boxes[layer], shared, wanted) / pairs
        if refines and layer != 1:
            teacher = bins[1], sigmoid(logits[2].max(-1))
            fine, distilled = reference.refinement(bins[layer // 2], *teacher, references, boxes[layer], shared, wanted)
            expected += 0.15 * fine / pairs + 1.5 * distilled
    close(loss.total, expected)


def test_partners_add_up_over_micro_batches():
    def loss(sums, counts):
        names = ("a", "b"), ("b", "a")
        terms = {own: jaxdet.Term(s, n, partner=other) for (own, other), s, n in zip(names, sums, counts, strict=True)}
        return jaxdet.Loss.combine(inner=jaxdet.Loss(terms))

    sums, counts = np.float32([[1, 7], [9, 27]]), np.float32([[3, 1], [2, 7]])
    whole = loss(sums, counts)
    close(whole.total, (2 * 8 / 4 + 3 * 36 / 9) / (2 + 3))
    close(
        sum(loss(sums[:, [i]], counts[:, [i]]).with_normalizers(whole.normalizers).total for i in range(2)), whole.total
    )
    with pytest.raises(ValueError, match="a: expected the name of a term beside it"):
        _ = jaxdet.Loss({"a": whole.parts["inner/a"]}).total


@pytest.mark.peer
@pytest.mark.parametrize("name", sets.FAMILIES)
def test_equals_transformers(name):
    """With an empty image, many matches of IoU 0, and extreme logits. The peer's RF-DETR gives NaN from 17 up."""
    (draw, loss, peer, heads), rng = sets.FAMILIES[name], np.random.default_rng(0)
    inputs = list(draw(rng, Load(images=3, classes=5), layers=2, queries=30))
    place = -1 if name == "rf_detr_loss" else -2
    inputs[place] = truth = inputs[place].replace(mask=inputs[place].mask & np.array([[True], [False], [True]]))
    if name != "rf_detr_loss":
        inputs[-1] = sets.their_groups(truth)[0]
    extremes = [-80, 5] if name == "rf_detr_loss" else [-100, 100]
    inputs[0] = np.where(rng.random(inputs[0].shape) < 0.03, rng.choice(extremes, inputs[0].shape), inputs[0]).astype(
        "f"
    )
    corners = jaxdet.detr_decode(inputs[0][:, -1], inputs[1][:, -1], image_size=sets.SIZE)[0]
    assignment = loss(*inputs).assignment
    assert (jaxdet.iou(corners, assignment.gather(truth).boxes) == 0)[assignment.positive].any()
    theirs, *layers_first = peer(*inputs)

    def ours(*outputs):
        return loss(*(own.swapaxes(0, 1) for own in outputs), *inputs[heads:]).total

    same_loss(jax.jit(ours), theirs, *layers_first, tolerance=1e-4)
