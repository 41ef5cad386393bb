"""Data sets from lists, their splitting, and letterboxing for other loaders."""

import pickle

import numpy as np
import pytest
from PIL import Image

import jaxdet
from jaxdet import Dataset
from tests.data.folders import names, write
from tests.helpers import A, D, close


@pytest.fixture
def files(tmp_path):
    return sorted(write(tmp_path, {f"{i:02}.png": None for i in range(15)}).iterdir())


def test_a_data_set_from_lists(files):
    dataset = Dataset.from_lists(files[:3], [[A, D], [], [A]], [["dog", "cat"], [], ["dog"]], crowd=[[0, 1], [], [0]])
    assert (dataset.class_names, dataset.samples[0].size, dataset.faults) == (("cat", "dog"), (40, 60), [])
    (batch,) = pickle.loads(pickle.dumps(dataset)).batches(3, image_size=(20, 30))
    assert (batch.truth.labels.tolist(), batch.truth.crowd.sum()) == ([[1, 0], [0, 0], [1, 0]], 1)
    close(batch.truth.boxes[0], np.divide([A, D], 2))
    assert Dataset.from_lists(files[:1], [[A]], [[1]]).class_names == ("0", "1")
    assert Dataset.from_lists(files[:1], [[A]], [["a"]], class_names=["b", "a"]).samples[0].labels.tolist() == [1]


@pytest.mark.parametrize(
    ("pictures", "labels", "options", "message"),
    [
        ([0], [[0], [0]], {}, "pictures: expected a list of 2 files"),
        ([0, 0], [[0], [0]], {}, r"pictures\[1\]: .* is pictures\[0\] too"),
        ([0, 1], ["cat", "dog"], {}, r"labels\[0\]: expected a list of names"),
        ([0, 1], [["cat"], [3]], {}, r"labels\[1\]: expected a list of names"),
        ([0, 1], [["cat"], ["dog"]], {"class_names": ["cat"]}, r"labels\[1\]: 'dog' is not among"),
        ([0, 1], [[0], [1]], {"class_names": ["cat"]}, r"labels: expected 0\.\.0, got 1"),
        ([0, 1], [[0], []], {}, r"labels\[1\]: expected shape \(1,\)"),
    ],
)
def test_bad_lists_are_refused(files, pictures, labels, options, message):
    with pytest.raises(ValueError, match=message):
        Dataset.from_lists([files[place] for place in pictures], [[A], [D]], labels, **options)


def test_split(files):
    dataset = Dataset.from_lists(files, [[]] * 15, [[]] * 15)
    rest, held_out = dataset.split()
    assert names(held_out) == [f"{i:02}" for i in sorted(np.random.default_rng(0).permutation(15)[:3])]
    assert sorted(names(rest) + names(held_out)) == names(dataset)
    assert (len(dataset.split(0.5)[1]), names(dataset.split(seed=1)[1]) != names(held_out)) == (8, True)
    for fraction in 0, 20, 0.99:
        with pytest.raises(ValueError, match="fraction: "):
            dataset.split(fraction)


def test_letterboxing_is_that_of_batches(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(37, 61, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    (batch,) = Dataset.from_lists([tmp_path / "a.png"], [[D]], [[0]]).batches(1, image_size=(32, 32))
    np.testing.assert_array_equal(jaxdet.letterbox(pixels, (32, 32)), batch.images[0])
    np.testing.assert_allclose(jaxdet.letterbox(pixels / 255, (32, 32)), batch.images[0], atol=0.01)
    close(jaxdet.letterbox_boxes([D], (37, 61), (32, 32)), batch.truth.boxes[0])
    close(jaxdet.unletterbox_boxes(batch.truth.boxes, batch.size, (32, 32)), [[D]])
    with pytest.raises(ValueError, match=r"picture: expected uint8, or floats in 0\.\.1"):
        jaxdet.letterbox(pixels * 1.0, (32, 32))


def test_a_box_in_the_margin_is_cut_at_the_pictures_edge(files):
    (batch,) = Dataset.from_lists(files[:1], [[A]], [[0]]).batches(1, image_size=(30, 30))
    boxes = np.array([[[-1, 10, 31, 28.0]]])
    restored = batch.restore(jaxdet.Detections(boxes, np.ones((1, 1)), batch.truth.labels, batch.truth.mask))
    assert (
        restored.boxes.tolist() == jaxdet.unletterbox_boxes(boxes, (40, 60), (30, 30)).tolist() == [[[0, 20, 60, 40]]]
    )
