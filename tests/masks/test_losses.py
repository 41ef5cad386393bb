"""The mask and keypoint losses: by hand, against their references, and against the benchmark's peers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings

import jaxdet
from experiments.benchmarks import harness
from experiments.benchmarks.cases import keypoints, masks
from experiments.benchmarks.inputs import Load
from experiments.benchmarks.sweeps import loss_cases
from tests.helpers import close, fixed, one_image, random_boxes, rngs
from tests.reference import shapes as reference

BOX, LOG2 = [0, 0, 8, 8], np.log(2)
LEFT = np.array([[1, 0], [1, 0]], bool)
POINTS = jaxdet.point_anchors((8, 16), [8])


def test_yolo_masks_by_hand():
    """The box holds the left half of the map, and the mask half of that."""
    truth = one_image([BOX], instance_masks=[[[True, False, False, False]] * 2])

    def total(coefficients):
        found = {"assignment": fixed([0, -1]), "image_size": (8, 16)}
        return jaxdet.yolo_mask_loss(coefficients, np.float32([[[3], [1], [9], [9]]] * 2), POINTS, truth, **found).total

    value, gradient = jax.value_and_grad(total)(jnp.zeros((2, 1)))
    close(value, 7.5 * LOG2)
    close(gradient, [[7.5 * (-0.5 * 3 + 0.5 * 1) / 2], [0]])


@pytest.mark.parametrize("platform", ["cpu", pytest.param("gpu", marks=pytest.mark.thorough)])
@settings(max_examples=3)
@given(rng=rngs)
def test_yolo_masks_in_strips_equal_the_reference(platform, rng):
    """Three strips, masks of another resolution, and more positives in a strip than one block holds."""
    boxes, index = random_boxes(rng, 2, 3, side=60), rng.integers(-1, 3, (2, 40))
    truth = jaxdet.GroundTruth(
        boxes, np.zeros((2, 3), int), np.ones((2, 3), bool), instance_masks=rng.random((2, 3, 9, 128)) < 0.5
    )
    coefficients, prototypes = rng.normal(size=(2, 40, 2)), rng.normal(size=(2, 48, 64, 2))
    with jaxdet.tuned_for(platform):
        found = {"assignment": fixed(index), "image_size": (60, 100)}
        loss = jaxdet.yolo_mask_loss(coefficients, prototypes, np.zeros((40, 4)), truth, **found)
    expected = [
        sum(
            reference.yolo_mask_sum(
                coefficients[i, n], prototypes[i], boxes[i, own], truth.instance_masks[i, own], (60, 100)
            )
            for n, own in enumerate(index[i])
            if own >= 0
        )
        for i in range(2)
    ]
    close(loss.parts["mask"].sum, expected)


def test_a_yolo_mask_is_cut_to_its_box():
    mask = jaxdet.yolo_mask_decode([[2.0]], np.ones((1, 1, 1)), [[1, 0, 3, 1]], image_size=(1, 4))
    close(mask, np.array([[[0, 1, 1, 0]]]) / (1 + np.exp(-2)))


def test_yolo_pose_by_hand():
    """The second object has no labelled point, and adds only to the divisor."""
    truth = one_image([BOX, [8, 0, 16, 8]], keypoints=[[[4.0, 0, 2], [0, 0, 0]], [[0, 0, 0]] * 2])

    def terms(output):
        loss = jaxdet.yolo_pose_loss(output, POINTS, truth, assignment=fixed([0, 1]))
        return loss.total, loss.terms

    (_, found), gradient = jax.value_and_grad(terms, has_aux=True)(jnp.zeros((2, 2, 3)))
    closeness = np.exp(-16 / (8 * 0.5**2 * 64))
    close([found["keypoints"], found["visibility"]], [12 * (1 - closeness) / 2, LOG2 / 2])
    close(gradient, [[[-6 * closeness * 8 / 128 * 16, 0, -1 / 8], [0, 0, 1 / 8]], np.zeros((2, 3))])
    close(
        jaxdet.yolo_pose_decode(jnp.full((2, 1, 3), 0.25) * jnp.array([1, 1, 0]), POINTS),
        [[[4, 4, 0.5]], [[12, 4, 0.5]]],
    )


def test_mask_rcnn_by_hand():
    truth = one_image([BOX], [1], instance_masks=[LEFT])

    def total(logits):
        return jaxdet.mask_rcnn_loss(
            logits, np.array([BOX] * 2), truth, assignment=fixed([0, -1]), image_size=(8, 8)
        ).total

    value, gradient = jax.value_and_grad(total)(jnp.zeros((2, 2, 2, 2)))
    close(value, LOG2)
    close(gradient[0, ..., 1], (0.5 - LEFT) / 4)
    assert np.count_nonzero(gradient) == 4


def test_keypoint_rcnn_by_hand():
    """One point is on the RoI's far corner, one is outside it, and one is not labelled."""
    truth = one_image([BOX], keypoints=[[[8.0, 8, 1], [9, 1, 2], [0, 0, 0]]])

    def total(logits):
        return jaxdet.keypoint_rcnn_loss(logits, np.array([BOX]), truth, assignment=fixed([0])).total

    value, gradient = jax.value_and_grad(total)(jnp.zeros((1, 2, 2, 3)))
    close(value, 2 * LOG2)
    close(gradient[0, ..., 0], [[0.25, 0.25], [0.25, -0.75]])
    assert not gradient[..., 1:].any()


def test_a_heatmaps_peak_is_found_within_its_cell():
    y, x = np.indices((6, 8)) + 0.5
    logits = -((x - 5.2) ** 2 + (y - 1.9) ** 2)[None, ..., None]
    close(
        jaxdet.keypoint_rcnn_decode(logits, [[10, 20, 26, 26]])[0, 0],
        [20.4, 21.9, jax.nn.softmax(logits.ravel()).max()],
    )


@pytest.mark.peer
def test_decoded_keypoints_lie_near_torchvisions():
    """It rounds to a pixel, and its bicubic curve moves a peak by a small part of a cell."""
    import torch
    from torchvision.models.detection.roi_heads import heatmaps_to_keypoints

    rng, (y, x) = np.random.default_rng(0), np.indices((56, 56))[..., None]
    peaks, boxes = rng.uniform(2, 54, (2, 5, 1, 1, 3)), random_boxes(rng, 5, side=400)
    logits = np.float32(-((x - peaks[0]) ** 2 + (y - peaks[1]) ** 2) / 20)
    theirs = heatmaps_to_keypoints(torch.tensor(logits).movedim(-1, 1), torch.tensor(boxes))[0]
    cell = (boxes[:, None, 2:] - boxes[:, None, :2]) / 56
    assert (abs(jaxdet.keypoint_rcnn_decode(logits, boxes)[..., :2] - theirs[..., :2].numpy()) < 0.5 + cell / 4).all()


@pytest.mark.thorough
@settings(max_examples=5)
@given(rngs)
def test_mask2former_equals_the_reference(rng):
    truth, key = (
        one_image([BOX] * 2, [0, 1], instance_masks=rng.random((2, 6, 6)) < 0.5),
        jax.random.key(rng.integers(99)),
    )
    logits, mask_logits = rng.normal(size=(3, 3)), 3 * rng.normal(size=(3, 4, 4))
    loss = jaxdet.mask2former_loss(logits, mask_logits, truth, key=key, points=8)
    to_match, pool, uniform = np.split(np.float64(jaxdet.random_points(key, truth, 34)), [8, 32])

    def terms(query, slot, points):
        ours, theirs = (
            np.array([reference.sample(own, *point) for point in points])
            for own in (mask_logits[query], truth.instance_masks[slot])
        )
        return np.array([reference.cross_entropy(ours, theirs).mean(), reference.dice_loss(ours, theirs)])

    def uncertain(query):
        return [*sorted(pool, key=lambda point: abs(reference.sample(mask_logits[query], *point)))[:6], *uniform]

    p = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    pairs = [(a, b) for a in range(3) for b in range(3) if a != b]
    best = min(
        pairs,
        key=lambda pair: sum(5 * terms(own, slot, to_match).sum() - 2 * p[own, slot] for slot, own in enumerate(pair)),
    )
    close(
        [loss.terms["mask"], loss.terms["dice"]],
        sum(5 / 2 * terms(own, slot, uncertain(own)) for slot, own in enumerate(best)),
    )
    close(loss.terms["classification"], -2 * (np.log(p[best, (0, 1)]).sum() + 0.1 * np.log(p[3 - sum(best), 2])) / 2.1)


def test_mask2formers_scores_are_the_classes_times_the_masks_own():
    boxes, scores = jaxdet.mask2former_decode([[0.0, 0.0]], np.where(LEFT, np.log(3), -1)[None], image_size=(8, 8))
    close(boxes, [[0, 0, 4, 8]])
    close(scores, [[0.5 * 0.75]])


def test_a_loss_says_how_to_get_what_the_truth_lacks():
    with pytest.raises(ValueError, match=r"truth\.keypoints: expected them, .* keypoints=True"):
        jaxdet.yolo_pose_loss(jnp.zeros((2, 2, 3)), POINTS, one_image([BOX]), assignment=fixed([0, -1]))


def with_an_empty_image(draw, **options):
    def drawn(rng, load):
        inputs = list(draw(rng, load, **options))
        place = next(place for place, own in enumerate(inputs) if isinstance(own, jaxdet.GroundTruth))
        inputs[place] = inputs[place].replace(mask=inputs[place].mask & (np.arange(load.images) > 0)[:, None])
        return inputs

    return drawn


PEERS = {
    "yolo masks": (with_an_empty_image(masks.yolo_head, apart=True), masks.yolo_loss, masks.YOLO, 4),
    "yolo pose": (with_an_empty_image(keypoints.yolo_head, apart=True), keypoints.yolo_loss, keypoints.YOLO, 3),
    "mask r-cnn": (masks.mask_head, masks.mask_rcnn_loss, masks.PER_CLASS, 1),
    "keypoint r-cnn": (keypoints.heatmaps, keypoints.keypoint_rcnn_loss, keypoints.HEATMAPS, 1),
    "mask2former": (with_an_empty_image(masks.queries), masks.mask2former_loss, masks.TRANSFORMERS, 2),
}


@pytest.mark.peer
@pytest.mark.parametrize("name", PEERS)
def test_values_and_gradients_equal_the_peers(name):
    draw, loss, peer, heads = PEERS[name]
    load = Load(images=3, classes=4, objects=4, slots=8, zoom=0.25)
    _, case = loss_cases(name, draw, loss, peer, heads=heads, typical=load, loads={}, tolerance=1e-4)
    inputs = case.draw(np.random.default_rng(0))
    ours, theirs = jax.jit(case.ours)(*inputs), case.peers[0].prepare(*inputs)()
    close(ours[0], theirs[0].item())
    assert harness.check(case, lambda *_: ours)[0]
