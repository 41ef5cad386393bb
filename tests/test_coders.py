import math

import numpy as np
import pytest
from hypothesis import given

import jaxdet
from jaxdet import DeltaCoder, DistanceCoder, YoloCoder
from tests.helpers import close, random_boxes, rngs, same_loss

ANCHORS = jaxdet.prior_anchors((16, 16), [8], [[(4, 6), (10, 5)]])


@pytest.mark.parametrize(
    ("coder", "expected"),
    [
        (DeltaCoder((10, 10, 5, 5)), [5, 0, 5 * math.log(2), 5 * math.log(1 / 3)]),
        (DistanceCoder(), [0.5, 1 / 6, 1.5, 1 / 6]),
        (DistanceCoder(relative=False), [2, 1, 6, 1]),
        (YoloCoder(), [math.log(3), 0, math.log(2), math.log(1 / 3)]),
        (YoloCoder(reach=2), [math.log(5 / 3), 0, math.log(2), math.log(1 / 3)]),
    ],
)
@given(rng=rngs)
def test_by_hand_and_as_inverses(coder, expected, rng):
    close(coder.encode(np.float32([[2, 3, 10, 5]] * 8), ANCHORS)[0], expected)
    deltas = np.float32(rng.uniform(0.1, 2, (3, 8, 4)))
    close(coder.encode(coder.decode(deltas, ANCHORS), ANCHORS), deltas)


@pytest.mark.parametrize(("coder", "most"), [(DeltaCoder(), 62.5), (YoloCoder(), 1e5)])
def test_a_size_delta_of_100_is_finite(coder, most):
    box = coder.decode(np.full((8, 4), 100), ANCHORS)[0]
    close(box[2:] - box[:2], [4 * most, 6 * most])


def test_yolo_needs_strides():
    with pytest.raises(ValueError, match="expected Anchors with strides"):
        YoloCoder().decode(np.zeros((8, 4)), ANCHORS.boxes)


@pytest.mark.peer
def test_equal_to_torchvision():
    from torchvision.models.detection._utils import BoxCoder

    rng, weights = np.random.default_rng(0), (10.0, 10.0, 5.0, 5.0)
    (boxes, anchors) = random_boxes(rng, 2, 50) + np.float32([0, 0, 1, 1])
    deltas = np.float32(rng.normal(0, 15, (50, 4)))
    ours, theirs = DeltaCoder(weights), BoxCoder(weights)
    same_loss(
        lambda *x: (ours.encode(*x) ** 2).mean(), lambda *x: (theirs.encode_single(*x) ** 2).mean(), boxes, anchors
    )
    same_loss(
        lambda *x: (ours.decode(*x) ** 2).mean(), lambda *x: (theirs.decode_single(*x) ** 2).mean(), deltas, anchors
    )


@pytest.mark.peer
def test_distances_equal_torchvision():
    import torch
    from torchvision.models.detection._utils import BoxLinearCoder

    rng = np.random.default_rng(0)
    boxes, anchors = random_boxes(rng, 2, 50) + np.float32([0, 0, 1, 1])
    distances = np.float32(rng.uniform(0, 5, (50, 4)))
    ours, theirs = DistanceCoder(), BoxLinearCoder(normalize_by_size=True)
    close(ours.encode(boxes, anchors), theirs.encode(torch.tensor(anchors), torch.tensor(boxes)))
    same_loss(
        lambda *x: (ours.encode(*x) ** 2).mean(), lambda *x: (theirs.encode(*x[::-1]) ** 2).mean(), boxes, anchors
    )
    same_loss(lambda *x: (ours.decode(*x) ** 2).mean(), lambda *x: (theirs.decode(*x) ** 2).mean(), distances, anchors)
