import numpy as np
import pytest

import jaxdet
from tests.helpers import close


def test_pyramid_by_hand():
    anchors = jaxdet.pyramid_anchors((8, 12), (8, 16), ([4, 8], 16), (0.25, 1))
    assert (anchors.level_sizes, anchors.grid_sizes) == ((8, 2), ((1, 2), (1, 1)))
    assert anchors.strides.tolist() == [8] * 8 + [16] * 2
    assert anchors.boxes[:5].tolist() == [[0, 3, 8, 5], [-4, 2, 12, 6], [2, 2, 6, 6], [0, 0, 8, 8], [8, 3, 16, 5]]


def test_ssd300():
    anchors = jaxdet.ssd_anchors()
    assert anchors.level_sizes == (5776, 2166, 600, 150, 36, 4)
    starts = np.cumsum([0, *anchors.level_sizes[:-1]])
    first = jaxdet.convert_boxes(anchors.boxes[starts], "xyxy", "cxcywh")
    close(first[:, 0], [4, 8, 16, 32, 50, 150])
    close(first[:, 2], [30, 60, 111, 162, 213, 264])
    close(anchors.boxes[-3, 2] - anchors.boxes[-3, 0], (264 * 315) ** 0.5)
    close(jaxdet.ssd_anchors((380, 380)).strides[0], 10)


def test_points_are_their_cells():
    close(jaxdet.point_anchors((16, 24), [8]).boxes, jaxdet.grid_cells((16, 24), (2, 3)).boxes)


def test_levels_must_agree():
    with pytest.raises(ValueError, match="sizes: expected 2 entries"):
        jaxdet.pyramid_anchors((8, 8), (4, 8), [32])


@pytest.mark.parametrize("seed", range(3))
def test_kmeans_finds_small_shapes_that_a_euclidean_distance_would_merge(seed):
    rng, shapes = np.random.default_rng(seed), np.array([[4, 4], [4, 16], [200, 100]])
    sides = rng.choice(shapes, 300) * rng.uniform(0.9, 1.1, (300, 2))
    boxes = np.concatenate([np.full((300, 2), 7), 7 + sides], 1)
    boxes[:10], boxes[10] = 1e4 * np.array([0, 0, 1, 1]), 0
    close(jaxdet.kmeans_priors(boxes, 3, mask=np.arange(300) >= 10, seed=seed) / shapes, np.ones((3, 2)), 0.02)
    with pytest.raises(ValueError, match="at least 2 distinct shapes, got 1"):
        jaxdet.kmeans_priors(boxes[:11], 2)


@pytest.mark.peer
def test_equal_to_torchvision():
    import torch
    from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
    from torchvision.models.detection.image_list import ImageList

    def theirs(generator, size, ours):
        return generator(ImageList(torch.zeros(1, 3, *size), [size]), [torch.zeros(1, 1, *g) for g in ours.grid_sizes])[
            0
        ]

    sizes, ratios = ((32, 40), (64, 80)), (0.5, 1.0, 2.0)
    ours = jaxdet.pyramid_anchors((64, 96), (8, 16), sizes, offset=0, rounded=True)
    close(ours.boxes, theirs(AnchorGenerator(sizes, (ratios,) * 2), (64, 96), ours))
    scales, steps = [0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05], [8, 16, 32, 64, 100, 300]
    ours = jaxdet.ssd_anchors(scales=scales, strides=steps, clip=True)
    generator = DefaultBoxGenerator([[2], [2, 3], [2, 3], [2, 3], [2], [2]], scales=scales, steps=steps)
    close(ours.boxes / 300, theirs(generator, (300, 300), ours) / 300)
