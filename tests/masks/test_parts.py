"""The functions that mask and keypoint losses are made of."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings

import jaxdet
from tests.helpers import A, D, close, fixed, one_image, random_boxes, rngs, targets
from tests.reference import shapes as reference

LEFT, TOP = np.array([[1, 0], [1, 0]], bool), np.array([[1, 1], [0, 0]], bool)


def test_overlaps_by_hand():
    close(jaxdet.mask_iou_matrix([LEFT, TOP, LEFT & False], [LEFT, ~LEFT]), [[1, 0], [1 / 3, 1 / 3], [0, 0]])
    close(jaxdet.mask_iou([LEFT, LEFT & False], [TOP, LEFT & False]), [1 / 3, 0])
    value, gradient = jax.value_and_grad(jaxdet.dice_loss)(jnp.zeros((2, 2)), LEFT)
    close(value, 1 - 3 / 5)
    close(gradient, np.where(LEFT, -(2 * 5 - 3) / 25, 3 / 25) / 4)


def test_matrix_nms_goes_by_the_masks():
    scores = jaxdet.matrix_nms(np.stack([LEFT, TOP, ~LEFT]), [0.9, 0.6, 0.3], decay=jaxdet.LinearDecay(0.0))
    close(scores, [0.9, 0.6 * 2 / 3, 0.3])


@given(rngs)
def test_sampling_is_bilinear(rng):
    mask, points = rng.normal(size=(3, 5)), rng.uniform(-0.3, 1.3, (9, 2))
    close(jaxdet.sample_mask(mask, points), [reference.sample(mask, *point) for point in points])
    pool = rng.random((9, 2))
    doubts = [abs(reference.sample(mask, *point)) for point in pool]
    chosen = jaxdet.uncertain_points(np.stack([mask, mask]), pool, 4, mask=[False, True])
    assert chosen.tolist() == [[0] * 4, sorted(np.argsort(doubts)[:4])]


@pytest.mark.parametrize(
    ("aligned", "platform"), [(True, "cpu"), pytest.param(False, "gpu", marks=pytest.mark.thorough)]
)
@settings(max_examples=6)
@given(rng=rngs)
def test_crops_of_every_size_equal_the_reference(aligned, platform, rng):
    masks = rng.random((2, 20, 26)) < 0.5
    rois = np.concatenate([random_boxes(rng, 2, side=side) + shift for side, shift in [(4, 9), (18, 1), (90, -20)]])
    index = rng.integers(2, size=len(rois))
    with jaxdet.tuned_for(platform):
        crops = jaxdet.crop_masks(
            masks, 2 * rois, index=index, image_size=(40, 52), output_size=(2, 3), aligned=aligned
        )
    close(
        crops,
        [reference.crop(masks[own], np.float64(roi), (2, 3), aligned) for own, roi in zip(index, rois, strict=True)],
    )


def test_pasting_undoes_the_crop():
    masks, rois = np.zeros((1, 12, 16), bool), np.array([[3, 2, 13, 10]])
    masks[0, 4:9, 5:11] = True
    crops = jaxdet.crop_masks(masks, rois, index=[0], image_size=(12, 16), output_size=28)
    assert ((jaxdet.paste_masks(crops, rois, image_size=(12, 16)) > 0.5) == masks).all()


@pytest.mark.peer
def test_pasting_equals_torchvision_where_its_rounding_moves_nothing():
    import torch
    from torchvision.models.detection.roi_heads import paste_masks_in_image

    masks, box = np.random.default_rng(0).random((1, 4, 4), np.float32), np.float32([[10, 10, 18, 18]])
    theirs = paste_masks_in_image(torch.tensor(masks)[:, None], torch.tensor(box), (30, 30))[:, 0]
    # It pads the mask by a cell and the box to match, from 8 to 20, and then counts pixel 20 in too.
    ours = jaxdet.paste_masks(masks, np.float32([[8 + 13 / 6] * 2 + [21 - 13 / 6] * 2]), image_size=(30, 30))
    close(ours, theirs)


@given(rngs)
def test_oks_equals_the_reference(rng):
    points, keypoints = rng.normal(size=(3, 2)), np.c_[rng.normal(size=(3, 2)), rng.integers(2, size=3)]
    expected = reference.oks(points, keypoints, 9, [0.1, 0.2, 0.4])
    close(jaxdet.oks(points, keypoints, 9, sigmas=(0.1, 0.2, 0.4)), expected)
    close(jaxdet.oks_loss(points, keypoints, 9, sigmas=(0.1, 0.2, 0.4)), (1 - expected) * keypoints[:, 2].any())


def test_an_unlabelled_point_is_in_no_value_or_gradient():
    keypoints = jnp.array([[1.0, 0, 2], [jnp.nan, jnp.nan, 0]])
    value, gradient = jax.value_and_grad(jaxdet.oks)(jnp.zeros((2, 2)), keypoints, 2.0, sigmas=(0.25, 0.25))
    close(value, np.exp(-1))
    close(gradient, [[2 * np.exp(-1), 0], [0, 0]])


def test_a_mask_cost_that_is_not_finite_forbids_its_pair():
    logits = np.float32([np.where(LEFT, np.inf, -9), np.where(LEFT, 1, -1), np.where(TOP, np.nan, 0)])
    candidates, truth = jaxdet.Candidates(mask_logits=logits), one_image([A, D], instance_masks=[LEFT, TOP])
    costs = jaxdet.MaskCost(2.0, 3.0)(candidates, truth)
    expected = [
        2 * reference.cross_entropy(logits[1], own).mean() + 3 * reference.dice_loss(logits[1], own)
        for own in (LEFT, TOP)
    ]
    close(costs, [[np.inf, own, np.inf] for own in expected])
    assert targets(jaxdet.HungarianMatcher((jaxdet.MaskCost(),))(candidates, truth)) == ["-", 0, "-"]


def test_the_oks_cost_takes_the_truths_area():
    truth = one_image([A], keypoints=[[[1.0, 0, 2]]], area=[2.0])
    close(jaxdet.OKSCost(3.0, (0.25,))(jaxdet.Candidates(keypoints=[[[0, 0]], [[1, 0]]]), truth), [[3 - 3 / np.e, 0]])


def test_gathering_the_truth_leaves_its_masks_behind():
    truth = one_image([A, D], instance_masks=[LEFT, TOP], keypoints=[[[1.0, 1, 2]], [[4, 1, 2]]])
    gathered = fixed([1, -1]).gather(truth)
    assert gathered.instance_masks is None
    assert gathered.keypoints.tolist() == [[[4, 1, 2]], [[0, 0, 0]]]


def test_lists_of_masks_and_keypoints_are_padded():
    truth = jaxdet.GroundTruth.from_lists(
        [[], [A, D]], [[], [0, 1]], instance_masks=[[], [255 * LEFT, TOP]], keypoints=[[], [[[1, 1]], [[4, 1]]]]
    )
    assert (truth.instance_masks == [[LEFT & False] * 2, [LEFT, TOP]]).all()
    assert truth.keypoints.tolist() == [[[[0, 0, 0]]] * 2, [[[1, 1, 2]], [[4, 1, 2]]]]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"instance_masks": [[LEFT, TOP]]}, r"instance_masks\[0\]: expected shape \[1, h, w\]"),
        ({"instance_masks": [[LEFT * 0.5]]}, "expected booleans, or 0 and 1, got 0.5"),
        ({"keypoints": [[[[1, 2, 3, 4]]]]}, r"expected shape \[m, K, 3\]"),
        ({"keypoints": [[[[np.nan, 2, 1]]]]}, "expected finite x and y"),
    ],
)
def test_wrong_lists_are_named(fields, message):
    with pytest.raises(ValueError, match=message):
        jaxdet.GroundTruth.from_lists([[A]], [[0]], **fields)
