import jax
import numpy as np

import jaxdet
from jaxdet import SyntheticScenes
from tests.helpers import close

KEY = jax.random.key(0)


def test_settings_are_kept():
    scenes = SyntheticScenes((60, 90), 2, 5, min_size=0.1, max_size=0.2, min_aspect=2.0, max_aspect=3.0)
    truth = jax.device_get(scenes.boxes(KEY, 500))
    boxes = truth.boxes[truth.mask]
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    assert (set(truth.mask.sum(1)), set(truth.labels[truth.mask])) == ({2, 3, 4, 5}, {0, 1, 2})
    close([f(values) for values in (np.sqrt(width * height), width / height) for f in (min, max)], [6, 12, 2, 3], 0.01)
    assert ((boxes >= 0) & (boxes <= [90, 60, 90, 60])).all()


def test_crowding_makes_objects_overlap():
    truths = [SyntheticScenes(min_objects=4, crowding=crowding).boxes(KEY, 200) for crowding in (0.0, 0.5, 1.0)]
    apart, nearer, together = (jaxdet.iou(truth.boxes[:, 0], truth.boxes[:, 1]).mean() for truth in truths)
    assert 0 < apart < nearer < together


def test_shapes_fill_their_boxes_in_colours_that_say_nothing_of_the_class():
    scenes = SyntheticScenes(max_objects=1, noise=0.0)
    images, truth = jax.device_get(scenes(KEY, 600))
    close(truth.boxes, scenes.boxes(KEY, 600).boxes)
    painted, boxes, labels = images.max(-1) > 0.9, truth.boxes[:, 0], truth.labels[:, 0]
    for shape, box in zip(painted, boxes, strict=True):
        rows, columns = shape.nonzero()
        np.testing.assert_allclose([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], box, atol=2.1)
    fill = painted.sum((1, 2)) / np.asarray(jaxdet.box_area(boxes))
    close([fill[labels == label].mean() for label in range(3)], [1, np.pi / 4, 0.5], 0.01)
    colours = (images * painted[..., None]).max((1, 2))
    close([colours[labels == label].mean(0) for label in range(3)], [colours.mean(0)] * 3, 0.04)
