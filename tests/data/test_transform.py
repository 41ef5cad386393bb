import jax
import numpy as np
import pytest

import jaxdet
from tests.helpers import close, one_image

KEY, IMAGE = jax.random.key(0), np.zeros((64, 64, 1), np.float32)
FACE = one_image([[0, 0, 40, 40]], keypoints=[[[10.0, 20, 2], [30, 22, 1], [0, 0, 0]]])


@pytest.mark.parametrize(
    ("vertical", "expected"),
    [(0.0, [[34, 22, 1], [54, 20, 2], [0, 0, 0]]), (1.0, [[54, 44, 2], [34, 42, 1], [0, 0, 0]])],
)
def test_a_mirrored_point_takes_its_partners_place(vertical, expected):
    truth = jaxdet.random_flip(KEY, IMAGE, FACE, horizontal=1.0, vertical=vertical, mirrored_keypoints=[1, 0, 2])[1]
    assert truth.keypoints.tolist() == [expected]


@pytest.mark.parametrize("mirror", [None, (1, 0), (1, 1, 2)])
def test_keypoints_are_not_flipped_without_their_partners(mirror):
    with pytest.raises(ValueError, match=r"mirrored_keypoints: expected a permutation of 0\.\.2"):
        jaxdet.random_flip(KEY, IMAGE, FACE, mirrored_keypoints=mirror)


def test_a_point_out_of_view_is_unlabelled_and_stays_so():
    moved = jaxdet.Transform((64, 64), zoom=[2.0, 1.0], offset=[-30.0, 5.0]).truth(FACE)
    assert moved.keypoints.tolist() == [[[0, 0, 0], [30, 27, 1], [0, 0, 0]]]
    back = jaxdet.Transform((64, 64), offset=[20.0, 0.0]).truth(moved)
    assert back.keypoints.tolist() == [[[0, 0, 0], [50, 27, 1], [0, 0, 0]]]


@pytest.mark.parametrize(
    "name", ["flip", "crop", *(pytest.param(name, marks=pytest.mark.thorough) for name in ("scale_shift", "mosaic"))]
)
def test_masks_and_points_move_as_the_pixels_do(name):
    """The image is the one object's mask, so the two must stay alike."""
    scenes = jaxdet.SyntheticScenes((48, 64), max_objects=1, min_size=0.5, max_size=0.7)
    truth = scenes(KEY, 4, instance_masks=True, keypoints=True)[1]
    images = np.float32(truth.instance_masks[:, 0, :, :, None])
    options = {"vertical": 0.5} if name == "flip" else {}
    mirror = {"mirrored_keypoints": scenes.mirrored_keypoints} if name == "flip" else {}
    apply = getattr(jaxdet, name if name == "mosaic" else f"random_{name}")
    pixels, moved = apply(KEY, images, truth, **options, **(mirror or {"min_visible": 0.0}))
    assert moved.instance_masks.dtype == bool
    assert moved.instance_masks.any()
    assert abs(moved.instance_masks.any(-3) - pixels[..., 0]).max() <= 0.8  # Only an edge's pixels are between 0 and 1.
    transform = getattr(jaxdet, f"draw_{name}")(KEY, images, **options)
    kept = np.asarray(moved.keypoints[..., 2] > 0).reshape(4, 4)
    if name != "flip":
        close(transform.points(truth.keypoints[:, 0, :, :2])[kept], moved.keypoints.reshape(4, 4, 3)[kept][:, :2])
    assert kept.any()
    assert ((moved.keypoints[..., :2] - moved.boxes[..., None, :2]).min(-1).reshape(4, 4)[kept] > -1e-4).all()


def test_masks_of_any_resolution_move_alike():
    transform, mask = jaxdet.Transform((64, 64), offset=[16.0, 32.0]), np.arange(16).reshape(1, 4, 4) == 1
    assert np.argwhere(transform.masks(mask)).tolist() == [[0, 2, 2]]


def test_scenes_give_what_shows_of_each_shape():
    scenes = jaxdet.SyntheticScenes(crowding=0.7, noise=0.0)
    images, truth = jax.device_get(scenes(KEY, 8, instance_masks=True, keypoints=True))
    assert (images == scenes(KEY, 8)[0]).all()
    for image, own in zip(images, truth, strict=True):
        assert ((image.max(-1) > 0.5) == own.instance_masks.sum(0)).all()
        assert all(len(np.unique(image[mask], axis=0)) <= 1 for mask in own.instance_masks)
    assert set(truth.keypoints[truth.mask][..., 2].ravel()) == {1, 2}
    close(truth.keypoints[..., :2].min(-2), truth.boxes[..., :2])
