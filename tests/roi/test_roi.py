import jax
import numpy as np
import pytest
from hypothesis import given, settings

import jaxdet
from tests.helpers import close, random_boxes, rngs, same_loss
from tests.reference import roi as reference

RAMP = np.float32(10 * np.arange(5)[:, None] + np.arange(5))[..., None]


@pytest.mark.parametrize(("aligned", "first"), [(True, 8.25), (False, 13.75)])
def test_align_by_hand(aligned, first):
    close(jaxdet.roi_align(RAMP, [[1, 1, 3, 3]], output_size=4, aligned=aligned)[0, 0, :, 0], first + np.arange(4) / 2)


def test_align_has_the_slope_of_the_map_in_the_boxes():
    slopes = jax.grad(lambda box: jaxdet.roi_align(RAMP, box, output_size=2).mean())(np.float32([[1.1, 1.2, 3.3, 3.4]]))
    close(slopes, [[0.5, 5, 0.5, 5]])


def test_pool_by_hand():
    crop = jaxdet.roi_pool(np.arange(16).reshape(4, 4, 1), [[0, 0, 20, 20]], output_size=2, spatial_scale=0.1)
    assert crop[0, ..., 0].tolist() == [[5, 6], [9, 10]]


def test_pools_gradient_goes_to_the_first_largest():
    slopes = jax.grad(lambda x: jaxdet.roi_pool(x, [[1, 0, 2, 2]], output_size=1).sum())(np.ones((3, 3, 1), np.float32))
    assert np.argwhere(slopes).tolist() == [[0, 1, 0]]


@pytest.mark.parametrize(("ratio", "aligned"), [(1, True), (2, False), (3, True)])
@settings(max_examples=8)
@given(rng=rngs)
def test_align_against_reference(ratio, aligned, rng):
    features, boxes = rng.normal(size=(5, 7, 2)), random_boxes(rng, 4, side=24) - 6
    crops = jaxdet.roi_align(
        features, boxes, output_size=(2, 3), spatial_scale=0.5, sampling_ratio=ratio, aligned=aligned
    )
    close(crops, [reference.align(features, box / 2, 2, 3, ratio, aligned) for box in boxes])


@given(rngs)
def test_pool_against_reference(rng):
    features, boxes = rng.normal(size=(9, 7, 2)), random_boxes(rng, 6, side=30, whole=True) - 6
    crops = jaxdet.roi_pool(features, boxes, output_size=(2, 4), spatial_scale=0.5)
    close(crops, [reference.pool(features, box / 2, 2, 4) for box in boxes])


def test_a_box_reads_only_its_own_level():
    rng, strides = np.random.default_rng(0), (8, 16, 32)
    maps = [np.float32(rng.normal(size=(512 // stride, 640 // stride, 2))) for stride in strides]
    boxes = np.float32([[30, 20, 30 + side, 20 + side] for side in (0, 50, 223, 224, 447, 448, 900)])
    for box, level in zip(boxes, [0, 0, 0, 1, 1, 2, 2], strict=True):
        spoilt = [one if i == level else one * np.nan for i, one in enumerate(maps)]
        crop = jaxdet.pyramid_roi_align(spoilt, box[None], strides=list(strides), output_size=[2, 2])
        close(crop[0], reference.align(maps[level], box / strides[level], 2, 2, 2, True))


@pytest.mark.peer
@pytest.mark.parametrize(
    ("name", "options"),
    [("roi_pool", {}), *(("roi_align", {"sampling_ratio": n, "aligned": n > 1}) for n in (1, 2, 3))],
)
def test_equal_to_torchvision(name, options):
    import torch
    from torchvision import ops

    rng, options = np.random.default_rng(0), {"output_size": (7, 3), "spatial_scale": 0.25, **options}
    every_height = np.float32([[0, 0, 4 * i, 4 * i] for i in range(130)])
    boxes = np.concatenate([random_boxes(rng, 100, side=800) - 150, every_height])
    features, weights = np.float32(rng.normal(size=(130, 120, 2))), np.float32(rng.random((230, 7, 3, 2)))
    features = features.round(1) if name == "roi_pool" else features  # Ties.

    def theirs(features):
        return getattr(ops, name)(features.permute(2, 0, 1)[None], [torch.tensor(boxes)], **options).permute(0, 2, 3, 1)

    def ours(features):
        return getattr(jaxdet, name)(features, boxes, **options)

    if name == "roi_pool":
        np.testing.assert_array_equal(ours(features), theirs(torch.tensor(features)))
    same_loss(lambda x: (ours(x) * weights).mean(), lambda x: (theirs(x) * torch.tensor(weights)).mean(), features)
