import numpy as np
import pytest
from hypothesis import given

import jaxdet
from tests.helpers import close, rngs


def seen_in(windows, boxes):
    """What a perfect detector finds in each tile: the part of every object that shows there."""
    low, high = np.tile(windows[:, None, :2], 2), np.tile(windows[:, None, 2:], 2)
    parts = np.float32(boxes.clip(low, high) - low)
    shows = (parts[..., 2:] > parts[..., :2]).all(-1)
    return jaxdet.Detections(parts, np.float32(0.9 * shows), np.zeros(shows.shape, np.int32), shows)


@given(rngs)
def test_windows_cover_the_picture_and_share_the_overlap(rng):
    size, tile = rng.integers(1, 300, 2), rng.integers(20, 80, 2)
    windows = jaxdet.tile_windows(size, tile, overlap=(overlap := int(rng.integers(20))))
    for side, own, starts in zip(size, tile, map(np.unique, windows.T[1::-1]), strict=True):
        assert (starts[0], starts[-1]) == (0, max(side - own, 0))
        assert (np.diff(starts) <= own - overlap).all()
        assert len(starts) == 1 or (len(starts) - 1) * (own - overlap) + overlap < side
    picture, whole = rng.integers(1, 9, (*size, 2)), np.zeros((*np.maximum(size, tile), 2), int)
    for (x1, y1, x2, y2), pixels in zip(windows, jaxdet.cut_tiles(picture, windows), strict=True):
        whole[y1:y2, x1:x2] = pixels
    assert (whole[: size[0], : size[1]] == picture).all()
    assert whole.sum() == picture.sum()


@given(rngs)
def test_each_object_is_merged_once_and_whole(rng):
    corners = 30 * np.indices((8, 6)).reshape(2, -1).T + rng.uniform(0, 12, (48, 2))
    boxes, windows = (
        np.c_[corners, corners + rng.uniform(2, 17.9, (48, 2))],
        jaxdet.tile_windows((180, 240), (64, 80), overlap=24),
    )
    merged = jaxdet.merge_tiles(seen_in(windows, boxes), windows)
    assert (merged.mask.sum(), merged.truncated) == (48, False)
    close(abs(merged.boxes[merged.mask][:, None] - boxes).max(-1).min(0), 0, 1e-4)


def test_an_object_larger_than_the_overlap_is_not_lost_and_a_cap_says_so():
    windows = jaxdet.tile_windows((10, 100), (10, 54), overlap=8)
    found = seen_in(windows, np.array([[10, 0, 90, 10]]))
    assert jaxdet.merge_tiles(found, windows).boxes[:3].tolist() == [[10, 0, 54, 10], [46, 0, 90, 10], [0] * 4]
    assert jaxdet.merge_tiles(found, windows, max_detections=1).truncated


def test_rotated_boxes_and_keypoints_move_with_their_tiles():
    windows, boxes = jaxdet.tile_windows((10, 100), (10, 54), overlap=8), jaxdet.RotatedBoxes([[[9, 5, 6, 2, 1]]] * 2)
    found = jaxdet.Detections(boxes, np.array([[0.5], [0.9]]), np.zeros((2, 1), int), np.ones((2, 1), bool))
    merged = jaxdet.merge_tiles(found.replace(keypoints=np.ones((2, 1, 1, 3))), windows, max_detections=2)
    close(merged.boxes.array, [[55, 5, 6, 2, 1], [9, 5, 6, 2, 1]])
    close(merged.keypoints[:, 0], [[47, 1, 1], [1, 1, 1]])


def test_wrong_input_is_named():
    with pytest.raises(ValueError, match="overlap: expected less than"):
        jaxdet.tile_windows((99, 99), (8, 16), overlap=8)
    with pytest.raises(ValueError, match="windows: expected"):
        jaxdet.cut_tiles(np.zeros((9, 9)), [[0, 0, 2, 2], [0, 0, 3, 3]])
    with pytest.raises(ValueError, match=r"detections: expected shape \[1, K\]"):
        jaxdet.merge_tiles(seen_in(np.zeros((2, 4)), np.zeros((1, 4))), [[0, 0, 2, 2]])
