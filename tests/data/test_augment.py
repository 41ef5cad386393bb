import jax
import numpy as np
import pytest

import jaxdet
from tests.helpers import close


def painted(dtype=np.float32):
    images = np.zeros((64, 40, 60, 1), dtype)
    images[:, 4:16, 6:26] = 200
    return images, jaxdet.GroundTruth.from_lists([[[6, 4, 26, 16]]], [[0]], area=[[120]])


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize(
    ("augment", "options"),
    [(jaxdet.random_flip, {"vertical": 0.5}), (jaxdet.random_scale_shift, {"scale": 0.4, "shift": 0.3})],
)
def test_boxes_move_with_the_image(augment, options, dtype):
    images, truth = jax.device_get(augment(jax.random.key(0), *painted(dtype), **options))
    assert images.dtype == dtype
    assert len(np.unique(truth.boxes, axis=0)) >= 4
    for image, (box,), (area,) in zip(*(x[truth.mask[:, 0]] for x in (images, truth.boxes, truth.area)), strict=True):
        rows, columns, _ = (image > 100).nonzero()
        np.testing.assert_allclose([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], box, atol=0.7)
        close(area, np.prod(box[2:] - box[:2]) / 2)


def test_objects_that_leave_are_masked_out():
    images, truth = jax.device_get(jaxdet.random_scale_shift(jax.random.key(0), *painted(), scale=0.0, shift=0.6))
    share = images.sum((1, 2, 3)) / 200 / 240
    assert truth.mask[:, 0].tolist() == (share >= 0.25).tolist()
    assert 0 < truth.mask.sum() < 64
