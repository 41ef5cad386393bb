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
    [
        (jaxdet.random_flip, {"vertical": 0.5}),
        (jaxdet.random_scale_shift, {"scale": 0.4, "shift": 0.3, "aspect": 0.3}),
        (jaxdet.random_crop, {"aspect": 0.3}),
    ],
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


def test_mosaic_boxes_cover_what_is_painted():
    images, truth = painted()
    images, truth = images.reshape(16, 4, 40, 60, 1), jax.tree.map(lambda leaf: leaf[None], truth)
    images, truth = jax.device_get(jaxdet.mosaic(jax.random.key(0), images, truth, min_visible=0.0))
    assert truth.mask.shape == (16, 4)
    np.testing.assert_allclose(images.sum((1, 2, 3)) / 200, jaxdet.box_area(truth.boxes).sum(1), rtol=0.03)
    for image, boxes, mask in zip(images, truth.boxes, truth.mask, strict=True):
        assert all(
            image[int(y1) + 2 : max(int(y2) - 1, 0), int(x1) + 2 : max(int(x2) - 1, 0)].min(initial=200) > 190
            for x1, y1, x2, y2 in boxes[mask]
        )


def test_colour_settings_do_what_they_say():
    images = np.tile(np.float32([[[[0.5, 0.3, 0.4], [0.2, 0.2, 0.2]]]]), (50, 1, 1, 1))
    off = dict.fromkeys(["brightness", "contrast", "saturation", "hue"], 0.0)

    def changed(**setting):
        return np.asarray(jaxdet.random_color(jax.random.key(0), images, **off | setting))

    close(changed(), images)
    factors = changed(brightness=0.5) / images
    close(factors, np.broadcast_to(factors[:, :1, :1, :1], factors.shape))
    close([factors.min(), factors.max()], [0.5, 1.5], 0.1)
    close(changed(contrast=0.5).mean((1, 2, 3)), np.full(50, 0.3))
    close(changed(saturation=0.5, hue=0.5).mean(-1), images.mean(-1))
    close(changed(hue=0.5).std(-1), images.std(-1))
    assert changed(hue=0.5)[:, 0, 0].argmax(-1).std() > 0
